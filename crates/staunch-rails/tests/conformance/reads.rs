//! Reads of exposed memory, and how they are taken back. Peer 0 owns, and peer 1 reads.

use memmap2::MmapMut;
use staunch_core::memory::Source;
use staunch_core::rail::{Rail, ReadId, RemoteKey};

use crate::Fixture;
use crate::job::{LARGE, connected, holds, memory, pattern};

macro_rules! tests {
    ($fixture:ty) => {
        crate::instantiate!($fixture, reads:
            a_read_fills_its_sink_and_no_more,
            read_only_memory_can_be_exposed,
            each_of_many_reads_ends_once,
            a_read_beyond_its_exposure_is_not_whole,
            a_garbled_key_does_no_harm,
            a_withdrawn_key_never_works_again,
            a_read_that_races_a_withdrawal_is_right_or_not_whole,
            a_cancelled_read_is_not_reported_and_writes_no_more,
        );
    };
}
pub(crate) use tests;

pub fn a_read_fills_its_sink_and_no_more<F: Fixture>() {
    let mut job = connected::<F>(2);
    let contents = pattern(1, LARGE + 100);
    let source = memory(contents.clone());
    for (offset, len) in [(0, LARGE), (3, LARGE + 5), (1, LARGE / 2 + 1)] {
        let key = job.expose(0, 1, source.as_source().part(offset, len.max(LARGE)));
        let sink = memory(vec![0; len + 14]);
        assert_eq!(job.read(1, 0, key, sink.part(7, len)), Ok(true));
        assert!(holds(sink, &[&[0; 7], &contents[offset..][..len], &[0; 7]].concat()));
        job[0].rail.release(1, key);
    }
    assert!(holds(source, &contents));
    assert_eq!((&job[0].breaks[..], &job[1].breaks[..]), (&[][..], &[][..]));
}

pub fn read_only_memory_can_be_exposed<F: Fixture>() {
    let mut mapping = MmapMut::map_anon(LARGE).unwrap();
    mapping.copy_from_slice(&pattern(2, LARGE));
    let mapping = Box::leak(Box::new(mapping.make_read_only().unwrap()));
    let mut job = connected::<F>(2);
    let (key, sink) = (job.expose(0, 1, Source::from(&mapping[..])), memory(vec![0; LARGE]));
    assert_eq!(job.read(1, 0, key, sink), Ok(true));
    assert!(holds(sink, mapping));
}

pub fn each_of_many_reads_ends_once<F: Fixture>() {
    const COUNT: usize = 40;
    const LEN: usize = LARGE / 8;
    let mut job = connected::<F>(2);
    let contents = pattern(3, LARGE + COUNT);
    let source = memory(contents.clone()).as_source();
    let sinks: Vec<_> = (0..COUNT).map(|_| memory(vec![0; LEN])).collect();
    for (index, &sink) in sinks.iter().enumerate() {
        let key = job.expose(0, 1, source.part(index, LARGE));
        assert_eq!(job[1].rail.read(0, key, sink, ReadId(index as u64)), Ok(()));
    }
    job.greet(1, 0);
    for (index, &sink) in sinks.iter().enumerate() {
        assert!(job.await_read(1, ReadId(index as u64)));
        assert!(holds(sink, &contents[index..][..LEN]));
    }
    job.greet(1, 0);
    assert_eq!(job[1].reads, []);
}

pub fn a_read_beyond_its_exposure_is_not_whole<F: Fixture>() {
    let mut job = connected::<F>(2);
    let key = job.expose(0, 1, memory(pattern(4, 2 * LARGE)).as_source().part(0, LARGE));
    assert_ne!(job.read(1, 0, key, memory(vec![0; LARGE + 1])), Ok(true));
}

