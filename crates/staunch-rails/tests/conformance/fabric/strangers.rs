//! Who gets in, and what opening says when it cannot.

use staunch_rails::{Fabric, FabricConfig, Secret};

use super::{Launcher, Provider};
use crate::Fixture;
use crate::job::Job;

/// A third rail claims to be peer 1, and differs from it by `change`.
fn an_impostor_is_refused(change: impl Fn(&mut FabricConfig)) {
    let launcher = Launcher::new();
    let mut rails = launcher.open_all(2, |_| {});
    let mut config = launcher.config(1, 4);
    change(&mut config);
    rails.push(Fabric::open(config).unwrap());
    let mut job = Job::of(rails);
    job.greet(0, 1);
    job.run_until(|job| {
        assert!(!job[2].try_send(0, 0, &[]));
        job[0].counter("fabric.messages_refused") >= 2
    });
    job.greet(0, 1);
    assert_eq!((job[0].numbers(), &job[0].breaks), (vec![], &vec![]));
    assert_eq!(job[2].counter("fabric.connections"), 0);
}

#[test]
fn another_secret_is_refused() {
    an_impostor_is_refused(|config| config.secret = Secret::random().unwrap());
}

#[test]
fn another_job_is_refused() {
    an_impostor_is_refused(|config| config.job += 1);
}

#[test]
fn an_address_is_short_and_names_its_provider() {
    let rail = Provider::endpoints(1).remove(0);
    assert!(rail.address().len() <= 120 && rail.check_address(&rail.address()).is_ok());
    for garbled in [&b""[..], b"efa/20/12\0name", &[0xff; 200]] {
        let message = rail.check_address(garbled).unwrap_err().to_string();
        assert!(message.contains(rail.provider()) && message.contains("FI_PROVIDER"), "{message}");
    }
}

#[test]
fn a_rank_uses_the_device_whose_turn_it_is_or_loopback() {
    let devices = std::env::var("STAUNCH_DEVICE").unwrap_or_default();
    for (rail, entry) in Provider::endpoints(2).iter().zip(devices.split(',').cycle()) {
        let device = entry.split(':').next().unwrap();
        let device = if rail.provider().starts_with("tcp") { "lo" } else { device };
        assert!(rail.device().starts_with(device), "{} for {device}", rail.device());
    }
}

#[test]
fn a_device_or_interface_that_is_absent_is_named() {
    let absent = || Some("absent0".into());
    let config = Launcher::new().config(0, 2);
    let config =
        FabricConfig { devices: absent(), interfaces: absent(), one_host: false, ..config };
    let message = Fabric::probe(&config).unwrap_err().to_string();
    assert!(message.contains("absent0"), "{message}");
}

#[test]
fn libfabric_finds_the_settings_whenever_it_looks() {
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "fabric::costs::a_mebibyte_is_one_read_and_no_frame"])
        .env("FI_LOG_LEVEL", "info")
        .output()
        .unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && log.contains("var universe_size="), "{log}");
    for name in ["use_srx", "msg_rx_size", "cm_progress_interval", "mr_cache_max_count"] {
        assert!(!log.contains(&format!("variable {name}=<not set>")), "{name}");
    }
}
