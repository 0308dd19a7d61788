//! The event loop that serves PMI, witnesses deaths and acts on signals.

mod growth;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, epoll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal};
use staunch_pmi::{Action, Server};
use staunch_witness::JobWitness;

use super::Error;
use super::cohort::Cohort;
use super::connection::Arrival;
use super::journal::Journal;
use super::launch::Launcher;
use super::ledger::Ledger;
use super::output::{Output, Pipes};
use super::rank::{Rank, Ranks};
use super::recipes::Recipes;
use super::signals::{Inbox, Request};
use crate::death::Death;
use crate::os::process::{Exit, Watched, reap};
use crate::os::{poll, signal, timespec, tree};

/// How long to wait for the status of a rank that is known to be dead.
const STATUS_WAIT: Duration = Duration::from_secs(1);

/// How long a job that was told to terminate waits for a reader of its last output.
const LAST_OUTPUT_WAIT: Duration = Duration::from_secs(1);

/// A rank that keeps to the protocol needs two; one that does not must not starve the loop.
const READS_PER_TURN: usize = 8;

/// The keys of the inbox's events and the witness's. The key of any other event is its rank.
const INBOX: u64 = u64::MAX;
const WITNESS: u64 = u64::MAX - 1;

/// Runs the job, and gives its exit status.
pub fn run(launcher: Launcher, stdin: Stdio, inbox: Inbox) -> Result<u8, Error> {
    let mut pipes = Pipes::new();
    let mut witness = JobWitness::new(launcher.job.size() as u32)?;
    let ranks = launcher.start(stdin, &mut pipes, &mut witness)?;
    let mut supervisor = Supervisor {
        events: epoll::create(epoll::CreateFlags::CLOEXEC)?,
        server: Server::new(std::process::id(), launcher.job.ranks().map(|(index, _)| index)),
        ledger: Ledger::new(ranks.len()).with_spares(launcher.job.spares()),
        ranks: Ranks::new(ranks),
        witness,
        inbox,
        output: pipes.forward()?,
        journal: launcher.timeline.clone().map(Journal::start).transpose()?,
        status_deadline: None,
        is_abandoned: false,
        needs_verdict: false,
        recipes: Recipes::new(launcher.job),
        cohorts: BTreeMap::new(),
        launcher,
    };
    supervisor.supervise()?;
    tree::kill_descendants(&[]);
    if let Some(journal) = &supervisor.journal {
        let status = supervisor.ledger.status(supervisor.server.policy());
        journal.end(status, supervisor.ranks.get(0).map(|rank| rank.pid));
    }
    Ok(supervisor.finish()?)
}

struct Supervisor<'a> {
    launcher: Launcher<'a>,
    recipes: Recipes,
    /// Those that are starting, by their first processes.
    cohorts: BTreeMap<u32, Cohort>,
    events: OwnedFd,
    server: Server,
    ledger: Ledger,
    ranks: Ranks,
    witness: JobWitness,
    inbox: Inbox,
    output: Output,
    journal: Option<Journal>,
    status_deadline: Option<Instant>,
    is_abandoned: bool,
    /// Keeps the cost of a put or get apart from the size of the job.
    needs_verdict: bool,
}

