//! When a wait should end because nothing could ever satisfy it.

use staunch_core::{Fault, Outlook, RequestId};

use crate::Engine;

/// How a wait stands, for its condition.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    /// It has lasted a while, and is about to sleep.
    pub stalled: bool,
    /// Another thread has entered finalize. Known only when stalled.
    pub finalized: bool,
    pub(super) serial: bool,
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
