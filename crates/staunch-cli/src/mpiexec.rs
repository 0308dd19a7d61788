//! The command line of `mpiexec`, in the dialects of the MPI standard, Open MPI and MPICH.
//!
//! It is beyond clap: long flags have one dash or two, and `:` starts another program.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use staunch_runtime::did_you_mean;

use crate::job::{Binding, Job, Program};
use crate::say;

const HELP: &str = "\
Run an MPI job on this machine

Usage: mpiexec [FLAGS] PROGRAM [ARGS]... [: [FLAGS] PROGRAM [ARGS]...]...

For the program that follows:
  -n N, -np N                How many ranks to start [default: 1]
  -x NAME[=VALUE]            Set a variable. Ranks inherit the others
  -env NAME VALUE            Set a variable
  -wdir DIR                  The working directory

For the whole job:
  -genv NAME VALUE           Set a variable
  --bind-to WHAT             Which CPUs each rank may use: auto, core or none [default: auto]
  --with-ft WHAT             What a death does. It ends the job at fatal (or off, no); ranks go on
                             at return (or on, ulfm, mpi), fail-atomic and interactive
  --spares N                 Start N more of the last program, which wait to replace ranks that die
  -usize N                   The value of MPI_UNIVERSE_SIZE, for programs that spawn that many
  --initial-errhandler WHAT  mpi_errors_are_fatal, mpi_errors_abort or mpi_errors_return
  --timeline FILE            Record faults, failovers and recoveries. %r stands for the rank
  -h, --help                 Print help
  -V, --version              Print version

Accepted, with no effect: --oversubscribe, --allow-run-as-root, -disable-auto-cleanup

Examples:
  mpiexec -n 4 ./solver input.dat
  mpiexec --with-ft ulfm -n 1 ./master : -n 8 ./worker
";

const VERSION: &str = concat!("mpiexec (Staunch) ", env!("CARGO_PKG_VERSION"), "\n");

/// Those that are long enough to be mistyped recognisably.
const FLAGS: &[&str] = &[
    "np",
    "env",
    "genv",
    "wdir",
    "usize",
    "-bind-to",
    "-with-ft",
    "-initial-errhandler",
    "-timeline",
    "-spares",
    "-oversubscribe",
    "-allow-run-as-root",
    "disable-auto-cleanup",
    "-help",
    "-version",
];
const BINDINGS: &[(&str, Binding)] =
    &[("auto", Binding::Auto), ("core", Binding::Core), ("none", Binding::None)];
/// Open MPI's words, and then every value of `STAUNCH_FT`.
const TOLERANCES: &[(&str, &str)] = &[
    ("ulfm", "on"),
    ("mpi", "on"),
    ("no", "off"),
    ("off", "off"),
    ("on", "on"),
    ("fatal", "fatal"),
    ("return", "return"),
    ("fail-atomic", "fail-atomic"),
    ("interactive", "interactive"),
];
const HANDLERS: &[(&str, &str)] = &[
    ("mpi_errors_are_fatal", "mpi_errors_are_fatal"),
    ("mpi_errors_abort", "mpi_errors_abort"),
    ("mpi_errors_return", "mpi_errors_return"),
    ("fatal", "mpi_errors_are_fatal"),
    ("abort", "mpi_errors_abort"),
    ("return", "mpi_errors_return"),
];

type Variable = (OsString, OsString);

