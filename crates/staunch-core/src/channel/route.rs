//! Which way a channel's frames go. Pure state, which counts time in beats.
//!
//! While frames are owed an acknowledgement and none comes, the way in use is probed. If it stays
//! quiet, every path and some relays are probed too, and the first to answer is taken. Better ways
//! are then probed for ever, more and more seldom, and taken again when they answer.

use crate::Peer;
use crate::rail::Path;

/// Quiet beats after which the way is probed, and after which another is looked for.
const DOUBT: u32 = 2;
const LOST: u32 = 8;
/// Beats for which the way in use may still answer after another has. A peer that was only slow
/// answers on both.
const SECOND_THOUGHTS: u32 = 2;
/// Beats of searching after which the peer counts as out of reach.
const FRUITLESS: u32 = 8;
/// The most beats between two probes of a way that has failed.
const LONGEST_PAUSE: u32 = 8;
/// The fewest and the most beats between two breaks of a connection that does not answer. Left to
/// itself, a transport would wait longer and longer before it tried again.
const SEVER_AFTER: [u32; 2] = [8, 64];

/// A way to a peer. The lesser is the better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    /// By one of the rail's paths.
    Direct(Path),
    /// Through another rank.
    Relay(Peer),
}

impl Way {
    /// The way that is used unless it fails.
    pub const BEST: Self = Self::Direct(0);
}

/// What to do in one beat.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Moves {
    pub take: Option<Way>,
    pub probe_own: bool,
    /// The paths below this one are probed.
    pub probe_paths: Path,
    pub probe_relays: bool,
    /// The paths below this one are severed.
    pub sever_paths: Path,
}

/// Goes off after longer and longer pauses.
#[derive(Clone, Copy, Debug)]
struct Backoff {
    left: u32,
    pause: u32,
}

impl Backoff {
    fn new(pause: u32) -> Self {
        Self { left: pause, pause }
    }

    fn is_due(&mut self, longest: u32) -> bool {
        self.left -= 1;
        let is_due = self.left == 0;
        if is_due {
            *self = Self::new((self.pause * 2).min(longest));
        }
        is_due
    }
}

#[derive(Debug)]
pub struct Route {
    pub way: Way,
    paths: Path,
    /// Beats for which something has been owed and nothing has come.
    quiet: u32,
    /// Another way that has answered during a search, and the beats until it is taken.
    rival: Option<(Way, u32)>,
    probes: Backoff,
    severs: Backoff,
    /// The peer has yet to confirm that it knows of the last change of way.
    pub is_announcing: bool,
}

impl Route {
    pub fn new(paths: Path) -> Self {
        Self {
            way: Way::BEST,
            paths,
            quiet: 0,
            rival: None,
            probes: Backoff::new(1),
            severs: Backoff::new(SEVER_AFTER[0]),
            is_announcing: false,
        }
    }

    pub fn has(&self, way: Way) -> bool {
        !matches!(way, Way::Direct(path) if path >= self.paths)
    }

    pub fn is_in_doubt(&self) -> bool {
        self.quiet >= DOUBT
    }

    /// Whether it can carry other ranks' frames.
    pub fn can_relay(&self) -> bool {
        matches!(self.way, Way::Direct(_)) && self.quiet < LOST
    }

    pub fn is_unreachable(&self) -> bool {
        self.quiet >= LOST + FRUITLESS && self.rival.is_none()
    }

    /// Whether it needs beats even if nothing is owed.
    pub fn is_restless(&self) -> bool {
        self.way != Way::BEST || self.quiet >= LOST || self.is_announcing
    }

    /// The way in use works.
    pub fn on_life(&mut self) {
        if self.quiet >= LOST {
            self.take(self.way);
        }
        self.quiet = 0;
    }

    /// The way in use is known not to work.
    pub fn on_loss(&mut self) {
        self.quiet = self.quiet.max(LOST);
    }

    /// Another way has answered. Says whether to take it now.
    pub fn on_echo(&mut self, way: Way) -> bool {
        if self.quiet < LOST {
            return way < self.way && matches!(way, Way::Direct(_));
        }
        let (best, beats) = self.rival.unwrap_or((way, SECOND_THOUGHTS));
        self.rival = Some((best.min(way), beats));
        false
    }

    pub fn take(&mut self, way: Way) {
        *self = Self { way, is_announcing: self.is_announcing, ..Self::new(self.paths) };
    }

    pub fn beat(&mut self, is_owed: bool) -> Moves {
        let is_waiting = is_owed || self.is_announcing || self.quiet >= LOST;
        self.quiet = if is_waiting { self.quiet.saturating_add(1) } else { 0 };
        if let Some((way, beats)) = &mut self.rival {
            *beats -= 1;
            if *beats == 0 {
                return Moves { take: Some(*way), ..Moves::default() };
            }
        }
        let is_lost = self.quiet >= LOST;
        let failed = match self.way {
            Way::Direct(path) if !is_lost => path,
            _ => self.paths,
        };
        // The first probe of a way is often spent on making its connection.
        let is_probing = (is_lost && !self.is_unreachable()) || self.probes.is_due(LONGEST_PAUSE);
        let is_severing = failed > 0 && self.severs.is_due(SEVER_AFTER[1]);
        Moves {
            take: None,
            probe_own: if is_lost { is_probing } else { self.is_in_doubt() || self.is_announcing },
            probe_paths: if is_probing { failed } else { 0 },
            probe_relays: is_probing && is_lost,
            sever_paths: if is_severing { failed } else { 0 },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lost() -> Route {
        let mut route = Route::new(2);
        (1..LOST).for_each(|_| assert!(!route.beat(true).probe_relays));
        assert!(route.beat(true).probe_relays);
        route
    }

    #[test]
    fn takes_the_best_way_that_answers_and_goes_back_when_it_can() {
        let mut route = lost();
        assert!(!route.on_echo(Way::Relay(5)) && !route.on_echo(Way::Direct(1)));
        let taken = (0..SECOND_THOUGHTS).find_map(|_| route.beat(true).take);
        assert_eq!(taken, Some(Way::Direct(1)));
        route.take(Way::Direct(1));
        let probes = (0..10 * LONGEST_PAUSE).filter(|_| route.beat(false).probe_paths == 1).count();
        assert!((10..15).contains(&probes), "{probes}");
        assert!(!route.on_echo(Way::Relay(5)) && route.on_echo(Way::BEST));
    }

    #[test]
    fn a_peer_that_was_only_slow_keeps_its_way() {
        let mut route = lost();
        (0..FRUITLESS).for_each(|_| _ = route.beat(true));
        assert!(route.is_unreachable());
        route.on_echo(Way::Relay(5));
        route.on_life();
        assert!((0..100).all(|_| route.beat(false) == Moves::default()) && !route.is_restless());
    }
}
