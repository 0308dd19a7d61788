//! Inclusive and exclusive scans.

use super::fold::{Fold, Side};
use super::powers_of_two;
use crate::collective::Reduction;
use crate::collective::blocks::Blocks;
use crate::collective::builder::Builder;
use crate::collective::schedule::Span;
use crate::collective::thresholds::{SEGMENT_BLOCK_BYTES, bears_linear_rounds};

/// `operand` may be `result`.
pub fn scan(builder: &mut Builder, operand: Span, result: Span, shape: Reduction, inclusive: bool) {
    if bears_linear_rounds(operand.len, shape.count, builder.size) {
        pipeline(builder, operand, result, shape, inclusive);
    } else if inclusive {
        doubling(builder, operand, result, shape.commutative);
    } else {
        // An exclusive scan is an inclusive one of the operands moved up by a rank.
        let Builder { rank, size, .. } = *builder;
        let passes_on = rank + 1 < size;
        let in_use = rank > 0 && passes_on && operand == result;
        let moved = if in_use { builder.scratch(result.len) } else { result };
        if passes_on {
            builder.send(rank + 1, operand);
        }
        if rank > 0 {
            builder.receive(rank - 1, moved);
        }
        builder.wait();
        builder.among(1..size, |builder| doubling(builder, moved, result, shape.commutative));
    }
}

fn doubling(builder: &mut Builder, operand: Span, result: Span, commutative: bool) {
    let Builder { rank, size, .. } = *builder;
    let mut fold = Fold::new(operand, result, commutative);
    for distance in powers_of_two(size) {
        if rank + distance < size {
            builder.send(rank + distance, fold.value);
        }
        if rank >= distance {
            fold.take(builder, rank - distance, Side::Lower);
        }
    }
    fold.finish(builder);
    builder.wait();
}

/// Segments flow up the chain of ranks: each round passes one on while the next comes in. With at
/// least two for each rank, filling the chain adds at most half to the time.
fn pipeline(builder: &mut Builder, operand: Span, result: Span, shape: Reduction, inclusive: bool) {
    let Builder { rank, size, .. } = *builder;
    let count = (operand.len / SEGMENT_BLOCK_BYTES).max(2 * size).min(shape.count);
    let segments = Blocks::sharing(shape.count, shape.element, count);
    let (first, last) = (rank == 0, rank + 1 == size);
    let lands_in_result = match inclusive {
        true => operand != result && shape.commutative,
        false => operand != result || last,
    };
    let longest = segments.block(0).len();
    let landing = builder.scratch(if first || lands_in_result { 0 } else { longest });
    let carry = builder.scratch(if first || last || inclusive { 0 } else { longest });
    for bytes in (0..count).map(|index| segments.block(index)) {
        let (own, result) = (operand.part(bytes.clone()), result.part(bytes));
        let mut onward = own;
        if first {
            builder.wait();
        } else {
            let prefix = if lands_in_result { result } else { landing.part(0..own.len) };
            builder.receive(rank - 1, prefix);
            builder.wait();
            if inclusive || !last {
                onward = if inclusive { result } else { carry.part(0..own.len) };
                builder.reduce(prefix, own, onward);
            }
            if !inclusive {
                builder.copy(prefix, result);
            }
        }
        if !last {
            builder.send(rank + 1, onward);
        }
        if first && inclusive {
            builder.copy(own, result);
        }
    }
    builder.wait();
}
