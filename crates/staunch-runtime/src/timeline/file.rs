//! Names, opens and appends to a timeline's files.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use staunch_core::Peer;

use super::Line;
use crate::settings;

/// A file's name, in which `%r` stands for a rank and `%%` for `%`.
#[derive(Clone, Debug)]
pub struct Pattern(pub PathBuf);

impl Pattern {
    /// The one in `STAUNCH_TIMELINE`, if that is set.
    pub fn from_env() -> Option<Self> {
        settings::TIMELINE.given()?;
        // A path need not be UTF-8.
        std::env::var_os(settings::TIMELINE.name).map(|name| Self(name.into()))
    }

    /// The same files, as seen from any working directory.
    pub fn absolute(&self) -> io::Result<Self> {
        if self.0.is_absolute() {
            return Ok(self.clone());
        }
        let directory = std::env::current_dir()?;
        let parts: Vec<_> = directory.as_os_str().as_bytes().split(|&byte| byte == b'%').collect();
        Ok(Self(Path::new(&OsString::from_vec(parts.join(&b"%%"[..]))).join(&self.0)))
    }

    /// The file of one rank.
    pub fn path(&self, rank: Peer) -> PathBuf {
        let (mut rest, mut path) = (self.0.as_os_str().as_bytes(), Vec::new());
        loop {
            rest = match rest {
                [] => return OsString::from_vec(path).into(),
                [b'%', b'r', rest @ ..] => {
                    path.extend(rank.to_string().bytes());
                    rest
                }
                [byte @ b'%', b'%', rest @ ..] | [byte, rest @ ..] => {
                    path.push(*byte);
                    rest
                }
            };
        }
    }
}

/// A timeline's file cannot be opened or written.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} the timeline {}: {cause}", path.display())]
pub struct FileError {
    action: &'static str,
    path: PathBuf,
    cause: io::Error,
}

/// A file that is open for appending.
pub struct TimelineFile {
    file: File,
    path: PathBuf,
}

impl TimelineFile {
    /// Makes the file if there is none, and empties it if `afresh`.
    pub fn open(path: PathBuf, afresh: bool) -> Result<Self, FileError> {
        let open = || {
            // A FIFO with no reader is then an error, and not a hang.
            let flags = libc::O_NONBLOCK | libc::O_NOCTTY | if afresh { libc::O_TRUNC } else { 0 };
            let file = File::options().append(true).create(true).custom_flags(flags).open(&path)?;
            rustix::fs::fcntl_setfl(&file, OFlags::APPEND)?;
            Ok(file)
        };
        match open() {
            Ok(file) => Ok(Self { file, path }),
            Err(cause) => Err(FileError { action: "open", path, cause }),
        }
    }

    /// Adds a line in one write, so that no other process's comes in the middle.
    pub fn append(&mut self, line: &Line) -> Result<(), FileError> {
        let text = serde_json::to_string(line).map_err(io::Error::from);
        text.and_then(|text| self.file.write_all((text + "\n").as_bytes()))
            .map_err(|cause| FileError { action: "write", path: self.path.clone(), cause })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_takes_the_rank_and_leaves_other_percent_signs() {
        let path = Pattern("%r/a%%r%x-%r%".into()).path(12);
        assert_eq!(path, Path::new("12/a%r%x-12%"));
    }
}
