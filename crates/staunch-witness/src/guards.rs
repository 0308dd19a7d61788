//! How a rank reaches other ranks' guards, and gives its own an address.

use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::{AsRawFd, RawFd};

use rustc_hash::FxHashMap;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use staunch_core::Peer;
use staunch_rails::{Directory, Secret};

use crate::message::{Answer, Message, Question};
use crate::seal::Seal;

/// A guard listens on this many of its host's addresses at most.
pub(crate) const MAX_ADDRESSES: usize = 8;

/// Binds the sockets of this rank's guard, and gives what to publish for them.
///
/// The rank does it, so that they are in its network namespace and a failure is its error.
pub(crate) fn bind(interfaces: Option<&str>) -> io::Result<(Vec<UdpSocket>, Vec<u8>)> {
    let mut addresses = staunch_rails::addresses(interfaces).map_err(io::Error::other)?;
    // From another machine, loopback would lead to a stranger.
    if !addresses.iter().all(IpAddr::is_loopback) {
        addresses.retain(|address| !address.is_loopback());
    }
    let (mut sockets, mut names, mut failure) = (Vec::new(), Vec::new(), None);
    for address in addresses.into_iter().take(MAX_ADDRESSES) {
        match UdpSocket::bind((address, 0)) {
            Ok(socket) => {
                socket.set_nonblocking(true)?;
                names.push(socket.local_addr()?.to_string());
                sockets.push(socket);
            }
            Err(cause) => failure = Some(cause),
        }
    }
    match failure {
        Some(cause) if sockets.is_empty() => Err(cause),
        _ => Ok((sockets, names.join(" ").into())),
    }
}

/// The guards of the job's other ranks.
pub(crate) struct Guards {
    /// For IPv4 and IPv6. Neither has a port until it first sends.
    sockets: [Option<UdpSocket>; 2],
    seal: Seal,
    directory: Directory,
    /// Empty for a peer that has no guard.
    addresses: FxHashMap<Peer, Vec<SocketAddr>>,
}

impl Guards {
    pub fn new(secret: Secret, me: Peer, directory: Directory) -> io::Result<Self> {
        let open = |family| {
            let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
            socket_with(family, SocketType::DGRAM, flags, None).map(UdpSocket::from)
        };
        let sockets = [Some(open(AddressFamily::INET)?), open(AddressFamily::INET6).ok()];
        let (seal, addresses) = (Seal::for_rank(secret, me), FxHashMap::default());
        Ok(Self { sockets, seal, directory, addresses })
    }

    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        self.sockets.iter().flatten().map(UdpSocket::as_raw_fd)
    }

    /// Asks at every address of the guard, since questions are rare. False if there is no guard.
    pub fn ask(&mut self, peer: Peer, question: Question) -> bool {
        let addresses = self.addresses.entry(peer).or_insert_with(|| {
            let names = (self.directory)(peer).unwrap_or_default();
            let names = String::from_utf8_lossy(&names);
            names.split(' ').filter_map(|name| name.parse().ok()).take(MAX_ADDRESSES).collect()
        });
        for &address in addresses.iter() {
            if let Some(socket) = &self.sockets[usize::from(address.is_ipv6())] {
                self.seal.send(socket, address, peer, Message::Question(peer, question));
            }
        }
        !addresses.is_empty()
    }

    pub fn receive(&mut self) -> Vec<(Peer, Answer)> {
        let messages = self.sockets.iter().flatten().flat_map(|socket| self.seal.receive(socket));
        let answer = |(guard, _, message)| match message {
            Message::Answer(subject, answer) if subject == guard => Some((subject, answer)),
            _ => None,
        };
        messages.filter_map(answer).collect()
    }
}
