//! New processes in a running job, which only `staunch run` can start.

mod call;

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use staunch_core::{CommId, Peer, Rank, RankSet, Roster, SpawnFailure, SpawnStep, Spawning};
use staunch_pmi::Client;
use staunch_rails::Registrar;

pub use self::call::{Birth, Call, Command, Errand, Program};
use crate::{Runtime, Turn, exit_now, settings};

/// Why no process was added. None of those asked for is left.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message explains its variant")]
pub enum SpawnError {
    #[error(
        "only `staunch run` and its mpiexec can start new processes; with any launcher, start the job with spares (`--spares N` or STAUNCH_SPARES) and use rebuild"
    )]
    Unsupported,
    #[error("a new process ended before it had started up, or overran STAUNCH_SPAWN_DEADLINE")]
    Died,
    #[error("{0}")]
    Refused(String),
}

pub(crate) fn registrar(launcher: Option<&Arc<Client>>) -> Option<Registrar> {
    let launcher = launcher.filter(|launcher| launcher.is_staunch_run())?.clone();
    Some(Box::new(move |released| Roster::from_bytes(&Call::Roster(released).put(&launcher).ok()?)))
}

impl Runtime {
    /// Whether the launcher can start new processes.
    pub fn can_spawn(&self) -> bool {
        self.own_launcher().is_some()
    }

    /// `None` for a process that the job began with.
    pub fn birth(&self) -> Option<&Birth> {
        self.birth.as_ref()
    }

    /// The intercommunicator that a spawned child starts with. Whoever takes it frees it.
    pub fn parents(&self) -> Option<CommId> {
        self.parents
    }

    pub(crate) fn is_child(&self) -> bool {
        self.birth().is_some_and(|birth| matches!(birth.errand, Errand::Child(_)))
    }

    /// Ends a process that has turned out not to be needed. It is no death, and has no bearing on
    /// the job's exit status.
    pub fn withdraw(&'static self) -> ! {
        self.own_launcher().inspect(|launcher| _ = Call::Withdraw.put(launcher));
        _ = self.finalize();
        _ = std::io::stdout().flush();
        exit_now(0)
    }

    /// If the launcher has gone, this process is about to end whatever the answer.
    pub(crate) fn ratify(&self, admissions: u32, rejected: &RankSet) -> bool {
        let call = Call::Ratify(admissions, rejected.iter().collect());
        self.own_launcher().is_none_or(|launcher| call.ask(launcher).unwrap_or(true))
    }

    fn own_launcher(&self) -> Option<&Client> {
        self.launcher.as_deref().filter(|launcher| launcher.is_staunch_run())
    }
}

impl Turn {
    /// The collective that gives an intercommunicator between the members of `comm` and new
    /// processes. Only the root's `commands` matter, or else its reason for having none. Also gives
    /// how many processes the root wanted, if that is known here.
    pub fn spawn_children(
        &mut self,
        comm: CommId,
        root: Rank,
        commands: Result<Vec<Command>, String>,
    ) -> (Result<CommId, SpawnFailure>, u32) {
        let count = commands.iter().flatten().map(|it| it.count).fold(0, u32::saturating_add);
        let (mut spawning, mut step) = Spawning::begin(self, comm, root, count);
        loop {
            step = match step {
                SpawnStep::Wait(request) => {
                    let outcome = self.complete(request);
                    spawning.resume(self, outcome)
                }
                SpawnStep::Ask(note) => {
                    let cohort = commands.clone().and_then(|commands| {
                        let programs = commands.into_iter().map(Program::Command).collect();
                        self.spawn(programs, Errand::Child(note)).map_err(|error| error.to_string())
                    });
                    spawning.answer(self, cohort)
                }
                SpawnStep::Done(result) => return (result, spawning.count()),
            }
        }
    }

    /// Has the launcher start a cohort, and waits until all of it is in the job or none is.
    pub fn spawn(
        &mut self,
        mut programs: Vec<Program>,
        errand: Errand,
    ) -> Result<Range<Peer>, SpawnError> {
        let launcher = self.runtime.own_launcher().ok_or(SpawnError::Unsupported)?;
        let patience =
            settings::spawn_deadline().map_err(|it| SpawnError::Refused(it.to_string()))?;
        for program in &mut programs {
            if let Program::Command(command) = program {
                let own =
                    |it: &settings::Setting| Some((it.name.into(), std::env::var_os(it.name)?));
                command.environment.splice(..0, settings::ALL.iter().filter_map(own));
            }
        }
        self.publish();
        let answer = self.state.unlocked(|| Call::Spawn(programs, errand, patience).ask(launcher));
        let answer: Result<Range<Peer>, _> = answer.unwrap_or_else(|cause| Err(cause.to_string()));
        let cohort = answer.map_err(SpawnError::Refused)?;
        self.wait_until(|engine, moment| match engine.was_admitted(cohort.start) {
            Some(true) => Some(Ok(cohort.clone())),
            _ if engine.is_excluded() || moment.finalized => {
                Some(Err(SpawnError::Refused("this process is no longer in the job".into())))
            }
            Some(false) => Some(Err(SpawnError::Died)),
            None => None,
        })
    }
}
