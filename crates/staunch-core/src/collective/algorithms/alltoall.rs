//! Alltoall, and exchanges among neighbours.

use super::{powers_of_two, windowed};
use crate::Rank;
use crate::collective::Extent;
use crate::collective::builder::Builder;
use crate::collective::check::of_rank;
use crate::collective::schedule::{Buffer, Span};
use crate::collective::thresholds::{FORWARDED_BLOCK_BYTES, WINDOW, WINDOW_SCRATCH_BYTES};

/// Exchanges equal blocks. They may be `sent` from where they are `received`.
pub fn alltoall(
    builder: &mut Builder,
    sent: impl Fn(usize) -> Span,
    received: impl Fn(usize) -> Span,
) {
    let len = received(0).len;
    if len <= FORWARDED_BLOCK_BYTES && builder.size > WINDOW + 1 {
        bruck(builder, len, sent, received);
    } else if sent(0) == received(0) {
        swap(builder, received);
    } else {
        pairwise(builder, sent, received);
    }
}

/// Each rank sends to those ahead of it as it receives from those behind, so none is swamped.
pub fn pairwise(
    builder: &mut Builder,
    sent: impl Fn(usize) -> Span,
    received: impl Fn(usize) -> Span,
) {
    windowed(builder, 1..builder.size, |builder, distance| {
        let (to, from) = (builder.ahead(distance), builder.behind(distance));
        builder.send(to, sent(to));
        builder.receive(from, received(from));
    });
    builder.copy(sent(builder.rank), received(builder.rank));
    builder.wait();
}

/// Swaps each block with its peer's, through scratch. Two ranks meet at the turn that is the sum of
/// their numbers. All take turns in one order, so each may end its rounds where it likes.
pub fn swap(builder: &mut Builder, block: impl Fn(usize) -> Span) {
    let Builder { rank, size, .. } = *builder;
    let by_turn = (0..size).map(|turn| (turn + size - rank) % size);
    let mut peers = by_turn.filter(|&peer| peer != rank).peekable();
    while peers.peek().is_some() {
        builder.phase(|builder| {
            let (mut round, mut set_aside) = (Vec::new(), 0);
            while round.len() < WINDOW
                && set_aside < WINDOW_SCRATCH_BYTES
                && let Some(peer) = peers.next()
            {
                let outgoing = builder.scratch(block(peer).len);
                builder.copy(block(peer), outgoing);
                set_aside += outgoing.len;
                round.push((peer, outgoing));
            }
            for (peer, outgoing) in round {
                builder.send(peer, outgoing);
                builder.receive(peer, block(peer));
            }
        });
    }
}

/// Bruck's algorithm: a block takes one hop for each bit set in the distance that it has to go.
/// Blocks stay where they arrive until their next hop, which saves unpacking them.
fn bruck(
    builder: &mut Builder,
    len: usize,
    sent: impl Fn(usize) -> Span,
    received: impl Fn(usize) -> Span,
) {
    let size = builder.size;
    let mut by_distance: Vec<_> = (0..size).map(|distance| sent(builder.ahead(distance))).collect();
    let packed = builder.scratch(size / 2 * len);
    for hop in powers_of_two(size) {
        let moving = (0..size).filter(|distance| distance & hop != 0);
        let arrived = builder.scratch(moving.clone().count() * len);
        for (slot, distance) in moving.enumerate() {
            let bytes = slot * len..(slot + 1) * len;
            builder.copy(by_distance[distance], packed.part(bytes.clone()));
            by_distance[distance] = arrived.part(bytes);
        }
        builder.send(builder.ahead(hop), packed.part(0..arrived.len));
        builder.receive(builder.behind(hop), arrived);
        builder.wait();
    }
    for (distance, block) in by_distance.into_iter().enumerate() {
        builder.copy(block, received(builder.behind(distance)));
    }
}

/// Starts everything at once: no rank knows the others' lists, so any window could deadlock.
pub fn neighbours(builder: &mut Builder, sends: &[(Rank, Extent)], receives: &[(Rank, Extent)]) {
    let rank = builder.rank as Rank;
    for &(to, extent) in sends.iter().filter(|send| send.0 != rank) {
        builder.send(to as usize, Span::at(Buffer::Input, extent));
    }
    for &(from, extent) in receives.iter().filter(|receive| receive.0 != rank) {
        builder.receive(from as usize, Span::at(Buffer::Output, extent));
    }
    for (from, into) in of_rank(sends, rank).zip(of_rank(receives, rank)) {
        builder.copy(Span::at(Buffer::Input, from), Span::at(Buffer::Output, into));
    }
    builder.wait();
}
