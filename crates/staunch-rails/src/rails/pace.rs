//! Keeps a network that only stands by from slowing the polls of those in use.

use std::cell::Cell;

/// Polls for which a network that has had traffic is still asked every time.
const ALERT_POLLS: u32 = 4096;
/// After that it is asked in one poll of this many.
const STANDBY_POLLS: u32 = 256;

/// How often one network is polled.
#[derive(Default)]
pub(super) struct Pace {
    /// It is path 0 to some peer, and so is always asked.
    pub is_first_choice: Cell<bool>,
    alert: u32,
    skipped: u32,
}

impl Pace {
    /// Whether this poll asks it.
    #[inline]
    pub fn is_due(&mut self) -> bool {
        if self.is_first_choice.get() {
            return true;
        }
        let is_due = self.alert > 0 || self.skipped == STANDBY_POLLS;
        self.alert = self.alert.saturating_sub(1);
        self.skipped = if is_due { 0 } else { self.skipped + 1 };
        is_due
    }

    #[inline]
    pub fn on_traffic(&mut self) {
        self.alert = ALERT_POLLS;
    }

    /// Has the next poll ask it, as one must before anyone sleeps.
    pub fn look_next(&mut self) {
        self.skipped = STANDBY_POLLS;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_standby_is_asked_seldom_but_always_before_a_sleep_and_after_traffic() {
        let mut pace = Pace::default();
        let asked = |pace: &mut Pace, polls| (0..polls).filter(|_| pace.is_due()).count() as u32;
        assert_eq!(asked(&mut pace, 10 * (STANDBY_POLLS + 1)), 10);
        pace.look_next();
        assert_eq!([asked(&mut pace, 1), asked(&mut pace, 1)], [1, 0]);
        pace.on_traffic();
        assert_eq!(asked(&mut pace, ALERT_POLLS + 1), ALERT_POLLS);
        pace.is_first_choice.set(true);
        assert_eq!(asked(&mut pace, 100), 100);
    }
}
