//! Objects by handle. A look-up takes no lock, and notices a handle that was freed.
//!
//! ```text
//!  30  29          24 23                    0
//!  +---+-------------+----------------------+
//!  | 1 | generation  |         slot         |
//!  +---+-------------+----------------------+
//! ```
//!
//! So a handle fits an `int`, and is never one of the predefined ones.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::abi::*;
use crate::error::{Error, Result, ensure};
use crate::locked::Locked;

const MARK: usize = 1 << 30;
const SLOTS: usize = 1 << 24;
const FIRST_SEGMENT: usize = 64;
const SEGMENTS: usize = (SLOTS / FIRST_SEGMENT).ilog2() as usize + 1;

struct Slot<T> {
    /// 0 while it is empty.
    handle: AtomicUsize,
    value: UnsafeCell<Option<T>>,
}

pub struct Table<H, T> {
    /// Each is twice as long as the one before, and never moves.
    segments: [OnceLock<Box<[Slot<T>]>>; SEGMENTS],
    vacancies: Locked<Vacancies>,
    /// The class of the error for a bad handle, and what the objects are called.
    class: c_int,
    noun: &'static str,
    handles: PhantomData<fn(H)>,
}

struct Vacancies {
    /// The next handle of each slot that was freed.
    freed: Vec<usize>,
    never_used: usize,
}

impl Vacancies {
    const NONE: Self = Self { freed: Vec::new(), never_used: 0 };

    #[inline(always)]
    fn take(&mut self, class: c_int, noun: &str) -> Result<usize> {
        self.freed.pop().map_or_else(|| self.take_unused(class, noun), Ok)
    }

    #[cold]
    fn take_unused(&mut self, class: c_int, noun: &str) -> Result<usize> {
        ensure!(self.never_used < SLOTS, class, "all {SLOTS} {noun} handles are in use");
        self.never_used += 1;
        Ok(MARK | (self.never_used - 1))
    }

    #[inline(always)]
    fn give_back(&mut self, handle: usize) {
        self.freed.push(MARK | ((handle + SLOTS) % MARK));
    }
}

// SAFETY: a slot is written only by the thread that took it from `vacancies` or that removes its
// handle, and MPI forbids a program to use a handle while it frees it.
unsafe impl<H, T: Send + Sync> Sync for Table<H, T> {}

#[inline(always)]
fn place(handle: usize) -> (usize, usize) {
    let position = handle % SLOTS + FIRST_SEGMENT;
    ((position / FIRST_SEGMENT).ilog2() as usize, position - (1 << position.ilog2()))
}

impl<H: Handle, T> Table<H, T> {
    pub const fn new(class: c_int, noun: &'static str) -> Self {
        let vacancies = Locked::new(Vacancies::NONE);
        let segments = [const { OnceLock::new() }; SEGMENTS];
        Self { segments, vacancies, class, noun, handles: PhantomData }
    }

    /// Adds an object, which may depend on its own handle.
    #[inline]
    pub fn insert_with(&self, make: impl FnOnce(H) -> T) -> Result<H> {
        let handle = self.vacancies.lock().take(MPI_ERR_NO_MEM, self.noun)?;
        let (segment, index) = place(handle);
        let empty = |_| Slot { handle: AtomicUsize::new(0), value: UnsafeCell::new(None) };
        let slots = self.segments[segment]
            .get_or_init(|| (0..FIRST_SEGMENT << segment).map(empty).collect());
        // SAFETY: the slot was vacant, so no look-up reaches its value.
        unsafe { *slots[index].value.get() = Some(make(H::new(handle))) };
        slots[index].handle.store(handle, Release);
        Ok(H::new(handle))
    }

    #[inline]
    pub fn insert(&self, value: T) -> Result<H> {
        self.insert_with(|_| value)
    }

    /// The reference must not be kept beyond the call that was given the handle, nor across a
    /// callback that could free it.
    #[inline(always)]
    pub fn get(&self, handle: H) -> Result<&T> {
        self.find(handle).ok_or_else(|| self.invalid(handle))
    }

    /// As [`Self::get`], with no error.
    #[inline(always)]
    pub fn find(&self, handle: H) -> Option<&T> {
        // SAFETY: the value is written only while the slot has no handle.
        self.slot(handle).and_then(|slot| unsafe { (*slot.value.get()).as_ref() })
    }

    #[inline]
    pub fn remove(&self, handle: H) -> Result<T> {
        let slot = self.slot(handle).ok_or_else(|| self.invalid(handle))?;
        slot.handle.store(0, Relaxed);
        // SAFETY: no other thread uses a handle that is being freed, and new look-ups now fail.
        let value = unsafe { (*slot.value.get()).take() };
        self.vacancies.lock().give_back(handle.value());
        value.ok_or_else(|| self.invalid(handle))
    }

    #[inline(always)]
    fn slot(&self, handle: H) -> Option<&Slot<T>> {
        let (segment, index) = place(handle.value());
        let slot = self.segments[segment].get()?.get(index)?;
        (handle.value() >= MARK && slot.handle.load(Acquire) == handle.value()).then_some(slot)
    }

    /// The error for a handle that is neither predefined nor in the table.
    #[cold]
    pub fn invalid(&self, handle: H) -> Error {
        invalid(self.class, self.noun, handle.value())
    }
}

