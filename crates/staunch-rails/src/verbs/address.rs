//! What a process publishes about its port, and the path between two such ports.

use std::net::Ipv6Addr;

use staunch_ibverbs_sys::{IBV_MTU_256, IBV_MTU_4096, ibv_ah_attr, ibv_gid, ibv_global_route};
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::VerbsError;

/// Where to dial a process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Address {
    pub gid: [u8; 16],
    /// The number of the datagram queue pair.
    pub dial_queue: U32,
    /// The port's longest transfer.
    pub max_message: U32,
    pub lid: U16,
    /// One of the constants below.
    pub network: u8,
    /// Nonzero if the port wants a global route header even within its subnet.
    pub needs_grh: u8,
    /// An `enum ibv_mtu`.
    pub mtu: u8,
    /// The reads that one connection may ask it to serve at a time.
    pub reads_served: u8,
}

impl Address {
    pub const INFINIBAND: u8 = 1;
    pub const ROCE_V1: u8 = 2;
    pub const ROCE_V2: u8 = 3;

    fn network_name(&self) -> Option<&'static str> {
        let ipv4 = Ipv6Addr::from(self.gid).to_ipv4_mapped().is_some();
        match self.network {
            Self::INFINIBAND => Some("InfiniBand"),
            Self::ROCE_V1 => Some("RoCE v1"),
            Self::ROCE_V2 if ipv4 => Some("RoCE v2 over IPv4"),
            Self::ROCE_V2 => Some("RoCE v2 over IPv6"),
            _ => None,
        }
    }
}

/// This end's port.
#[derive(Clone, Copy, Debug)]
pub struct LocalPort {
    pub address: Address,
    pub number: u8,
    pub gid_index: u8,
    pub pkey_index: u16,
    /// The reads that one connection may issue at a time.
    pub reads_issued: u8,
}

/// What both ends of a connection can do.
#[derive(Clone, Copy)]
pub struct Path {
    pub vector: ibv_ah_attr,
    pub dial_queue: u32,
    pub mtu: u32,
    pub reads_issued: u8,
    pub reads_served: u8,
    pub max_message: usize,
}

impl LocalPort {
    /// The path to the port whose published address is `bytes`, which is not trusted.
    pub fn path_to(&self, bytes: &[u8]) -> Result<Path, VerbsError> {
        let local = &self.address;
        let sound = |remote: &Address| {
            (IBV_MTU_256..=IBV_MTU_4096).contains(&remote.mtu.into())
                && remote.max_message.get() as usize >= super::tuning::BUFFER_BYTES
        };
        let remote = Address::read_from_bytes(bytes).ok().filter(sound);
        let (Some(remote), Some(here), Some(there)) =
            (remote, local.network_name(), remote.and_then(|remote| remote.network_name()))
        else {
            return Err(VerbsError::Unreachable { reason: "its address is malformed".into() });
        };
        if here != there {
            let reason = format!("it uses {there} and this one {here}; set STAUNCH_DEVICE");
            return Err(VerbsError::Unreachable { reason });
        }

        let mut vector =
            ibv_ah_attr { dlid: remote.lid.get(), port_num: self.number, ..Default::default() };
        let same_subnet = local.network == Address::INFINIBAND && local.gid[..8] == remote.gid[..8];
        if !same_subnet || local.needs_grh != 0 || remote.needs_grh != 0 {
            vector.is_global = 1;
            vector.grh = ibv_global_route {
                dgid: ibv_gid { raw: remote.gid },
                sgid_index: self.gid_index,
                hop_limit: u8::MAX,
                ..Default::default()
            };
        }
        Ok(Path {
            vector,
            dial_queue: remote.dial_queue.get(),
            mtu: local.mtu.min(remote.mtu).into(),
            reads_issued: self.reads_issued.min(remote.reads_served),
            reads_served: local.reads_served,
            max_message: local.max_message.get().min(remote.max_message.get()) as usize,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(network: u8, gid: &str) -> Address {
        Address {
            gid: gid.parse::<Ipv6Addr>().unwrap().octets(),
            dial_queue: 9.into(),
            max_message: (1 << 30).into(),
            lid: 7.into(),
            network,
            needs_grh: 0,
            mtu: 5,
            reads_served: 16,
        }
    }

    fn path(local: Address, remote: Address) -> Result<Path, VerbsError> {
        LocalPort { address: local, number: 2, gid_index: 3, pkey_index: 0, reads_issued: 8 }
            .path_to(remote.as_bytes())
    }

    #[test]
    fn infiniband_goes_by_lid_unless_a_global_header_is_needed() {
        let near = address(Address::INFINIBAND, "fe80::1");
        let vector = path(near, address(Address::INFINIBAND, "fe80::2")).unwrap().vector;
        assert_eq!((vector.is_global, vector.dlid, vector.port_num), (0, 7, 2));

        let (far, picky) = (address(near.network, "fec0::2"), Address { needs_grh: 1, ..near });
        for (local, remote) in [(near, far), (near, picky), (picky, near)] {
            assert_eq!(path(local, remote).unwrap().vector.is_global, 1);
        }
    }

    #[test]
    fn roce_goes_by_gid() {
        let remote = address(Address::ROCE_V2, "::ffff:10.0.0.2");
        let vector = path(address(Address::ROCE_V2, "::ffff:10.0.0.1"), remote).unwrap().vector;
        assert_eq!((vector.is_global, vector.grh.sgid_index), (1, 3));
        assert_eq!(vector.grh.dgid.raw, remote.gid);
    }

    #[test]
    fn the_smaller_limits_hold() {
        let large = address(Address::INFINIBAND, "fe80::1");
        let small = Address { mtu: 3, reads_served: 4, max_message: (1 << 20).into(), ..large };
        let (out, back) = (path(large, small).unwrap(), path(small, large).unwrap());
        assert_eq!((out.mtu, out.max_message, out.reads_issued), (3, 1 << 20, 4));
        assert_eq!((back.mtu, back.max_message, back.reads_issued), (3, 1 << 20, 8));
    }

    #[test]
    fn unlike_networks_and_nonsense_are_refused() {
        let local = address(Address::ROCE_V2, "::ffff:10.0.0.1");
        let refusal = |remote| path(local, remote).err().unwrap().to_string();
        assert!(refusal(address(Address::INFINIBAND, "fe80::1")).contains("uses InfiniBand"));
        assert!(refusal(address(Address::ROCE_V2, "fe80::1")).contains("over IPv6"));
        assert!(refusal(Address { mtu: 9, ..local }).contains("malformed"));
        assert!(refusal(Address { network: 0, ..local }).contains("malformed"));
        assert!(refusal(Address { max_message: 0.into(), ..local }).contains("malformed"));
    }
}
