//! The table of named datatypes.

use std::ffi::{c_long, c_short};

use staunch_core::datatype::{Encoding, Primitive, TypeMap};
use staunch_core::reduce::Scalar;

use crate::abi::*;

pub struct Predefined {
    pub handle: MPI_Datatype,
    pub name: &'static str,
    pub form: Form,
    pub arithmetic: Arithmetic,
}

#[derive(Clone, Copy)]
pub enum Form {
    Basic(Primitive),
    /// A C struct of a value and an index.
    Pair(MPI_Datatype, MPI_Datatype),
}

/// Which predefined operations apply, and what runs them.
#[derive(Clone, Copy, PartialEq)]
pub enum Arithmetic {
    None,
    /// All that the engine has for this scalar.
    Of(Scalar),
    Logical(Scalar),
    Bitwise,
    /// Rust has no such type. The number is a row of the table in `kernels.c`.
    Compiled(usize),
}

const LONG: u8 = size_of::<c_long>() as u8;
const AINT: u8 = size_of::<MPI_Aint>() as u8;
const _: () = assert!(LONG == 8 && AINT == 8 && size_of::<c_short>() == 2, "the table is for LP64");
/// Other 64-bit Linux targets have IEEE's 128 bits.
const LONG_DOUBLE: Encoding = if cfg!(target_arch = "x86_64") { Extended } else { Plain };

const fn number(encoding: Encoding, native: u8, external: u8) -> Form {
    Form::Basic(Primitive { encoding, parts: 1, native, external })
}

const fn plain(bytes: u8) -> Form {
    number(Plain, bytes, bytes)
}

const fn complex(encoding: Encoding, bytes: u8) -> Form {
    Form::Basic(Primitive { encoding, parts: 2, native: bytes, external: bytes })
}

use Arithmetic::{Bitwise, Compiled, Logical, Of};
use Encoding::{Extended, Plain, Signed};
use Form::Pair;
use Scalar::*;

macro_rules! table {
    ($($($handle:ident)|+ => $form:expr, $arithmetic:expr;)*) => {
        &[$($(Predefined {
            handle: $handle,
            name: stringify!($handle),
            form: $form,
            arithmetic: $arithmetic,
        },)+)*]
    };
}

