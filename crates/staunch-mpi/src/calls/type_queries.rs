//! A datatype's measures, and how it was made.

use std::sync::Arc;

pub use {
    type_get_extent as type_get_extent_x, type_get_true_extent as type_get_true_extent_x,
    type_size as type_size_x,
};

use crate::abi::*;
use crate::args::{self, Number, Out};
use crate::datatype::{self, Contents, Datatype, Definition};
use crate::error::{Result, ensure};

/// Gives the program some numbers, once every pointer has been checked.
unsafe fn report<N: Number>(results: &[(*mut N, &str, i64)]) -> Result {
    // SAFETY: the program's pointers.
    let out = |&(pointer, name, _): &(*mut N, &str, i64)| unsafe { Out::new(pointer, name) };
    results.iter().try_for_each(|it| out(it).map(drop))?;
    results.iter().try_for_each(|it| out(it).map(|out| out.set(N::or_undefined(it.2))))
}

pub unsafe fn get_address(location: *const c_void, address: *mut MPI_Aint) -> Result {
    // SAFETY: the program's pointer.
    unsafe { report(&[(address, "address", location.expose_provenance() as i64)]) }
}

pub unsafe fn type_size(datatype: MPI_Datatype, size: *mut impl Number) -> Result {
    // SAFETY: the program's pointer.
    unsafe { report(&[(size, "size", datatype::get(datatype)?.map().size() as i64)]) }
}

pub unsafe fn type_get_extent<N: Number>(
    datatype: MPI_Datatype,
    lb: *mut N,
    extent: *mut N,
) -> Result {
    let map = datatype::get(datatype)?.map();
    // SAFETY: the program's pointers.
    unsafe {
        report(&[(lb, "lb", map.lower_bound() as i64), (extent, "extent", map.extent() as i64)])
    }
}

pub unsafe fn type_get_true_extent<N: Number>(
    datatype: MPI_Datatype,
    true_lb: *mut N,
    true_extent: *mut N,
) -> Result {
    let bounds = datatype::get(datatype)?.map().true_bounds();
    let (lower, extent) = (bounds.start as i64, bounds.len() as i64);
    // SAFETY: the program's pointers.
    unsafe { report(&[(true_lb, "true_lb", lower), (true_extent, "true_extent", extent)]) }
}

fn plain_contents(datatype: MPI_Datatype) -> Result<&'static Contents> {
    let contents = &datatype::get(datatype)?.definition.contents;
    ensure!(
        contents.large_counts.is_empty(),
        MPI_ERR_TYPE,
        "the datatype was made with large counts, so it needs the _c form of this call"
    );
    Ok(contents)
}

pub unsafe fn type_get_envelope(
    datatype: MPI_Datatype,
    num_integers: *mut c_int,
    num_addresses: *mut c_int,
    num_datatypes: *mut c_int,
    combiner: *mut c_int,
) -> Result {
    plain_contents(datatype)?;
    // SAFETY: the program's pointers.
    unsafe {
        type_get_envelope_c(datatype, num_integers, num_addresses, &mut 0, num_datatypes, combiner)
    }
}

pub unsafe fn type_get_envelope_c<N: Number>(
    datatype: MPI_Datatype,
    num_integers: *mut N,
    num_addresses: *mut N,
    num_large_counts: *mut N,
    num_datatypes: *mut N,
    combiner: *mut c_int,
) -> Result {
    let contents = &datatype::get(datatype)?.definition.contents;
    // SAFETY: the program's pointers.
    unsafe {
        let combiner = Out::new(combiner, "combiner")?;
        report(&[
            (num_integers, "num_integers", contents.integers.len() as i64),
            (num_addresses, "num_addresses", contents.addresses.len() as i64),
            (num_large_counts, "num_large_counts", contents.large_counts.len() as i64),
            (num_datatypes, "num_datatypes", contents.datatypes.len() as i64),
        ])?;
        combiner.set(contents.combiner);
    }
    Ok(())
}

pub unsafe fn type_get_contents(
    datatype: MPI_Datatype,
    max_integers: c_int,
    max_addresses: c_int,
    max_datatypes: c_int,
    integers: *mut c_int,
    addresses: *mut MPI_Aint,
    datatypes: *mut MPI_Datatype,
) -> Result {
    plain_contents(datatype)?;
    let [i, a, d] = [max_integers, max_addresses, max_datatypes].map(MPI_Count::from);
    // SAFETY: the program's arrays.
    unsafe { type_get_contents_c(datatype, i, a, 0, d, integers, addresses, &mut 0, datatypes) }
}

pub unsafe fn type_get_contents_c(
    datatype: MPI_Datatype,
    max_integers: MPI_Count,
    max_addresses: MPI_Count,
    max_large_counts: MPI_Count,
    max_datatypes: MPI_Count,
    integers: *mut c_int,
    addresses: *mut MPI_Aint,
    large_counts: *mut MPI_Count,
    datatypes: *mut MPI_Datatype,
) -> Result {
    let it = &datatype::get(datatype)?.definition.contents;
    ensure!(it.combiner != MPI_COMBINER_NAMED, MPI_ERR_TYPE, "a named datatype has no contents");
    // SAFETY: the program's arrays.
    let (integers, addresses, large_counts, datatypes) = unsafe {
        (
            room(integers, max_integers, it.integers.len(), "array_of_integers")?,
            room(addresses, max_addresses, it.addresses.len(), "array_of_addresses")?,
            room(large_counts, max_large_counts, it.large_counts.len(), "array_of_large_counts")?,
            room(datatypes, max_datatypes, it.datatypes.len(), "array_of_datatypes")?,
        )
    };
    integers.copy_from_slice(&it.integers);
    addresses.copy_from_slice(&it.addresses);
    large_counts.copy_from_slice(&it.large_counts);
    for (handle, definition) in datatypes.iter_mut().zip(&it.datatypes) {
        *handle = handle_for(definition)?;
    }
    Ok(())
}

unsafe fn room<'a, T>(
    array: *mut T,
    has: MPI_Count,
    needs: usize,
    name: &str,
) -> Result<&'a mut [T]> {
    ensure!(has >= needs as i64, MPI_ERR_ARG, "{name} has room for {has}, but needs {needs}");
    // SAFETY: the program's array.
    unsafe { args::slice_mut(array, needs, name) }
}

/// A derived datatype comes back as a new one, for the program to free.
fn handle_for(definition: &Arc<Definition>) -> Result<MPI_Datatype> {
    let new = || datatype::add(|_| Datatype::new(definition.clone(), true));
    definition.permanent.map_or_else(new, Ok)
}
