//! The one unreliable queue pair, which carries dial packets.

use std::sync::Arc;

use staunch_ibverbs_sys::*;
use zerocopy::IntoBytes;

use super::VerbsError;
use super::adapter::{AddressHandle, CompletionQueue, Device, Pool, QueuePair};
use super::address::LocalPort;
use super::counters::Counters;
use super::seal::Sealed;
use super::tuning::DATAGRAMS;

/// The adapter leaves room for a global route header in front of every datagram.
const ROUTE_HEADER_BYTES: usize = 40;
const BUFFER_BYTES: usize = (ROUTE_HEADER_BYTES + size_of::<Sealed>()).next_multiple_of(64);
/// No datagram is longer than the largest MTU.
const OVERFLOW_BYTES: usize = 4096;

/// The id of a request is its buffer's index. The first [`DATAGRAMS`] buffers are for receives.
pub struct Datagrams {
    pair: QueuePair,
    pool: Pool,
    /// Every receive ends in this one buffer, which is never read. A stranger's datagram that did
    /// not fit would stop the queue pair.
    overflow: Pool,
    /// Where each send buffer is bound, while it is in use.
    sending: Vec<Option<Arc<AddressHandle>>>,
    /// Requests that have yet to complete.
    posted: u32,
    /// An error has stopped the queue pair, which can happen when its link goes down.
    stopped: bool,
}

impl Datagrams {
    pub fn new(
        device: &Arc<Device>,
        completions: &Arc<CompletionQueue>,
        port: &LocalPort,
    ) -> Result<Self, VerbsError> {
        let mut datagrams = Self {
            pair: QueuePair::datagram(completions, DATAGRAMS)?,
            pool: Pool::new(device, 2 * DATAGRAMS, BUFFER_BYTES)?,
            overflow: Pool::new(device, 1, OVERFLOW_BYTES)?,
            sending: vec![None; DATAGRAMS as usize],
            posted: 0,
            stopped: true,
        };
        datagrams.start(port)?;
        Ok(datagrams)
    }

    #[inline]
    pub fn number(&self) -> u32 {
        self.pair.number
    }

    /// Whether it has stopped, and the last completion from before has been taken.
    #[inline]
    pub fn needs_start(&self) -> bool {
        self.stopped && self.posted == 0
    }

    /// Starts the queue pair afresh. It keeps its number, which peers know.
    pub fn start(&mut self, port: &LocalPort) -> Result<(), VerbsError> {
        self.pair.start(port)?;
        self.stopped = false;
        (0..DATAGRAMS).try_for_each(|buffer| self.post_receive(buffer))
    }

    pub fn stop(&mut self) {
        if !std::mem::replace(&mut self.stopped, true)
            && let Err(error) = self.pair.flush()
        {
            tracing::warn!(%error, "cannot flush the queue pair for dials");
        }
    }

    pub fn is_sending(&self) -> bool {
        self.sending.iter().any(Option::is_some)
    }

    /// Sends `packet`, or drops it as the network might.
    pub fn send(&mut self, to: &Arc<AddressHandle>, packet: &Sealed) {
        let free = self.sending.iter().position(Option::is_none);
        let Some(slot) = free.filter(|_| !self.stopped) else { return };
        let buffer = DATAGRAMS + slot as u32;
        self.pool.bytes(buffer).fill_from(packet.as_bytes().into());
        let request = ibv_send_wr {
            wr_id: buffer.into(),
            opcode: IBV_WR_SEND,
            // Solicited, so that the keeper of a busy peer answers.
            send_flags: IBV_SEND_SIGNALED | IBV_SEND_SOLICITED,
            wr: to.target(),
            ..Default::default()
        };
        let entry = self.pool.entry(buffer, size_of::<Sealed>());
        // SAFETY: `sending` reserves the buffer and keeps the address handle until the completion.
        match unsafe { self.pair.post(request, &mut [entry]) } {
            Ok(()) => {
                self.sending[slot] = Some(to.clone());
                self.posted += 1;
            }
            Err(_) => self.stop(),
        }
    }

    /// Takes one of this queue pair's completions, and returns the packet that it brought.
    pub fn complete(&mut self, completion: &ibv_wc, counters: &mut Counters) -> Option<Sealed> {
        self.posted = self.posted.saturating_sub(1);
        let buffer = completion.wr_id as u32;
        let succeeded = completion.status == IBV_WC_SUCCESS;
        if !succeeded {
            self.stop();
        }
        if let Some(slot) = buffer.checked_sub(DATAGRAMS) {
            self.sending[slot as usize] = None;
            return None;
        }
        let fits = completion.byte_len as usize == ROUTE_HEADER_BYTES + size_of::<Sealed>();
        counters.stray_packets += u64::from(succeeded && !fits);
        let arrived = self.pool.bytes(buffer).as_source().part(ROUTE_HEADER_BYTES, usize::MAX);
        let packet = arrived.split_value().filter(|_| succeeded && fits).map(|(packet, _)| packet);
        if !self.stopped && self.post_receive(buffer).is_err() {
            self.stop();
        }
        packet
    }

    fn post_receive(&mut self, buffer: u32) -> Result<(), VerbsError> {
        self.pair.post_receive(buffer.into(), [(&self.pool, buffer), (&self.overflow, 0)])?;
        self.posted += 1;
        Ok(())
    }
}
