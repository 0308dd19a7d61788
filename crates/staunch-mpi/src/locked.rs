//! A mutex for the C layer's small records.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// It ignores poison: a panic has already been reported as the error of its own call.
#[derive(Default)]
pub struct Locked<T>(Mutex<T>);

impl<T> Locked<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
