//! Plain sockets that stand between rails or in their place, and tests in a process of their own.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;

use socket2::{Domain, Socket, Type};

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
}

impl Relay {
    pub fn to(target: SocketAddr) -> Self {
        let (listener, address) = listener();
        Self { listener, address, target, streams: None, carried: Default::default() }
    }

    pub fn turn(&mut self) {
        if let Ok((stream, _)) = self.listener.accept() {
            self.streams = Some([stream, TcpStream::connect(self.target).unwrap()]);
        }
        let Some(streams) = &self.streams else { return };
        let mut has_ended = false;
        for (side, carried) in self.carried.iter_mut().enumerate() {
            let start = carried.len();
            has_ended |= take(&streams[side], carried);
            has_ended |= (&streams[1 - side]).write_all(&carried[start..]).is_err();
        }
        self.streams.take_if(|_| has_ended);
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
