//! `staunch guard`: one rank's witness under another launcher.

mod ward;

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::process::Signal;
use staunch_pmi::{Deputy, OnDeath};
use staunch_witness::{Link, RankWitness, SWEEP, Stage, say_last};

use self::ward::Ward;
use crate::death::Death;
use crate::job::{Error, intercept};
use crate::os::process::{Exit, hold_open};
use crate::os::signal::SignalQueue;
use crate::os::{poll, tree};
use crate::say;

#[derive(clap::Args)]
pub struct Arguments {
    /// The program that the rank runs, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_names = ["PROGRAM", "ARGS"], num_args = 1..)]
    command: Vec<OsString>,
}

impl Arguments {
    pub fn run(self) -> ExitCode {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        // With a witness already, or with no job to guard, the program takes this process's place.
        // It makes its own complaint about a launcher that it cannot use.
        let launcher = (!Link::is_offered()).then(|| Deputy::from_env().ok().flatten()).flatten();
        let status = match launcher {
            Some(launcher) => guard(command, &launcher),
            None => Err(Error::Program { source: command.exec(), path: self.command[0].clone() }),
        };
        ExitCode::from(status.unwrap_or_else(|error| {
            say(&error);
            error.status()
        }))
    }
}

fn guard(command: Command, launcher: &Deputy) -> Result<u8, Error> {
    let signals = intercept()?;
    tree::adopt_orphans()?;
    let inherited = tree::children();
    let (witness, bequest) = RankWitness::new(launcher.rank())?;
    let ward = match Ward::start(command, bequest) {
        Ok(ward) => ward,
        Err(error) => {
            say_last(&error);
            launcher.init();
            launcher.abort(error.status().into());
            return Ok(error.status());
        }
    };
    let mut guard = Guard { launcher, signals, witness, ward };
    let status = guard.watch();
    tree::kill_descendants(&inherited);
    let status = status?;
    // Hydra tells every host when a task's socket closes, even after finalize, and dies of SIGPIPE
    // if one of them has just finished. So the socket stays open until this host has.
    let has_finalized =
        matches!(guard.witness.stage(), Stage::Left | Stage::Running(OnDeath::Continue));
    if has_finalized
        && is_under_hydra()
        && let Err(cause) = hold_open(launcher.as_fd())
    {
        say(format_args!("cannot keep the PMI socket open for Hydra: {cause}"));
    }
    Ok(status)
}

struct Guard<'a> {
    launcher: &'a Deputy,
    signals: SignalQueue,
    witness: RankWitness,
    ward: Ward,
}

impl Guard<'_> {
    /// Gives the guard's exit status.
    fn watch(&mut self) -> io::Result<u8> {
        let death = loop {
            self.take_turn(None)?;
            if let Some(death) = self.death() {
                break death;
            }
            if let Some(status) = self.ward.status().filter(|_| self.is_done()) {
                if let Some(exit @ Exit::Signal(_)) = self.ward.exit() {
                    let (rank, pid) = (self.launcher.rank(), self.ward.pid());
                    say(format_args!("rank {rank} (pid {pid}) {exit} after it finalized"));
                }
                return Ok(status);
            }
        };
        if death.exit == Exit::Signal(libc::SIGKILL) && death.cause.is_none() {
            let began = Instant::now();
            while let Some(left) = SWEEP.checked_sub(began.elapsed()) {
                self.take_turn(Some(left))?;
            }
        }
        // A rank exits when its launcher goes, which is no news.
        if self.launcher.is_closed() && death.exit == Exit::Code(1) && death.cause.is_none() {
            return Ok(death.status());
        }
        if self.witness.stage() != Stage::Running(OnDeath::Continue) {
            self.end_job(death);
            return Ok(death.status());
        }

        say(death);
        while self.ward.status().is_none() || !self.is_done() {
            self.take_turn(None)?;
        }
        self.launcher.finalize();
        // Launchers fail the job if any task fails, so the outcome is left to those who go on.
        Ok(if self.witness.has_survivor() { 0 } else { death.status() })
    }

    fn is_done(&self) -> bool {
        !self.witness.is_running() && self.witness.next_service().is_none()
    }

    fn take_turn(&mut self, limit: Option<Duration>) -> io::Result<()> {
        let own = [self.signals.as_fd()].into_iter().chain(self.ward.descriptor());
        let watch = |fd| PollFd::from_borrowed_fd(fd, PollFlags::IN);
        let mut ready: Vec<_> = own.chain(self.witness.descriptors()).map(watch).collect();
        poll(&mut ready, limit.into_iter().chain(self.witness.next_service()).min())?;

        // In this order, all that a rank said is known by the time that its exit is.
        self.ward.collect();
        self.witness.attend();
        self.ward.identify(self.witness.pid());
        while let Some(signal) = self.signals.take() {
            match signal {
                Signal::CHILD => {
                    self.ward.collect();
                    self.witness.attend();
                }
                Signal::TTIN => {}
                Signal::USR1 if is_under_hydra() => {}
                _ => self.ward.signal(signal),
            }
        }
        Ok(())
    }

    fn death(&self) -> Option<Death> {
        let exit = self.ward.exit()?;
        let has_died = match self.witness.stage() {
            Stage::Left => false,
            // As with `--help`, or a program that is not a rank at all.
            Stage::Silent => exit != Exit::Code(0),
            _ => !self.witness.is_running(),
        };
        let (rank, pid) = (self.launcher.rank(), self.ward.pid());
        has_died.then(|| Death { rank, pid, exit, cause: self.witness.cause() })
    }

    fn end_job(&self, death: Death) {
        say_last(death);
        if self.witness.stage() == Stage::Silent {
            self.launcher.init();
        }
        self.launcher.abort(death.status().into());
    }
}

/// Hydra sends SIGUSR1 to every task when one ends, which would kill a rank that does not expect it.
fn is_under_hydra() -> bool {
    std::env::var_os("MPI_LOCALNRANKS").is_some()
}
