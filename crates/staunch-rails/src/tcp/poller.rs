//! What wakes the keeper, and tells which connections have something.
//!
//! Proven connections are in one epoll set. The keeper sleeps on another, which holds listeners,
//! handshakes, timers and the first set. So one call stops or starts its waking for data.
//! A few connections that callers are polling leave the first set, which costs each packet some time.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};
use staunch_core::Peer;

use super::stream::Stream;
use super::tuning::EVENT_BATCH;

/// A member of the keeper's set.
#[derive(Clone, Copy, Debug)]
pub enum Token {
    /// The connections or a timer, which every turn looks at anyway.
    Wake,
    Listener(u32),
    Guest(u32),
    Dial(Peer),
}

impl Token {
    fn pack(self) -> EventData {
        let (kind, number) = match self {
            Self::Wake => (0, 0),
            Self::Listener(index) => (1, index),
            Self::Guest(id) => (2, id),
            Self::Dial(peer) => (3, peer),
        };
        EventData::new_u64(kind << 32 | u64::from(number))
    }

    fn unpack(data: u64) -> Self {
        match (data >> 32, data as u32) {
            (1, index) => Self::Listener(index),
            (2, id) => Self::Guest(id),
            (3, peer) => Self::Dial(peer),
            _ => Self::Wake,
        }
    }
}

/// Wakes the keeper at a time that a caller can set while the keeper sleeps.
pub struct Timer {
    descriptor: OwnedFd,
    due: Option<Instant>,
}

impl Timer {
    fn new() -> io::Result<Self> {
        let descriptor = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        Ok(Self { descriptor, due: None })
    }

    /// Makes it ring no later than `due`, and until it is cleared.
    pub fn ring_by(&mut self, due: Instant) {
        if self.due.is_none_or(|set| due < set) {
            self.ring_at(due);
        }
    }

    /// The same, and no sooner.
    pub fn ring_at(&mut self, due: Instant) {
        self.due = Some(due);
        self.set(due.saturating_duration_since(Instant::now()).max(Duration::from_nanos(1)));
    }

    pub fn is_due(&self, now: Instant) -> bool {
        self.due.is_some_and(|due| due <= now)
    }

    pub fn clear(&mut self) {
        if self.due.take().is_some() {
            self.set(Duration::ZERO);
        }
    }

    fn set(&self, delay: Duration) {
        let it_value = Timespec::try_from(delay).unwrap_or_default();
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        // It fails only for a bad descriptor or time.
        _ = timerfd_settime(&self.descriptor, TimerfdTimerFlags::empty(), &once);
    }
}

/// Changes to a member of a set allocate nothing and cannot fail, so they give no result.
pub struct Poller {
    keeper: OwnedFd,
    connections: OwnedFd,
    wakes_for_data: bool,
    /// For dials, handshakes and listeners that rest.
    pub alarm: Timer,
    /// For the end of a burst.
    pub push: Timer,
}

impl Poller {
    pub fn new() -> io::Result<Self> {
        let poller = Self {
            keeper: epoll::create(CreateFlags::CLOEXEC)?,
            connections: epoll::create(CreateFlags::CLOEXEC)?,
            wakes_for_data: true,
            alarm: Timer::new()?,
            push: Timer::new()?,
        };
        for member in [&poller.connections, &poller.alarm.descriptor, &poller.push.descriptor] {
            poller.watch(member, Token::Wake, EventFlags::IN)?;
        }
        Ok(poller)
    }

    pub fn descriptor(&self) -> RawFd {
        self.keeper.as_raw_fd()
    }

    pub fn wake_for_data(&mut self, wanted: bool) {
        if std::mem::replace(&mut self.wakes_for_data, wanted) != wanted {
            let flags = if wanted { EventFlags::IN } else { EventFlags::empty() };
            self.change(&self.connections, Token::Wake, flags);
        }
    }

    pub fn watch(&self, member: impl AsFd, token: Token, flags: EventFlags) -> io::Result<()> {
        Ok(epoll::add(&self.keeper, member, token.pack(), flags)?)
    }

    pub fn change(&self, member: impl AsFd, token: Token, flags: EventFlags) {
        _ = epoll::modify(&self.keeper, member, token.pack(), flags);
    }

    /// Ends a handshake. A close alone would not, while a forked child holds the socket.
    pub fn dismiss(&self, stream: Stream) {
        _ = epoll::delete(&self.keeper, &stream);
        stream.shut();
    }

    /// Moves a stream from the handshakes to the connections, or ends it.
    pub fn promote(&self, stream: &Stream, peer: Peer) -> io::Result<()> {
        _ = epoll::delete(&self.keeper, stream);
        self.enlist(stream, peer, false).inspect_err(|_| stream.shut())
    }

    pub fn enlist(&self, stream: &Stream, peer: Peer, for_room: bool) -> io::Result<()> {
        Ok(epoll::add(&self.connections, stream, EventData::new_u64(peer.into()), wants(for_room))?)
    }

    pub fn unlist(&self, stream: &Stream) {
        _ = epoll::delete(&self.connections, stream);
    }

    pub fn watch_room(&self, stream: &Stream, peer: Peer, wanted: bool) {
        _ = epoll::modify(
            &self.connections,
            stream,
            EventData::new_u64(peer.into()),
            wants(wanted),
        );
    }

    /// Ends a connection.
    pub fn remove(&self, stream: &Stream) {
        self.unlist(stream);
        stream.shut();
        stream.reset_on_close();
    }

    pub fn ready_tokens(&self) -> impl Iterator<Item = Token> + use<> {
        ready(&self.keeper).map(|event| Token::unpack(event.data.u64()))
    }

    /// The peers whose connections have something, and whether that includes room.
    pub fn ready_peers(&self) -> impl Iterator<Item = (Peer, bool)> + use<> {
        ready(&self.connections)
            .map(|Event { flags, data, .. }| (data.u64() as Peer, flags.contains(EventFlags::OUT)))
    }
}

fn wants(room: bool) -> EventFlags {
    if room { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN }
}

fn ready(set: &OwnedFd) -> impl Iterator<Item = Event> + use<> {
    let mut events =
        [Event { flags: EventFlags::empty(), data: EventData::new_u64(0) }; EVENT_BATCH];
    let count = epoll::wait(set, &mut events, Some(&Timespec::default())).unwrap_or(0);
    events.into_iter().take(count)
}
