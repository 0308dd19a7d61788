//! What must hold of the whole job when it is at rest, and when it is over.

use staunch_core::{Census, CommId, Outcome};

use super::Phase;
use crate::coverage::Path;
use crate::process::Process;
use crate::world::World;

/// With nothing in flight, every death and every revoke has reached every living rank.
pub fn convergence(world: &World, running: &[&Process]) {
    for process in running {
        for peer in world.born() {
            let (me, is_known) = (process.me, process.engine().is_gone(peer));
            assert!(is_known != world.is_running(peer), "rank {me} is wrong about {peer}'s life");
        }
        world.ledger.borrow().check_reactions(process);
    }
    for record in world.ledger.borrow().records.values() {
        let revoked = |wanted| {
            running.iter().find_map(|process| {
                let id = (*record.holders.get(&process.me)?)?;
                (process.engine().is_revoked(id) == wanted).then_some(process.me)
            })
        };
        if let (Some(told), Some(untold)) = (revoked(true), revoked(false)) {
            panic!("a revoke has reached rank {told}, and never rank {untold}");
        }
    }
}

/// With all work done and freed, an engine holds nothing.
pub fn census(process: &Process) {
    let Process { world, me, .. } = process;
    let Some(kept) = world.ledger.borrow().worlds_kept(process) else { return };
    let own =
        3 + usize::from(world.scenario.ranks() < world.scenario.size && *me < world.scenario.size);
    world.cover(Path::Audit);
    // A victim's last messages wait until the program has been told of its death.
    process.engine().failed(CommId::WORLD);
    let requests = usize::from(world.ledger.borrow().phase(*me) == Phase::Finalizing);
    let floor = Census { requests, unexpected: 0, communicators: own + kept };
    assert_eq!(process.engine().census(), floor, "rank {me} holds too much");
    assert!(!process.engine().has_backlog(), "rank {me} has frames that it never sends");
}

/// Finalize succeeds whoever dies, and not before all the living of the cohort have entered it.
pub fn finalized(process: &Process, outcome: Outcome) {
    let Process { world, me, .. } = process;
    assert_eq!(outcome, Outcome::DONE, "rank {me} failed to finalize");
    let cohort = process.engine().cohort();
    let mut cohort = world.running().filter(|peer| cohort.contains(peer));
    let behind = cohort.find(|&it| world.ledger.borrow().phase(it) != Phase::Finalizing);
    assert_eq!(behind, None, "rank {me} finalized while another still works");
}

pub fn aftermath(process: &Process) {
    let Process { world, me, arena, .. } = process;
    assert!(arena.borrow().is_intact(), "rank {me} had memory written that was not lent");
    assert_eq!(process.engine().counters().malformed_frames, 0, "rank {me} got malformed frames");
    let leaks = world.network.borrow().transfers.reach(*me, 0..usize::MAX);
    assert!(!leaks || world.was_killed(*me), "rank {me} left an exposure or a read behind");
}
