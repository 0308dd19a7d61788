//! One thread's turn at the engine.

use std::ops::{Deref, DerefMut};

use rustc_hash::FxHashMap;
use staunch_core::RequestId;
use staunch_witness::Witnesses;

use crate::departures::Departures;
use crate::lock::Guard;
use crate::{Engine, Runtime};

/// This process has entered finalize, so it can start nothing more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Finalized;

/// Takes the outcome of a request that no caller waits for.
///
/// It is called under the lock, and later dropped without it, on any thread, the keeper included.
/// So neither may run the program's code, and only the drop may call the runtime.
pub trait Recipient: Send {
    /// The request has ended, and this must take it.
    fn receive(&mut self, engine: &mut Engine, request: RequestId);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Running,
    Leaving,
    Left,
}

pub(crate) struct State {
    pub engine: Engine,
    pub witnesses: Witnesses,
    pub phase: Phase,
    pub departures: Departures,
    /// A caller has taken a turn since the keeper's last.
    pub was_called: bool,
    /// The keeper's next timed turn is far off.
    pub keeper_dozes: bool,
    /// Callers that sleep, or are about to.
    pub sleepers: u32,
    /// Something may have happened that they wait for.
    pub has_news: bool,
    recipients: FxHashMap<RequestId, Box<dyn Recipient>>,
}

impl State {
    pub fn new(engine: Engine, witnesses: Witnesses) -> Self {
        Self {
            engine,
            witnesses,
            phase: Phase::Running,
            departures: Departures::default(),
            was_called: false,
            keeper_dozes: false,
            sleepers: 0,
            has_news: false,
            recipients: FxHashMap::default(),
        }
    }
}

/// The engine, under its lock. A thread that has a turn must not ask for another.
// Two pointers and no padding, so that it moves in registers.
pub struct Turn {
    pub(crate) state: Guard<'static, State>,
    pub(crate) runtime: &'static Runtime,
}

impl Runtime {
    /// A turn in which to start something.
    #[inline(always)]
    pub fn enter(&'static self) -> Result<Turn, Finalized> {
        let turn = self.lock();
        if turn.state.phase == Phase::Running { Ok(turn) } else { Err(Finalized) }
    }

    /// Does `work` in a turn that has no duties before or after, if there can be one now. The work
    /// must not poll, nor end a request.
    #[inline(always)]
    pub fn glance<T>(&self, work: impl FnOnce(&mut Engine) -> Option<T>) -> Option<T> {
        let mut state = self.state.try_lock()?;
        if state.phase != Phase::Running
            || !state.was_called
            || state.sleepers > 0
            || state.departures.has_news(&self.host)
        {
            std::hint::cold_path();
            return None;
        }
        work(&mut state.engine)
    }

    /// A turn in which to finish something, which works after finalize too.
    #[inline(always)]
    pub fn lock(&'static self) -> Turn {
        let mut turn = Turn { state: self.state.lock(), runtime: self };
        turn.state.has_news = true;
        turn.attend();
        turn
    }
}

impl Turn {
    /// Gives a request to `recipient`, which keeps its buffers alive. It is no longer the caller's
    /// to take.
    pub fn hand_over(&mut self, request: RequestId, recipient: Box<dyn Recipient>) {
        self.state.recipients.insert(request, recipient);
        self.announce(request);
    }

    /// Whether this process has entered finalize.
    pub fn is_finalized(&self) -> bool {
        self.state.phase != Phase::Running
    }

    /// What a caller does now and then: notice deaths, and let the keeper know that it is active.
    #[inline(always)]
    pub(crate) fn attend(&mut self) {
        if !self.state.was_called {
            self.rouse_keeper();
        }
        self.notice_departures();
    }

    /// The caller may leave work behind, which should not wait for the end of a doze.
    #[cold]
    fn rouse_keeper(&mut self) {
        self.state.was_called = true;
        if std::mem::take(&mut self.state.keeper_dozes) {
            self.runtime.alarm.set();
        }
    }

    /// What comes before every release of the lock.
    #[inline(always)]
    pub(crate) fn publish(&mut self) {
        if self.has_announced() {
            self.serve_recipients();
        }
        // The keeper would be late: for the time, the descriptor, and a communicator that is freed.
        if self.has_notice() {
            self.collect_events();
        }
        if self.state.sleepers > 0 && std::mem::take(&mut self.state.has_news) {
            self.runtime.host.wake_self();
        }
    }

    #[cold]
    fn serve_recipients(&mut self) {
        let mut served = Vec::new();
        while let Some(request) = self.next_announced() {
            if let Some(mut recipient) = self.state.recipients.remove(&request) {
                recipient.receive(self, request);
                served.push(recipient);
            }
        }
        self.runtime.host.wake_self();
        self.state.unlocked(|| drop(served));
    }
}

impl Deref for Turn {
    type Target = Engine;

    #[inline(always)]
    fn deref(&self) -> &Engine {
        &self.state.engine
    }
}

impl DerefMut for Turn {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Engine {
        &mut self.state.engine
    }
}

impl Drop for Turn {
    #[inline(always)]
    fn drop(&mut self) {
        self.publish();
    }
}
