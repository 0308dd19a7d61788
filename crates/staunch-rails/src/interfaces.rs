//! This host's IP addresses, and those of them that `STAUNCH_INTERFACE` selects.

use std::ffi::CStr;
use std::net::IpAddr;
use std::{fmt, io, ptr};

/// Why no addresses could be selected.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InterfaceError {
    /// An entry has a slash, but is no subnet.
    #[error("STAUNCH_INTERFACE entry {entry:?} is not a subnet, such as 10.1.0.0/16 or fd00::/64")]
    Syntax {
        /// The entry at fault.
        entry: String,
    },
    /// Nothing that was named has a usable address here.
    #[error(
        "STAUNCH_INTERFACE is {selection:?}, which matches no usable address; there is: {present}"
    )]
    NotFound {
        /// The setting.
        selection: String,
        /// What could have been named.
        present: String,
    },
    /// Not even loopback is up.
    #[error("no network interface is up and has an address")]
    NoAddress,
    /// The system did not list its interfaces.
    #[error("cannot list the network interfaces: {0}")]
    System(#[from] io::Error),
}

/// The addresses at which other ranks may reach this host, best first. There is at least one.
///
/// `selection` is a comma list of interface names and subnets, in order of preference. A host needs
/// only one of them, so that unlike hosts can share a setting. Without it every address is given,
/// loopback last. IPv6 link-local addresses never are: they mean nothing without an interface.
pub fn addresses(selection: Option<&str>) -> Result<Vec<IpAddr>, InterfaceError> {
    Ok(select(&survey()?, selection)?.iter().map(|held| held.subnet.address).collect())
}

/// An address, and how many of its first bits its neighbours share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Subnet {
    pub address: IpAddr,
    prefix: u32,
}

impl Subnet {
    /// `address/prefix`, or an address alone.
    pub fn parse(text: &str) -> Option<Self> {
        let (address, prefix) = text.split_once('/').map_or((text, None), |(a, b)| (a, Some(b)));
        let address: IpAddr = address.parse().ok()?;
        let width = if address.is_ipv4() { 32 } else { 128 };
        let prefix = prefix.map_or(Some(width), |prefix| prefix.parse().ok())?;
        (prefix <= width).then_some(Self { address, prefix })
    }

    pub fn contains(&self, other: IpAddr) -> bool {
        self.address.is_ipv4() == other.is_ipv4()
            && (bits(self.address) ^ bits(other)).leading_zeros() >= self.prefix
    }
}

/// From the top bit down.
fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => u128::from(address.to_bits()) << 96,
        IpAddr::V6(address) => address.to_bits(),
    }
}

/// An address of an interface that is up.
#[derive(Clone, Debug)]
pub(crate) struct Held {
    name: String,
    pub subnet: Subnet,
    has_carrier: bool,
}

impl fmt::Display for Held {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}/{}", self.name, self.subnet.address, self.subnet.prefix)
    }
}

/// Every usable address, best first.
pub(crate) fn survey() -> io::Result<Vec<Held>> {
    let mut list = ptr::null_mut();
    // SAFETY: `list` is a valid place for the result.
    if unsafe { libc::getifaddrs(&mut list) } != 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the entries and all that they point to live until `freeifaddrs`.
    let mut all: Vec<_> = unsafe {
        let entries = std::iter::successors(list.as_ref(), |entry| entry.ifa_next.as_ref());
        entries.filter_map(|entry| describe(entry)).collect()
    };
    // SAFETY: the list came from `getifaddrs`, and `all` borrows nothing from it.
    unsafe { libc::freeifaddrs(list) };
    all.sort_by_key(|held| {
        (held.subnet.address.is_loopback(), !held.has_carrier, held.subnet.address.is_ipv6())
    });
    Ok(all)
}

/// # Safety
/// The entry is as `getifaddrs` made it.
unsafe fn describe(entry: &libc::ifaddrs) -> Option<Held> {
    // SAFETY: the caller's promise.
    let (name, address, mask) =
        unsafe { (CStr::from_ptr(entry.ifa_name), ip(entry.ifa_addr)?, ip(entry.ifa_netmask)?) };
    let has = |flag: libc::c_int| entry.ifa_flags & flag as libc::c_uint != 0;
    let is_scoped = matches!(address, IpAddr::V6(address) if address.is_unicast_link_local());
    (has(libc::IFF_UP) && !is_scoped).then(|| Held {
        name: name.to_string_lossy().into_owned(),
        subnet: Subnet { address, prefix: bits(mask).leading_ones() },
        has_carrier: has(libc::IFF_RUNNING),
    })
}

