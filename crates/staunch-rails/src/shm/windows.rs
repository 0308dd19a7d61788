//! This rank's mappings of other ranks' allocations.

use std::fs::OpenOptions;
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::atomic::Ordering::Acquire;

use memmap2::MmapRaw;
use rustix::process::Pid;
use staunch_core::memory::Source;

use super::heap::CHUNK_BYTES;
use crate::host::{Memfd, Slot};

/// A window holds address space and page tables, but no memory that its owner has freed.
const MAX_WINDOWS: usize = 256;

/// The most recently used is last.
#[derive(Default)]
pub(super) struct Windows(Vec<Window>);

struct Window {
    owner: usize,
    offset: u64,
    mapping: MmapRaw,
}

impl Windows {
    /// The heap of the rank in slot `owner`, from `offset` to the end of a window.
    pub fn view(
        &mut self,
        owner: usize,
        slot: &Slot,
        pid: Pid,
        offset: u64,
    ) -> io::Result<Source<'_>> {
        let start = (offset % CHUNK_BYTES as u64) as usize;
        let offset = offset - start as u64;
        match self.0.iter().rposition(|window| (window.owner, window.offset) == (owner, offset)) {
            Some(index) => self.0[index..].rotate_left(1),
            None => {
                let mapping = open_heap(slot, pid)?.map_read_only(offset, CHUNK_BYTES)?;
                if self.0.len() == MAX_WINDOWS {
                    self.0.remove(0);
                }
                self.0.push(Window { owner, offset, mapping });
            }
        }
        let mapping = &self.0[self.0.len() - 1].mapping;
        // SAFETY: the mapping lasts as long as the borrow, and lies within a file that never shrinks.
        Ok(unsafe { Source::from_raw(mapping.as_ptr(), CHUNK_BYTES) }.part(start, CHUNK_BYTES))
    }

    pub fn close(&mut self, owner: usize) {
        self.0.retain(|window| window.owner != owner);
    }
}

/// Unlike `pidfd_getfd`, this needs no right to attach to the process, so Yama allows it.
fn open_heap(slot: &Slot, pid: Pid) -> io::Result<Memfd> {
    let [descriptor, inode] = slot.heap.each_ref().map(|word| word.load(Acquire));
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(format!("/proc/{pid}/fd/{descriptor}"))?;
    if file.metadata()?.ino() != inode || !slot.life.is_held() {
        return Err(io::ErrorKind::NotFound.into());
    }
    Ok(Memfd(file))
}
