//! The descriptor that wakes a rank's keeper: a datagram socket that any local rank can name.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use staunch_core::Peer;

use super::board::Slot;
use super::error::{HostError, failed_to};

/// Bounds the time in `answer`. Any further rings leave the socket readable.
const RINGS_PER_ANSWER: usize = 1024;

pub(super) struct Doorbell {
    socket: UnixDatagram,
    job: u64,
}

impl Doorbell {
    pub fn bind(job: u64, me: Peer) -> Result<Self, HostError> {
        let bind = || {
            let socket = UnixDatagram::bind_addr(&address(job, me)?)?;
            socket.set_nonblocking(true)?;
            Ok(Self { socket, job })
        };
        bind().map_err(|cause: io::Error| match cause.kind() {
            io::ErrorKind::AddrInUse => HostError::RankTaken(me),
            _ => failed_to("make the keeper's doorbell")(cause),
        })
    }

    pub fn descriptor(&self) -> RawFd {
        self.socket.as_raw_fd()
    }

    /// Rings the keeper of `slot`, unless it has yet to answer an earlier ring.
    pub fn ring(&self, slot: &Slot) {
        if slot.rung.swap(1, SeqCst) == 0 {
            self.ring_regardless(slot);
        }
    }

    /// Rings even then, since the earlier ring may be that of a process that died halfway.
    pub fn ring_regardless(&self, slot: &Slot) {
        // Failure means that the rank has gone, or has rings waiting.
        let _ = self.send(slot.peer.load(Relaxed));
    }

    /// Quiets the descriptor. The work behind every ring so far is visible afterwards.
    pub fn answer(&self, own: &Slot) {
        for _ in 0..RINGS_PER_ANSWER {
            if self.socket.recv(&mut [0]).is_err() {
                break;
            }
        }
        own.rung.swap(0, SeqCst);
    }

    fn send(&self, peer: Peer) -> io::Result<usize> {
        let address = address(self.job, peer)?;
        match self.socket.send_to_addr(&[0], &address) {
            // Unanswered rings count against their sender's buffer, which holds a few hundred.
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                let spare = UnixDatagram::unbound()?;
                spare.set_nonblocking(true)?;
                spare.send_to_addr(&[0], &address)
            }
            sent => sent,
        }
    }
}

fn address(job: u64, peer: Peer) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("staunch/{job:016x}/{peer}"))
}
