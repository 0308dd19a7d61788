//! How a caller waits: it spins, then yields, then sleeps, and drives the engine all the while.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use staunch_core::collective::Invalid;
use staunch_core::memory::{Sink, Source};
use staunch_core::{
    CommId, Description, Fault, Operation, Outcome, Outlook, Piggyback, Rank, RequestId, Status,
    Tag,
};
use staunch_rails::{Driven, Interest};

use crate::turn::Phase;
use crate::{Engine, Turn, unwind};

/// Polls between looks at the clock, the lock and the host's deaths.
const BURST: u32 = 128;
/// As many bursts are spun at a time by a rank that has windows.
const COVERED_BURSTS: u32 = 16;
/// How long a wait with no progress spins, where each rank has a core.
const SPIN: Duration = Duration::from_micros(50);
/// How long it then yields, before it sleeps.
const YIELD: Duration = Duration::from_millis(1);
/// How long a wait lasts before it asks whether it can ever end.
const STALL: Duration = Duration::from_millis(10);
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

/// How a wait stands, for its condition.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    /// It has lasted a while, and is about to sleep.
    pub stalled: bool,
    /// Another thread has entered finalize. Known only when stalled.
    pub finalized: bool,
    serial: bool,
}

impl Moment {
    /// The fault that should end a wait with this outlook.
    pub fn verdict(self, outlook: Outlook) -> Option<Fault> {
        let own = staunch_rails::quiet_threads();
        let is_only_thread =
            || std::fs::read_dir("/proc/self/task").is_ok_and(|all| all.count() <= own + 1);
        match outlook {
            Outlook::Hopeful => None,
            _ if self.finalized => Some(Fault::Finalized),
            Outlook::Stranded(fault) => Some(fault),
            Outlook::OnlySelf(fault) => (self.serial || is_only_thread()).then_some(fault),
        }
    }

    /// For a caller that needs any one of `requests`: ends the first if none of them ever could.
    #[inline(always)]
    pub fn end_if_stranded(
        self,
        engine: &mut Engine,
        requests: impl IntoIterator<Item = RequestId>,
    ) {
        if self.stalled {
            let verdict = |(request, outlook)| Some((request, self.verdict(outlook)?));
            // Every outlook is asked for, because asking is what makes a peer say that it has left.
            let verdicts: Option<Vec<_>> =
                engine.outlooks(requests).into_iter().map(verdict).collect();
            if let Some(&(request, fault)) = verdicts.as_ref().and_then(|all| all.first()) {
                engine.give_up(request, fault);
            }
        }
    }
}

impl Turn {
    /// Does a blocking receive without a request, if its message is short and comes soon. `None`
    /// means that the receive has yet to be started.
    #[inline(always)]
    pub fn receive_soon(
        &mut self,
        comm: CommId,
        from: Option<Rank>,
        tag: Option<Tag>,
        into: Sink<'_>,
    ) -> Option<Status> {
        let patience = self.patience();
        self.try_receive(comm, from, tag, into, patience)
    }

    /// Starts a blocking collective. `None` means that it was short, and has succeeded already.
    #[inline(always)]
    pub fn collective_soon(
        &mut self,
        comm: CommId,
        collective: &impl Description,
        buffers: (Source<'static>, Sink<'static>),
        operation: Option<Operation>,
    ) -> Result<Option<RequestId>, Invalid> {
        let patience = self.patience();
        self.try_collective(comm, collective, buffers, operation, patience)
    }

    /// Whether a call that has no request should poll again, after so many polls.
    #[inline(always)]
    fn patience(&self) -> impl Fn(u32) -> bool + use<> {
        let most = if self.runtime.host.crowded() { 0 } else { BURST };
        move |polls| {
            std::hint::spin_loop();
            polls < most
        }
    }

    /// Waits for the request of a blocking call, and takes it. A wildcard receive that a death
    /// interrupts is withdrawn.
    #[inline(always)]
    pub fn complete(&mut self, request: RequestId) -> Outcome {
        self.complete_by(
            request,
            #[inline(always)]
            |engine| engine.take(request),
        )
    }

    /// As [`Self::complete`], with what the message carried.
    #[inline(always)]
    pub fn complete_receive(&mut self, request: RequestId) -> (Outcome, Piggyback) {
        self.complete_by(
            request,
            #[inline(always)]
            |engine| {
                let piggyback = engine.is_done(request).then(|| engine.piggyback(request))?;
                Some((engine.take(request)?, piggyback))
            },
        )
    }

    #[inline(always)]
    fn complete_by<T>(&mut self, request: RequestId, take: impl Fn(&mut Engine) -> Option<T>) -> T {
        self.wait_until(
            #[inline(always)]
            |engine, moment| {
                if !engine.is_done(request) {
                    if let Some(Fault::ProcFailedPending(peer)) = engine.interruption(request) {
                        engine.give_up(request, Fault::ProcFailed(peer));
                    }
                    moment.end_if_stranded(engine, [request]);
                }
                take(engine)
            },
        )
    }

