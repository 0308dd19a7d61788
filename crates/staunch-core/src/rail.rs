//! What the engine asks of a transport.
//!
//! A rail moves frames and reaches remote memory. It reports "full" and "broken", and knows nothing
//! of tags, communicators or who is dead. No call blocks on a peer.

mod steps;

pub(crate) use steps::SHORTEST_STEP;
pub use steps::Steps;

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::memory::{Sink, Source};
use crate::{Peer, Roster};

/// The engine's part of every frame, which a rail carries unread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Header(pub [u64; 2]);

/// Names exposed memory to the peer that may read it. Only the rail reads its words, and it does
/// not trust those of a key that came from a peer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct RemoteKey(pub [u64; 4]);

/// The engine's name for a read under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReadId(pub u64);

/// The engine's name for a put or a get under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AccessId(pub u64);

/// The rail's name for a window that this process has opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Opening(pub u64);

/// What a put or a get does with local memory, which is not empty.
#[derive(Clone, Copy, Debug)]
pub enum Access {
    /// Writes these bytes to a window.
    Put(Source<'static>),
    /// Fills these bytes from a window.
    Get(Sink<'static>),
}

impl Access {
    /// The local memory.
    pub fn bytes(self) -> Source<'static> {
        match self {
            Self::Put(from) => from,
            Self::Get(into) => into.as_source(),
        }
    }

    /// The same for up to `len` bytes from `offset`.
    pub fn part(self, offset: usize, len: usize) -> Self {
        match self {
            Self::Put(from) => Self::Put(from.part(offset, len)),
            Self::Get(into) => Self::Get(into.part(offset, len)),
        }
    }
}

/// A window's memory in this address space. It stays valid until the last clone is dropped,
/// whatever becomes of the rail or of the process that allocated it.
#[derive(Clone, Debug)]
pub struct Mapping {
    bytes: Sink<'static>,
    _keeper: Arc<dyn Any + Send + Sync>,
}

// SAFETY: a shared mapping only gives out views, which never become references.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// # Safety
    /// `bytes` stay readable and writable for as long as `keeper` lives.
    pub unsafe fn new(bytes: Sink<'static>, keeper: Arc<dyn Any + Send + Sync>) -> Self {
        Self { bytes, _keeper: keeper }
    }

    /// The bytes, at the length that was allocated.
    #[inline]
    pub fn sink(&self) -> Sink<'_> {
        self.bytes
    }
}

/// Memory that was allocated for a window.
#[derive(Debug)]
pub struct Allotment {
    /// Zeroed, and aligned to a page.
    pub mapping: Mapping,
    /// What the host's other ranks pass to [`Rail::map_window`].
    pub key: RemoteKey,
    /// The key works until this is dropped. It holds a descriptor, so drop it once all have mapped.
    pub offer: Box<dyn Any + Send + Sync>,
}

/// One of the direct ways to a peer, such as an adapter or another rail. Both ends number them
/// alike, from the best, which is 0.
pub type Path = u8;

/// What the transport itself has seen of a connection, whatever the peer's program is doing. The
/// counts start again with each connection, and what a rail cannot tell is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Health {
    /// Bytes that the peer's host has acknowledged.
    pub delivered: u64,
    /// The time for which bytes were on their way, less that for which the peer had no room.
    pub busy: Duration,
    /// Bytes wait for the network just now, though the peer has room for them.
    pub is_saturated: bool,
    /// The smoothed round trip.
    pub round_trip: Duration,
    /// Packets sent.
    pub packets: u64,
    /// Those of them that repeated a lost one.
    pub repeats: u64,
}

/// What every path to one peer can carry. Both ends see the same `lossless`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The longest payload of one frame: at least [`Limits::MIN_PAYLOAD`].
    pub max_payload: usize,
    /// The longest message that is worth sending before its receive is known: at most `max_payload`.
    pub eager: usize,
    /// The path never reports [`Event::Broken`], so nothing need be kept for replay.
    pub lossless: bool,
}

impl Limits {
    /// Every rail carries payloads of this length.
    pub const MIN_PAYLOAD: usize = 256;
}

/// The most frames in one [`Rail::send_batch`].
pub const BATCH_FRAMES: usize = 64;

/// Whom a frame wakes. Any frame wakes a peer that sleeps in a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// It can wait until the peer next calls the library, or its keeper's next timed turn.
    Normal,
    /// It also rings the keeper of a peer that is busy outside the library.
    Urgent,
}

/// The frame was not taken: there is no room, or no connection yet. The rail wakes a sleeping
/// caller when it is worth trying again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Full;

/// The rail cannot or would rather not read this memory, and has written nothing. The engine has
/// the peer send it in frames instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Declined;

/// Something that a connection needs, such as a descriptor, is used up for now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scarce;

