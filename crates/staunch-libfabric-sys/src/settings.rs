//! Variables that libfabric finds in the environment, and the program does not keep.

use std::ffi::{CStr, CString, c_char};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, PoisonError};

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
}

/// Entries of the form `NAME=value`.
pub(crate) struct Settings(Vec<&'static CStr>);

/// An environment that is never freed, since another thread may be reading it.
type Array = &'static [AtomicPtr<c_char>];

impl Settings {
    pub fn new(settings: &[(&str, String)]) -> Self {
        let entry = |(name, value): &(&str, String)| CString::new(format!("{name}={value}")).ok();
        Self(settings.iter().filter_map(entry).map(|it| &*Box::leak(it.into())).collect())
    }

    /// Runs `call` in an environment that has the settings. Calls must not nest.
    ///
    /// `setenv` may free the array that another thread is reading, so this swaps in a copy instead.
    pub fn during<T>(&self, call: impl FnOnce() -> T) -> T {
        static LAST_COPY: Mutex<Array> = Mutex::new(&[]);
        let mut copy = LAST_COPY.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the variable is an aligned pointer that lives for ever.
        let current = unsafe { AtomicPtr::from_ptr(&raw mut environ) };
        let before = current.load(Ordering::Acquire);
        // SAFETY: it is the environment, whose strings the C library never frees.
        let (hidden, mut lent): (Vec<_>, Vec<_>) = unsafe { entries(before) }
            .into_iter()
            .partition(|entry| self.0.iter().any(|ours| name(ours) == name(entry)));
        lent.extend(&self.0);
        if !copy.iter().map(|it| it.load(Ordering::Relaxed)).eq(pointers(&lent)) {
            *copy = leak(&lent);
        }
        current.store(copy.as_ptr().cast_mut().cast(), Ordering::Release);

        let result = call();

        let after = current.load(Ordering::Acquire);
        // SAFETY: as above.
        let mut kept = unsafe { entries(after) };
        if after == copy.as_ptr().cast_mut().cast() && kept == lent {
            current.store(before, Ordering::Release);
            return result;
        }
        // Someone has changed a variable, which must stay so, and `setenv` may have freed `before`.
        let is_ours = |entry: &CStr| self.0.iter().any(|ours| ours.as_ptr() == entry.as_ptr());
        let was_hidden_by = |ours: &CStr| hidden.iter().find(|it| name(it) == name(ours)).copied();
        kept = kept
            .into_iter()
            .filter_map(|entry| if is_ours(entry) { was_hidden_by(entry) } else { Some(entry) })
            .collect();
        current.store(leak(&kept).as_ptr().cast_mut().cast(), Ordering::Release);
        result
    }
}

fn name(entry: &CStr) -> Option<&[u8]> {
    entry.to_bytes().split(|&byte| byte == b'=').next()
}

fn pointers(entries: &[&'static CStr]) -> impl Iterator<Item = *mut c_char> {
    entries.iter().map(|entry| entry.as_ptr().cast_mut()).chain([null_mut()])
}

fn leak(entries: &[&'static CStr]) -> Array {
    Vec::from_iter(pointers(entries).map(AtomicPtr::new)).leak()
}

/// # Safety
/// `next` is null, or leads to C strings up to a null pointer, which outlive their use.
unsafe fn entries(mut next: *mut *mut c_char) -> Vec<&'static CStr> {
    let mut entries = Vec::new();
    // SAFETY: the caller's promise.
    unsafe {
        while !next.is_null() && !(*next).is_null() {
            entries.push(CStr::from_ptr(*next));
            next = next.add(1);
        }
    }
    entries
}

#[cfg(test)]
mod tests {
    use std::env::{remove_var, set_var, var_os};

    use super::*;

    #[test]
    fn settings_are_seen_during_the_call_only_whatever_it_sets() {
        const OTHER: &str = "STAUNCH_TEST_OTHER";
        let look = || ["PATH", "STAUNCH_TEST_SETTING", "CARGO"].map(var_os);
        let before = look();
        let settings = Settings::new(&[("PATH", "a".into()), ("STAUNCH_TEST_SETTING", "b".into())]);
        // It is left alone, added, replaced and removed.
        for value in [None, Some("1"), Some("2"), None] {
            let during = settings.during(|| {
                // SAFETY: no other test here changes the environment, or depends on it.
                unsafe { value.map_or_else(|| remove_var(OTHER), |value| set_var(OTHER, value)) };
                look()
            });
            assert_eq!(during, [Some("a".into()), Some("b".into()), before[2].clone()]);
            assert_eq!((look(), var_os(OTHER)), (before.clone(), value.map(Into::into)));
        }
    }
}
