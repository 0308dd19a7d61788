//! The process that the user started. It stands for the job towards the shell and the terminal.

use std::io::{self, IsTerminal, PipeWriter, Write};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, setsid, waitpid};

use super::launch::Launcher;
use super::signals::{self, Inbox};
use super::{Error, Job, supervisor};
use crate::os::process::{Exit, fork};
use crate::os::signal::SignalQueue;
use crate::os::{poll, tree};

/// How often a job in the background checks whether the terminal is its own again. No signal tells it.
const FOREGROUND_CHECK: Duration = Duration::from_millis(100);

/// Forks the supervisor, and gives the job's status in both processes.
pub fn run(job: &Job) -> Result<u8, Error> {
    let launcher = Launcher::new(job)?;
    let queue = signals::intercept()?;
    let (to_supervisor, from_front) = UnixStream::pair()?;
    // Ranks are outside the terminal's job control, so what is typed reaches them through us.
    let (typed, keyboard) = io::stdin().is_terminal().then(io::pipe).transpose()?.unzip();
    tree::adopt_orphans()?;
    // A shell can leave us children that are no part of the job, such as the `tee` in `> >(tee log)`.
    let inherited = tree::children();

    let Some(supervisor) = fork()? else {
        drop((to_supervisor, keyboard));
        // Signals for the front's group or name, SIGKILL above all, must not reach both of us.
        setsid()?;
        rustix::thread::set_name(c"staunch-job")?;
        tree::adopt_orphans()?;
        let stdin = typed.map_or_else(Stdio::inherit, Stdio::from);
        let status = supervisor::run(launcher, stdin, Inbox::new(queue, from_front)?);
        tree::kill_descendants(&[]);
        return status;
    };

    drop((from_front, typed));
    if let Some(keyboard) = keyboard {
        thread::Builder::new().spawn(|| relay_terminal(keyboard))?;
    }
    let exit = relay_signals(&queue, to_supervisor, supervisor);
    tree::kill_descendants(&inherited);
    match exit? {
        Exit::Code(status) => Ok(status),
        other => Err(Error::SupervisorLost(other)),
    }
}

/// Passes signals on until the supervisor ends.
fn relay_signals(queue: &SignalQueue, mut socket: UnixStream, supervisor: Pid) -> io::Result<Exit> {
    loop {
        match queue.take() {
            None => {
                poll(&mut [PollFd::new(queue, PollFlags::IN)], None)?;
            }
            Some(Signal::CHILD) => {
                if let Some((_, status)) = waitpid(Some(supervisor), WaitOptions::NOHANG)? {
                    return Ok(Exit::from_wait_status(status.as_raw()));
                }
            }
            Some(signal) => {
                // If this fails the supervisor has ended, and SIGCHLD follows.
                let _ = socket.write_all(&[signal.as_raw() as u8]);
                if signal == Signal::TSTP {
                    kill_process(getpid(), Signal::STOP)?;
                }
            }
        }
    }
}

fn relay_terminal(mut rank_zero: PipeWriter) {
    let mut bytes = [0; 4096];
    loop {
        match rustix::io::read(io::stdin(), &mut bytes) {
            Ok(count @ 1..) if rank_zero.write_all(&bytes[..count]).is_ok() => {}
            // With SIGTTIN blocked, a read from the background fails instead of stopping the job.
            Err(Errno::IO | Errno::AGAIN | Errno::INTR) => thread::sleep(FOREGROUND_CHECK),
            _ => return,
        }
    }
}
