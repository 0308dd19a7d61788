//! Every kernel, in the baseline and the best instructions, against plain scalar code.

use std::cmp::Ordering;

use zerocopy::{Immutable, IntoBytes};

use super::Operator::*;
use super::*;

const OPERATORS: [Operator; 12] = [
    Sum, Product, Min, Max, BitAnd, BitOr, BitXor, LogicalAnd, LogicalOr, LogicalXor, MinLoc,
    MaxLoc,
];

fn encode<T: IntoBytes + Immutable>(value: T) -> Vec<u8> {
    value.as_bytes().to_vec()
}

/// Checks every operator on every pair of `values`, where `model` says which are defined.
fn check<T: Copy>(
    scalar: Scalar,
    values: &[T],
    encode: fn(T) -> Vec<u8>,
    model: impl Fn(Operator, T, T) -> Option<T>,
) {
    let pairs = values.iter().flat_map(|&left| values.iter().map(move |&right| (left, right)));
    let element = encode(values[0]).len();
    for operator in OPERATORS {
        let [mut left, mut right, mut expected] = [const { Vec::new() }; 3];
        // A prime count leaves a tail after the whole strides.
        for (this, that) in pairs.clone().cycle().take(151) {
            left.extend(encode(this));
            right.extend(encode(that));
            expected.extend(model(operator, this, that).into_iter().flat_map(encode));
        }
        for instructions in [Instructions::BASELINE, Instructions::best()] {
            let kernel = Choice { operator, instructions }.kernel(scalar);
            let name = format!("{operator:?} of {scalar:?} with {instructions:?}");
            assert_eq!(
                kernel.map(Kernel::element),
                (!expected.is_empty()).then_some(element),
                "{name}"
            );
            let Some(kernel) = kernel else { continue };
            for len in [0, element, left.len()] {
                check_layouts(kernel, [&left[..len], &right[..len]], &expected[..len], &name);
            }
        }
    }
}

/// Puts the result over each operand and apart from both, misaligned, and minds the bytes around.
fn check_layouts(kernel: Kernel, [left, right]: [&[u8]; 2], expected: &[u8], name: &str) {
    let len = expected.len();
    for into in 0..3 {
        let mut memory = [&[7], left, &[7], right, &[7], &vec![7; len + 1]].concat();
        let (start, mut after) = (|slot: usize| 1 + slot * (len + 1), memory.clone());
        after[start(into)..][..len].copy_from_slice(expected);
        let all = Sink::from(&mut memory[..]);
        let slot = |slot| all.part(start(slot), len);
        kernel.apply(slot(0).as_source(), slot(1).as_source(), slot(into));
        assert!(memory == after, "{name}, {len} bytes into slot {into}");
    }
}

fn logic(operator: Operator, left: bool, right: bool) -> Option<bool> {
    match operator {
        LogicalAnd => Some(left && right),
        LogicalOr => Some(left || right),
        LogicalXor => Some(left != right),
        _ => None,
    }
}

#[test]
fn integers() {
    macro_rules! integers {
        ($($scalar:ident $integer:ident)*) => {$(
            let (min, max) = ($integer::MIN, $integer::MAX);
            let values = [0, 1, 2, 93, !0, !41, min, max, max / 3, max / 2 + 1];
            check(Scalar::$scalar, &values, encode, |operator, left, right| match operator {
                Sum => Some(left.wrapping_add(right)),
                Product => Some(left.wrapping_mul(right)),
                Min => Some(left.min(right)),
                Max => Some(left.max(right)),
                BitAnd => Some(left & right),
                BitOr => Some(left | right),
                BitXor => Some(left ^ right),
                _ => logic(operator, left != 0, right != 0).map($integer::from),
            });
        )*};
    }
    integers!(I8 i8 I16 i16 I32 i32 I64 i64 I128 i128 U8 u8 U16 u16 U32 u32 U64 u64 U128 u128);
    check(Scalar::Bool, &[false, true], encode, logic);
}

