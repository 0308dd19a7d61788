//! Who is told of the network's faults, and when: by events, and by the errors of their calls.

use std::collections::BTreeMap;

use super::communicator::Gate;
use super::request::State;
use super::weather::{Condition, Spell, Weather};
use super::{CommId, Engine, Notice, RequestId, Trace};
use crate::membership::RankSet;
use crate::rail::Rail;
use crate::{Fault, Peer, Rank, Tag};

bitflags::bitflags! {
    /// The notices that one member wants on one communicator, of faults that touch its members.
    /// With none, faults are masked or waited out, and repairs are never told.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Notify: u32 {
        /// An event, on both sides.
        const PARTITION_EARLY = 1 << 0;
        /// `Network` from a call that needs an unreachable peer.
        const PARTITION_ON_USE = 1 << 1;
        /// An event when it heals.
        const PARTITION_REPAIR_ALL = 1 << 2;
        /// The same, on designated ranks.
        const PARTITION_REPAIR_DESIGNATED = 1 << 3;
        /// An event at its two ends.
        const LINK_EARLY = 1 << 4;
        /// An event from an end's first call that uses it.
        const LINK_ON_USE = 1 << 5;
        /// An event from any member's first collective, if both ends are members.
        const LINK_COLLECTIVE = 1 << 6;
        /// An event at its two ends when it is repaired.
        const LINK_REPAIR_ENDS = 1 << 7;
        /// The same, on designated ranks.
        const LINK_REPAIR_DESIGNATED = 1 << 8;
        /// An event at the path's two ends.
        const DEGRADED_EARLY = 1 << 9;
        /// An event from an end's first call that uses it.
        const DEGRADED_ON_USE = 1 << 10;
        /// An event from any member's first collective, if either end is a member.
        const DEGRADED_COLLECTIVE = 1 << 11;
        /// An event on designated ranks.
        const DEGRADED_DESIGNATED = 1 << 12;
        /// An event at the two ends when it is well again.
        const DEGRADED_REPAIR_EARLY = 1 << 13;
        /// An event from an end's first call that uses it after that.
        const DEGRADED_REPAIR_ON_USE = 1 << 14;
        /// An event on designated ranks when it is well again.
        const DEGRADED_REPAIR_DESIGNATED = 1 << 15;
    }
}

impl Notify {
    const ON_USE: Self = Self::PARTITION_ON_USE
        .union(Self::LINK_ON_USE)
        .union(Self::DEGRADED_ON_USE)
        .union(Self::DEGRADED_REPAIR_ON_USE);
    const OF_LINKS: Self = Self::LINK_EARLY.union(Self::LINK_COLLECTIVE);
}

/// What one member has asked for on a communicator, and has been told.
#[derive(Clone, Debug, Default)]
pub(super) struct Forecast {
    notify: Notify,
    is_designated: bool,
    /// Peers that give `Network` until the program recovers their channels.
    sticky: RankSet,
    /// The serial of each spell that a call has told of, and the weather's when notices were set.
    told: BTreeMap<([Peer; 2], bool), u64>,
    since: u64,
}

impl Forecast {
    /// Whether the program has asked for any notice.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        !self.notify.is_empty()
    }

    /// Whether sends and receives must look at the weather.
    pub fn is_wary(&self) -> bool {
        self.notify.intersects(Notify::ON_USE) || !self.sticky.is_empty()
    }

    /// That of a duplicate or a shrink, which is not told of repairs that came before it.
    pub fn inherited(&self, weather: &Weather) -> Self {
        Self { sticky: RankSet::default(), told: BTreeMap::new(), since: weather.serial, ..*self }
    }
}

impl<R: Rail> Engine<R> {
    /// Chooses this member's notices, and says whether it is a designated one. It involves no other.
    pub fn set_notify(&mut self, comm: CommId, notify: Notify, is_designated: bool) {
        self.liveness.probes_in_rotation |= notify.intersects(Notify::OF_LINKS);
        // Another thread may be waiting for requests that this interrupts.
        self.setbacks += u64::from(self.weather.is_anyone_unreachable());
        let serial = self.weather.serial;
        let state = self.comm_mut(comm);
        let forecast = &mut state.forecast;
        if !forecast.notify.contains(Notify::DEGRADED_REPAIR_ON_USE) {
            forecast.since = serial;
        }
        (forecast.notify, forecast.is_designated) = (notify, is_designated);
        state.update_gate();
    }

