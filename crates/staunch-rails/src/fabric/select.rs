//! Chooses among the providers and domains that libfabric offers.

use std::net::IpAddr;
use std::path::Path;

use super::FabricError;

/// One way to open the rail.
#[derive(Clone, Debug)]
pub struct Offer {
    /// The core provider, then any layers, as in `verbs;ofi_rxm`.
    pub provider: String,
    pub domain: String,
    /// The address that it would listen on.
    pub ip: Option<IpAddr>,
}

/// What the settings ask for.
pub struct Wish<'a> {
    /// `FI_PROVIDER`, by which libfabric has already filtered its offers.
    pub provider: Option<String>,
    /// `STAUNCH_DEVICE`.
    pub devices: Option<&'a str>,
    pub local_index: u32,
    /// The addresses that a provider over IP may use, best first.
    pub ips: &'a dyn Fn() -> Result<Vec<IpAddr>, FabricError>,
}

/// Kinds of provider, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    /// Its hardware's own, whose adapters all reach one network.
    Native,
    Verbs,
    Other,
    Tcp,
    /// Slow, deprecated, confined to a host, or given to abort when it dials a dead peer, as the PSM
    /// ones do: used only when named.
    Shunned,
}

impl Offer {
    fn core(&self) -> &str {
        self.provider.split(';').next().unwrap_or_default()
    }

    fn class(&self) -> Class {
        let has_layer = |name| self.provider.split(';').any(|layer| layer == name);
        match self.core() {
            _ if has_layer("ofi_rxd") || has_layer("ofi_mrail") => Class::Shunned,
            "shm" | "sm2" | "lnx" | "sockets" | "udp" | "psm" | "psm2" | "psm3" => Class::Shunned,
            "efa" | "cxi" | "opx" => Class::Native,
            "verbs" => Class::Verbs,
            "tcp" | "net" => Class::Tcp,
            _ => Class::Other,
        }
    }

    /// Whether it beats the other rails, or is what `FI_PROVIDER` asks for.
    pub fn is_worth_opening_unasked(&self, provider: Option<&str>) -> bool {
        self.class() == Class::Native || names_providers(provider)
    }

    fn runs_over_ip(&self) -> bool {
        matches!(self.core(), "tcp" | "net" | "udp" | "sockets")
    }

    /// EFA adds the kind of endpoint to its devices' names.
    fn is_on(&self, device: &str) -> bool {
        self.domain.strip_prefix(device).is_some_and(|rest| matches!(rest, "" | "-rdm"))
    }

    /// An IPv6 link-local address means nothing to another host.
    fn address_rank(&self) -> u8 {
        match self.ip {
            Some(IpAddr::V6(ip)) => 1 + u8::from(ip.is_unicast_link_local()),
            _ => 0,
        }
    }
}

/// Whether `FI_PROVIDER` lists those to use, and not those to leave out.
fn names_providers(provider: Option<&str>) -> bool {
    provider.is_some_and(|names| !names.starts_with('^'))
}

/// The index of the offer to use.
pub fn choose(offers: &[Offer], wish: &Wish<'_>) -> Result<usize, FabricError> {
    let is_named = names_providers(wish.provider.as_deref());
    let mut usable: Vec<_> = offers.iter().enumerate().collect();
    usable.retain(|(_, offer)| is_named || offer.class() != Class::Shunned);
    usable.sort_by_key(|(_, offer)| (offer.class(), offer.address_rank()));
    let Some(&(_, best)) = usable.first() else {
        return Err(FabricError::NoProvider { asked: wish.provider.clone() });
    };
    let find = |is_it: &dyn Fn(&Offer) -> bool| usable.iter().find(|it| is_it(it.1)).map(|it| it.0);
    let absent = |wanted| {
        let name = |(_, offer): &(_, &Offer)| format!("{} on {}", offer.provider, offer.domain);
        FabricError::NoDomain { wanted, offered: distinct(usable.iter().map(name)).join(", ") }
    };
    let in_turn = |len| wish.local_index as usize % len;

    let entries = wish.devices.unwrap_or_default().split(',');
    let devices = entries.filter_map(|entry| entry.split(':').next()).map(str::trim);
    let devices: Vec<_> = devices.filter(|device| !device.is_empty()).collect();
    let ignores_devices = is_named && best.runs_over_ip();
    if !devices.is_empty() && !ignores_devices {
        let device = devices[in_turn(devices.len())];
        let found = find(&|offer| !offer.runs_over_ip() && offer.is_on(device));
        return found.ok_or_else(|| absent(format!("STAUNCH_DEVICE's {device}")));
    }
    if best.runs_over_ip() {
        let ips = (wish.ips)()?;
        let at = |&ip| find(&|offer| offer.provider == best.provider && offer.ip == Some(ip));
        return ips.iter().find_map(at).ok_or_else(|| absent(format!("{ips:?}")));
    }
    let siblings = usable.iter().filter(|(_, offer)| offer.provider == best.provider);
    let domains = distinct(siblings.map(|(_, offer)| &offer.domain));
    let domain = domains[if best.class() == Class::Native { in_turn(domains.len()) } else { 0 }];
    find(&|offer| offer.provider == best.provider && offer.domain == *domain)
        .ok_or_else(|| absent(domain.clone()))
}

fn distinct<T: PartialEq>(all: impl Iterator<Item = T>) -> Vec<T> {
    all.fold(Vec::new(), |mut found, item| {
        found.extend(Some(item).filter(|item| !found.contains(item)));
        found
    })
}

