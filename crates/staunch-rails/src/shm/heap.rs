//! Memory that the other ranks on this host can map.
//!
//! All of a rank's allocations lie in one sparse file, and no offset in it is ever used twice. So
//! new memory is zero, and a reader's mapping cannot go stale.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, Weak};

use memmap2::MmapRaw;
use staunch_core::memory::{Sink, Source};

use crate::host::{Memfd, Slot};

/// The file grows, and is mapped by its owner and by readers, in multiples of this.
pub(super) const CHUNK_BYTES: usize = 32 << 20;

/// Zeroed, page-aligned memory that every rail moves with the fewest copies. It stays valid until
/// it is dropped. A forked child shares it rather than getting a copy.
#[derive(Debug)]
pub struct Allocation(Arc<Block>);

#[derive(Debug)]
struct Block {
    chunk: Arc<Chunk>,
    start: usize,
    len: usize,
}

#[derive(Debug)]
struct Chunk {
    mapping: MmapRaw,
    file: Arc<Memfd>,
    offset: u64,
    /// Tells the owner from a forked child, which must not free the pages.
    pid: u32,
}

impl Allocation {
    /// The bytes, at the length that was asked for.
    pub fn sink(&self) -> Sink<'_> {
        let Block { chunk, start, len } = &*self.0;
        // SAFETY: the block lies within the mapping that it keeps, and hands out no references.
        unsafe { Sink::from_raw(chunk.mapping.as_mut_ptr().add(*start), *len) }
    }

    /// Another owner of the same memory.
    pub(crate) fn share(&self) -> Self {
        Self(self.0.clone())
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.chunk.pid == std::process::id() {
            self.chunk.file.discard(self.chunk.offset + self.start as u64, whole_pages(self.len));
        }
    }
}

#[derive(Default)]
pub(super) struct Heap {
    file: Option<Arc<Memfd>>,
    file_len: u64,
    /// The chunk that small allocations come from, and how much of it they have had.
    open: Option<(Arc<Chunk>, usize)>,
    /// By address.
    chunks: BTreeMap<usize, Weak<Chunk>>,
}

impl Heap {
    pub fn allocate(&mut self, len: usize, own: &Slot) -> io::Result<Allocation> {
        check_fits_host(len)?;
        let size = whole_pages(len);
        let (chunk, start) = match &mut self.open {
            Some((chunk, used)) if size <= CHUNK_BYTES - *used => {
                (chunk.clone(), std::mem::replace(used, *used + size))
            }
            _ => {
                let chunk = self.grow(size.next_multiple_of(CHUNK_BYTES), own)?;
                if size < CHUNK_BYTES {
                    self.open = Some((chunk.clone(), size));
                }
                (chunk, 0)
            }
        };
        Ok(Allocation(Arc::new(Block { chunk, start, len })))
    }

    /// Where `bytes` are in the file, if they are.
    pub fn offset_of(&self, bytes: Source<'_>) -> Option<u64> {
        let address = bytes.as_ptr() as usize;
        let (base, chunk) = self.chunks.range(..=address).next_back()?;
        let (chunk, start) = (chunk.upgrade()?, address - base);
        (bytes.len() <= chunk.mapping.len().checked_sub(start)?)
            .then(|| chunk.offset + start as u64)
    }

    fn grow(&mut self, len: usize, own: &Slot) -> io::Result<Arc<Chunk>> {
        let file = match &self.file {
            Some(file) => file.clone(),
            None => {
                let file = Memfd::create("staunch-heap")?;
                own.heap
                    .iter()
                    .zip(file.name()?)
                    .for_each(|(word, name)| word.store(name, Release));
                self.file.insert(Arc::new(file)).clone()
            }
        };
        let offset = self.file_len;
        file.grow(offset + len as u64)?;
        let mapping = file.map(offset, len)?;
        self.file_len += len as u64;
        let chunk = Arc::new(Chunk { mapping, file, offset, pid: std::process::id() });
        self.chunks.retain(|_, chunk| chunk.strong_count() > 0);
        self.chunks.insert(chunk.mapping.as_ptr() as usize, Arc::downgrade(&chunk));
        Ok(chunk)
    }
}

/// The kernel would promise any amount, and kill the process that used it.
pub(super) fn check_fits_host(len: usize) -> io::Result<()> {
    // SAFETY: the call only returns a number.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    if len / rustix::param::page_size() >= usize::try_from(pages).unwrap_or(1 << 32) {
        return Err(io::Error::new(io::ErrorKind::OutOfMemory, "this host has less memory"));
    }
    Ok(())
}

pub(super) fn whole_pages(len: usize) -> usize {
    len.max(1).next_multiple_of(rustix::param::page_size())
}
