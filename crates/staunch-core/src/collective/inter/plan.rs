//! Builds each form from collectives within a group and messages between the groups. A group's
//! first rank, its leader, speaks for it.

use std::ops::Range;

use super::{Group, InterCollective, InterPlace, Root};
use crate::collective::Reduction;
use crate::collective::algorithms::alltoall::pairwise;
use crate::collective::algorithms::barrier::barrier;
use crate::collective::algorithms::broadcast::broadcast;
use crate::collective::algorithms::gather::gather;
use crate::collective::algorithms::reduce::reduce;
use crate::collective::algorithms::scatter::scatter;
use crate::collective::algorithms::windowed;
use crate::collective::blocks::Blocks;
use crate::collective::builder::Builder;
use crate::collective::plan::{in_input, in_output, input, output};
use crate::collective::schedule::{Place, Schedule, Span};
use crate::collective::thresholds::goes_directly;

impl InterCollective {
    /// This rank's steps.
    ///
    /// # Panics
    /// Perhaps, unless [`Self::check`] has passed and buffers of the lengths that it gave exist.
    pub fn schedule(&self, place: InterPlace) -> Schedule {
        let size = place.local_size + place.remote_size;
        let (local, remote) = match place.group {
            Group::Lower => (0..place.local_size, place.local_size..size),
            Group::Higher => (place.remote_size..size, 0..place.remote_size),
        };
        let union = Place { rank: local.start + place.rank, size, crowded: place.crowded };
        let [local, remote] = [local, remote].map(|ranks| ranks.start as usize..ranks.end as usize);
        Builder::build(union, |builder| {
            let mut groups = Groups { builder, local, remote };
            match self.root() {
                None | Some(Root::This) => groups.plan(self, None),
                Some(Root::Remote(root)) => {
                    groups.plan(self, Some(groups.remote.start + root as usize));
                }
                Some(Root::Local) => {}
            }
        })
    }
}

struct Groups<'a> {
    builder: &'a mut Builder,
    local: Range<usize>,
    remote: Range<usize>,
}

impl Groups<'_> {
    fn plan(&mut self, collective: &InterCollective, remote_root: Option<usize>) {
        use InterCollective::*;
        let (local, remote, leader) = (self.local.len(), self.remote.len(), self.remote.start);
        let vector = |reduction: Reduction| reduction.count * reduction.element;
        let block = |all: Span| {
            let len = all.len / remote;
            move |rank: usize| all.part(rank * len..(rank + 1) * len)
        };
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
                self.reduce(leader, Reduction { count: reduction.count * local, ..reduction });
                self.scatter(leader, &Blocks::equal(vector(reduction), local));
            }
            (&ReduceScatterv { ref counts, element, commutative }, _) => {
                let blocks = Blocks::of_lengths(counts.iter().map(|count| count * element));
                let count = blocks.total().checked_div(element).unwrap_or(0);
                self.reduce(leader, Reduction { count, element, commutative });
                self.scatter(leader, &blocks);
            }
            (&Gather { len, .. }, None) if goes_directly(len * remote, remote) => {
                self.with_each(Builder::receive, block(output(len * remote)));
            }
            (&Gather { len, .. }, None) => self.builder.receive(leader, output(len * remote)),
            (&Gather { len, .. }, Some(root)) if !goes_directly(len * local, local) => {
                self.gather(root, len);
            }
            (Gatherv { extents, .. }, None) => self.with_each(Builder::receive, in_output(extents)),
            (&Gather { len, .. } | &Gatherv { len, .. }, Some(root)) => {
                self.builder.send(root, input(len));
            }
            (&Scatter { len, .. }, None) if goes_directly(len * remote, remote) => {
                self.with_each(Builder::send, block(input(len * remote)));
            }
            (&Scatter { len, .. }, None) => self.builder.send(leader, input(len * remote)),
            (&Scatter { len, .. }, Some(root)) if !goes_directly(len * local, local) => {
                self.scatter(root, &Blocks::equal(len, local));
            }
            (Scatterv { extents, .. }, None) => self.with_each(Builder::send, in_input(extents)),
            (&Scatter { len, .. } | &Scatterv { len, .. }, Some(root)) => {
                self.builder.receive(root, output(len));
            }
            (&Allgather { sent, received }, _) => {
                self.gather(leader, sent);
                self.broadcast(leader, output(received * remote));
            }
            (Allgatherv { len, extents }, _) => self.exchange(|_| input(*len), in_output(extents)),
            (&Alltoall { sent, received }, _) => {
                self.exchange(block(input(sent * remote)), block(output(received * remote)));
            }
            (Alltoallv { sends, receives }, _) => {
                self.exchange(in_input(sends), in_output(receives));
            }
        }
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
        self.locally(|builder| gather(builder, 0, input(len), all, &blocks));
        self.as_leader(Builder::send, to, all);
    }

    fn broadcast(&mut self, from: usize, bytes: Span) {
        self.as_leader(Builder::receive, from, bytes);
        self.locally(|builder| broadcast(builder, 0, bytes));
    }

    fn scatter(&mut self, from: usize, blocks: &Blocks) {
        let own = output(blocks.block(self.builder.rank - self.local.start).len());
        let all = self.staged(own, blocks.total());
        self.as_leader(Builder::receive, from, all);
        self.locally(|builder| scatter(builder, 0, all, own, blocks));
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
            1 => own,
            _ if self.builder.rank == self.local.start => self.builder.scratch(len),
            _ => Span::NOTHING,
        }
    }

    fn locally(&mut self, build: impl FnOnce(&mut Builder)) {
        self.builder.wait();
        self.builder.among(self.local.clone(), build);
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
