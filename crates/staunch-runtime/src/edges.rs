//! Brings each edge of a distributed graph to the two ranks that it joins.

use staunch_core::collective::{Collective, Extent};
use staunch_core::memory::{Sink, Source};
use staunch_core::topology::{Edge, Edges};
use staunch_core::{CommId, Fault, Rank};
use zerocopy::IntoBytes;

use crate::Turn;

/// Whether the edge starts at the rank that is told, its other end, and its weight.
type Record = [u32; 3];

fn extents(counts: &[u32]) -> Vec<Extent> {
    let next = |offset: &mut usize, &count| {
        let len = count as usize * size_of::<Record>();
        Some(Extent { offset: std::mem::replace(offset, *offset + len), len })
    };
    counts.iter().scan(0, next).collect()
}

impl Turn {
    /// A collective in which each member gives any edges, each with the rank that it starts at, and
    /// gets its own. Both ends list repeated edges in the same order.
    pub fn distribute_edges(
        &mut self,
        comm: CommId,
        given: impl Iterator<Item = (Rank, Edge)>,
    ) -> Result<Edges, Fault> {
        let size = self.group(comm).size();
        let mut lists = vec![Vec::<Record>::new(); size as usize];
        for (start, Edge { rank: end, weight }) in given {
            lists[start as usize].push([1, end, weight]);
            lists[end as usize].push([0, start, weight]);
        }
        let told: Vec<_> = lists.iter().map(|list| list.len() as u32).collect();
        let mut heard = vec![0_u32; size as usize];
        let counts = Collective::Alltoall { len: size_of::<u32>(), in_place: false };
        self.exchange(comm, &counts, told.as_bytes(), heard.as_mut_bytes())?;

        let (sends, receives) = (extents(&told), extents(&heard));
        let mut records = vec![Record::default(); heard.iter().map(|&it| it as usize).sum()];
        let all = Collective::Alltoallv { sends, receives, in_place: false };
        self.exchange(comm, &all, lists.concat().as_bytes(), records.as_mut_bytes())?;

        let mut own = Edges { weighted: true, ..Edges::default() };
        for [starts_here, rank, weight] in records {
            if rank >= size {
                return Err(Fault::Mismatched(self.runtime.me()));
            }
            let list = if starts_here == 1 { &mut own.outgoing } else { &mut own.incoming };
            list.push(Edge { rank, weight });
        }
        Ok(own)
    }

    fn exchange(
        &mut self,
        comm: CommId,
        collective: &Collective,
        input: &[u8],
        output: &mut [u8],
    ) -> Result<(), Fault> {
        // SAFETY: the request ends before the borrows do.
        let (input, output) =
            unsafe { (Source::from(input).detach(), Sink::from(output).detach()) };
        let request = self.start_collective(comm, collective, input, output, None);
        let request = request.expect("the extents were made to fit the buffers");
        self.complete(request).fault.map_or(Ok(()), Err)
    }
}
