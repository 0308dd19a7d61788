//! What a channel needs where its frames can be lost: the way that they go, and its upkeep.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::gauge::Gauge;
use super::route::{Route, Way};
use crate::Peer;
use crate::memory::Source;
use crate::rail::{Full, Header, Rail, Urgency};

/// Asks for itself back, by the way that it came, as the payload of an acknowledgement.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Probe {
    /// A path, or `RELAYED` and a rank.
    way: u32,
    /// Not zero if its sender has moved to this way, and the peer should too.
    pub is_announcement: u32,
    /// The sequence number of the first frame that had not gone before it.
    pub unsent: u32,
    /// How often its sender had begun to replay.
    pub rewinds: u32,
}

const RELAYED: u32 = 1 << 31;

impl Probe {
    pub fn new(way: Way, is_announcement: bool, unsent: u32, rewinds: u32) -> Self {
        let way = match way {
            Way::Direct(path) => path.into(),
            Way::Relay(relay) => RELAYED | relay,
        };
        Self { way, is_announcement: is_announcement.into(), unsent, rewinds }
    }

    pub fn way(self) -> Option<Way> {
        match self.way.checked_sub(RELAYED) {
            Some(relay) => Some(Way::Relay(relay)),
            None => self.way.try_into().ok().map(Way::Direct),
        }
    }
}

/// A frame, header and all, for the engine to hand to a relay.
pub struct Parcel {
    pub relay: Peer,
    pub frame: Vec<u8>,
    /// The channel does not use this relay.
    pub is_scout: bool,
}

pub struct Carrier {
    peer: Peer,
    pub route: Route,
    pub gauge: Gauge,
    /// What the transport had delivered when the way was last in doubt.
    pub delivered: Option<u64>,
    /// A ping has gone, or is due, and no acknowledgement has come since.
    pub awaits_answer: bool,
    pub parcels: Vec<Parcel>,
    /// The engine will collect `parcels` next. At other times a relay takes nothing.
    pub is_collecting: bool,
}

impl Carrier {
    pub fn new(peer: Peer, route: Route) -> Self {
        Self {
            peer,
            route,
            gauge: Gauge::default(),
            delivered: None,
            awaits_answer: false,
            parcels: Vec::new(),
            is_collecting: false,
        }
    }

    #[inline]
    pub fn send(
        &mut self,
        rail: &mut impl Rail,
        header: Header,
        payload: Source<'_>,
        urgency: Urgency,
    ) -> Result<(), Full> {
        match self.route.way {
            Way::BEST => rail.send(self.peer, header, payload, urgency),
            Way::Relay(_) if !self.is_collecting => Err(Full),
            way => self.send_by(rail, way, header, payload, urgency),
        }
    }

    #[cold]
    pub fn send_by(
        &mut self,
        rail: &mut impl Rail,
        way: Way,
        header: Header,
        payload: Source<'_>,
        urgency: Urgency,
    ) -> Result<(), Full> {
        match way {
            Way::Direct(path) => rail.send_by(self.peer, path, header, payload, urgency),
            Way::Relay(relay) => {
                let mut frame = header.as_bytes().to_vec();
                payload.append_to(&mut frame);
                self.parcels.push(Parcel { relay, frame, is_scout: way != self.route.way });
                Ok(())
            }
        }
    }
}
