//! Collectives across hosts, built from the same algorithms within each host and among the hosts'
//! leaders. A host's leader is its first rank, or the root.

use std::ops::Range;
use std::sync::Arc;

use super::{allgather, allreduce, barrier, broadcast, gather, reduce, reduce_scatter, stretches};
use crate::Rank;
use crate::collective::Reduction;
use crate::collective::blocks::Blocks;
use crate::collective::builder::Builder;
use crate::collective::layout::Placement;
use crate::collective::packed::Packed;
use crate::collective::schedule::Span;
use crate::collective::thresholds::{LEADER_SEGMENT_BYTES, bears_linear_rounds};

/// One rank's view of the two levels.
pub struct Levels {
    pub(super) placement: Arc<Placement>,
    /// By host.
    pub(super) leaders: Arc<[Rank]>,
    /// This rank's.
    pub(super) host: usize,
    pub(super) root: usize,
}

impl Levels {
    /// `None` unless the team spans hosts and some of it shares one.
    pub fn of(builder: &Builder, root: usize) -> Option<Self> {
        let placement = builder.placement.clone()?;
        let leader = |(host, ranks): (usize, &Arc<[Rank]>)| {
            if host == placement.host_of(root) { root as Rank } else { ranks[0] }
        };
        let leaders = placement.hosts.iter().enumerate().map(leader).collect();
        Some(Self { leaders, host: placement.host_of(builder.rank), placement, root })
    }

    pub fn barrier(&self, builder: &mut Builder) {
        self.in_host(builder, |builder, _| barrier::arrive(builder));
        self.among_leaders(builder, |builder, _| barrier::barrier(builder));
        self.in_host(builder, |builder, _| barrier::release(builder));
    }

    pub fn broadcast(&self, builder: &mut Builder, bytes: Span) {
        self.among_leaders(builder, |builder, root| broadcast::broadcast(builder, root, bytes));
        self.in_host(builder, |builder, leader| broadcast::broadcast(builder, leader, bytes));
    }

    /// Goes in segments, because leaders hold what they combine in scratch.
    pub fn reduce(&self, builder: &mut Builder, operand: Span, result: Span, shape: Reduction) {
        let by_host = self.combines_by_host(shape);
        let held = if by_host { 1 } else { self.placement.most };
        for bytes in Blocks::pieces(shape, LEADER_SEGMENT_BYTES / held) {
            let shape = Reduction { count: bytes.len() / shape.element, ..shape };
            let result = (builder.rank == self.root).then(|| result.part(bytes.clone()));
            let operand = operand.part(bytes);
            builder.phase(|builder| {
                if !by_host {
                    return stretches::reduce(builder, self, operand, result, shape);
                }
                let partial = self.reduce_in_host(builder, operand, result, shape);
                self.among_leaders(builder, |builder, root| {
                    reduce::reduce(builder, root, partial, result.unwrap_or(Span::NOTHING), shape);
                });
            });
        }
    }

    pub fn allreduce(&self, builder: &mut Builder, operand: Span, result: Span, shape: Reduction) {
        let Placement { fewest, most, .. } = *self.placement;
        let most_have_a_lane = 2 * fewest > most;
        if !self.combines_by_host(shape) {
            self.reduce(builder, operand, result, shape);
            self.broadcast(builder, result);
        } else if shape.commutative
            && most_have_a_lane
            && bears_linear_rounds(operand.len, shape.count, fewest)
        {
            self.allreduce_in_lanes(builder, operand, result, shape);
        } else {
            let partial = self.reduce_in_host(builder, operand, Some(result), shape);
            self.among_leaders(builder, |builder, _| {
                allreduce::allreduce(builder, partial, result, shape);
            });
            self.in_host(builder, |builder, leader| broadcast::broadcast(builder, leader, result));
        }
    }

    /// A lane is the `i`th rank of every host, and combines the `i`th block. So a host's ranks share
    /// the work, and between them send no more than a leader would.
    fn allreduce_in_lanes(
        &self,
        builder: &mut Builder,
        operand: Span,
        result: Span,
        shape: Reduction,
    ) {
        let (lanes, seat) = (self.placement.fewest, self.seat(builder.rank));
        let lane: Option<Arc<[Rank]>> =
            (seat < lanes).then(|| self.placement.hosts.iter().map(|ranks| ranks[seat]).collect());
        for (bytes, shares) in Blocks::segments(shape, lanes) {
            let share = |seat| if seat < lanes { shares.block(seat).len() } else { 0 };
            let blocks = Blocks::of_lengths((0..self.neighbours().len()).map(share));
            let (operand, all) = (operand.part(bytes.clone()), result.part(bytes));
            let own = all.part(blocks.block(seat));
            self.in_host(builder, |builder, _| {
                reduce_scatter::large(builder, operand, Some(all), own, &blocks, true);
            });
            if let Some(lane) = &lane {
                let shape = Reduction { count: own.len / shape.element, ..shape };
                builder
                    .among_listed(lane, |builder| allreduce::by_blocks(builder, own, own, shape));
            }
            self.in_host(builder, |builder, _| allgather::allgather(builder, own, all, &blocks));
        }
    }

