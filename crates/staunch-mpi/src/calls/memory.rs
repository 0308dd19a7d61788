//! Memory that the rails move with the fewest copies.

use std::collections::BTreeMap;

use staunch_runtime::Allocation;

use crate::abi::*;
use crate::args::Out;
use crate::error::{Error, Result, ensure};
use crate::locked::Locked;
use crate::{info, process};

const ALIGNMENT: &str = "mpi_minimum_memory_alignment";

/// By the address that the program was given.
static ALLOCATIONS: Locked<BTreeMap<usize, Allocation>> = Locked::new(BTreeMap::new());

pub(super) fn alignment(info: MPI_Info) -> Result<usize> {
    let Some(text) = info::hint(info, ALIGNMENT)? else { return Ok(1) };
    let text = String::from_utf8_lossy(&text);
    text.trim().parse().ok().filter(|&it| usize::is_power_of_two(it)).ok_or_else(|| {
        Error::new(MPI_ERR_INFO_VALUE, format_args!("{ALIGNMENT} is `{text}`, not a power of two"))
    })
}

pub unsafe fn alloc_mem(size: MPI_Aint, info: MPI_Info, baseptr: *mut c_void) -> Result {
    let runtime = process::running()?.runtime;
    // SAFETY: the program's pointer.
    let base = unsafe { Out::new(baseptr.cast::<*const u8>(), "baseptr") }?;
    ensure!(size >= 0, MPI_ERR_ARG, "size is negative: {size}");
    let alignment = alignment(info)?;
    // Allocations start on a page.
    let slack = if alignment > rustix::param::page_size() { alignment } else { 0 };
    let allocation =
        runtime.allocate(size as usize + slack).map_err(|it| Error::new(MPI_ERR_NO_MEM, it))?;
    let start =
        allocation.sink().as_source().as_ptr().map_addr(|it| it.next_multiple_of(alignment));
    ALLOCATIONS.lock().insert(start.addr(), allocation);
    base.set(start);
    Ok(())
}

/// Like `free`, it accepts a null pointer.
pub fn free_mem(base: *mut c_void) -> Result {
    let runtime = process::running()?.runtime;
    let allocation = ALLOCATIONS.lock().remove(&base.addr());
    let is_known = allocation.is_some() || base.is_null();
    ensure!(is_known, MPI_ERR_BASE, "{base:p} is not from MPI_Alloc_mem, or has been freed");
    allocation.into_iter().for_each(|allocation| runtime.free(allocation));
    Ok(())
}
