//! One operation at its origin: how it is done on mapped memory, and how it is cut into pieces.

use zerocopy::IntoBytes;

use super::super::RequestId;
use super::frames::{Run, Verb};
use crate::datatype::Footprint;
use crate::memory::Sink;
use crate::rail::{Access, AccessId};
use crate::window::update::Change;
use crate::window::{Action, Data, Kernels, Room, Update, WindowError, room_in};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Its way has yet to be chosen.
    Fresh,
    /// This process is doing it, on mapped memory.
    Copying,
    /// The rail has it.
    Flying(AccessId),
    /// It goes in pieces, of which some are left.
    Sending,
    /// It is complete once the lane's load is confirmed up to here.
    Sent(u64),
    Done,
}

pub struct Job {
    pub verb: Verb,
    /// Only for an update.
    change: Option<Change>,
    pub footprint: Footprint,
    data: Data,
    pub room: Option<Room>,
    pub stage: Stage,
    pub request: Option<RequestId>,
    /// The caller's buffers are in use.
    pub is_lent: bool,
    /// The target found a piece to lie outside its window.
    pub is_refused: bool,
}

impl Job {
    /// Gives its length too, which the footprint has yet to be cut to.
    pub fn new(
        footprint: Footprint,
        action: Action,
        kernels: Kernels,
    ) -> Result<(Self, usize), WindowError> {
        let (verb, change, data, room) = match action {
            Action::Put(data) => (Verb::Put, None, data, None),
            Action::Get(room) => (Verb::Get, None, Data::NONE, Some(room)),
            Action::Update { update, element, operand, result } => {
                let change = Change::new(update, element, kernels).ok_or(WindowError::Length)?;
                let operand = if update == Update::Keep { Data::NONE } else { operand };
                let verb = Verb::Update { update, element, fetches: result.is_some() };
                (verb, Some(change), operand, result)
            }
        };
        // A result holds all of the target, however short the operand is.
        let len = if verb.has_data() && room.is_none() { data.left() } else { footprint.left() };
        let fits =
            data.left() <= footprint.left() && room.as_ref().is_none_or(|it| len <= it.left());
        if !fits
            || !len.is_multiple_of(verb.element())
            || !data.left().is_multiple_of(verb.element())
        {
            return Err(WindowError::Length);
        }
        let is_lent = room.is_some() || !matches!(data, Data::Owned(..));
        let (stage, request, is_refused) = (Stage::Fresh, None, false);
        Ok((Self { verb, change, footprint, data, room, stage, request, is_lent, is_refused }, len))
    }

    /// Whether this process can do it on `memory`. An update must also be the `first` that its lane
    /// has, to keep its place, and be of words unless the memory `is_own`.
    pub fn suits(&self, memory: Sink<'_>, is_first: bool, is_own: bool) -> bool {
        self.change.is_none_or(|change| {
            let is_atomic = |offset| is_own || change.has_words(memory.part(offset, 0));
            is_first && self.footprint.as_run().is_some_and(is_atomic)
        })
    }

    /// How many more bytes its verb applies to. An update that has used up its operand goes on as
    /// one that only fetches.
    fn next_stretch(&mut self) -> usize {
        match (&mut self.verb, self.data.left()) {
            (Verb::Update { update, .. }, 0) => {
                (*update, self.change) = (Update::Keep, self.change.map(Change::keeping));
                self.footprint.left()
            }
            (Verb::Update { .. }, operand) => operand,
            _ => self.footprint.left(),
        }
    }

    /// Does about `most` more bytes of a job that suits `memory`, and says how many.
    pub fn copy(
        &mut self,
        memory: Sink<'_>,
        most: usize,
        is_shared: bool,
        [packed, fetched]: &mut [Vec<u8>; 2],
    ) -> usize {
        let len = self.next_stretch().min(most.next_multiple_of(self.verb.element()));
        let data = self.data.next(len, packed);
        let Some(offset) = self.footprint.as_run() else {
            match &mut self.room {
                None => self.footprint.unpack_next(memory, data),
                Some(room) => {
                    let fetched = room_in(fetched, len);
                    self.footprint.pack_next(memory, fetched);
                    room.fill_next(fetched.as_source());
                }
            }
            return len;
        };
        let target = memory.part(offset, len);
        match (self.change, &mut self.room) {
            (None, None) => target.fill_from(data),
            (None, Some(room)) => room.fill_next(target.as_source()),
            (Some(change), None) => change.apply(target, data, Sink::EMPTY, is_shared),
            (Some(change), Some(room)) => {
                let fetched = room_in(fetched, len);
                change.apply(target, data, fetched, is_shared);
                room.fill_next(fetched.as_source());
            }
        }
        self.footprint.skip(len);
        len
    }

    /// Its offset and its local memory, if a rail could do it.
    ///
    /// # Safety
    /// The job stays, unchanged, for as long as the access is used.
    pub unsafe fn as_access(&self) -> Option<(usize, Access)> {
        let access = match (self.verb, &self.room) {
            // SAFETY: the caller's promise, for data that the job owns.
            (Verb::Put, _) => Access::Put(unsafe { self.data.as_run()?.detach() }),
            (Verb::Get, Some(Room::Plain(into))) => {
                Access::Get(into.part(0, self.footprint.left()))
            }
            _ => return None,
        };
        Some((self.footprint.as_run()?, access))
    }

    /// Adds the runs and the data of its next piece to `frame`: about `most` bytes, counting those
    /// that it fetches. Gives the number of runs, and their length.
    pub fn cut_piece(
        &mut self,
        frame: &mut Vec<u8>,
        most: usize,
        spare: &mut Vec<u8>,
    ) -> (u32, usize) {
        let (element, mut runs, mut total) = (self.verb.element(), 0, 0_usize);
        let stretch = self.next_stretch();
        self.footprint.take_runs(|offset, len| {
            let room = most.saturating_sub(size_of::<Run>() * (runs as usize + 1));
            // Never less than one element, nor part of one.
            let end = (room - room % element).max(total.max(1).next_multiple_of(element));
            let len = len.min(end.min(stretch) - total);
            if len > 0 {
                frame.extend(Run { offset: offset as u64, len: len as u64 }.as_bytes());
                (runs, total) = (runs + 1, total + len);
            }
            len
        });
        self.data.next(total, spare).append_to(frame);
        (runs, total)
    }
}
