//! `staunch timeline`: what a job's timeline says, for an operator or for Perfetto.

mod account;
mod chrome;
mod read;
mod spans;
mod story;
mod words;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also export a Chrome trace, which Perfetto opens
    #[arg(long, value_name = "OUT.json")]
    chrome: Option<PathBuf>,

    /// What `staunch run --timeline` or STAUNCH_TIMELINE recorded
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Read(PathBuf, io::Error),
    #[error("cannot write {}: {}", .0.display(), .1)]
    Write(PathBuf, io::Error),
    #[error("--chrome would overwrite the timeline {}", .0.display())]
    Overwrite(PathBuf),
    #[error("no line could be read as part of a timeline")]
    NoTimeline,
}

impl Arguments {
    pub fn run(&self) -> ExitCode {
        match self.show() {
            Err(Error::Write(_, cause)) if cause.kind() == io::ErrorKind::BrokenPipe => {}
            Err(error) => {
                say(error);
                return ExitCode::FAILURE;
            }
            Ok(()) => {}
        }
        ExitCode::SUCCESS
    }

    fn show(&self) -> Result<(), Error> {
        let jobs = read::jobs(&self.files)?;
        if let Some(path) = &self.chrome {
            if self.files.iter().any(|file| is_same_file(file, path)) {
                return Err(Error::Overwrite(path.clone()));
            }
            File::create(path)
                .and_then(|file| buffered(file, |out| chrome::write(out, &jobs)))
                .map_err(|cause| Error::Write(path.clone(), cause))?;
        }
        buffered(io::stdout(), |out| account::write(out, &jobs))
            .map_err(|cause| Error::Write("the account".into(), cause))
    }
}

fn buffered(
    file: impl Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::new(file);
    write(&mut out)?;
    out.flush()
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    identity(one).is_some_and(|it| Some(it) == identity(other))
}

fn say(message: impl std::fmt::Display) {
    crate::say(words::printable(&message.to_string()));
}
