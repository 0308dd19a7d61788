//! What windows wait for, in words. Their synchronisations have no requests to show it.

use super::super::Engine;
use super::super::account::ranks;
use super::lane::Permit;
use crate::Rank;
use crate::rail::Rail;

impl<R: Rail> Engine<R> {
    pub(in crate::engine) fn account_of_windows(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for id in self.find_windows() {
            let (window, on) = (&self.windows[id], self.place(id.comm()));
            let mut say = |what: &str, is_named: &dyn Fn(Rank) -> bool| {
                let named = window.ranks().filter(|&rank| is_named(rank));
                let peers: Vec<_> = named.map(|rank| window.members.peer(rank)).collect();
                if !peers.is_empty() {
                    lines.push(format!("the window {on} {what} {}", ranks(peers)));
                }
            };
            let is_asked = |rank| window.lanes[rank as usize].permit == Permit::Asked;
            let awaited = if window.epoch.is_passive() { "the lock" } else { "a post" };
            say(&format!("waits for {awaited} of"), &is_asked);
            say("has operations under way to", &|rank| window.busy.contains(rank));
            say("is locked here by", &|rank| window.locks.is_held_by(rank));
            say("is posted to", &|rank| {
                window.exposure.iter().any(|it| it.awaited.contains(&rank))
            });
        }
        lines
    }
}
