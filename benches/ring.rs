//! The shared-memory ring, through its rail. One thread has both ends, so these are the costs of
//! the instructions and the copies, without those of moving cache lines between cores.

use std::hint::black_box;
use std::sync::Arc;

use criterion::{BenchmarkId, Criterion, Throughput};
use staunch_core::memory::Sink;
use staunch_core::rail::{Event, Header, Rail, Urgency};
use staunch_rails::{Host, Shm};

/// As many frames of the largest size as surely fit in a ring.
const BURST: u64 = 8;

fn main() {
    let job = std::process::id().into();
    let [mut sender, mut receiver] = [0, 1]
        .map(|rank| Host::join(job, rank, 2).unwrap())
        .map(|joining| Shm::open(Arc::new(joining.finish().unwrap())).unwrap());

    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("ring");
    group.throughput(Throughput::Elements(BURST));
    for len in [8, 40, 1 << 10, 16 << 10, 64 << 10] {
        let (data, mut buffer) = (vec![7_u8; len], vec![0_u8; len]);
        let mut burst = || {
            for number in 0..BURST {
                let sent = sender.send(1, Header([number, 0]), data[..].into(), Urgency::Normal);
                assert!(sent.is_ok());
            }
            let mut received = 0;
            while received < BURST {
                if let Some(Event::Frame { header, payload, .. }) = receiver.poll() {
                    assert_eq!(header.0[0], received);
                    Sink::from(black_box(&mut buffer[..])).fill_from(payload);
                    received += 1;
                }
            }
        };
        group.bench_function(BenchmarkId::new("burst", len), |bencher| bencher.iter(&mut burst));
    }
    group.finish();
    criterion.bench_function("ring/idle", |bencher| bencher.iter(|| receiver.poll().is_none()));
    criterion.final_summary();
}