    /// What [`Self::set_notify`] gave.
    pub fn notify(&self, comm: CommId) -> (Notify, bool) {
        let forecast = &self.comm(comm).forecast;
        (forecast.notify, forecast.is_designated)
    }

    /// Ends `Network` for `peer` on the communicator, if there is a way to it now.
    pub fn recover_channel(&mut self, comm: CommId, peer: Peer) -> Result<(), Fault> {
        if self.is_excluded {
            return Err(Fault::Excluded);
        }
        if self.has_failed(peer) {
            self.report_death(comm, peer);
            return Err(self.explain(Fault::ProcFailed(peer)));
        }
        if self.is_unreachable(peer) {
            return Err(Fault::Network(peer));
        }
        let state = self.comm_mut(comm);
        state.forecast.sticky.set(peer, false);
        state.update_gate();
        Ok(())
    }

    /// For a call that sends and receives, and must have no effect if either half is refused:
    /// a request that has failed so, which stands for both.
    #[inline]
    pub fn refuse_exchange(
        &mut self,
        comm: CommId,
        to: Option<Rank>,
        from: Option<Rank>,
        tag: Option<Tag>,
    ) -> Option<RequestId> {
        let receiver = to.map(|rank| self.comm(comm).peers.peer(rank));
        if let Some(Err(fault)) = receiver.map(|peer| self.reserve_link(peer)) {
            return Some(self.stillborn(comm, fault));
        }
        if self.comm(comm).gate != Gate::Wary {
            return None;
        }
        std::hint::cold_path();
        let admission = self
            .use_source(comm, self.pattern(comm, from, tag))
            .and_then(|()| receiver.map_or(Ok(()), |peer| self.use_peer(comm, peer, true)));
        admission.err().map(|fault| self.stillborn(comm, fault))
    }

    /// A call on a wary communicator is about to use `peer`. If it `needs_way`, it has nothing from
    /// the peer that it could do with instead.
    #[cold]
    pub(super) fn use_peer(
        &mut self,
        comm: CommId,
        peer: Peer,
        needs_way: bool,
    ) -> Result<(), Fault> {
        if self.has_failed(peer) || self.comm(comm).halt().is_some() {
            return Ok(());
        }
        let is_refused = needs_way && self.refuses(comm, peer);
        let sticky = &mut self.comm_mut(comm).forecast.sticky;
        if is_refused || sticky.contains(peer) {
            sticky.insert(peer);
            return Err(Fault::Network(peer));
        }
        let me = self.config.me;
        let pair = [me.min(peer), me.max(peer)];
        self.tell_on_call(comm, [(pair, false), (pair, true)], false);
        Ok(())
    }

    /// A collective is about to start. Gives the fault with which it must fail, if there is one.
    #[inline]
    pub(super) fn use_members(&mut self, comm: CommId) -> Option<Fault> {
        if !self.comm(comm).forecast.is_wanted() {
            return None;
        }
        std::hint::cold_path();
        let refusal = self.unreachable_member(comm).map(Fault::Network);
        if refusal.is_none() {
            self.tell_on_call(comm, self.weather.spells.keys().copied().collect::<Vec<_>>(), true);
        }
        refusal
    }

    /// Why a request that is under way should not be waited for, if its program wants to know.
    pub(super) fn network_interruption(&self, id: RequestId) -> Option<Fault> {
        let request = self.request(id);
        let peer = match request.state {
            State::Collective { .. } => self.unreachable_member(request.comm),
            state => state.peer().filter(|&peer| self.refuses(request.comm, peer)),
        };
        peer.map(Fault::NetworkPending)
    }

    fn refuses(&self, comm: CommId, peer: Peer) -> bool {
        self.comm(comm).forecast.notify.contains(Notify::PARTITION_ON_USE)
            && self.is_unreachable(peer)
    }

