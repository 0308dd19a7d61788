//! Reduction operations: an `MPI_Op` on an `MPI_Datatype`, as the engine runs it on packed data.

use std::sync::Arc;

use staunch_core::collective::Reduction;
use staunch_core::datatype::{TooLarge, TypeMap};
use staunch_core::memory::{Sink, Source};
use staunch_core::reduce::{Function, Kernel, Operator, Scalar};
use staunch_core::{Combine, Operation};

use crate::abi::*;
use crate::buffer::Temporary;
use crate::datatype::predefined::{self, Arithmetic, Predefined};
use crate::datatype::{self, Definition, Pinned};
use crate::error::{Error, Result};
use crate::table::Table;

pub static OPS: Table<MPI_Op, UserOp> = Table::new(MPI_ERR_OP, "operation");

/// About how much is unpacked at a time for the program's function.
const PIECE_BYTES: usize = 32 << 10;

unsafe extern "C" {
    safe static staunch_kernels: [[Option<Function>; COMPILED.len()]; 7];
}

/// The columns of `staunch_kernels`.
const COMPILED: [Operator; 6] = {
    use Operator::*;
    [Sum, Product, Min, Max, MinLoc, MaxLoc]
};

#[derive(Clone, Copy)]
pub struct UserOp {
    pub function: UserFunction,
    pub commutative: bool,
}

#[derive(Clone, Copy)]
pub enum UserFunction {
    Plain(unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_int, *mut MPI_Datatype)),
    Large(unsafe extern "C" fn(*mut c_void, *mut c_void, *mut MPI_Count, *mut MPI_Datatype)),
}

impl UserFunction {
    /// # Safety
    /// Both are the origins of `count` elements of `datatype`, which are `extent` bytes apart.
    pub unsafe fn call(
        self,
        left: *const u8,
        right: *mut u8,
        count: usize,
        datatype: MPI_Datatype,
        extent: isize,
    ) {
        let most = if let Self::Plain(_) = self { c_int::MAX as usize } else { usize::MAX };
        for first in (0..count).step_by(most) {
            let at = |origin: *mut u8| origin.wrapping_offset(first as isize * extent).cast();
            let (left, right, len) = (at(left.cast_mut()), at(right), most.min(count - first));
            // SAFETY: the caller's promise, and the program's that this is a reduction function.
            unsafe {
                match self {
                    Self::Plain(call) => call(left, right, &mut (len as _), &mut { datatype }),
                    Self::Large(call) => call(left, right, &mut (len as _), &mut { datatype }),
                }
            }
        }
    }
}

#[inline(always)]
pub fn operator(op: MPI_Op) -> Option<(Operator, &'static str)> {
    macro_rules! operators {
        ($($handle:ident $operator:ident)*) => {
            match op {
                $($handle => Some((Operator::$operator, stringify!($handle))),)*
                _ => None,
            }
        };
    }
    operators! {
        MPI_SUM Sum MPI_PROD Product MPI_MIN Min MPI_MAX Max MPI_MINLOC MinLoc MPI_MAXLOC MaxLoc
        MPI_BAND BitAnd MPI_BOR BitOr MPI_BXOR BitXor
        MPI_LAND LogicalAnd MPI_LOR LogicalOr MPI_LXOR LogicalXor
    }
}

/// A predefined operation on a named datatype, or on one that is made of only that.
#[inline]
pub fn kernel((operator, name): (Operator, &str), datatype: MPI_Datatype) -> Result<Kernel> {
    let element = match predefined::get(datatype) {
        Some(named) => Some(named),
        None => datatype::committed(datatype)?.definition.element.and_then(predefined::get),
    };
    element.and_then(|element| kernel_on(operator, element)).ok_or_else(|| {
        let on = element.map_or("a mixture of datatypes", |element| element.name);
        Error::new(MPI_ERR_OP, format_args!("{name} is not defined on {on}"))
    })
}

#[inline]
pub fn kernel_on(operator: Operator, element: &Predefined) -> Option<Kernel> {
    use Operator::*;
    match (element.arithmetic, operator) {
        (Arithmetic::Of(scalar), _)
        | (Arithmetic::Logical(scalar), LogicalAnd | LogicalOr | LogicalXor) => {
            Kernel::new(operator, scalar)
        }
        (Arithmetic::Bitwise, BitAnd | BitOr | BitXor) => Kernel::new(operator, Scalar::U8),
        (Arithmetic::Compiled(row), _) => {
            let run = staunch_kernels[row][COMPILED.iter().position(|&it| it == operator)?]?;
            // SAFETY: the row's loops are for this datatype, packed.
            Some(unsafe { Kernel::foreign(run, datatype::get(element.handle).ok()?.map().size()) })
        }
        _ => None,
    }
}

