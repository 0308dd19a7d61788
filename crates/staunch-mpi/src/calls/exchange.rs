//! A send and a receive in one call.
//!
//! A fault in one half does not end the other, so that the death of one neighbour does not reach
//! the other one as a message that was never received. But a refusal says that the call had
//! no effect, so it keeps both from starting.

use staunch_core::{Fault, Outcome, SendMode};
use staunch_runtime::Engine;

use crate::abi::*;
use crate::args::{Number, Out};
use crate::buffer::{Array, Bytes, Incoming, Outgoing};
use crate::comm::{self, CommRef};
use crate::error::Result;
use crate::request::{self, Extra, State};
use crate::transfer::{self, Address, Filter, Transfer};
use crate::{level, process};

/// An exchange whose arguments are good.
struct Checked {
    comm: &'static CommRef,
    to: Address,
    from: Filter,
    data: Outgoing,
    buffer: Incoming,
}

impl Checked {
    #[inline(always)]
    fn new(
        comm: &'static CommRef,
        (data, dest, sendtag): (Outgoing, c_int, c_int),
        (buffer, source, recvtag): (Incoming, c_int, c_int),
    ) -> Result<Self> {
        let (to, from) = (Address::new(comm, dest, sendtag)?, Filter::new(comm, source, recvtag)?);
        Ok(Self { comm, to, from, data, buffer })
    }

    #[inline(always)]
    fn send(&self) -> Transfer {
        Transfer::Send(self.to, self.data.source(), SendMode::Standard)
    }

    #[inline(always)]
    unsafe fn blocking(self, status: *mut MPI_Status) -> Result {
        let send = self.send();
        let mut turn = process::enter()?;
        // SAFETY: the program's pointer.
        let (send, received) = unsafe {
            if let Some(refusal) = self.to.refuse_exchange(&mut turn, self.from) {
                (State::Sent, transfer::complete_receive(&mut turn, refusal, status))
            } else if level::is_fail_atomic() {
                let receive = Transfer::Receive(self.from, self.buffer.sink());
                let (send, receive) = start_both(&mut turn, send, receive)?;
                (send, transfer::complete_receive(&mut turn, receive, status))
            } else {
                turn.room_for(2)?;
                let send = send.start(&mut turn)?;
                (send, transfer::receive(&mut turn, self.from, self.buffer.sink(), status))
            }
        };
        let sent = transfer::complete(&mut turn, send);
        drop(turn);
        let outcome = Outcome { fault: received.fault.or(sent.fault), ..received };
        transfer::deliver(&self.buffer, outcome);
        transfer::check(outcome)
    }

    unsafe fn nonblocking(self, request: *mut MPI_Request) -> Result {
        // SAFETY: the program's pointer.
        let request = unsafe { Out::new(request, "request") }?;
        let (send, receive) = (self.send(), Transfer::Receive(self.from, self.buffer.sink()));
        let Self { comm, to, from, data, buffer } = self;
        let room = buffer.len();
        let epilogue = move |outcome| {
            drop(data);
            transfer::deliver(&buffer, outcome);
            Ok(())
        };
        let extra = Extra { epilogue: Some(Box::new(epilogue)), ..Extra::on(comm) };
        let handle = request::add(extra, |engine| {
            engine.room_for(2)?;
            if let Some(refusal) = to.refuse_exchange(engine, from) {
                return Ok(refusal);
            }
            Ok(match start_both(engine, send, receive)? {
                (State::Running { id, .. }, receive) => {
                    State::Exchanging { send: id, receive: receive.ids()[0], room }
                }
                (_, receive) => receive,
            })
        });
        handle.map(|handle| request.set(handle))
    }
}

/// Starts both or neither. Only the receive can still be refused, for want of memory to stage in.
fn start_both(engine: &mut Engine, send: Transfer, receive: Transfer) -> Result<(State, State)> {
    engine.room_for(2)?;
    let receive = receive.start(engine)?;
    Ok((send.start(engine)?, receive))
}

/// Where the call is fail-atomic, the message waits in a copy until the send has succeeded too.
#[inline(always)]
unsafe fn room(
    comm: &CommRef,
    buf: *mut c_void,
    count: impl Number,
    datatype: MPI_Datatype,
) -> Result<Incoming> {
    // SAFETY: the program's buffer.
    unsafe {
        if level::is_fail_atomic() && process::enter()?.is_fail_atomic(comm.shape()?.id) {
            Bytes::staged(&[Array::new(buf, 0, count.count("count")?, datatype)?])
                .map(Incoming)
                .map_err(|error| match error.code() {
                    MPI_ERR_NO_MEM => Fault::Exhausted.into(),
                    _ => error,
                })
        } else {
            Incoming::new(buf, count, datatype)
        }
    }
}

macro_rules! exchanges {
    ($($form:ident($last:ty) => $separate:ident $replacing:ident;)*) => {$(
        pub unsafe fn $separate<N: Number>(
            sendbuf: *const c_void, sendcount: N, sendtype: MPI_Datatype,
            dest: c_int, sendtag: c_int,
            recvbuf: *mut c_void, recvcount: N, recvtype: MPI_Datatype,
            source: c_int, recvtag: c_int,
            comm: MPI_Comm, last: $last,
        ) -> Result {
            let comm = comm::get(comm)?;
            // SAFETY: the program's pointers.
            unsafe {
                let data = Outgoing::new(sendbuf, sendcount, sendtype)?;
                let buffer = room(comm, recvbuf, recvcount, recvtype)?;
                Checked::new(comm, (data, dest, sendtag), (buffer, source, recvtag))?.$form(last)
            }
        }

        pub unsafe fn $replacing(
            buf: *mut c_void, count: impl Number, datatype: MPI_Datatype,
            dest: c_int, sendtag: c_int, source: c_int, recvtag: c_int,
            comm: MPI_Comm, last: $last,
        ) -> Result {
            let comm = comm::get(comm)?;
            // SAFETY: the program's pointers.
            unsafe {
                let buffer = room(comm, buf, count, datatype)?;
                // The send goes from a packed copy, which the receive cannot overwrite.
                let array = Array::new(buf, 0, count.count("count")?, datatype)?;
                let data = Outgoing(Bytes::staged(&[array])?);
                Checked::new(comm, (data, dest, sendtag), (buffer, source, recvtag))?.$form(last)
            }
        }
    )*};
}

exchanges! {
    blocking(*mut MPI_Status) => sendrecv sendrecv_replace;
    nonblocking(*mut MPI_Request) => isendrecv isendrecv_replace;
}
