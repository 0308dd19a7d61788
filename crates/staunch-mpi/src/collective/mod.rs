//! Collectives. A call's arguments become one [`Prepared`], which runs in any of the three forms.
#![allow(clippy::too_many_arguments, reason = "the standard fixes the parameters")]

mod blocks;
mod movement;
mod neighbourhood;
mod reductions;

use std::sync::Arc;

use staunch_core::collective::inter::{InterCollective, Root};
use staunch_core::collective::{Collective, Invalid};
use staunch_core::datatype::total;
use staunch_core::memory::{Sink, Source};
use staunch_core::{CommId, Operation, Outcome, RequestId, Series};
use staunch_runtime::Turn;

use crate::abi::*;
use crate::args::Number;
use crate::buffer::{Bytes, Incoming, Outgoing};
use crate::comm::{CommRef, Shape};
use crate::error::{Error, Result, ensure};
use crate::process;
use crate::request::{self, Epilogue, Started};

/// One function for each collective, with its name. It takes the communicator, then the call's
/// other arguments.
///
/// # Safety
/// As for [`crate::calls`].
pub mod prepare {
    pub use super::movement::*;
    pub use super::neighbourhood::*;
    pub use super::reductions::{allreduce as allreduce_of_any_kind, *};
}

enum Description {
    Intra(Collective),
    Inter(InterCollective),
}

/// Evaluates `$work` with whichever kind of description there is.
macro_rules! either {
    ($description:expr, |$it:ident| $work:expr) => {
        match $description {
            Description::Intra($it) => $work,
            Description::Inter($it) => $work,
        }
    };
}

/// A checked collective, with its buffers.
pub struct Prepared {
    description: Description,
    input: Outgoing,
    output: Incoming,
    /// The output holds an operand too.
    reads_output: bool,
    /// How many of the output's bytes are results.
    results: usize,
    operation: Option<Operation>,
}

impl Prepared {
    #[inline(always)]
    fn new(description: Description, input: Bytes, output: Bytes, reads_output: bool) -> Self {
        let (input, output) = (Outgoing(input), Incoming(output));
        Self { description, input, results: output.len(), output, reads_output, operation: None }
    }

    /// Packs before a turn is taken, which other threads may be waiting for.
    #[inline(always)]
    fn buffers(&self, comm: CommId) -> Result<(Source<'static>, Sink<'static>)> {
        // All of a packed output is unpacked, and a blank's block must come back as it was.
        let must_fill = self.reads_output
            || !self.output.is_direct() && process::enter()?.blanks(comm).next().is_some();
        let output = if must_fill { self.output.filled_sink() } else { self.output.sink() };
        Ok((self.input.source(), output))
    }

    fn start(&self, comm: CommId, series: Option<Series>) -> Result<(Turn, RequestId)> {
        let ((input, output), operation) = (self.buffers(comm)?, self.operation.clone());
        let mut turn = process::enter()?;
        let request = either!(&self.description, |it| match series {
            Some(series) => turn.start_series(series, it, input, output, operation),
            None => turn.start_collective(comm, it, input, output, operation),
        })?;
        turn.started(request)?;
        Ok((turn, request))
    }

    /// Whether it must outlive the engine's work.
    fn is_staged(&self) -> bool {
        !(self.input.is_direct() && self.output.is_direct())
    }

    fn epilogue(self: Arc<Self>) -> Box<dyn Epilogue> {
        Box::new(move |outcome: Outcome| {
            if outcome.fault.is_none() {
                self.output.finish(self.results);
            }
            Ok(())
        })
    }

    pub fn block(&self, comm: &CommRef) -> Result {
        let comm = comm.shape()?.id;
        let (buffers, operation) = (self.buffers(comm)?, self.operation.clone());
        let mut turn = process::enter()?;
        match either!(&self.description, |it| turn.collective_soon(comm, it, buffers, operation))? {
            Some(request) => request::block(turn, Started { request, epilogue: None })?,
            None => drop(turn),
        }
        self.output.finish(self.results);
        Ok(())
    }

