//! The arguments of a one-sided call, as a transfer for the engine.

use staunch_core::Rank;
use staunch_core::datatype::{Footprint, ScatteredSink, ScatteredSource};
use staunch_core::memory::{Sink, Source};
use staunch_core::window::{Action, Data, Room, Transfer, Update};

use crate::abi::*;
use crate::args::{Number, Out};
use crate::buffer::{Array, Bytes};
use crate::datatype::predefined::{self, Predefined};
use crate::error::{Error, Result, ensure};
use crate::request::{self, SENT, Started};
use crate::window::{self, WINDOWS};
use crate::{datatype, op, process};

/// An array of the origin's.
#[derive(Clone, Copy)]
pub struct Local<N>(pub *const c_void, pub N, pub MPI_Datatype);

/// An array in a window.
#[derive(Clone, Copy)]
pub struct Target<N> {
    pub rank: c_int,
    pub disp: MPI_Aint,
    pub count: N,
    pub datatype: MPI_Datatype,
    pub win: MPI_Win,
}

/// Has an error about one of a call's buffers say which.
fn about(role: &str) -> impl Fn(Error) -> Error {
    move |error| Error::new(error.code(), format_args!("{role}: {}", error.0.message))
}

impl<N: Number> Local<N> {
    pub fn array(self, role: &str) -> Result<Array> {
        let Self(buf, count, datatype) = self;
        count.count("count").and_then(|it| Array::new(buf, 0, it, datatype)).map_err(about(role))
    }

    /// # Safety
    /// The buffer is null, or readable until the operation has ended.
    pub unsafe fn data(self, role: &str) -> Result<Data> {
        let array @ Array { origin, lowest, len, definition, .. } = self.array(role)?;
        // SAFETY: the caller's promise.
        unsafe {
            if len == 0 || array.is_contiguous() {
                return Ok(Data::Plain(Source::from_raw(lowest, len)));
            }
            let data = ScatteredSource::new(&definition.map, origin, len)
                .or_else(|| ScatteredSource::new(&definition.map.flattened(), origin, len));
            Ok(Data::Scattered(data.expect("a flattened map is shallow")))
        }
    }

    /// # Safety
    /// The buffer is null, or writable until the operation has ended.
    pub unsafe fn room(self, role: &str) -> Result<Room> {
        let array @ Array { origin, lowest, len, definition, .. } = self.array(role)?;
        // SAFETY: the caller's promise.
        unsafe {
            if len == 0 || array.is_contiguous() {
                return Ok(Room::Plain(Sink::from_raw(lowest, len)));
            }
            let room = ScatteredSink::new(&definition.map, origin, len)
                .or_else(|| ScatteredSink::new(&definition.map.flattened(), origin, len));
            Ok(Room::Scattered(room.expect("a flattened map is shallow")))
        }
    }

    /// An accumulation's arrays must all be of one named datatype. Another name for it will do.
    fn check_made_of(self, element: &Predefined, role: &str) -> Result {
        let Array { len, definition, .. } = self.array(role)?;
        let own = definition.element.and_then(predefined::get);
        let size = |it: &Predefined| datatype::get(it.handle).map(|it| it.map().size()).ok();
        let is_alike =
            |own: &Predefined| own.arithmetic == element.arithmetic && size(own) == size(element);
        ensure!(
            len == 0 || own.is_some_and(is_alike),
            MPI_ERR_TYPE,
            "the {role} is made of {}, and the target of {}",
            own.map_or("a mixture of datatypes", |own| own.name),
            element.name
        );
        Ok(())
    }
}

