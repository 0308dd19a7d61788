//! The ways out of a job: finalize, abort and kill.

use std::io::Write;
use std::sync::PoisonError;
use std::time::{Duration, Instant};

use staunch_core::{CommId, Fault, Peer};
use staunch_pmi::Client;
use staunch_rails::Driven;

use crate::timeline::{What, recorder};
use crate::turn::Phase;
use crate::{Engine, Level, Runtime, Turn};

/// The abort code of a process that was killed on request, which is a shell's status for SIGKILL.
pub const KILL_CODE: i32 = 128 + libc::SIGKILL;

/// How long a rank that has finalized waits for the others to hear that they may go, and then for
/// its last frames to arrive. Only a fault makes either last that long.
const PARTING: Duration = Duration::from_secs(2);
const FLUSHING: Duration = Duration::from_millis(200);

impl Runtime {
    /// Waits until every living process that this one is connected to has called it, and then leaves the job. Requests that are
    /// still under way then end with a fault. It fails if it is repeated, or if this process had
    /// been excluded.
    pub fn finalize(&'static self) -> Result<(), Fault> {
        let result = self.leave();
        recorder::flush();
        result
    }

    fn leave(&'static self) -> Result<(), Fault> {
        if self.is_forked() {
            return Err(Fault::Finalized);
        }
        let mut turn = self.enter().map_err(|_| Fault::Finalized)?;
        if turn.is_excluded() {
            turn.state.witnesses.record_excluded();
            return Err(Fault::Excluded);
        }
        turn.state.phase = Phase::Leaving;
        let request = turn.start_finalize();
        if turn.complete(request).fault.is_some() {
            // Its work is done, but others would take a finalized rank for proof that all may go.
            turn.state.witnesses.record_excluded();
            return Ok(());
        }
        turn.collect_events();
        recorder::record(What::Finalize);
        if turn.rail().network_address().is_some() {
            let parting = turn.start_parting();
            turn.linger(PARTING, |engine| engine.is_done(parting));
            turn.linger(FLUSHING, |engine| !engine.owes_frames() && engine.rail().is_flushed());
        }
        turn.shut_down();
        turn.rail_mut().unpin();
        turn.state.phase = Phase::Left;
        drop(turn);

        self.host.ring_own_keeper();
        if let Some(keeper) = self.keeper.lock().unwrap_or_else(PoisonError::into_inner).take() {
            _ = keeper.join();
        }
        if let Some(Err(cause)) = self.launcher.as_ref().map(|launcher| launcher.finalize()) {
            tracing::warn!(%cause, "the launcher did not hear that this rank finalized");
        }
        self.host.leave();
        self.state.lock().witnesses.record_left();
        Ok(())
    }

    /// Ends the whole job, with `code` as its exit status. A process that has been excluded speaks
    /// for no one, and ends only itself.
    pub fn abort(&self, code: i32) -> ! {
        _ = std::io::stdout().flush();
        recorder::record(What::Abort { code, communicator: None });
        // Held to the end, so that the keeper does not take the launcher's kills for deaths.
        let state = (!self.is_forked()).then(|| self.state.lock());
        if let Some(state) = &state
            && self.level() != Level::Fatal
            && state.engine.is_excluded()
        {
            state.witnesses.record_excluded();
            exit_now(code);
        }
        self.end_job(code, |launcher| launcher.abort(code))
    }

    /// Ends exactly the members of `comm`, in both its groups. At [`Level::Fatal`], on the world, or
    /// if no other process lives, that is [`Self::abort`].
    pub fn abort_members(&'static self, comm: CommId, code: i32) -> ! {
        _ = std::io::stdout().flush();
        let is_scoped = self.level() != Level::Fatal && comm != CommId::WORLD && !self.is_forked();
        if let Some(mut turn) = is_scoped.then(|| self.enter().ok()).flatten() {
            let (own, other) = (turn.group(comm).clone(), turn.peers(comm).clone());
            let is_member = |&peer: &Peer| own.contains(peer) || other.contains(peer);
            let members: Vec<_> = turn.living().filter(is_member).collect();
            if turn.living().count() > members.len() {
                recorder::record(What::Abort { code, communicator: Some(turn.name(comm)) });
                turn.carry_out(members, code, self.me);
            }
        }
        self.abort(code)
    }

    /// Stays alive until the launcher acts, so that no one takes this exit for another death.
    pub(crate) fn end_job(
        &self,
        code: i32,
        ask: impl FnOnce(&Client) -> Result<(), staunch_pmi::Error>,
    ) -> ! {
        recorder::flush();
        if let Some(launcher) = self.launcher.as_deref().filter(|launcher| ask(launcher).is_ok()) {
            launcher.await_hang_up(Duration::from_secs(5));
        }
        exit_now(code)
    }

    fn is_forked(&self) -> bool {
        std::process::id() != self.pid
    }
}

impl Turn {
    /// Ends one process, which may be this one, and returns once it is known here to be dead.
    pub fn kill(&mut self, peer: Peer) -> Result<(), Fault> {
        self.carry_out([peer], KILL_CODE, peer);
        if self.is_gone(peer) {
            Ok(())
        } else {
            Err(if self.is_excluded() { Fault::Excluded } else { Fault::Finalized })
        }
    }

    /// Sentences `peers`, and waits for `last` to die. The keeper does the killing.
    fn carry_out(&mut self, peers: impl IntoIterator<Item = Peer>, code: i32, last: Peer) {
        if !self.is_excluded() {
            self.sentence(peers, code);
            self.runtime.host.ring_own_keeper();
        }
        self.wait_until(|engine, moment| {
            (engine.is_gone(last) || engine.is_excluded() || moment.finalized).then_some(())
        });
    }

    /// Drives the engine until `is_done`, but for no longer than `patience`.
    fn linger(&mut self, patience: Duration, is_done: impl Fn(&Engine) -> bool) {
        let began = Instant::now();
        while !is_done(self) && began.elapsed() < patience {
            self.attend();
            if !self.catch_up() {
                let pause = (began.elapsed() / 8).min(Duration::from_millis(5));
                self.state.unlocked(|| std::thread::sleep(pause));
            }
        }
    }
}

/// Exits without running the program's exit handlers, which may call this library. A code that is
/// not zero never becomes status 0.
pub fn exit_now(code: i32) -> ! {
    recorder::flush();
    let status = if code != 0 && code as u8 == 0 { 1 } else { code };
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}