    pub fn nonblocking(self, comm: &CommRef) -> Result<MPI_Request> {
        let request = self.start(comm.shape()?.id, None)?.1;
        let epilogue = self.is_staged().then(|| Arc::new(self).epilogue());
        request::nonblocking(comm, Started { request, epilogue })
    }

    pub fn persistent(self, comm: &CommRef) -> Result<MPI_Request> {
        let (id, mut turn) = (comm.shape()?.id, process::enter()?);
        either!(&self.description, |it| turn.check_collective(id, it))?;
        let (series, shared) = (turn.new_series(id), Arc::new(self));
        drop(turn);
        let series = series.ok_or_else(|| {
            let most = Series::MOST;
            Error::new(
                MPI_ERR_NO_MEM,
                format_args!("a communicator can have {most} persistent collectives in its life: use a duplicate"),
            )
        })?;
        let start = move || {
            let request = shared.start(id, Some(series))?.1;
            Ok(Started { request, epilogue: shared.is_staged().then(|| shared.clone().epilogue()) })
        };
        request::persistent(comm, Box::new(start))
    }
}

/// What this rank does in a collective that has a root.
#[derive(Clone, Copy)]
struct Role {
    /// The root as an intercommunicator names it, if this is one.
    across: Option<Root>,
    /// The root, otherwise.
    root: u32,
    is_root: bool,
    /// It has a block or an operand of its own.
    is_member: bool,
}

impl Role {
    #[inline]
    fn new(shape: &Shape, root: c_int) -> Result<Self> {
        let (size, rank) = (shape.peers.size(), root as u32);
        let (across, is_root, is_member) = match root {
            MPI_ROOT if shape.is_inter => (Some(Root::This), true, false),
            MPI_PROC_NULL if shape.is_inter => (Some(Root::Local), false, false),
            _ => {
                ensure!(rank < size, MPI_ERR_ROOT, "root {root} is not among the {size} ranks");
                let across = shape.is_inter.then_some(Root::Remote(rank));
                (across, !shape.is_inter && rank == shape.rank, true)
            }
        };
        Ok(Self { across, root: rank, is_root, is_member })
    }

    /// Whether the root's own block stays where it is.
    fn is_in_place(self, buf: *const c_void) -> bool {
        self.is_root && self.is_member && buf == MPI_IN_PLACE
    }
}

/// Where it is not allowed, `MPI_IN_PLACE` is left to fail as a buffer.
#[inline(always)]
fn is_in_place(shape: &Shape, sendbuf: *const c_void) -> bool {
    sendbuf == MPI_IN_PLACE && !shape.is_inter
}

/// The buffer if it matters on this rank. Otherwise none of its arguments is looked at.
#[inline(always)]
unsafe fn bytes_if(
    matters: bool,
    buf: *const c_void,
    count: impl Number,
    blocks: u32,
    datatype: MPI_Datatype,
) -> Result<Bytes> {
    if !matters {
        return Ok(Bytes::EMPTY);
    }
    let count = total(count.count("count")?, blocks as usize)?;
    // SAFETY: the program's buffer.
    unsafe { Bytes::new(buf, count, datatype) }
}

/// Results would overwrite operands that have yet to be read.
#[inline(always)]
fn distinct(input: &Bytes, output: &Bytes) -> Result {
    ensure!(
        !input.starts_as(output),
        MPI_ERR_BUFFER,
        "sendbuf and recvbuf are the same; MPI_IN_PLACE is the way to say so"
    );
    Ok(())
}

impl From<Invalid> for Error {
    #[cold]
    fn from(invalid: Invalid) -> Self {
        let class = match invalid {
            Invalid::Root { .. } => MPI_ERR_ROOT,
            Invalid::Rank { .. } => MPI_ERR_RANK,
            Invalid::OwnLength { sent, expected } if sent > expected => MPI_ERR_TRUNCATE,
            Invalid::OwnLength { .. } | Invalid::Overflow => MPI_ERR_COUNT,
            Invalid::OwnBlocks { .. } => MPI_ERR_TOPOLOGY,
            _ => MPI_ERR_ARG,
        };
        Self::new(class, invalid)
    }
}
