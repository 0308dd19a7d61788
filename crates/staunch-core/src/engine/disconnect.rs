//! How cohorts part.
//!
//! A process is needed by its own cohort, and by those with which it shares a communicator. So
//! finalize first waits for the farewell of each communicator that reaches beyond the cohort, and
//! only then joins the cohort's own. One that has been disconnected holds no one back.

use super::communicator::Comm;
use super::request::{Owner, State};
use super::{CommId, Engine, RequestId};
use crate::membership::FAREWELL;
use crate::rail::Rail;
use crate::{Fault, Outcome};

impl<R: Rail> Engine<R> {
    /// As [`Self::free`], with a request that ends once those on `comm` have, and once every living
    /// member has freed it if some are of another cohort.
    pub fn start_disconnect(&mut self, comm: CommId) -> RequestId {
        let mut state = State::Agreeing { number: FAREWELL };
        if self.is_excluded {
            state = State::Done(Fault::Excluded.into());
        }
        // A request on the communicator itself would keep it from being retired.
        let request = self.add_request(CommId::SELF, Owner::Caller, state);
        self.growth.disconnects.extend((!self.is_excluded).then_some((comm, request)));
        self.free(comm);
        request
    }

    pub(super) fn awaited_farewells(&self) -> Vec<CommId> {
        let disconnects = self.growth.disconnects.iter().map(|&(comm, _)| comm);
        disconnects.chain(self.growth.farewells.iter().copied()).collect()
    }

    fn joins_cohorts(&self, comm: &Comm) -> bool {
        let cohort = &self.config.cohort;
        self.config.size as usize > cohort.len()
            && comm.members.all.peers().any(|peer| !cohort.contains(&peer))
    }

    pub(super) fn on_retired(&mut self, comm: CommId) {
        if !self.growth.disconnects.is_empty() && !self.joins_cohorts(self.comm(comm)) {
            self.end_disconnect(comm);
        }
    }

    fn end_disconnect(&mut self, comm: CommId) {
        let disconnect = self.growth.disconnects.extract_if(.., |it| it.0 == comm).next();
        disconnect.into_iter().for_each(|(_, request)| self.finish(request, Outcome::DONE));
    }

    /// Begins finalize's farewells.
    pub(super) fn take_leave(&mut self) {
        let shared = self.find_comms(|comm| self.joins_cohorts(comm));
        self.growth.farewells = shared.clone();
        if shared.is_empty() {
            self.bid_farewell(CommId::JOB);
        }
        for comm in shared {
            // One that is not in use has had its farewell.
            if self.comm(comm).uses > 0 {
                self.bid_farewell(comm);
            }
        }
    }

    /// Every living member has freed it. Says whether it must stay, for requests that may name it.
    pub(super) fn on_farewell(&mut self, comm: CommId) -> bool {
        self.end_disconnect(comm);
        let was_awaited = self.growth.farewells.extract_if(.., |it| *it == comm).count() > 0;
        if was_awaited && self.growth.farewells.is_empty() {
            self.bid_farewell(CommId::JOB);
        }
        was_awaited
    }
}
