//! Ending processes on purpose.

use crate::{Communicator, Result};

/// Those that are ended count as dead in every communicator, and give
/// [`ProcAborted`](crate::Error::ProcAborted). At [`Level::Fatal`](crate::Level::Fatal) any death
/// ends the job, and so do these.
impl Communicator {
    /// Ends every member, on any host, even one that computes or is stopped, and no other process.
    /// If that leaves no one, as on the world, it is [`Job::abort`](crate::Job::abort).
    ///
    /// The members end without running destructors or exit handlers.
    pub fn abort(&self, code: i32) -> ! {
        self.runtime.abort_members(self.id, code)
    }

    /// Ends one member, on any host, and returns once this process knows it to be dead. That may be
    /// so already. If `rank` is this process's own, it does not return.
    pub fn kill(&self, rank: usize) -> Result<()> {
        let peer = self.members.peer(self.check_rank(rank)?);
        self.enter()?.kill(peer).map_err(|fault| self.error(fault))
    }

    /// The code with which a member was [aborted](Self::abort), or 137 if it was
    /// [killed](Self::kill). `None` if this process knows of neither.
    pub fn abort_code(&self, rank: usize) -> Result<Option<i32>> {
        let peer = self.members.peer(self.check_rank(rank)?);
        Ok(self.runtime.lock().abort_code(peer))
    }
}
