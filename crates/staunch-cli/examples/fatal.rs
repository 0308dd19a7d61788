//! A job at level Fatal whose rank 1 is killed while the others compute. The cluster tests run it.

use rustix::process::{Signal, getpid, kill_process};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let job = staunch::init_ft(staunch::Level::Fatal)?;
    job.world().barrier()?;
    if job.world().rank() == 1 {
        kill_process(getpid(), Signal::KILL)?;
    }
    loop {
        std::thread::park();
    }
}
