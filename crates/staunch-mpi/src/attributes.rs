//! Values that the program caches on communicators, datatypes and windows.
//!
//! The program's callbacks run with no lock held, and may change the very store that called them.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use crate::abi::*;
use crate::args::Out;
use crate::error::{Error, Result, ensure};
use crate::locked::Locked;
use crate::process;

/// Above the Forum's keys, with room for ours.
const FIRST_KEYVAL: c_int = 1 << 15;

/// Numbers are never used again, so a freed one is always noticed.
static KEYVALS: Locked<(c_int, BTreeMap<c_int, Keyval>)> =
    Locked::new((FIRST_KEYVAL, BTreeMap::new()));

/// The handle of an object that has attributes. It must be passed as C passes a pointer.
pub trait Owner: Handle {
    const NOUN: &'static str;
}

impl Owner for MPI_Comm {
    const NOUN: &'static str = "communicator";
}

impl Owner for MPI_Datatype {
    const NOUN: &'static str = "datatype";
}

impl Owner for MPI_Win {
    const NOUN: &'static str = "window";
}

type CopyFunction<H> =
    unsafe extern "C" fn(H, c_int, usize, usize, *mut usize, *mut c_int) -> c_int;
type DeleteFunction<H> = unsafe extern "C" fn(H, c_int, usize, usize) -> c_int;

#[derive(Clone, Copy)]
struct Keyval {
    number: c_int,
    owner: &'static str,
    copy: usize,
    delete: usize,
    extra_state: usize,
}

/// # Safety
/// `copy` and `delete` are the standard's constants, or callbacks for objects of type `H`.
pub unsafe fn create_keyval<H: Owner>(
    copy: usize,
    delete: usize,
    extra_state: *mut c_void,
) -> Result<c_int> {
    process::running()?;
    let (next, keyvals) = &mut *KEYVALS.lock();
    let number = *next;
    ensure!(number < c_int::MAX, MPI_ERR_NO_MEM, "all attribute keys have been used");
    *next += 1;
    let extra_state = extra_state.expose_provenance();
    keyvals.insert(number, Keyval { number, owner: H::NOUN, copy, delete, extra_state });
    Ok(number)
}

/// Attributes that have the key keep it, until they are deleted.
pub fn free_keyval<H: Owner>(number: c_int) -> Result {
    process::running()?;
    keyval::<H>(number)?;
    KEYVALS.lock().1.remove(&number);
    Ok(())
}

fn keyval<H: Owner>(number: c_int) -> Result<Keyval> {
    let (next, keyvals) = &*KEYVALS.lock();
    let problem = match keyvals.get(&number) {
        Some(&keyval) if keyval.owner == H::NOUN => return Ok(keyval),
        Some(keyval) => &format!("is for a {}, not a {}", keyval.owner, H::NOUN),
        None if (FIRST_KEYVAL..*next).contains(&number) => "has been freed",
        None => "is not one that the program has created",
    };
    Err(Error::new(MPI_ERR_KEYVAL, format_args!("the attribute key {number} {problem}")))
}

#[derive(Clone, Copy)]
struct Attribute {
    keyval: Keyval,
    value: usize,
}

impl Attribute {
    fn copy<H: Owner>(self, owner: H) -> Result<Option<Self>> {
        let Keyval { number, copy, extra_state, .. } = self.keyval;
        match copy {
            MPI_COMM_NULL_COPY_FN => Ok(None),
            MPI_COMM_DUP_FN => Ok(Some(self)),
            _ => {
                let (mut value, mut flag) = (0, 0);
                // SAFETY: the promise made to `create_keyval`.
                let code = unsafe {
                    let copy = std::mem::transmute::<usize, CopyFunction<H>>(copy);
                    copy(owner, number, extra_state, self.value, &mut value, &mut flag)
                };
                ensure!(code == MPI_SUCCESS, code, "an attribute's copy callback returned {code}");
                Ok((flag != 0).then_some(Self { value, ..self }))
            }
        }
    }

    fn delete<H: Owner>(self, owner: H) -> Result {
        let Keyval { number, delete, extra_state, .. } = self.keyval;
        if delete != MPI_COMM_NULL_DELETE_FN {
            // SAFETY: the promise made to `create_keyval`.
            let code = unsafe {
                let delete = std::mem::transmute::<usize, DeleteFunction<H>>(delete);
                delete(owner, number, self.value, extra_state)
            };
            ensure!(code == MPI_SUCCESS, code, "an attribute's delete callback returned {code}");
        }
        Ok(())
    }
}

