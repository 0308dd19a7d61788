//! Buffers whose blocks each have their own place: those of the `v`, `w` and neighbourhood calls.

use staunch_core::collective::Extent;
use staunch_core::datatype::{scaled, total};
use staunch_core::memory::Sink;

use crate::abi::*;
use crate::args::{self, Number};
use crate::buffer::{Array, Bytes};
use crate::error::Result;
use crate::{datatype, level};

/// A fail-atomic collective allocates as much as its output spans, and blocks on the stack and the
/// heap span terabytes. Blocks with more bytes than this between them are packed instead.
const MOST_STAGED_GAPS: usize = 16 << 20;

/// Finds a block by its number. It reads the program's arguments only then.
pub trait Blocks: Fn(usize) -> Result<Array> {}

impl<F: Fn(usize) -> Result<Array>> Blocks for F {}

/// Blocks of one size, one after another.
pub fn equal(buf: *const c_void, count: impl Number, datatype: MPI_Datatype) -> impl Blocks {
    move |block| {
        let count = count.count("count")?;
        Array::new(buf, displacement(total(block, count)? as i64, datatype)?, count, datatype)
    }
}

/// The blocks of a `v` call.
///
/// # Safety
/// The arrays are null, or have an entry for each block that is asked for.
pub unsafe fn varying(
    buf: *const c_void,
    counts: *const impl Number,
    places: *const impl Number,
    datatype: MPI_Datatype,
) -> impl Blocks {
    move |block| {
        // SAFETY: the caller's promise.
        let (count, place) = unsafe { count_and_place(counts, places, block) }?;
        Array::new(buf, displacement(place, datatype)?, count, datatype)
    }
}

/// The blocks of a `w` call, whose displacements are in bytes.
///
/// # Safety
/// As for [`varying`].
pub unsafe fn mixed(
    buf: *const c_void,
    counts: *const impl Number,
    places: *const impl Number,
    datatypes: *const MPI_Datatype,
) -> impl Blocks {
    move |block| {
        // SAFETY: the caller's promise.
        let (count, place) = unsafe { count_and_place(counts, places, block) }?;
        // SAFETY: the caller's promise.
        let datatype =
            unsafe { args::slice(datatypes, block + 1, "the array of datatypes") }?[block];
        // Programs leave the datatypes of empty blocks unset.
        Array::new(buf, place as isize, count, if count == 0 { MPI_BYTE } else { datatype })
    }
}

unsafe fn count_and_place(
    counts: *const impl Number,
    places: *const impl Number,
    block: usize,
) -> Result<(usize, i64)> {
    // SAFETY: the caller's promise.
    unsafe {
        let count = args::slice(counts, block + 1, "the array of counts")?[block];
        let place = args::slice(places, block + 1, "the array of displacements")?[block];
        Ok((count.count("a block's count")?, place.wide()))
    }
}

fn displacement(extents: i64, datatype: MPI_Datatype) -> Result<isize> {
    Ok(scaled(extents, datatype::get(datatype)?.map().extent())?)
}

/// The bytes that the engine is to see, and where the `wanted` blocks lie in them.
///
/// # Safety
/// The blocks stay valid for as long as the bytes are used.
pub unsafe fn lay_out(
    blocks: &dyn Blocks,
    wanted: impl Iterator<Item = usize>,
) -> Result<(Bytes, Vec<Extent>)> {
    let arrays = wanted.map(blocks).collect::<Result<Vec<_>>>()?;
    if let Some(lowest) = common_start(&arrays) {
        let extent = |array: &Array| match array.len {
            0 => Extent::default(),
            len => Extent { offset: array.lowest.addr() - lowest.addr(), len },
        };
        let extents: Vec<_> = arrays.iter().map(extent).collect();
        let end = extents.iter().map(|it| it.offset.saturating_add(it.len)).max().unwrap_or(0);
        let gaps = || extents.iter().fold(end, |rest, it| rest.saturating_sub(it.len));
        if !(level::is_fail_atomic() && gaps() > MOST_STAGED_GAPS) {
            // SAFETY: the caller's promise covers the extents, and the engine touches nothing between them.
            return Ok((unsafe { Bytes::direct(lowest, end) }, extents));
        }
    }
    // SAFETY: the caller's promise.
    let (bytes, mut end) = (unsafe { Bytes::staged(&arrays) }?, 0);
    let next = |array: &Array| {
        end += array.len;
        Extent { offset: end - array.len, len: array.len }
    };
    Ok((bytes, arrays.iter().map(next).collect()))
}

/// The lowest byte of the arrays, if each is contiguous.
fn common_start(arrays: &[Array]) -> Option<*mut u8> {
    let lowest = || arrays.iter().filter(|it| it.len > 0).map(|it| it.lowest).min();
    arrays.iter().all(Array::is_contiguous).then(|| lowest().unwrap_or(Sink::EMPTY.as_ptr()))
}