#[test]
fn floats() {
    macro_rules! floats {
        ($($scalar:ident $complex:ident $float:ident)*) => {$(
            let values: [$float; _] = [0.0, -0.0, 0.1, -7.25, 3e9, $float::MIN_POSITIVE / 4.0];
            check(Scalar::$scalar, &values, encode, |operator, left, right| match operator {
                Sum => Some(left + right),
                Product => Some(left * right),
                Min => Some(std::cmp::min_by(left, right, $float::total_cmp)),
                Max => Some(std::cmp::max_by(left, right, $float::total_cmp)),
                _ => None,
            });
            let values: [[$float; 2]; _] = [[0.0, 1.0], [0.1, -0.3], [3e9, 7.7], [-2.0, 0.0]];
            check(Scalar::$complex, &values, encode, |operator, [a, b], [c, d]| match operator {
                Sum => Some([a + c, b + d]),
                Product => Some([a * c - b * d, a * d + b * c]),
                _ => None,
            });
            for (operator, instructions) in [Min, Max].into_iter().flat_map(|operator| {
                [(operator, Instructions::BASELINE), (operator, Instructions::best())]
            }) {
                let kernel = Choice { operator, instructions }.kernel(Scalar::$scalar).unwrap();
                let odd = [$float::from_bits(!0); 19];
                for other in [1.0, $float::INFINITY, -$float::INFINITY, $float::NAN].map(|it| [it; 19]) {
                    for operands in [[&odd, &other], [&other, &odd]] {
                        let operands = operands.map(IntoBytes::as_bytes);
                        check_layouts(kernel, operands, [$float::NAN; 19].as_bytes(), "NaN");
                    }
                }
            }
        )*};
    }
    floats!(F32 ComplexF32 f32 F64 ComplexF64 f64);
}

fn encode_pair<V: IntoBytes + Immutable, I: IntoBytes + Immutable>(
    (value, index): (V, I),
) -> Vec<u8> {
    [value.as_bytes(), index.as_bytes()].concat()
}

fn check_pairs<V, I>(scalar: Scalar, values: [V; 4], indices: [I; 3])
where
    V: Copy + PartialOrd + IntoBytes + Immutable,
    I: Copy + PartialOrd + IntoBytes + Immutable,
{
    let pairs: Vec<_> = values.iter().flat_map(|&value| indices.map(|at| (value, at))).collect();
    check(scalar, &pairs, encode_pair, |operator, left, right| {
        let is_number = |value: V| value.partial_cmp(&value).is_some();
        let order = match operator {
            MinLoc => left.0.partial_cmp(&right.0),
            MaxLoc => right.0.partial_cmp(&left.0),
            _ => return None,
        };
        let order = order.unwrap_or(is_number(left.0).cmp(&is_number(right.0)));
        let order = order.then(left.1.partial_cmp(&right.1).unwrap());
        Some(if order == Ordering::Greater { right } else { left })
    });
}

#[test]
fn values_with_indices() {
    let (floats, doubles) = ([-1.5, 0.0, 2.0, f32::NAN], [-1.5, 0.0, 2.0, f64::NAN]);
    let indices = [-1, 3, 70_000];
    check_pairs(Scalar::FloatInt, floats, indices);
    check_pairs(Scalar::DoubleInt, doubles, indices);
    check_pairs(Scalar::LongInt, [c_long::MIN, -1, 5, c_long::MAX], indices);
    check_pairs(Scalar::IntInt, [i32::MIN, -1, 5, i32::MAX], indices);
    check_pairs(Scalar::ShortInt, [i16::MIN, -1, 5, i16::MAX], indices);
    check_pairs(Scalar::FloatFloat, floats, [-1.0f32, 3.0, 9.0]);
    check_pairs(Scalar::DoubleDouble, doubles, [-1.0f64, 3.0, 9.0]);
}

#[test]
fn the_shortest_view_sets_the_count() {
    let kernel = Kernel::new(Sum, Scalar::U16).unwrap();
    for [left, right, into] in [[5, 8, 8], [8, 5, 8], [8, 8, 5]] {
        let mut bytes = [9; 8];
        kernel.apply([1; 8][..left].into(), [2; 8][..right].into(), (&mut bytes[..into]).into());
        assert_eq!(bytes, [3, 3, 3, 3, 9, 9, 9, 9]);
    }
}
