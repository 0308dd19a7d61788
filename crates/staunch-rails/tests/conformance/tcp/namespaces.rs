//! Two hosts that are network namespaces, made inside a user namespace of the test's own.

use std::fs::File;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd};
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use staunch_rails::{Tcp, TcpConfig};

use super::Launcher;
use super::support::{HELLO_BYTES, in_own_process, take};
use crate::job::{Job, until};

/// Joined by a link that each calls `eth0`.
struct Hosts([File; 2]);

fn with_hosts(body: impl FnOnce(&Hosts)) -> Vec<String> {
    in_own_process(&["unshare", "--map-root-user", "--net"], || {
        let hosts = Hosts([(); 2].map(|()| {
            // SAFETY: a new network namespace changes no memory or descriptor.
            assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWNET) }, 0);
            File::open("/proc/thread-self/ns/net").unwrap()
        }));
        hosts.join("eth0");
        (0..2).for_each(|host| hosts.ip(host, "link set lo up"));
        body(&hosts);
    })
}

impl Hosts {
    /// Sockets and programs that this thread starts are then that host's.
    fn enter(&self, host: u32) {
        let namespace = self.0[host as usize].as_fd();
        move_into_link_name_space(namespace, Some(LinkNameSpaceType::Network)).unwrap();
    }

    fn ip(&self, host: u32, arguments: &str) {
        self.enter(host);
        let status = Command::new("ip").args(arguments.split(' ')).status();
        assert!(status.expect("these tests need `ip`").success(), "ip {arguments}");
    }

    fn join(&self, name: &str) {
        let other = format!("/proc/{}/fd/{}", std::process::id(), self.0[1].as_raw_fd());
        self.ip(0, &format!("link add {name} type veth peer name {name} netns {other}"));
        (0..2).for_each(|host| self.ip(host, &format!("link set {name} up")));
    }

    /// Gives each host the address `{network}{1 + host}/{prefix}`.
    fn number(&self, link: &str, network: &str, prefix: u32) {
        for host in 0..2 {
            self.ip(host, &format!("address add {network}{}/{prefix} dev {link}", 1 + host));
        }
    }

    fn open(&self, interfaces: Option<&str>) -> Job<Tcp> {
        let launcher = Launcher::new(2);
        let open = |me| {
            self.enter(me);
            let interfaces = interfaces.map(Into::into);
            launcher.open(TcpConfig { interfaces, one_host: false, ..launcher.config(me) })
        };
        Job::of((0..2).map(open).collect())
    }

    /// Tries to send a frame from 0 to 1, until it arrives or `gives_up`.
    fn deliver(&self, job: &mut Job<Tcp>, mut gives_up: impl FnMut() -> bool) -> bool {
        let mut sent = false;
        until(|| {
            std::thread::sleep(Duration::from_millis(1));
            for host in [1, 0] {
                self.enter(host);
                job[host].turn();
            }
            sent = sent || job[0].try_send(1, 1, b"payload");
            !job[1].frames.is_empty() || gives_up()
        });
        job[1].frames.pop_front().is_some()
    }

    /// Has host 0 send what is meant for `address` to no one.
    fn swallow(&self, link: &str, address: &str) {
        self.ip(0, &format!("neighbour replace {address} lladdr 02:00:00:00:00:99 dev {link}"));
    }
}

fn listened_on(rail: &Tcp) -> Vec<String> {
    rail.listening_on().iter().map(|address| address.ip().to_string()).collect()
}

#[test]
fn hosts_with_only_ipv6_talk_even_while_their_addresses_are_new() {
    with_hosts(|hosts| {
        hosts.number("eth0", "fd00::", 64);
        (0..2).for_each(|host| hosts.ip(host, "address del 127.0.0.1/8 dev lo"));
        let mut job = hosts.open(None);
        assert_eq!(listened_on(&job[1].rail), ["fd00::2", "::1"]);
        assert!(hosts.deliver(&mut job, || false));
        let alone = Tcp::open(Launcher::new(2).config(0)).unwrap();
        assert_eq!(listened_on(&alone), ["::1"]);
    });
}

#[test]
fn a_bridge_with_the_same_address_on_every_host_is_not_tried_first() {
    let said = with_hosts(|hosts| {
        hosts.number("eth0", "10.0.0.", 24);
        for host in 0..2 {
            hosts.ip(host, "link add docker0 type veth peer name container");
            hosts.ip(host, "address add 172.17.0.1/16 dev docker0");
            ["docker0", "container"]
                .iter()
                .for_each(|it| hosts.ip(host, &format!("link set {it} up")));
        }
        let mut job = hosts.open(Some("docker0,eth0"));
        assert_eq!(listened_on(&job[1].rail), ["172.17.0.1", "10.0.0.2"]);
        // The bridge would refuse within the call.
        hosts.enter(0);
        assert!(!job[0].try_send(1, 0, &[]));
        assert_eq!(
            ["dials", "failed_dials"].map(|it| job[0].counter(&format!("tcp.{it}"))),
            [1, 0]
        );
        assert!(hosts.deliver(&mut job, || false));
        assert!(hosts.deliver(&mut hosts.open(None), || false));
    });
    assert_eq!(said, [""; 0]);
}

