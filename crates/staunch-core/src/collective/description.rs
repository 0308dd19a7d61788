//! What a collective is to do, in bytes.

use crate::Rank;

/// One rank's block within a buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    /// Its first byte, which means nothing if the block is empty.
    pub offset: usize,
    /// Its length in bytes.
    pub len: usize,
}

/// The shape of a reduction's operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reduction {
    /// The number of elements.
    pub count: usize,
    /// The bytes in one element, which is never split.
    pub element: usize,
    /// Operands may be combined in any order. Otherwise they keep the order of the ranks.
    pub commutative: bool,
}

/// A collective as one rank calls it. Ranks must agree on roots and lengths as they must in MPI.
///
/// The operand is in Input and the result goes to Output. With `in_place` the operand is in Output
/// instead, except in a scatter. Where there is a root, `in_place` and lists of extents count only
/// there, and other ranks ignore them. A list has one extent for each rank, in any layout; those
/// that are written must not overlap, and the gaps between them are left alone.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Collective {
    /// No rank leaves before all have entered.
    Barrier,
    /// Copies `len` bytes from the root's Output, which is only read, to every other Output.
    Broadcast { root: Rank, len: usize },
    /// Combines all operands in the root's Output.
    Reduce { root: Rank, reduction: Reduction, in_place: bool },
    /// Combines all operands, and gives every rank the same bits.
    Allreduce { reduction: Reduction, in_place: bool },
    /// Combines the operands of the lower ranks, and if `inclusive` this rank's too. Otherwise
    /// rank 0's Output is left alone.
    Scan { reduction: Reduction, inclusive: bool, in_place: bool },
    /// Combines operands of one block for each rank, and puts each block at the start of its rank's
    /// Output. `reduction` describes one block. In place, the rest of Output is left alone.
    ReduceScatter { reduction: Reduction, in_place: bool },
    /// As `ReduceScatter`, where rank `r`'s block has `counts[r]` elements.
    ReduceScatterv { counts: Vec<usize>, element: usize, commutative: bool, in_place: bool },
    /// Puts `len` bytes from each rank in the root's Output, in rank order. In place, the root's
    /// block is there already.
    Gather { root: Rank, len: usize, in_place: bool },
    /// As `Gather`, where this rank gives `len` bytes and the root puts the blocks at `extents`. A
    /// root in place ignores `len`.
    Gatherv { root: Rank, len: usize, extents: Vec<Extent>, in_place: bool },
    /// Gives each rank its `len` bytes of the root's Input. In place, the root's block stays in
    /// Input and the root has no Output.
    Scatter { root: Rank, len: usize, in_place: bool },
    /// As `Scatter`, where this rank gets `len` bytes and the root takes the blocks from `extents`.
    /// A root in place ignores `len`.
    Scatterv { root: Rank, len: usize, extents: Vec<Extent>, in_place: bool },
    /// As `Gather`, to every rank.
    Allgather { len: usize, in_place: bool },
    /// As `Gatherv`, to every rank. Each gives as many bytes as its own extent holds. Ranks agree
    /// on the lengths but need not agree on the offsets.
    Allgatherv { extents: Vec<Extent>, in_place: bool },
    /// Block `j` of rank `i`'s operand becomes block `i` of rank `j`'s Output. Each is `len` bytes.
    Alltoall { len: usize, in_place: bool },
    /// As `Alltoall`, from `sends` in Input to `receives` in Output. In place, `sends` is ignored
    /// and `receives` stands for both.
    Alltoallv { sends: Vec<Extent>, receives: Vec<Extent>, in_place: bool },
    /// Sends extents of Input and receives extents of Output. Those between two ranks pair up in
    /// list order. A neighbour may be repeated, and may be this rank.
    Neighbours { sends: Vec<(Rank, Extent)>, receives: Vec<(Rank, Extent)> },
}
