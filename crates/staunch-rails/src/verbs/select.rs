//! The choice of device, port and GID, from a description of the host.

use std::cmp::Reverse;
use std::fmt;
use std::net::Ipv6Addr;

use staunch_ibverbs_sys::{IBV_PORT_ACTIVE, IBV_PORT_ARMED, IBV_PORT_DOWN, IBV_PORT_INIT};

use super::VerbsError;

/// One adapter.
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    pub name: String,
    /// Its ports, or why it is of no use.
    pub ports: Result<Vec<PortInfo>, String>,
}

#[derive(Clone, Debug)]
pub struct PortInfo {
    pub number: u8,
    pub state: u32,
    pub ethernet: bool,
    pub megabits: u32,
    /// The entries of its table that are in use.
    pub gids: Vec<GidInfo>,
}

#[derive(Clone, Copy, Debug)]
pub struct GidInfo {
    pub index: u8,
    pub gid: Ipv6Addr,
    pub roce_v2: bool,
}

/// Where a rail will run.
#[derive(Clone, Copy, Debug)]
pub struct Choice<'a> {
    pub device: &'a str,
    pub port: &'a PortInfo,
    pub gid: GidInfo,
}

impl fmt::Display for Choice<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}:{}", self.device, self.port.number, self.gid.index)
    }
}

/// An entry of `STAUNCH_DEVICE`. What it leaves open is chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wish<'a> {
    device: Option<&'a str>,
    port: Option<u8>,
    gid: Option<u8>,
}

impl Wish<'_> {
    pub fn allows(&self, device: &str) -> bool {
        self.device.is_none_or(|name| name == device)
    }
}

/// The entries of `STAUNCH_DEVICE`: never none.
pub fn parse(list: Option<&str>) -> Result<Vec<Wish<'_>>, VerbsError> {
    fn entry(text: &str) -> Option<Wish<'_>> {
        let mut parts = text.trim().splitn(3, ':');
        let device = parts.next().filter(|name| !name.is_empty())?;
        let mut number = || parts.next().map(str::parse).transpose().ok();
        Some(Wish { device: Some(device), port: number()?, gid: number()? })
    }
    match list.filter(|list| !list.trim().is_empty()) {
        None => Ok(vec![Wish::default()]),
        Some(list) => list
            .split(',')
            .map(|text| entry(text).ok_or_else(|| VerbsError::Syntax { entry: text.into() }))
            .collect(),
    }
}

/// The first entry after `taken` that may name another port, going round the list.
pub fn spare<'a>(wishes: &[Wish<'a>], taken: usize) -> Option<Wish<'a>> {
    let own = wishes[taken];
    let mut others = wishes[taken..].iter().chain(&wishes[..taken]);
    others.find(|it| (it.device, it.port) != (own.device, own.port)).copied()
}

/// The best place that `wish` allows. Ties go to the first name, so that hosts built alike choose
/// the same network.
pub fn choose<'a>(devices: &'a [DeviceInfo], wish: Wish<'_>) -> Result<Choice<'a>, VerbsError> {
    if devices.is_empty() {
        return Err(VerbsError::NoDevice);
    }
    let names = devices.iter().map(|device| device.name.clone());
    let devices = narrow(devices, wish.device, |device| &device.name)
        .map_err(|name| not_found(format!("device {name}"), names))?;

    let (mut choices, mut reasons) = (Vec::new(), Vec::new());
    for DeviceInfo { name, ports } in devices {
        let ports = match ports {
            Ok(ports) => ports,
            Err(reason) => {
                reasons.push(format!("{name} {reason}"));
                continue;
            }
        };
        let numbers = ports.iter().map(|port| format!("port {}", port.number));
        let ports = narrow(ports, wish.port, |port| port.number)
            .map_err(|number| not_found(format!("port {number} of {name}"), numbers))?;
        for port in ports {
            if let Some(fault) = port.fault() {
                reasons.push(format!("{name}:{} {fault}", port.number));
                continue;
            }
            let gids = narrow(&port.gids, wish.gid, |gid| gid.index).map_err(|index| {
                let present = port.gids.iter().map(|gid| gid.describe(port));
                not_found(format!("GID {index} of {name}:{}", port.number), present)
            })?;
            choices.extend(gids.into_iter().map(|&gid| Choice { device: name, port, gid }));
        }
    }
    let best = choices.into_iter().min_by_key(|&Choice { device, port, gid }| {
        let reach = port.ethernet.then(|| gid.reach());
        (Reverse(port.megabits), reach, device, port.number, gid.index)
    });
    best.ok_or_else(|| VerbsError::NoUsablePort { reasons: reasons.join("; ") })
}

