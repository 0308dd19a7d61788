//! Writes down one rank's steps. Algorithms see only spans and a team, so they compose.

use std::ops::Range;
use std::sync::Arc;

use super::layout::Placement;
use super::schedule::{Buffer, Place, Schedule, Span, Step};
use super::thresholds::RECEIVE_FIRST_BYTES;
use super::{Extent, Layout, NeedsBlank};
use crate::Rank;

const CACHE_LINE: usize = 64;

impl Span {
    pub(super) const NOTHING: Self = Self { buffer: Buffer::Scratch, offset: 0, len: 0 };

    /// The first `len` bytes of `buffer`.
    pub(super) fn front(buffer: Buffer, len: usize) -> Self {
        Self { buffer, offset: 0, len }
    }

    pub(super) fn at(buffer: Buffer, Extent { offset, len }: Extent) -> Self {
        if len == 0 { Self::NOTHING } else { Self { buffer, offset, len } }
    }

    pub(super) fn part(self, bytes: Range<usize>) -> Self {
        debug_assert!(bytes.start <= bytes.end && bytes.end <= self.len);
        Self { offset: self.offset + bytes.start, len: bytes.len(), ..self }
    }

    pub(super) fn overlaps(self, other: Self) -> bool {
        self.buffer == other.buffer && self.offset.max(other.offset) < self.end().min(other.end())
    }

    fn end(self) -> usize {
        self.offset + self.len
    }

    /// Both spans as one, if `next` follows straight on.
    fn joined(self, next: Self) -> Option<Self> {
        (self.buffer == next.buffer && self.end() == next.offset)
            .then_some(Self { len: self.len + next.len, ..self })
    }
}

/// How a team's ranks are numbered in the team that it was drawn from.
enum Numbering {
    From(usize),
    Without(usize),
    Listed(Arc<[Rank]>),
}

/// A schedule in the making. Steps on no bytes are left out, as both ends know to expect.
pub(super) struct Builder {
    /// This rank's number in the current team.
    pub rank: usize,
    /// The size of the current team.
    pub size: usize,
    pub crowded: bool,
    /// Where the current team lies, if that matters. A team drawn from it has none.
    pub placement: Option<Arc<Placement>>,
    teams: Vec<Numbering>,
    schedule: Schedule,
    /// The sends and receives at the end of the steps, which are not yet put in order.
    unordered: usize,
    under_way: bool,
    scratch_used: usize,
}

impl Builder {
    /// The schedule that `build` writes, with the living as its team.
    pub fn build(
        place: Place,
        layout: &Layout,
        build: impl FnOnce(&mut Self) -> Result<(), NeedsBlank>,
    ) -> Result<Schedule, NeedsBlank> {
        let mut builder = Self {
            rank: layout.index(place.rank)?,
            size: layout.indices(0..place.size).len(),
            crowded: place.crowded,
            placement: layout.placement.clone(),
            teams: layout.living.iter().cloned().map(Numbering::Listed).collect(),
            schedule: Schedule::default(),
            unordered: 0,
            under_way: false,
            scratch_used: 0,
        };
        build(&mut builder)?;
        builder.order_transfers();
        builder.schedule.steps.pop_if(|step| *step == Step::Wait);
        Ok(builder.schedule)
    }

    /// Runs `build` with `ranks` as the team, if this rank is one of them.
    pub fn among(&mut self, ranks: Range<usize>, build: impl FnOnce(&mut Self)) {
        if ranks.contains(&self.rank) {
            self.in_team(Numbering::From(ranks.start), self.rank - ranks.start, ranks.len(), build);
        }
    }

    /// Runs `build` with all but `absent` as the team, if this rank is one of them.
    pub fn without(&mut self, absent: usize, build: impl FnOnce(&mut Self)) {
        if self.rank != absent {
            let rank = self.rank - usize::from(self.rank > absent);
            self.in_team(Numbering::Without(absent), rank, self.size - 1, build);
        }
    }

    /// Runs `build` as a phase with `ranks` as the team, if this rank is one of them.
    pub fn among_listed(&mut self, ranks: &Arc<[Rank]>, build: impl FnOnce(&mut Self)) {
        if let Some(rank) = ranks.iter().position(|&rank| rank as usize == self.rank) {
            let team = Numbering::Listed(Arc::clone(ranks));
            self.in_team(team, rank, ranks.len(), |builder| builder.phase(build));
        }
    }

