//! Builds each form from collectives within a group and messages between the groups. A group's
//! first living rank, its leader, speaks for it.

use std::ops::Range;

use super::{Group, InterCollective, InterPlace, Root};
use crate::Rank;
use crate::collective::algorithms::alltoall::pairwise;
use crate::collective::algorithms::barrier::barrier;
use crate::collective::algorithms::broadcast::broadcast;
use crate::collective::algorithms::gather::gather;
use crate::collective::algorithms::hierarchy::Levels;
use crate::collective::algorithms::reduce::reduce;
use crate::collective::algorithms::{scatter, windowed};
use crate::collective::blocks::Blocks;
use crate::collective::builder::Builder;
use crate::collective::packed::Packed;
use crate::collective::plan::{in_input, in_output, input, output};
use crate::collective::schedule::Buffer::{Input, Output};
use crate::collective::schedule::{Place, Schedule, Span};
use crate::collective::thresholds::goes_directly;
use crate::collective::{Extent, Layout, NeedsBlank, Reduction};

impl InterCollective {
    /// This rank's steps. `layout` covers both groups.
    ///
    /// # Panics
    /// Perhaps, unless [`Self::check`] has passed and buffers of the lengths that it gave exist.
    pub fn schedule(&self, place: InterPlace, layout: &Layout) -> Result<Schedule, NeedsBlank> {
        let (local_ranks, remote_ranks) = place.groups();
        let size = place.local_size + place.remote_size;
        let union = Place { rank: local_ranks.start + place.rank, size, crowded: place.crowded };
        let [local, remote] = [&local_ranks, &remote_ranks].map(|it| layout.indices(it.clone()));
        Builder::build(union, layout, |builder| {
            let remote_root = match self.root() {
                Some(Root::Local) => return Ok(()),
                Some(Root::Remote(root)) => Some(layout.index(remote_ranks.start + root)?),
                None | Some(Root::This) => None,
            };
            if !remote.is_empty() {
                let first_remote = remote_ranks.start;
                Groups { builder, layout, local, remote, local_ranks, first_remote }
                    .plan(self, remote_root);
            } else if self.combines() {
                return Err(NeedsBlank(remote_ranks.start));
            } else if *self == Self::Barrier {
                barrier(builder);
            }
            Ok(())
        })
    }

    fn combines(&self) -> bool {
        use InterCollective::*;
        matches!(
            self,
            Reduce { .. } | Allreduce { .. } | ReduceScatter { .. } | ReduceScatterv { .. }
        )
    }
}

impl InterPlace {
    /// The local and the remote ranks, counted through both groups.
    pub(crate) fn groups(self) -> (Range<Rank>, Range<Rank>) {
        let size = self.local_size + self.remote_size;
        match self.group {
            Group::Lower => (0..self.local_size, self.local_size..size),
            Group::Higher => (self.remote_size..size, 0..self.remote_size),
        }
    }
}

struct Groups<'a> {
    builder: &'a mut Builder,
    layout: &'a Layout,
    /// The indices of this group's living.
    local: Range<usize>,
    /// The indices of the other group's living, of whom there is at least one.
    remote: Range<usize>,
    local_ranks: Range<Rank>,
    first_remote: Rank,
}