/// All `items`, or the one that is `wanted`. Gives `wanted` back if there is no such item.
fn narrow<'a, T, K: PartialEq>(
    items: &'a [T],
    wanted: Option<K>,
    key: impl Fn(&'a T) -> K,
) -> Result<Vec<&'a T>, K> {
    match wanted {
        None => Ok(items.iter().collect()),
        Some(wanted) => {
            items.iter().find(|item| key(item) == wanted).map(|i| vec![i]).ok_or(wanted)
        }
    }
}

fn not_found(wanted: String, present: impl Iterator<Item = String>) -> VerbsError {
    VerbsError::NotFound { wanted, present: present.collect::<Vec<_>>().join(", ") }
}

impl PortInfo {
    fn fault(&self) -> Option<&'static str> {
        match self.state {
            IBV_PORT_ACTIVE if self.gids.is_empty() => Some("has no GID (give it an IP address)"),
            IBV_PORT_ACTIVE => None,
            IBV_PORT_DOWN => Some("is down"),
            IBV_PORT_INIT | IBV_PORT_ARMED => Some("waits for a subnet manager"),
            _ => Some("is not active"),
        }
    }
}

impl GidInfo {
    /// Sorts the RoCE addresses that reach furthest first.
    fn reach(&self) -> (bool, bool, bool) {
        let ipv4 = self.gid.to_ipv4_mapped();
        let link_local = ipv4.map_or(self.gid.is_unicast_link_local(), |ip| ip.is_link_local());
        (!self.roce_v2, link_local, ipv4.is_none())
    }

    fn describe(&self, port: &PortInfo) -> String {
        let kind = match (port.ethernet, self.roce_v2) {
            (false, _) => "InfiniBand",
            (true, false) => "RoCE v1",
            (true, true) => "RoCE v2",
        };
        format!("GID {} ({kind}, {})", self.index, self.gid.to_canonical())
    }
}

/// A port's signalling rate, from the codes that `ibv_query_port` gives.
pub fn megabits(active_speed: u8, active_width: u8) -> u32 {
    const LANE: [u32; 8] = [2_500, 5_000, 10_000, 10_312, 14_062, 25_781, 53_125, 106_250];
    const LANES: [u32; 5] = [1, 4, 8, 12, 2];
    let decode = |table: &[u32], code: u8| *table.get(code.trailing_zeros() as usize).unwrap_or(&0);
    decode(&LANE, active_speed) * decode(&LANES, active_width)
}