    fn in_team(
        &mut self,
        team: Numbering,
        rank: usize,
        size: usize,
        build: impl FnOnce(&mut Self),
    ) {
        let outer = (self.rank, self.size, self.placement.take());
        (self.rank, self.size) = (rank, size);
        self.teams.push(team);
        build(self);
        self.teams.pop();
        (self.rank, self.size, self.placement) = outer;
    }

    fn outermost(&self, rank: usize) -> Rank {
        debug_assert!(rank < self.size && rank != self.rank);
        self.teams.iter().rfold(rank, |rank, team| match *team {
            Numbering::From(first) => first + rank,
            Numbering::Without(absent) => rank + usize::from(rank >= absent),
            Numbering::Listed(ref ranks) => ranks[rank] as usize,
        }) as Rank
    }

    /// The rank `distance` above this one, round the team.
    pub fn ahead(&self, distance: usize) -> usize {
        (self.rank + distance) % self.size
    }

    /// The rank `distance` below this one, round the team.
    pub fn behind(&self, distance: usize) -> usize {
        (self.rank + self.size - distance) % self.size
    }

    /// Fresh scratch, which starts on a cache line.
    pub fn scratch(&mut self, len: usize) -> Span {
        let offset = self.scratch_used.next_multiple_of(CACHE_LINE);
        if len > 0 {
            self.scratch_used = offset + len;
            self.schedule.scratch_len = self.schedule.scratch_len.max(self.scratch_used);
        }
        Span { buffer: Buffer::Scratch, offset, len }
    }

    /// Runs `build` and waits, then takes back the scratch that it used.
    pub fn phase(&mut self, build: impl FnOnce(&mut Self)) {
        let scratch_used = self.scratch_used;
        build(self);
        self.wait();
        self.scratch_used = scratch_used;
    }

    pub fn send(&mut self, to: usize, bytes: Span) {
        if bytes.len > 0 {
            self.start(Step::Send { to: self.outermost(to), bytes });
        }
    }

    pub fn receive(&mut self, from: usize, into: Span) {
        if into.len > 0 {
            self.start(Step::Receive { from: self.outermost(from), into });
        }
    }

    /// Sends an empty message.
    pub fn signal(&mut self, to: usize) {
        self.start(Step::Send { to: self.outermost(to), bytes: Span::NOTHING });
    }

    /// Receives an empty message.
    pub fn hear(&mut self, from: usize) {
        self.start(Step::Receive { from: self.outermost(from), into: Span::NOTHING });
    }

    pub fn wait(&mut self) {
        if std::mem::take(&mut self.under_way) {
            self.push(Step::Wait);
        }
    }

    /// Copies, unless the bytes are where they should be already.
    pub fn copy(&mut self, from: Span, into: Span) {
        debug_assert_eq!(from.len, into.len);
        if from.len == 0 || from == into {
            return;
        }
        if let Some(Step::Copy { from: last_from, into: last_into }) =
            self.schedule.steps.last_mut()
            && let (Some(from), Some(into)) = (last_from.joined(from), last_into.joined(into))
            && !from.overlaps(into)
        {
            (*last_from, *last_into) = (from, into);
        } else {
            self.push(Step::Copy { from, into });
        }
    }

    pub fn reduce(&mut self, left: Span, right: Span, into: Span) {
        if into.len > 0 {
            self.push(Step::Reduce { left, right, into });
        }
    }

    fn start(&mut self, step: Step) {
        self.schedule.steps.push(step);
        self.unordered += 1;
        self.under_way = true;
    }

    fn push(&mut self, step: Step) {
        self.order_transfers();
        self.schedule.steps.push(step);
    }

    /// Small sends go first, for a peer is waiting for them. The sort is stable, so the messages
    /// between two ranks keep their order.
    fn order_transfers(&mut self) {
        let first = self.schedule.steps.len() - std::mem::take(&mut self.unordered);
        let transfers = &mut self.schedule.steps[first..];
        let receive_first = transfers.iter().any(
            |step| matches!(step, Step::Receive { into, .. } if into.len >= RECEIVE_FIRST_BYTES),
        );
        transfers.sort_by_key(|step| matches!(step, Step::Send { .. }) == receive_first);
    }
}