#[cold]
fn invalid(class: c_int, noun: &str, handle: usize) -> Error {
    let what = match handle {
        0..4096 => "is null, or cannot be used here",
        _ if handle / MARK == 1 => "has been freed",
        _ => "is not valid",
    };
    Error::new(class, format_args!("the {noun} handle {handle:#x} {what}"))
}

/// A table for one user at a time, which therefore needs no atomic operation.
pub struct Pool<H, T> {
    slots: Vec<(H, Option<T>)>,
    vacancies: Vacancies,
    class: c_int,
    noun: &'static str,
}

impl<H: Handle, T> Pool<H, T> {
    pub const fn new(class: c_int, noun: &'static str) -> Self {
        Self { slots: Vec::new(), vacancies: Vacancies::NONE, class, noun }
    }

    /// Calls `make` only if there is a handle for its object.
    #[inline(always)]
    pub fn insert_with(&mut self, make: impl FnOnce() -> Result<T>) -> Result<H> {
        let handle = self.vacancies.take(MPIX_ERR_EXHAUSTED, self.noun)?;
        if handle % SLOTS == self.slots.len() {
            self.slots.push((H::new(handle), None));
        }
        let made = make().inspect_err(|_| self.vacancies.give_back(handle))?;
        let (current, value) = &mut self.slots[handle % SLOTS];
        *current = H::new(handle);
        *value = Some(made);
        Ok(*current)
    }

    /// A slot that has been used before, if one is free.
    #[inline(always)]
    pub fn vacancy(&mut self) -> Option<Vacancy<'_, H, T>> {
        let &handle = self.vacancies.freed.last()?;
        let slot = self.slots.get_mut(handle % SLOTS)?;
        Some(Vacancy { slot, handle, freed: &mut self.vacancies.freed })
    }

    /// Frees the handle if `conclude` gives a value. The object must then have nothing to drop.
    #[inline(always)]
    pub fn forget_if<U>(&mut self, handle: H, conclude: impl FnOnce(&T) -> Option<U>) -> Option<U> {
        let slot = self.slots.get_mut(handle.value() % SLOTS).filter(|slot| slot.0 == handle)?;
        let value = conclude(slot.1.as_ref()?)?;
        std::mem::forget(slot.1.take());
        self.vacancies.give_back(handle.value());
        Some(value)
    }

    #[inline(always)]
    pub fn contains(&self, handle: H) -> bool {
        matches!(self.slots.get(handle.value() % SLOTS), Some((current, Some(_))) if *current == handle)
    }

    #[inline(always)]
    pub fn get(&mut self, handle: H) -> Result<&mut T> {
        match self.slots.get_mut(handle.value() % SLOTS) {
            Some((current, Some(value))) if *current == handle => Ok(value),
            _ => Err(invalid(self.class, self.noun, handle.value())),
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, handle: H) -> Option<T> {
        let slot = self.slots.get_mut(handle.value() % SLOTS).filter(|slot| slot.0 == handle)?;
        let value = slot.1.take()?;
        self.vacancies.give_back(handle.value());
        Some(value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (H, &T)> {
        self.slots.iter().filter_map(|(handle, value)| Some((*handle, value.as_ref()?)))
    }
}

/// A free slot of a [`Pool`], which stays free unless it is filled.
pub struct Vacancy<'a, H, T> {
    slot: &'a mut (H, Option<T>),
    handle: usize,
    freed: &'a mut Vec<usize>,
}

impl<H: Handle, T> Vacancy<'_, H, T> {
    #[inline(always)]
    pub fn fill(self, value: T) -> H {
        // It is `None`, and this spares the code that would drop anything else.
        std::mem::forget(std::mem::replace(self.slot, (H::new(self.handle), Some(value))));
        self.freed.pop();
        H::new(self.handle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_keeps_objects_in_place_and_notices_freed_handles() {
        let table = Table::<MPI_Info, usize>::new(MPI_ERR_INFO, "info");
        let first = table.insert(0).ok().unwrap();
        let kept = table.get(first).ok().unwrap();
        let others: Vec<_> = (1..1000).map(|value| table.insert(value).ok().unwrap()).collect();
        assert!(others.iter().map(|&handle| *table.get(handle).ok().unwrap()).eq(1..1000));
        assert!(std::ptr::eq(kept, table.get(first).ok().unwrap()));

        assert_eq!(table.remove(first).ok(), Some(0));
        assert_eq!(table.insert(7).ok().unwrap().0 % SLOTS, first.0 % SLOTS);
        for bad in [first, MPI_Info(0), MPI_Info(usize::MAX), MPI_Info(others[0].0 + (1 << 32))] {
            assert_eq!(table.get(bad).err().map(|error| error.code()), Some(MPI_ERR_INFO));
        }
    }

    #[test]
    fn a_pool_reuses_a_slot_under_handles_that_fit_an_int() {
        let mut pool = Pool::<MPI_Request, u32>::new(MPI_ERR_REQUEST, "request");
        let mut previous = MPI_Request(0);
        for value in 0..200 {
            let handle = pool.insert_with(|| Ok(value)).ok().unwrap();
            assert!((MARK..=c_int::MAX as usize).contains(&handle.0));
            assert!(pool.get(previous).is_err() && pool.remove(previous).is_none());
            assert_eq!(pool.remove(handle), Some(value));
            assert_eq!(pool.remove(handle), None);
            previous = handle;
        }
        assert_eq!(pool.slots.len(), 1);
    }
}
