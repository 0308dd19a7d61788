//! Which rails reach each peer.

use staunch_core::Peer;
use staunch_core::rail::Path;

use super::Rails;
use super::choice::Kind;
use crate::stall::explain_stall;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Route {
    Shm,
    Loopback,
    Network(Paths),
    /// It depends on the peer's card, which has not been needed yet.
    Undecided,
    /// The two ranks have no rail in common.
    Nowhere,
}

impl Route {
    /// What can be said of another rank's without its card. `None` if no `preferred` rail reaches it.
    pub fn first(preferred: &[Kind], is_local: bool) -> Option<Self> {
        let best = preferred.iter().find(|kind| kind.reaches(is_local))?;
        Some(if *best == Kind::Shm { Self::Shm } else { Self::Undecided })
    }
}

/// A bit for each open network that reaches a peer. They were opened best first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Paths(u8);

impl Paths {
    /// The index of the network that is path 0.
    #[inline]
    pub fn best(self) -> usize {
        self.0.trailing_zeros() as usize
    }

    pub fn networks(self) -> impl Iterator<Item = usize> {
        (0..u8::BITS as usize).filter(move |index| self.0 >> index & 1 != 0)
    }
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

    /// The index of the network that is this path to `peer`, if one is.
    pub(super) fn network_of(&self, peer: Peer, path: Path) -> Option<usize> {
        let Route::Network(paths) = self.route(peer) else { return None };
        paths.networks().nth(path.into())
    }

    /// Takes every network that both ends have and can use together. They go through the same list
    /// with the same two cards, so they agree.
    #[cold]
    fn decide(&self, peer: Peer) -> Route {
        let card = self.cards.of(peer);
        let (mut paths, mut objections) = (Paths::default(), String::new());
        for (index, network) in self.networks.iter().enumerate() {
            let kind = network.kind();
            match card.address(kind).map(|address| network.check_address(address)) {
                Some(Ok(())) => paths.0 |= 1 << index,
                Some(Err(why)) => objections += &format!("; {}: {why}", kind.name()),
                None => {}
            }
        }
        let best = self.networks.get(paths.best()).map(|network| network.kind());
        let place = |kind| self.preferred.iter().position(|&other| other == kind);
        let shm = place(Kind::Shm).filter(|_| self.host.is_local(peer));
        let route = match best {
            _ if shm.is_some() && best.is_none_or(|best| shm < place(best)) => Route::Shm,
            Some(_) => {
                self.paces[paths.best()].is_first_choice.set(true);
                Route::Network(paths)
            }
            None => {
                explain_stall!(
                    "no rail joins this rank, which has {}, to rank {peer}, which has {}, so \
                     messages wait{objections}",
                    Kind::names(self.networks.iter().map(|network| network.kind())),
                    Kind::names(Kind::ALL.into_iter().filter(|&it| card.address(it).is_some())),
                );
                Route::Nowhere
            }
        };
        self.routes[peer as usize].set(route);
        tracing::info!(
            "reaches rank {peer} by {}; both have {}{objections}",
            self.rail_name(peer),
            Kind::names(paths.networks().map(|index| self.networks[index].kind())),
        );
        route
    }
}
