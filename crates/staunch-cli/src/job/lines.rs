//! Merges streams into one, keeping each line in one piece. It does no I/O and reads no clock.
//!
//! A line is held until it ends. If it grows large or old first, it is *opened*: what there is goes out,
//! and the other streams wait for the rest. When they have waited too long, a newline is put in.

use std::time::Duration;

/// A stream that holds this much is not read until some has gone out.
pub const CAPACITY: usize = 64 * 1024;

/// The age at which an unfinished line, such as a prompt, is shown.
const PROMPT_DELAY: Duration = Duration::from_millis(250);

/// How long the other streams wait for an open line.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
struct Stream {
    held: Vec<u8>,
    /// How many of the held bytes are whole lines.
    whole: usize,
    /// When the unfinished line began.
    since: Duration,
    has_ended: bool,
}

impl Stream {
    fn is_unfinished_line_due(&self, now: Duration) -> bool {
        self.has_ended
            || self.held.len() - self.whole >= CAPACITY
            || now >= self.since + PROMPT_DELAY
    }

    /// When it will have something to write, if nothing more arrives.
    fn due(&self, now: Duration) -> Option<Duration> {
        let is_due = self.whole > 0 || self.is_unfinished_line_due(now);
        (!self.held.is_empty()).then_some(if is_due { now } else { self.since + PROMPT_DELAY })
    }

    fn emit(&mut self, count: usize, out: &mut Vec<u8>) {
        out.extend(self.held.drain(..count));
        self.whole = 0;
    }
}

pub struct Merger {
    streams: Vec<Stream>,
    /// The stream whose line has gone out in part.
    open: Option<usize>,
    /// When the others stop waiting for that line.
    patience_ends: Option<Duration>,
}

impl Merger {
    pub fn new(streams: usize) -> Self {
        Self { streams: vec![Stream::default(); streams], open: None, patience_ends: None }
    }

    /// Takes one more stream, in the place of one that is over, or else in a new place just before
    /// the last. Gives the place, and whether it is new.
    pub fn add(&mut self) -> (usize, bool) {
        let last = self.streams.len() - 1;
        let is_over = |&index: &usize| {
            let stream = &self.streams[index];
            stream.has_ended && stream.held.is_empty() && self.open != Some(index)
        };
        if let Some(index) = (0..last).find(is_over) {
            self.streams[index] = Stream::default();
            return (index, false);
        }
        self.streams.insert(last, Stream::default());
        self.open = self.open.map(|open| open + usize::from(open == last));
        (last, true)
    }

    pub fn has_room(&self, stream: usize) -> bool {
        self.streams[stream].held.len() < CAPACITY
    }

    pub fn push(&mut self, stream: usize, bytes: &[u8], now: Duration) {
        let stream = &mut self.streams[stream];
        let newline = bytes.iter().rposition(|&byte| byte == b'\n');
        if newline.is_some() || stream.whole == stream.held.len() {
            stream.since = now;
        }
        if let Some(newline) = newline {
            stream.whole = stream.held.len() + newline + 1;
        }
        stream.held.extend_from_slice(bytes);
    }

    pub fn end(&mut self, stream: usize) {
        self.streams[stream].has_ended = true;
    }

    /// When [`take`](Self::take) must next be called. `None` if nothing is held.
    pub fn due(&self, now: Duration) -> Option<Duration> {
        let first = self.streams.iter().filter_map(|stream| stream.due(now)).min()?;
        Some(self.patience_ends.unwrap_or(first))
    }

    /// Appends to `out` all that may be written now, lower streams first.
    pub fn take(&mut self, now: Duration, out: &mut Vec<u8>) {
        if let Some(open) = self.open {
            let stream = &mut self.streams[open];
            let is_finished = stream.whole > 0;
            stream.emit(if is_finished { stream.whole } else { stream.held.len() }, out);
            if !is_finished {
                let may_go_on = !stream.has_ended;
                if !self.streams.iter().any(|other| other.due(now) == Some(now))
                    || (may_go_on && now < *self.patience_ends.get_or_insert(now + PATIENCE))
                {
                    return;
                }
                out.push(b'\n');
            }
            (self.open, self.patience_ends) = (None, None);
        }
        for stream in &mut self.streams {
            // An ended stream's last words go with the rest, ahead of any notice of its death.
            let count = if stream.has_ended { stream.held.len() } else { stream.whole };
            if count > 0 && out.last().is_some_and(|&byte| byte != b'\n') {
                out.push(b'\n');
            }
            stream.emit(count, out);
        }
        if out.last().is_some_and(|&byte| byte != b'\n') {
            // Any ended stream can stand for the line: nothing more will come of it.
            self.open = self.streams.iter().position(|stream| stream.has_ended);
        } else if let Some(index) =
            self.streams.iter().position(|stream| stream.due(now) == Some(now))
        {
            let stream = &mut self.streams[index];
            stream.emit(stream.held.len(), out);
            self.open = Some(index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Duration = Duration::ZERO;

    fn take(merger: &mut Merger, now: Duration) -> String {
        let mut out = Vec::new();
        merger.take(now, &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn others_wait_for_an_open_line_but_not_for_ever() {
        let mut merger = Merger::new(2);
        merger.push(0, b"name? ", START);
        assert_eq!((take(&mut merger, START), merger.due(START)), ("".into(), Some(PROMPT_DELAY)));
        assert_eq!(take(&mut merger, PROMPT_DELAY), "name? ");
        assert_eq!(merger.due(PROMPT_DELAY), None);

        merger.push(1, b"news\n", PROMPT_DELAY);
        assert_eq!(take(&mut merger, PROMPT_DELAY), "");
        let limit = PROMPT_DELAY + PATIENCE;
        assert_eq!(merger.due(PROMPT_DELAY), Some(limit));
        assert_eq!(take(&mut merger, limit), "\nnews\n");
    }

    #[test]
    fn a_later_stream_takes_the_place_of_one_that_is_over() {
        let mut merger = Merger::new(2);
        merger.push(0, b"last words", START);
        merger.end(0);
        assert_eq!(merger.add(), (1, true));
        assert_eq!(take(&mut merger, START), "last words");
        merger.push(2, b"notice\n", START);
        merger.push(1, b"hello\n", START);
        assert_eq!(take(&mut merger, START), "\nhello\nnotice\n");
        assert_eq!(merger.add(), (0, false));
    }

    #[test]
    fn a_line_longer_than_the_buffer_stays_whole() {
        let mut merger = Merger::new(2);
        merger.push(1, &[b'x'; CAPACITY], START);
        assert!(!merger.has_room(1));
        assert_eq!(take(&mut merger, START).len(), CAPACITY);
        merger.push(0, b"other\n", START);
        merger.push(1, b"xx", START);
        assert_eq!(take(&mut merger, START), "xx");
        merger.push(1, b"x\nnext", START);
        assert_eq!(take(&mut merger, START), "x\nother\n");
    }

    #[test]
    fn last_words_get_a_newline_only_if_something_follows() {
        let mut merger = Merger::new(3);
        for (stream, words) in [b"a", b"b"].into_iter().enumerate() {
            merger.push(stream, words, START);
            merger.end(stream);
        }
        assert_eq!(take(&mut merger, START), "a\nb");
        assert_eq!(take(&mut merger, PATIENCE), "");
        merger.push(2, b"c\n", PATIENCE);
        assert_eq!(take(&mut merger, PATIENCE), "\nc\n");
    }
}
