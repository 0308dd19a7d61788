//! The buffers of buffered sends: the process's, and each communicator's.

use crate::abi::*;
use crate::args::{Number, Out};
use crate::buffered::{self, Lent, PROCESS_WIDE};
use crate::error::{Result, ensure};
use crate::request::{State, with_store};
use crate::{comm, process};

fn attach(owner: MPI_Comm, buffer: *mut c_void, size: impl Number) -> Result {
    let size = if buffer == MPI_BUFFER_AUTOMATIC { 0 } else { size.wide() };
    ensure!(size >= 0, MPI_ERR_ARG, "size is negative: {size}");
    ensure!(!buffer.is_null() || size == 0, MPI_ERR_BUFFER, "the buffer is a null pointer");
    let lent = Lent { address: buffer.expose_provenance(), size: size as usize };
    with_store(&mut *process::enter()?, |_, store| store.buffers.attach(owner, lent))
}

/// With no buffer it gives a null pointer and a size of 0, so that a library can save and restore.
unsafe fn detach<N: Number>(owner: MPI_Comm, buffer_addr: *mut c_void, size: *mut N) -> Result {
    // SAFETY: the program's pointers.
    let (address, size) =
        unsafe { (Out::new(buffer_addr.cast(), "buffer_addr")?, Out::new(size, "size")?) };
    let mut turn = process::enter()?;
    buffered::flush(&mut turn, owner);
    let lent = with_store(&mut turn, |_, store| store.buffers.detach(owner)).unwrap_or_default();
    address.set(std::ptr::with_exposed_provenance_mut::<c_void>(lent.address));
    size.set(N::or_undefined(lent.size as i64));
    Ok(())
}

fn flush(owner: MPI_Comm) -> Result {
    process::enter().map(|mut turn| buffered::flush(&mut turn, owner))
}

unsafe fn start_flush(owner: MPI_Comm, request: *mut MPI_Request) -> Result {
    // SAFETY: the program's pointer.
    let request = unsafe { Out::new(request, "request") }?;
    with_store(&mut *process::enter()?, |_, store| {
        let state = State::Flushing(store.buffers.mark(owner));
        store.issue(owner, || Ok(state)).map(|handle| request.set(handle))
    })
}

pub fn buffer_attach(buffer: *mut c_void, size: impl Number) -> Result {
    attach(PROCESS_WIDE, buffer, size)
}

pub unsafe fn buffer_detach(buffer_addr: *mut c_void, size: *mut impl Number) -> Result {
    // SAFETY: the program's pointers.
    unsafe { detach(PROCESS_WIDE, buffer_addr, size) }
}

pub fn buffer_flush() -> Result {
    flush(PROCESS_WIDE)
}

pub unsafe fn buffer_iflush(request: *mut MPI_Request) -> Result {
    // SAFETY: the program's pointer.
    unsafe { start_flush(PROCESS_WIDE, request) }
}

pub fn comm_attach_buffer(comm: MPI_Comm, buffer: *mut c_void, size: impl Number) -> Result {
    attach(comm::get(comm)?.handle, buffer, size)
}

pub unsafe fn comm_detach_buffer(
    comm: MPI_Comm,
    buffer_addr: *mut c_void,
    size: *mut impl Number,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe { detach(comm::get(comm)?.handle, buffer_addr, size) }
}

pub fn comm_flush_buffer(comm: MPI_Comm) -> Result {
    flush(comm::get(comm)?.handle)
}

pub unsafe fn comm_iflush_buffer(comm: MPI_Comm, request: *mut MPI_Request) -> Result {
    // SAFETY: the program's pointer.
    unsafe { start_flush(comm::get(comm)?.handle, request) }
}
