//! Memory for windows, which the host's ranks map.

use staunch_core::rail::{Rail, RemoteKey};
use staunch_rails::Shm;

use crate::process::job;
use crate::support::*;

#[test]
fn loads_and_stores_reach_the_owner() {
    let [(_, mut owner), (_, mut other)] = pair();
    for len in [0, 1, 4097, 40 << 20] {
        let allotment = owner.allocate_window(len).unwrap();
        let (own, mapped) = (allotment.mapping.sink(), other.map_window(0, allotment.key).unwrap());
        assert_eq!((own.len(), mapped.sink().len(), own.as_ptr().addr() % 4096), (len, len, 0));
        let (tail, contents) = (len.saturating_sub(5000), pattern(1, len.min(5000)));
        assert_eq!(own.as_source().part(tail, len).to_vec(), vec![0; contents.len()]);
        mapped.sink().part(tail, len).fill_from(contents[..].into());
        assert_eq!(own.as_source().part(tail, len).to_vec(), contents);
    }
}

#[test]
fn a_mapping_keeps_its_contents_when_the_owner_frees_it() {
    let [(_, mut owner), (_, mut other)] = pair();
    let allotment = owner.allocate_window(9000).unwrap();
    let (key, mapped) = (allotment.key, other.map_window(0, allotment.key).unwrap());
    allotment.mapping.sink().fill_from(pattern(2, 9000)[..].into());
    drop(allotment);
    // It probably has the same descriptor.
    let _next = owner.allocate_window(9000).unwrap();
    assert!(other.map_window(0, key).is_none());
    drop((owner, other));
    assert_eq!(mapped.sink().as_source().to_vec(), pattern(2, 9000));
}

#[test]
fn a_mapping_keeps_its_contents_when_the_owner_dies() {
    let (host, [mut owner]) = job();
    let mut shm = Shm::open(host.clone()).unwrap();
    let key = owner.ask_for_key("allocate-window 9000");
    let mapped = shm.map_window(1, key).unwrap();
    owner.kill();
    assert_eq!(owner.status(), -9);
    assert!(shm.map_window(1, key).is_none());
    shm.close(1);
    assert_eq!(mapped.sink().as_source().to_vec(), pattern(1, 9000));
    mapped.sink().fill_from(pattern(3, 9000)[..].into());
    assert_eq!(mapped.sink().as_source().to_vec(), pattern(3, 9000));
}

#[test]
fn bad_keys_and_sizes_fail_cleanly() {
    let [(_, mut owner), (_, mut other)] = pair();
    assert!(owner.allocate_window(usize::MAX).is_err());
    let allotment = owner.allocate_window(100).unwrap();
    let RemoteKey([descriptor, inode, len, _]) = allotment.key;
    let keys = [[1 << 30, inode, len], [descriptor, !inode, len], [descriptor, inode, 1 << 20]];
    for [descriptor, inode, len] in keys.into_iter().chain([[descriptor, inode, u64::MAX]]) {
        assert!(other.map_window(0, RemoteKey([descriptor, inode, len, 0])).is_none());
    }
}
