//! Which rail reaches each peer.

use staunch_core::Peer;

use super::Rails;
use super::choice::Kind;
use crate::stall::explain_stall;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Route {
    Shm,
    Loopback,
    /// By its index among the open ones.
    Network(u8),
    /// It depends on the peer's card, which has not been needed yet.
    Undecided,
    /// The two ranks have no rail in common.
    Nowhere,
}

impl Rails {
    /// The route as far as it is known, without asking the launcher.
    #[inline(always)]
    pub(super) fn known_route(&self, peer: Peer) -> Route {
        self.routes[peer as usize].get()
    }

    /// Never `Undecided`.
    #[inline(always)]
    pub(super) fn route(&self, peer: Peer) -> Route {
        match self.known_route(peer) {
            Route::Undecided => self.decide(peer),
            route => route,
        }
    }

    /// Takes the first rail that both ends have and can use together. They go through the same
    /// list with the same two cards, so they agree.
    #[cold]
    fn decide(&self, peer: Peer) -> Route {
        let card = self.cards.of(peer);
        let mut objections = String::new();
        let route = self.preferred.iter().find_map(|&kind| {
            if kind == Kind::Shm {
                return self.host.is_local(peer).then_some(Route::Shm);
            }
            let index = self.networks.iter().position(|network| network.kind() == kind)?;
            let checked = self.networks[index].check_address(card.address(kind)?);
            checked.map_err(|why| objections += &format!("; {}: {why}", kind.name())).ok()?;
            Some(Route::Network(index as u8))
        });
        if route.is_none() {
            explain_stall!(
                "no rail joins this rank, which has {}, to rank {peer}, which has {}, so messages \
                 wait{objections}",
                Kind::names(self.networks.iter().map(|network| network.kind())),
                Kind::names(Kind::ALL.into_iter().filter(|&kind| card.address(kind).is_some())),
            );
        }
        let route = route.unwrap_or(Route::Nowhere);
        self.routes[peer as usize].set(route);
        route
    }
}
