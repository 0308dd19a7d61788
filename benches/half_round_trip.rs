//! Prints half the mean round trip of 8 bytes between two ranks, as `floor.c` does for a cache line.

use std::error::Error;
use std::ops::Range;
use std::time::Instant;

use staunch::Communicator;

/// Enough to touch every page of both rings.
const WARM_UP: u64 = 50_000;
const TIMED: u64 = 500_000;

fn main() -> Result<(), Box<dyn Error>> {
    let job = staunch::init()?;
    let world = job.world();
    if world.size() != 2 {
        return Err("start this with `staunch run -n 2`".into());
    }
    bounce(&world, 0..WARM_UP)?;
    let start = Instant::now();
    bounce(&world, WARM_UP..WARM_UP + TIMED)?;
    let microseconds = start.elapsed().as_secs_f64() * 1e6 / (2 * TIMED) as f64;
    if world.rank() == 0 {
        println!("latency-8 {microseconds:.4} us");
    }
    Ok(job.finalize()?)
}

/// Sends each number there and back, and checks it at both ends.
fn bounce(world: &Communicator, numbers: Range<u64>) -> Result<(), Box<dyn Error>> {
    let (leads, other) = (world.rank() == 0, 1 - world.rank());
    let mut received = [u64::MAX];
    for number in numbers {
        if leads {
            world.send(&[number], other, 0)?;
        }
        world.receive(&mut received, other, 0)?;
        if received != [number] {
            return Err(format!("expected {number} and received {}", received[0]).into());
        }
        if !leads {
            world.send(&received, other, 0)?;
        }
    }
    Ok(())
}