struct Entry {
    attribute: Attribute,
    /// Its delete callback is running. It can still be read, but is not deleted twice.
    is_going: bool,
}

/// One object's entries, in the order in which they were set.
struct Entries {
    by_age: BTreeMap<u64, Entry>,
    ages: BTreeMap<c_int, u64>,
}

impl Entries {
    fn get(&mut self, key: c_int) -> Option<&mut Entry> {
        self.by_age.get_mut(self.ages.get(&key)?)
    }

    fn remove(&mut self, key: c_int) {
        self.ages.remove(&key).and_then(|age| self.by_age.remove(&age));
    }

    fn put(&mut self, attribute: Attribute) {
        self.remove(attribute.keyval.number);
        let age = self.by_age.last_key_value().map_or(0, |(last, _)| last + 1);
        self.ages.insert(attribute.keyval.number, age);
        self.by_age.insert(age, Entry { attribute, is_going: false });
    }
}

/// The attributes of one object. The caller keeps the object alive through a call.
pub struct Attributes<H> {
    entries: Locked<Entries>,
    owner: PhantomData<fn(H)>,
}

impl<H: Owner> Default for Attributes<H> {
    fn default() -> Self {
        Self::new()
    }
}

impl<H: Owner> Attributes<H> {
    pub const fn new() -> Self {
        let entries = Entries { by_age: BTreeMap::new(), ages: BTreeMap::new() };
        Self { entries: Locked::new(entries), owner: PhantomData }
    }

    /// Deletes any old value first.
    pub fn set(&self, owner: H, key: c_int, value: *mut c_void) -> Result {
        let keyval = self.find(key).map_or_else(|| keyval::<H>(key), |old| Ok(old.keyval))?;
        self.delete_one(owner, Some(key))?;
        self.entries.lock().put(Attribute { keyval, value: value.expose_provenance() });
        Ok(())
    }

    pub fn get(&self, key: c_int) -> Result<Option<*mut c_void>> {
        match self.find(key) {
            Some(found) => Ok(Some(std::ptr::with_exposed_provenance_mut(found.value))),
            None => keyval::<H>(key).map(|_| None),
        }
    }

    pub fn delete(&self, owner: H, key: c_int) -> Result {
        self.get(key)?;
        self.delete_one(owner, Some(key)).map(drop)
    }

    /// Deletes them all, newest first, before the object is freed. It stops at a callback's error.
    pub fn clear(&self, owner: H) -> Result {
        while self.delete_one(owner, None)? {}
        Ok(())
    }

    /// Fills the store of a duplicate. After an error the caller clears that, and frees it.
    pub fn copy_into(&self, owner: H, duplicate: &Self) -> Result {
        let keys: Vec<_> =
            self.entries.lock().by_age.values().map(|it| it.attribute.keyval.number).collect();
        for attribute in keys.into_iter().filter_map(|key| self.find(key)) {
            attribute.copy(owner)?.into_iter().for_each(|copy| duplicate.entries.lock().put(copy));
        }
        Ok(())
    }

    fn find(&self, key: c_int) -> Option<Attribute> {
        self.entries.lock().get(key).map(|entry| entry.attribute)
    }

    /// Deletes that of `key`, or else the newest. Says whether there was one. It stays if its
    /// callback fails.
    fn delete_one(&self, owner: H, key: Option<c_int>) -> Result<bool> {
        let attribute = {
            let mut entries = self.entries.lock();
            let entry = match key {
                Some(key) => entries.get(key).filter(|it| !it.is_going),
                None => entries.by_age.values_mut().rfind(|it| !it.is_going),
            };
            let Some(entry) = entry else { return Ok(false) };
            entry.is_going = true;
            entry.attribute
        };
        let (result, key) = (attribute.delete(owner), attribute.keyval.number);
        let mut entries = self.entries.lock();
        // The callback may have set it again.
        let is_same = entries.get(key).is_some_and(|entry| std::mem::take(&mut entry.is_going));
        if is_same && result.is_ok() {
            entries.remove(key);
        }
        result.map(|()| true)
    }
}

/// Gives the program the result of a look-up.
///
/// # Safety
/// The pointers are the program's arguments to `MPI_Comm_get_attr` or its kin.
pub unsafe fn report(
    found: Option<*mut c_void>,
    attribute_val: *mut c_void,
    flag: *mut c_int,
) -> Result {
    // SAFETY: the caller's promise.
    let (value, flag) =
        unsafe { (Out::new(attribute_val.cast(), "attribute_val")?, Out::new(flag, "flag")?) };
    flag.set(found.is_some().into());
    found.into_iter().for_each(|found| value.set(found));
    Ok(())
}
