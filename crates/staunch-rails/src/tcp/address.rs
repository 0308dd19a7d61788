//! Where a process listens, how it publishes that, and the order in which to try a peer.
//!
//! The published form is a list of: the length of an IP address, the address, and a 16-bit port.

use std::io;
use std::net::{IpAddr, SocketAddr};

use socket2::Socket;

use super::TcpError;
use super::stream::socket_for;
use super::tuning::MAX_ADDRESS_BYTES;
use crate::interfaces::{self, Held, Subnet};

/// The addresses to listen on: as many of the best as can be published.
pub fn choose(
    all: &[Held],
    selection: Option<&str>,
    one_host: bool,
) -> Result<Vec<IpAddr>, TcpError> {
    let address = |held: &Held| held.subnet.address;
    let mut chosen: Vec<_> = interfaces::select(all, selection)?.iter().map(address).collect();
    let loopback = chosen.iter().copied().find(IpAddr::is_loopback);
    if one_host {
        let loopback = loopback.or_else(|| all.iter().map(address).find(IpAddr::is_loopback));
        return Ok(vec![loopback.ok_or(TcpError::NoLoopback)?]);
    }
    // One loopback address serves as well as several, and always has its place.
    chosen.retain(|address| !address.is_loopback());
    let len = |address| encode(&[SocketAddr::new(address, 0)]).len();
    let mut used = loopback.map_or(0, len);
    chosen.retain(|&address| {
        used += len(address);
        used <= MAX_ADDRESS_BYTES
    });
    chosen.extend(loopback);
    Ok(chosen)
}

/// Listens on a port that the kernel picks.
pub fn listen(address: IpAddr) -> io::Result<(Socket, SocketAddr)> {
    let address = SocketAddr::new(address, 0);
    let socket = socket_for(address)?;
    if address.is_ipv6() {
        // A new address cannot otherwise be bound until the kernel has checked for duplicates.
        _ = socket.set_freebind_v6(true);
    }
    socket.bind(&address.into())?;
    // The kernel cuts this to its own limit.
    socket.listen(i32::MAX)?;
    let bound = socket.local_addr()?.as_socket().ok_or(io::ErrorKind::InvalidData)?;
    Ok((socket, bound))
}

pub fn encode(addresses: &[SocketAddr]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for address in addresses {
        match address.ip() {
            IpAddr::V4(ip) => bytes.extend([4].into_iter().chain(ip.octets())),
            IpAddr::V6(ip) => bytes.extend([16].into_iter().chain(ip.octets())),
        }
        bytes.extend(address.port().to_le_bytes());
    }
    bytes
}

/// At least one address, or `None` for bytes that `encode` did not make.
pub fn decode(mut bytes: &[u8]) -> Option<Vec<SocketAddr>> {
    let mut addresses = Vec::new();
    while let Some((&len, rest)) = bytes.split_first() {
        let (ip, rest) = rest.split_at_checked(len.into())?;
        let ip = <[u8; 4]>::try_from(ip)
            .map(IpAddr::from)
            .or(<[u8; 16]>::try_from(ip).map(IpAddr::from));
        let (&port, rest) = rest.split_first_chunk()?;
        addresses.push(SocketAddr::new(ip.ok()?, u16::from_le_bytes(port)));
        bytes = rest;
    }
    Some(addresses).filter(|addresses| !addresses.is_empty())
}

/// Whether a dial to `ip` stays on the host that holds `own`.
pub fn is_own(ip: IpAddr, own: &[Subnet]) -> bool {
    ip.is_loopback() || own.iter().any(|subnet| subnet.address == ip)
}

/// Puts a peer's likeliest addresses first. One that this host holds too leads back here, so it is
/// right only if the peer is on this machine, and then loopback is as good.
pub fn sort(addresses: &mut [SocketAddr], own: &[Subnet], last_winner: Option<SocketAddr>) {
    addresses.sort_by_key(|&address| match address.ip() {
        _ if Some(address) == last_winner => 0,
        ip if ip.is_loopback() => 3,
        ip if is_own(ip, own) => 4,
        ip if own.iter().any(|subnet| subnet.contains(ip)) => 1,
        _ => 2,
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(list: &str) -> Vec<SocketAddr> {
        list.split(' ').map(|address| address.parse().unwrap()).collect()
    }

    #[test]
    fn only_whole_addresses_are_decoded() {
        let addresses = parse("10.0.0.1:7 [fd00::2]:65535");
        let bytes = encode(&addresses);
        assert_eq!(decode(&bytes), Some(addresses));
        (0..bytes.len())
            .filter(|&len| len != 7)
            .for_each(|len| assert_eq!(decode(&bytes[..len]), None));
        assert_eq!(decode(&[1, 0, 0, 0]), None);
    }

    #[test]
    fn neighbours_come_first_and_our_own_addresses_last() {
        let own = ["172.17.0.1/16", "10.0.0.1/24"].map(|subnet| Subnet::parse(subnet).unwrap());
        let mut addresses = parse("172.17.0.1:1 10.9.0.2:1 10.0.0.2:1 127.0.0.1:1");
        sort(&mut addresses, &own, None);
        assert_eq!(addresses, parse("10.0.0.2:1 10.9.0.2:1 127.0.0.1:1 172.17.0.1:1"));
        let winner = addresses[3];
        sort(&mut addresses, &own, Some(winner));
        assert_eq!(addresses[0], winner);
    }
}
