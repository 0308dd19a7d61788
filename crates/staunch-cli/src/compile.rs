//! The compiler wrappers. They find the header and the library from where this program is.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use crate::say;

/// The wrapper of one language's compiler.
pub struct Wrapper {
    compiler: &'static str,
    /// The variable that names another. It is not `CC`, which often names the wrapper.
    variable: &'static str,
}

pub const C: Wrapper = Wrapper { compiler: "cc", variable: "STAUNCH_CC" };
pub const CXX: Wrapper = Wrapper { compiler: "c++", variable: "STAUNCH_CXX" };

const STOPS_BEFORE_LINKING: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{} is missing; `make install` puts the MPI library beside this program", .0.display())]
    NotInstalled(PathBuf),
    #[error("cannot run {}: {source}; {variable} chooses the compiler", compiler.display())]
    Compiler { compiler: OsString, variable: &'static str, source: io::Error },
    #[error(transparent)]
    System(#[from] io::Error),
}

impl Wrapper {
    pub fn main(&self, arguments: Vec<OsString>) -> ExitCode {
        let Err(error) = self.run(arguments) else { return ExitCode::SUCCESS };
        say(error);
        ExitCode::FAILURE
    }

    fn run(&self, mut arguments: Vec<OsString>) -> Result<(), Error> {
        let prefix = prefix()?;
        let mut take = |name: &str| {
            let is_it = |word: &mut OsString| {
                word.to_str().is_some_and(|it| it == name || it.strip_prefix('-') == Some(name))
            };
            arguments.extract_if(.., is_it).count() > 0
        };
        if take("-showme:compile") {
            return show(&[include_flag(&prefix)]);
        }
        if take("-showme:link") {
            return show(&link_flags(&prefix));
        }
        let only_shows = take("-show") | take("-showme");

        let mut words = self.compiler();
        words.push(include_flag(&prefix));
        words.extend_from_slice(&arguments);
        if may_link(&arguments) && (only_shows || has_input(&arguments)) {
            words.extend(link_flags(&prefix));
            if arguments.iter().any(|word| word == "-static") {
                words.extend(["-lpthread", "-ldl", "-lm"].map(OsString::from));
            }
        }
        if only_shows {
            return show(&words);
        }
        let source = Command::new(&words[0]).args(&words[1..]).exec();
        Err(Error::Compiler { compiler: words.remove(0), variable: self.variable, source })
    }

    /// One word or more, as in `ccache gcc`.
    fn compiler(&self) -> Vec<OsString> {
        let chosen = env::var(self.variable).ok().filter(|words| !words.trim().is_empty());
        chosen.as_deref().unwrap_or(self.compiler).split_whitespace().map(Into::into).collect()
    }
}

fn prefix() -> Result<PathBuf, Error> {
    let mut prefix = env::current_exe()?;
    prefix.pop();
    prefix.pop();
    let header = prefix.join("include/mpi.h");
    if header.exists() { Ok(prefix) } else { Err(Error::NotInstalled(header)) }
}

fn include_flag(prefix: &Path) -> OsString {
    joined("-I", &prefix.join("include"))
}

/// The path becomes a `RUNPATH`, so that `LD_LIBRARY_PATH` can choose another library of this ABI.
fn link_flags(prefix: &Path) -> Vec<OsString> {
    let folder = prefix.join("lib");
    let mut flags = vec![joined("-L", &folder)];
    // `-Wl,` would split a path at its commas.
    flags.extend(["-Xlinker", "-rpath", "-Xlinker"].map(OsString::from));
    flags.extend([folder.into(), "-Wl,--enable-new-dtags".into(), "-lmpi_abi".into()]);
    flags
}

fn joined(flag: &str, path: &Path) -> OsString {
    [flag.as_ref(), path.as_os_str()].into_iter().collect()
}

fn may_link(arguments: &[OsString]) -> bool {
    let stops = |(index, word): (usize, &OsString)| {
        let is_the_linkers = arguments[..index].last().is_some_and(|before| before == "-Xlinker");
        !is_the_linkers && STOPS_BEFORE_LINKING.iter().any(|flag| word == flag)
    };
    !arguments.iter().enumerate().any(stops)
}

/// With none, as in `mpicc -v`, our library would make the compiler try to link.
fn has_input(arguments: &[OsString]) -> bool {
    arguments.iter().any(|word| !matches!(word.as_bytes(), [b'-', second, ..] if *second != b'l'))
}

fn show(words: &[OsString]) -> Result<(), Error> {
    let mut line = words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(&b' ');
    line.push(b'\n');
    Ok(io::stdout().write_all(&line)?)
}

/// Quotes a word for a shell, in the one form that CMake reads too: `-I"/a b"`.
fn quoted(word: &OsStr) -> Vec<u8> {
    let word = word.as_bytes();
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_+=/.,:@%".contains(byte);
    if !word.is_empty() && word.iter().all(is_plain) {
        return word.into();
    }
    let (flag, rest) = word.split_at(if matches!(word, [b'-', b'I' | b'L', ..]) { 2 } else { 0 });
    let mut quoted = [flag, b"\""].concat();
    for &byte in rest {
        quoted.extend(b"\"\\$`".contains(&byte).then_some(b'\\'));
        quoted.push(byte);
    }
    quoted.push(b'"');
    quoted
}