    /// Collects each rank's `own` block at its `place`, on every rank.
    pub fn allgather(&self, builder: &mut Builder, own: Span, place: impl Fn(usize) -> Span) {
        let shares = Shares::new(self, |rank| place(rank).len);
        let packed = Packed::new(builder, &shares.by_rank, |index| place(shares.order[index]));
        let share = packed.all.part(shares.by_host.block(self.host));
        self.gather_in_host(builder, own, share, |rank| place(rank).len);
        self.among_leaders(builder, |builder, _| {
            allgather::allgather(builder, share, packed.all, &shares.by_host);
        });
        self.in_host(builder, |builder, leader| broadcast::broadcast(builder, leader, packed.all));
        packed.unpack(builder, own);
    }

    /// Collects equal blocks in `all`, which only the root has.
    pub fn gather(&self, builder: &mut Builder, own: Span, all: Span) {
        let shares = Shares::new(self, |_| own.len);
        let (is_root, bytes) = (builder.rank == self.root, shares.by_host.block(self.host));
        let in_order = Blocks::equal(own.len, builder.size);
        let place = |index: usize| all.part(in_order.block(shares.order[index]));
        let packed = is_root.then(|| Packed::new(builder, &shares.by_rank, place));
        let all = packed.as_ref().map_or(Span::NOTHING, |packed| packed.all);
        let share = match is_root {
            true => all.part(bytes),
            false => builder.scratch(if self.leads(builder) { bytes.len() } else { 0 }),
        };
        self.gather_in_host(builder, own, share, |_| own.len);
        self.among_leaders(builder, |builder, root| {
            gather::gather(builder, root, share, all, &shares.by_host);
        });
        packed.into_iter().for_each(|packed| packed.unpack(builder, own));
    }

    fn gather_in_host(
        &self,
        builder: &mut Builder,
        own: Span,
        share: Span,
        len: impl Fn(usize) -> usize,
    ) {
        let blocks = Blocks::of_lengths(self.neighbours().iter().map(|&rank| len(rank as usize)));
        self.in_host(builder, |builder, leader| {
            gather::gather(builder, leader, own, share, &blocks);
        });
    }

    /// Says where the leader then has the host's operands combined, for which it may use `room`.
    fn reduce_in_host(
        &self,
        builder: &mut Builder,
        operand: Span,
        room: Option<Span>,
        shape: Reduction,
    ) -> Span {
        if self.neighbours().len() == 1 {
            return operand;
        }
        let needed = if self.leads(builder) { operand.len } else { 0 };
        let partial = room.unwrap_or_else(|| builder.scratch(needed));
        self.in_host(builder, |builder, leader| {
            reduce::reduce(builder, leader, operand, partial, shape);
        });
        partial
    }

    fn combines_by_host(&self, shape: Reduction) -> bool {
        shape.commutative || self.placement.is_in_order()
    }

    /// The ranks of this host.
    fn neighbours(&self) -> &Arc<[Rank]> {
        &self.placement.hosts[self.host]
    }

    /// Where a rank of this host comes among them.
    fn seat(&self, rank: usize) -> usize {
        self.neighbours().partition_point(|&other| (other as usize) < rank)
    }

    /// The leader of the host that `ranks` share.
    pub(super) fn leader_of(&self, ranks: &Range<usize>) -> usize {
        self.leaders[self.placement.host_of(ranks.start)] as usize
    }

    fn leads(&self, builder: &Builder) -> bool {
        self.leaders[self.host] as usize == builder.rank
    }

    /// `build` is given the leader's number in the team.
    fn in_host(&self, builder: &mut Builder, build: impl FnOnce(&mut Builder, usize)) {
        let leader = self.seat(self.leaders[self.host] as usize);
        builder.among_listed(self.neighbours(), |builder| build(builder, leader));
    }

    /// `build` is given the root's number in the team.
    fn among_leaders(&self, builder: &mut Builder, build: impl FnOnce(&mut Builder, usize)) {
        let root = self.placement.host_of(self.root);
        builder.among_listed(&self.leaders, |builder| build(builder, root));
    }
}

/// Every rank's block, packed host by host.
struct Shares {
    order: Vec<usize>,
    by_rank: Blocks,
    by_host: Blocks,
}

impl Shares {
    fn new(levels: &Levels, len: impl Fn(usize) -> usize) -> Self {
        let hosts = levels.placement.hosts.iter();
        let hosts = hosts.map(|ranks| ranks.iter().map(|&rank| rank as usize));
        let order: Vec<_> = hosts.clone().flatten().collect();
        Self {
            by_rank: Blocks::of_lengths(order.iter().map(|&rank| len(rank))),
            by_host: Blocks::of_lengths(hosts.map(|ranks| ranks.map(&len).sum())),
            order,
        }
    }
}
