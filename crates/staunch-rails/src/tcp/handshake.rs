//! How the two ends of a new connection prove that they belong to the job.
//!
//! ```text
//! dialler  -- Hello: version, job, ranks, nonce, destination -->  listener
//!          <-- Challenge: nonce, proof of both ----------------
//!          -- Response: serial, proof of all three ------------>
//!          <-- Verdict: taken or not, serial ------------------
//! ```
//!
//! Whoever listens where a dial goes astray could pass the packets on to the real peer, and stay in
//! the middle. So the hello says where it was sent, and the listener checks that it arrived there.
//! An address of the dialler's own host, such as loopback, is another place on each host, so with
//! one of those the hello names the host too. The dialler's address is left out: it may be
//! translated on the way.
//!
//! A dialler may try many addresses, but has only one response unanswered. If both ends have one,
//! the lower rank's is taken. Each end numbers its responses, and a verdict voids those that its
//! sender has made so far. So a loser that arrives late is known from a redial, which shows that
//! the other end has lost the connection.

use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use staunch_core::Peer;
use staunch_core::memory::{Sink, Source};
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::stream::Stream;
use crate::{Proof, Secret, random_bytes};

const MAGIC: [u8; 4] = *b"Stcp";
/// Of the handshake and of the records that follow.
const VERSION: u32 = 4;

const LISTENER: &str = "tcp listener";
const DIALLER: &str = "tcp dialler";

type Nonce = [u8; 16];
/// Names one network namespace of one boot.
pub type Host = Proof;
const ANY_HOST: Host = [0; _];

/// Every version starts with this.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Preamble {
    magic: [u8; 4],
    version: U32,
}