pub fn a_garbled_key_does_no_harm<F: Fixture>() {
    let mut job = connected::<F>(2);
    let (contents, sink) = (pattern(5, LARGE), memory(vec![0; LARGE]));
    let source = memory(contents.clone()).as_source();
    let key = job.expose(0, 1, source);
    let mut garbled = vec![RemoteKey([0; 4]), RemoteKey([u64::MAX; 4])];
    for word in 0..4 {
        garbled.push(key);
        garbled.last_mut().unwrap().0[word] ^= u64::MAX;
    }
    for key in garbled {
        let whole = job.read(1, 0, key, sink) == Ok(true);
        assert!(!whole || holds(sink, &contents), "{key:x?}");
        job.greet(1, 0);
    }
    let key = job.expose(0, 1, source);
    assert_eq!(job.read(1, 0, key, sink), Ok(true));
    assert!(holds(sink, &contents));
}

pub fn a_withdrawn_key_never_works_again<F: Fixture>() {
    let mut job = connected::<F>(2);
    let (source, sink) = (memory(pattern(6, LARGE)), memory(vec![0; LARGE]));
    let mut withdrawn = Vec::new();
    let mut key = job.expose(0, 1, source.as_source());
    for round in 0..3 {
        job[0].rail.withdraw(1, key);
        withdrawn.push(key);
        source.fill_from(pattern(round, LARGE)[..].into());
        key = job.expose(0, 1, source.as_source());
        // First before the reader can have heard of it, then once all has settled.
        for _ in 0..2 {
            for &old in withdrawn.iter().rev() {
                assert_ne!(job.read(1, 0, old, sink), Ok(true));
            }
            job.greet(0, 1);
        }
        assert_eq!(job.read(1, 0, key, sink), Ok(true));
        assert!(holds(sink, &pattern(round, LARGE)));
    }
}

pub fn a_read_that_races_a_withdrawal_is_right_or_not_whole<F: Fixture>() {
    let mut job = connected::<F>(2);
    let (contents, zeros) = (pattern(7, LARGE), vec![0; LARGE]);
    let (source, sink) = (memory(zeros.clone()), memory(zeros.clone()));
    for polls in [0, 1, 3, 10, 100, 1000] {
        source.fill_from(contents[..].into());
        sink.fill_from(zeros[..].into());
        let key = job.expose(0, 1, source.as_source());
        assert_eq!(job[1].rail.read(0, key, sink, ReadId(polls)), Ok(()));
        (0..polls).for_each(|_| _ = job[1].take_event(None));
        job[0].rail.withdraw(1, key);
        source.fill_from(zeros[..].into());
        assert!(!job.await_read(1, ReadId(polls)) || holds(sink, &contents));
        job.greet(0, 1);
    }
}

pub fn a_cancelled_read_is_not_reported_and_writes_no_more<F: Fixture>() {
    let mut job = connected::<F>(2);
    let (contents, zeros) = (pattern(8, LARGE), vec![0; LARGE]);
    let source = memory(contents.clone()).as_source();
    let [cancelled, other] = [(); 2].map(|()| memory(zeros.clone()));
    for polls in [0, 1, 3, 100] {
        let keys = [(); 2].map(|()| job.expose(0, 1, source));
        assert_eq!(job[1].rail.read(0, keys[0], cancelled, ReadId(0)), Ok(()));
        assert_eq!(job[1].rail.read(0, keys[1], other, ReadId(1)), Ok(()));
        (0..polls).for_each(|_| _ = job[1].take_event(None));
        match job[1].reads.iter().position(|&(id, _)| id == ReadId(0)) {
            Some(ended) => drop(job[1].reads.remove(ended)),
            None => job[1].rail.cancel_read(0, ReadId(0)),
        }
        cancelled.fill_from(zeros[..].into());

        assert!(!job.await_read(1, ReadId(1)) || holds(other, &contents));
        job.greet(1, 0);
        assert!(holds(cancelled, &zeros));
        assert_eq!(job[1].reads, []);
        keys.into_iter().for_each(|key| job[0].rail.release(1, key));
    }
}
