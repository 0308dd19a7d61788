//! Whole round trips between two processes, through the Rust API.
//!
//! Started by `cargo bench`, it starts itself again under `staunch run -n 2`. Rank 0 measures, and
//! rank 1 echoes.

use std::env;
use std::error::Error;
use std::os::unix::process::CommandExt;
use std::process::Command;

use criterion::{BenchmarkId, Criterion, Throughput};
use staunch::{ANY_TAG, Communicator, Level};

const LARGEST: usize = 4 << 20;
const PING: u32 = 0;
const STOP: u32 = 1;

fn main() -> Result<(), Box<dyn Error>> {
    if env::var_os("PMI_RANK").is_none() {
        let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
        let mut launch = Command::new(env!("CARGO"));
        launch.args(["run", "--quiet", "--profile", profile, "--package", "staunch-cli", "--"]);
        launch.args(["run", "-n", "2"]).arg(env::current_exe()?).args(env::args_os().skip(1));
        return Err(launch.exec().into());
    }
    // Criterion exits at once on a bad flag, which must not look like a death.
    let criterion = Criterion::default().configure_from_args();
    let job = staunch::init_ft(Level::Fatal)?;
    let world = job.world();
    match (world.rank(), world.size()) {
        (0, 2) => measure(criterion, &world)?,
        (1, 2) => echo(&world)?,
        _ => return Err("this takes two ranks".into()),
    }
    Ok(job.finalize()?)
}

fn measure(mut criterion: Criterion, world: &Communicator) -> staunch::Result<()> {
    let mut group = criterion.benchmark_group("ping-pong");
    for len in [8, 1 << 10, 16 << 10, 64 << 10, 1 << 20, LARGEST] {
        let data: Vec<_> = (0..len).map(|at| (at % 251) as u8).collect();
        let mut echoed = vec![0; len];
        group.throughput(Throughput::Bytes(2 * len as u64));
        group.bench_function(BenchmarkId::from_parameter(len), |bencher| {
            echoed.fill(0);
            bencher.iter(|| {
                world.send(&data, 1, PING).unwrap();
                world.receive(&mut echoed, 1, PING).unwrap()
            });
            assert!(echoed == data);
        });
    }
    group.finish();
    criterion.final_summary();
    world.send::<u8>(&[], 1, STOP)
}

fn echo(world: &Communicator) -> staunch::Result<()> {
    let mut buffer = vec![0_u8; LARGEST];
    loop {
        let status = world.receive(&mut buffer, 0, ANY_TAG)?;
        if status.tag == STOP {
            return Ok(());
        }
        world.send(&buffer[..status.bytes], 0, PING)?;
    }
}
