//! Starts processes on request, and keeps the register, late and in its own time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use staunch_core::{Ending, Peer, Place, Register};

use super::program::Role;
use crate::outage::cluster::{Cluster, Life};

/// What a cohort is started with.
#[derive(Clone)]
pub struct Birth {
    pub cohort: Range<Peer>,
    pub role: Role,
    pub note: Vec<u8>,
}

#[derive(Default)]
pub struct Launcher {
    starting: BTreeMap<Peer, Birth>,
    /// Those that have yet to hear that their rosters have news.
    pub rung: BTreeSet<Peer>,
}

fn register(cluster: &mut Cluster) -> &mut Register {
    cluster.register.as_mut().expect("this kind of run has one")
}

impl Launcher {
    pub fn enrol(
        &mut self,
        cluster: &mut Cluster,
        asker: Peer,
        count: u32,
        role: Role,
        note: Vec<u8>,
    ) -> Result<Range<Peer>, String> {
        if register(cluster).size() + count > cluster.peers().end {
            return Err("there is no room".into());
        }
        let cohort =
            register(cluster).enrol(asker, count).map_err(|refusal| refusal.to_string())?;
        cluster.trace(format_args!("rank {asker} asks for {cohort:?} as {role:?}"));
        self.starting.insert(cohort.start, Birth { cohort: cohort.clone(), role, note });
        Ok(cohort)
    }

    /// Gives the cohorts that it has admitted.
    pub fn take_turn(&mut self, cluster: &mut Cluster) -> Vec<Birth> {
        for peer in 0..register(cluster).size() {
            let ending = match cluster.life(peer) {
                Life::Dead { abort } => Ending::Died(abort),
                Life::Finalized => Ending::Left,
                _ => continue,
            };
            if cluster.dice.chance(0.3) {
                register(cluster).end(peer, ending);
            }
        }
        let mut admitted = Vec::new();
        for (first, birth) in
            Vec::from_iter(self.starting.extract_if(.., |_, _| cluster.dice.chance(0.2)))
        {
            let peers = birth.cohort.clone();
            // A death may go unnoticed until after the admission.
            let has_lost = peers.clone().any(|it| !cluster.exists(it)) && cluster.dice.chance(0.7);
            if has_lost || register(cluster).is_orphan(first) {
                cluster.count(if has_lost {
                    "cohorts that lost a process"
                } else {
                    "cohorts whose asker died"
                });
                peers.for_each(|peer| cluster.set_life(peer, Life::Dead { abort: None }));
                register(cluster).abandon(first);
                continue;
            }
            for peer in peers {
                let place = Place { host: cluster.hosts[peer as usize], seat: 0 };
                register(cluster).place(peer, place);
            }
            cluster.trace(format_args!("{:?} are admitted", birth.cohort));
            cluster.count("cohorts admitted");
            register(cluster).admit(first);
            admitted.push(birth);
        }
        self.rung.extend(register(cluster).take_rings());
        admitted
    }
}
