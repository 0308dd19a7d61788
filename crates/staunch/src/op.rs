//! How reductions combine elements.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use staunch_core::collective::Reduction;
use staunch_core::memory::{Sink, Source};
use staunch_core::reduce::{Kernel, Operator, Scalar};
use staunch_core::window::{Update, code_of};
use staunch_core::{Combine, Operation};

use crate::Element;

mod sealed {
    pub trait Primitive {
        const SCALAR: super::Scalar;
    }
}

/// A primitive integer or floating-point type.
pub trait Number: Element + sealed::Primitive {}

/// A primitive integer type.
pub trait Integer: Number {}

macro_rules! numbers {
    ($($type:ty: $scalar:expr $(, $integer:ident)?;)*) => {$(
        impl sealed::Primitive for $type {
            const SCALAR: Scalar = $scalar;
        }
        impl Number for $type {}
        $(impl $integer for $type {})?
    )*};
}

numbers! {
    i8: Scalar::I8, Integer;
    i16: Scalar::I16, Integer;
    i32: Scalar::I32, Integer;
    i64: Scalar::I64, Integer;
    i128: Scalar::I128, Integer;
    isize: if isize::BITS == 64 { Scalar::I64 } else { Scalar::I32 }, Integer;
    u8: Scalar::U8, Integer;
    u16: Scalar::U16, Integer;
    u32: Scalar::U32, Integer;
    u64: Scalar::U64, Integer;
    u128: Scalar::U128, Integer;
    usize: if usize::BITS == 64 { Scalar::U64 } else { Scalar::U32 }, Integer;
    f32: Scalar::F32;
    f64: Scalar::F64;
}

/// An associative way to combine two elements. The predefined ones use vector instructions.
///
/// ```
/// use staunch::Op;
///
/// let job = staunch::init()?;
/// let world = job.world();
/// let mut largest = [0.25_f64];
/// world.allreduce_in_place(&mut largest, Op::max())?;
///
/// // The lowest rank's entry among those with the least value.
/// let first_least = Op::custom(|low: [u64; 2], high| if high[0] < low[0] { high } else { low });
/// let mut best = [[42, world.rank() as u64]];
/// world.allreduce_in_place(&mut best, first_least)?;
/// assert_eq!(best, [[42, 0]]);
/// # Ok::<(), staunch::Error>(())
/// ```
#[derive(Clone)]
pub struct Op<T> {
    pub(crate) operation: Operation,
    pub(crate) commutative: bool,
    /// How a window applies it, unless it is custom.
    pub(crate) update: Option<Update>,
    elements: PhantomData<fn(T) -> T>,
}

impl<T: Number> Op<T> {
    /// Addition. Integers wrap.
    pub fn sum() -> Self {
        Self::predefined(Operator::Sum)
    }

    /// Multiplication. Integers wrap.
    pub fn product() -> Self {
        Self::predefined(Operator::Product)
    }

    /// The lesser value. A NaN gives NaN.
    pub fn min() -> Self {
        Self::predefined(Operator::Min)
    }

    /// The greater value. A NaN gives NaN.
    pub fn max() -> Self {
        Self::predefined(Operator::Max)
    }

    fn predefined(operator: Operator) -> Self {
        let kernel = Kernel::new(operator, T::SCALAR).expect("the trait bounds admit no other");
        let update = Some(Update::Combine(code_of(operator, T::SCALAR)));
        Self {
            operation: Operation::Kernel(kernel),
            commutative: true,
            update,
            elements: PhantomData,
        }
    }
}

impl<T: Integer> Op<T> {
    /// Bitwise AND.
    pub fn bit_and() -> Self {
        Self::predefined(Operator::BitAnd)
    }

    /// Bitwise OR.
    pub fn bit_or() -> Self {
        Self::predefined(Operator::BitOr)
    }

    /// Bitwise exclusive OR.
    pub fn bit_xor() -> Self {
        Self::predefined(Operator::BitXor)
    }
}

impl<T: Element> Op<T> {
    /// The program's own operation, whose first operand stands for the lower ranks.
    ///
    /// It runs on a thread of the program, inside a call that waits or tests. If it panics, the
    /// collective is [abandoned](crate::Error::Abandoned).
    pub fn custom(combine: impl Fn(T, T) -> T + Copy + Send + Sync + 'static) -> Self {
        let operation = Operation::User(Arc::new(Custom(combine, PhantomData)));
        Self { operation, commutative: false, update: None, elements: PhantomData }
    }

    /// The second operand. In a [`Window`](crate::Window), an atomic store or swap.
    pub fn replace() -> Self {
        Self { update: Some(Update::Replace), ..Self::custom(|_, second| second) }
    }

    /// The first operand. In a [`Window`](crate::Window), an atomic load.
    pub fn keep() -> Self {
        Self { update: Some(Update::Keep), ..Self::custom(|first, _| first) }
    }

    /// Declares that the order of the operands changes no bit of the result, which allows faster
    /// algorithms for large data.
    #[must_use]
    pub fn commutative(self) -> Self {
        Self { commutative: true, ..self }
    }

    pub(crate) fn on(&self, count: usize) -> Reduction {
        const { assert!(size_of::<T>() > 0, "there is nothing to reduce in a zero-sized type") };
        Reduction { count, element: size_of::<T>(), commutative: self.commutative }
    }
}

impl<T> fmt::Debug for Op<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Op").field("commutative", &self.commutative).finish_non_exhaustive()
    }
}

/// `F` is `Copy`, so dropping it under the engine's lock runs no code of the program's.
struct Custom<T, F>(F, PhantomData<fn(T)>);

impl<T: Element, F: Fn(T, T) -> T + Copy + Send + Sync> Combine for Custom<T, F> {
    fn combine(&self, mut lower: Source<'_>, mut higher: Sink<'_>) {
        while let Some(((left, rest), (right, _))) =
            lower.split_value::<T>().zip(higher.as_source().split_value::<T>())
        {
            higher.fill_from(self.0(left, right).as_bytes().into());
            (lower, higher) = (rest, higher.part(size_of::<T>(), usize::MAX));
        }
    }
}
