//! The launcher's list of a job's processes, as pure state.
//!
//! One request for new processes makes a *cohort*. It gets the next numbers, which are never used
//! again, and is admitted whole or not at all. No process can know of a cohort before the register
//! does, so whoever meets a number that it does not know has only to read its [`Roster`].
//!
//! A majority of yesterday's job need not be one of today's. So once a job has grown, a vote passes
//! only if its caller knew of every admission, and those that it was against can neither pass
//! another nor ask for processes. Then only one side goes on.

mod roster;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::ops::Range;

pub use roster::{Place, Roster};

use crate::membership::RankSet;
use crate::{MAX_JOB_SIZE, Peer};

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It finalized.
    Left,
    /// It did not. It has a code if it was killed on request.
    Died(Option<i32>),
}

/// Why a process may not have new ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message explains its variant")]
pub enum Refusal {
    #[error("the job has given this process up")]
    Outsider,
    #[error("no process was asked for")]
    Empty,
    #[error("a job can have at most {MAX_JOB_SIZE} processes in all its life")]
    Spent,
}

/// A process that is in the job.
#[derive(Debug, Default)]
struct Member {
    news: Roster,
    /// It has been told that there is news, and has not read it.
    is_rung: bool,
    /// How many of the ended it holds nothing of.
    released: u32,
}

#[derive(Debug)]
struct Cohort {
    peers: Range<Peer>,
    asker: Peer,
}

/// See the module.
#[derive(Debug, Default)]
pub struct Register {
    size: u32,
    /// Until someone asks for processes, no one is told anything.
    has_grown: bool,
    admissions: u32,
    last_vote: u32,
    starting: Vec<Cohort>,
    members: BTreeMap<Peer, Member>,
    /// Of those that have not been released.
    places: BTreeMap<Peer, Place>,
    former_hosts: Vec<(Peer, u32)>,
    dead: RankSet,
    left: RankSet,
    ends: u32,
    /// The last so many of the ended, of which some member may still hold something.
    unreleased: VecDeque<Peer>,
    rings: Vec<Peer>,
}

impl Register {
    /// For a job of so many founders, in which the numbers below `size` are used up.
    pub fn new(founders: u32, size: u32) -> Self {
        let members = (0..founders).map(|peer| (peer, Member::default())).collect();
        Self { size, members, left: (founders..size).collect(), ..Self::default() }
    }

    /// One more than the highest number that has been given out.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// Whether anyone has asked for processes.
    pub fn has_grown(&self) -> bool {
        self.has_grown
    }

    /// Notes where a process runs: a founder before the job grows, any other before its admission.
    pub fn place(&mut self, peer: Peer, place: Place) {
        self.places.insert(peer, place);
    }

    /// Numbers a cohort of `count`.
    pub fn enrol(&mut self, asker: Peer, count: u32) -> Result<Range<Peer>, Refusal> {
        if !self.members.contains_key(&asker) || self.dead.contains(asker) {
            return Err(Refusal::Outsider);
        }
        let end = self.size.checked_add(count).filter(|&end| end <= MAX_JOB_SIZE);
        let peers = self.size..end.ok_or(Refusal::Spent)?;
        if peers.is_empty() {
            return Err(Refusal::Empty);
        }
        if !std::mem::replace(&mut self.has_grown, true) {
            for Member { news, .. } in self.members.values_mut() {
                (news.dead, news.left) = (self.dead.clone(), self.left.clone());
            }
        }
        self.size = peers.end;
        self.starting.push(Cohort { peers: peers.clone(), asker });
        Ok(peers)
    }

    /// The cohorts that wait for admission.
    pub fn starting(&self) -> impl Iterator<Item = Range<Peer>> {
        self.starting.iter().map(|cohort| cohort.peers.clone())
    }

    /// Whether the process that asked for a starting cohort is no longer there to have it.
    pub fn is_orphan(&self, first: Peer) -> bool {
        let mut askers =
            self.starting.iter().filter(|it| it.peers.start == first).map(|it| it.asker);
        askers.any(|asker| self.dead.contains(asker) || self.left.contains(asker))
    }

    fn take_cohort(&mut self, first: Peer) -> Option<Cohort> {
        self.starting.extract_if(.., |cohort| cohort.peers.start == first).next()
    }