/// Why there is no job to run.
enum Stop {
    Print(&'static str),
    Mistake(String),
}

pub fn main(arguments: Vec<OsString>) -> ExitCode {
    match parse(&arguments) {
        Ok(job) => job.run(),
        Err(Stop::Print(text)) => u8::from(io::stdout().write_all(text.as_bytes()).is_err()).into(),
        Err(Stop::Mistake(message)) => {
            let stop = if message.ends_with('?') { " See" } else { "; see" };
            say(format_args!("{message}{stop} mpiexec --help"));
            ExitCode::from(2)
        }
    }
}

fn parse(arguments: &[OsString]) -> Result<Job, Stop> {
    let mut job = Job { programs: Vec::new(), binding: Binding::default(), timeline: None };
    let (mut shared, mut spares) = (Vec::new(), None);
    for words in arguments.split(|word| word == ":") {
        let program = parse_program(words, &mut job, &mut shared, &mut spares)?;
        job.programs.push(program);
    }
    for program in &mut job.programs {
        // First, so that a program's own values replace them.
        program.environment.splice(..0, shared.iter().cloned());
    }
    spares.into_iter().for_each(|count| job.add_spares(count));
    Ok(job)
}

fn parse_program(
    mut words: &[OsString],
    job: &mut Job,
    shared: &mut Vec<Variable>,
    spares: &mut Option<u32>,
) -> Result<Program, Stop> {
    let mut program = Program { ranks: 1, ..Program::default() };
    while let Some(mut flag) = Flag::next(&mut words) {
        match flag.name.trim_start_matches('-') {
            "n" | "np" => program.ranks = flag.count(1)?,
            "spares" => *spares = Some(flag.count(0)?),
            "usize" => {
                shared.push(("MPIEXEC_UNIVERSE_SIZE".into(), flag.count(1)?.to_string().into()))
            }
            "x" => program.environment.extend(flag.export()?),
            "env" => program.environment.push(flag.variable()?),
            "wdir" => program.directory = Some(flag.value()?.into()),
            "genv" => shared.push(flag.variable()?),
            "bind-to" => job.binding = flag.choice(BINDINGS)?,
            "timeline" => job.timeline = Some(flag.value()?.into()),
            "with-ft" => shared.push(("STAUNCH_FT".into(), flag.choice(TOLERANCES)?.into())),
            "initial-errhandler" => {
                shared.push(("STAUNCH_INITIAL_ERRHANDLER".into(), flag.choice(HANDLERS)?.into()));
            }
            "oversubscribe" | "allow-run-as-root" | "disable-auto-cleanup" => {}
            "h" | "help" => return Err(Stop::Print(HELP)),
            "V" | "version" => return Err(Stop::Print(VERSION)),
            "" if flag.name == "--" => break,
            name => {
                let hint = did_you_mean("-", name, FLAGS);
                return Err(flag.mistake(&format!("is not a flag that Staunch knows{hint}")));
            }
        }
        if flag.attached.is_some() {
            return Err(flag.mistake("takes no value"));
        }
    }
    let (path, arguments) =
        words.split_first().ok_or_else(|| Stop::Mistake("a program to run is missing".into()))?;
    Ok(Program { path: path.clone(), arguments: arguments.into(), ..program })
}

/// A flag, which takes its values from after an `=` or from the words that follow.
struct Flag<'a, 'words> {
    name: String,
    attached: Option<&'words OsStr>,
    rest: &'a mut &'words [OsString],
}

impl<'a, 'words> Flag<'a, 'words> {
    fn next(rest: &'a mut &'words [OsString]) -> Option<Self> {
        let word = rest.first().filter(|word| word.as_bytes().starts_with(b"-"))?;
        *rest = &rest[1..];
        let (name, attached) = split_at_equals(word);
        Some(Self { name: name.to_string_lossy().into(), attached, rest })
    }

    fn mistake(&self, problem: &str) -> Stop {
        Stop::Mistake(format!("{} {problem}", self.name))
    }

    fn needs(&self, what: &str, given: &OsStr) -> Stop {
        self.mistake(&format!("needs {what}, not {given:?}"))
    }

    fn value(&mut self) -> Result<&'words OsStr, Stop> {
        let value = self.attached.take().or_else(|| Some(self.rest.split_off_first()?));
        value.ok_or_else(|| self.mistake("needs a value"))
    }

    fn count(&mut self, least: u32) -> Result<u32, Stop> {
        let value = self.value()?;
        let count = value.to_str().and_then(|digits| digits.parse().ok());
        count
            .filter(|&count| count >= least)
            .ok_or_else(|| self.needs(&format!("a number from {least} up"), value))
    }

    fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Result<T, Stop> {
        let value = self.value()?;
        let word = value.to_string_lossy();
        let chosen = choices.iter().find(|(name, _)| word.trim().eq_ignore_ascii_case(name));
        chosen.map(|&(_, meaning)| meaning).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
            let (list, hint) = (names.join(", "), did_you_mean("", word.trim(), &names));
            self.mistake(&format!("needs one of {list}, not {value:?}{hint}"))
        })
    }

    fn assignment(&mut self) -> Result<(&'words OsStr, Option<&'words OsStr>), Stop> {
        let word = self.value()?;
        let (name, value) = split_at_equals(word);
        if name.is_empty() { Err(self.needs("a variable's name", word)) } else { Ok((name, value)) }
    }

    /// `NAME=VALUE`, or `NAME` alone, which ranks inherit anyway.
    fn export(&mut self) -> Result<Option<Variable>, Stop> {
        let (name, value) = self.assignment()?;
        Ok(value.map(|value| (name.into(), value.into())))
    }

    /// `NAME VALUE` or `NAME=VALUE`.
    fn variable(&mut self) -> Result<Variable, Stop> {
        let (name, value) = self.assignment()?;
        Ok((name.into(), value.map_or_else(|| self.value(), Ok)?.into()))
    }
}

fn split_at_equals(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or_default(), parts.next())
}
