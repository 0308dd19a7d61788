//! Nameless shared memory that vanishes with its last user.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{self, FallocateFlags, MemfdFlags, SealFlags};
use rustix::process::{Pid, Resource, getrlimit};

use super::Slot;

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

    /// Its descriptor and inode, by which the host's other ranks open it.
    pub fn name(&self) -> io::Result<[u64; 2]> {
        Ok([self.0.as_raw_fd() as u64, self.0.metadata()?.ino()])
    }

    /// Opens a file of the rank that has `slot` and `pid`. Unlike `pidfd_getfd`, this needs no right
    /// to attach to the process, so Yama allows it.
    pub fn open(
        slot: &Slot,
        pid: Pid,
        [descriptor, inode]: [u64; 2],
        is_writable: bool,
    ) -> io::Result<Self> {
        let file = OpenOptions::new()
            .read(true)
            .write(is_writable)
            .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
            .open(format!("/proc/{pid}/fd/{descriptor}"))?;
        let file = Self(file);
        if file.0.metadata()?.ino() != inode || !slot.life.is_held() || !file.never_shrinks() {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(file)
    }

    /// If it could, its owner could have any process that maps it killed by SIGBUS.
    pub fn never_shrinks(&self) -> bool {
        fs::fcntl_get_seals(&self.0).is_ok_and(|it| it.contains(SealFlags::SHRINK))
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
        // Another process may have made it longer meanwhile.
        self.0
            .set_len(len)
            .or_else(|cause| if self.0.metadata()?.len() >= len { Ok(()) } else { Err(cause) })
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
