//! One fault at a time, each of which must cost exactly the ranks that the fault model says.

use staunch_core::{Condition, Partition, Peer, Way};

use super::cluster::{DEADLINE, Life, Witnessing};
use super::job::Job;

/// How soon proof of a death reaches everyone.
const AT_ONCE: u64 = DEADLINE / 2;
/// How soon silence ends in a vote.
const IN_TIME: u64 = DEADLINE * 3 / 2;
/// An outage this short is waited out.
const BRIEF: u64 = DEADLINE * 3 / 4;

/// Gives the ranks that go on, or `None` if it does not suit the job as it is.
type Episode = fn(&mut Job, &[Peer]) -> Option<Vec<Peer>>;

const EPISODES: &[(&str, Episode)] = &[
    ("brief splits", brief_split),
    ("brief stops", brief_stop),
    ("suspensions of the whole job", suspension),
    ("stays in a debugger", debugger),
    ("lasting stops", lasting_stop),
    ("kills", kills),
    ("aborts", aborts),
    ("lasting splits", lasting_split),
    ("lasting splits", lasting_split),
    ("cut links", cut_link),
    ("cut links", cut_link),
    ("spells of flapping", flaps),
];

pub fn play(job: &mut Job) {
    for _ in 0..5 {
        let wait = job.cluster().dice.skewed(DEADLINE);
        job.run_for(wait);
        let (before, (name, episode)) = (job.active(), job.cluster().dice.pick(EPISODES));
        if before.len() < 2 {
            return;
        }
        job.cluster().trace(format_args!("{name}, among {before:?}"));
        let Some(survivors) = episode(job, &before) else { continue };
        job.cluster().count(name);
        job.cluster().heal();

        let stages = job.stages(survivors[0]);
        let goes_on = job.run_until(8 * DEADLINE, |job| job.stages(survivors[0]) > stages + 1);
        assert!(goes_on, "after {name}, {survivors:?} make no progress");
        job.run_for(DEADLINE / 2);
        assert_eq!(job.active(), survivors, "after {name}, among {before:?}");
        assert!(knows_exactly(job, &survivors), "after {name}, {survivors:?} know the wrong dead");
    }
}

/// Whether each of `side` takes all others for dead, and none of its own.
fn knows_exactly(job: &Job, side: &[Peer]) -> bool {
    let peers = job.cluster().peers();
    let knows = |me| peers.clone().all(|it| job.engine(me).has_failed(it) != side.contains(&it));
    side.iter().all(|&me| knows(me))
}

fn demand(job: &mut Job, side: &[Peer], steps: u64) {
    let knows = job.run_until(steps, |job| knows_exactly(job, side));
    assert!(knows, "{side:?} have not given up exactly the others after {steps} steps");
}

/// At least one of `ranks`, and the rest, of which there is at least one too.
fn divide(job: &Job, ranks: &[Peer]) -> (Vec<Peer>, Vec<Peer>) {
    let dice = &job.cluster().dice;
    let mut chosen = dice.shuffled(ranks.iter().copied());
    chosen.truncate(1 + dice.skewed(ranks.len() as u64 - 2) as usize);
    ranks.iter().partition(|rank| chosen.contains(rank))
}

fn set_lives(job: &Job, ranks: &[Peer], life: Life) {
    ranks.iter().for_each(|&rank| job.cluster().set_life(rank, life));
}

fn pause(job: &mut Job, ranks: &[Peer], life: Life, steps: u64) {
    set_lives(job, ranks, life);
    job.run_for(steps);
    set_lives(job, ranks, Life::Running);
}

/// Whether someone can see each of `victims` from outside.
fn are_witnessed(job: &Job, victims: &[Peer], rest: &[Peer]) -> bool {
    let cluster = job.cluster();
    let has_neighbour = |&victim: &Peer| rest.iter().any(|&it| cluster.share_host(it, victim));
    cluster.witnessing != Witnessing::Nobody || victims.iter().all(has_neighbour)
}

fn brief_split(job: &mut Job, ranks: &[Peer]) -> Option<Vec<Peer>> {
    job.cluster().split(ranks)?;
    ranks.iter().for_each(|&rank| _ = job.take_told(rank));
    job.run_for(BRIEF);
    job.cluster().heal();
    job.run_for(DEADLINE / 2);
    for &rank in ranks {
        let mut told = job.take_told(rank);
        told.retain(|(condition, _)| matches!(condition, Condition::Partition(_)));
        let is_right = matches!(told[..], [(_, false), .., (_, true)]);
        assert!(is_right, "of a partition that healed, rank {rank} was told {told:?}");
    }
    Some(ranks.to_vec())
}

fn brief_stop(job: &mut Job, ranks: &[Peer]) -> Option<Vec<Peer>> {
    pause(job, &divide(job, ranks).0, Life::Stopped, BRIEF);
    Some(ranks.to_vec())
}

fn suspension(job: &mut Job, ranks: &[Peer]) -> Option<Vec<Peer>> {
    pause(job, ranks, Life::Stopped, 3 * DEADLINE);
    Some(ranks.to_vec())
}

fn debugger(job: &mut Job, ranks: &[Peer]) -> Option<Vec<Peer>> {
    let (held, rest) = divide(job, ranks);
    are_witnessed(job, &held, &rest).then(|| pause(job, &held, Life::InDebugger, 3 * DEADLINE))?;
    Some(ranks.to_vec())
}

