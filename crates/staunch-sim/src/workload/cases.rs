//! Draws a collective, with one rank's buffers and the result that it must get.

use std::ops::Range;
use std::sync::Arc;

use staunch_core::collective::{Collective, Extent, Reduction};
use staunch_core::memory::{Sink, Source};
use staunch_core::reduce::{Kernel, Operator, Scalar};
use staunch_core::{Combine, Operation, Rank};

use crate::dice::{Dice, mix};

const WORD: usize = size_of::<u64>();

pub struct Case {
    pub collective: Collective,
    pub operation: Option<Operation>,
    pub input: Vec<u64>,
    pub output: Vec<u64>,
    /// What `output` must start with afterwards.
    pub expected: Vec<u64>,
}

/// Composes maps `x ↦ ax + b`, which does not commute.
struct Compose;

fn compose(left: u64, right: u64) -> u64 {
    let [(a, b), (c, d)] = [left, right].map(|word| ((word >> 32) as u32 | 1, word as u32));
    u64::from(a.wrapping_mul(c)) << 32 | u64::from(a.wrapping_mul(d).wrapping_add(b))
}

impl Combine for Compose {
    fn combine(&self, left: Source<'_>, right: Sink<'_>) {
        let words = |bytes: Source<'_>| {
            Vec::from_iter(bytes.to_vec().as_chunks().0.iter().map(|&it| u64::from_ne_bytes(it)))
        };
        let pairs = words(left).into_iter().zip(words(right.as_source()));
        let result = pairs.flat_map(|(left, right)| compose(left, right).to_ne_bytes());
        right.fill_from(Vec::from_iter(result)[..].into());
    }
}

/// The choices that all ranks make alike, and this rank's place.
struct Shape {
    salt: u64,
    me: Rank,
    size: u32,
    /// Whether each rank is one.
    blanks: Vec<bool>,
    root: Rank,
    /// Words in one vector, and in one of a block for each rank.
    vector: usize,
    block: usize,
    in_place: bool,
    /// The vector form, with blocks of different lengths.
    uneven: bool,
    commutative: bool,
}

impl Case {
    pub fn draw(dice: Dice, me: Rank, blanks: Vec<bool>) -> Self {
        let size = blanks.len() as u32;
        // Long operands reach the other algorithms, but cost too much among many ranks.
        let is_long = size <= 10 && dice.chance(0.04);
        let shape = Shape {
            salt: dice.word(),
            me,
            size,
            blanks,
            root: dice.within(0..size),
            vector: if is_long { 2000 + dice.below(9000) } else { dice.skewed(200) as usize },
            block: if is_long { 400 + dice.below(400) } else { dice.skewed(40) as usize },
            in_place: dice.chance(0.3),
            uneven: dice.chance(0.4),
            commutative: dice.chance(0.6),
        };
        match dice.below(12) {
            0 => Self::new(Collective::Barrier, Vec::new(), Vec::new(), false),
            1 => shape.broadcast(),
            2 => shape.reduce(),
            3 | 4 => shape.allreduce(),
            5 => shape.scan(dice.chance(0.5)),
            6 => shape.reduce_scatter(),
            7 => shape.gather(),
            8 => shape.scatter(),
            9 => shape.allgather(),
            10 => shape.alltoall(),
            _ => shape.neighbours(),
        }
    }

    pub fn root(&self) -> Option<Rank> {
        match self.collective {
            Collective::Broadcast { root, .. }
            | Collective::Reduce { root, .. }
            | Collective::Gather { root, .. }
            | Collective::Gatherv { root, .. }
            | Collective::Scatter { root, .. }
            | Collective::Scatterv { root, .. } => Some(root),
            _ => None,
        }
    }

    fn new(collective: Collective, operand: Vec<u64>, expected: Vec<u64>, in_place: bool) -> Self {
        let (input, output) =
            if in_place { (Vec::new(), operand) } else { (operand, vec![0; expected.len()]) };
        Self { collective, operation: None, input, output, expected }
    }
}

