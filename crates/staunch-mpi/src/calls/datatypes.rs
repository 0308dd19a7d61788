//! A datatype's life, name and attributes.

use std::sync::atomic::Ordering::Relaxed;

use crate::abi::*;
use crate::args::{self, Out};
use crate::attributes;
use crate::datatype::{self, Contents, Datatype, Definition, Pinned};
use crate::error::{Result, ensure};

const NAME_ROOM: usize = MPI_MAX_OBJECT_NAME as usize;

/// Keeps the datatype through callbacks, which may free it.
fn with<T>(handle: MPI_Datatype, work: impl FnOnce(&Datatype) -> Result<T>) -> Result<T> {
    let (datatype, _pinned) = (datatype::get(handle)?, Pinned::new(handle));
    work(datatype)
}

pub unsafe fn type_commit(datatype: *mut MPI_Datatype) -> Result {
    // SAFETY: the program's pointer.
    let handle = unsafe { Out::new(datatype, "datatype") }?.get();
    datatype::get(handle)?.is_committed.store(true, Relaxed);
    Ok(())
}

pub unsafe fn type_dup(oldtype: MPI_Datatype, newtype: *mut MPI_Datatype) -> Result {
    with(oldtype, |old| {
        // SAFETY: the program's pointer.
        let newtype = unsafe { Out::new(newtype, "newtype") }?;
        let datatypes = vec![old.definition.clone()];
        let contents = Contents { datatypes, ..Contents::of(MPI_COMBINER_DUP) };
        let definition = Definition::derived(old.map().contiguous(1)?, contents).into();
        let handle = datatype::add(|_| Datatype::new(definition, old.is_committed.load(Relaxed)))?;
        let attributes = &datatype::get(handle)?.attributes;
        if let Err(error) = old.attributes.copy_into(oldtype, attributes) {
            _ = attributes.clear(handle);
            newtype.set(MPI_DATATYPE_NULL);
            return datatype::free(handle).and(Err(error));
        }
        newtype.set(handle);
        Ok(())
    })
}

pub unsafe fn type_free(datatype: *mut MPI_Datatype) -> Result {
    // SAFETY: the program's pointer.
    let place = unsafe { Out::new(datatype, "datatype") }?;
    let handle = place.get();
    with(handle, |datatype| {
        let is_derived = datatype.definition.permanent.is_none();
        ensure!(is_derived, MPI_ERR_TYPE, "a predefined datatype cannot be freed");
        datatype.attributes.clear(handle)?;
        datatype::free(handle)
    })?;
    place.set(MPI_DATATYPE_NULL);
    Ok(())
}

pub unsafe fn type_set_name(datatype: MPI_Datatype, type_name: *const c_char) -> Result {
    // SAFETY: the program's string.
    let (datatype, name) =
        (datatype::get(datatype)?, unsafe { args::string(type_name, "type_name") }?);
    *datatype.name.lock() = name[..name.len().min(NAME_ROOM - 1)].trim_ascii_end().into();
    Ok(())
}

pub unsafe fn type_get_name(
    datatype: MPI_Datatype,
    type_name: *mut c_char,
    resultlen: *mut c_int,
) -> Result {
    let name = match datatype {
        MPI_DATATYPE_NULL => b"MPI_DATATYPE_NULL".into(),
        _ => datatype::get(datatype)?.name.lock().clone(),
    };
    // SAFETY: the program's pointers.
    unsafe { args::give_string(type_name, MPI_MAX_OBJECT_NAME, resultlen, &name, "type_name") }
}

pub fn type_set_attr(datatype: MPI_Datatype, key: c_int, value: *mut c_void) -> Result {
    with(datatype, |it| it.attributes.set(datatype, key, value))
}

pub unsafe fn type_get_attr(
    datatype: MPI_Datatype,
    key: c_int,
    value: *mut c_void,
    flag: *mut c_int,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe { attributes::report(datatype::get(datatype)?.attributes.get(key)?, value, flag) }
}

pub fn type_delete_attr(datatype: MPI_Datatype, key: c_int) -> Result {
    with(datatype, |it| it.attributes.delete(datatype, key))
}
