//! What can go wrong at either end.

use std::io;

/// A failure of PMI.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// One of the launcher's environment variables is missing or wrong.
    #[error("{name} {problem}")]
    Environment {
        /// The variable.
        name: &'static str,
        /// What is wrong with it.
        problem: String,
    },
    /// A launcher that does not serve PMI-1 started this process, perhaps as one task of several.
    #[error(
        "this process was started by {launcher} ({sign} is set) without PMI-1, so it cannot find \
         the other ranks: {advice}. For a job of one rank, use `staunch run -n 1`"
    )]
    Foreign {
        /// Its name.
        launcher: &'static str,
        /// The variable that gave it away.
        sign: &'static str,
        /// What to do instead.
        advice: &'static str,
    },
    /// A key or value that PMI cannot carry. Nothing was sent.
    #[error("PMI cannot carry {0}")]
    Unsendable(String),
    /// The launcher understood a request and said no.
    #[error("the launcher refused the PMI request `{request}`: {reply}")]
    Refused {
        /// The request's command.
        request: &'static str,
        /// The launcher's whole answer.
        reply: String,
    },
    /// The other end broke the protocol.
    #[error("PMI protocol error: {0}")]
    Protocol(String),
    /// The launcher has gone.
    #[error("the launcher closed the PMI connection")]
    Closed,
    /// No answer came within the time given to [`Client::set_timeout`](crate::Client::set_timeout).
    #[error("timed out waiting for the launcher's PMI reply")]
    TimedOut,
    /// The socket failed.
    #[error("the PMI connection failed: {0}")]
    Io(#[source] io::Error),
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        use rustix::io::Errno;
        match errno {
            Errno::PIPE | Errno::CONNRESET => Self::Closed,
            other => Self::Io(other.into()),
        }
    }
}
