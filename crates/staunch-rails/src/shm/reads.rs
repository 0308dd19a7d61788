//! Copying straight from another rank's memory, a slice at a time.
//!
//! The owner takes no part. It withdraws memory by changing a word that the reader checks after
//! its last byte.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::io::{self, ErrorKind};

use rustc_hash::FxBuildHasher;
use rustix::process::Pid;
use staunch_core::memory::Sink;
use staunch_core::rail::{Declined, Event, ReadId, RemoteKey};

use super::inbox::Inbox;
use super::views::Views;
use crate::host::Host;

/// The most that one poll copies, and so what a frame or another thread may have to wait for.
pub(crate) const SLICE_BYTES: usize = 256 << 10;

/// What a [`RemoteKey`] says on this rail.
#[derive(Clone, Copy)]
pub(super) struct Key {
    pub address: u64,
    pub len: u64,
    pub generation: u64,
    /// Where the bytes are in their owner's heap, if they are.
    pub heap_offset: Option<u64>,
}

impl From<Key> for RemoteKey {
    fn from(Key { address, len, generation, heap_offset }: Key) -> Self {
        let offset = heap_offset.unwrap_or(u64::MAX);
        Self([address, len, generation ^ checksum(address, len, offset), offset])
    }
}

impl From<RemoteKey> for Key {
    fn from(RemoteKey([address, len, sealed, offset]): RemoteKey) -> Self {
        let generation = sealed ^ checksum(address, len, offset);
        Self { address, len, generation, heap_offset: (offset != u64::MAX).then_some(offset) }
    }
}

/// Mixed into the generation, so that a damaged key fails as a withdrawn one does.
fn checksum(address: u64, len: u64, offset: u64) -> u64 {
    FxBuildHasher.hash_one((address, len, offset))
}

struct Read {
    id: ReadId,
    slot: usize,
    pid: Pid,
    key: Key,
    into: Sink<'static>,
    done: usize,
}

/// The ways of reading one rank that the system has refused.
#[derive(Clone, Copy, Default)]
struct Refused {
    mapping: bool,
    kernel: bool,
}

#[derive(Default)]
pub(super) struct Reads {
    queue: VecDeque<Read>,
    views: Views,
    /// By slot.
    refused: Vec<Refused>,
    pub bytes_mapped: u64,
    pub bytes_by_kernel: u64,
    pub failed: u64,
}

impl Reads {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn start(
        &mut self,
        host: &Host,
        slot: usize,
        mut key: Key,
        into: Sink<'static>,
        id: ReadId,
    ) -> Result<(), Declined> {
        let board = host.board();
        let pid = board.slot(slot).process.pid_for(&board.slot(host.own_slot()).process);
        self.refused.resize(self.refused.len().max(slot + 1), Refused::default());
        let refused = self.refused[slot];
        key.heap_offset = key.heap_offset.filter(|_| !refused.mapping);
        if into.len() as u64 > key.len || key.heap_offset.is_none() && refused.kernel {
            return Err(Declined);
        }
        self.queue.push_back(Read { id, slot, pid: pid.ok_or(Declined)?, key, into, done: 0 });
        Ok(())
    }

    pub fn cancel(&mut self, slot: usize, id: ReadId) {
        self.queue.retain(|read| (read.slot, read.id) != (slot, id));
    }

    pub fn close(&mut self, slot: usize) {
        self.queue.retain(|read| read.slot != slot);
        self.views.close(slot);
        self.refused.get_mut(slot).map(std::mem::take);
    }

    /// Copies one slice of the read whose turn it is, and reports the read if that ends it.
    #[inline(never)]
    pub fn advance(&mut self, host: &Host, inbox: &mut Inbox) -> Option<Event<'static>> {
        let mut read = self.queue.pop_front()?;
        // The first check keeps us out of a stranger that has a dead rank's pid.
        let whole = inbox.is_good(read.slot, read.key.generation)
            && self.copy_slice(host, &mut read).is_ok()
            && inbox.is_good(read.slot, read.key.generation);
        if whole && read.done < read.into.len() {
            self.queue.push_back(read);
            return None;
        }
        self.failed += u64::from(!whole);
        Some(Event::Read { id: read.id, whole })
    }

    fn copy_slice(&mut self, host: &Host, read: &mut Read) -> io::Result<()> {
        let into = read.into.part(read.done, SLICE_BYTES);
        let refused = &mut self.refused[read.slot];
        if let Some(offset) = read.key.heap_offset {
            let offset = offset.saturating_add(read.done as u64);
            match self.views.view(read.slot, host.board().slot(read.slot), read.pid, offset) {
                Ok(from) => {
                    into.fill_from(from);
                    let copied = into.len().min(from.len());
                    read.done += copied;
                    self.bytes_mapped += copied as u64;
                    return Ok(());
                }
                Err(cause) => {
                    refused.mapping |= is_refusal(&cause);
                    read.key.heap_offset = None;
                }
            }
        }
        let address = read.key.address.saturating_add(read.done as u64);
        let copied = read_process(read.pid, address, into)
            .inspect_err(|cause| refused.kernel |= is_refusal(cause))?;
        read.done += copied;
        self.bytes_by_kernel += copied as u64;
        Ok(())
    }
}

/// Whether seccomp, Yama or the kernel's build forbids the call, now and from now on.
fn is_refusal(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::PermissionDenied | ErrorKind::Unsupported)
}

/// Copies at least one byte from another address space.
fn read_process(pid: Pid, address: u64, into: Sink<'_>) -> io::Result<usize> {
    let local = libc::iovec { iov_base: into.as_ptr().cast(), iov_len: into.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: into.len() };
    // SAFETY: the kernel writes only within the sink, and checks the remote range itself.
    match unsafe { libc::process_vm_readv(pid.as_raw_pid(), &local, 1, &remote, 1, 0) } {
        ..0 => Err(io::Error::last_os_error()),
        0 => Err(ErrorKind::UnexpectedEof.into()),
        copied => Ok(copied as usize),
    }
}
