//! The choice of device, and errors that say what is missing.

use std::process::Command;

use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use staunch_core::rail::{Declined, Rail};
use staunch_rails::{Verbs, VerbsConfig, VerbsError};

use super::{Adapters, Addresses};
use crate::job::{LARGE, connected, memory};

pub fn open_on(devices: Option<&str>, local_index: u32) -> Result<Verbs, VerbsError> {
    let config = Addresses::default().config(1, 0, 1);
    Verbs::open(VerbsConfig { devices: devices.map(Into::into), local_index, ..config })
}

/// What both `probe` and `open` say.
pub fn refusal(devices: &str) -> String {
    let message = Verbs::probe(Some(devices)).unwrap_err().to_string();
    assert_eq!(open_on(Some(devices), 0).err().unwrap().to_string(), message);
    message
}

#[test]
fn the_default_port_can_also_be_named() {
    Verbs::probe(None).unwrap();
    let rail = open_on(None, 3).unwrap();
    assert!(rail.address().len() < 200);
    assert_eq!(open_on(Some(rail.device()), 0).unwrap().device(), rail.device());
}

#[test]
fn errors_name_what_is_missing_and_what_exists() {
    let place = open_on(None, 0).unwrap().device().to_owned();
    let (port, name) = (place.rsplit_once(':').unwrap().0, place.split(':').next().unwrap());
    for (devices, missing, present) in [
        ("absent0".to_owned(), "device absent0", name),
        (format!("{name}:99"), "port 99", "port 1"),
        (format!("{port}:255"), "GID 255", "GID 0"),
        (format!("{name}:first"), ":first", "NAME[:PORT[:GID]]"),
    ] {
        let message = refusal(&devices);
        assert!(message.contains(missing) && message.contains(present), "{message}");
    }
}

#[test]
fn the_locked_memory_limit_is_explained_and_large_messages_fall_back() {
    // The limit is the whole process's, so the test runs itself in another.
    const MARK: &str = "CONFORMANCE_MAY_LOWER_LIMITS";
    if std::env::var_os(MARK).is_none() {
        let name = std::thread::current().name().unwrap().to_owned();
        let mut child = Command::new(std::env::current_exe().unwrap());
        let output = child.args(["--exact", &name]).env(MARK, "1").output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        return assert!(printed.contains("ok. 1 passed"), "{printed}");
    }
    // Before any device is open: the kernel refuses a descriptor that other credentials opened.
    let mut sets = capabilities(None).unwrap();
    sets.effective.remove(CapabilitySet::IPC_LOCK);
    set_capabilities(None, sets).unwrap();

    let mut job = connected::<Adapters>(2);
    let (source, sink) = (memory(vec![1; LARGE]).as_source(), memory(vec![0; LARGE]));
    let key = job.expose(0, 1, source);

    setrlimit(Resource::Memlock, Rlimit { current: Some(64 << 10), maximum: Some(64 << 10) })
        .unwrap();

    let message = open_on(None, 0).err().unwrap().to_string();
    assert!(message.contains("limit of 64 KiB") && message.contains("ulimit -l"), "{message}");
    let unregistered = memory(vec![2; LARGE]).as_source();
    assert_eq!(job[0].rail.expose(1, unregistered), None);
    assert_eq!(job.read(1, 0, key, sink), Err(Declined));
    // SAFETY: the memory is writable, and never freed.
    let refused = unsafe { job[0].rail.register(source) };
    assert!(matches!(refused, Err(VerbsError::LockedMemory { .. })));
    job.greet(0, 1);
}