/// The index of the first partition of which the port is a full member, since two limited members
/// cannot talk. Failing that, of the first partition.
pub fn partition(keys: impl Iterator<Item = u16>) -> u16 {
    const FULL_MEMBER: u16 = 0x8000;
    let mut limited = None;
    for (key, index) in keys.zip(0..).filter(|(key, _)| key & !FULL_MEMBER != 0) {
        if key & FULL_MEMBER != 0 {
            return index;
        }
        limited.get_or_insert(index);
    }
    limited.unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn port(number: u8, gigabits: u32, ethernet: bool, gids: &[(&str, bool)]) -> PortInfo {
        let gids = gids.iter().zip(0..);
        let gids = gids.map(|(&(gid, roce_v2), index)| GidInfo {
            index,
            gid: gid.parse().unwrap(),
            roce_v2,
        });
        let megabits = gigabits * 1000;
        PortInfo { number, state: IBV_PORT_ACTIVE, ethernet, megabits, gids: gids.collect() }
    }

    fn roce(number: u8, gigabits: u32) -> PortInfo {
        let (local, ipv4) = ("fe80::1", "::ffff:10.0.0.1");
        port(number, gigabits, true, &[(local, false), (local, true), (ipv4, false), (ipv4, true)])
    }

    fn infiniband(gigabits: u32) -> PortInfo {
        port(1, gigabits, false, &[("fe80::2", false)])
    }

    fn device(name: &str, ports: &[PortInfo]) -> DeviceInfo {
        DeviceInfo { name: name.into(), ports: Ok(ports.into()) }
    }

    fn outcome(devices: &[DeviceInfo], list: &str) -> String {
        let choice = parse(Some(list)).and_then(|wishes| choose(devices, wishes[0]));
        choice.map_or_else(|error| error.to_string(), |choice| choice.to_string())
    }

    #[test]
    fn the_fastest_active_port_wins_then_infiniband_then_the_first_name() {
        let down = PortInfo { state: IBV_PORT_DOWN, ..roce(1, 400) };
        let mut host = vec![device("a", &[roce(1, 25)]), device("c", &[down, roce(2, 100)])];
        assert_eq!(outcome(&host, ""), "c:2:3");
        host.push(device("b", &[roce(1, 100)]));
        assert_eq!(outcome(&host, ""), "b:1:3");
        host.push(device("d", &[infiniband(100)]));
        assert_eq!(outcome(&host, ""), "d:1:0");
    }

    #[test]
    fn roce_v2_and_routable_ipv4_come_first() {
        let mut gids = vec![("::ffff:10.0.0.1", false)];
        for better in ["fe80::1", "::ffff:169.254.0.1", "2001:db8::1", "::ffff:10.0.0.1"] {
            gids.push((better, true));
            let host = [device("a", &[port(1, 100, true, &gids)])];
            assert_eq!(outcome(&host, ""), format!("a:1:{}", gids.len() - 1));
        }
    }

    #[test]
    fn a_wish_overrides_as_much_as_it_names() {
        let host = [device("a", &[infiniband(200)]), device("b", &[roce(1, 25), roce(2, 100)])];
        assert_eq!(outcome(&host, "b"), "b:2:3");
        assert_eq!(outcome(&host, " b:1 , a"), "b:1:3");
        assert_eq!(outcome(&host, "b:1:0"), "b:1:0");
    }

    #[test]
    fn the_spare_is_the_next_entry_with_another_port() {
        let wishes = parse(Some("a:1,a:1:3,a:2,b")).unwrap();
        let spares = [0, 1, 2, 3].map(|taken| spare(&wishes, taken));
        assert_eq!(spares, [2, 2, 3, 0].map(|index| Some(wishes[index])));
        assert_eq!(spare(&wishes[..2], 0), None);
        assert_eq!(spare(&parse(None).unwrap(), 0), None);
    }

    #[test]
    fn malformed_entries_are_quoted() {
        for entry in ["", ":1", "a:", "a:x", "a:1:", "a:1:2:3", "a:256", "a:1:-1"] {
            let message = parse(Some(&format!("b,{entry}"))).unwrap_err().to_string();
            assert!(message.contains(&format!("{entry:?}")), "{message}");
        }
    }

    #[test]
    fn errors_say_what_exists() {
        let host = [device("a", &[roce(1, 25)]), device("b", &[roce(1, 25)])];
        assert!(outcome(&host, "c").ends_with("device c, which does not exist; there is: a, b"));
        assert!(outcome(&host, "a:2").ends_with("of a, which does not exist; there is: port 1"));
        assert!(outcome(&host, "a:1:9").ends_with("GID 3 (RoCE v2, 10.0.0.1)"));
        assert!(outcome(&[], "a").contains("no RDMA device"));
    }

    #[test]
    fn errors_say_what_is_wrong_with_each_port() {
        let host = [
            device(
                "a",
                &[PortInfo { state: IBV_PORT_DOWN, ..roce(1, 25) }, port(2, 25, true, &[])],
            ),
            device("b", &[PortInfo { state: IBV_PORT_INIT, ..infiniband(100) }]),
            DeviceInfo { name: "c".into(), ports: Err("is iWARP".into()) },
        ];
        assert_eq!(
            outcome(&host, ""),
            "no usable RDMA port: a:1 is down; a:2 has no GID (give it an IP address); \
             b:1 waits for a subnet manager; c is iWARP"
        );
    }

    #[test]
    fn rates_follow_the_codes() {
        let (edr_4x, hdr_2x, hdr_4x) = (megabits(32, 2), megabits(64, 16), megabits(64, 2));
        assert_eq!([edr_4x, hdr_2x, hdr_4x].map(|rate| rate / 1000), [103, 106, 212]);
        assert_eq!((megabits(0, 2), megabits(1, 64)), (0, 0));
    }

    #[test]
    fn a_full_membership_is_preferred() {
        assert_eq!(partition([0x7fff, 0x8000, 0x8001, 0xffff].into_iter()), 2);
        assert_eq!(partition([0, 0x7fff, 0].into_iter()), 1);
    }
}
