//! The target's side: its memory, and the pieces that it applies to that.

use zerocopy::IntoBytes;

use super::super::Engine;
use super::Window;
use super::frames::{Answer, Piece, Run, Topic, Verb};
use crate::Rank;
use crate::membership::RankSet;
use crate::memory::{Sink, Source};
use crate::rail::{Opening, Rail, Urgency};
use crate::tuning::LONGEST_FRAME;
use crate::window::update::Change;
use crate::window::{Flavour, WindowError, WindowId, room_in};
use crate::wire::{Malformed, Reader};

pub struct Region {
    pub bytes: Sink<'static>,
    pub opening: Option<Opening>,
    /// The origins that an answer has given its key to.
    pub keyholders: RankSet,
}

/// What a target keeps for one origin.
#[derive(Clone, Default)]
pub struct Guest {
    /// Its completes that no wait has used.
    pub completions: u32,
    /// Where its last piece began.
    last_offset: usize,
    /// A piece that fetches nothing has been refused since the last answer.
    was_refused: bool,
}

impl Window {
    /// The region that an offset lies in, if it lies in any, and its first offset.
    fn region_at(&mut self, offset: usize) -> Option<(usize, &mut Region)> {
        let (&start, region) = self.regions.range_mut(..=offset).next_back()?;
        (offset - start < region.bytes.len()).then_some((start, region))
    }

    /// Adds the memory of a run to `runs`, and says whether the window has all of it.
    fn resolve(&mut self, Run { offset, len }: Run, runs: &mut Vec<Sink<'static>>) -> bool {
        let (mut offset, mut len) = (offset as usize, len as usize);
        // Regions that touch are as good as one.
        while len > 0 {
            let Some((start, region)) = self.region_at(offset) else { return false };
            let bytes = region.bytes.part(offset - start, len);
            runs.push(bytes);
            (offset, len) = (offset + bytes.len(), len - bytes.len());
        }
        true
    }
}

impl<R: Rail> Engine<R> {
    /// Adds memory to a dynamic window. It stays valid until it is detached or the window is freed.
    pub fn attach(&mut self, id: WindowId, bytes: Sink<'static>) -> Result<(), WindowError> {
        self.attach_at(id, bytes, bytes.as_ptr().addr())
    }

    /// As [`Self::attach`], where origins name its first byte by `start`, not by its address.
    pub fn attach_at(
        &mut self,
        id: WindowId,
        bytes: Sink<'static>,
        start: usize,
    ) -> Result<(), WindowError> {
        let window = &mut self.windows[id];
        if window.portal.flavour() != Flavour::Dynamic {
            return Err(WindowError::Flavour);
        }
        let end = start.checked_add(bytes.len().max(1)).ok_or(WindowError::Range)?;
        let before = window.regions.range(..end).next_back();
        if before.is_some_and(|(at, region)| at + region.bytes.len().max(1) > start) {
            return Err(WindowError::Attach("the memory overlaps some that is attached"));
        }
        let is_wanted = !bytes.is_empty() && window.halt.is_none();
        let opening =
            if is_wanted { self.open_to(&self.windows[id].members.clone(), bytes) } else { None };
        let region = Region { bytes, opening, keyholders: RankSet::default() };
        self.windows[id].regions.insert(start, region);
        Ok(())
    }

    /// Takes back the memory that was attached at `address`. Nothing touches it afterwards.
    pub fn detach(&mut self, id: WindowId, address: usize) -> Result<(), WindowError> {
        let window = &mut self.windows[id];
        if window.portal.flavour() != Flavour::Dynamic {
            return Err(WindowError::Flavour);
        }
        let Region { opening, keyholders, .. } = (window.regions.remove(&address))
            .ok_or(WindowError::Attach("no memory is attached at that address"))?;
        if window.halt.is_none() {
            for origin in keyholders.iter() {
                self.tell(id, origin, Topic::Detached, address.as_bytes(), Urgency::Normal);
            }
        }
        opening.into_iter().for_each(|it| self.rail.close_window(it, keyholders.is_empty()));
        Ok(())
    }