impl Groups<'_> {
    fn plan(&mut self, collective: &InterCollective, remote_root: Option<usize>) {
        use InterCollective::*;
        let (local, remote, leader) = (self.local.len(), self.remote.len(), self.remote.start);
        let (layout, first_remote) = (self.layout, self.first_remote);
        let vector = |reduction: Reduction| reduction.count * reduction.element;
        let rank = |index: usize| (layout.rank(leader + index) - first_remote) as usize;
        let block =
            |buffer, len| move |index| Span::at(buffer, Extent { offset: rank(index) * len, len });
        match (collective, remote_root) {
            (Barrier, _) => barrier(self.builder),
            (&Broadcast { len, .. }, None) => self.builder.send(leader, output(len)),
            (&Broadcast { len, .. }, Some(root)) => self.broadcast(root, output(len)),
            (&Reduce { reduction, .. }, None) => {
                self.builder.receive(leader, output(vector(reduction)));
            }
            (&Reduce { reduction, .. }, Some(root)) => self.reduce(root, reduction),
            (&Allreduce { reduction }, _) => {
                self.reduce(leader, reduction);
                self.broadcast(leader, output(vector(reduction)));
            }
            (&ReduceScatter { reduction }, _) => {
                let blocks = Blocks::equal(vector(reduction), self.local_ranks.len());
                self.reduce_scatter(&blocks, reduction.element, reduction.commutative);
            }
            (&ReduceScatterv { ref counts, element, commutative }, _) => {
                let blocks = Blocks::of_lengths(counts.iter().map(|count| count * element));
                self.reduce_scatter(&blocks, element, commutative);
            }
            (&Gather { len, .. }, None) if goes_directly(len * remote, remote) => {
                self.with_each(Builder::receive, block(Output, len));
            }
            (&Gather { len, .. }, None) => {
                let blocks = Blocks::equal(len, remote);
                let packed = Packed::new(self.builder, &blocks, block(Output, len));
                self.builder.receive(leader, packed.all);
                self.builder.wait();
                packed.unpack(self.builder, Span::NOTHING);
            }
            (&Gather { len, .. }, Some(root)) if !goes_directly(len * local, local) => {
                self.gather(root, len);
            }
            (Gatherv { extents, .. }, None) => {
                self.with_each(Builder::receive, in_output(extents, rank));
            }
            (&Gather { len, .. } | &Gatherv { len, .. }, Some(root)) => {
                self.builder.send(root, input(len));
            }
            (&Scatter { len, .. }, None) if goes_directly(len * remote, remote) => {
                self.with_each(Builder::send, block(Input, len));
            }
            (&Scatter { len, .. }, None) => {
                let blocks = Blocks::equal(len, remote);
                let all = Packed::new(self.builder, &blocks, block(Input, len)).pack(self.builder);
                self.builder.send(leader, all);
            }
            (&Scatter { len, .. }, Some(root)) if !goes_directly(len * local, local) => {
                let blocks = Blocks::equal(len, local);
                self.scatter(root, blocks.total(), |index| blocks.block(index));
            }
            (Scatterv { extents, .. }, None) => {
                self.with_each(Builder::send, in_input(extents, rank));
            }
            (&Scatter { len, .. } | &Scatterv { len, .. }, Some(root)) => {
                self.builder.receive(root, output(len));
            }
            (&Allgather { sent, received }, _) => {
                self.gather(leader, sent);
                let blocks = Blocks::equal(received, remote);
                let packed = Packed::new(self.builder, &blocks, block(Output, received));
                self.broadcast(leader, packed.all);
                packed.unpack(self.builder, Span::NOTHING);
            }
            (Allgatherv { len, extents }, _) => {
                self.exchange(|_| input(*len), in_output(extents, rank));
            }
            (&Alltoall { sent, received }, _) => {
                self.exchange(block(Input, sent), block(Output, received));
            }
            (Alltoallv { sends, receives }, _) => {
                self.exchange(in_input(sends, rank), in_output(receives, rank));
            }
        }
    }

    /// `blocks` has one for each rank of this group, blank or not.
    fn reduce_scatter(&mut self, blocks: &Blocks, element: usize, commutative: bool) {
        let count = blocks.total().checked_div(element).unwrap_or(0);
        self.reduce(self.remote.start, Reduction { count, element, commutative });
        let (layout, first_index, first) = (self.layout, self.local.start, self.local_ranks.start);
        self.scatter(self.remote.start, blocks.total(), |index| {
            blocks.block((layout.rank(first_index + index) - first) as usize)
        });
    }

    /// Combines this group's operands, and starts to send the result.
    fn reduce(&mut self, to: usize, shape: Reduction) {
        let operand = input(shape.count * shape.element);
        let result = self.staged(operand, operand.len);
        self.locally(|builder| reduce(builder, 0, operand, result, shape));
        self.as_leader(Builder::send, to, result);
    }

    /// Collects this group's blocks, and starts to send them.
    fn gather(&mut self, to: usize, len: usize) {
        let blocks = Blocks::equal(len, self.local.len());
        let all = self.staged(input(len), blocks.total());
        self.locally(|builder| match Levels::of(builder, 0) {
            Some(levels) => levels.gather(builder, input(len), all),
            None => gather(builder, 0, input(len), all, &blocks),
        });
        self.as_leader(Builder::send, to, all);
    }

    fn broadcast(&mut self, from: usize, bytes: Span) {
        self.as_leader(Builder::receive, from, bytes);
        self.locally(|builder| broadcast(builder, 0, bytes));
    }

    /// Receives `len` bytes, and gives each of this group its `share`.
    fn scatter(&mut self, from: usize, len: usize, share: impl Fn(usize) -> Range<usize>) {
        let blocks = Blocks::of_lengths((0..self.local.len()).map(|index| share(index).len()));
        let own = output(share(self.builder.rank - self.local.start).len());
        let all = self.staged(own, len);
        self.as_leader(Builder::receive, from, all);
        self.locally(|builder| {
            scatter::from_places(builder, 0, |index| all.part(share(index)), own, &blocks);
        });
    }

    /// An alltoall of both groups, in which blocks within a group are empty.
    fn exchange(&mut self, sent: impl Fn(usize) -> Span, received: impl Fn(usize) -> Span) {
        let remote = |rank| self.remote.contains(&rank).then(|| rank - self.remote.start);
        pairwise(
            self.builder,
            |rank| remote(rank).map_or(Span::NOTHING, &sent),
            |rank| remote(rank).map_or(Span::NOTHING, &received),
        );
    }

    /// Where the leader keeps the group's `len` bytes. Alone in its group, it can use its `own`.
    fn staged(&mut self, own: Span, len: usize) -> Span {
        match self.local.len() {
            1 if own.len == len => own,
            _ if self.builder.rank == self.local.start => self.builder.scratch(len),
            _ => Span::NOTHING,
        }
    }

    fn locally(&mut self, build: impl FnOnce(&mut Builder)) {
        self.builder.wait();
        self.builder.among(self.local.clone(), |builder| {
            builder.placement.clone_from(&self.layout.group_placement);
            build(builder);
        });
    }

    fn as_leader(&mut self, start: fn(&mut Builder, usize, Span), peer: usize, bytes: Span) {
        if self.builder.rank == self.local.start {
            start(self.builder, peer, bytes);
        }
    }

    fn with_each(&mut self, start: fn(&mut Builder, usize, Span), block: impl Fn(usize) -> Span) {
        windowed(self.builder, self.remote.clone().enumerate(), |builder, (index, rank)| {
            start(builder, rank, block(index));
        });
    }
}
