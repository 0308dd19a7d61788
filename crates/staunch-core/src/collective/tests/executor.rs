//! Runs all ranks' schedules in lockstep, with synchronous sends, and enforces the rules of steps.

use std::ops::Range;

use super::memory::{Memory, Run, Term, side_by_side};
use crate::collective::schedule::{Buffer, Schedule, Span, Step};
use crate::collective::{Extent, Lengths, Reduction};

/// What a part of Output should hold: the operands of `ranks` from `origin` on, combined.
pub struct Expected {
    pub at: Extent,
    pub ranks: Range<usize>,
    pub origin: usize,
}

/// One rank. Both Input and Output start as its operand, unless it has an Input.
pub struct Process {
    pub schedule: Schedule,
    pub lengths: Lengths,
    pub sent: usize,
    pub received: usize,
    pub messages: usize,
    pub copied: usize,
    pub most_under_way: usize,
    /// The ranks whose start is known to precede this rank's present, one bit each.
    pub heard_of: u128,
    initial: Term,
    memory: [Memory; 3],
    next: usize,
    sends: Vec<Transfer>,
    receives: Vec<Transfer>,
    unmatched: usize,
}

#[derive(Clone, Copy)]
struct Transfer {
    peer: usize,
    span: Span,
    heard_of: u128,
    matched: bool,
}

pub struct Outcome {
    pub ranks: Vec<Process>,
    /// The longest chain of transfers that had to follow one another.
    pub rounds: usize,
    shape: Reduction,
}

pub fn execute(parts: impl Iterator<Item = (Lengths, Schedule)>, shape: Reduction) -> Outcome {
    let mut ranks: Vec<_> = parts.enumerate().map(Process::new).collect();
    for rounds in 0.. {
        ranks.iter_mut().enumerate().for_each(|(rank, process)| process.advance(rank, shape));
        if ranks.iter().all(|process| process.unmatched == 0) {
            return Outcome { ranks, rounds, shape };
        }
        let delivered: usize = (0..ranks.len()).map(|rank| deliver(&mut ranks, rank)).sum();
        assert!(delivered > 0, "deadlock in round {rounds}");
    }
    unreachable!()
}

fn deliver(ranks: &mut [Process], from: usize) -> usize {
    let mut delivered = 0;
    for index in 0..ranks[from].sends.len() {
        let send = ranks[from].sends[index];
        if send.matched {
            continue;
        }
        let [sender, receiver] = ranks.get_disjoint_mut([from, send.peer]).unwrap();
        let mut receives = receiver.receives.iter_mut();
        let Some(receive) = receives.find(|it| it.peer == from && !it.matched) else { continue };
        let into = receive.span;
        assert_eq!(send.span.len, into.len, "from {from} to {}", send.peer);
        (receive.matched, sender.sends[index].matched) = (true, true);
        receiver.memory[into.buffer as usize].write(into.offset, &sender.read(send.span));
        receiver.heard_of |= send.heard_of;
        (sender.sent, receiver.received) = (sender.sent + into.len, receiver.received + into.len);
        (sender.unmatched, receiver.unmatched) = (sender.unmatched - 1, receiver.unmatched - 1);
        sender.messages += 1;
        delivered += 1;
    }
    delivered
}

impl Process {
    fn new((rank, (lengths, schedule)): (usize, (Lengths, Schedule))) -> Self {
        let initial = Term::of(if lengths.input == 0 { rank } else { usize::MAX / 2 });
        Self {
            memory: [
                Memory::new(lengths.input, Some(Term::of(rank))),
                Memory::new(lengths.output, Some(initial)),
                Memory::new(schedule.scratch_len, None),
            ],
            schedule,
            lengths,
            initial,
            sent: 0,
            received: 0,
            messages: 0,
            copied: 0,
            most_under_way: 0,
            heard_of: 1 << (rank % 128),
            next: 0,
            sends: Vec::new(),
            receives: Vec::new(),
            unmatched: 0,
        }
    }

    /// Takes steps up to the next wait that has to wait.
    fn advance(&mut self, rank: usize, shape: Reduction) {
        if self.unmatched > 0 {
            return;
        }
        self.sends.clear();
        self.receives.clear();
        while let Some(&step) = self.schedule.steps.get(self.next) {
            self.next += 1;
            let heard_of = self.heard_of;
            let transfer = |peer: u32, span| {
                assert_ne!(peer as usize, rank);
                Transfer { peer: peer as usize, span, heard_of, matched: false }
            };
            match step {
                Step::Send { to, bytes } => {
                    self.may_read(bytes);
                    self.sends.push(transfer(to, bytes));
                }
                Step::Receive { from, into } => {
                    self.may_write(into);
                    self.receives.push(transfer(from, into));
                }
                Step::Wait => {
                    assert!(self.sends.len() + self.receives.len() > 0, "a needless wait");
                    break;
                }
                Step::Copy { from, into } => {
                    assert!(from.len == into.len && !overlap(from, into), "{step:?}");
                    self.may_read(from);
                    self.write(into, &self.read(from));
                    self.copied += into.len;
                }
                Step::Reduce { left, right, into } => self.reduce(left, right, into, shape),
            }
        }
        self.unmatched = self.sends.len() + self.receives.len();
        self.most_under_way = self.most_under_way.max(self.unmatched);
    }

