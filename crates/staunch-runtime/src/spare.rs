//! A spare's life inside start-up, and the call that takes spares.

use std::io::Write;
use std::ops::Range;

use staunch_core::{CommId, Outcome, Peer, Role, Supply};
use staunch_witness::say_last;

use crate::growth::{Errand, Program, SpawnError};
use crate::{Engine, Runtime, Turn};

impl Runtime {
    /// The process whose place this one has taken, if it is a replacement.
    pub fn predecessor(&'static self) -> Option<Peer> {
        match self.lock().role() {
            Role::Replacement(predecessor) => Some(predecessor),
            _ => None,
        }
    }

    /// Whether a rebuild could find a replacement, as far as is known here.
    pub(crate) fn has_replacement(&self, engine: &Engine) -> bool {
        match self.supply {
            Supply::Nothing => false,
            Supply::Spares => engine.has_spare(),
            Supply::SparesAndNew => true,
        }
    }

    /// Returns once this process has a world. A spare that is never needed exits here.
    pub(crate) fn await_world(&'static self) {
        let mut turn = self.lock();
        if turn.role() == Role::Original {
            return;
        }
        let ignored = [libc::SIGUSR1, libc::SIGUSR2].map(Ignored::unless_handled);
        turn.stand_by(self.birth().map(|birth| birth.asker));
        turn.wait_until(|engine, _| {
            (engine.role() != Role::Spare || engine.is_excluded()).then_some(())
        });
        if let Role::Replacement(_) = turn.role() {
            return drop(ignored);
        }
        if turn.has_lost_every_rank() && turn.job_size() == turn.founders() {
            let last = turn.last_failed().unwrap_or_default();
            if let Some(code) = turn.abort_code(last) {
                self.end_job(code, |launcher| launcher.abort(code));
            } else if !self.can_spawn() {
                // Another launcher would take the job for a success, if its last task is one.
                say_last(format_args!("every rank has died, so spare {} ends the job", self.me));
                self.end_job(1, |launcher| launcher.report_death(last));
            }
        }
        drop(turn);
        self.withdraw()
    }
}

impl Turn {
    /// Gives every survivor a communicator with a replacement in each blank, or `OutOfSpares`.
    /// `comm` is not an intercommunicator.
    pub fn rebuild(&mut self, comm: CommId) -> Outcome {
        let supply = self.runtime.supply;
        let request = self.start_rebuild(comm, supply);
        while let Some(places) = self.wait_until(|engine, moment| {
            moment.end_if_stranded(engine, [request]);
            match engine.is_done(request) {
                true => Some(None),
                false => engine.wanted_processes(comm).map(|places| Some(places.to_vec())),
            }
        }) {
            let started = self.start_replacements(places);
            self.processes_started(comm, started);
        }
        self.complete(request)
    }

    fn start_replacements(&mut self, places: Vec<Peer>) -> Option<Range<Peer>> {
        let programs = places.into_iter().map(Program::Like).collect();
        match self.spawn(programs, Errand::Replacement(Vec::new())) {
            Ok(started) => Some(started),
            Err(SpawnError::Died) => Some(0..0),
            Err(cause) => {
                // The error that all members get cannot carry the cause.
                let line = format!("staunch: cannot start a replacement: {cause}\n");
                _ = self.state.unlocked(|| std::io::stderr().write_all(line.as_bytes()));
                None
            }
        }
    }
}

/// A signal that is ignored until this is dropped. Launchers send the user's signals to every
/// process, and a program may not handle them until after its start-up.
struct Ignored(libc::c_int);

impl Ignored {
    fn unless_handled(signal: libc::c_int) -> Option<Self> {
        // SAFETY: zeros are a valid `sigaction`, and with no new one the call only fills it.
        let is_default = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
                && action.sa_sigaction == libc::SIG_DFL
        };
        is_default.then(|| {
            // SAFETY: this installs no code.
            unsafe { libc::signal(signal, libc::SIG_IGN) };
            Self(signal)
        })
    }
}

impl Drop for Ignored {
    fn drop(&mut self) {
        // SAFETY: this installs no code.
        unsafe { libc::signal(self.0, libc::SIG_DFL) };
    }
}