#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Destination {
    ip: [u8; 16],
    port: U16,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Hello {
    preamble: Preamble,
    job: U64,
    pub from: U32,
    to: U32,
    nonce: Nonce,
    destination: Destination,
    host: Host,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Challenge {
    nonce: Nonce,
    proof: Proof,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Response {
    pub serial: U64,
    proof: Proof,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Verdict {
    pub taken: u8,
    pub serial: U64,
}

/// Why a hello is refused.
pub enum Objection {
    Stranger,
    Version,
    /// Another job's, or for another rank.
    Job,
    /// It was sent to another address, and someone has passed it on.
    Relayed,
}

impl Preamble {
    pub fn judge(self) -> Result<(), Objection> {
        match self.version.get() {
            _ if self.magic != MAGIC => Err(Objection::Stranger),
            VERSION => Ok(()),
            _ => Err(Objection::Version),
        }
    }
}

impl From<SocketAddr> for Destination {
    fn from(address: SocketAddr) -> Self {
        let ip = match address.ip() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        Self { ip: ip.octets(), port: address.port().into() }
    }
}

/// The calling thread's host. It means nothing to those who lack the secret.
pub fn this_host(secret: &Secret) -> io::Result<Host> {
    let boot = fs::read("/proc/sys/kernel/random/boot_id")?;
    // A kernel without network namespaces has no such file.
    let namespace = fs::metadata("/proc/thread-self/ns/net").map_or(0, |file| file.ino());
    Ok(secret.prove("tcp host", &[&boot, &namespace.to_le_bytes()]))
}

/// What this end says it is, and proves.
pub struct Identity {
    pub me: Peer,
    pub size: u32,
    pub job: u64,
    pub secret: Secret,
    pub host: Host,
}

impl Identity {
    /// `is_own` says that `address` leads to this host.
    pub fn hello(&self, to: Peer, address: SocketAddr, is_own: bool) -> io::Result<Hello> {
        Ok(Hello {
            preamble: Preamble { magic: MAGIC, version: VERSION.into() },
            job: self.job.into(),
            from: self.me.into(),
            to: to.into(),
            nonce: random_bytes()?,
            destination: address.into(),
            host: if is_own { self.host } else { ANY_HOST },
        })
    }

    pub fn judge(&self, hello: &Hello, arrived_at: SocketAddr) -> Result<(), Objection> {
        hello.preamble.judge()?;
        let from_member = hello.from.get() < self.size && hello.from != self.me;
        if hello.job != self.job || hello.to != self.me || !from_member {
            Err(Objection::Job)
        } else if hello.destination != arrived_at.into()
            || ![ANY_HOST, self.host].contains(&hello.host)
        {
            Err(Objection::Relayed)
        } else {
            Ok(())
        }
    }

    pub fn challenge(&self, hello: &Hello) -> io::Result<Challenge> {
        let nonce = random_bytes()?;
        Ok(Challenge { nonce, proof: self.secret.prove(LISTENER, &[hello.as_bytes(), &nonce]) })
    }

    /// `None` if the challenge proves nothing.
    pub fn respond(&self, hello: &Hello, challenge: &Challenge, serial: u64) -> Option<Response> {
        let serial = U64::new(serial);
        let parts = [hello.as_bytes(), &challenge.nonce, serial.as_bytes()];
        let is_proven = self.secret.accepts(LISTENER, &parts[..2], &challenge.proof);
        is_proven.then(|| Response { serial, proof: self.secret.prove(DIALLER, &parts) })
    }

    pub fn accepts(&self, hello: &Hello, challenge: &Challenge, response: &Response) -> bool {
        let parts = [hello.as_bytes(), &challenge.nonce, response.serial.as_bytes()];
        self.secret.accepts(DIALLER, &parts, &response.proof)
    }
}

/// A connection that is not proven yet. It reads no further than the packet that is due.
pub struct Exchange {
    pub stream: Stream,
    arrived: [u8; size_of::<Hello>()],
    len: usize,
}

impl Exchange {
    pub fn new(stream: Stream) -> Self {
        Self { stream, arrived: [0; _], len: 0 }
    }

    /// Says whether the packet went, which it does once the connection is made: a new one has room.
    pub fn try_send(&self, packet: &(impl IntoBytes + Immutable)) -> io::Result<bool> {
        match self.stream.write::<1>(&[[packet.as_bytes().into(), Source::EMPTY]])? {
            0 => Ok(false),
            len if len == size_of_val(packet) => Ok(true),
            _ => Err(io::ErrorKind::OutOfMemory.into()),
        }
    }

    pub fn send(&self, packet: &(impl IntoBytes + Immutable)) -> io::Result<()> {
        self.try_send(packet)?.then_some(()).ok_or(io::ErrorKind::OutOfMemory.into())
    }

    pub fn receive<T: FromBytes>(&mut self) -> io::Result<Option<T>> {
        let missing = &mut self.arrived[self.len..size_of::<T>()];
        self.len += self.stream.read(Sink::EMPTY, missing.into())?;
        Ok(T::read_from_bytes(&self.arrived[..self.len]).ok().inspect(|_| self.len = 0))
    }

    /// The front of a packet that has yet to arrive whole.
    pub fn front<T: FromBytes>(&self) -> Option<T> {
        Some(T::read_from_prefix(&self.arrived[..self.len]).ok()?.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn proofs_cover_every_byte_and_cannot_be_replayed_or_reflected() {
        let secret = Secret::random().unwrap();
        let [dialler, listener] =
            [0, 1].map(|me| Identity { me, size: 2, job: 7, secret: secret.clone(), host: [1; _] });
        let address = "127.0.0.1:7".parse().unwrap();
        let hello = dialler.hello(1, address, true).unwrap();
        let challenge = listener.challenge(&hello).unwrap();
        let response = dialler.respond(&hello, &challenge, 1).unwrap();
        assert!(listener.judge(&hello, address).is_ok());
        assert!(listener.accepts(&hello, &challenge, &response));

        for at in 0..size_of::<Hello>() {
            let mut changed = hello;
            changed.as_mut_bytes()[at] ^= 1;
            assert!(dialler.respond(&changed, &challenge, 1).is_none());
            assert!(!listener.accepts(&changed, &challenge, &response));
        }
        assert!(!listener.accepts(&hello, &listener.challenge(&hello).unwrap(), &response));
        assert!(!listener.accepts(&hello, &challenge, &Response { serial: 2.into(), ..response }));
        assert!(!listener.accepts(
            &hello,
            &challenge,
            &Response { proof: challenge.proof, ..response }
        ));
    }
}