    fn reduce(&mut self, left: Span, right: Span, into: Span, shape: Reduction) {
        assert!(shape.commutative || into != left, "the result overwrites the left operand");
        for operand in [left, right] {
            assert!(operand.len == into.len && (operand == into || !overlap(operand, into)));
            self.may_read(operand);
        }
        let (left, right, mut result) = (self.read(left), self.read(right), Vec::new());
        let whole = |bytes: usize| bytes.is_multiple_of(shape.element);
        assert!(whole(left[0].origin) && whole(into.len), "an element is split");
        side_by_side(&left, &right, |left, right| {
            assert_eq!(left.origin, right.origin, "different elements are combined");
            result.push(Run { term: Some(left.term.unwrap().then(right.term.unwrap())), ..left });
        });
        self.write(into, &result);
    }

    fn may_read(&self, span: Span) {
        assert!(!self.receives.iter().any(|it| overlap(it.span, span)), "{span:?} is arriving");
    }

    fn may_write(&self, span: Span) {
        self.may_read(span);
        assert!(!self.sends.iter().any(|it| overlap(it.span, span)), "{span:?} is being sent");
        assert!(span.buffer != Buffer::Input, "Input is written");
    }

    fn read(&self, span: Span) -> Vec<Run> {
        let runs = self.memory[span.buffer as usize].read(span.offset, span.len);
        assert!(runs.iter().all(|run| run.term.is_some()), "{span:?} is undefined");
        runs
    }

    fn write(&mut self, span: Span, runs: &[Run]) {
        self.may_write(span);
        self.memory[span.buffer as usize].write(span.offset, runs);
    }

    pub fn output(&self) -> Vec<Run> {
        self.memory[Buffer::Output as usize].read(0, self.lengths.output)
    }
}

fn overlap(one: Span, other: Span) -> bool {
    one.buffer as u8 == other.buffer as u8
        && (one.len > 0 && one.offset < other.offset + other.len)
        && (other.len > 0 && other.offset < one.offset + one.len)
}

impl Outcome {
    /// Checks parts of a rank's Output, and that the rest of it is as it was.
    pub fn expect(&self, rank: usize, parts: impl IntoIterator<Item = Expected>) {
        let mut parts: Vec<_> = parts.into_iter().filter(|part| part.at.len > 0).collect();
        parts.sort_by_key(|part| part.at.offset);
        let process = &self.ranks[rank];
        let untouched = |start: usize, end: usize| {
            let mut origin = start;
            for run in process.memory[Buffer::Output as usize].read(start, end - start) {
                assert_eq!((run.origin, run.term), (origin, Some(process.initial)), "rank {rank}");
                origin += run.len;
            }
        };
        let mut done = 0;
        for part in parts {
            untouched(done, part.at.offset);
            done = part.at.offset + part.at.len;
            self.expect_part(rank, part);
        }
        untouched(done, process.lengths.output);
    }

    pub fn expect_part(&self, rank: usize, Expected { at, ranks, mut origin }: Expected) {
        let model = ranks.map(Term::of).reduce(Term::then).unwrap();
        for run in self.ranks[rank].memory[Buffer::Output as usize].read(at.offset, at.len) {
            let term = run.term.unwrap();
            assert_eq!((run.origin, term.members), (origin, model.members), "rank {rank}, {at:?}");
            assert!(self.shape.commutative || term.in_order == model.in_order, "out of order");
            origin += run.len;
        }
    }

    pub fn expect_same_bits(&self, ranks: Range<usize>) {
        let first = self.ranks[ranks.start].output();
        for process in &self.ranks[ranks] {
            side_by_side(&first, &process.output(), |first, other| assert_eq!(first, other));
        }
    }

    /// The greatest of some cost, over all ranks.
    pub fn most(&self, cost: impl Fn(&Process) -> usize) -> usize {
        self.ranks.iter().map(cost).max().unwrap()
    }

    /// The most bytes that any rank sent, or received.
    pub fn bytes(&self) -> usize {
        self.most(|process| process.sent.max(process.received))
    }
}
