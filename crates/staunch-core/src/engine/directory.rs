//! Finds the requests of one communicator, or of one collective, at no cost to their start or end.
//!
//! The directory is a sorted copy of the table, which is never kept up to date. A caller knows how
//! many requests it seeks, so it can tell if the copy still has them all. If not, it searches the
//! table, and once such searches have cost about as much as a new copy, one is made.

use super::request::{Owner, Request, State};
use super::table::Table;
use super::{CommId, Engine, RequestId};
use crate::rail::Rail;

const PASSES_PER_COPY: usize = 32;

/// A request's communicator, and the run whose step it is.
type Key = (CommId, Option<u32>);

#[derive(Default)]
pub(super) struct Directory {
    entries: Vec<(Key, RequestId)>,
    /// The slots that searches have ever looked at, and had when the copy was made.
    pub looks: usize,
    looks_at_copy: usize,
}

fn key(request: &Request) -> Key {
    (request.comm, if let Owner::Run(run) = request.owner { Some(run) } else { None })
}

impl Directory {
    /// The `count` requests whose keys are from `first` to `last`, in the table's order.
    fn find(&mut self, table: &Table, (first, last): (Key, Key), count: u32) -> Vec<RequestId> {
        let from = self.entries.partition_point(|&(key, _)| key < first);
        let listed = self.entries[from..].iter().take_while(|&&(key, _)| key <= last);
        // An id comes round again once its slot's count of uses has wrapped.
        let live = listed.filter(|&&(old, id)| table.get(id).map(key) == Some(old));
        let live = live.map(|&(_, id)| id);
        let mut found: Vec<_> = live.take(count as usize).collect();
        if found.len() < count as usize {
            let slots = table.slots_from_newest().inspect(|_| self.looks += 1);
            let wanted = slots.flatten().filter(|it| (first..=last).contains(&key(it)));
            found = wanted.map(|it| it.id).take(count as usize).collect();
            if self.looks - self.looks_at_copy > PASSES_PER_COPY * table.capacity() {
                self.entries = table.iter().map(|request| (key(request), request.id)).collect();
                self.entries.sort_by_key(|&(key, _)| key);
                self.looks_at_copy = self.looks;
            }
        }
        found.sort_unstable_by_key(|id| id.slot());
        found
    }
}

impl<R: Rail> Engine<R> {
    /// The requests on the communicator that a caller has yet to take.
    pub fn awaited_on(&mut self, comm: CommId) -> Vec<RequestId> {
        let mut requests = self.requests_on(comm);
        requests.retain(|&id| self.request(id).owner == Owner::Caller);
        requests
    }

    /// All its requests, the steps of its collectives included.
    pub(super) fn requests_on(&mut self, comm: CommId) -> Vec<RequestId> {
        let count = self.comm(comm).uses - self.comm(comm).holds;
        self.directory.find(&self.requests, ((comm, None), (comm, Some(u32::MAX))), count)
    }

    /// The sends and receives that a run has under way.
    pub(super) fn steps_of(&mut self, index: usize) -> Vec<RequestId> {
        let run = &self.runs[index];
        let key = (run.comm, Some(index as u32));
        self.directory.find(&self.requests, (key, key), run.outstanding)
    }

    /// The slots of the communicator's runs, in order.
    pub(super) fn runs_on(&mut self, comm: CommId) -> Vec<usize> {
        if self.comm(comm).runs == 0 {
            return Vec::new();
        }
        let requests = self.requests_on(comm).into_iter();
        // A request starts a moment before its run, and ends a moment after it.
        let run_of = |id| match self.request(id).state {
            State::Collective { run } if self.runs.get(run)?.request == id => Some(run),
            _ => None,
        };
        let mut runs: Vec<_> = requests.filter_map(run_of).collect();
        runs.sort_unstable();
        runs
    }
}
