//! The environment variables that Staunch reads.

use std::fmt::Display;
use std::time::Duration;

use staunch_core::Partition;
use staunch_rails::{Rails, RailsError, did_you_mean};
use tracing::level_filters::LevelFilter;

use crate::Level;

const PREFIX: &str = "STAUNCH_";
/// Variables of the compiler wrappers, the launcher and the benchmarks, and the prefix of the tests'.
const OTHERS: [&str; 4] = ["STAUNCH_CC", "STAUNCH_CXX", "STAUNCH_WITNESS", "STAUNCH_PEERS"];
const TESTS: &str = "STAUNCH_TEST_";

/// A value that its setting cannot have.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Mistake {
    /// The variable.
    pub name: &'static str,
    message: String,
}

/// An environment variable that a user can set.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Setting {
    /// The variable.
    pub name: &'static str,
    /// What it means, in a sentence or two.
    pub description: &'static str,
    /// What holds while it is unset or blank. Empty where Staunch then chooses.
    pub default: &'static str,
}

impl Setting {
    /// Its value in this process without the spaces around it, or `None` if it is unset or blank.
    pub fn given(&self) -> Option<String> {
        let value = std::env::var_os(self.name)?.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then_some(value)
    }

    /// Its value in this process, or else its default.
    pub fn current(&self) -> String {
        self.given().unwrap_or_else(|| self.default.into())
    }

    /// The same in lower case and without spaces.
    pub(crate) fn word(&self) -> String {
        self.current().split_whitespace().collect::<String>().to_lowercase()
    }

    fn refuse(&self, expected: impl Display) -> Mistake {
        let Self { name, .. } = *self;
        Mistake { name, message: format!("{name} is `{}`, but must be {expected}", self.current()) }
    }

    fn choose<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, Mistake> {
        let (word, names) = (self.word(), choices.iter().map(|choice| choice.0));
        choices.iter().find(|choice| choice.0 == word).map(|choice| choice.1).ok_or_else(|| {
            let mut quoted: Vec<_> = names.clone().map(|name| format!("`{name}`")).collect();
            let last = quoted.pop().unwrap_or_default();
            self.refuse(format!(
                "{} or {last}{}",
                quoted.join(", "),
                did_you_mean("", &word, names)
            ))
        })
    }
}

macro_rules! settings {
    ($($constant:ident = $default:literal, $description:literal;)*) => {
        $(
            #[doc = $description]
            pub const $constant: Setting = Setting {
                name: concat!("STAUNCH_", stringify!($constant)),
                description: $description,
                default: $default,
            };
        )*
        /// Every setting.
        pub const ALL: &[Setting] = &[$($constant),*];
    };
}

settings! {
    RAILS = "", "Rails in order of preference, between commas. The same on every rank.";
    DEVICE = "", "The RDMA adapters to use.";
    REGISTRATIONS = "keep", "What becomes of a buffer's RDMA registration after a transfer: `keep` or `drop`.";
    INTERFACE = "", "The network interfaces to use, as names or subnets between commas.";
    HOST = "", "Ranks with different values count as being on different hosts.";
    DEADLINE = "30s", "How long a rank may be silent before it is given up, or `never`. The same on every rank.";
    PARTITION = "majority", "Which sides of a split job go on: `majority` or `both`. The same on every rank.";
    SPARES = "0", "How many of the job's processes, from the last, wait to replace the dead. The same on every rank.";
    RESPAWN = "auto", "Whether a rebuild that has no spares starts new processes: `on`, `off`, or `auto`, which is on in a job that began without spares. The same on every rank.";
    SPAWN_DEADLINE = "2m", "How long the new processes of a spawn or a rebuild may take to start up before they are killed, or `never`.";
    MAX_REQUESTS = "16777216", "How many requests a process may hold at once. Beyond that, calls give Exhausted.";
    TIMELINE = "", "A file to which faults, failovers and recoveries are appended. `%r` stands for the rank.";
    LOG = "off", "What ranks say on stderr: `off`, `warn` for what makes them slower, `info` for their choices and each fault, or `debug`.";
    FT = "off", "The level that MPI_Init gives: `off` or `fatal`, `on` or `return`, `fail-atomic`, or `interactive`.";
    INITIAL_ERRHANDLER = "mpi_errors_are_fatal", "An MPI program's first error handler: `mpi_errors_are_fatal`, `mpi_errors_abort` or `mpi_errors_return`.";
}

/// Below this, an ordinary delay in scheduling would pass for a death.
const SHORTEST_DEADLINE: Duration = Duration::from_millis(100);
/// Keeps sums of times far from overflow.
const LONGEST_DEADLINE: Duration = Duration::from_secs(366 * 24 * 3600);

fn deadline(setting: Setting) -> Result<Option<Duration>, Mistake> {
    let word = setting.word();
    let refuse =
        |expected| setting.refuse(format!("{expected}{}", did_you_mean("", &word, ["never"])));
    parse_deadline(&word).map_err(refuse)
}

pub(crate) fn spawn_deadline() -> Result<Option<Duration>, Mistake> {
    deadline(SPAWN_DEADLINE)
}

fn parse_deadline(word: &str) -> Result<Option<Duration>, &'static str> {
    match humantime::parse_duration(word) {
        Ok(time) if (SHORTEST_DEADLINE..=LONGEST_DEADLINE).contains(&time) => Ok(Some(time)),
        Ok(_) => Err("from 100ms to a year, or `never`"),
        Err(_) if word == "never" => Ok(None),
        Err(_) => Err("a time with a unit, such as `30s` or `500ms`, or `never`"),
    }
}