    /// Waits until the request of a nonblocking call can be taken. A wildcard receive that a death
    /// interrupts gives an error, and stays posted.
    #[inline]
    pub fn wait(&mut self, request: RequestId) -> Result<(), Fault> {
        self.wait_until(|engine, moment| {
            moment.end_if_stranded(engine, [request]);
            match engine.interruption(request) {
                Some(fault) => Some(Err(fault)),
                None => engine.is_done(request).then_some(Ok(())),
            }
        })
    }

    /// As [`Self::wait`], but gives `false` where that would block.
    pub fn test(&mut self, request: RequestId) -> Result<bool, Fault> {
        if !self.is_done(request) {
            self.poll();
        }
        self.interruption(request).map_or(Ok(self.is_done(request)), Err)
    }

    /// Waits until `look` finds a message from `from` on `comm`.
    pub fn wait_for_message<T>(
        &mut self,
        comm: CommId,
        from: Option<Rank>,
        mut look: impl FnMut(&mut Engine) -> Result<Option<T>, Fault>,
    ) -> Result<T, Fault> {
        self.wait_until(|engine, moment| match look(engine).transpose() {
            None if moment.finalized => Some(Err(Fault::Finalized)),
            None if moment.stalled => moment.verdict(engine.probe_outlook(comm, from)).map(Err),
            found => found,
        })
    }

    /// As [`Self::wait_for_message`], but gives `None` where that would block.
    pub fn try_for_message<T>(
        &mut self,
        mut look: impl FnMut(&mut Engine) -> Result<Option<T>, Fault>,
    ) -> Result<Option<T>, Fault> {
        let found = look(self)?;
        if found.is_none() {
            self.poll();
        }
        Ok(found)
    }

    /// Takes in one event, if there is one. It never unwinds.
    #[inline(always)]
    pub fn step(&mut self) {
        unwind::or_abort(
            #[inline(always)]
            || _ = self.progress(),
        );
    }

    /// Makes the progress that is possible now, for a call that must not block.
    pub fn poll(&mut self) {
        if self.state.phase == Phase::Left {
            return;
        }
        let progressed = self.catch_up() | self.run_user_reductions() | self.run_event_callback();
        self.publish();
        if !progressed && self.runtime.host.crowded() {
            // The program may be polling for a rank that needs this core.
            self.state.unlocked(std::thread::yield_now);
        }
    }

    /// Drives the engine until `condition` gives a value. The lock may be released between its
    /// calls, and the program's reductions run. It never unwinds.
    #[inline(always)]
    pub fn wait_until<T>(&mut self, condition: impl FnMut(&mut Engine, Moment) -> Option<T>) -> T {
        self.wait_for_several(1, condition)
    }

    /// As [`Self::wait_until`], for a condition that needs about `messages` more to arrive. So many
    /// may be taken in without a look at it.
    #[inline(always)]
    pub fn wait_for_several<T>(
        &mut self,
        messages: usize,
        condition: impl FnMut(&mut Engine, Moment) -> Option<T>,
    ) -> T {
        unwind::or_abort(
            #[inline(always)]
            || self.drive_until(messages, condition),
        )
    }

    #[inline(always)]
    fn drive_until<T>(
        &mut self,
        mut messages: usize,
        mut condition: impl FnMut(&mut Engine, Moment) -> Option<T>,
    ) -> T {
        let mut waiting = None;
        loop {
            let mut progressed = false;
            let mut polls = 0;
            while polls < BURST {
                if let Some(value) = condition(self, Moment::default()) {
                    self.state.has_news = true;
                    return value;
                }
                if (progressed && self.is_called_away()) || !self.spin(&mut polls) {
                    break;
                }
                progressed = true;
                // One poll too many would wait for a line that the sender holds.
                if messages > 1 {
                    messages -= 1;
                    messages -= self.take_short_messages(messages.min(BURST as usize));
                }
                if self.has_announced() {
                    self.publish();
                }
            }
            if let Some(value) = self.rest(&mut waiting, progressed, &mut condition) {
                return value;
            }
        }
    }

    /// Polls until there is progress, or the burst is over.
    #[inline(always)]
    fn spin(&mut self, polls: &mut u32) -> bool {
        while *polls < BURST {
            *polls += 1;
            if self.progress() {
                return true;
            }
            if self.runtime.host.crowded() || self.is_called_away() {
                break;
            }
            std::hint::spin_loop();
        }
        false
    }

    /// Whether a burst should end early. Each of its polls may copy a slice, so a whole one would
    /// keep another thread, or the news of a death, waiting for milliseconds.
    #[inline(always)]
    fn is_called_away(&self) -> bool {
        self.state.is_wanted() | self.has_new_departures()
    }

