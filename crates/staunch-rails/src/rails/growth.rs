//! Follows the launcher's roster: routes to newcomers, and the release of those that have ended.

use std::cell::Cell;

use staunch_core::{Peer, RankSet, Roster};

use super::Rails;
use super::route::Route;

/// Reads this process's roster, given how many of the ended it has released.
pub type Registrar = Box<dyn FnMut(u32) -> Option<Roster> + Send>;

pub(super) struct Growth {
    registrar: Registrar,
    /// Those that the engine has closed, and those that it is about to.
    closed: RankSet,
    ended: Vec<Peer>,
    /// How many had ended by the last roster, and by the last of which all have been released.
    ends: u32,
    released: u32,
}

impl Growth {
    pub fn new(registrar: Registrar) -> Box<Self> {
        let (closed, ended) = Default::default();
        Box::new(Self { registrar, closed, ended, ends: 0, released: 0 })
    }

    pub fn note_closed(&mut self, peer: Peer) {
        self.closed.insert(peer);
    }
}

impl Rails {
    pub(super) fn follow_roster(&mut self) -> Option<Roster> {
        let growth = self.growth.as_mut()?;
        // Not at the close, which comes in the middle of a recovery.
        for peer in growth.ended.extract_if(.., |peer| growth.closed.contains(*peer)) {
            self.shm.release_slot(peer);
            self.cards.forget(peer);
            let route = self.routes[peer as usize].get_mut();
            if *route == Route::Undecided {
                *route = Route::Nowhere;
            }
        }
        if growth.ended.is_empty() {
            growth.released = growth.ends;
        }
        let roster = (growth.registrar)(growth.released)?;

        let size = self.routes.len().max(roster.size as usize);
        self.routes.resize(size, Cell::new(Route::Nowhere));
        self.shm.grow(roster.size);
        self.networks.iter_mut().for_each(|network| network.grow(roster.size));
        let mut neighbours = Vec::new();
        for &(peer, place) in &roster.places {
            let (route, is_local) =
                (self.routes[peer as usize].get_mut(), place.host == roster.host);
            if *route != Route::Loopback {
                *route = Route::first(&self.preferred, is_local).unwrap_or(Route::Nowhere);
                neighbours.extend(is_local.then_some((peer, place.seat as usize)));
            }
        }
        self.host.admit(&neighbours);

        // Nothing is held of one that this process never had a route to.
        let is_known = |&peer: &Peer| {
            self.routes[peer as usize].get() != Route::Nowhere || self.host.is_local(peer)
        };
        let (known, unknown): (Vec<Peer>, Vec<Peer>) =
            roster.dead.iter().chain(roster.left.iter()).partition(is_known);
        growth.ended.extend(known);
        unknown.into_iter().for_each(|peer| self.shm.release_slot(peer));
        growth.ends = roster.ends;
        Some(roster)
    }
}
