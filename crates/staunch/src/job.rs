//! Joining a job, and leaving it.

use std::collections::BTreeMap;
use std::fmt;

use staunch_core::{CommId, Group, Value};
use staunch_runtime::{Options, Runtime};

use crate::group::check_rank;
use crate::{Communicator, Element, Error, Level, Registered, Result};

/// Joins the job at [`Level::Return`]. A process can do so once.
///
/// In a spare it returns only if a [rebuild](Communicator::rebuild) takes the process. Otherwise the
/// process exits here when the job ends.
///
/// ```
/// let job = staunch::init()?;
/// println!("rank {} of {}", job.world().rank(), job.world().size());
/// # Ok::<(), staunch::Error>(())
/// ```
pub fn init() -> Result<Job> {
    init_ft(Level::Return)
}

/// Joins the job at the level that the program requires, and [`Job::level`] is the one provided.
/// A process can do so once. Ranks that require different levels get [`Error::Start`].
pub fn init_ft(required: Level) -> Result<Job> {
    let runtime = Runtime::start(Options { level: required.into_inner(), serial: false })
        .map_err(|cause| Error::Start(cause.to_string()))?;
    let predefined = |id| Communicator::new(runtime, &runtime.lock(), id);
    Ok(Job { runtime, world: predefined(CommId::WORLD), alone: predefined(CommId::SELF) })
}

/// This process's place in a job.
///
/// Dropping it [finalizes](Self::finalize). If the process panics, or exits while it still has the
/// job, the other ranks see a death.
#[must_use = "dropping the job finalizes it"]
pub struct Job {
    pub(crate) runtime: &'static Runtime,
    world: Communicator,
    alone: Communicator,
}

impl Job {
    /// The communicator of every process that the job started with, but the spares. In a
    /// [replacement](Self::replaces) it is the one that the rebuild gave to the survivors.
    pub fn world(&self) -> Communicator {
        self.world.clone()
    }

    /// If a [rebuild](Communicator::rebuild) has put this process in another's place, that one's
    /// [rank in the job](crate::Group::job_rank). The place is this one's rank in its
    /// [world](Self::world).
    pub fn replaces(&self) -> Option<usize> {
        self.runtime.predecessor().map(|peer| peer as usize)
    }

    /// The communicator of this process alone.
    pub fn alone(&self) -> Communicator {
        self.alone.clone()
    }

    /// `len` zeroed elements in memory that adapters keep registered and that ranks on this host
    /// can map. Large messages from and to it need no registration or system call of their own.
    /// At a limit on memory, locked memory or descriptors it gives [`Error::Exhausted`].
    ///
    /// ```
    /// let job = staunch::init()?;
    /// let mut grid = job.allocate::<f64>(1 << 20)?;
    /// grid[7] = 1.5;
    /// job.world().broadcast(&mut grid, 0)?;
    /// # Ok::<(), staunch::Error>(())
    /// ```
    pub fn allocate<T: Element>(&self, len: usize) -> Result<Registered<T>> {
        Registered::new(self.runtime, len)
    }

    /// The name of the rail that reaches a process of the job, such as `shm` or `verbs`.
    pub fn rail_to(&self, job_rank: usize) -> Result<&'static str> {
        Ok(self.runtime.rail_name(self.check_job_rank(job_rank)?))
    }

    /// A number for the host of a process of the job. Those that share a host get the same one.
    pub fn host_of(&self, job_rank: usize) -> Result<usize> {
        let peer = self.check_job_rank(job_rank)?;
        Ok(self.runtime.lock().host_of(peer) as usize)
    }

    fn check_job_rank(&self, job_rank: usize) -> Result<u32> {
        check_rank(job_rank, self.runtime.lock().job_size())
    }

    /// This process's counters, such as `shm.frames_sent`. They are for diagnosis, and which of
    /// them exist may change between releases.
    pub fn counters(&self) -> BTreeMap<&'static str, u64> {
        self.runtime.counters().into_iter().collect()
    }

    /// Waits until every living rank has finalized, and leaves the job. It succeeds whoever dies.
    /// Requests that are still under way end in error, and later calls give [`Error::Finalized`].
    pub fn finalize(self) -> Result<()> {
        self.runtime
            .finalize()
            .map_err(|fault| Error::from_fault(fault, Value::Nothing, &Group::consecutive(0, 0)))
    }

    /// Ends every rank at once. The launcher exits with `code`.
    pub fn abort(&self, code: i32) -> ! {
        self.runtime.abort(code)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            _ = self.runtime.finalize();
        }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("level", &self.level()).field("world", &self.world).finish()
    }
}