    /// What comes between two bursts.
    #[inline(never)]
    fn rest<T>(
        &mut self,
        waiting: &mut Option<Waiting>,
        progressed: bool,
        condition: &mut dyn FnMut(&mut Engine, Moment) -> Option<T>,
    ) -> Option<T> {
        let now = Instant::now();
        let waiting = waiting.get_or_insert(Waiting { since: now, idle_since: now });
        let called_back = self.run_user_reductions() | self.run_event_callback();
        let is_busy = progressed | self.rail().is_copying() | called_back;
        self.state.has_news |= is_busy;
        self.attend();
        self.publish();
        if is_busy {
            waiting.idle_since = now;
        }
        let idle = now - waiting.idle_since;
        let host = &self.runtime.host;
        if is_busy || (idle < SPIN && !host.crowded()) {
            if self.state.is_wanted() {
                self.state.give_way();
            } else if self.has_windows() && !host.crowded() {
                return self.spin_as_target(&mut waiting.idle_since, condition);
            }
        } else if idle < YIELD && !self.state.departures.is_teardown_likely(now) {
            if self.state.unlocked(|| host.cover(std::thread::yield_now)) {
                self.take_urgent_news();
            }
        } else {
            let value = self.sleep(now - waiting.since, condition);
            self.attend();
            return value;
        }
        None
    }

    /// Spins for a while and covers for the keeper, which each frame of a window would otherwise ring.
    fn spin_as_target<T>(
        &mut self,
        idle_since: &mut Instant,
        condition: &mut dyn FnMut(&mut Engine, Moment) -> Option<T>,
    ) -> Option<T> {
        let runtime = self.runtime;
        let (mut value, mut progressed) = (None, false);
        let had_urgent_news = runtime.host.cover(|| {
            for _ in 0..COVERED_BURSTS * BURST {
                let is_due =
                    self.has_announced() | self.has_user_reduction() | self.is_called_away();
                if value.is_some() || is_due {
                    break;
                }
                if self.progress() {
                    (value, progressed) = (condition(self, Moment::default()), true);
                } else {
                    std::hint::spin_loop();
                }
            }
        });
        if progressed {
            (*idle_since, self.state.has_news) = (Instant::now(), true);
        }
        if had_urgent_news {
            self.take_urgent_news();
        }
        value
    }

    /// Does what the keeper was not rung for, while this caller covered for it.
    #[cold]
    fn take_urgent_news(&mut self) {
        self.attend();
        let has_more = self.catch_up() && self.progress();
        self.collect_events();
        self.state.has_news = true;
        if has_more || self.is_tick_due() {
            self.runtime.host.ring_own_keeper();
        }
    }

    /// Sleeps until there is news, or the wait has stalled, unless a last look finds some.
    fn sleep<T>(
        &mut self,
        waited: Duration,
        condition: &mut dyn FnMut(&mut Engine, Moment) -> Option<T>,
    ) -> Option<T> {
        loop {
            if let ControlFlow::Break(value) = self.sleep_once(waited, condition) {
                return value;
            }
        }
    }

    fn sleep_once<T>(
        &mut self,
        waited: Duration,
        condition: &mut dyn FnMut(&mut Engine, Moment) -> Option<T>,
    ) -> ControlFlow<Option<T>> {
        let runtime = self.runtime;
        let ticket = runtime.host.prepare_sleep();
        self.rail_mut().arm(Interest::Everything);
        self.notice_departures();
        let stalled = waited >= STALL;
        let moment =
            Moment { stalled, finalized: self.is_finalized(), serial: runtime.options.serial };
        let mut progressed = self.progress();
        let value = condition(self, moment);
        // The condition may have made progress, or left frames to send.
        progressed |= self.progress() | self.has_announced() | self.has_user_reduction();
        progressed |= self.has_events_for_callback();
        self.state.has_news |= progressed | value.is_some();
        if value.is_some() || progressed {
            return ControlFlow::Break(value);
        }
        self.publish();
        let timeout = if stalled { LONGEST_SLEEP } else { STALL - waited };
        self.state.sleepers += 1;
        let had_urgent_news =
            self.state.unlocked(|| runtime.host.cover(|| runtime.host.sleep(ticket, timeout)));
        self.state.sleepers -= 1;
        if had_urgent_news {
            self.take_urgent_news();
        }
        self.notice_departures();
        let progressed = self.catch_up();
        self.state.has_news |= progressed;
        // A wake for nothing must not rouse the keeper, or an idle job would never settle.
        let is_idle = stalled && !(had_urgent_news || progressed || self.rail().is_copying());
        if is_idle { ControlFlow::Continue(()) } else { ControlFlow::Break(None) }
    }

    /// Says whether there were any. A panic in one aborts its collective, and goes no further,
    /// because this thread may be waiting with another call's buffers in flight.
    fn run_user_reductions(&mut self) -> bool {
        let mut any = false;
        while let Some(reduction) = self.next_user_reduction() {
            let applied = self.state.unlocked(|| unwind::contain(|| reduction.apply()));
            self.end_user_reduction(reduction, applied);
            self.catch_up();
            (self.state.has_news, any) = (true, true);
        }
        any
    }
}

struct Waiting {
    since: Instant,
    idle_since: Instant,
}