/// Fortran's types have the sizes that its compilers give them by default.
pub const ALL: &[Predefined] = table! {
    MPI_PACKED | MPI_CHARACTER => plain(1), Arithmetic::None;
    MPI_BYTE => plain(1), Bitwise;
    MPI_WCHAR => number(Plain, 4, 2), Arithmetic::None;
    // The standard does not reduce this one, but programs do.
    MPI_CHAR => plain(1), Of(if c_char::MIN == 0 { U8 } else { I8 });

    MPI_SIGNED_CHAR | MPI_INT8_T | MPI_INTEGER1 => plain(1), Of(I8);
    MPI_SHORT | MPI_INT16_T | MPI_INTEGER2 => plain(2), Of(I16);
    MPI_INT | MPI_INT32_T | MPI_INTEGER | MPI_INTEGER4 => plain(4), Of(I32);
    MPI_LONG => number(Signed, LONG, 4), Of(I64);
    MPI_LONG_LONG | MPI_INT64_T | MPI_INTEGER8 | MPI_COUNT | MPI_OFFSET => plain(8), Of(I64);
    MPI_AINT => plain(AINT), Of(I64);
    MPI_INTEGER16 => plain(16), Of(I128);
    MPI_UNSIGNED_CHAR | MPI_UINT8_T => plain(1), Of(U8);
    MPI_UNSIGNED_SHORT | MPI_UINT16_T => plain(2), Of(U16);
    MPI_UNSIGNED | MPI_UINT32_T => plain(4), Of(U32);
    MPI_UNSIGNED_LONG => number(Plain, LONG, 4), Of(U64);
    MPI_UNSIGNED_LONG_LONG | MPI_UINT64_T => plain(8), Of(U64);

    MPI_C_BOOL | MPI_CXX_BOOL | MPI_LOGICAL1 => plain(1), Logical(U8);
    MPI_LOGICAL2 => plain(2), Logical(U16);
    MPI_LOGICAL | MPI_LOGICAL4 => plain(4), Logical(U32);
    MPI_LOGICAL8 => plain(8), Logical(U64);
    MPI_LOGICAL16 => plain(16), Logical(U128);

    MPI_FLOAT | MPI_REAL | MPI_REAL4 => plain(4), Of(F32);
    MPI_DOUBLE | MPI_DOUBLE_PRECISION | MPI_REAL8 => plain(8), Of(F64);
    MPI_C_FLOAT_COMPLEX | MPI_CXX_FLOAT_COMPLEX => complex(Plain, 4), Of(ComplexF32);
    MPI_COMPLEX | MPI_COMPLEX8 => complex(Plain, 4), Of(ComplexF32);
    MPI_C_DOUBLE_COMPLEX | MPI_CXX_DOUBLE_COMPLEX => complex(Plain, 8), Of(ComplexF64);
    MPI_DOUBLE_COMPLEX | MPI_COMPLEX16 => complex(Plain, 8), Of(ComplexF64);

    MPI_LONG_DOUBLE => number(LONG_DOUBLE, 16, 16), Compiled(0);
    MPI_C_LONG_DOUBLE_COMPLEX | MPI_CXX_LONG_DOUBLE_COMPLEX => complex(LONG_DOUBLE, 16), Compiled(1);
    MPI_LONG_DOUBLE_INT => Pair(MPI_LONG_DOUBLE, MPI_INT), Compiled(2);
    MPI_REAL2 => plain(2), Compiled(3);
    MPI_COMPLEX4 => complex(Plain, 2), Compiled(4);
    MPI_REAL16 => plain(16), Compiled(5);
    MPI_COMPLEX32 => complex(Plain, 16), Compiled(6);

    MPI_FLOAT_INT => Pair(MPI_FLOAT, MPI_INT), Of(FloatInt);
    MPI_DOUBLE_INT => Pair(MPI_DOUBLE, MPI_INT), Of(DoubleInt);
    MPI_LONG_INT => Pair(MPI_LONG, MPI_INT), Of(LongInt);
    MPI_2INT => Pair(MPI_INT, MPI_INT), Of(IntInt);
    MPI_SHORT_INT => Pair(MPI_SHORT, MPI_INT), Of(ShortInt);
    MPI_2REAL => Pair(MPI_REAL, MPI_REAL), Of(FloatFloat);
    MPI_2DOUBLE_PRECISION => Pair(MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION), Of(DoubleDouble);
    MPI_2INTEGER => Pair(MPI_INTEGER, MPI_INTEGER), Of(IntInt);
};

/// For each of the handles that the ABI keeps for datatypes, its place in `ALL`, or one beyond.
static PLACES: [u8; 256] = {
    let (mut places, mut index) = ([u8::MAX; 256], 0);
    while index < ALL.len() {
        places[ALL[index].handle.0 - MPI_DATATYPE_NULL.0] = index as u8;
        index += 1;
    }
    places
};

#[inline(always)]
pub fn place(handle: MPI_Datatype) -> Option<usize> {
    let place = usize::from(*PLACES.get(handle.0.wrapping_sub(MPI_DATATYPE_NULL.0))?);
    (place < ALL.len()).then_some(place)
}

#[inline(always)]
pub fn get(handle: MPI_Datatype) -> Option<&'static Predefined> {
    place(handle).map(|place| &ALL[place])
}

/// As `PLACES`, with the size of each basic datatype, and 0 for the others.
static BASIC_SIZES: [u8; 256] = {
    let (mut sizes, mut index) = ([0; 256], 0);
    while index < ALL.len() {
        if let Form::Basic(Primitive { parts, native, .. }) = ALL[index].form {
            sizes[ALL[index].handle.0 - MPI_DATATYPE_NULL.0] = parts * native;
        }
        index += 1;
    }
    sizes
};

/// The size of a basic datatype, whose arrays are always contiguous.
#[inline(always)]
pub fn basic_size(handle: MPI_Datatype) -> Option<usize> {
    let size = *BASIC_SIZES.get(handle.0.wrapping_sub(MPI_DATATYPE_NULL.0))?;
    (size > 0).then_some(size.into())
}

impl Predefined {
    pub fn map(&self) -> TypeMap {
        match self.form {
            Form::Basic(primitive) => TypeMap::primitive(primitive, primitive.native.into()),
            Pair(value, index) => {
                let [value, index] = [value, index].map(|it| get(it).expect("it is listed").map());
                let offset = value.size().next_multiple_of(index.alignment()) as isize;
                TypeMap::joined([Ok(value), index.shifted(offset)]).expect("a pair is small")
            }
        }
    }
}