impl Shape {
    fn words(&self, from: Rank, to: Rank, indices: Range<usize>) -> Vec<u64> {
        let stream = mix(mix(self.salt, from.into()), to.into());
        indices.map(|index| mix(stream, index as u64)).collect()
    }

    /// The block between two ranks, which is as long in both directions.
    fn block(&self, from: Rank, to: Rank) -> Vec<u64> {
        let uneven_len = mix(self.salt, (from + to).into()) as usize % (self.block + 1);
        self.words(from, to, 0..if self.uneven { uneven_len } else { self.block })
    }

    /// What a buffer of zeros holds after a block has come, unless its sender is a blank.
    fn arrived(&self, from: Rank, to: Rank) -> Vec<u64> {
        let is_sent = u64::from(!self.blanks[from as usize]);
        self.block(from, to).into_iter().map(|word| word * is_sent).collect()
    }

    /// A block for each rank, end to end, and where each lies.
    fn blocks(&self, block: impl Fn(Rank) -> Vec<u64>) -> (Vec<u64>, Vec<Extent>) {
        lay_out((0..self.size).map(block))
    }

    fn broadcast(&self) -> Case {
        let (root, data) = (self.root, self.words(self.root, 0, 0..self.vector));
        let collective = Collective::Broadcast { root, len: self.vector * WORD };
        let operand = if self.me == root { data.clone() } else { Vec::new() };
        Case::new(collective, operand, data, self.me == root)
    }

    fn reduction(&self, count: usize) -> Reduction {
        Reduction { count, element: WORD, commutative: self.commutative }
    }

    /// The result at `indices` over the first `ranks` operands.
    fn fold(&self, ranks: u32, indices: Range<usize>) -> Vec<u64> {
        let combine = if self.commutative { u64::wrapping_add } else { compose };
        let operands = (0..ranks).filter(|&rank| !self.blanks[rank as usize]);
        let operands = operands.map(|rank| self.words(rank, 0, indices.clone()));
        let fold = |left: Vec<_>, right| left.into_iter().zip(right).map(|(l, r)| combine(l, r));
        operands.reduce(|left, right| fold(left, right).collect()).unwrap_or_default()
    }

    fn reducing(&self, call: Collective, count: usize, expected: Vec<u64>, in_place: bool) -> Case {
        let operation = match self.commutative {
            true => Kernel::new(Operator::Sum, Scalar::U64).map(Operation::Kernel),
            false => Some(Operation::User(Arc::new(Compose))),
        };
        Case { operation, ..Case::new(call, self.words(self.me, 0, 0..count), expected, in_place) }
    }

    fn reduce(&self) -> Case {
        let Self { root, vector, in_place, .. } = *self;
        let call = Collective::Reduce { root, reduction: self.reduction(vector), in_place };
        let expected = self.fold(if self.me == root { self.size } else { 0 }, 0..vector);
        self.reducing(call, vector, expected, in_place && self.me == root)
    }

    fn allreduce(&self) -> Case {
        let Self { vector, in_place, .. } = *self;
        let call = Collective::Allreduce { reduction: self.reduction(vector), in_place };
        self.reducing(call, vector, self.fold(self.size, 0..vector), in_place)
    }

    fn scan(&self, inclusive: bool) -> Case {
        let Self { vector, in_place, .. } = *self;
        let call = Collective::Scan { reduction: self.reduction(vector), inclusive, in_place };
        let expected = self.fold(self.me + u32::from(inclusive), 0..vector);
        let mut case = self.reducing(call, vector, expected, in_place);
        case.output.resize(vector, 0);
        case
    }

