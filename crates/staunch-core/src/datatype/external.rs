//! MPI's `external32`: big-endian, with fixed sizes, and `long double` as IEEE's 128 bits.

use super::TypeMap;
use super::signature::{Encoding, Primitive, Signature, Unit};
use crate::memory::{Sink, Source};

impl TypeMap {
    /// The bytes of data in `external32`.
    pub fn external_size(&self) -> usize {
        self.signature.count * self.signature.each.external
    }

    /// Converts a packed array. An integer that is too wide keeps its low bytes.
    pub fn to_external(&self, mut native: Source<'_>, mut external: Sink<'_>) {
        self.signature.each_part(native.len() / self.size().max(1), &mut |it| {
            let bits = take(&mut native, it.native, cfg!(target_endian = "big"));
            let bits = if it.encoding == Encoding::Extended { to_quadruple(bits) } else { bits };
            put(&mut external, it.external, true, bits);
        });
    }

    /// The reverse of [`Self::to_external`].
    pub fn from_external(&self, mut external: Source<'_>, mut native: Sink<'_>) {
        self.signature.each_part(native.len() / self.size().max(1), &mut |it| {
            let bits = take(&mut external, it.external, true);
            let unused = 128 - 8 * u32::from(it.external);
            let bits = match it.encoding {
                Encoding::Signed => ((bits << unused) as i128 >> unused) as u128,
                Encoding::Plain => bits,
                Encoding::Extended => from_quadruple(bits),
            };
            put(&mut native, it.native, cfg!(target_endian = "big"), bits);
        });
    }
}

impl Signature {
    fn each_part(&self, repeats: usize, visit: &mut impl FnMut(Primitive)) {
        for _ in 0..repeats * self.count {
            match &self.unit {
                Unit::Nothing => {}
                Unit::Primitive(primitive) => (0..primitive.parts).for_each(|_| visit(*primitive)),
                Unit::List(parts) => parts.iter().for_each(|part| part.each_part(1, visit)),
            }
        }
    }
}

fn take(from: &mut Source<'_>, len: u8, is_big_endian: bool) -> u128 {
    let mut bytes = [0; 16];
    let front = &mut bytes[..len.into()];
    Sink::from(&mut *front).fill_from(*from);
    if is_big_endian {
        front.reverse();
    }
    *from = from.part(len.into(), usize::MAX);
    u128::from_le_bytes(bytes)
}

fn put(into: &mut Sink<'_>, len: u8, is_big_endian: bool, bits: u128) {
    let front = &mut bits.to_le_bytes()[..len.into()];
    if is_big_endian {
        front.reverse();
    }
    into.fill_from(Source::from(&*front));
    *into = into.part(len.into(), usize::MAX);
}

// The two formats have the same sign and exponent. The x87's spells out the integer bit, and has
// 63 bits of fraction to the other's 112.
const FRACTION: u128 = (1 << 63) - 1;
const EXTRA_BITS: u32 = 112 - 63;
const EXPONENT: u128 = 0x7fff;

fn to_quadruple(extended: u128) -> u128 {
    (extended >> 64 << 112) | ((extended & FRACTION) << EXTRA_BITS)
}

/// Rounds to the nearest, and on a tie to even. A carry runs on into the exponent, as it should.
fn from_quadruple(quadruple: u128) -> u128 {
    let (sign, magnitude) = (quadruple >> 127, quadruple << 1 >> 1);
    let kept = magnitude >> EXTRA_BITS;
    let rounded = if magnitude > EXPONENT << 112 {
        kept | (1 << 62)
    } else {
        (magnitude + (1 << (EXTRA_BITS - 1)) - 1 + (kept & 1)) >> EXTRA_BITS
    };
    let exponent = rounded >> 63;
    (sign << 79) | (exponent << 64) | (u128::from(exponent != 0) << 63) | (rounded & FRACTION)
}
