//! Memory that records where its bytes came from, so that a gigabyte costs no more than a word.

/// Whose bytes these are: one rank's operand, or several combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    /// The sum of a hash of each rank: an operation that commutes.
    pub members: u64,
    /// The ranks' concatenation while it counts up by one: an operation that does not.
    pub in_order: Option<(usize, usize)>,
    /// A hash of the whole expression, brackets included, as rounding would tell them apart.
    pub bits: u64,
}

impl Term {
    pub fn of(rank: usize) -> Self {
        let hash = mix(rank as u64 + 1);
        Self { members: hash, in_order: Some((rank, rank + 1)), bits: hash }
    }

    pub fn then(self, right: Self) -> Self {
        Self {
            members: self.members.wrapping_add(right.members),
            in_order: match (self.in_order, right.in_order) {
                (Some((first, end)), Some((next, last))) if end == next => Some((first, last)),
                _ => None,
            },
            bits: mix(mix(self.bits) ^ right.bits),
        }
    }
}

pub fn mix(value: u64) -> u64 {
    let value = (value ^ (value >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (value ^ (value >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

/// Bytes that derive from `origin..origin + len` of the operands in `term`, or are undefined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub len: usize,
    pub origin: usize,
    pub term: Option<Term>,
}

impl Run {
    pub fn part(self, skip: usize, len: usize) -> Self {
        Self { len, origin: self.origin + skip, term: self.term }
    }
}

/// Runs, each with its offset, that cover a buffer.
#[derive(Debug)]
pub struct Memory {
    runs: Vec<(usize, Run)>,
    pub len: usize,
}

impl Memory {
    pub fn new(len: usize, term: Option<Term>) -> Self {
        Self { runs: vec![(0, Run { len, origin: 0, term })], len }
    }

    pub fn read(&self, mut offset: usize, len: usize) -> Vec<Run> {
        let end = offset + len;
        assert!(len == 0 || end <= self.len, "{offset}..{end} is outside {} bytes", self.len);
        let (mut runs, mut index) = (Vec::new(), self.index_of(offset));
        while offset < end {
            let (start, run) = self.runs[index];
            let len = (start + run.len).min(end) - offset;
            runs.push(run.part(offset - start, len));
            (offset, index) = (offset + len, index + 1);
        }
        runs
    }

    pub fn write(&mut self, mut offset: usize, runs: &[Run]) {
        for &run in runs {
            let end = offset + run.len;
            assert!(end <= self.len, "{offset}..{end} is outside {} bytes", self.len);
            let (first, after) = (self.cut(offset), self.cut(end));
            self.runs[first] = (offset, run);
            if after > first + 1 {
                self.runs.drain(first + 1..after);
            }
            offset = end;
        }
    }

    /// Makes a run start at `offset`, and gives its index.
    fn cut(&mut self, offset: usize) -> usize {
        if offset == self.len {
            return self.runs.len();
        }
        let index = self.index_of(offset);
        let (start, run) = self.runs[index];
        if start == offset {
            return index;
        }
        let head = offset - start;
        self.runs[index].1.len = head;
        self.runs.insert(index + 1, (offset, run.part(head, run.len - head)));
        index + 1
    }

    fn index_of(&self, offset: usize) -> usize {
        let (runs, mut low, mut high) = (&self.runs[..], 0, self.runs.len());
        while high - low > 1 {
            let middle = (low + high) / 2;
            if runs[middle].0 <= offset { low = middle } else { high = middle }
        }
        low
    }
}

/// Cuts two lists of runs of the same total length at the same places.
pub fn side_by_side(left: &[Run], right: &[Run], mut visit: impl FnMut(Run, Run)) {
    let ((mut this, mut this_done), (mut that, mut that_done)) = ((0, 0), (0, 0));
    while this < left.len() {
        let len = (left[this].len - this_done).min(right[that].len - that_done);
        visit(left[this].part(this_done, len), right[that].part(that_done, len));
        (this_done, that_done) = (this_done + len, that_done + len);
        if this_done == left[this].len {
            (this, this_done) = (this + 1, 0);
        }
        if that_done == right[that].len {
            (that, that_done) = (that + 1, 0);
        }
    }
    assert_eq!(that, right.len(), "the lengths differ");
}