/// # Safety
/// `address` is null, or points to a whole socket address of the family that it names.
unsafe fn ip(address: *const libc::sockaddr) -> Option<IpAddr> {
    // SAFETY: the caller's promise.
    unsafe {
        match address.as_ref()?.sa_family.into() {
            libc::AF_INET => {
                let address = address.cast::<libc::sockaddr_in>().read_unaligned();
                Some(address.sin_addr.s_addr.to_ne_bytes().into())
            }
            libc::AF_INET6 => {
                Some(address.cast::<libc::sockaddr_in6>().read_unaligned().sin6_addr.s6_addr.into())
            }
            _ => None,
        }
    }
}

/// The entries of a selection. A blank one has none, and selects everything.
pub(crate) fn entries(selection: Option<&str>) -> impl Iterator<Item = &str> {
    selection.unwrap_or_default().split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

/// The part of a survey that [`addresses`] gives.
pub(crate) fn select(all: &[Held], selection: Option<&str>) -> Result<Vec<Held>, InterfaceError> {
    if all.is_empty() {
        return Err(InterfaceError::NoAddress);
    }
    let mut matches: Vec<&Held> = Vec::new();
    if entries(selection).next().is_none() {
        matches.extend(all);
    }
    for entry in entries(selection) {
        match Subnet::parse(entry) {
            Some(subnet) => {
                matches.extend(all.iter().filter(|it| subnet.contains(it.subnet.address)))
            }
            None if entry.contains('/') => {
                return Err(InterfaceError::Syntax { entry: entry.into() });
            }
            None => matches.extend(all.iter().filter(|it| it.name == entry)),
        }
    }
    let mut chosen: Vec<Held> = Vec::new();
    for held in matches {
        if chosen.iter().all(|earlier| earlier.subnet.address != held.subnet.address) {
            chosen.push(held.clone());
        }
    }
    if chosen.is_empty() {
        let present = all.iter().map(Held::to_string).collect::<Vec<_>>().join(", ");
        let selection = selection.unwrap_or_default().into();
        return Err(InterfaceError::NotFound { selection, present });
    }
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(selection: &str) -> Result<String, String> {
        let all = [("eth0", "10.1.2.3/16"), ("ib0", "10.2.0.9/24"), ("eth0", "fd00::3/64")];
        let all = all.map(|(name, subnet)| Held {
            name: name.into(),
            subnet: Subnet::parse(subnet).unwrap(),
            has_carrier: true,
        });
        let chosen = select(&all, Some(selection)).map_err(|error| error.to_string())?;
        Ok(chosen.iter().map(|it| it.subnet.address.to_string()).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn names_and_subnets_select_in_their_own_order() {
        assert_eq!(chosen(" ,").unwrap(), "10.1.2.3 10.2.0.9 fd00::3");
        assert_eq!(chosen("ib0, eth0").unwrap(), "10.2.0.9 10.1.2.3 fd00::3");
        assert_eq!(chosen("fd00::/8,10.2.0.0/15,ib0").unwrap(), "fd00::3 10.2.0.9");
        assert_eq!(chosen("0.0.0.0/0").unwrap(), "10.1.2.3 10.2.0.9");
        assert_eq!(chosen("eth7,10.1.2.3").unwrap(), "10.1.2.3");
    }

    #[test]
    fn a_selection_that_matches_nothing_lists_what_exists() {
        let present = "there is: eth0 10.1.2.3/16, ib0 10.2.0.9/24, eth0 fd00::3/64";
        for selection in ["eth7", "10.3.0.0/16", "10.1.2.4"] {
            assert!(chosen(selection).unwrap_err().ends_with(present));
        }
        for selection in ["10.0.0.0/33", "eth0/8", "eth0,::/x"] {
            assert!(chosen(selection).unwrap_err().contains("is not a subnet"));
        }
    }

    #[test]
    fn loopback_is_found_and_comes_last() {
        assert!(addresses(None).unwrap().last().unwrap().is_loopback());
        assert_eq!(addresses(Some("127.0.0.1/32")).unwrap(), [IpAddr::from([127, 0, 0, 1])]);
    }
}
