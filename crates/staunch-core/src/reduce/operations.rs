//! What each operator does to one pair of elements.

use std::ops;

use super::loops::Element;

/// An operator as a type, so that each gets a loop of its own.
pub(super) trait Operation<T> {
    fn apply(left: T, right: T) -> T;
}

macro_rules! operations {
    ($($name:ident for $class:ident: |$left:ident, $right:ident| $result:expr;)*) => {$(
        pub(super) struct $name;

        impl<T: $class> Operation<T> for $name {
            #[inline]
            fn apply($left: T, $right: T) -> T {
                $result
            }
        }
    )*};
}

operations! {
    Sum for Arithmetic: |left, right| left.sum(right);
    Product for Arithmetic: |left, right| left.product(right);
    Min for Order: |left, right| left.lesser(right);
    Max for Order: |left, right| left.greater(right);
    BitAnd for Bits: |left, right| left & right;
    BitOr for Bits: |left, right| left | right;
    BitXor for Bits: |left, right| left ^ right;
    LogicalAnd for Bits: |left, right| T::from(left.is_true() & right.is_true());
    LogicalOr for Bits: |left, right| T::from(left.is_true() | right.is_true());
    LogicalXor for Bits: |left, right| T::from(left.is_true() ^ right.is_true());
    MinLoc for Location: |left, right| left.winner(right, |this, that| this < that);
    MaxLoc for Location: |left, right| left.winner(right, |this, that| this > that);
}

pub(super) trait Arithmetic: Element {
    fn sum(self, other: Self) -> Self;
    fn product(self, other: Self) -> Self;
}

pub(super) trait Order: Element {
    fn lesser(self, other: Self) -> Self;
    fn greater(self, other: Self) -> Self;
}

pub(super) trait Bits:
    Element
    + PartialEq
    + From<bool>
    + ops::BitAnd<Output = Self>
    + ops::BitOr<Output = Self>
    + ops::BitXor<Output = Self>
{
    #[inline]
    fn is_true(self) -> bool {
        self != Self::from(false)
    }
}

pub(super) trait Location: Element {
    type Value: PartialOrd;
    fn winner(self, other: Self, beats: impl Fn(Self::Value, Self::Value) -> bool) -> Self;
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Complex<T> {
    real: T,
    imaginary: T,
}

/// A value and an index, as they lie in a message.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(super) struct Located<V, I> {
    value: V,
    index: I,
}

impl<V, I> Location for Located<V, I>
where
    V: Element + PartialOrd,
    I: Element + PartialOrd,
{
    type Value = V;

    #[inline]
    fn winner(self, other: Self, beats: impl Fn(V, V) -> bool) -> Self {
        let is_nan = |value: V| value.partial_cmp(&value).is_none();
        let wins = |this, that| beats(this, that) | (is_nan(this) & !is_nan(that));
        let (index, other_index) = (self.index, other.index);
        let loses = wins(other.value, self.value)
            | (!wins(self.value, other.value) & (other_index < index));
        if loses { other } else { self }
    }
}

macro_rules! integers {
    ($($signed:ident $unsigned:ident),*) => {$(
        integers!(@order $signed);
        integers!(@order $unsigned);

        impl Bits for $unsigned {}

        impl Arithmetic for $unsigned {
            #[inline]
            fn sum(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
            #[inline]
            fn product(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }
        }
    )*};
    (@order $integer:ident) => {
        impl Order for $integer {
            #[inline]
            fn lesser(self, other: Self) -> Self {
                self.min(other)
            }
            #[inline]
            fn greater(self, other: Self) -> Self {
                self.max(other)
            }
        }
    };
}
integers!(i8 u8, i16 u16, i32 u32, i64 u64, i128 u128);

macro_rules! floats {
    ($($float:ident)*) => {$(
        impl Arithmetic for $float {
            #[inline]
            fn sum(self, other: Self) -> Self {
                self + other
            }
            #[inline]
            fn product(self, other: Self) -> Self {
                self * other
            }
        }

        // The two choices differ only between zeros of either sign, and then their bits decide.
        impl Order for $float {
            #[inline]
            fn lesser(self, other: Self) -> Self {
                let one = if self < other { self } else { other };
                let two = if other < self { other } else { self };
                let lesser = Self::from_bits(one.to_bits() | two.to_bits());
                if self.is_nan() | other.is_nan() { Self::NAN } else { lesser }
            }
            #[inline]
            fn greater(self, other: Self) -> Self {
                let one = if self > other { self } else { other };
                let two = if other > self { other } else { self };
                let greater = Self::from_bits(one.to_bits() & two.to_bits());
                if self.is_nan() | other.is_nan() { Self::NAN } else { greater }
            }
        }

        impl Arithmetic for Complex<$float> {
            #[inline]
            fn sum(self, other: Self) -> Self {
                Self { real: self.real + other.real, imaginary: self.imaginary + other.imaginary }
            }
            #[inline]
            fn product(self, other: Self) -> Self {
                Self {
                    real: self.real * other.real - self.imaginary * other.imaginary,
                    imaginary: self.real * other.imaginary + self.imaginary * other.real,
                }
            }
        }
    )*};
}
floats!(f32 f64);