/// What a rail reports.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A whole frame has arrived.
    Frame {
        /// Its sender.
        peer: Peer,
        /// The header as sent.
        header: Header,
        /// The payload as sent.
        payload: Source<'a>,
    },
    /// A read has ended, and nothing writes to its sink again.
    Read {
        /// Which read.
        id: ReadId,
        /// The sink holds the right bytes, all read while they were exposed.
        whole: bool,
    },
    /// A put or a get has ended, and its local memory is not used again.
    Access {
        /// Which one.
        id: AccessId,
        /// A put's bytes are all visible at the target, or a get's are all in its sink. Otherwise
        /// any of them may be, and more of a put's may land until the target calls
        /// [`Rail::shut_out`].
        whole: bool,
    },
    /// The connection broke. Of the frames that this end sent before now, any number of the last
    /// may be lost. No later frame is taken for a new connection until this has been reported;
    /// after it, the next `send` dials again. It says nothing about the peer's life.
    Broken {
        /// The other end.
        peer: Peer,
    },
}

/// What has come of a frame that is still arriving. A break may lose the rest.
#[derive(Clone, Copy, Debug)]
pub struct Front<'a> {
    /// Its sender.
    pub peer: Peer,
    /// The header as sent.
    pub header: Header,
    /// The length of the whole payload.
    pub len: usize,
    /// The first bytes of that.
    pub bytes: Source<'a>,
}

/// A transport.
///
/// # Safety
/// The engine gives users their buffers back on the strength of these promises:
/// - A frame's payload, or its front, stays readable until the next `poll`, `take_while`, `drain` or `close`,
///   whatever else is called meanwhile.
/// - No send uses a payload after it returns.
/// - A read writes only within its sink, and never after its [`Event::Read`] or `cancel_read`.
/// - Exposed memory is never written, and is not needed after `release` or `withdraw`.
/// - An access uses only its local memory, and never after its [`Event::Access`] or `cancel_access`.
/// - A window's memory is not touched after `close_window`.
pub unsafe trait Rail {
    /// The limits of the path to `peer`. It makes no connection.
    fn limits(&self, peer: Peer) -> Limits;

    /// Sends one frame, whole or not at all, connecting on first use. Frames to one peer arrive
    /// once and in order, unless this end is told [`Event::Broken`]. A frame that was taken is on
    /// its way, and needs no further call from this end. One to this process itself has arrived.
    fn send(
        &mut self,
        peer: Peer,
        header: Header,
        payload: Source<'_>,
        urgency: Urgency,
    ) -> Result<(), Full>;

