//! A shortage that holds a pair up is never silent.

use std::process::Command;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use staunch_core::rail::Rail;

use crate::support::{frame, pair, send};

#[test]
fn a_ring_that_cannot_be_mapped_is_named_once_and_tried_again() {
    // The limit is the whole process's, so the test runs itself in another.
    const MARK: &str = "LOCAL_MAY_LOWER_LIMITS";
    if std::env::var_os(MARK).is_none() {
        let name = "stalls::a_ring_that_cannot_be_mapped_is_named_once_and_tried_again";
        let mut child = Command::new(std::env::current_exe().unwrap());
        let output = child.args(["--exact", name]).env(MARK, "1").output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{output:?}");
        return assert_eq!(said.matches("staunch: cannot map a ring").count(), 1, "{said}");
    }
    let [(_, mut sender), (_, mut receiver)] = pair();
    let before = getrlimit(Resource::As);
    setrlimit(Resource::As, Rlimit { current: Some(0), ..before }).unwrap();
    let taken = [1, 2].map(|number| send(&mut sender, 1, number, &[]));
    setrlimit(Resource::As, before).unwrap();
    assert_eq!(taken, [false; 2]);
    assert!(send(&mut sender, 1, 3, &[]));
    assert_eq!(frame(receiver.poll()), Some((0, 3, Vec::new())));
}
