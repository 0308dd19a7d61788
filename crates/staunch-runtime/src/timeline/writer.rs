//! The thread that writes lines, so that a slow file system holds up nothing else.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{FileError, Line, What};

/// Lines that can wait to be written. Later ones are counted and dropped.
const CAPACITY: usize = 16_384;

/// How long a flush waits for one line, before it takes the file system to be hung.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Backlog {
    lines: VecDeque<Line>,
    queued: u64,
    written: u64,
    /// The value of `written` at which a flush gave up, so that the next does not wait as well.
    stuck_at: Option<u64>,
    has_warned: bool,
}

#[derive(Default)]
struct Shared {
    backlog: Mutex<Backlog>,
    changed: Condvar,
}

/// Writes lines in order, on a thread that lasts as long as the process.
pub struct Writer(Arc<Shared>);

impl Writer {
    /// The first failure of `append` is a warning on stderr. Later lines are still tried.
    pub fn spawn(
        mut append: impl FnMut(&Line) -> Result<(), FileError> + Send + 'static,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let writer = Self(shared.clone());
        staunch_rails::spawn_quietly("staunch-journal", move || {
            loop {
                if let Err(error) = append(&shared.next_line()) {
                    shared.warn(error);
                }
                shared.lock().written += 1;
                shared.changed.notify_all();
            }
        })?;
        Ok(writer)
    }

    /// Queues a line. It never waits for the file.
    pub fn push(&self, line: Line) {
        let mut backlog = self.0.lock();
        let is_full = backlog.lines.len() >= CAPACITY && !is_last_word(&line.what);
        if let Some(Line { what: What::Dropped { count }, .. }) =
            backlog.lines.back_mut().filter(|_| is_full)
        {
            *count += 1;
            return;
        }
        let what = if is_full { What::Dropped { count: 1 } } else { line.what };
        backlog.lines.push_back(Line { what, ..line });
        backlog.queued += 1;
        self.0.changed.notify_all();
    }

    /// Waits until the lines queued so far are written, or the file system seems hung.
    pub fn flush(&self) {
        let mut backlog = self.0.lock();
        let goal = backlog.queued;
        while backlog.written < goal && backlog.stuck_at != Some(backlog.written) {
            let before = backlog.written;
            let wait =
                self.0.changed.wait_timeout_while(backlog, PATIENCE, |it| it.written == before);
            backlog = wait.unwrap_or_else(PoisonError::into_inner).0;
            if backlog.written == before {
                backlog.stuck_at = Some(before);
                drop(backlog);
                return self.0.warn(format_args!("a write to the timeline is {PATIENCE:?} late"));
            }
        }
    }
}

/// These come once or so, and say how the job ended.
fn is_last_word(what: &What) -> bool {
    use What::*;
    matches!(what, Finalize | Abort { .. } | Fatal { .. } | Excluded | End { .. })
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Backlog> {
        self.backlog.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next_line(&self) -> Line {
        let mut backlog = self.lock();
        loop {
            if let Some(line) = backlog.lines.pop_front() {
                return line;
            }
            backlog = self.changed.wait(backlog).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn warn(&self, problem: impl std::fmt::Display) {
        let has_warned = std::mem::replace(&mut self.lock().has_warned, true);
        if !has_warned {
            let warning = format!("staunch: {problem}; it may lack some lines\n");
            _ = io::stderr().write_all(warning.as_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::sync_channel;

    use super::*;

    #[test]
    fn a_stalled_file_blocks_no_one_and_the_gap_is_counted() {
        let (file, written) = sync_channel(0);
        let writer = Writer::spawn(move |line| {
            file.send(line.what.clone()).unwrap();
            Ok(())
        });
        let (writer, total) = (writer.unwrap(), CAPACITY as u64 + 100);
        (0..total).for_each(|_| writer.push(Line::now(None, None, What::Broken { peer: 1 })));
        writer.push(Line::now(None, None, What::Finalize));
        let (mut kept, mut dropped) = (0, 0);
        for what in written.iter().take_while(|what| *what != What::Finalize) {
            match what {
                What::Dropped { count } => dropped += count,
                _ => kept += 1,
            }
        }
        assert!(dropped >= 99 && kept + dropped == total, "{kept} and {dropped}");
    }
}
