//! The launcher's end of one rank's PMI socket.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags};
use rustix::process::Pid;
use staunch_pmi::{Error, LineBuffer};

pub struct Connection {
    socket: OwnedFd,
    lines: LineBuffer,
}

/// What one read found.
pub enum Arrival {
    /// Bytes, all from this process.
    From(Option<Pid>),
    Nothing,
    Closed,
}

impl Connection {
    /// A connection, and the rank's end of it.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        net::sockopt::set_socket_passcred(&ours, true)?;
        Ok((Self { socket: ours.into(), lines: LineBuffer::default() }, theirs.into()))
    }

    /// Reads once, without waiting. Take every line before reading again.
    pub fn receive(&mut self) -> Arrival {
        let mut bytes = [0; 2048];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        match net::recvmsg(&self.socket, &mut [IoSliceMut::new(&mut bytes)], &mut control, flags) {
            Ok(received) if received.bytes > 0 => {
                self.lines.extend(&bytes[..received.bytes]);
                Arrival::From(control.drain().find_map(|message| match message {
                    RecvAncillaryMessage::ScmCredentials(credentials) => Some(credentials.pid),
                    _ => None,
                }))
            }
            Err(Errno::AGAIN) => Arrival::Nothing,
            _ => Arrival::Closed,
        }
    }

    pub fn next_line(&mut self) -> Result<Option<String>, Error> {
        self.lines.next_line()
    }

    /// Sends a line, without waiting. A rank that has gone is no error: its exit tells the story.
    pub fn send(&self, line: &str) -> Result<(), Error> {
        match net::send(&self.socket, line.as_bytes(), SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
            Ok(sent) if sent == line.len() => Ok(()),
            Err(Errno::PIPE | Errno::CONNRESET) => Ok(()),
            Ok(_) | Err(Errno::AGAIN) => {
                Err(Error::Protocol("it does not read its replies".into()))
            }
            Err(other) => Err(other.into()),
        }
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