    fn unreachable_member(&self, comm: CommId) -> Option<Peer> {
        let mut unreachable = self.weather.lost.iter().chain(self.weather.cut_off.iter());
        unreachable.find(|&it| self.comm(comm).members.all.contains(it) && self.refuses(comm, it))
    }

    /// Tells, once for each, of those spells that a call is a reason to tell of.
    fn tell_on_call(
        &mut self,
        comm: CommId,
        keys: impl IntoIterator<Item = ([Peer; 2], bool)>,
        is_collective: bool,
    ) {
        for key @ (pair, is_degradation) in keys {
            let Some(&Spell { condition, is_over, serial }) = self.weather.spells.get(&key) else {
                continue;
            };
            let me = self.config.me;
            let state = self.comm_mut(comm);
            let members = pair.iter().filter(|&&end| state.members.all.contains(end)).count();
            let (on_use, in_collective) = match (is_degradation, is_over) {
                (false, false) => (Notify::LINK_ON_USE, Notify::LINK_COLLECTIVE),
                (true, false) => (Notify::DEGRADED_ON_USE, Notify::DEGRADED_COLLECTIVE),
                (true, true) if serial > state.forecast.since => {
                    (Notify::DEGRADED_REPAIR_ON_USE, Notify::empty())
                }
                _ => continue,
            };
            let Forecast { notify, told, .. } = &mut state.forecast;
            let is_used = pair.contains(&me) && members == 2;
            let is_included = is_collective && members >= if is_degradation { 1 } else { 2 };
            let is_wanted = (is_used && notify.intersects(on_use))
                || (is_included && notify.intersects(in_collective));
            if is_wanted && told.insert(key, serial) != Some(serial) {
                self.record_notice(Notice::Network { comm, condition, is_over });
            }
        }
    }

    pub(super) fn on_spell_changed(&mut self, pair: [Peer; 2], spell: Spell) {
        let Spell { condition, is_over, .. } = spell;
        let is_end = pair.contains(&self.config.me);
        if is_end {
            self.trace(Trace::Condition { condition, is_over });
        }
        let (at_ends, designated) = match (condition, is_over) {
            (Condition::Link(_), false) => (Notify::LINK_EARLY, Notify::empty()),
            (Condition::Link(_), true) => {
                (Notify::LINK_REPAIR_ENDS, Notify::LINK_REPAIR_DESIGNATED)
            }
            (_, false) => (Notify::DEGRADED_EARLY, Notify::DEGRADED_DESIGNATED),
            (_, true) => (Notify::DEGRADED_REPAIR_EARLY, Notify::DEGRADED_REPAIR_DESIGNATED),
        };
        let told = self.find_comms(|comm| {
            let Forecast { notify, is_designated, .. } = comm.forecast;
            let is_wanted = (is_end && notify.intersects(at_ends))
                || (is_designated && notify.intersects(designated));
            is_wanted && pair.iter().all(|&end| comm.members.all.contains(end))
        });
        for comm in told {
            self.record_notice(Notice::Network { comm, condition, is_over });
        }
    }

    /// `peers` have been cut off from this side, or can be reached again.
    pub(super) fn on_partition_changed(&mut self, peers: &RankSet, is_over: bool) {
        let Some(lowest) = peers.iter().next() else { return };
        self.trace(Trace::Condition { condition: Condition::Partition(lowest), is_over });
        for comm in self.find_comms(|comm| !comm.forecast.notify.is_empty()) {
            let state = self.comm(comm);
            let Forecast { notify, is_designated, .. } = state.forecast;
            let is_wanted = if is_over {
                notify.contains(Notify::PARTITION_REPAIR_ALL)
                    || (is_designated && notify.contains(Notify::PARTITION_REPAIR_DESIGNATED))
            } else {
                notify.contains(Notify::PARTITION_EARLY)
            };
            let member = peers.iter().find(|&peer| state.members.all.contains(peer));
            if let Some(condition) = member.filter(|_| is_wanted).map(Condition::Partition) {
                self.record_notice(Notice::Network { comm, condition, is_over });
            }
        }
    }
}