fn lasting_stop(job: &mut Job, ranks: &[Peer]) -> Option<Vec<Peer>> {
    let (stopped, rest) = divide(job, ranks);
    are_witnessed(job, &stopped, &rest).then(|| set_lives(job, &stopped, Life::Stopped))?;
    demand(job, &rest, IN_TIME);
    job.run_for(AT_ONCE);
    assert!(stopped.iter().all(|&rank| !job.cluster().exists(rank)), "a stopped rank is left");
    Some(rest)
}

fn kills(job: &mut Job, ranks: &[Peer]) -> Option<Vec<Peer>> {
    let (killed, rest) = divide(job, ranks);
    are_witnessed(job, &killed, &rest)
        .then(|| set_lives(job, &killed, Life::Dead { abort: None }))?;
    demand(job, &rest, AT_ONCE);
    Some(rest)
}

/// Up to two ranks, in the group or not, end it at once. One of it may be stopped.
fn aborts(job: &mut Job, ranks: &[Peer]) -> Option<Vec<Peer>> {
    let (group, rest) = divide(job, ranks);
    (job.cluster().witnessing != Witnessing::Nobody).then_some(())?;
    let askers = [(); 2].map(|()| job.cluster().dice.pick(ranks));
    if !askers.contains(&group[0]) && group.len() < 3 && ranks.len() > 4 {
        set_lives(job, &group[..1], Life::Stopped);
    }
    askers.iter().for_each(|&asker| job.engine(asker).sentence(group.iter().copied(), 7));
    demand(job, &rest, AT_ONCE);
    let knows_code = |&me: &Peer| group.iter().all(|&it| job.engine(me).abort_code(it) == Some(7));
    assert!(rest.iter().all(knows_code), "a rank takes an abort for a death");
    Some(rest)
}

fn lasting_split(job: &mut Job, ranks: &[Peer]) -> Option<Vec<Peer>> {
    let cut_off = job.cluster().split(ranks)?;
    let (one, other): (Vec<_>, Vec<_>) = ranks.iter().partition(|rank| cut_off.contains(rank));
    let mut sides = [one, other];
    sides.sort_by_key(|side| (side.len(), side.contains(&ranks[0])));
    let [minority, majority] = sides;
    demand(job, &majority, IN_TIME);
    if job.partition == Partition::Both {
        demand(job, &minority, AT_ONCE);
        set_lives(job, &minority, Life::Dead { abort: None });
    } else {
        // Whether the network heals in the meantime makes no difference.
        if job.cluster().dice.chance(0.5) {
            job.cluster().heal();
        }
        let is_excluded = job.run_until(2 * DEADLINE, |job| job.active() == majority);
        assert!(is_excluded, "of {minority:?}, some are not excluded");
    }
    Some(majority)
}

/// Two ranks lose some paths, perhaps only one way, and all others reach both. It is masked, by the
/// other path or by a relay, which may die; and traffic goes back after the repair.
fn cut_link(job: &mut Job, ranks: &[Peer]) -> Option<Vec<Peer>> {
    let [one, other] = [(); 2].map(|()| job.cluster().dice.pick(ranks));
    let all = job.cluster().paths;
    let paths = job.cluster().dice.pick(&[1, all]);
    let suits = !job.cluster().share_host(one, other) && (ranks.len() > 2 || paths < all);
    suits.then(|| job.cluster().cut(one, other, paths))?;
    if job.cluster().dice.chance(0.5) {
        job.cluster().cut(other, one, paths);
    }
    let mut survivors = ranks.to_vec();
    let way = |job: &Job| job.engine(one).way_to(other);
    if job.run_until(4 * DEADLINE, |job| way(job) != Way::BEST) {
        job.cluster().count("cut links that were in use");
        let is_witnessed = job.cluster().witnessing != Witnessing::Nobody;
        if let (Way::Relay(relay), true) = (way(job), ranks.len() > 3 && is_witnessed) {
            job.cluster().count("deaths of relays");
            survivors.retain(|&rank| rank != relay);
            set_lives(job, &[relay], Life::Dead { abort: None });
        }
        job.run_for(2 * DEADLINE);
        let stages = job.stages(one);
        assert!(
            job.run_until(4 * DEADLINE, |job| job.stages(one) > stages + 1),
            "a cut link stalls"
        );
        ranks.iter().for_each(|&rank| _ = job.take_told(rank));
        job.cluster().heal();
        job.run_for(DEADLINE / 2);
        assert_eq!(way(job), Way::BEST, "traffic has not gone back");
        let repair = (Condition::Link([one.min(other), one.max(other)]), true);
        for &rank in &survivors {
            assert!(job.take_told(rank).contains(&repair), "rank {rank} is not told of the repair");
        }
    }
    Some(survivors)
}

/// A host's cable comes and goes, and connections are reset.
fn flaps(job: &mut Job, ranks: &[Peer]) -> Option<Vec<Peer>> {
    for _ in 0..8 {
        job.cluster().split(ranks)?;
        let [down, up] = [(); 2].map(|()| job.cluster().dice.skewed(DEADLINE / 2));
        job.run_for(down);
        job.cluster().heal();
        job.run_for(DEADLINE / 4 + up);
        let one = job.cluster().dice.pick(ranks);
        ranks.iter().for_each(|&other| job.cluster().reset(one, other, 0));
    }
    Some(ranks.to_vec())
}