/// Whether `classes`, which is `/sys/class`, shows an EFA, Slingshot or Omni-Path adapter.
pub fn has_native_adapter(classes: &Path) -> bool {
    let devices = |class| std::fs::read_dir(classes.join(class)).into_iter().flatten().flatten();
    let mut drivers =
        devices("infiniband").filter_map(|it| it.path().join("device/driver").read_link().ok());
    devices("cxi").next().is_some() || drivers.any(|it| it.ends_with("efa") || it.ends_with("hfi1"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: [(&str, &str, &str); 11] = [
        ("shm", "shm", ""),
        ("sockets", "eth0", "10.0.0.1"),
        ("tcp;ofi_rxm", "eth0", "10.0.0.1"),
        ("tcp;ofi_rxm", "lo", "127.0.0.1"),
        ("verbs;ofi_rxd", "mlx5_0-dgram", ""),
        ("verbs;ofi_rxm", "mlx5_0", "fe80::1"),
        ("verbs;ofi_rxm", "mlx5_0", "10.1.0.1"),
        ("verbs;ofi_rxm", "mlx5_1", "10.2.0.1"),
        ("efa", "efa_0-rdm", ""),
        ("efa", "efa_0-rdm", ""),
        ("efa", "efa_1-rdm", ""),
    ];

    /// The choice among the first `count` offers, with loopback as the only address.
    fn chosen(
        count: usize,
        provider: &str,
        devices: &str,
        local_index: u32,
    ) -> Result<usize, String> {
        let offers = HOST.map(|(provider, domain, ip)| Offer {
            provider: provider.into(),
            domain: domain.into(),
            ip: ip.parse().ok(),
        });
        let provider = Some(provider.to_owned()).filter(|name| !name.is_empty());
        let ips = &|| Ok(vec![[127, 0, 0, 1].into()]);
        let wish = Wish { provider, devices: Some(devices), local_index, ips };
        choose(&offers[..count], &wish).map_err(|error| error.to_string())
    }

    #[test]
    fn native_adapters_come_first_and_are_taken_in_turn() {
        assert_eq!([0, 1, 2].map(|rank| chosen(11, "", "", rank)), [Ok(8), Ok(10), Ok(8)]);
        assert_eq!([0, 1].map(|rank| chosen(8, "", "", rank)), [Ok(6), Ok(6)]);
        assert_eq!(chosen(5, "", "", 0), Ok(3));
    }

    #[test]
    fn a_shunned_provider_is_used_only_when_named() {
        assert!(chosen(2, "", "", 0).unwrap_err().contains("no provider"));
        assert!(chosen(2, "^tcp", "", 0).unwrap_err().contains("FI_PROVIDER=^tcp"));
        assert_eq!(chosen(1, "shm", "", 0), Ok(0));
    }

    /// The choice on an Omni-Path host with these providers, and whether to open it unasked.
    fn on_omni_path(providers: &[&str], named: Option<&str>) -> (String, bool) {
        let offer = |it: &&str| Offer { provider: (*it).into(), domain: "hfi1_0".into(), ip: None };
        let offers = Vec::from_iter(providers.iter().map(offer));
        let (provider, ips) = (named.map(Into::into), &|| Ok(Vec::new()));
        let wish = Wish { provider, devices: None, local_index: 0, ips };
        let offer = &offers[choose(&offers, &wish).unwrap()];
        (offer.provider.clone(), offer.is_worth_opening_unasked(named))
    }

    #[test]
    fn omni_path_takes_opx_or_a_named_provider_and_is_otherwise_left_to_other_rails() {
        assert_eq!(on_omni_path(&["psm2", "opx"], None), ("opx".into(), true));
        assert_eq!(on_omni_path(&["psm2"], Some("psm2")), ("psm2".into(), true));
        for named in [None, Some("^opx")] {
            let found = on_omni_path(&["psm2", "verbs;ofi_rxm"], named);
            assert_eq!(found, ("verbs;ofi_rxm".into(), false));
        }
    }

    #[test]
    fn devices_are_taken_in_turn_and_never_replaced_by_tcp_unasked() {
        assert_eq!([0, 1].map(|rank| chosen(11, "", "mlx5_1:1, efa_1", rank)), [Ok(7), Ok(10)]);
        let message = chosen(4, "", "mlx5_0", 0).unwrap_err();
        assert!(message.contains("mlx5_0; it offers tcp;ofi_rxm on eth0, tcp"), "{message}");
        assert_eq!(chosen(4, "tcp", "mlx5_0", 0), Ok(3));
    }

    #[test]
    fn an_address_that_was_not_allowed_is_not_used() {
        assert!(chosen(3, "tcp", "", 0).unwrap_err().contains("127.0.0.1"));
    }

    #[test]
    fn native_adapters_are_known_by_their_drivers() {
        let has = |device: &str, driver: &str| {
            let classes = tempfile::tempdir().unwrap();
            let device = classes.path().join(device).join("device");
            std::fs::create_dir_all(&device).unwrap();
            std::os::unix::fs::symlink(format!("../drivers/{driver}"), device.join("driver"))
                .unwrap();
            has_native_adapter(classes.path())
        };
        assert!(has("infiniband/rdmap0s6", "efa") && has("infiniband/hfi1_0", "hfi1"));
        assert!(has("cxi/cxi0", "cxi_ss1") && !has("infiniband/mlx5_0", "mlx5_core"));
    }
}
