//! Whether the program is making calls, and so needs no keeper to wake for its frames.

use std::time::{Duration, Instant};

/// One turn of the keeper's can follow another before a caller has had the core or the lock. To take
/// that for absence would let the next frame ring the keeper again, and so on while frames come.
const GRACE: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(crate) struct Attendance {
    /// The last turn that followed a call.
    last_seen: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    Calling,
    /// It counts as calling for so much longer, and then the keeper must look again.
    InGrace(Duration),
    Absent,
}

impl Attendance {
    /// For each turn. `was_called` says whether there has been a call since the last.
    pub fn observe(&mut self, was_called: bool, now: Instant) -> Presence {
        if was_called {
            self.last_seen = Some(now);
            return Presence::Calling;
        }
        let left = self.last_seen.and_then(|seen| GRACE.checked_sub(now - seen));
        left.map_or(Presence::Absent, Presence::InGrace)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_in_quick_succession_do_not_make_a_caller_absent() {
        let (mut attendance, start) = (Attendance::default(), Instant::now());
        let mut observe = |was_called, after| attendance.observe(was_called, start + after);
        assert_eq!(observe(false, Duration::ZERO), Presence::Absent);
        assert_eq!(observe(true, GRACE), Presence::Calling);
        assert_eq!(observe(false, GRACE), Presence::InGrace(GRACE));
        assert_eq!(observe(false, GRACE * 3 / 2), Presence::InGrace(GRACE / 2));
        assert_eq!(observe(false, GRACE * 3), Presence::Absent);
    }
}
