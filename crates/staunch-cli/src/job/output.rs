//! Copies the ranks' output to the launcher's.
//!
//! Our stdout and stderr are shared with other processes, so they cannot be made nonblocking. Each has a
//! thread instead: a slow reader holds up that thread and the ranks that write, and never the supervisor.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::stdio::{stderr, stdout};

use super::lines::{CAPACITY, Merger};
use crate::os::poll;

/// The ranks' pipes, before anything reads them.
pub struct Pipes {
    /// `None` if stdout is the same file as stderr. One pipe then serves both, and keeps a rank's order.
    stdout: Option<Vec<PipeReader>>,
    stderr: Vec<PipeReader>,
}

impl Pipes {
    pub fn new() -> Self {
        let identity = |fd| rustix::fs::fstat(fd).ok().map(|stat| (stat.st_dev, stat.st_ino));
        Self {
            stdout: (identity(stdout()) != identity(stderr())).then(Vec::new),
            stderr: Vec::new(),
        }
    }

    /// A new rank's stdout and stderr.
    pub fn add(&mut self) -> io::Result<[PipeWriter; 2]> {
        let add_to = |readers: &mut Vec<PipeReader>| {
            let (reader, writer) = io::pipe()?;
            readers.push(reader);
            io::Result::Ok(writer)
        };
        let stderr = add_to(&mut self.stderr)?;
        Ok([self.stdout.as_mut().map_or_else(|| stderr.try_clone(), add_to)?, stderr])
    }

    pub fn forward(self) -> io::Result<Output> {
        let (finished, running) = io::pipe()?;
        let mut threads = Vec::new();
        let mut start = |sources, destination| {
            let (messages, sender) = io::pipe()?;
            // A message that is a whole pipe ahead of its reader is dropped rather than waited for.
            ioctl_fionbio(&sender, true)?;
            let running = running.try_clone()?;
            let bell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
            let (queue, pipes) = mpsc::channel();
            let arrivals = Arrivals { pipes, bell: bell.clone() };
            threads.push(thread::Builder::new().spawn(move || {
                let _running = running;
                is_complete(copy(sources, messages, &arrivals, destination))
            })?);
            io::Result::Ok(Inlet { messages: sender, queue, bell })
        };
        let stdout = self.stdout.map(|sources| start(sources, stdout())).transpose()?;
        let stderr = start(self.stderr, stderr())?;
        Ok(Output { stderr, stdout, threads: Threads { finished, threads } })
    }
}

/// Output that is being forwarded. Each thread runs until its pipe for messages closes.
pub struct Output {
    stderr: Inlet,
    stdout: Option<Inlet>,
    threads: Threads,
}

/// The ways to one thread.
struct Inlet {
    messages: PipeWriter,
    queue: mpsc::Sender<PipeReader>,
    bell: Arc<OwnedFd>,
}

/// The pipes of processes that start later.
struct Arrivals {
    pipes: mpsc::Receiver<PipeReader>,
    bell: Arc<OwnedFd>,
}

impl Inlet {
    fn add(&self) -> io::Result<PipeWriter> {
        let (reader, writer) = io::pipe()?;
        // If the thread has lost its reader, the pipe closes as the others have.
        _ = self.queue.send(reader);
        rustix::io::write(&self.bell, &1_u64.to_ne_bytes())?;
        Ok(writer)
    }
}

impl Output {
    /// A new process's stdout and stderr.
    pub fn add(&self) -> io::Result<[PipeWriter; 2]> {
        let stderr = self.stderr.add()?;
        Ok([self.stdout.as_ref().map_or_else(|| stderr.try_clone(), Inlet::add)?, stderr])
    }

    /// Prints a line on stderr, after what the ranks have written there so far. It never waits.
    pub fn say(&self, message: &str) {
        let _ = (&self.stderr.messages).write(format!("staunch: {message}\n").as_bytes());
    }

    /// Lets the threads write what is left, and end.
    pub fn close(self) -> Threads {
        self.threads
    }
}

/// The forwarding threads. The descriptor turns ready when they have all ended.
pub struct Threads {
    finished: PipeReader,
    threads: Vec<JoinHandle<bool>>,
}

impl Threads {
    /// Whether all the output that had a reader was written.
    pub fn was_complete(self) -> bool {
        self.threads.into_iter().all(|thread| thread.join().unwrap_or(false))
    }
}

impl AsFd for Threads {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.finished.as_fd()
    }
}

/// A reader that leaves is no failure: the ranks' pipes close, and they get SIGPIPE as in any pipeline.
fn is_complete(result: io::Result<()>) -> bool {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            let _ = write_all(
                stderr(),
                format!("staunch: cannot write the job's output: {error}\n").as_bytes(),
            );
            false
        }
        _ => true,
    }
}

fn copy(
    ranks: Vec<PipeReader>,
    messages: PipeReader,
    arrivals: &Arrivals,
    destination: BorrowedFd,
) -> io::Result<()> {
    let mut sources: Vec<_> = ranks.into_iter().chain([messages]).map(Some).collect();
    let mut merger = Merger::new(sources.len());
    let (mut bytes, mut out) = (vec![0; CAPACITY], Vec::new());
    // Only time spent waiting for the ranks counts, so that a slow reader never causes a line to be broken.
    let mut now = Duration::ZERO;

    while sources.iter().any(Option::is_some) || merger.due(now).is_some() {
        let is_closing = sources.last().is_some_and(Option::is_none);
        // Messages are polled first and written last, so each follows all that was written before it.
        let (indices, mut fds): (Vec<_>, Vec<_>) = (sources.iter().enumerate().rev())
            .filter(|&(index, _)| merger.has_room(index))
            .filter_map(|(index, source)| {
                Some((index, PollFd::new(source.as_ref()?, PollFlags::IN)))
            })
            .unzip();
        fds.push(PollFd::new(&*arrivals.bell, PollFlags::IN));
        let timeout =
            if is_closing { Some(now) } else { merger.due(now) }.map(|due| due.saturating_sub(now));
        let started = Instant::now();
        poll(&mut fds, timeout)?;
        now += started.elapsed();

        let events: Vec<_> = fds.iter().map(PollFd::revents).collect();
        // A new pipe is read before any message about its process.
        if events.last().is_some_and(|bell| !bell.is_empty()) {
            rustix::io::read(&arrivals.bell, &mut [0; 8])?;
            for pipe in arrivals.pipes.try_iter() {
                match merger.add() {
                    (index, true) => sources.insert(index, Some(pipe)),
                    (index, false) => sources[index] = Some(pipe),
                }
            }
            continue;
        }
        for (index, events) in indices.into_iter().zip(events) {
            let count = match &mut sources[index] {
                Some(source) if !events.is_empty() => source.read(&mut bytes)?,
                // Once the job is over, an empty pipe is done with, even if some outsider holds it open.
                _ if is_closing => 0,
                _ => continue,
            };
            merger.push(index, &bytes[..count], now);
            if count == 0 || (events.contains(PollFlags::HUP) && count < CAPACITY) {
                sources[index] = None;
                merger.end(index);
            }
        }
        merger.take(now, &mut out);
        write_all(destination, &out)?;
        out.clear();
    }
    Ok(())
}

fn write_all(destination: BorrowedFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(destination, bytes) {
            Ok(count) => bytes = &bytes[count..],
            // Another process that shares the file has made it nonblocking.
            Err(Errno::AGAIN | Errno::INTR) => {
                poll(&mut [PollFd::new(&destination, PollFlags::OUT)], None)?;
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
