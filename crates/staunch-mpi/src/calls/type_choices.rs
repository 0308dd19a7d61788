//! Predefined datatypes, chosen by their properties.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::abi::*;
use crate::args::Out;
use crate::datatype::predefined::{self, Form};
use crate::datatype::{self, Contents, Datatype, Definition};
use crate::error::{Error, Result, ensure};
use crate::locked::Locked;

/// The same arguments give the same handle, which is never freed.
static PARAMETERISED: Locked<BTreeMap<(c_int, Vec<c_int>), MPI_Datatype>> =
    Locked::new(BTreeMap::new());

/// Fortran's kinds of real: decimal digits, decimal exponent range, the type and its complex.
const REALS: &[(c_int, c_int, MPI_Datatype, MPI_Datatype)] = &[
    (6, 37, MPI_REAL4, MPI_COMPLEX8),
    (15, 307, MPI_REAL8, MPI_COMPLEX16),
    #[cfg(target_arch = "x86_64")]
    (18, 4931, MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX),
    (33, 4931, MPI_REAL16, MPI_COMPLEX32),
];

/// Its kinds of integer, with their decimal ranges.
const INTEGERS: [(c_int, MPI_Datatype); 5] = [
    (2, MPI_INTEGER1),
    (4, MPI_INTEGER2),
    (9, MPI_INTEGER4),
    (18, MPI_INTEGER8),
    (38, MPI_INTEGER16),
];

pub unsafe fn type_create_f90_integer(r: c_int, newtype: *mut MPI_Datatype) -> Result {
    let kind = INTEGERS.iter().find(|kind| r <= kind.0).map(|kind| kind.1);
    // SAFETY: the program's pointer.
    unsafe { parameterised(MPI_COMBINER_F90_INTEGER, &[r], kind, newtype) }
}

pub unsafe fn type_create_f90_real(p: c_int, r: c_int, newtype: *mut MPI_Datatype) -> Result {
    let kind = REALS.iter().find(|kind| p <= kind.0 && r <= kind.1).map(|kind| kind.2);
    // SAFETY: the program's pointer.
    unsafe { parameterised(MPI_COMBINER_F90_REAL, &[p, r], kind, newtype) }
}

pub unsafe fn type_create_f90_complex(p: c_int, r: c_int, newtype: *mut MPI_Datatype) -> Result {
    let kind = REALS.iter().find(|kind| p <= kind.0 && r <= kind.1).map(|kind| kind.3);
    // SAFETY: the program's pointer.
    unsafe { parameterised(MPI_COMBINER_F90_COMPLEX, &[p, r], kind, newtype) }
}

unsafe fn parameterised(
    combiner: c_int,
    wanted: &[c_int],
    kind: Option<MPI_Datatype>,
    newtype: *mut MPI_Datatype,
) -> Result {
    // SAFETY: the program's pointer.
    let newtype = unsafe { Out::new(newtype, "newtype") }?;
    let is_specified = wanted.iter().any(|&it| it != MPI_UNDEFINED);
    ensure!(is_specified, MPI_ERR_ARG, "neither a precision nor a range is given");
    ensure!(kind.is_some(), MPI_ERR_ARG, "no kind has the precision or range of {wanted:?}");
    let map = datatype::get(kind.unwrap_or(MPI_DATATYPE_NULL))?.map().clone();
    let contents = Contents { integers: wanted.into(), ..Contents::of(combiner) };
    let definition = |handle| Definition { map, contents, element: kind, permanent: Some(handle) };
    newtype.set(match PARAMETERISED.lock().entry((combiner, wanted.into())) {
        Entry::Occupied(known) => *known.get(),
        Entry::Vacant(new) => {
            *new.insert(datatype::add(|handle| Datatype::new(definition(handle).into(), true))?)
        }
    });
    Ok(())
}

pub unsafe fn type_match_size(
    typeclass: c_int,
    size: c_int,
    datatype: *mut MPI_Datatype,
) -> Result {
    let candidates = match typeclass {
        MPI_TYPECLASS_INTEGER => &INTEGERS.map(|kind| kind.1)[..],
        MPI_TYPECLASS_REAL => &[MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16],
        MPI_TYPECLASS_COMPLEX => &[MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32],
        _ => return Err(Error::new(MPI_ERR_ARG, format_args!("{typeclass} is not a typeclass"))),
    };
    let found = candidates.iter().find(|&&it| predefined::basic_size(it) == Some(size as usize));
    let none = || Error::new(MPI_ERR_ARG, format_args!("the class has no type of {size} bytes"));
    // SAFETY: the program's pointer.
    unsafe { Out::new(datatype, "datatype") }?.set(*found.ok_or_else(none)?);
    Ok(())
}

pub unsafe fn type_get_value_index(
    value_type: MPI_Datatype,
    index_type: MPI_Datatype,
    pair_type: *mut MPI_Datatype,
) -> Result {
    datatype::get(value_type).and(datatype::get(index_type))?;
    let is_it = |form| matches!(form, Form::Pair(a, b) if (a, b) == (value_type, index_type));
    let found = predefined::ALL.iter().find(|it| is_it(it.form));
    // SAFETY: the program's pointer.
    unsafe { Out::new(pair_type, "pair_type") }?
        .set(found.map_or(MPI_DATATYPE_NULL, |it| it.handle));
    Ok(())
}
