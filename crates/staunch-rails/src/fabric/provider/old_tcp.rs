//! A way round a crash in the tcp provider before libfabric 1.18.
//!
//! Closing an endpoint that has part of a read's data makes it report an error with no context,
//! which rxm then follows. It ends such a read properly when its socket ends, so that comes first.

use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, RawFd};

use rustix::net::{Shutdown, SocketAddrAny, getpeername, getsockname, shutdown};

use super::info::ip_of;

pub const FIXED_IN: u32 = 1 << 16 | 18;

/// Ends input on the sockets that the endpoint called `own` accepted, or dialled to `others`.
pub fn end_input(own: &[u8], others: &[Vec<u8>]) {
    let parse = |name: &[u8]| {
        let port = u16::from_be_bytes(*name.get(2..)?.first_chunk()?);
        Some(SocketAddrAny::from(SocketAddr::new(ip_of(name)?, port)))
    };
    let (own, others): (_, Vec<_>) =
        (parse(own), others.iter().filter_map(|it| parse(it)).collect());
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    for number in entries.filter_map(|entry| entry.file_name().to_str()?.parse::<RawFd>().ok()) {
        // SAFETY: asking for a name harms no descriptor, even one that has just been closed. One
        // that matches is the provider's, which closes nothing during this call.
        let socket = unsafe { BorrowedFd::borrow_raw(number) };
        if let Ok(Some(peer)) = getpeername(socket)
            && (others.contains(&peer) || getsockname(socket).is_ok_and(|it| Some(it) == own))
        {
            // It fails only for a socket that has already ended.
            let _ = shutdown(socket, Shutdown::Read);
        }
    }
}
