//! How long each watched peer has been silent, in rounds.

use std::collections::BTreeMap;

use crate::Peer;
use crate::membership::RankSet;
use crate::tuning::ROUNDS_IN_DEADLINE;

/// A peer that has been silent this long has had a whole round in which to answer.
const UNANSWERED: u32 = 3;
/// Its witness is asked, and the roll is called.
const SUSPECT: u32 = 4;
/// After the deadline, the time that its witness has to kill it before it is voted on.
const GRACE: u32 = 2;
/// After the deadline, the time until a side with no majority gives up. Proof of a death may yet
/// give it one.
const LAST_CHANCE: u32 = 8;
/// A silence that a crowded processor would not explain: a third of the fewest rounds in a deadline.
const LASTING: u32 = ROUNDS_IN_DEADLINE / 3;
/// How long the word that a peer sits in a debugger holds.
const HOLD: u32 = ROUNDS_IN_DEADLINE / 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// It was heard from lately.
    Present,
    /// It has only just been asked.
    Asked,
    Unanswered,
    Suspect,
    /// It has been silent for the deadline.
    Overdue,
    Lost,
    LongLost,
}

#[derive(Clone, Copy, Debug)]
pub struct Watch {
    /// Zero in the round after it was heard from. The first ping goes when this is one.
    silent: u32,
    has_answered: bool,
    /// Rounds left for which it is known to sit in a debugger.
    held: u32,
    /// It has been sent this round's ping.
    pub is_pinged: bool,
}

impl Watch {
    pub fn is_silent(&self) -> bool {
        self.silent > 0
    }

    pub fn is_held(&self) -> bool {
        self.held > 0
    }
}

#[derive(Debug)]
pub struct Watches {
    /// The rounds in a deadline.
    patience: u32,
    pub by_peer: BTreeMap<Peer, Watch>,
}

impl Watches {
    pub fn new(patience: u32) -> Self {
        Self { patience, by_peer: BTreeMap::new() }
    }

    pub fn standing(&self, watch: &Watch) -> Standing {
        // A watch that began in the middle of a round has counted that round too.
        match watch.silent.checked_sub(self.patience.saturating_add(2)) {
            Some(LAST_CHANCE..) => Standing::LongLost,
            Some(GRACE..) => Standing::Lost,
            Some(_) => Standing::Overdue,
            None if watch.silent >= SUSPECT => Standing::Suspect,
            None if watch.silent >= UNANSWERED => Standing::Unanswered,
            None if watch.has_answered => Standing::Present,
            None => Standing::Asked,
        }
    }

    pub fn is_lasting(&self, peer: Peer) -> bool {
        self.by_peer.get(&peer).is_some_and(|watch| watch.silent > LASTING)
    }

    pub fn of(&self, peer: Peer) -> Option<Standing> {
        self.by_peer.get(&peer).map(|watch| self.standing(watch))
    }

    /// In order of rank.
    pub fn iter(&self) -> impl Iterator<Item = (Peer, Standing, &Watch)> {
        self.by_peer.iter().map(|(&peer, watch)| (peer, self.standing(watch), watch))
    }

    pub fn present(&self) -> impl Iterator<Item = Peer> {
        self.iter().filter(|&(_, standing, _)| standing == Standing::Present).map(|it| it.0)
    }

    /// Those at least as badly off as `least`, for no good reason.
    pub fn missing(&self, least: Standing) -> impl Iterator<Item = Peer> {
        let is_missing = move |standing, watch: &Watch| standing >= least && !watch.is_held();
        self.iter().filter(move |&(_, standing, watch)| is_missing(standing, watch)).map(|it| it.0)
    }

    pub fn begin_round(&mut self) {
        for watch in self.by_peer.values_mut() {
            watch.silent = watch.silent.saturating_add(1);
            watch.held = watch.held.saturating_sub(1);
            watch.is_pinged = false;
        }
    }

    /// `was_heard` says whether anything has come from a peer since it was last asked.
    pub fn listen(&mut self, mut was_heard: impl FnMut(Peer) -> bool) {
        for (_, watch) in self.by_peer.iter_mut().filter(|&(&peer, _)| was_heard(peer)) {
            (watch.silent, watch.has_answered) = (0, true);
        }
    }

    /// Watches the `wanted`, and goes on watching any other that has been asked and is silent.
    pub fn choose(&mut self, wanted: &RankSet, mut was_heard: impl FnMut(Peer) -> bool) {
        self.by_peer.retain(|&peer, watch| {
            wanted.contains(peer) || watch.silent > 1 || (watch.is_silent() && watch.is_pinged)
        });
        for peer in wanted.iter() {
            self.by_peer.entry(peer).or_insert_with(|| {
                // What came from it before now may be of any age.
                was_heard(peer);
                Watch { silent: 1, has_answered: false, held: 0, is_pinged: false }
            });
        }
    }

    /// It sits in a debugger, so its deadline starts again.
    pub fn hold(&mut self, peer: Peer) {
        if let Some(watch) = self.by_peer.get_mut(&peer) {
            watch.held = HOLD;
            watch.silent = watch.silent.min(SUSPECT);
        }
    }
}
