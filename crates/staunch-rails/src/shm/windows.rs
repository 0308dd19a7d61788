//! Memory for windows, which the host's ranks map to load from and store to.
//!
//! Each allotment is a file of its own, and nothing ever punches a hole in it. So its contents last
//! until its last mapping goes, whoever dies or frees it first. A key is four words:
//!
//! ```text
//! | the owner's descriptor | inode | length | 0 |
//! ```

use std::io;
use std::sync::Arc;

use staunch_core::Peer;
use staunch_core::memory::Sink;
use staunch_core::rail::{Allotment, Mapping, RemoteKey};

use super::heap::{check_fits_host, whole_pages};
use crate::host::{Host, Memfd};

pub(super) fn allocate(len: usize) -> io::Result<Allotment> {
    check_fits_host(len)?;
    let file = Memfd::create("staunch-window")?;
    file.grow(whole_pages(len) as u64)?;
    let [descriptor, inode] = file.name()?;
    let key = RemoteKey([descriptor, inode, len as u64, 0]);
    Ok(Allotment { mapping: map_whole(&file, len)?, key, offer: Box::new(file) })
}

pub(super) fn map(host: &Host, owner: Peer, key: RemoteKey) -> io::Result<Mapping> {
    let (board, RemoteKey([descriptor, inode, len, _])) = (host.board(), key);
    let slot = board.slot(host.slot_of(owner).ok_or(io::ErrorKind::NotFound)?);
    let pid = slot.process.pid_for(&board.slot(host.own_slot()).process);
    let file = Memfd::open(slot, pid.ok_or(io::ErrorKind::NotFound)?, [descriptor, inode], true)?;
    let len = usize::try_from(len).map_err(io::Error::other)?;
    check_fits_host(len)?;
    map_whole(&file, len)
}

fn map_whole(file: &Memfd, len: usize) -> io::Result<Mapping> {
    let pages = Arc::new(file.map(0, whole_pages(len))?);
    // SAFETY: the pages cover `len`, and lie within a file that never shrinks.
    Ok(unsafe { Mapping::new(Sink::from_raw(pages.as_mut_ptr(), len), pages) })
}
