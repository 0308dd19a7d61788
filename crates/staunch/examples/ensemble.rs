//! An ensemble in which one member aborts and a straggler is killed, while the rest finish.
//!
//! `staunch run -n 9 ensemble`. Rank 0 oversees. Each pair of the other ranks is a member, with a
//! communicator of its own, which integrates a power of x from 0 to 1.

use std::error::Error;
use std::time::{Duration, Instant};

use staunch::{Communicator, Error::ProcAborted, Op};

const SLICES: usize = 100_000;
/// The member whose integral diverges, the code that it aborts with, and the one that hangs.
const DIVERGENT: usize = 1;
const DIVERGED: i32 = 3;
const STRAGGLER: usize = 2;

fn main() -> Result<(), Box<dyn Error>> {
    let job = staunch::init()?;
    let world = job.world();
    if world.size() < 7 || world.size().is_multiple_of(2) {
        return Err("the ensemble needs an odd number of ranks, from 7".into());
    }
    let member = world.rank().checked_sub(1).map(|rank| rank / 2);
    let team = world.split(member.map(|member| member as u32), 0)?;
    // A death could fail a split that is still under way, but cannot disturb an agreement.
    world.agree(1)?;
    match team.zip(member).map(|(team, member)| simulate(&world, &team, member)) {
        None => oversee(&world),
        // Its partner was the straggler.
        Some(Err(ProcAborted { .. })) => Ok(()),
        Some(result) => Ok(result?),
    }
}

fn simulate(world: &Communicator, team: &Communicator, member: usize) -> staunch::Result<()> {
    let power = if member == DIVERGENT { -2 } else { member as i32 };
    let own = (team.rank()..SLICES).step_by(team.size());
    let mut area = [own.map(|at| ((at as f64 + 0.5) / SLICES as f64).powi(power)).sum::<f64>()];
    if member == STRAGGLER && team.rank() == 0 {
        std::thread::sleep(Duration::MAX);
    }
    team.allreduce_in_place(&mut area, Op::sum())?;
    let area = area[0] / SLICES as f64;
    if area > 1000.0 {
        team.abort(DIVERGED);
    }
    if team.rank() == 0 { world.send(&[area], 0, 0) } else { Ok(()) }
}

fn oversee(world: &Communicator) -> Result<(), Box<dyn Error>> {
    let leader = |member| 1 + 2 * member;
    let receive = |member| (member, world.start_receive_owned(vec![0.0_f64], leader(member), 0));
    let mut running = Vec::from_iter((0..world.size() / 2).map(receive));
    let (mut last_end, mut finished, mut ended) = (Instant::now(), 0, Vec::new());
    while !running.is_empty() {
        std::thread::sleep(Duration::from_millis(1));
        if running.len() == 1 && last_end.elapsed() > Duration::from_millis(200) {
            world.kill(leader(running[0].0))?;
        }
        for (member, mut report) in running.extract_if(.., |(_, it)| it.test() != Ok(None)) {
            last_end = Instant::now();
            match (report.wait(), report.into_buffer()[0]) {
                (Ok(_), area) if (area - 1.0 / (member + 1) as f64).abs() < 1e-6 => finished += 1,
                (Ok(_), area) => return Err(format!("member {member} got {area}").into()),
                (Err(ProcAborted { rank, .. }), _) => ended.push((member, world.abort_code(rank)?)),
                (Err(error), _) => return Err(error.into()),
            }
        }
    }
    if ended != [(DIVERGENT, Some(DIVERGED)), (STRAGGLER, Some(137))] {
        return Err(format!("the wrong members were ended: {ended:?}").into());
    }
    println!("ensemble: {finished} finished, member {DIVERGENT} aborted, {STRAGGLER} was killed");
    Ok(())
}
