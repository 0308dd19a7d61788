//! Nameless shared memory that vanishes with its last user.

use std::fs::File;
use std::io;

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{self, FallocateFlags, MemfdFlags, SealFlags};
use rustix::process::{Resource, getrlimit};

/// A sparse file in memory. It never shrinks, so a mapping within its length never faults.
#[derive(Debug)]
pub(crate) struct Memfd(pub File);

impl Memfd {
    /// Makes an empty file. The name only shows in `/proc`.
    pub fn create(name: &str) -> io::Result<Self> {
        let file = fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
        Ok(Self(file.into()))
    }

    /// Makes the file at least `len` bytes long, which takes no memory.
    pub fn grow(&self, len: u64) -> io::Result<()> {
        if self.0.metadata()?.len() >= len {
            return Ok(());
        }
        // Past this limit the kernel sends a fatal signal as well as an error.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < len) {
            let cause = format!("the file size limit (ulimit -f) is below {len} bytes");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
        }
        self.0.set_len(len)
    }

    /// Maps a range to read and write.
    pub fn map(&self, offset: u64, len: usize) -> io::Result<MmapRaw> {
        self.covering(offset, len)?.map_raw(&self.0)
    }

    /// Maps a range to read.
    pub fn map_read_only(&self, offset: u64, len: usize) -> io::Result<MmapRaw> {
        self.covering(offset, len)?.map_raw_read_only(&self.0)
    }

    /// Gives a range's pages back to the system. Every mapping of it then reads zeros.
    pub fn discard(&self, offset: u64, len: usize) {
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        if let Err(cause) = fs::fallocate(&self.0, hole, offset, len as u64) {
            tracing::warn!(%cause, "cannot give shared memory back before the job ends");
        }
    }

    fn covering(&self, offset: u64, len: usize) -> io::Result<MmapOptions> {
        if offset.saturating_add(len as u64) > self.0.metadata()?.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut options = MmapOptions::new();
        options.offset(offset).len(len);
        Ok(options)
    }
}
