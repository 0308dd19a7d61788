//! Cuts a byte stream into lines, and a line into fields.

use std::fmt::Display;
use std::str::FromStr;

use crate::Error;

/// The longest line that either end accepts, with its newline: room for the longest name, key and value.
const MAX_LINE: usize = 2048;

/// The key that turns an abort into the report of another rank's death.
pub(crate) const DEAD_RANK: &str = "staunch_dead_rank";

/// The key by which `staunch run` tells a process that the job began without it.
pub(crate) const NEWCOMER: &str = "staunch_newcomer";

/// The bytes of a call, or of its answer, that go in one line.
pub(crate) const CALL_PIECE: usize = 960;

/// The longest call, which is more than Linux allows for a program's arguments by default.
pub const MAX_CALL: usize = 16 << 20;

/// How the name of a store of ours begins.
pub(crate) const STORE_PREFIX: &str = "staunch-";

/// Gathers bytes into lines, in bounded memory.
#[derive(Debug, Default)]
pub struct LineBuffer {
    bytes: Vec<u8>,
}

impl LineBuffer {
    /// Adds bytes from the socket. Call [`next_line`](Self::next_line) until it gives `None` before adding more.
    pub fn extend(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Takes the next whole line, without its newline. After an error the stream is of no further use.
    pub fn next_line(&mut self) -> Result<Option<String>, Error> {
        match self.bytes.iter().take(MAX_LINE).position(|&byte| byte == b'\n') {
            Some(end) => String::from_utf8(self.bytes.drain(..=end).take(end).collect())
                .map(Some)
                .map_err(|_| Error::Protocol("a line is not text".into())),
            None if self.bytes.len() < MAX_LINE => Ok(None),
            None => Err(Error::Protocol(format!("a line is longer than {MAX_LINE} bytes"))),
        }
    }
}

/// One line. Its fields may come in any order, and unknown ones are ignored.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Message<'a>(pub &'a str);

impl<'a> Message<'a> {
    /// The value of the first field called `name`. It may hold spaces, and ends before the next word with a `=`.
    pub fn field(self, name: &str) -> Option<&'a str> {
        let mut offset = 0;
        let mut words = self.0.split([' ', '\t']).map(|word| {
            let start = offset;
            offset += word.len() + 1;
            (start, word)
        });
        let (start, first) =
            words.find(|(_, word)| word.split_once('=').is_some_and(|(key, _)| key == name))?;
        let (last_start, last) = words
            .take_while(|(_, word)| !word.contains('='))
            .filter(|(_, word)| !word.is_empty())
            .last()
            .unwrap_or((start, first));
        self.0.get(start + name.len() + 1..last_start + last.len())
    }

    pub fn required<T: FromStr>(self, name: &str) -> Result<T, Error> {
        self.optional(name)?.ok_or_else(|| self.fault(format_args!("no `{name}`")))
    }

    pub fn optional<T: FromStr>(self, name: &str) -> Result<Option<T>, Error> {
        let parse =
            |text: &str| text.parse().map_err(|_| self.fault(format_args!("a bad `{name}`")));
        self.field(name).map(parse).transpose()
    }

    /// A piece of a call or of its answer, and whether more follow.
    pub fn piece(self) -> Result<(Vec<u8>, bool), Error> {
        let bytes = hex::decode(self.field("data").unwrap_or_default());
        Ok((bytes.map_err(|_| self.fault("a bad `data`"))?, self.required("more")?))
    }

    /// A protocol error that quotes the start of this line.
    pub fn fault(self, problem: impl Display) -> Error {
        let start: String = self.0.chars().take(80).collect();
        Error::Protocol(format!("{problem} in {start:?}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_come_in_any_order_with_any_spacing() {
        let message = Message("  rc=0 \t value=a=b  cmd=get_result found=TRUE empty= ");
        assert_eq!(message.field("cmd"), Some("get_result"));
        assert_eq!(message.field("value"), Some("a=b"));
        assert_eq!(message.field("empty"), Some(""));
        assert_eq!(message.field("a"), None);
        assert_eq!(message.field("c"), None);
    }

    #[test]
    fn a_value_keeps_its_inner_spaces() {
        assert_eq!(Message("value=één  twee key=k").field("value"), Some("één  twee"));
    }

    #[test]
    fn a_bad_number_is_named() {
        let error = Message("rc=99999999999").required::<i32>("rc").unwrap_err();
        assert_eq!(error.to_string(), r#"PMI protocol error: a bad `rc` in "rc=99999999999""#);
    }

    #[test]
    fn lines_are_whole_however_the_bytes_arrive() {
        let stream = b"cmd=a\n\ncmd=b c=d\nrest";
        for piece in 1..=stream.len() {
            let (mut buffer, mut lines) = (LineBuffer::default(), Vec::new());
            for bytes in stream.chunks(piece) {
                buffer.extend(bytes);
                lines.extend(std::iter::from_fn(|| buffer.next_line().unwrap()));
            }
            assert_eq!(lines, ["cmd=a", "", "cmd=b c=d"]);
        }
    }

    #[test]
    fn long_and_binary_lines_are_errors() {
        let line = |bytes: &[u8]| {
            let mut buffer = LineBuffer::default();
            buffer.extend(bytes);
            buffer.extend(b"\n");
            buffer.next_line()
        };
        assert!(line(&[b'x'; MAX_LINE - 1]).is_ok());
        assert!(line(&[b'x'; MAX_LINE]).unwrap_err().to_string().contains("longer than 2048"));
        assert!(line(b"cmd=\xff").unwrap_err().to_string().contains("not text"));
    }
}
