//! The environment variables that Staunch reads.

use std::time::Duration;

use staunch_core::Partition;

use crate::StartError;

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

    fn refuse(&self, expected: &'static str) -> StartError {
        StartError::Setting { name: self.name, value: self.current(), expected }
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
    MAX_REQUESTS = "16777216", "How many requests a process may hold at once. Beyond that, calls give Exhausted.";
    TIMELINE = "", "A file to which faults, failovers and recoveries are appended. `%r` stands for the rank.";
    FT = "off", "The level that MPI_Init gives: `off` or `fatal`, `on` or `return`, `fail-atomic`, or `interactive`.";
    INITIAL_ERRHANDLER = "mpi_errors_are_fatal", "An MPI program's first error handler.";
}

/// Below this, an ordinary delay in scheduling would pass for a death.
const SHORTEST_DEADLINE: Duration = Duration::from_millis(100);
/// Keeps sums of times far from overflow.
const LONGEST_DEADLINE: Duration = Duration::from_secs(366 * 24 * 3600);

pub(crate) fn deadline() -> Result<Option<Duration>, StartError> {
    parse_deadline(&DEADLINE.word()).map_err(|expected| DEADLINE.refuse(expected))
}

fn parse_deadline(word: &str) -> Result<Option<Duration>, &'static str> {
    match humantime::parse_duration(word) {
        Ok(time) if (SHORTEST_DEADLINE..=LONGEST_DEADLINE).contains(&time) => Ok(Some(time)),
        Ok(_) => Err("from 100ms to a year, or `never`"),
        Err(_) if word == "never" => Ok(None),
        Err(_) => Err("a time with a unit, such as `30s` or `500ms`, or `never`"),
    }
}

pub(crate) fn partition() -> Result<Partition, StartError> {
    match PARTITION.word().as_str() {
        "majority" => Ok(Partition::Majority),
        "both" => Ok(Partition::Both),
        _ => Err(PARTITION.refuse("`majority` or `both`")),
    }
}

/// At least one of the job's `size` processes is a rank.
pub(crate) fn spares(size: u32) -> Result<u32, StartError> {
    let count = SPARES.word().parse().ok().filter(|&count| count < size);
    count.ok_or_else(|| SPARES.refuse("a number below that of the job's processes"))
}

pub(crate) fn respawns(has_spares: bool) -> Result<bool, StartError> {
    match RESPAWN.word().as_str() {
        "auto" => Ok(!has_spares),
        "on" => Ok(true),
        "off" => Ok(false),
        _ => Err(RESPAWN.refuse("`auto`, `on` or `off`")),
    }
}

pub(crate) fn keeps_registrations() -> Result<bool, StartError> {
    match REGISTRATIONS.word().as_str() {
        "keep" => Ok(true),
        "drop" => Ok(false),
        _ => Err(REGISTRATIONS.refuse("`keep` or `drop`")),
    }
}

/// An exchange needs two requests, and a request's place in the table has 32 bits.
pub(crate) fn max_requests() -> Result<usize, StartError> {
    let count = MAX_REQUESTS.word().parse().ok().filter(|count| (2..=1 << 30).contains(count));
    count.ok_or_else(|| MAX_REQUESTS.refuse("a number from 2 to 1073741824"))
}

#[cfg(test)]
mod tests {
    use super::*;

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
