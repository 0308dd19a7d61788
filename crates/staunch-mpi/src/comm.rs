//! Communicators, as the C layer sees them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use staunch_core::topology::{Neighbours, Topology};
use staunch_core::{CommId, Group, Rank};
use staunch_runtime::{Engine, Runtime};

use crate::abi::*;
use crate::attributes::Attributes;
use crate::errhandler::Errhandler;
use crate::error::{Error, Result, ensure};
use crate::locked::Locked;
use crate::process::{self, PROCESS, Process};
use crate::table::Table;

static COMMS: Table<MPI_Comm, CommRef> = Table::new(MPI_ERR_COMM, "communicator");

/// The handles of the communicators that events name. It is empty at a level without events.
static NAMED: Locked<BTreeMap<u64, MPI_Comm>> = Locked::new(BTreeMap::new());

thread_local! {
    /// Freed by an event's callback. The call that it interrupted may still be using them.
    static RETIRED: RefCell<Vec<MPI_Comm>> = const { RefCell::new(Vec::new()) };
}

/// Requests keep their communicator after its handle is freed.
pub type CommRef = Arc<Comm>;

pub struct Comm {
    pub handle: MPI_Comm,
    /// The window whose private communicator this is. It then has no handle, and goes with that.
    pub window: Option<MPI_Win>,
    /// Empty until a nonblocking creation has ended.
    pub shape: OnceLock<Shape>,
    pub errhandler: Locked<Errhandler>,
    pub name: Locked<Vec<u8>>,
    pub attributes: Attributes<MPI_Comm>,
    /// Set before the program gets the handle.
    pub topology: OnceLock<Arc<Topology>>,
}

/// What the engine has made.
pub struct Shape {
    pub id: CommId,
    /// What events call it.
    name: u64,
    /// In the local group.
    pub rank: Rank,
    pub local: Group,
    /// Those whom sends, receives and roots name: the remote group of an intercommunicator.
    pub peers: Group,
    pub is_inter: bool,
}

impl Shape {
    /// Shrinking an intercommunicator can leave it with no one to exchange data with.
    #[inline(always)]
    pub fn check_populated(&self) -> Result {
        ensure!(self.peers.size() > 0, MPI_ERR_COMM, "the remote group has no members left");
        Ok(())
    }

    pub fn of(engine: &Engine, id: CommId) -> Self {
        let (local, peers) = (engine.group(id).clone(), engine.peers(id).clone());
        Self {
            id,
            name: engine.name(id),
            rank: engine.rank(id),
            local,
            peers,
            is_inter: engine.is_inter(id),
        }
    }
}

/// The handle of a communicator, or of a window, for the calls that both have alike.
pub trait Holder: Handle {
    const IS_WINDOW: bool;

    fn comm(self) -> Result<&'static CommRef>;
}

impl Holder for MPI_Comm {
    const IS_WINDOW: bool = false;

    #[inline(always)]
    fn comm(self) -> Result<&'static CommRef> {
        find(process::running()?, self).ok_or_else(|| COMMS.invalid(self))
    }
}

#[inline(always)]
pub fn get(handle: impl Holder) -> Result<&'static CommRef> {
    handle.comm()
}

#[inline(always)]
pub fn find(process: &'static Process, handle: MPI_Comm) -> Option<&'static CommRef> {
    match handle {
        MPI_COMM_WORLD => Some(&process.world),
        MPI_COMM_SELF => Some(&process.alone),
        _ => COMMS.find(handle),
    }
}

/// A new communicator with a handle, and its parent's error handler.
pub fn add_child(parent: &Comm, shape: Option<Shape>) -> Result<CommRef> {
    let errhandler = parent.errhandler();
    let child = COMMS.get(COMMS.insert_with(|handle| Comm::new(handle, shape, errhandler))?)?;
    child.announce(process::running()?.runtime);
    Ok(child.clone())
}

/// Frees the handle.
pub fn remove(comm: &Comm) -> Result {
    comm.shape.get().inspect(|shape| _ = NAMED.lock().remove(&shape.name));
    COMMS.remove(comm.handle).map(drop)
}

/// As [`remove`], but the handle lasts until this thread calls [`remove_retired`].
pub fn retire(comm: &Comm) -> Result {
    comm.shape.get().inspect(|shape| _ = NAMED.lock().remove(&shape.name));
    RETIRED.with_borrow_mut(|retired| match retired.contains(&comm.handle) {
        true => Err(COMMS.invalid(comm.handle)),
        false => {
            retired.push(comm.handle);
            Ok(())
        }
    })
}

/// For a thread that is in no other call.
pub fn remove_retired() {
    // A thread that is exiting has no list.
    for handle in RETIRED.try_with(RefCell::take).unwrap_or_default() {
        _ = COMMS.remove(handle);
    }
}

/// `MPI_COMM_NULL` if the program has no handle for it.
pub fn named(name: u64) -> MPI_Comm {
    NAMED.lock().get(&name).copied().unwrap_or(MPI_COMM_NULL)
}

impl Comm {
    pub fn new(handle: MPI_Comm, shape: Option<Shape>, errhandler: Errhandler) -> CommRef {
        Self::held_by(handle, None, shape, errhandler)
    }

    /// A window does not inherit its error handler.
    pub fn of_window(window: MPI_Win, shape: Shape) -> CommRef {
        Self::held_by(MPI_COMM_NULL, Some(window), Some(shape), Errhandler::Fatal)
    }

    fn held_by(
        handle: MPI_Comm,
        window: Option<MPI_Win>,
        shape: Option<Shape>,
        errhandler: Errhandler,
    ) -> CommRef {
        let shape = shape.map_or_else(OnceLock::new, OnceLock::from);
        Arc::new(Self {
            handle,
            window,
            shape,
            errhandler: Locked::new(errhandler),
            name: Locked::default(),
            attributes: Attributes::new(),
            topology: OnceLock::new(),
        })
    }

    /// Lets events name it, if it has its shape.
    pub fn announce(&self, runtime: &Runtime) {
        if let (Some(shape), Some(_)) = (self.shape.get(), runtime.events()) {
            NAMED.lock().insert(shape.name, self.handle);
        }
    }

    /// The shape, for a call that takes no intercommunicator.
    pub fn intra(&self) -> Result<&Shape> {
        let shape = self.shape()?;
        ensure!(!shape.is_inter, MPI_ERR_COMM, "an intercommunicator cannot be used here");
        Ok(shape)
    }

    /// The shape, for a call that takes only an intercommunicator.
    pub fn inter(&self) -> Result<&Shape> {
        let shape = self.shape()?;
        ensure!(shape.is_inter, MPI_ERR_COMM, "the communicator is not an intercommunicator");
        Ok(shape)
    }

    pub fn errhandler(&self) -> Errhandler {
        self.errhandler.lock().clone()
    }

    pub fn topology(&self) -> Result<&Topology> {
        let none = || Error::new(MPI_ERR_TOPOLOGY, "the communicator has no topology");
        self.topology.get().map(Arc::as_ref).ok_or_else(none)
    }

    /// Whom this process exchanges with in a neighbourhood collective.
    pub fn neighbours(&self) -> Result<Neighbours> {
        Ok(self.topology()?.neighbours(self.shape()?.rank))
    }

    #[inline(always)]
    pub fn shape(&self) -> Result<&Shape> {
        let unfinished =
            || Error::new(MPI_ERR_COMM, "the communicator's creation has not completed");
        self.shape.get().ok_or_else(unfinished)
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        if let (Some(shape), Some(process), None) = (self.shape.get(), PROCESS.get(), self.window) {
            process.runtime.lock().free(shape.id);
        }
    }
}
