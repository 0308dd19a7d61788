//! The calls on a window that may have to wait.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use staunch_core::window::{
    Kernels, Memory, Portal, Synchronisation, Transfer, WindowError, WindowId,
};
use staunch_core::{CommId, Peer, Rank, RequestId};

use crate::Turn;

impl Turn {
    /// Makes a window of an intracommunicator's members, on all survivors or on none.
    pub fn create_window(
        &mut self,
        comm: CommId,
        memory: Memory,
        unit: usize,
        kernels: Kernels,
    ) -> Result<WindowId, WindowError> {
        let mut founding = self.start_window(comm, memory, unit, kernels);
        self.wait_until(|engine, moment| engine.poll_window(&mut founding, moment.stalled))
    }

    /// What the members gave, and the way to whatever of it is mapped here.
    pub fn portal(&self, window: WindowId) -> Arc<Portal> {
        Arc::clone(self.state.engine.portal(window))
    }

    /// Starts an operation, whose buffers are in use until a flush or the end of its epoch.
    pub fn transfer(&mut self, window: WindowId, transfer: Transfer) -> Result<(), WindowError> {
        self.await_room(window, transfer.target);
        self.state.engine.transfer(window, transfer)
    }

    /// As [`Self::transfer`], with a request that ends when the buffers are free. It has any fault.
    pub fn start_transfer(
        &mut self,
        window: WindowId,
        transfer: Transfer,
    ) -> Result<RequestId, WindowError> {
        self.await_room(window, transfer.target);
        self.state.engine.start_transfer(window, transfer)
    }

    /// Waits until the operations that are under way to `target` are within their bound.
    pub fn await_room(&mut self, window: WindowId, target: Rank) {
        if !self.has_room_for_transfer(window, target) {
            self.wait_until(|engine, _| engine.has_room_for_transfer(window, target).then_some(()));
        }
    }

    /// Does a synchronisation. For a lock, it gives a process that died or left while it held that.
    pub fn synchronise(
        &mut self,
        window: WindowId,
        call: Synchronisation,
    ) -> Result<Option<Peer>, WindowError> {
        let is_flush = matches!(call, Synchronisation::Flush(_));
        let mut call = self.start_synchronising(window, call)?;
        if is_flush {
            // The program may be polling a location for a change that this engine has to make.
            self.step();
        }
        self.wait_until(|engine, moment| engine.poll_synchronising(&mut call, moment.stalled))
    }

    /// As a wait, but gives `false` where that would block.
    pub fn test_window(&mut self, window: WindowId) -> Result<bool, WindowError> {
        self.poll();
        let mut wait = self.start_synchronising(window, Synchronisation::Wait)?;
        self.poll_synchronising(&mut wait, false).transpose().map(|ended| ended.is_some())
    }

    /// Orders this thread's loads and stores with others' operations, and serves those that wait.
    pub fn sync_window(&mut self) {
        self.poll();
        fence(SeqCst);
    }
}
