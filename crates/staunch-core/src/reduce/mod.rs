//! MPI's predefined reductions, as vectorised loops.

mod loops;
mod operations;
#[cfg(test)]
mod tests;

use std::ffi::c_long;

use zerocopy::TryFromBytes;

use self::loops::{Instructions, Loop};
use self::operations::{self as op, Complex, Located, Operation};
use crate::memory::{Sink, Source};

/// A predefined way to combine two values. Every one commutes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, TryFromBytes)]
#[repr(u8)]
#[non_exhaustive]
pub enum Operator {
    /// Addition. Integers wrap.
    Sum,
    /// Multiplication. Integers wrap.
    Product,
    /// The lesser value. A NaN gives NaN, and `-0.0` is less than `0.0`.
    Min,
    /// The greater value. A NaN gives NaN, and `0.0` is greater than `-0.0`.
    Max,
    /// Bitwise AND.
    BitAnd,
    /// Bitwise OR.
    BitOr,
    /// Bitwise exclusive OR.
    BitXor,
    /// 1 if neither value is zero, else 0.
    LogicalAnd,
    /// 0 if both values are zero, else 1.
    LogicalOr,
    /// 1 if exactly one value is zero, else 0.
    LogicalXor,
    /// The pair with the lesser value, or on a tie the lesser index. A NaN beats any number.
    MinLoc,
    /// The pair with the greater value, or on a tie the lesser index. A NaN beats any number.
    MaxLoc,
}

/// The type of a reduction's elements. A pair is a value and then an index, with no padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, TryFromBytes)]
#[repr(u8)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the numbers are Rust's types of the same names")]
pub enum Scalar {
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    U128,
    F32,
    F64,
    /// C's `bool`.
    Bool,
    /// Two `f32`: the real part, then the imaginary.
    ComplexF32,
    /// Two `f64`: the real part, then the imaginary.
    ComplexF64,
    /// `MPI_FLOAT_INT`.
    FloatInt,
    /// `MPI_DOUBLE_INT`.
    DoubleInt,
    /// `MPI_LONG_INT`.
    LongInt,
    /// `MPI_2INT`.
    IntInt,
    /// `MPI_SHORT_INT`.
    ShortInt,
    /// `MPI_2REAL`.
    FloatFloat,
    /// `MPI_2DOUBLE_PRECISION`.
    DoubleDouble,
}

/// A kernel's loop. It takes `left`, `right`, `into`, and the bytes in each.
pub type Function = unsafe extern "C" fn(*const u8, *const u8, *mut u8, usize);

/// One operator on one type of element, in the best instructions that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    run: Loop,
    element: usize,
}

impl Kernel {
    /// `None` where MPI does not define `operator` on `scalar`.
    pub fn new(operator: Operator, scalar: Scalar) -> Option<Self> {
        Choice { operator, instructions: Instructions::best() }.kernel(scalar)
    }

    /// A loop from elsewhere, for a type that Rust lacks.
    ///
    /// # Safety
    /// `run` does what [`Self::apply`] says, with elements of `element` bytes, and touches no more.
    pub const unsafe fn foreign(run: Function, element: usize) -> Self {
        Self { run: Loop(run), element }
    }

    /// The bytes from one element to the next.
    #[inline]
    pub const fn element(self) -> usize {
        self.element
    }

    /// `into = left ∘ right`, for as many whole elements as all three hold, at any alignment.
    ///
    /// `into` may be exactly either operand. Any other overlap leaves unspecified values in it.
    #[inline]
    pub fn apply(self, left: Source<'_>, right: Source<'_>, into: Sink<'_>) {
        self.run.apply(left, right, into);
    }
}

/// MPI's table of which operators apply to which types.
#[derive(Clone, Copy)]
struct Choice {
    operator: Operator,
    instructions: Instructions,
}

impl Choice {
    fn kernel(self, scalar: Scalar) -> Option<Kernel> {
        // Only order depends on the sign, so signed integers share the other loops.
        match scalar {
            Scalar::I8 => self.order::<i8>().or_else(|| self.integer::<u8>()),
            Scalar::I16 => self.order::<i16>().or_else(|| self.integer::<u16>()),
            Scalar::I32 => self.order::<i32>().or_else(|| self.integer::<u32>()),
            Scalar::I64 => self.order::<i64>().or_else(|| self.integer::<u64>()),
            Scalar::I128 => self.order::<i128>().or_else(|| self.integer::<u128>()),
            Scalar::U8 => self.order::<u8>().or_else(|| self.integer::<u8>()),
            Scalar::U16 => self.order::<u16>().or_else(|| self.integer::<u16>()),
            Scalar::U32 => self.order::<u32>().or_else(|| self.integer::<u32>()),
            Scalar::U64 => self.order::<u64>().or_else(|| self.integer::<u64>()),
            Scalar::U128 => self.order::<u128>().or_else(|| self.integer::<u128>()),
            Scalar::F32 => self.order::<f32>().or_else(|| self.arithmetic::<f32>()),
            Scalar::F64 => self.order::<f64>().or_else(|| self.arithmetic::<f64>()),
            Scalar::Bool => self.logic::<u8>(),
            Scalar::ComplexF32 => self.arithmetic::<Complex<f32>>(),
            Scalar::ComplexF64 => self.arithmetic::<Complex<f64>>(),
            Scalar::FloatInt => self.location::<Located<f32, i32>>(),
            Scalar::DoubleInt => self.location::<Located<f64, i32>>(),
            Scalar::LongInt => self.location::<Located<c_long, i32>>(),
            Scalar::IntInt => self.location::<Located<i32, i32>>(),
            Scalar::ShortInt => self.location::<Located<i16, i32>>(),
            Scalar::FloatFloat => self.location::<Located<f32, f32>>(),
            Scalar::DoubleDouble => self.location::<Located<f64, f64>>(),
        }
    }

    fn integer<T: op::Arithmetic + op::Bits>(self) -> Option<Kernel> {
        match self.operator {
            Operator::BitAnd => self.pick::<T, op::BitAnd>(),
            Operator::BitOr => self.pick::<T, op::BitOr>(),
            Operator::BitXor => self.pick::<T, op::BitXor>(),
            _ => self.arithmetic::<T>().or_else(|| self.logic::<T>()),
        }
    }

    fn arithmetic<T: op::Arithmetic>(self) -> Option<Kernel> {
        match self.operator {
            Operator::Sum => self.pick::<T, op::Sum>(),
            Operator::Product => self.pick::<T, op::Product>(),
            _ => None,
        }
    }

    fn order<T: op::Order>(self) -> Option<Kernel> {
        match self.operator {
            Operator::Min => self.pick::<T, op::Min>(),
            Operator::Max => self.pick::<T, op::Max>(),
            _ => None,
        }
    }

    fn logic<T: op::Bits>(self) -> Option<Kernel> {
        match self.operator {
            Operator::LogicalAnd => self.pick::<T, op::LogicalAnd>(),
            Operator::LogicalOr => self.pick::<T, op::LogicalOr>(),
            Operator::LogicalXor => self.pick::<T, op::LogicalXor>(),
            _ => None,
        }
    }

    fn location<T: op::Location>(self) -> Option<Kernel> {
        match self.operator {
            Operator::MinLoc => self.pick::<T, op::MinLoc>(),
            Operator::MaxLoc => self.pick::<T, op::MaxLoc>(),
            _ => None,
        }
    }

    fn pick<T: loops::Element, O: Operation<T>>(self) -> Option<Kernel> {
        Some(Kernel { run: Loop::new::<T, O>(self.instructions), element: size_of::<T>() })
    }
}