fn spares() -> Result<u32, Mistake> {
    SPARES.word().parse().map_err(|_| too_many_spares())
}

fn too_many_spares() -> Mistake {
    SPARES.refuse("a number below that of the job's processes")
}

const PARTITIONS: [(&str, Partition); 2] =
    [("majority", Partition::Majority), ("both", Partition::Both)];

const LOG_LEVELS: [(&str, LevelFilter); 4] = [
    ("off", LevelFilter::OFF),
    ("warn", LevelFilter::WARN),
    ("info", LevelFilter::INFO),
    ("debug", LevelFilter::DEBUG),
];

/// The values of [`FT`].
pub const LEVELS: [(&str, Level); 6] = [
    ("off", Level::Fatal),
    ("on", Level::Return),
    ("fatal", Level::Fatal),
    ("return", Level::Return),
    ("fail-atomic", Level::FailAtomic),
    ("interactive", Level::Interactive),
];

/// The level that `MPI_Init` gives.
pub fn level() -> Result<Level, Mistake> {
    FT.choose(&LEVELS)
}

/// The standard's name for an MPI program's first error handler.
pub fn initial_errhandler() -> Result<&'static str, Mistake> {
    let names = ["mpi_errors_are_fatal", "mpi_errors_abort", "mpi_errors_return"];
    INITIAL_ERRHANDLER.choose(&names.map(|name| (name, name)))
}

/// An exchange needs two requests, and a request's place in the table has 32 bits.
fn max_requests() -> Result<usize, Mistake> {
    let count = MAX_REQUESTS.word().parse().ok().filter(|count| (2..=1 << 30).contains(count));
    count.ok_or_else(|| MAX_REQUESTS.refuse("a number from 2 to 1073741824"))
}

/// The values that start-up goes by.
pub(crate) struct Settings {
    pub keeps_registrations: bool,
    pub deadline: Option<Duration>,
    pub partition: Partition,
    spares: u32,
    pub respawns: bool,
    pub most_requests: usize,
    pub log: LevelFilter,
}

impl Settings {
    /// It also checks those that others read. There is at least one mistake in an error.
    pub fn read() -> Result<Self, Vec<Mistake>> {
        let mut mistakes = Vec::new();
        macro_rules! checked {
            ($value:expr) => {
                $value.map_err(|mistake| mistakes.push(mistake)).ok()
            };
        }
        let misspelt = |error: RailsError| Mistake { name: RAILS.name, message: error.to_string() };
        checked!(Rails::check_names(&RAILS.current()).map_err(misspelt));
        let spares = checked!(spares()).unwrap_or_default();
        let respawning = [("auto", spares == 0), ("on", true), ("off", false)];
        let keeping = [("keep", true), ("drop", false)];
        let settings = Self {
            keeps_registrations: checked!(REGISTRATIONS.choose(&keeping)).unwrap_or_default(),
            deadline: checked!(deadline(DEADLINE)).flatten(),
            partition: checked!(PARTITION.choose(&PARTITIONS)).unwrap_or(Partition::Majority),
            spares,
            respawns: checked!(RESPAWN.choose(&respawning)).unwrap_or_default(),
            most_requests: checked!(max_requests()).unwrap_or_default(),
            log: checked!(LOG.choose(&LOG_LEVELS)).unwrap_or(LevelFilter::OFF),
        };
        checked!(spawn_deadline());
        checked!(level());
        checked!(initial_errhandler());
        if mistakes.is_empty() { Ok(settings) } else { Err(mistakes) }
    }

    /// At least one of the job's `size` processes is a rank.
    pub fn spares_among(&self, size: u32) -> Result<u32, Mistake> {
        Some(self.spares).filter(|&count| count < size).ok_or_else(too_many_spares)
    }
}

/// What is wrong with the values, as far as can be told without looking at the host.
pub fn mistakes() -> Vec<Mistake> {
    Settings::read().err().unwrap_or_default()
}

/// A sentence about each variable that looks like a setting, and is none.
pub fn strays() -> Vec<String> {
    let names = || ALL.iter().map(|setting| setting.name).chain(OTHERS);
    let complain = |name: String| {
        name.get(..PREFIX.len()).filter(|it| it.eq_ignore_ascii_case(PREFIX))?;
        let hint =
            did_you_mean(PREFIX, &name[PREFIX.len()..], names().map(|it| &it[PREFIX.len()..]));
        Some(format!("{name} is not a setting, and has no effect{hint}"))
    };
    let given = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    let unknown = given.filter(|name| !name.starts_with(TESTS) && names().all(|it| it != name));
    unknown.filter_map(complain).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_every_setting_and_its_default() {
        let manual = include_str!("../../../docs/settings.md");
        for Setting { name, default, .. } in ALL {
            let row = manual.lines().find(|line| line.starts_with(&format!("| `{name}` |")));
            let cell = row.and_then(|row| row.split('|').nth(2)).expect(name);
            assert_eq!(cell.trim().trim_matches('`'), *default, "{name}");
        }
    }

    #[test]
    fn a_deadline_is_a_time_within_bounds_or_never() {
        assert_eq!(parse_deadline(DEADLINE.default), Ok(Some(Duration::from_secs(30))));
        assert_eq!(parse_deadline("1m30s"), Ok(Some(Duration::from_secs(90))));
        assert_eq!(parse_deadline("0.1s"), Ok(Some(SHORTEST_DEADLINE)));
        assert_eq!(parse_deadline("never"), Ok(None));
        for bad in ["99ms", "0", "30", "-1s", "2years", "soon", "99999999999999999999s"] {
            assert!(parse_deadline(bad).is_err(), "{bad}");
        }
    }
}
