//! The reads and writes that this end has started, which a connection posts and ends in order.

use std::sync::Arc;

use staunch_core::Peer;
use staunch_core::rail::{Access, Declined};
use staunch_ibverbs_sys::ibv_send_rdma;

use super::Verbs;
use super::adapter::{Buffer, Region};
use super::counters::Counters;
use super::outbox::Refusal;
use super::progress::Ready;
use crate::errand::Errand;

/// A read or a write that has not ended.
pub struct Transfer {
    pub errand: Errand,
    local: Access,
    /// A short one needs none.
    region: Option<Arc<Region>>,
    bounce: Option<Buffer>,
    remote: ibv_send_rdma,
    /// The bytes that the adapter has been asked for.
    asked: usize,
}

impl Transfer {
    pub fn uses(&self, region: &Arc<Region>) -> bool {
        self.region.as_ref().is_some_and(|it| Arc::ptr_eq(it, region))
    }

    pub fn is_posted_put(&self) -> bool {
        self.asked > 0 && matches!(self.local, Access::Put(_))
    }

    /// Must come straight after its last piece is retired, which has made its buffer spare.
    pub fn finish(self, counters: &mut Counters) -> Errand {
        if let (Access::Get(into), Some(buffer)) = (self.local, self.bounce) {
            into.fill_from(buffer.bytes.as_source());
        }
        counters.count_whole(self.errand, self.local);
        self.errand
    }
}

impl Verbs {
    pub(super) fn start_transfer(
        &mut self,
        peer: Peer,
        errand: Errand,
        (local, region): (Access, Option<Arc<Region>>),
        remote: ibv_send_rdma,
    ) -> Result<(), Declined> {
        let transfer = Transfer { errand, local, region, bounce: None, remote, asked: 0 };
        self.links.get(peer).usable().ok_or(Declined)?.transfers.push_back(transfer);
        if !self.waiting_to_post.contains(&peer) && !self.post_transfers(peer) {
            self.waiting_to_post.push(peer);
        }
        Ok(())
    }

    pub(super) fn resume_transfers(&mut self) {
        let mut peers = std::mem::take(&mut self.waiting_to_post);
        peers.retain(|&peer| !self.post_transfers(peer));
        self.waiting_to_post = peers;
    }

    /// Posts as many pieces as there is room for, and says whether none is left waiting.
    fn post_transfers(&mut self, peer: Peer) -> bool {
        let link = self.links.get(peer);
        let (Some(path), Some(connection)) = (link.path, link.usable()) else { return true };
        for transfer in &mut connection.transfers {
            let len = transfer.local.bytes().len();
            while transfer.asked < len {
                let piece = transfer.local.part(transfer.asked, path.max_message);
                let remote_addr = transfer.remote.remote_addr + transfer.asked as u64;
                let remote = ibv_send_rdma { remote_addr, ..transfer.remote };
                let end = transfer.asked + piece.bytes().len();
                let (queue, local) = (&mut connection.queue, (piece, transfer.region.as_deref()));
                // SAFETY: the transfer stays in `transfers`, with its region, until its last piece
                // is retired or the queue pair is destroyed.
                match unsafe {
                    self.outbox.transfer(queue, remote, local, end == len, &mut self.counters)
                } {
                    Ok(bounce) => (transfer.asked, transfer.bounce) = (end, bounce),
                    Err(Refusal::NoRoom) => return false,
                    Err(Refusal::Failed(error)) => {
                        // The adapter may have the piece all the same, so a cancel must break.
                        transfer.asked = end;
                        self.sever_after(peer, &error);
                        return true;
                    }
                }
            }
        }
        true
    }

    pub(super) fn stop_transfer(&mut self, peer: Peer, errand: Errand) {
        // One that has already ended needs no break.
        self.harvest_all();
        if let Some(connection) = &mut self.links.get(peer).connection
            && let Some(index) = connection.transfers.iter().position(|it| it.errand == errand)
        {
            match connection.transfers[index].asked {
                0 => drop(connection.transfers.remove(index)),
                _ => self.break_connection(peer),
            }
        }
        let is_its_end = |&(from, ready): &(Peer, Ready)| {
            from == peer && matches!(ready, Ready::Ended { errand: it, .. } if it == errand)
        };
        if let Some(index) = self.ready.iter().position(is_its_end) {
            self.ready.remove(index);
        }
    }
}
