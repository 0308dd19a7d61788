//! Faults on top of each other, many of them aimed at the moment of a vote.

use super::cluster::{DEADLINE, Life};
use super::job::Job;

pub fn play(job: &mut Job) {
    let faults = job.cluster().dice.within(2..14);
    for _ in 0..faults {
        let ranks = job.active();
        if ranks.is_empty() {
            return;
        }
        strike(job, &ranks);
        let votes = job.cluster().last_votes.clone();
        let (wait, is_aimed) = {
            let dice = &job.cluster().dice;
            (dice.skewed(DEADLINE), dice.chance(0.6))
        };
        if is_aimed && job.run_until(2 * DEADLINE, |job| job.cluster().last_votes != votes) {
            job.cluster().count("faults during a vote");
            job.run_for(wait % 8);
        } else {
            job.run_for(wait);
        }
    }
    // Long enough for each side to come to its conclusion.
    let wait = job.cluster().dice.pick(&[0, 3 * DEADLINE]);
    job.run_for(wait);
}

fn strike(job: &mut Job, ranks: &[u32]) {
    let cluster = &mut *job.cluster();
    let [one, other] = [(); 2].map(|()| cluster.dice.pick(ranks));
    match cluster.dice.below(16) {
        0..3 => _ = cluster.split(ranks),
        3..5 => {
            cluster.heal();
            cluster.split(ranks);
        }
        5 => cluster.heal(),
        6 | 10 => cluster.cut(one, other, cluster.dice.pick(&[1, cluster.paths])),
        // A rank that can be reached only by way of one other.
        11 => ranks
            .iter()
            .filter(|&&it| it != other)
            .for_each(|&it| cluster.cut(one, it, cluster.paths)),
        12 => ranks.iter().for_each(|&rank| cluster.reset(one, rank, 0)),
        13 => cluster.latency = cluster.dice.pick(&[2, 12, 40]),
        7 => cluster.set_life(one, Life::Dead { abort: None }),
        8 => cluster.set_life(one, cluster.dice.pick(&[Life::Stopped, Life::InDebugger])),
        9 => ranks.iter().for_each(|&rank| cluster.set_life(rank, Life::Running)),
        // The voters die, and leave a side that would be a majority without them.
        _ => {
            let voters = ranks.iter().filter(|&&rank| cluster.last_votes[rank as usize].is_some());
            for &voter in voters.skip(1).collect::<Vec<_>>() {
                cluster.set_life(voter, Life::Dead { abort: None });
            }
        }
    }
}