    fn reduce_scatter(&self) -> Case {
        let Self { in_place, commutative, .. } = *self;
        let counts: Vec<_> = (0..self.size).map(|rank| self.block(rank, 0).len()).collect();
        let start = counts[..self.me as usize].iter().sum();
        let expected = self.fold(self.size, start..start + counts[self.me as usize]);
        let total = counts.iter().sum();
        let call = match self.uneven {
            true => Collective::ReduceScatterv { counts, element: WORD, commutative, in_place },
            false => Collective::ReduceScatter { reduction: self.reduction(self.block), in_place },
        };
        self.reducing(call, total, expected, in_place)
    }

    /// A gather's case at a rank that gets every block.
    fn gathering(&self, call: Collective, all: Vec<u64>) -> Case {
        let own =
            |rank| self.block(rank, 0).into_iter().map(move |it| it * u64::from(rank == self.me));
        let operand = match self.in_place {
            true => (0..self.size).flat_map(own).collect(),
            false => self.block(self.me, 0),
        };
        Case::new(call, operand, all, self.in_place)
    }

    fn gather(&self) -> Case {
        let Self { root, in_place, .. } = *self;
        let (own, (all, extents)) = (self.block(self.me, 0), self.blocks(|it| self.arrived(it, 0)));
        let len = own.len() * WORD;
        let call = match self.uneven {
            true => Collective::Gatherv { root, len, extents, in_place },
            false => Collective::Gather { root, len, in_place },
        };
        if self.me == root {
            self.gathering(call, all)
        } else {
            Case::new(call, own, vec![], false)
        }
    }

    fn allgather(&self) -> Case {
        let (in_place, (all, extents)) = (self.in_place, self.blocks(|rank| self.arrived(rank, 0)));
        let call = match self.uneven {
            true => Collective::Allgatherv { extents, in_place },
            false => Collective::Allgather { len: self.block * WORD, in_place },
        };
        self.gathering(call, all)
    }

    fn scatter(&self) -> Case {
        let Self { root, in_place, .. } = *self;
        let (own, (all, extents)) = (self.block(0, self.me), self.blocks(|it| self.block(0, it)));
        let len = own.len() * WORD;
        let call = match self.uneven {
            true => Collective::Scatterv { root, len, extents, in_place },
            false => Collective::Scatter { root, len, in_place },
        };
        let operand = if self.me == root { all } else { Vec::new() };
        Case::new(call, operand, if self.me == root && in_place { Vec::new() } else { own }, false)
    }

    fn alltoall(&self) -> Case {
        let in_place = self.in_place;
        let (operand, sends) = self.blocks(|rank| self.block(self.me, rank));
        let (expected, receives) =
            self.blocks(|rank| match in_place && self.blanks[rank as usize] {
                true => self.block(self.me, rank),
                false => self.arrived(rank, self.me),
            });
        let call = match self.uneven {
            true => Collective::Alltoallv { sends, receives, in_place },
            false => Collective::Alltoall { len: self.block * WORD, in_place },
        };
        Case::new(call, operand, expected, in_place)
    }

    fn neighbours(&self) -> Case {
        let Self { me, size, root, .. } = *self;
        let targets = [1, root].map(|shift| (me + shift) % size);
        let sources = [1, root].map(|shift| (me + size - shift) % size);
        let (operand, sends) = lay_out(targets.map(|rank| self.block(me, rank)));
        let (expected, receives) = lay_out(sources.map(|rank| self.arrived(rank, me)));
        let call = Collective::Neighbours {
            sends: targets.into_iter().zip(sends).collect(),
            receives: sources.into_iter().zip(receives).collect(),
        };
        Case::new(call, operand, expected, false)
    }
}

fn lay_out(blocks: impl IntoIterator<Item = Vec<u64>>) -> (Vec<u64>, Vec<Extent>) {
    let (mut words, mut extents) = (Vec::new(), Vec::new());
    for block in blocks {
        extents.push(Extent { offset: words.len() * WORD, len: block.len() * WORD });
        words.extend(block);
    }
    (words, extents)
}
