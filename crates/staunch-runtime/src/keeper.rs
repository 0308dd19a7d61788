//! The thread that takes turns at the engine while the program computes.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, clock_gettime,
    timerfd_create, timerfd_settime,
};
use staunch_rails::{Driven, Interest};

use crate::attendance::{Attendance, Presence};
use crate::turn::Phase;
use crate::vigil::Vigil;
use crate::{Runtime, Turn, code, exit_now};

/// The wait after a turn that did something. Each idle turn doubles it.
const SHORTEST_WAIT: Duration = Duration::from_micros(250);
/// The wait while the program is calling the library, and so needs little help.
const TICK: Duration = Duration::from_millis(20);
/// How long it stays ready for a window's frames, after it has had to serve some.
const SERVING: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// Long waits end at a multiple of this on the host's clock.
const STEP: Duration = Duration::from_millis(100);
/// A job that ends sooner never pays for code that it has not run.
const FAULT_IN_AFTER: Duration = Duration::from_millis(50);

/// Ends the keeper's doze a tick from now. To wake it at once would take the core from the caller
/// that asks, just when that has something to do.
pub(crate) struct Alarm(OwnedFd);

impl Alarm {
    pub fn new() -> io::Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        Ok(Self(timerfd_create(TimerfdClockId::Monotonic, flags)?))
    }

    pub fn set(&self) {
        let it_value = Timespec { tv_sec: 0, tv_nsec: TICK.subsec_nanos().into() };
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        // It fails only for a descriptor that the program has closed, and the doze ends anyway.
        _ = timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &once);
    }

    fn quiet(&self) {
        _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

struct Keeper {
    runtime: &'static Runtime,
    wait: Duration,
    /// A descriptor was readable, and the engine has not been idle since.
    rung: bool,
    /// When it last served a window while no caller was there to do so.
    last_served: Option<Instant>,
    attendance: Attendance,
    vigil: Vigil,
}

pub(crate) fn run(runtime: &'static Runtime) {
    let descriptors = {
        let state = runtime.state.lock();
        [state.engine.rail().descriptors(), state.witnesses.descriptors()].concat()
    };
    let mut watched: Vec<_> = descriptors
        .into_iter()
        // SAFETY: the rails and witnesses keep their descriptors open, and the runtime is never dropped.
        .map(|fd| PollFd::from_borrowed_fd(unsafe { BorrowedFd::borrow_raw(fd) }, PollFlags::IN))
        .collect();
    let alarm = watched.len();
    watched.push(PollFd::new(&runtime.alarm.0, PollFlags::IN));
    watched.push(PollFd::new(&runtime.desk, PollFlags::IN));
    let launcher = runtime.launcher.as_ref().map(|launcher| launcher.as_fd());
    watched.extend(launcher.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::RDHUP)));

    let mut keeper = Keeper {
        runtime,
        wait: TICK,
        rung: false,
        last_served: None,
        attendance: Attendance::default(),
        vigil: Vigil::new(),
    };
    let (mut started, mut slices) = (Some(Instant::now()), None);
    while let Some(wait) = keeper.take_turn() {
        if started.take_if(|started| started.elapsed() >= FAULT_IN_AFTER).is_some() {
            slices = Some(code::fault_in());
        }
        if let Some(slices) = &mut slices {
            let began = Instant::now();
            // A slow file system must not cost this rank its heartbeats.
            if slices.any(|()| began.elapsed() > SHORTEST_WAIT) {
                continue;
            }
        }
        if poll(&mut watched, Timespec::try_from(in_step(wait)).ok().as_ref()).is_err() {
            continue;
        }
        let is_ready = |descriptor: &PollFd| !descriptor.revents().is_empty();
        keeper.rung |= watched[..alarm].iter().any(is_ready);
        if is_ready(&watched[alarm]) {
            runtime.alarm.quiet();
        }
        if is_ready(&watched[alarm + 1]) {
            runtime.desk.answer(runtime);
        }
        if watched[alarm + 2..].iter().any(is_ready) {
            // With the launcher gone, no one would ever end this process or read its output.
            exit_now(1);
        }
    }
}

impl Keeper {
    /// Gives the time until the next turn, or `None` once the process has left the job.
    fn take_turn(&mut self) -> Option<Duration> {
        let runtime = self.runtime;
        let free = runtime.state.try_lock();
        let is_alone = free.is_some();
        let mut turn = Turn { state: free.unwrap_or_else(|| runtime.state.lock()), runtime };
        if turn.state.phase == Phase::Left {
            return None;
        }
        // A program that calls now and then would leave a window's origins to wait for the timer.
        self.last_served.take_if(|served| served.elapsed() > SERVING);
        let presence = self.attendance.observe(turn.state.was_called, Instant::now());
        let is_attended = presence != Presence::Absent && self.last_served.is_none();
        let demands = turn.window_demands();
        let interest = match (turn.state.sleepers, is_attended) {
            (0, true) => Interest::Attended,
            (0, false) => Interest::Urgent,
            _ => Interest::Everything,
        };
        turn.rail_mut().service();
        turn.rail_mut().arm(interest);
        turn.notice_departures();
        turn.notice_exits();
        turn.hear_witnesses();
        let progressed = turn.catch_up() | turn.release_orphaned_locks();
        if is_alone && turn.state.sleepers == 0 && turn.window_demands() != demands {
            self.last_served = Some(Instant::now());
            // The next turn, which arms the rail for them, comes at once.
            self.rung |= is_attended;
        }
        turn.free_abandoned_windows();
        let next_watch = turn.keep_watch(&mut self.vigil);
        turn.collect_events();
        // A caller may have taken the event that a sleeping one waits for.
        turn.state.has_news |= progressed | self.rung;

        let was_called = std::mem::take(&mut turn.state.was_called);
        self.rung &= progressed;
        self.wait = match (was_called, progressed) {
            (true, _) => TICK,
            (false, true) => SHORTEST_WAIT,
            (false, false) => (self.wait * 2).min(LONGEST_WAIT),
        };
        let mut wait = self.wait;
        if progressed && (self.rung || !was_called) {
            wait = Duration::ZERO;
        } else if turn.state.departures.awaits_exit() || !turn.lingering_peers().is_empty() {
            wait = SHORTEST_WAIT;
        } else if turn.has_backlog() || (turn.state.sleepers == 0 && turn.census().requests > 0) {
            // Room in a ring or an ordinary frame wakes a sleeping caller, but not the keeper.
            wait = wait.min(TICK);
        }
        if let Presence::InGrace(left) = presence {
            wait = wait.min(left);
        }
        wait = turn.rail().next_service().unwrap_or(wait).min(wait).min(next_watch);
        turn.state.keeper_dozes = wait > TICK;
        Some(wait)
    }
}

/// Stretches a long wait, by an eighth at most, so that a host's idle keepers wake together. They
/// then share one interrupt and warm caches, and disturb the programs at the same moments.
fn in_step(wait: Duration) -> Duration {
    if wait < 8 * STEP {
        return wait;
    }
    let now = Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default();
    let past_step = (now + wait).as_nanos() % STEP.as_nanos();
    wait + STEP - Duration::from_nanos(past_step as u64)
}
