//! Explicit packing. The native form is the bytes of a message, with nothing added.

use staunch_core::datatype::total;
use staunch_core::memory::Sink;

use crate::abi::*;
use crate::args::{self, Number, Out};
use crate::buffer::{Array, Incoming, Outgoing};
use crate::error::{Result, ensure};
use crate::{comm, datatype};

/// Takes the next `len` bytes of a packing buffer, and moves the position past them.
unsafe fn take<N: Number>(
    buffer: *const c_void,
    size: N,
    position: *mut N,
    len: usize,
) -> Result<Sink<'static>> {
    // SAFETY: the program's pointer.
    let position = unsafe { Out::new(position, "position") }?;
    let (size, at) = (size.count("the packed buffer's size")?, position.get().wide());
    ensure!(
        (0..=size as i64).contains(&at),
        MPI_ERR_ARG,
        "position {at} is not within {size} bytes"
    );
    let left = size - at as usize;
    ensure!(len <= left, MPI_ERR_TRUNCATE, "the data takes {len} bytes, but only {left} are left");
    ensure!(len == 0 || !buffer.is_null(), MPI_ERR_BUFFER, "the packed buffer is a null pointer");
    let bytes = Array::new(buffer, at as isize, len, MPI_PACKED)?;
    position.set(N::or_undefined(at + len as i64));
    // SAFETY: they lie within the program's buffer. An unpack only reads them.
    Ok(unsafe { Sink::from_raw(bytes.origin, len) })
}

pub unsafe fn pack<N: Number>(
    inbuf: *const c_void,
    incount: N,
    datatype: MPI_Datatype,
    outbuf: *mut c_void,
    outsize: N,
    position: *mut N,
    comm: MPI_Comm,
) -> Result {
    comm::get(comm)?;
    let array = Array::new(inbuf, 0, incount.count("incount")?, datatype)?;
    // SAFETY: the program's buffers.
    unsafe { array.definition.map.pack(array.origin, take(outbuf, outsize, position, array.len)?) };
    Ok(())
}

pub unsafe fn unpack<N: Number>(
    inbuf: *const c_void,
    insize: N,
    position: *mut N,
    outbuf: *mut c_void,
    outcount: N,
    datatype: MPI_Datatype,
    comm: MPI_Comm,
) -> Result {
    comm::get(comm)?;
    let array = Array::new(outbuf, 0, outcount.count("outcount")?, datatype)?;
    // SAFETY: the program's buffers.
    unsafe {
        let packed = take(inbuf, insize, position, array.len)?;
        array.definition.map.unpack(packed.as_source(), array.origin);
    }
    Ok(())
}

pub unsafe fn pack_size<N: Number>(
    incount: N,
    datatype: MPI_Datatype,
    comm: MPI_Comm,
    size: *mut N,
) -> Result {
    comm::get(comm)?;
    let bytes = total(incount.count("incount")?, datatype::get(datatype)?.map().size());
    // SAFETY: the program's pointer.
    unsafe { Out::new(size, "size") }?
        .set(N::or_undefined(bytes.map_or(MPI_UNDEFINED.into(), |bytes| bytes as i64)));
    Ok(())
}

unsafe fn external_len(
    datarep: *const c_char,
    count: impl Number,
    of: MPI_Datatype,
) -> Result<usize> {
    // SAFETY: the program's string.
    let datarep = unsafe { args::string(datarep, "datarep") }?;
    ensure!(
        datarep == b"external32",
        MPI_ERR_UNSUPPORTED_DATAREP,
        "datarep is \"{}\", not \"external32\"",
        datarep.escape_ascii()
    );
    Ok(total(count.count("count")?, datatype::get(of)?.map().external_size())?)
}

pub unsafe fn pack_external<N: Number>(
    datarep: *const c_char,
    inbuf: *const c_void,
    incount: impl Number,
    datatype: MPI_Datatype,
    outbuf: *mut c_void,
    outsize: N,
    position: *mut N,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe {
        let len = external_len(datarep, incount, datatype)?;
        let (data, map) =
            (Outgoing::new(inbuf, incount, datatype)?, datatype::get(datatype)?.map());
        map.to_external(data.source(), take(outbuf, outsize, position, len)?);
    }
    Ok(())
}

pub unsafe fn unpack_external<N: Number>(
    datarep: *const c_char,
    inbuf: *const c_void,
    insize: N,
    position: *mut N,
    outbuf: *mut c_void,
    outcount: impl Number,
    datatype: MPI_Datatype,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe {
        let len = external_len(datarep, outcount, datatype)?;
        let (data, map) =
            (Incoming::new(outbuf, outcount, datatype)?, datatype::get(datatype)?.map());
        map.from_external(take(inbuf, insize, position, len)?.as_source(), data.sink());
        data.finish(data.len());
    }
    Ok(())
}

pub unsafe fn pack_external_size<N: Number>(
    datarep: *const c_char,
    incount: impl Number,
    datatype: MPI_Datatype,
    size: *mut N,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe {
        let len = external_len(datarep, incount, datatype)?;
        Out::new(size, "size")?.set(N::or_undefined(len as i64));
    }
    Ok(())
}