    /// As `send` with normal urgency, for a payload that is put together in the rail's own memory.
    /// `fill` is given each part's offset and room, in order. Once the peer may have seen a [`Front`]
    /// of the frame, it is taken.
    fn send_in_steps(
        &mut self,
        peer: Peer,
        header: Header,
        steps: Steps,
        fill: impl FnMut(usize, Sink<'_>),
    ) -> Result<(), Full> {
        self.send(peer, header, steps.assemble(fill)[..].into(), Urgency::Normal)
    }

    /// Whether a frame that can wait had better do so, since it is part of a burst.
    /// If so, the rail soon rings this end's keeper, unless it is polled first.
    fn prefers_batch(&mut self, _peer: Peer) -> bool {
        false
    }

    /// As `send` with normal urgency, for each of `frames` until one is not taken. Gives how many
    /// were.
    fn send_batch(&mut self, peer: Peer, frames: &[(Header, Source<'_>)]) -> usize {
        let sends = frames.iter().map(|frame| self.send(peer, frame.0, frame.1, Urgency::Normal));
        sends.take_while(Result::is_ok).count()
    }

    /// The next event, fairly among peers. `None` means that there is nothing to do for now.
    fn poll(&mut self) -> Option<Event<'_>>;

    /// Shows `take` the frames that `poll` would report next from `peer`, until it refuses one or has
    /// had `most`, and gives how many it took. A rail may stop early, or show none: this only spares
    /// polls. It counts as one, and each payload lasts only for its call of `take`.
    fn take_while(
        &mut self,
        _peer: Peer,
        _most: usize,
        _take: impl FnMut(Header, Source<'_>) -> bool,
    ) -> usize {
        0
    }

    /// A frame that polls have left unfinished, if the rail cares to show one. This changes nothing:
    /// the frame is reported whole as any other is.
    fn front(&self) -> Option<Front<'_>> {
        None
    }

    /// Whether it is worth asking for that.
    fn may_have_front(&self) -> bool {
        true
    }

    /// As `poll`, but `None` means that every frame that had arrived from `peer` by the first of
    /// these calls has been reported. It gets there however fast others send.
    fn drain(&mut self, peer: Peer) -> Option<Event<'_>>;

    /// Gives up `peer` for good: frees what it used, stops dialling, and reports nothing more from
    /// it. None of its puts lands later. The engine has ended its reads, exposures and accesses
    /// first, and never names it again.
    fn close(&mut self, peer: Peer);

    /// Lets `peer` read `bytes`, or returns `None` where frames are the better or the only way.
    /// A rail that ever gives a key must also have its own `release` and `withdraw`.
    fn expose(&mut self, _peer: Peer, _bytes: Source<'static>) -> Option<RemoteKey> {
        None
    }

    /// Says that the next frame to `peer` offers `key`. The rail may send the front of the memory
    /// behind that frame, for a read that starts before the next poll. Those bytes count as fetched.
    fn foresee_read(&mut self, _peer: Peer, _key: RemoteKey) {}

    /// Ends an exposure that `peer` has said it will not read again.
    fn release(&mut self, _peer: Peer, _key: RemoteKey) {
        unreachable!("nothing is exposed")
    }

    /// Ends an exposure without the help of `peer`. No read of it that has yet to fetch a byte is
    /// ever reported whole, however late it starts and even if the same memory is exposed again.
    /// This may break the connection, and may fail reads of other exposures.
    fn withdraw(&mut self, _peer: Peer, _key: RemoteKey) {
        unreachable!("nothing is exposed")
    }

    /// Starts to fill `into`, which is not empty, from the front of the memory that `peer` exposed
    /// as `key`. Exactly one [`Event::Read`] follows, unless the read is cancelled.
    fn read(
        &mut self,
        _peer: Peer,
        _key: RemoteKey,
        _into: Sink<'static>,
        _id: ReadId,
    ) -> Result<(), Declined> {
        Err(Declined)
    }

    /// Stops a read whose end has not been reported, and now never is. This may break the
    /// connection. A rail that ever starts a read must have its own.
    fn cancel_read(&mut self, _peer: Peer, _id: ReadId) {
        unreachable!("nothing is read")
    }

    /// Allocates `len` bytes, which may be 0, that the host's other ranks can map.
    fn allocate_window(&mut self, _len: usize) -> std::io::Result<Allotment> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    /// Maps all that `peer` has allocated as `key`, if it is on this host and the system allows.
    fn map_window(&mut self, _peer: Peer, _key: RemoteKey) -> Option<Mapping> {
        None
    }

    /// Whether frames to `peer` go through shared memory, so that its windows had better be mapped.
    fn prefers_mapping(&self, _peer: Peer) -> bool {
        false
    }

    /// Lets peers put to and get from `bytes`, which are not empty, and keep their pages until
    /// `close_window`. `None` means that only frames can reach them.
    fn open_window(&mut self, _bytes: Sink<'static>) -> Option<Opening> {
        None
    }

    /// What any peer needs to access an open window. A fault, or the unsettled close of another
    /// window, may outdate it. Accesses are then declined or fail until the peer has a new one.
    fn window_key(&mut self, _window: Opening) -> Option<RemoteKey> {
        None
    }

    /// Takes a window's memory back. It `is_settled` if every access to it has ended whole or
    /// been shut out, and no other will start. If not, other transfers may fail.
    fn close_window(&mut self, _window: Opening, _is_settled: bool) {}

    /// Starts a put or a get at `offset` in the window that `peer` opened as `key`. Exactly one
    /// [`Event::Access`] follows, unless it is cancelled. It has no order with frames or other
    /// accesses. It is declined, having done nothing, while the pair has no connection.
    fn access(
        &mut self,
        _peer: Peer,
        _key: RemoteKey,
        _offset: u64,
        _access: Access,
        _id: AccessId,
    ) -> Result<(), Declined> {
        Err(Declined)
    }

    /// Stops an access whose end has not been reported, and now never is. It counts as not whole.
    /// This may break the connection.
    fn cancel_access(&mut self, _peer: Peer, _id: AccessId) {}

    /// Stands for the puts to `peer` that have not ended whole so far, for its [`Self::shut_out`].
    fn lost_puts(&mut self, _peer: Peer) -> u64 {
        0
    }

    /// Sees to it that none of the puts that `peer` has `lost` lands here later. If one still could,
    /// this breaks the connection or fails other transfers. Otherwise it costs nothing.
    fn shut_out(&mut self, _peer: Peer, _lost: u64) {}

    /// Sets aside what a first connection to `peer` needs, so that a call can be refused rather
    /// than left to wait for it.
    fn reserve(&mut self, _peer: Peer) -> Result<(), Scarce> {
        Ok(())
    }

    /// The launcher's latest roster, if the job has grown. The rail reaches all that it admits. Events
    /// may come from such a process sooner, but the engine names none before it has read of it.
    fn roster(&mut self) -> Option<Roster> {
        None
    }

    /// How many paths lead to `peer`. `send`, exposures and reads use path 0. Events come from all.
    fn paths(&self, _peer: Peer) -> Path {
        1
    }

    /// As `send`, by any path. Frames on different paths may overtake each other.
    fn send_by(
        &mut self,
        peer: Peer,
        _path: Path,
        header: Header,
        payload: Source<'_>,
        urgency: Urgency,
    ) -> Result<(), Full> {
        self.send(peer, header, payload, urgency)
    }

    /// Breaks a path's connection, if it has one, as a failure would: frames that it holds are
    /// dropped, reads fail, and [`Event::Broken`] follows. A dial goes on undisturbed.
    fn sever(&mut self, _peer: Peer, _path: Path) {}

    /// The state of a path's connection, if it has one and the rail can tell.
    fn health(&mut self, _peer: Peer, _path: Path) -> Option<Health> {
        None
    }
}
