//! Finds the launcher's socket, and this rank's place in the job, in the environment.

use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{SocketType, sockopt::socket_type};

use crate::{Error, foreign};

/// What a launcher hands to a rank.
pub(crate) struct Inheritance {
    pub socket: OwnedFd,
    pub rank: u32,
    pub size: u32,
}

pub(crate) fn inherit() -> Result<Option<Inheritance>, Error> {
    let Some(fd) = number::<u32>("PMI_FD")? else { return foreign::check().map(|()| None) };
    let required =
        |name| number::<u32>(name)?.ok_or_else(|| bad(name, "is not set, though PMI_FD is"));
    let (rank, size) = (required("PMI_RANK")?, required("PMI_SIZE")?);
    if rank >= size {
        return Err(bad("PMI_RANK", format!("is {rank}, which is not below PMI_SIZE ({size})")));
    }
    let fd = RawFd::try_from(fd).map_err(|_| not_a_socket(fd))?;
    Ok(Some(Inheritance { socket: adopt(fd)?, rank, size }))
}

fn number<T: FromStr>(name: &'static str) -> Result<Option<T>, Error> {
    let Some(text) = std::env::var_os(name) else { return Ok(None) };
    match text.to_str().and_then(|text| text.parse().ok()) {
        Some(number) => Ok(Some(number)),
        None => Err(bad(name, format!("is {text:?}, which is not a number from 0 up"))),
    }
}

fn adopt(fd: RawFd) -> Result<OwnedFd, Error> {
    static ADOPTED: AtomicBool = AtomicBool::new(false);

    // SAFETY: the number is not negative, and is only queried: if it is not open, the call fails.
    let is_stream = socket_type(unsafe { BorrowedFd::borrow_raw(fd) }) == Ok(SocketType::STREAM);
    if ADOPTED.fetch_or(is_stream, Ordering::Relaxed) {
        return Err(bad("PMI_FD", "has been used already: a process can join its job only once"));
    }
    if !is_stream {
        return Err(not_a_socket(fd));
    }
    // SAFETY: the launcher left this socket open for the PMI client, and `ADOPTED` admits only one.
    let socket = unsafe { OwnedFd::from_raw_fd(fd) };
    fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    Ok(socket)
}

fn not_a_socket(fd: impl std::fmt::Display) -> Error {
    let advice = "a wrapper must leave it open, and a program started by a rank must unset it";
    bad("PMI_FD", format!("is {fd}, which is not an open stream socket: {advice}"))
}

fn bad(name: &'static str, problem: impl Into<String>) -> Error {
    Error::Environment { name, problem: problem.into() }
}
