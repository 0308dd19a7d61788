//! Maps this library's code in advance. A recovery runs much of it for the first time, and should
//! wait neither for page faults nor for a shared file system.

use std::ffi::{c_int, c_void};

use rustix::mm::{Advice, madvise};

/// More than this is mostly the code of a program that has linked the library in.
const MOST_BYTES: usize = 4 << 20;

/// About what the kernel reads for one page fault, so a slice holds the keeper up no longer than that.
const SLICE_BYTES: usize = 128 << 10;

/// Each step maps a slice, and may block on the file system. Before Linux 5.14 they do nothing.
pub(crate) fn fault_in() -> impl Iterator<Item = ()> {
    let mut segment = 0..0_usize;
    // SAFETY: `find_own_segment` gets `segment`, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(find_own_segment), (&raw mut segment).cast()) };
    let start = segment.start & !(rustix::param::page_size() - 1);
    let end = if segment.len() <= MOST_BYTES { segment.end } else { start };
    (start..end).step_by(SLICE_BYTES).map(move |at| {
        let len = SLICE_BYTES.min(end - at);
        // SAFETY: this advice changes no contents.
        _ = unsafe { madvise(at as *mut c_void, len, Advice::LinuxPopulateRead) };
    })
}

unsafe extern "C" fn find_own_segment(
    object: *mut libc::dl_phdr_info,
    _: usize,
    found: *mut c_void,
) -> c_int {
    // SAFETY: the loader describes a loaded object.
    let object = unsafe { &*object };
    // SAFETY: and so many of its headers.
    let headers = (0..object.dlpi_phnum).map(|at| unsafe { *object.dlpi_phdr.add(at.into()) });
    let mut segments = headers.filter(|header| header.p_type == libc::PT_LOAD).map(|header| {
        let start = (object.dlpi_addr as usize).wrapping_add(header.p_vaddr as usize);
        start..start.wrapping_add(header.p_memsz as usize)
    });
    let Some(own) =
        segments.find(|segment| segment.contains(&(find_own_segment as *const () as usize)))
    else {
        return 0;
    };
    // SAFETY: it is the range that `fault_in` passed.
    unsafe { found.cast::<std::ops::Range<usize>>().write(own) };
    1
}
