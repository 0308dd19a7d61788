//! The ping-pong and the stream of `speed.c`, through the Rust API. Usage: `speed CASE...`

use std::env;
use std::error::Error;
use std::time::Instant;

use staunch::{Communicator, Result};

const ROUNDS: usize = 9;
const WINDOW: usize = 64;
const PAGE: usize = 4096;

/// Gives the seconds for each message, given its bytes and a count of repeats.
type Pattern = fn(&Communicator, usize, usize) -> Result<f64>;

const CASES: [(&str, Pattern, usize); 6] = [
    ("latency-8", ping_pong, 8),
    ("latency-1k", ping_pong, 1 << 10),
    ("latency-16k", ping_pong, 16 << 10),
    ("stream-8", stream, 8),
    ("stream-64k", stream, 64 << 10),
    ("stream-4m", stream, 4 << 20),
];

fn main() -> std::result::Result<(), Box<dyn Error>> {
    let job = staunch::init()?;
    let world = job.world();
    if world.size() != 2 {
        return Err("start this with `staunch run -n 2`".into());
    }
    for name in env::args().skip(1) {
        let &(_, run, bytes) = CASES.iter().find(|case| case.0 == name).ok_or("no such case")?;
        let count = calibrate(&world, run, bytes)?;
        let mut seconds: Vec<_> =
            (0..ROUNDS).map(|_| run(&world, bytes, count)).collect::<Result<_>>()?;
        seconds.sort_by(f64::total_cmp);
        if world.rank() == 0 {
            println!("{name} {:.4} us", seconds[ROUNDS / 2] * 1e6);
        }
    }
    Ok(job.finalize()?)
}

/// Doubles the count until a round takes 20 ms, which also warms the path up.
fn calibrate(world: &Communicator, run: Pattern, bytes: usize) -> Result<usize> {
    let mut count = 1;
    loop {
        let start = Instant::now();
        run(world, bytes, count)?;
        let mut long_enough = [u8::from(count > 1 && start.elapsed().as_secs_f64() > 0.02)];
        world.broadcast(&mut long_enough, 0)?;
        if long_enough == [1] {
            return Ok(count);
        }
        count *= 2;
    }
}

/// Bytes in `store` that start a page and have been zeroed, as the C program's are. What they hold
/// changes the speed of a long copy.
fn buffer(store: &mut Vec<u8>, bytes: usize) -> &mut [u8] {
    store.resize(bytes + PAGE, 1);
    // Fresh zeros might never be touched.
    std::hint::black_box(&mut store[..]).fill(0);
    let start = store.as_ptr().align_offset(PAGE);
    &mut store[start..][..bytes]
}

fn ping_pong(world: &Communicator, bytes: usize, count: usize) -> Result<f64> {
    let (rank, mut stores) = (world.rank(), [Vec::new(), Vec::new()]);
    let [outgoing, incoming] = stores.each_mut().map(|store| buffer(store, bytes));
    let start = Instant::now();
    for stamp in (0..count).map(|number| number as u8) {
        (outgoing[0], outgoing[bytes - 1]) = (stamp, stamp);
        if rank == 0 {
            world.send(outgoing, 1, 0)?;
        }
        world.receive(incoming, 1 - rank, 0)?;
        if rank == 1 {
            world.send(outgoing, 0, 0)?;
        }
        assert!(incoming[0] == stamp && incoming[bytes - 1] == stamp, "wrong data");
    }
    Ok(start.elapsed().as_secs_f64() / (2 * count) as f64)
}

fn stream(world: &Communicator, bytes: usize, count: usize) -> Result<f64> {
    let window = if bytes >= 1 << 20 { 4 } else { WINDOW };
    let (rank, mut store) = (world.rank(), Vec::new());
    let data = buffer(&mut store, bytes * window);
    world.barrier()?;
    let start = Instant::now();
    for number in 0..count {
        staunch::scope(|scope| {
            for (slot, message) in data.chunks_exact_mut(bytes).enumerate() {
                if rank == 0 {
                    message[bytes - 1] = (number + slot) as u8;
                    world.start_send(scope, message, 1, 1)?;
                } else {
                    world.start_receive(scope, message, 0, 1)?;
                }
            }
            Ok(())
        })?;
        for (slot, message) in data.chunks_exact(bytes).enumerate() {
            assert!(message[bytes - 1] == (number + slot) as u8, "wrong data");
        }
        if rank == 0 {
            world.receive::<u8>(&mut [], 1, 2)?;
        } else {
            world.send::<u8>(&[], 0, 2)?;
        }
    }
    Ok(start.elapsed().as_secs_f64() / (count * window) as f64)
}