/// Names a predefined operation on a named datatype to every process, which [`numbered_kernel`]
/// then finds there.
pub fn kernel_number(op: MPI_Op, element: MPI_Datatype) -> Result<u32> {
    // The standard gives bytes only the bitwise operations, but programs accumulate with any.
    let element = if element == MPI_BYTE { MPI_UINT8_T } else { element };
    kernel(operator(op).ok_or_else(|| OPS.invalid(op))?, element)?;
    Ok((op.0 << 16 | element.0) as u32)
}

pub fn numbered_kernel(number: u32) -> Option<Kernel> {
    let (op, element) = (MPI_Op(number as usize >> 16), MPI_Datatype(number as usize & 0xffff));
    kernel_on(operator(op)?.0, predefined::get(element)?)
}

/// What reduces `bytes` of packed `datatype`, and how the engine is to divide them.
#[inline]
pub fn resolve(op: MPI_Op, datatype: MPI_Datatype, bytes: usize) -> Result<(Operation, Reduction)> {
    let (operation, element, commutative) = match operator(op) {
        Some(operator) => {
            let kernel = kernel(operator, datatype)?;
            (Operation::Kernel(kernel), kernel.element(), true)
        }
        None => {
            let UserOp { function, commutative } = *OPS.get(op)?;
            let user = User::new(function, datatype, bytes)?;
            let element = user.definition.map.size().max(1);
            (Operation::User(Arc::new(user)), element, commutative)
        }
    };
    Ok((operation, Reduction { count: bytes / element, element, commutative }))
}

/// The program's function, for one collective.
struct User {
    function: UserFunction,
    datatype: Pinned,
    definition: Arc<Definition>,
    /// Absent where packed data is already laid out as the datatype says.
    operands: Option<Operands>,
}

/// Room for two unpacked arrays.
struct Operands {
    count: usize,
    /// Where each one's memory starts, from its origin.
    start: isize,
    memory: [Temporary; 2],
}

impl User {
    fn new(function: UserFunction, datatype: MPI_Datatype, bytes: usize) -> Result<Self> {
        let definition = datatype::committed(datatype)?.definition.clone();
        let map = &definition.map;
        let is_aligned = map.true_bounds().start % map.alignment() as isize == 0;
        let is_as_packed = bytes == 0 || (map.is_contiguous(2) && is_aligned);
        let operands =
            (!is_as_packed).then(|| Operands::new(map, bytes / map.size())).transpose()?;
        Ok(Self { function, datatype: Pinned::new(datatype), definition, operands })
    }
}

impl Operands {
    fn new(map: &TypeMap, most: usize) -> Result<Self> {
        // Elements that interleave are few bytes apart, whatever they hold.
        let count = (PIECE_BYTES / map.extent().unsigned_abs().max(map.size())).clamp(1, most);
        // The function may copy whole structs, so the padding must be there too.
        let array = map.contiguous(count)?;
        let (data, lower) = (array.true_bounds(), array.lower_bound());
        let upper = lower + array.extent();
        let start = data.start.min(lower).min(upper) & -(Temporary::ALIGNMENT as isize);
        let len = data.end.max(lower).max(upper).checked_sub(start).ok_or(TooLarge::Overflow)?;
        Ok(Self { count, start, memory: [Temporary::new(len as _)?, Temporary::new(len as _)?] })
    }
}

impl Combine for User {
    fn combine(&self, left: Source<'_>, right: Sink<'_>) {
        let map = &self.definition.map;
        let Some(count) = right.len().checked_div(map.size()) else { return };
        let call = |left, right, count| {
            // SAFETY: both callers pass arrays of `count` that are laid out as the datatype says.
            unsafe { self.function.call(left, right, count, self.datatype.handle(), map.extent()) }
        };
        let Some(Operands { count: most, start, memory }) = &self.operands else {
            let back = map.true_bounds().start.wrapping_neg();
            let origins =
                (left.as_ptr().wrapping_offset(back), right.as_ptr().wrapping_offset(back));
            return call(origins.0, origins.1, count);
        };
        let origin = |memory: &Temporary| memory.bytes().as_ptr().wrapping_sub(*start as usize);
        let ([left_origin, right_origin], piece) =
            (memory.each_ref().map(origin), most * map.size());
        for at in (0..right.len()).step_by(piece) {
            let right = right.part(at, piece);
            // SAFETY: the operands have room for a piece, and a collective takes one step at a time.
            unsafe {
                map.unpack(left.part(at, piece), left_origin);
                map.unpack(right.as_source(), right_origin);
                call(left_origin, right_origin, right.len() / map.size());
                map.pack(right_origin, right);
            }
        }
    }
}
