//! The rounds in which every rank's block reaches every other rank exactly once.
//!
//! Each round about doubles the run of blocks that a rank holds, so there are ⌈log₂ size⌉ at any
//! size. An allgather takes them forwards. A reduce-scatter takes them backwards, with each message
//! going the other way.

use std::ops::Range;

use crate::collective::builder::Builder;

/// One round of an allgather. Block numbers past the last rank wrap round.
pub struct Round {
    pub to: usize,
    pub sent: Range<usize>,
    pub from: usize,
    pub received: Range<usize>,
}

pub fn rounds(
    &Builder { rank, size, .. }: &Builder,
) -> impl DoubleEndedIterator<Item = Round> + use<> {
    let count = size.next_power_of_two().ilog2();
    let held_after = move |rounds: u32| size.div_ceil(1 << (count - rounds));
    (0..count).map(move |round| {
        let held = held_after(round);
        if size.is_power_of_two() {
            // Aligned runs never wrap, so each is one message.
            let peer = rank ^ held;
            let run = |rank: usize| rank / held * held..(rank / held + 1) * held;
            Round { to: peer, sent: run(rank), from: peer, received: run(peer) }
        } else {
            let (gained, from) = (held_after(round + 1) - held, (rank + held) % size);
            let to = (rank + size - held) % size;
            Round { to, sent: rank..rank + gained, from, received: from..from + gained }
        }
    })
}
