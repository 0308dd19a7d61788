//! Windows, as the C layer sees them.

use std::sync::Arc;

use staunch_core::Rank;
use staunch_core::window::{Portal, WindowError, WindowId};

use crate::abi::*;
use crate::args;
use crate::attributes::Attributes;
use crate::comm::{CommRef, Holder};
use crate::error::{Error, Result};
use crate::process;
use crate::table::Table;

pub static WINDOWS: Table<MPI_Win, Window> = Table::new(MPI_ERR_WIN, "window");

pub struct Window {
    pub portal: Arc<Portal>,
    pub id: WindowId,
    /// The private one, which has the window's group, name and error handler.
    pub comm: CommRef,
    /// A call that runs their callbacks keeps a reference, since one may free the window.
    pub attributes: Arc<Attributes<MPI_Win>>,
    // The program is given pointers to these, which a table never moves.
    pub base: usize,
    pub size: MPI_Aint,
    pub disp_unit: c_int,
    pub flavor: c_int,
}

/// The reference must not be kept beyond the call that was given the handle.
pub fn get(handle: MPI_Win) -> Result<&'static Window> {
    process::running()?;
    WINDOWS.get(handle)
}

impl Holder for MPI_Win {
    const IS_WINDOW: bool = true;

    fn comm(self) -> Result<&'static CommRef> {
        get(self).map(|window| &window.comm)
    }
}

impl Window {
    /// `None` for `MPI_PROC_NULL`.
    pub fn rank(&self, rank: c_int, name: &str) -> Result<Option<Rank>> {
        let size = self.comm.shape()?.local.size();
        (rank != MPI_PROC_NULL).then(|| args::rank_among(rank, size, name)).transpose()
    }
}

impl From<WindowError> for Error {
    #[cold]
    fn from(error: WindowError) -> Self {
        let class = match error {
            WindowError::Fault(fault) => return fault.into(),
            WindowError::Epoch(_) => MPI_ERR_RMA_SYNC,
            WindowError::Range => MPI_ERR_RMA_RANGE,
            WindowError::Length => MPI_ERR_TYPE,
            WindowError::Attach(_) => MPI_ERR_RMA_ATTACH,
            WindowError::Flavour => MPI_ERR_RMA_FLAVOR,
            WindowError::Memory => MPI_ERR_NO_MEM,
            WindowError::Unshared => MPI_ERR_RMA_SHARED,
        };
        Self::new(class, error)
    }
}
