//! Plain sockets that stand between rails or in their place, and tests in a process of their own.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;

use socket2::{Domain, Socket, Type};
use staunch_rails::Secret;

pub const HELLO_BYTES: usize = 74;
const PORT_IN_HELLO: usize = 56;

/// What a rail that listened on `addresses` would publish.
pub fn published(addresses: &[SocketAddr]) -> Vec<u8> {
    let entry = |address: &SocketAddr| {
        let SocketAddr::V4(address) = address else { panic!("{address} is not IPv4") };
        [&[4][..], &address.ip().octets(), &address.port().to_le_bytes()].concat()
    };
    addresses.iter().flat_map(entry).collect()
}

pub fn listener() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// A port that refuses connections for as long as the socket lives.
pub fn closed_port() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

/// Appends what has arrived to `bytes`, and says whether the stream has ended.
pub fn take(mut stream: &TcpStream, bytes: &mut Vec<u8>) -> bool {
    stream.set_nonblocking(true).unwrap();
    !stream.read_to_end(bytes).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

/// Passes the latest connection on to `target`, and keeps what it carried.
pub struct Relay {
    listener: TcpListener,
    pub address: SocketAddr,
    target: SocketAddr,
    /// To the dialler, and to the target.
    pub streams: Option<[TcpStream; 2]>,
    /// From each.
    pub carried: [Vec<u8>; 2],
    /// With this it readdresses the hello and makes both proofs anew, and so gets through.
    pub secret: Option<Secret>,
    /// What the latest connection has carried.
    latest: [Vec<u8>; 2],
}

impl Relay {
    pub fn to(target: SocketAddr) -> Self {
        Self::between(listener().0, target)
    }

    pub fn between(listener: TcpListener, target: SocketAddr) -> Self {
        listener.set_nonblocking(true).unwrap();
        let (address, (carried, latest)) = (listener.local_addr().unwrap(), Default::default());
        Self { listener, address, target, streams: None, carried, secret: None, latest }
    }

    pub fn turn(&mut self) {
        if let Ok((stream, _)) = self.listener.accept() {
            self.streams = Some([stream, TcpStream::connect(self.target).unwrap()]);
            self.latest = Default::default();
        }
        let Some(streams) = &self.streams else { return };
        let mut has_ended = false;
        for side in 0..2 {
            let start = self.latest[side].len();
            has_ended |= take(&streams[side], &mut self.latest[side]);
            let passed = &self.rewritten(side)[start..];
            has_ended |= (&streams[1 - side]).write_all(passed).is_err();
            self.carried[side].extend(passed);
        }
        self.streams.take_if(|_| has_ended);
    }

    /// Each packet of a handshake is one small write, and so arrives whole.
    fn rewritten(&self, side: usize) -> Vec<u8> {
        let [mut out, mut back] = self.latest.clone();
        if let Some(secret) = &self.secret
            && let Some((hello, response)) = out.split_at_mut_checked(HELLO_BYTES)
        {
            let as_sent = hello.to_vec();
            hello[PORT_IN_HELLO..][..2].copy_from_slice(&self.target.port().to_le_bytes());
            if let Some((nonce, proof)) = back.split_at_mut_checked(16) {
                proof[..16].copy_from_slice(&secret.prove("tcp listener", &[&as_sent, nonce]));
                if let Some((serial, proof)) = response.split_at_mut_checked(8) {
                    proof[..16]
                        .copy_from_slice(&secret.prove("tcp dialler", &[hello, nonce, serial]));
                }
            }
        }
        if side == 0 { out } else { back }
    }
}

/// Runs the calling test again in a new process, behind the `wrapper` command, and gives the lines
/// that Staunch wrote there. In that process it runs `body` and exits.
pub fn in_own_process(wrapper: &[&str], body: impl FnOnce()) -> Vec<String> {
    const MARK: &str = "STAUNCH_TEST_OWN_PROCESS";
    if std::env::var_os(MARK).is_some() {
        body();
        std::process::exit(0);
    }
    let mut child = Command::new("env");
    child.args(wrapper).arg(std::env::current_exe().unwrap()).env(MARK, "1");
    child.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    let output = child.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{said}");
    said.lines().filter_map(|line| line.strip_prefix("staunch: ")).map(Into::into).collect()
}