#[test]
fn a_hello_that_is_carried_to_the_same_address_on_another_host_is_refused() {
    with_hosts(|hosts| {
        (0..2).for_each(|host| hosts.ip(host, "address add 172.17.0.1/16 dev eth0"));
        for selection in ["lo", "172.17.0.1"] {
            let mut job = hosts.open(Some(selection));
            let address = job[1].rail.listening_on()[0];
            hosts.enter(0);
            let near = TcpListener::bind(address).unwrap();
            assert!(!job[0].try_send(1, 0, &[]));
            let ((stream, _), mut hello) = (near.accept().unwrap(), Vec::new());
            until(|| {
                job[0].turn();
                take(&stream, &mut hello) || hello.len() == HELLO_BYTES
            });
            hosts.enter(1);
            let (mut far, mut answer) = (TcpStream::connect(address).unwrap(), Vec::new());
            far.write_all(&hello).unwrap();
            until(|| {
                job[1].turn();
                take(&far, &mut answer)
            });
            assert_eq!((answer.len(), job[1].counter("tcp.refused_relays")), (0, 1));
        }
    });
}

#[test]
fn a_black_hole_is_passed() {
    let said = with_hosts(|hosts| {
        hosts.join("eth1");
        hosts.number("eth0", "10.0.0.", 24);
        hosts.number("eth1", "10.0.1.", 24);
        hosts.swallow("eth0", "10.0.0.2");
        let mut job = hosts.open(Some("eth0,eth1"));
        assert!(hosts.deliver(&mut job, || false));
        assert!(job[0].counter("tcp.dials") >= 2);
    });
    assert_eq!(said, [""; 0]);
}

#[test]
fn a_name_or_a_subnet_chooses_the_network() {
    with_hosts(|hosts| {
        hosts.join("ib0");
        hosts.number("eth0", "10.0.0.", 24);
        hosts.number("ib0", "10.0.1.", 24);
        for selection in ["ib0", "10.0.1.0/24", "eth7,ib0"] {
            let mut job = hosts.open(Some(selection));
            assert_eq!(listened_on(&job[1].rail), ["10.0.1.2"]);
            assert!(hosts.deliver(&mut job, || false));
        }
        let config = |interfaces: &str| TcpConfig {
            interfaces: Some(interfaces.into()),
            ..Launcher::new(2).config(0)
        };
        assert_eq!(listened_on(&Tcp::open(config("ib0")).unwrap()), ["127.0.0.1"]);
        let message = Tcp::open(config("eth7")).err().unwrap().to_string();
        assert!(
            ["eth0 10.0.0.1/24", "ib0 10.0.1.1/24"].iter().all(|it| message.contains(it)),
            "{message}"
        );
    });
}

#[test]
fn a_host_with_many_addresses_publishes_what_fits() {
    with_hosts(|hosts| {
        (0..40).for_each(|network| hosts.number("eth0", &format!("10.0.{network}."), 24));
        let mut job = hosts.open(None);
        assert!((190..=200).contains(&job[1].rail.address().len()));
        assert_eq!(listened_on(&job[1].rail).last().unwrap(), "127.0.0.1");
        assert!(hosts.deliver(&mut job, || false));
    });
}

#[test]
fn a_host_that_is_cut_off_is_named_and_reached_after_the_repair() {
    let said = with_hosts(|hosts| {
        hosts.number("eth0", "10.0.0.", 24);
        hosts.ip(1, "address add 10.9.0.2/24 dev eth0");
        hosts.swallow("eth0", "10.0.0.2");
        let (mut job, start) = (hosts.open(Some("eth0")), Instant::now());
        assert!(!hosts.deliver(&mut job, || start.elapsed() > Duration::from_millis(3500)));
        hosts.ip(0, "neighbour del 10.0.0.2 dev eth0");
        assert!(hosts.deliver(&mut job, || false));
    });
    let [line] = &said[..] else { panic!("{said:?}") };
    let parts = ["10.0.0.2:", "no answer", "10.9.0.2:", "Network is unreachable"];
    assert!(parts.iter().all(|part| line.contains(part)), "{line}");
}
