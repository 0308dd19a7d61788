//! This rank's mappings of other ranks' allocations.

use std::io;
use std::sync::atomic::Ordering::Acquire;

use memmap2::MmapRaw;
use rustix::process::Pid;
use staunch_core::memory::Source;

use super::heap::CHUNK_BYTES;
use crate::host::{Memfd, Slot};

/// A view holds address space and page tables, but no memory that its owner has freed.
const MAX_VIEWS: usize = 256;

/// The most recently used is last.
#[derive(Default)]
pub(super) struct Views(Vec<View>);

struct View {
    owner: usize,
    offset: u64,
    mapping: MmapRaw,
}

impl Views {
    /// The heap of the rank in slot `owner`, from `offset` to the end of a view.
    pub fn view(
        &mut self,
        owner: usize,
        slot: &Slot,
        pid: Pid,
        offset: u64,
    ) -> io::Result<Source<'_>> {
        let start = (offset % CHUNK_BYTES as u64) as usize;
        let offset = offset - start as u64;
        match self.0.iter().rposition(|view| (view.owner, view.offset) == (owner, offset)) {
            Some(index) => self.0[index..].rotate_left(1),
            None => {
                let name = slot.heap.each_ref().map(|word| word.load(Acquire));
                let heap = Memfd::open(slot, pid, name, false)?;
                let mapping = heap.map_read_only(offset, CHUNK_BYTES)?;
                if self.0.len() == MAX_VIEWS {
                    self.0.remove(0);
                }
                self.0.push(View { owner, offset, mapping });
            }
        }
        let mapping = &self.0[self.0.len() - 1].mapping;
        // SAFETY: the mapping lasts as long as the borrow, and lies within a file that never shrinks.
        Ok(unsafe { Source::from_raw(mapping.as_ptr(), CHUNK_BYTES) }.part(start, CHUNK_BYTES))
    }

    pub fn close(&mut self, owner: usize) {
        self.0.retain(|view| view.owner != owner);
    }
}
