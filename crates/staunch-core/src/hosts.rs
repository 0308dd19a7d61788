//! Which processes share a host.

use std::sync::Arc;

use crate::Peer;

/// The host of every process in the job. It is the same on every rank.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hosts {
    /// By peer. Absent where there is one host.
    labels: Option<Arc<Vec<u32>>>,
}

impl Hosts {
    /// A job on one host.
    pub const ONE: Self = Self { labels: None };

    /// From a label for each process, in order. Those with the same label share a host.
    pub fn from_labels(labels: Vec<u32>) -> Self {
        let several = labels.iter().any(|label| *label != labels[0]);
        Self { labels: several.then(|| labels.into()) }
    }

    /// Whether the whole job is on one host.
    pub fn is_one(&self) -> bool {
        self.labels.is_none()
    }

    /// The label of the host of `peer`.
    pub fn of(&self, peer: Peer) -> u32 {
        self.labels.as_ref().map_or(0, |labels| labels.get(peer as usize).copied().unwrap_or(0))
    }

    /// Gives a process that came later its host.
    pub(crate) fn place(&mut self, peer: Peer, label: u32) {
        if label != self.of(peer) {
            let labels = Arc::make_mut(self.labels.get_or_insert_default());
            labels.resize(labels.len().max(peer as usize + 1), 0);
            labels[peer as usize] = label;
        }
    }
}