impl Supervisor<'_> {
    fn supervise(&mut self) -> io::Result<()> {
        for fd in self.inbox.descriptors() {
            self.watch(fd, INBOX)?;
        }
        self.watch(&self.witness, WITNESS)?;
        for (key, connection) in (0..).zip(self.ranks.founders().flat_map(|rank| &rank.connection))
        {
            self.watch(connection, key)?;
        }
        let mut events = Vec::with_capacity(256);
        while !self.is_abandoned && !self.is_over() {
            let deadlines = self.cohorts.values().filter_map(Cohort::deadline);
            let timeout = timespec(deadlines.chain(self.status_deadline).min().map(time_until));
            retry_on_intr(|| {
                epoll::wait(&self.events, spare_capacity(&mut events), timeout.as_ref())
            })?;
            for event in events.drain(..) {
                match event.data.u64() {
                    INBOX => self.read_inbox(),
                    WITNESS => self.witness.attend(),
                    rank if self.ranks.get(rank as u32).is_some() => self.attend(rank as u32),
                    _ => {}
                }
            }
            if self.needs_verdict || self.status_deadline.is_some() || !self.cohorts.is_empty() {
                self.judge();
            }
            self.witness.publish().into_iter().for_each(|rank| self.server.forget(rank));
        }
        Ok(())
    }

    fn watch(&self, fd: impl AsFd, key: u64) -> io::Result<()> {
        Ok(epoll::add(&self.events, fd, epoll::EventData::new_u64(key), epoll::EventFlags::IN)?)
    }

    fn is_over(&self) -> bool {
        self.status_deadline.is_none()
            && (self.ledger.is_ending() || self.ranks.running().next().is_none())
    }

    fn read_inbox(&mut self) {
        self.needs_verdict = true;
        while !self.is_abandoned
            && let Some(request) = self.inbox.take()
        {
            match request {
                Request::Reap => {
                    std::iter::from_fn(reap).for_each(|(pid, exit)| self.reaped(pid, exit))
                }
                Request::Terminate(signal) => self.terminate(signal),
                Request::Forward(signal) => {
                    self.ranks.running().for_each(|rank| rank.signal(signal))
                }
                Request::Suspend => {
                    self.cohorts.values_mut().for_each(Cohort::stop_clock);
                    tree::stop_descendants();
                }
                Request::Resume => {
                    tree::continue_descendants();
                    self.cohorts.values_mut().for_each(Cohort::restart_clock);
                }
                Request::Abandon => self.is_abandoned = true,
            }
        }
    }

    fn terminate(&mut self, signal: Signal) {
        let number = signal.as_raw();
        if self.ledger.interruption().is_some() {
            let reason = format!("killing the job on a second signal ({})", signal::name(number));
            self.ledger.end_job(Exit::Signal(number).status(), reason);
        } else {
            self.ledger.interrupted(number);
            self.ranks.running().for_each(|rank| rank.signal(signal));
        }
    }

    /// Looks at a rank's socket and its wrapped process. A last line always counts before an exit.
    fn attend(&mut self, rank: u32) {
        let exit = self.wrapped_exit(rank);
        self.serve(rank);
        if let Some((pid, exit)) = exit {
            self.wrapped_ended(rank, pid, exit);
        }
    }

    fn serve(&mut self, rank: u32) {
        for _ in 0..READS_PER_TURN {
            let connection = &mut self.ranks[rank].connection;
            match connection.as_mut().map(|connection| connection.receive()) {
                Some(Arrival::From(sender)) => {
                    if let Err(error) = self.answer(rank, sender) {
                        let state = &mut self.ranks[rank];
                        state.connection = None;
                        self.ledger
                            .end_job(1, format_args!("rank {rank} (pid {}): {error}", state.pid));
                        self.ledger.dismiss(rank);
                        self.needs_verdict = true;
                    }
                }
                Some(Arrival::Closed) => *connection = None,
                Some(Arrival::Nothing) | None => return,
            }
        }
    }

    fn answer(&mut self, rank: u32, sender: Option<Pid>) -> Result<(), staunch_pmi::Error> {
        // The wrapper may have moved on to another program before we saw the last one end.
        if sender != Some(self.ranks[rank].pid)
            && let Some((pid, exit)) = self.wrapped_exit(rank)
        {
            self.wrapped_ended(rank, pid, exit);
        }
        while let Some(connection) = &mut self.ranks[rank].connection
            && let Some(line) = connection.next_line()?
        {
            if !self.ranks[rank].has_spoken || self.server.has_finalized(rank) {
                self.meet(rank, sender).map_err(staunch_pmi::Error::Io)?;
            }
            let action = self.server.handle(rank, &line)?;
            self.needs_verdict |= !matches!(action, Action::Reply(_) | Action::Call(_));
            let state = &self.ranks[rank];
            match action {
                Action::Reply(reply) => {
                    state.connection.iter().try_for_each(|to| to.send(&reply))?
                }
                Action::ReplyToAll(reply) => {
                    self.ranks
                        .founders()
                        .flat_map(|rank| &rank.connection)
                        .try_for_each(|to| to.send(reply))?;
                }
                Action::Wait => {}
                Action::Call(question) => self.take_call(rank, &question)?,
                Action::Abort(code) => self.ledger.aborted(rank, state.pid, code),
                Action::ReportDeath(victim) => self.ledger.reported(rank, victim),
            }
        }
        Ok(())
    }

    /// The process that opens a PMI session is the real rank.
    fn meet(&mut self, rank: u32, sender: Option<Pid>) -> io::Result<()> {
        self.ledger.heard_pmi();
        self.needs_verdict = true;
        let child = self.ranks[rank].child;
        let wrapped = sender.filter(|_| sender != child).and_then(Watched::descendant);
        if let Some(wrapped) = wrapped.as_ref().and_then(Watched::descriptor) {
            self.watch(wrapped, rank.into())?;
        }
        let state = &mut self.ranks[rank];
        state.pid = sender.unwrap_or(state.pid);
        state.wrapped = wrapped;
        state.has_spoken = true;
        Ok(())
    }

    fn wrapped_exit(&self, rank: u32) -> Option<(Pid, Exit)> {
        let wrapped = self.ranks[rank].wrapped.as_ref()?;
        Some((wrapped.pid, wrapped.exit()?))
    }

    fn wrapped_ended(&mut self, rank: u32, pid: Pid, exit: Exit) {
        let state = &mut self.ranks[rank];
        if state.wrapped.take_if(|wrapped| wrapped.pid == pid).is_none() {
            return;
        }
        self.needs_verdict = true;
        if self.server.has_finalized(rank) {
            self.ledger.left(rank, pid, exit);
            return self.note_exit(rank);
        }
        // A wrapper that starts the program again must not bring the rank back.
        state.connection = None;
        if exit == Exit::Unknown && state.child.is_some() && !self.ledger.is_starting(rank) {
            self.ledger.dying(rank);
        } else {
            self.died(rank, pid, exit);
        }
        // The wrapper was passed by while the rank lived, and must not go on to its next step.
        if let Some(signal) = self.ledger.interruption().and_then(Signal::from_named_raw) {
            self.ranks[rank].signal(signal);
        }
        self.note_exit(rank);
    }

    fn note_exit(&mut self, rank: u32) {
        if !self.ranks[rank].is_running() {
            self.witness.exited(rank);
        }
    }

    fn died(&mut self, rank: u32, pid: Pid, exit: Exit) {
        self.ledger.died(Death { rank, pid, exit, cause: self.witness.cause(rank) });
    }

    fn reaped(&mut self, pid: Pid, exit: Exit) {
        let owns = |rank: &Rank| {
            rank.child == Some(pid) || rank.wrapped.as_ref().is_some_and(|w| w.pid == pid)
        };
        let Some(rank) = self.ranks.find_last(owns) else { return };
        if self.ranks[rank].child != Some(pid) {
            self.serve(rank);
            return self.wrapped_ended(rank, pid, exit);
        }
        self.attend(rank);
        let state = &mut self.ranks[rank];
        state.child = None;
        if state.wrapped.is_some() {
            return;
        }
        state.connection = None;
        if self.server.has_finalized(rank) {
            self.ledger.left(rank, pid, exit);
        } else {
            // A wrapper's failure is the best word on a rank whose own status was lost. Its success says nothing.
            let is_hidden = state.pid != pid && exit == Exit::Code(0);
            let (pid, exit) = (state.pid, if is_hidden { Exit::Unknown } else { exit });
            self.died(rank, pid, exit);
        }
        self.note_exit(rank);
    }

    fn judge(&mut self) {
        // The reported rank may only have aborted, or reported another, in a line that is still unread.
        if self.ledger.has_reports() {
            self.ranks.numbers().into_iter().for_each(|rank| self.serve(rank));
        }
        if self.status_deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            for rank in self.ledger.dying_ranks().collect::<Vec<_>>() {
                self.died(rank, self.ranks[rank].pid, Exit::Unknown);
            }
        }
        self.ledger.judge(self.server.policy(), |rank| self.server.has_finalized(rank));

        let is_gone = |&rank: &u32| self.ledger.is_dead(rank) || !self.ranks[rank].is_running();
        if self.server.is_barrier_pending()
            && let Some(rank) = (0..self.launcher.job.size() as u32).find(is_gone)
        {
            match self.ledger.interruption() {
                Some(signal) => self
                    .ledger
                    .end_job(Exit::Signal(signal).status(), "interrupted during start-up"),
                None => self.ledger.end_job(
                    1,
                    format_args!("a PMI barrier waits for rank {rank}, which has ended"),
                ),
            }
        }
        self.judge_cohorts();
        for death in self.ledger.take_obituaries() {
            self.journal.iter().for_each(|journal| journal.record_death(&death));
        }
        if self.ledger.is_ending() {
            for rank in self.ranks.numbers().into_iter().filter(|&rank| self.ledger.dismiss(rank)) {
                self.ranks[rank].kill();
            }
        }
        self.ledger.take_messages().iter().for_each(|message| self.output.say(message));
        let deadline = self.status_deadline.unwrap_or_else(|| Instant::now() + STATUS_WAIT);
        self.status_deadline = self.ledger.dying_ranks().next().map(|_| deadline);
        self.ranks.forget_ended(|rank| self.ledger.is_dying(rank));
        self.needs_verdict = false;
    }

    /// Waits for the last output to be taken, which only a signal cuts short.
    fn finish(mut self) -> io::Result<u8> {
        let status = self.ledger.status(self.server.policy());
        let deadline = self.ledger.interruption().map(|_| Instant::now() + LAST_OUTPUT_WAIT);
        let written = self.output.close();
        while !self.is_abandoned {
            let [own, front] = self.inbox.descriptors();
            let mut fds =
                [written.as_fd(), own, front].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            if poll(&mut fds, deadline.map(time_until))? == 0 {
                break;
            }
            if !fds[0].revents().is_empty() {
                return Ok(if written.was_complete() { status } else { status.max(1) });
            }
            match self.inbox.take() {
                Some(Request::Terminate(signal)) => {
                    return Ok(Exit::Signal(signal.as_raw()).status());
                }
                Some(Request::Abandon) => break,
                _ => {}
            }
        }
        Ok(status.max(1))
    }
}

fn time_until(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now())
}
