//! The frames of windows. Their subject is the window's context, and their tag is a [`Topic`].

use zerocopy::{FromBytes, Immutable, IntoBytes, TryFromBytes};

use super::super::Engine;
use super::super::dispatch::Frame;
use crate::rail::{Rail, RemoteKey, Urgency};
use crate::window::{LockKind, Update, WindowId};
use crate::wire::{Context, Kind, Label, Malformed, Reader};
use crate::{Rank, Tag};

#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes)]
#[repr(u32)]
pub enum Topic {
    /// A [`Piece`], its [`Run`]s, and its data if it has any.
    Piece,
    /// An [`Answer`], and the data that its piece fetched.
    Answer,
    /// The first address of a region that has been detached.
    Detached,
    LockShared,
    LockExclusive,
    /// As `LockShared`, but it is denied rather than queued.
    TryShared,
    /// A [`Grant`].
    Granted,
    Denied,
    Unlock,
    Post,
    Complete,
}

/// What a piece does to its runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Put,
    Get,
    Update { update: Update, element: usize, fetches: bool },
}

/// Part of an operation, which is whole in itself. One with no runs only asks for an answer.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Piece {
    /// These two come back in the answer.
    pub job: u64,
    pub load: u64,
    /// The origin's puts that failed on the rail, and must not land after this.
    pub lost_puts: u64,
    argument: [u8; 16],
    pub runs: u32,
    verb: u8,
    element: u8,
    fetches: u8,
    pub asks: u8,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Run {
    pub offset: u64,
    pub len: u64,
}

/// Says that the piece that asked for it has been applied, and so have all before it.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Answer {
    pub job: u64,
    pub load: u64,
    /// The region that the origin last used, and its key. The length is 0 if there is none.
    pub region: u64,
    pub region_len: u64,
    pub key: RemoteKey,
    /// That piece lay outside the window; or one that fetches nothing did, since the last answer.
    pub is_refused: u32,
    pub has_refused: u32,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Grant {
    pub is_exclusive: u32,
    /// The lock's orphaning. The serial is 0 if it has none.
    pub orphaned_by: Rank,
    pub serial: u32,
}

impl Topic {
    fn is_demand(self) -> bool {
        use Topic::*;
        matches!(self, Piece | LockShared | LockExclusive | TryShared | Unlock)
    }
}

impl Verb {
    pub fn fetches(self) -> bool {
        matches!(self, Self::Get | Self::Update { fetches: true, .. })
    }

    pub fn has_data(self) -> bool {
        !matches!(self, Self::Get | Self::Update { update: Update::Keep, .. })
    }

    /// A piece holds a whole number of these.
    pub fn element(self) -> usize {
        if let Self::Update { element, .. } = self { element } else { 1 }
    }
}

impl Piece {
    pub fn new(verb: Verb) -> Self {
        let mut argument = [0; 16];
        let code = match verb {
            Verb::Put => 0,
            Verb::Get => 1,
            Verb::Update { update: Update::Replace, .. } => 2,
            Verb::Update { update: Update::Keep, .. } => 3,
            Verb::Update { update: Update::SwapIf(expected), .. } => {
                argument = expected;
                4
            }
            Verb::Update { update: Update::Combine(kernel), .. } => {
                argument[..4].copy_from_slice(kernel.as_bytes());
                5
            }
        };
        let (element, fetches) = (verb.element() as u8, verb.fetches().into());
        Self { argument, verb: code, element, fetches, ..Self::default() }
    }

    pub fn verb(&self) -> Result<Verb, Malformed> {
        let update = match self.verb {
            0 => return Ok(Verb::Put),
            1 => return Ok(Verb::Get),
            2 => Update::Replace,
            3 => Update::Keep,
            4 => Update::SwapIf(self.argument),
            5 => Update::Combine(Reader(self.argument[..].into()).read()?),
            _ => return Err(Malformed),
        };
        Ok(Verb::Update { update, element: self.element.into(), fetches: self.fetches != 0 })
    }
}

impl<R: Rail> Engine<R> {
    pub(super) fn tell(
        &mut self,
        id: WindowId,
        to: Rank,
        topic: Topic,
        body: &[u8],
        urgency: Urgency,
    ) {
        let window = &self.windows[id];
        let label = Label { kind: Kind::Window, tag: topic as Tag, subject: self.name(id.comm()) };
        let peer = window.members.peer(to);
        if to != window.me {
            self.send_control(peer, label, body, urgency);
        } else if matches!(topic, Topic::Piece | Topic::Answer) {
            // These lead to more of their kind, so they wait for a poll.
            self.send_control(peer, label, body, Urgency::Normal);
        } else {
            let handled = self.on_window_frame(Frame { peer, label, payload: body.into() });
            debug_assert_eq!(handled, Ok(()));
        }
    }

    pub(in crate::engine) fn on_window_frame(&mut self, frame: Frame<'_>) -> Result<(), Malformed> {
        let Frame { peer, label, payload } = frame;
        let id = self.contexts.get(&Context(label.subject)).map(|&comm| WindowId(comm));
        let Some((id, window)) = id.and_then(|id| Some((id, self.windows.get(id)?))) else {
            self.park(frame);
            return Ok(());
        };
        let from = window.members.rank_of(peer).ok_or(Malformed)?;
        if window.halt.is_some() || window.lost.contains(from) {
            return Ok(());
        }
        let topic = Topic::try_read_from_bytes(label.tag.as_bytes()).map_err(|_| Malformed)?;
        self.windows.demands += u64::from(from != window.me && topic.is_demand());
        match topic {
            Topic::Piece => self.on_piece(id, from, payload)?,
            Topic::Answer => self.on_piece_answer(id, from, payload)?,
            Topic::Detached => {
                _ = self.windows[id].lane(from).keys.remove(&Reader(payload).read()?)
            }
            Topic::LockShared => self.on_lock(id, from, LockKind::Shared, true)?,
            Topic::LockExclusive => self.on_lock(id, from, LockKind::Exclusive, true)?,
            Topic::TryShared => self.on_lock(id, from, LockKind::Shared, false)?,
            Topic::Granted => self.on_lock_answer(id, from, Some(Reader(payload).read()?))?,
            Topic::Denied => self.on_lock_answer(id, from, None)?,
            Topic::Unlock => {
                self.windows[id].locks.unlock(from);
                self.grant_locks(id);
            }
            Topic::Post => self.windows[id].lane(from).posts += 1,
            Topic::Complete => self.windows[id].guests[from as usize].completions += 1,
        }
        Ok(())
    }
}
