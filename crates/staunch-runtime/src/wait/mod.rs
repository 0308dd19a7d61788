//! How a caller waits: it spins, then yields, then sleeps, and drives the engine all the while.

mod calls;
mod moment;

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use staunch_rails::{Driven, Interest};

pub use self::moment::Moment;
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

impl Turn {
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

    /// As [`Self::wait_until`], for a caller that goes on only when so many `requests` have ended.
    /// As many messages may be taken in without a look at the condition.
    #[inline(always)]
    pub fn wait_for_several<T>(
        &mut self,
        requests: usize,
        condition: impl FnMut(&mut Engine, Moment) -> Option<T>,
    ) -> T {
        let (are_several, messages) = (requests > 1, self.receives_posted().min(requests));
        if are_several {
            self.set_awaits_several(true);
        }
        let value = unwind::or_abort(
            #[inline(always)]
            || self.drive_until(messages, condition),
        );
        if are_several {
            self.set_awaits_several(false);
        }
        value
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
        } else if idle < if host.is_rationed() { SPIN } else { YIELD }
            && !self.state.departures.is_teardown_likely(now)
        {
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
