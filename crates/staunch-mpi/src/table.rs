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
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::abi::*;
use crate::error::{Error, Result};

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
    vacancies: Mutex<Vacancies>,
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
        let vacancies = Mutex::new(Vacancies { freed: Vec::new(), never_used: 0 });
        let segments = [const { OnceLock::new() }; SEGMENTS];
        Self { segments, vacancies, class, noun, handles: PhantomData }
    }

    /// Adds an object, which may depend on its own handle.
    #[inline]
    pub fn insert_with(&self, make: impl FnOnce(H) -> T) -> Result<H> {
        let handle = {
            let mut vacancies = self.vacancies.lock().unwrap_or_else(PoisonError::into_inner);
            match vacancies.freed.pop() {
                Some(handle) => handle,
                None if vacancies.never_used == SLOTS => {
                    let noun = self.noun;
                    return Err(Error::new(
                        MPI_ERR_NO_MEM,
                        format_args!("all {SLOTS} {noun} handles are in use"),
                    ));
                }
                None => {
                    vacancies.never_used += 1;
                    MARK | (vacancies.never_used - 1)
                }
            }
        };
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
        // SAFETY: the value is written only while the slot has no handle.
        let value = self.slot(handle).and_then(|slot| unsafe { (*slot.value.get()).as_ref() });
        value.ok_or_else(|| self.invalid(handle))
    }

    #[inline]
    pub fn remove(&self, handle: H) -> Result<T> {
        let slot = self.slot(handle).ok_or_else(|| self.invalid(handle))?;
        slot.handle.store(0, Relaxed);
        // SAFETY: no other thread uses a handle that is being freed, and new look-ups now fail.
        let value = unsafe { (*slot.value.get()).take() };
        let next = MARK | ((handle.value() + SLOTS) % MARK);
        self.vacancies.lock().unwrap_or_else(PoisonError::into_inner).freed.push(next);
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
        let (noun, value) = (self.noun, handle.value());
        let what = match value {
            0..4096 => "is null, or cannot be used here",
            _ if value / MARK == 1 => "has been freed",
            _ => "is not valid",
        };
        Error::new(self.class, format_args!("the {noun} handle {value:#x} {what}"))
    }
}