    /// Takes a starting cohort into the job.
    pub fn admit(&mut self, first: Peer) {
        let Some(Cohort { peers, .. }) = self.take_cohort(first) else { return };
        self.admissions += 1;
        let place = |peer| (peer, self.places.get(&peer).copied().unwrap_or_default());
        let arrivals: Vec<_> = peers.clone().map(place).collect();
        let living = self.members.keys().copied().filter(|&peer| !self.dead.contains(peer));
        let ended = self
            .places
            .iter()
            .filter(|(it, _)| self.dead.contains(**it) || self.left.contains(**it));
        let ended = ended.map(|(&peer, place)| (peer, place.host)).filter(|&(_, host)| host != 0);
        let news = Roster {
            dead: self.dead.clone(),
            left: self.left.clone(),
            places: living.chain(peers.clone()).map(place).collect(),
            former_hosts: self.former_hosts.iter().copied().chain(ended).collect(),
            ..Roster::default()
        };
        self.tell_all(|news| news.places.extend(&arrivals));
        let member = || Member { news: news.clone(), is_rung: false, released: self.ends };
        self.members.extend(peers.map(|peer| (peer, member())));
    }

    /// Gives up a starting cohort.
    pub fn abandon(&mut self, first: Peer) {
        let Some(Cohort { peers, asker }) = self.take_cohort(first) else { return };
        let peers = RankSet::from_iter(peers);
        self.left.add_all(&peers);
        self.ends += peers.len();
        self.unreleased.extend(peers.iter());
        self.tell_all(|news| news.left.add_all(&peers));
        self.members.entry(asker).and_modify(|asker| asker.news.stillborn.add_all(&peers));
    }

    /// A member has ended. Only the first call for it counts.
    pub fn end(&mut self, peer: Peer, ending: Ending) {
        if self.members.remove(&peer).is_none() {
            return;
        }
        self.ends += 1;
        self.unreleased.push_back(peer);
        match ending {
            _ if self.dead.contains(peer) => self.tell_all(|_| ()),
            Ending::Left => {
                self.left.insert(peer);
                self.tell_all(|news| news.left.insert(peer));
            }
            Ending::Died(abort) => {
                self.dead.insert(peer);
                self.tell_all(|news| {
                    news.dead.insert(peer);
                    news.aborts.extend(abort.map(|code| (peer, code)));
                });
            }
        }
    }

    /// Whether the vote against `rejected` may pass, whose caller knew of so many `admissions`. If
    /// not, its roster says why.
    pub fn ratify(&mut self, caller: Peer, admissions: u32, rejected: &RankSet) -> bool {
        if admissions != self.admissions || self.dead.contains(caller) {
            return !self.has_grown;
        }
        self.last_vote = self.last_vote.max(rejected.len());
        let living = self.members.keys().copied().filter(|&peer| rejected.contains(peer));
        let dismissed: RankSet = living.collect();
        self.dead.add_all(&dismissed);
        self.tell_all(|news| {
            news.dead.add_all(&dismissed);
            news.dismissed.add_all(&dismissed);
        });
        true
    }

    fn tell_all(&mut self, tell: impl Fn(&mut Roster)) {
        if !self.has_grown {
            return;
        }
        for (&peer, member) in &mut self.members {
            tell(&mut member.news);
            if !std::mem::replace(&mut member.is_rung, true) {
                self.rings.push(peer);
            }
        }
    }

    /// The members that must be told to read their rosters.
    pub fn take_rings(&mut self) -> Vec<Peer> {
        take(&mut self.rings)
    }

    /// The roster of a member that holds nothing of the first `released` to end, if the job has grown.
    pub fn read(&mut self, peer: Peer, released: u32) -> Option<Roster> {
        let member = self.members.get_mut(&peer).filter(|_| self.has_grown)?;
        (member.is_rung, member.released) = (false, member.released.max(released));
        Some(Roster {
            size: self.size,
            admissions: self.admissions,
            ends: self.ends,
            last_vote: self.last_vote,
            host: self.places.get(&peer).map_or(0, |place| place.host),
            ..take(&mut member.news)
        })
    }

    /// The ended of which no member holds anything any more, each once.
    pub fn take_released(&mut self) -> Vec<Peer> {
        let least = self.members.values().map(|member| member.released).min();
        let held = self.ends.saturating_sub(least.unwrap_or(self.ends)) as usize;
        let count = self.unreleased.len().saturating_sub(held);
        let released: Vec<_> = self.unreleased.drain(..count).collect();
        for &peer in &released {
            let host = self.places.remove(&peer).map(|place| place.host).filter(|&host| host != 0);
            self.former_hosts.extend(host.map(|host| (peer, host)));
        }
        released
    }
}
