//! Sends, receives and allreduces of a basic datatype or an array, with no wildcard and no bad argument.
//!
//! Most calls are of this kind. With no error to build and nothing to drop, their arguments stay in
//! registers. Any other call is left untouched, for the general form to do or to explain.

use staunch_core::collective::{Collective, Reduction};
use staunch_core::datatype::ScatteredSink;
use staunch_core::memory::Sink;
use staunch_core::{CommId, Operation, Rank, RequestId, Tag};
use staunch_runtime::{Engine, Runtime};

use crate::abi::*;
use crate::args::Number;
use crate::buffer::{Array, Bytes};
use crate::datatype::predefined;
use crate::error::Result;
use crate::process::PROCESS;
use crate::request::{self, Request, Started, State, with_store};
use crate::transfer::{self, Filter};
use crate::{comm, op};

/// A bound on the length lets the compiler drop what only longer sends need.
const SHORT_BYTES: usize = 32;

pub struct Plain<Data> {
    runtime: &'static Runtime,
    bytes: Data,
    comm: CommId,
    rank: Rank,
    tag: Tag,
}

impl<Data> Plain<Data> {
    #[inline(always)]
    pub fn of(bytes: Data, (rank, tag, comm): (c_int, c_int, MPI_Comm)) -> Option<Self> {
        let process = PROCESS.get()?;
        let shape = comm::find(process, comm)?.shape.get()?;
        let (rank, tag) = (rank as Rank, tag.try_into().ok()?);
        let plain = Self { runtime: process.runtime, bytes, comm: shape.id, rank, tag };
        (rank < shape.peers.size()).then_some(plain)
    }

    /// Gives a handle on `handle` to the receive that `post` makes at a glance, with its room.
    #[inline(always)]
    fn post_by(
        self,
        handle: MPI_Comm,
        post: impl FnOnce(&mut Engine, Self) -> Option<(RequestId, usize)>,
    ) -> Option<MPI_Request> {
        self.runtime.glance(
            #[inline(always)]
            |engine| {
                with_store(
                    engine,
                    #[inline(always)]
                    |engine, store| {
                        let vacancy = store.requests.vacancy()?;
                        let (id, room) = post(engine, self)?;
                        let state = State::Running { id, room };
                        Some(vacancy.fill(Request { comm: handle, state, extra: None }))
                    },
                )
            },
        )
    }
}

impl Plain<Array> {
    /// Starts a receive into an array that is not contiguous, if it only has to be posted.
    ///
    /// # Safety
    /// The array stays valid until the receive ends.
    #[inline(always)]
    pub unsafe fn post_scattered(self, handle: MPI_Comm) -> Option<MPI_Request> {
        self.post_by(
            handle,
            #[inline(always)]
            |engine, Self { comm, rank, tag, bytes: array, .. }| {
                // SAFETY: the caller's promise.
                let into =
                    unsafe { ScatteredSink::new(&array.definition.map, array.origin, array.len) }?;
                Some((engine.try_post_scattered(comm, Some(rank), Some(tag), into)?, array.len))
            },
        )
    }
}

impl Plain<Sink<'static>> {
    /// # Safety
    /// `buf` is null, or its data stays valid, for the way in which it is used, for as long as it is.
    #[inline(always)]
    pub unsafe fn new(
        (buf, count, datatype): (*const c_void, impl Number, MPI_Datatype),
        address: (c_int, c_int, MPI_Comm),
    ) -> Option<Self> {
        // SAFETY: the caller's promise.
        Self::of(unsafe { Bytes::basic(buf, count.wide().try_into().ok()?, datatype) }?, address)
    }

    /// Does a standard send, if it is short and can end at once, unless it `may_batch` and is in a burst.
    #[inline(always)]
    pub fn send(self, may_batch: bool) -> bool {
        let Self { runtime, comm, rank, tag, bytes } = self;
        bytes.len() <= SHORT_BYTES
            && runtime
                .glance(
                    #[inline(always)]
                    |engine| {
                        let is_sent = if may_batch {
                            engine.try_start_send(comm, rank, tag, bytes.as_source())
                        } else {
                            engine.try_send(comm, rank, tag, bytes.as_source())
                        };
                        is_sent.then_some(())
                    },
                )
                .is_some()
    }

    /// Does a blocking receive.
    ///
    /// # Safety
    /// `status` is `MPI_STATUS_IGNORE`, or writable.
    #[inline(always)]
    pub unsafe fn receive(self, status: *mut MPI_Status) -> Option<Result> {
        let Self { comm, rank, tag, bytes, .. } = self;
        let filter = Filter { comm, from: Some(rank), tag: Some(tag), is_null: false };
        // SAFETY: the caller's promise.
        unsafe {
            let mut turn = self.runtime.enter().ok()?;
            if transfer::receive_soon(&mut turn, filter, bytes, status).is_some() {
                return Some(Ok(()));
            }
            Some(transfer::check(transfer::receive_by_request(&mut turn, filter, bytes, status)))
        }
    }

    /// Starts a receive on `handle`, if it only has to be posted.
    #[inline(always)]
    pub fn post(self, handle: MPI_Comm) -> Option<MPI_Request> {
        self.post_by(
            handle,
            #[inline(always)]
            |engine, Self { comm, rank, tag, bytes, .. }| {
                Some((engine.try_post(comm, Some(rank), Some(tag), bytes)?, bytes.len()))
            },
        )
    }
}

/// Does a blocking allreduce with a predefined operation, within one group.
///
/// # Safety
/// Each buffer is null, or valid for its data.
#[inline(always)]
pub unsafe fn allreduce(
    (sendbuf, recvbuf): (*const c_void, *mut c_void),
    (count, datatype, op): (impl Number, MPI_Datatype, MPI_Op),
    comm: MPI_Comm,
) -> Option<Result> {
    let process = PROCESS.get()?;
    let shape = comm::find(process, comm)?.shape.get().filter(|shape| !shape.is_inter)?;
    let (count, in_place) = (count.wide().try_into().ok()?, sendbuf == MPI_IN_PLACE);
    // SAFETY: the caller's promise.
    let (input, output) = unsafe {
        let input = if in_place { Sink::EMPTY } else { Bytes::basic(sendbuf, count, datatype)? };
        (input.as_source(), Bytes::basic(recvbuf, count, datatype)?)
    };
    if sendbuf == recvbuf {
        return None;
    }
    let kernel = op::kernel_on(op::operator(op)?.0, predefined::get(datatype)?)?;
    let reduction = Reduction { count, element: kernel.element(), commutative: true };
    let (collective, operation) =
        (Collective::Allreduce { reduction, in_place }, Operation::Kernel(kernel));
    let mut turn = process.runtime.enter().ok()?;
    Some(
        match turn.collective_soon(shape.id, &collective, (input, output), Some(operation)).ok()? {
            Some(request) => request::block(turn, Started { request, epilogue: None }),
            None => Ok(()),
        },
    )
}