impl<N: Number> Target<N> {
    /// The origin's bytes and the target's, if both are of one basic datatype and count, and the
    /// target can be reached by loads and stores now. Anything else is left to [`Self::transfer`].
    ///
    /// # Safety
    /// The buffer is null, or valid for the way in which it is used. Neither view outlasts the call.
    #[inline(always)]
    pub unsafe fn reach(self, Local(buf, count, datatype): Local<N>) -> Option<[Sink<'static>; 2]> {
        if (count.wide(), datatype) != (self.count.wide(), self.datatype) {
            return None;
        }
        // SAFETY: the caller's promise.
        let local = unsafe { Bytes::basic(buf, count.wide().try_into().ok()?, datatype) }?;
        let portal = &WINDOWS.find(self.win)?.portal;
        // A negative displacement is out of any window's range.
        Some([local, portal.reach(self.rank as Rank, self.disp as u64, local.len())?])
    }

    /// Starts an operation, with a request if the call has one.
    ///
    /// # Safety
    /// `request` is null or writable.
    pub unsafe fn transfer(
        self,
        request: Option<*mut MPI_Request>,
        action: impl FnOnce() -> Result<Action>,
    ) -> Result {
        let window = window::get(self.win)?;
        // SAFETY: the caller's promise.
        let request = request.map(|it| unsafe { Out::new(it, "request") }).transpose()?;
        let (count, disp) = (self.count.count("target_count")?, self.disp);
        let map = datatype::committed(self.datatype).map_err(about("target"))?.map();
        let (footprint, action) = (Footprint::of(map, count)?, action()?);
        let Some(target) = window.rank(self.rank, "target_rank")? else {
            request.inspect(|request| request.set(SENT));
            return Ok(());
        };
        ensure!(disp >= 0, MPI_ERR_DISP, "target_disp is negative: {disp}");
        let transfer = Transfer { target, displacement: disp as u64, footprint, action };
        let Some(request) = request else {
            return Ok(process::enter()?.transfer(window.id, transfer)?);
        };
        let id = process::enter()?.start_transfer(window.id, transfer)?;
        request::nonblocking(&window.comm, Started { request: id, epilogue: None })
            .map(|handle| request.set(handle))
    }

    /// Applies `op` to the target, and gives what was there if there is a `result`.
    ///
    /// # Safety
    /// The buffers are null, or valid until the operation has ended.
    pub unsafe fn accumulation(
        self,
        op: MPI_Op,
        origin: Local<N>,
        result: Option<Local<N>>,
    ) -> Result<Action> {
        let definition = &datatype::committed(self.datatype)?.definition;
        let element = definition.element.and_then(predefined::get);
        // With no data there may be no element, and nothing is combined.
        let element = element.filter(|_| definition.map.size() > 0);
        let is_mixed = element.is_none() && definition.map.size() > 0;
        ensure!(!is_mixed, MPI_ERR_TYPE, "the target is made of a mixture of datatypes");
        let is_known = op::operator(op).is_some() || matches!(op, MPI_NO_OP | MPI_REPLACE);
        ensure!(is_known, MPI_ERR_OP, "op is not a predefined operation");
        ensure!(op != MPI_NO_OP || result.is_some(), MPI_ERR_OP, "MPI_NO_OP is only for fetching");
        let update = match (op, element) {
            (MPI_NO_OP, _) => Update::Keep,
            (MPI_REPLACE, _) | (_, None) => Update::Replace,
            (_, Some(element)) => Update::Combine(op::kernel_number(op, element.handle)?),
        };
        let origin = Some(origin).filter(|_| op != MPI_NO_OP);
        let mut size = 1;
        if let Some(element) = element {
            origin.map_or(Ok(()), |origin| origin.check_made_of(element, "origin"))?;
            result.map_or(Ok(()), |result| result.check_made_of(element, "result"))?;
            size = datatype::get(element.handle)?.map().size();
        }
        // SAFETY: the caller's promise.
        unsafe {
            let operand = origin.map_or(Ok(Data::NONE), |it| it.data("origin"))?;
            let result = result.map(|result| result.room("result")).transpose()?;
            Ok(Action::Update { update, element: size, operand, result })
        }
    }
}
