//! A reduction in rank order, across hosts whose ranks interleave.
//!
//! Only a stretch of consecutive ranks can be combined within a host. The stretches then meet in a
//! binomial tree, in which each leader acts for all of its host's.

use std::collections::BTreeMap;

use super::hierarchy::Levels;
use super::{powers_of_two, windowed};
use crate::collective::Reduction;
use crate::collective::builder::Builder;
use crate::collective::schedule::Span;

/// What a leader has combined so far, in scratch, by the number of its first stretch.
type Held = BTreeMap<usize, Span>;

/// Only the root has a `result`, which may be its operand.
pub fn reduce(
    builder: &mut Builder,
    levels: &Levels,
    operand: Span,
    result: Option<Span>,
    shape: Reduction,
) {
    let mut held = collect(builder, levels, operand, shape);
    let stretches = &levels.placement.stretches;
    let leader = |stretch: usize| levels.leader_of(&stretches[stretch]);
    for distance in powers_of_two(stretches.len()) {
        climb(builder, &mut held, distance, stretches.len(), leader);
    }
    match (held.get(&0), result) {
        (Some(&total), Some(result)) => builder.copy(total, result),
        (Some(&total), None) => builder.send(levels.root, total),
        (None, Some(result)) => builder.receive(leader(0), result),
        (None, None) => {}
    }
    builder.wait();
}

/// Combines each of this host's stretches, and brings them to its leader.
fn collect(builder: &mut Builder, levels: &Levels, operand: Span, shape: Reduction) -> Held {
    let (rank, stretches) = (builder.rank, &levels.placement.stretches);
    let number = |rank: usize| stretches.partition_point(|stretch| stretch.end <= rank);
    let own = stretches[number(rank)].clone();
    let leader = levels.leader_of(&own);
    let speaker = if own.contains(&leader) { leader } else { own.start };
    let value = if own.len() == 1 && rank != leader {
        operand
    } else {
        builder.scratch(if rank == speaker { operand.len } else { 0 })
    };
    builder.among(own.clone(), |builder| {
        builder.phase(|builder| {
            super::reduce::reduce(builder, speaker - own.start, operand, value, shape);
        });
    });
    if rank != leader {
        if rank == speaker {
            builder.send(leader, value);
        }
        return Held::new();
    }
    let mut held = Held::from([(number(rank), value)]);
    let others = levels.placement.hosts[levels.host].iter().map(|&other| other as usize);
    let speakers = others.filter(|&it| !own.contains(&it) && stretches[number(it)].start == it);
    windowed(builder, speakers, |builder, speaker| {
        let into = builder.scratch(operand.len);
        builder.receive(speaker, into);
        held.insert(number(speaker), into);
    });
    builder.wait();
    held
}

/// One level of the tree, in which the odd multiples of `distance` join the even ones below them.
/// Both ends take their pairs in ascending order, so the messages pair up.
fn climb(
    builder: &mut Builder,
    held: &mut Held,
    distance: usize,
    stretches: usize,
    leader: impl Fn(usize) -> usize,
) {
    let (lower, higher): (Held, Held) = held.iter().partition(|(at, _)| *at & distance == 0);
    for (at, &value) in &higher {
        if !lower.contains_key(&(at - distance)) {
            builder.send(leader(at - distance), value);
        }
    }
    let mut pairs = Vec::new();
    *held = lower.clone();
    for (at, left) in lower.into_iter().filter(|(at, _)| at + distance < stretches) {
        let right = higher.get(&(at + distance)).copied().unwrap_or_else(|| {
            let into = builder.scratch(left.len);
            builder.receive(leader(at + distance), into);
            into
        });
        pairs.push((left, right));
        held.insert(at, right);
    }
    builder.wait();
    pairs.into_iter().for_each(|(left, right)| builder.reduce(left, right, right));
}