    /// `len` bytes of this process's part of the window, if one region has them all.
    pub fn own_memory(&self, id: WindowId, offset: usize, len: usize) -> Option<Sink<'_>> {
        let (start, region) = self.windows[id].regions.range(..=offset).next_back()?;
        let fits = len <= region.bytes.len().checked_sub(offset - start)?;
        fits.then(|| region.bytes.part(offset - start, len))
    }

    pub(super) fn on_piece(
        &mut self,
        id: WindowId,
        from: Rank,
        payload: Source<'_>,
    ) -> Result<(), Malformed> {
        let mut reader = Reader(payload);
        let piece: Piece = reader.read()?;
        let verb = piece.verb()?;
        let mut runs = std::mem::take(&mut self.windows.runs);
        runs.clear();
        let window = &mut self.windows[id];
        let (mut is_inside, mut len) = (true, 0_u64);
        for _ in 0..piece.runs {
            let run: Run = reader.read()?;
            len = len.saturating_add(run.len);
            window.guests[from as usize].last_offset = run.offset as usize;
            is_inside = is_inside && window.resolve(run, &mut runs);
        }
        let (data, len) = (reader.0, len as usize);
        if len > LONGEST_FRAME || data.len() != if verb.has_data() { len } else { 0 } {
            return Err(Malformed);
        }
        let change = match verb {
            Verb::Update { update, element, .. } => {
                let change = Change::new(update, element, window.kernels);
                Some(change.filter(|_| len.is_multiple_of(element)).ok_or(Malformed)?)
            }
            _ => None,
        };
        if piece.lost_puts != 0 {
            self.rail.shut_out(window.members.peer(from), piece.lost_puts);
        }

        let mut frame = std::mem::take(&mut self.windows.frame);
        let fetched_len = if verb.fetches() && is_inside { len } else { 0 };
        let answer = room_in(&mut frame, size_of::<Answer>() + fetched_len);
        let (window, [spare, _]) = self.windows.with_spare(id);
        if is_inside && len > 0 {
            let fetched = answer.part(size_of::<Answer>(), fetched_len);
            apply(&runs, change, (data, fetched), window.is_shared, spare);
            self.counters.pieces_served += 1;
        }
        window.guests[from as usize].was_refused |= !is_inside && !verb.fetches();
        if piece.asks != 0 {
            answer.fill_from(self.answer_to(id, from, &piece, is_inside).as_bytes().into());
            let len = answer.len();
            self.tell(id, from, Topic::Answer, &frame[..len], Urgency::Normal);
        }
        (self.windows.frame, self.windows.runs) = (frame, runs);
        Ok(())
    }

    fn answer_to(&mut self, id: WindowId, origin: Rank, piece: &Piece, is_inside: bool) -> Answer {
        let window = &mut self.windows[id];
        let guest = &mut window.guests[origin as usize];
        let mut answer = Answer {
            job: piece.job,
            load: piece.load,
            is_refused: (!is_inside).into(),
            has_refused: std::mem::take(&mut guest.was_refused).into(),
            ..Answer::default()
        };
        let (offset, is_own) = (guest.last_offset, origin == window.me);
        if let Some((start, region)) = window.region_at(offset).filter(|_| !is_own)
            && let Some(key) = region.opening.and_then(|opening| self.rail.window_key(opening))
        {
            region.keyholders.insert(origin);
            (answer.region, answer.region_len) = (start as u64, region.bytes.len() as u64);
            answer.key = key;
        }
        answer
    }
}

/// Does a piece. Its `data` is empty if it has none, and so is the room for what it has `fetched`.
fn apply(
    runs: &[Sink<'_>],
    change: Option<Change>,
    (data, fetched): (Source<'_>, Sink<'_>),
    is_shared: bool,
    spare: &mut Vec<u8>,
) {
    let each = |visit: &dyn Fn(Sink<'_>, usize)| {
        runs.iter().fold(0, |at, &run| {
            visit(run, at);
            at + run.len()
        })
    };
    match change {
        None => each(&|run, at| {
            fetched.part(at, run.len()).fill_from(run.as_source());
            run.fill_from(data.part(at, run.len()));
        }),
        Some(change) if runs.iter().all(|run| run.len().is_multiple_of(change.element())) => {
            each(&|run, at| {
                change.apply(run, data.part(at, run.len()), fetched.part(at, run.len()), is_shared);
            })
        }
        // Elements with holes in them, which are never words.
        Some(change) => {
            let packed = room_in(spare, runs.iter().map(|run| run.len()).sum());
            each(&|run, at| packed.part(at, run.len()).fill_from(run.as_source()));
            change.apply(packed, data, fetched, false);
            each(&|run, at| run.fill_from(packed.as_source().part(at, run.len())))
        }
    };
}
