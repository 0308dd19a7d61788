//! The completion queue, in a job of one rank that sends to itself.

use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, Throughput};
use staunch::{Communicator, CompletionQueue};

type Queue = CompletionQueue<Vec<u64>>;

/// Enough that starting a thread is a small part of draining them.
const BACKLOG: u64 = 1 << 16;

fn main() -> staunch::Result<()> {
    let job = staunch::init()?;
    let mut criterion = Criterion::default().configure_from_args();
    cycle(&mut criterion, &job.alone());
    drain(&mut criterion, &job.alone());
    criterion.final_summary();
    job.finalize()
}

/// A message's whole way: a send ends one of `depth` queued receives, which is taken and reposted.
fn cycle(criterion: &mut Criterion, alone: &Communicator) {
    let mut group = criterion.benchmark_group("completion-queue");
    for depth in [1, 64, 4096] {
        let queue = Queue::new();
        let post = |buffer| queue.add(alone.start_receive_owned(buffer, 0, 0), 0);
        (0..depth).for_each(|_| post(vec![0]));
        let mut number = 0;
        group.bench_function(BenchmarkId::new("cycle", depth), |bencher| {
            bencher.iter(|| {
                number += 1;
                alone.send(&[number], 0, 0).unwrap();
                let completion = queue.wait().unwrap().unwrap();
                assert_eq!(completion.buffer, [number]);
                post(completion.buffer);
            });
        });
    }
}

/// Only the lock-free side: threads compete for requests that have ended.
fn drain(criterion: &mut Criterion, alone: &Communicator) {
    let mut group = criterion.benchmark_group("completion-queue");
    group.throughput(Throughput::Elements(BACKLOG)).sample_size(20);
    for threads in [1, 2, 4] {
        group.bench_function(BenchmarkId::new("drain", threads), |bencher| {
            bencher.iter_custom(|count| (0..count).map(|_| time_drain(alone, threads)).sum());
        });
    }
}

fn time_drain(alone: &Communicator, threads: usize) -> Duration {
    let queue = Queue::new();
    for token in 0..BACKLOG {
        let mut receive = alone.start_receive_owned(Vec::new(), 0, 0);
        alone.send::<u64>(&[], 0, 0).unwrap();
        receive.wait().unwrap();
        queue.add(receive, token);
    }
    let start = Instant::now();
    let taken: usize = std::thread::scope(|scope| {
        let take_all = || std::iter::from_fn(|| queue.pop()).count();
        let takers: Vec<_> = (0..threads).map(|_| scope.spawn(take_all)).collect();
        takers.into_iter().map(|taker| taker.join().unwrap()).sum()
    });
    assert_eq!(taken as u64, BACKLOG);
    start.elapsed()
}
