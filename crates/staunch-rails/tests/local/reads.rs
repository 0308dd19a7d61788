//! Single-copy transfers, and the allocator behind the mapped kind.

use staunch_core::memory::Source;
use staunch_core::rail::{Declined, Rail, ReadId};
use staunch_rails::{Allocation, Driven, Shm};

use crate::support::*;

const LEN: usize = (1 << 20) + 5;

fn bytes(allocation: &Allocation) -> Source<'static> {
    // SAFETY: the tests keep an allocation while they use its view.
    unsafe { allocation.sink().as_source().detach() }
}

/// A writer and a reader, and the same bytes in ordinary and in allocated memory.
fn both_kinds() -> (Shm, Shm, [Source<'static>; 2], Allocation) {
    let [(_, mut owner), (_, reader)] = pair();
    owner.set_kernel_copies(true);
    let allocation = owner.allocate(LEN).unwrap();
    allocation.sink().fill_from(pattern(1, LEN)[..].into());
    (owner, reader, [forever(pattern(1, LEN)), bytes(&allocation)], allocation)
}

#[test]
fn each_kind_of_memory_takes_its_own_path() {
    let (mut owner, mut reader, [ordinary, allocated], _kept) = both_kinds();
    for (source, name) in [(ordinary, "by_kernel"), (allocated, "mapped")] {
        let key = owner.expose(1, source.part(3, LEN)).unwrap();
        assert_eq!(read(&mut reader, 0, key, LEN - 4), Ok(Some(source.part(3, LEN - 4).to_vec())));
        assert_eq!(counter(&reader, &format!("shm.bytes_read_{name}")), LEN as u64 - 4);
    }
    owner.set_kernel_copies(false);
    assert!(owner.expose(1, ordinary).is_none() && owner.expose(1, allocated).is_some());
}

#[test]
fn a_withdrawn_key_stays_void_when_the_memory_is_exposed_again() {
    let (mut owner, mut reader, sources, _kept) = both_kinds();
    for source in sources {
        let old = owner.expose(1, source).unwrap();
        reader.read(0, old, sink(LEN), ReadId(1)).unwrap();
        assert!(reader.poll().is_none());
        assert!(reader.is_copying() && reader.next_service().unwrap().is_zero());
        owner.withdraw(1, old);
        let new = owner.expose(1, source).unwrap();
        assert!(!finish_read(&mut reader));
        assert_eq!(read(&mut reader, 0, old, 1), Ok(None));
        assert_eq!(read(&mut reader, 0, new, LEN), Ok(Some(source.to_vec())));
    }
}

#[test]
fn a_cancelled_read_writes_no_more() {
    let (mut owner, mut reader, sources, _kept) = both_kinds();
    for source in sources {
        let into = sink(LEN);
        reader.read(0, owner.expose(1, source).unwrap(), into, ReadId(1)).unwrap();
        assert!(reader.poll().is_none());
        reader.cancel_read(0, ReadId(1));
        let before = into.as_source().to_vec();
        (0..10).for_each(|_| assert!(reader.poll().is_none()));
        assert!(into.as_source().to_vec() == before);
    }
}

#[test]
fn bad_keys_fail_cleanly() {
    let (mut owner, mut reader, [ordinary, allocated], _kept) = both_kinds();
    for source in [ordinary, allocated] {
        let key = owner.expose(1, source).unwrap();
        assert_eq!(read(&mut reader, 0, key, LEN + 1), Err(Declined));
        for word in 0..4 {
            let mut damaged = key;
            damaged.0[word] ^= 64;
            assert_eq!(read(&mut reader, 0, damaged, 100), Ok(None));
        }
    }
    // SAFETY: only the kernel follows this address, and it checks first.
    let unmapped = unsafe { Source::from_raw(std::ptr::without_provenance(8), 100) };
    assert_eq!(read(&mut reader, 0, owner.expose(1, unmapped).unwrap(), 100), Ok(None));
    let key = owner.expose(1, ordinary).unwrap();
    assert_eq!(read(&mut reader, 0, key, 9), Ok(Some(ordinary.part(0, 9).to_vec())));
    drop(owner);
    assert_eq!(read(&mut reader, 0, key, 9), Ok(None));
}

/// Makes `process_vm_readv` fail on this thread, as a container's filter would.
fn forbid_kernel_copies() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, libc::SYS_process_vm_readv as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: 4, filter: steps.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true).unwrap();
    // SAFETY: the program is well formed and outlives the call.
    let status = unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) };
    assert_eq!(status, 0);
}

#[test]
fn a_refused_call_is_not_tried_again() {
    let on_its_own_thread = std::thread::spawn(|| {
        let (mut owner, mut reader, sources, _kept) = both_kinds();
        let [ordinary, allocated] = sources.map(|source| owner.expose(1, source).unwrap());
        forbid_kernel_copies();
        assert_eq!(read(&mut reader, 0, ordinary, LEN), Ok(None));
        assert_eq!(read(&mut reader, 0, ordinary, LEN), Err(Declined));
        assert_eq!(read(&mut reader, 0, allocated, LEN), Ok(Some(pattern(1, LEN))));
    });
    on_its_own_thread.join().unwrap();
}

#[test]
fn readers_follow_allocations_as_they_come_and_go() {
    let [(_, mut owner), (_, mut reader)] = pair();
    // More windows than a reader keeps, with each message across the border of two.
    for round in 0..150 {
        let allocation = owner.allocate(33 << 20).unwrap();
        let message = allocation.sink().part((32 << 20) - 100, 300);
        assert_eq!(message.as_source().to_vec(), [0; 300]);
        message.fill_from(pattern(round, 300)[..].into());
        let key = owner.expose(1, bytes(&allocation).part((32 << 20) - 100, 300)).unwrap();
        assert_eq!(read(&mut reader, 0, key, 300), Ok(Some(pattern(round, 300))));
        owner.release(1, key);
    }
    assert_eq!(counter(&reader, "shm.bytes_read_mapped"), 150 * 300);
}

#[test]
fn allocations_outnumber_descriptors_and_mappings_and_outlive_the_rail() {
    let mut shm = open(&hosts(1)).remove(0);
    let allocations: Vec<_> = (0..70_000).map(|len| shm.allocate(len % 5000).unwrap()).collect();
    assert!(shm.allocate(usize::MAX).is_err() && shm.allocate(1 << 50).is_err());
    drop(shm);
    let some = || (0..).zip(&allocations).step_by(997);
    for (seed, allocation) in some() {
        let sink = allocation.sink();
        assert_eq!((sink.as_ptr() as usize % 4096, sink.len()), (0, seed as usize % 5000));
        sink.fill_from(pattern(seed, sink.len())[..].into());
    }
    for (seed, allocation) in some() {
        assert_eq!(bytes(allocation).to_vec(), pattern(seed, seed as usize % 5000));
    }
}

#[test]
fn a_dropped_allocation_gives_its_pages_back() {
    let mut shm = open(&hosts(1)).remove(0);
    let [dropped, neighbour] = [0, 1].map(|_| shm.allocate(4).unwrap());
    for allocation in [&dropped, &neighbour] {
        allocation.sink().fill_from(b"full"[..].into());
    }
    // The neighbour keeps the addresses mapped.
    let view = bytes(&dropped);
    drop(dropped);
    assert_eq!((view.to_vec(), bytes(&neighbour).to_vec()), (vec![0; 4], b"full".to_vec()));
}
