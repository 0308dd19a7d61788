//! Datatypes, as the C layer sees them.

pub mod predefined;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use staunch_core::datatype::{TooLarge, TypeMap};

use crate::abi::*;
use crate::attributes::Attributes;
use crate::error::{Error, Result, ensure};
use crate::locked::Locked;
use crate::table::Table;

static DERIVED: Table<MPI_Datatype, Datatype> = Table::new(MPI_ERR_TYPE, "datatype");

static NAMED: LazyLock<Vec<Datatype>> = LazyLock::new(|| {
    let named = |it: &predefined::Predefined| {
        let definition = Definition {
            map: it.map(),
            contents: Contents::of(MPI_COMBINER_NAMED),
            element: Some(it.handle),
            permanent: Some(it.handle),
        };
        Datatype { name: Locked::new(it.name.into()), ..Datatype::new(definition.into(), true) }
    };
    predefined::ALL.iter().map(named).collect()
});

/// What a handle stands for.
pub struct Datatype {
    pub definition: Arc<Definition>,
    pub is_committed: AtomicBool,
    pub name: Locked<Vec<u8>>,
    pub attributes: Attributes<MPI_Datatype>,
    is_freed: AtomicBool,
    /// The program's own hold on the handle, and each [`Pinned`].
    holds: AtomicUsize,
}

/// The part that never changes. Operations and other datatypes keep it after the handle is freed.
pub struct Definition {
    pub map: TypeMap,
    pub contents: Contents,
    /// The named datatype that it is made of, if there is only one.
    pub element: Option<MPI_Datatype>,
    /// Its handle, if it is predefined and so cannot be freed.
    pub permanent: Option<MPI_Datatype>,
}

/// A constructor's arguments, as `MPI_Type_get_contents` gives them back.
#[derive(Default)]
pub struct Contents {
    pub combiner: c_int,
    pub integers: Vec<c_int>,
    pub addresses: Vec<MPI_Aint>,
    pub large_counts: Vec<MPI_Count>,
    pub datatypes: Vec<Arc<Definition>>,
}

impl Definition {
    pub fn derived(map: TypeMap, contents: Contents) -> Self {
        let elements = contents.datatypes.iter().map(|it| it.element);
        let element = elements.reduce(|one, other| one.filter(|_| one == other)).flatten();
        Self { map, contents, element, permanent: None }
    }
}

/// An empty datatype is shallow whatever it was made of, so a chain can be too long for recursion.
impl Drop for Definition {
    fn drop(&mut self) {
        let mut parts = std::mem::take(&mut self.contents.datatypes);
        while let Some(part) = parts.pop() {
            if let Some(mut part) = Arc::into_inner(part) {
                parts.append(&mut part.contents.datatypes);
            }
        }
    }
}

impl Contents {
    pub fn of(combiner: c_int) -> Self {
        Self { combiner, ..Self::default() }
    }
}

impl Datatype {
    pub fn new(definition: Arc<Definition>, is_committed: bool) -> Self {
        Self {
            definition,
            is_committed: is_committed.into(),
            name: Locked::new(Vec::new()),
            attributes: Attributes::new(),
            is_freed: false.into(),
            holds: 1.into(),
        }
    }

    #[inline]
    pub fn map(&self) -> &TypeMap {
        &self.definition.map
    }
}

/// The reference must not be kept beyond the call that was given the handle.
#[inline(always)]
pub fn get(handle: MPI_Datatype) -> Result<&'static Datatype> {
    match predefined::place(handle) {
        Some(place) => Ok(&NAMED[place]),
        None => DERIVED.get(handle),
    }
}

/// As [`get`], for a datatype that is to describe data.
#[inline(always)]
pub fn committed(handle: MPI_Datatype) -> Result<&'static Datatype> {
    let datatype = get(handle)?;
    if datatype.is_freed.load(Ordering::Relaxed) {
        return Err(DERIVED.invalid(handle));
    }
    let is_committed = datatype.is_committed.load(Ordering::Relaxed);
    ensure!(is_committed, MPI_ERR_TYPE, "the datatype has not been committed");
    Ok(datatype)
}

pub fn add(make: impl FnOnce(MPI_Datatype) -> Datatype) -> Result<MPI_Datatype> {
    DERIVED.insert_with(make)
}

/// Ends the program's hold on a derived datatype's handle.
pub fn free(handle: MPI_Datatype) -> Result {
    if DERIVED.get(handle)?.is_freed.swap(true, Ordering::Relaxed) {
        return Err(DERIVED.invalid(handle));
    }
    drop(Pinned(handle));
    Ok(())
}

/// Keeps a handle valid for the program's callbacks, even after it has been freed.
pub struct Pinned(MPI_Datatype);

impl Pinned {
    pub fn new(handle: MPI_Datatype) -> Self {
        if let Some(datatype) = derived(handle) {
            datatype.holds.fetch_add(1, Ordering::Relaxed);
        }
        Self(handle)
    }

    pub fn handle(&self) -> MPI_Datatype {
        self.0
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if derived(self.0).is_some_and(|it| it.holds.fetch_sub(1, Ordering::AcqRel) == 1) {
            _ = DERIVED.remove(self.0);
        }
    }
}

fn derived(handle: MPI_Datatype) -> Option<&'static Datatype> {
    predefined::place(handle).is_none().then(|| DERIVED.get(handle).ok())?
}

impl From<TooLarge> for Error {
    #[cold]
    fn from(cause: TooLarge) -> Self {
        Self::new(if cause == TooLarge::Depth { MPI_ERR_TYPE } else { MPI_ERR_COUNT }, cause)
    }
}
