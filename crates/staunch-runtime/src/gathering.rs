//! Creations that are not collective over any one communicator: that of a subgroup, and that of an
//! intercommunicator.
//!
//! A subgroup has no communicator to spread an abort, so it meets in a star. Its leader hears from
//! every member or of its death, and answers them all with the result or the fault. Each group of
//! an intercommunicator meets in collectives, and its leader passes any fault to the other's.

use staunch_core::collective::{Collective, Invalid};
use staunch_core::memory::{Sink, Source};
use staunch_core::{CommId, Fault, Group, Membership, Outcome, Peer, RequestId, Tag, Value};
use zerocopy::IntoBytes;

use crate::Turn;

/// How a leader reaches the other group's.
#[derive(Clone, Copy, Debug)]
pub struct Bridge {
    /// A communicator that has both.
    pub comm: CommId,
    /// The other leader.
    pub leader: Peer,
    /// The same at both leaders. Calls between them that may overlap have different tags.
    pub tag: Tag,
}

/// What some members bring: their highest proposal, and the remote group's members if it is theirs.
type Report = Result<(u64, Vec<Peer>), Fault>;

/// Zero and a proposal, or a fault's code and the process that it names.
const HEAD_WORDS: usize = 2;

fn encode(report: &Report, me: Peer) -> Vec<u64> {
    match *report {
        Ok((proposal, ref peers)) => {
            [0, proposal].into_iter().chain(peers.iter().map(|&it| it.into())).collect()
        }
        Err(fault) => {
            let (code, peer) = fault.to_wire(me);
            vec![code.into(), peer.into()]
        }
    }
}

fn decode(words: &[u64], from: Peer, mut exists: impl FnMut(Peer) -> bool) -> Report {
    let mut is_peer = |&word: &u64| word.try_into().is_ok_and(&mut exists);
    match *words {
        [0, proposal, ref peers @ ..] if peers.iter().all(&mut is_peer) => {
            Ok((proposal, peers.iter().map(|&it| it as Peer).collect()))
        }
        [code, peer] if is_peer(&peer) => {
            let fault = code.try_into().ok().and_then(|code| Fault::from_wire(code, peer as Peer));
            Err(fault.unwrap_or(Fault::Mismatched(from)))
        }
        _ => Err(Fault::Mismatched(from)),
    }
}

/// A length that another process gave, but no more than any report has.
fn bounded(len: u64) -> usize {
    (len as usize).min(HEAD_WORDS + staunch_core::MAX_JOB_SIZE as usize)
}

fn merge(ours: Report, theirs: Report) -> Report {
    let ((highest, _), (proposal, peers)) = (ours?, theirs?);
    Ok((highest.max(proposal), peers))
}

impl Turn {
    /// Makes a communicator of `group`, which has this process and lies within `comm`. Only its
    /// members call, and calls that may overlap have different tags.
    pub fn create_from_group(&mut self, comm: CommId, group: &Group, tag: Tag) -> Outcome {
        let report = self.gather(comm, group, tag);
        self.conclude(comm, report.map(|(context, _)| (context, group.clone().into())))
    }

    /// Makes an intercommunicator of `comm` and another that has none of its members, less their
    /// blanks. Only the process `leader` has a `bridge`. If it has none, it abandons the creation
    /// for its group.
    pub fn create_inter(&mut self, comm: CommId, leader: Peer, bridge: Option<Bridge>) -> Outcome {
        let blanks: Vec<_> = self.blanks(comm).collect();
        let local: Group = self.group(comm).peers().filter(|peer| !blanks.contains(peer)).collect();
        let mut report = self.highest_proposal(comm);
        if self.runtime.me() == leader {
            let bridge = bridge.ok_or(Fault::Abandoned(leader));
            report = bridge.and_then(|bridge| self.cross(bridge, &local, report));
        }
        let report = self.broadcast(comm, leader, &report);
        self.conclude(
            comm,
            report.and_then(|(context, remote)| {
                let remote: Group = remote.into_iter().collect();
                let both = Membership::of_two(&local, &remote).filter(|_| remote.size() > 0);
                Ok((context, both.ok_or(Fault::Mismatched(leader))?))
            }),
        )
    }

    fn conclude(&mut self, parent: CommId, made: Result<(u64, Membership), Fault>) -> Outcome {
        let fault = made.as_ref().err().copied();
        if let Some(peer) = fault.and_then(Fault::victim) {
            // The news may be second-hand, and the program will look for it among the failed.
            self.peer_failed(peer);
        }
        Outcome { fault, ..self.end_creation(parent, made.ok()) }
    }

    fn gather(&mut self, comm: CommId, group: &Group, tag: Tag) -> Report {
        let leader = group.peer(0);
        let mut report = Ok((self.begin_creation(), Vec::new()));
        if self.runtime.me() != leader {
            self.tell(comm, leader, tag, &report);
            return self.hear(comm, leader, tag, 0);
        }
        for member in group.peers().skip(1) {
            report = merge(report, self.hear(comm, member, tag, 0));
        }
        group.peers().skip(1).for_each(|member| self.tell(comm, member, tag, &report));
        report
    }

    fn highest_proposal(&mut self, comm: CommId) -> Report {
        let mut proposal = [self.begin_creation()];
        self.run_in_place(&mut proposal, |turn, word| turn.start_highest_proposal(comm, word))?;
        Ok((proposal[0], Vec::new()))
    }

    /// Gives every member the leader's report, after a word that holds its length.
    fn broadcast(&mut self, comm: CommId, leader: Peer, report: &Report) -> Report {
        let mut words = encode(report, self.runtime.me());
        let root = self.group(comm).rank_of(leader).ok_or(Fault::Mismatched(leader))?;
        let mut len = [words.len() as u64];
        let start = |turn: &mut Self, bytes: Sink<'static>| {
            let broadcast = Collective::Broadcast { root, len: bytes.len() };
            turn.start_creation_step(comm, &broadcast, bytes, None)
        };
        self.run_in_place(&mut len, start)?;
        words.resize(bounded(len[0]), 0);
        self.run_in_place(&mut words, start)?;
        decode(&words, leader, |peer| self.meet(peer))
    }

    fn run_in_place(
        &mut self,
        words: &mut [u64],
        start: impl FnOnce(&mut Self, Sink<'static>) -> Result<RequestId, Invalid>,
    ) -> Result<(), Fault> {
        // SAFETY: the request ends before `words` is used again.
        let output = unsafe { Sink::from(words.as_mut_bytes()).detach() };
        let request = start(self, output).expect("the runtime's own collectives are valid");
        self.complete(request).fault.map_or(Ok(()), Err)
    }

    /// Trades reports with the other leader.
    fn cross(&mut self, bridge: Bridge, group: &Group, report: Report) -> Report {
        let Bridge { comm, leader, tag } = bridge;
        let ours: Report = report.map(|(highest, _)| (highest, group.peers().collect()));
        // A long list waits for its receive, so the two leaders must not both send first.
        let early = (self.runtime.me() < leader).then(|| self.hear_list(comm, leader, tag));
        self.tell(
            comm,
            leader,
            tag,
            &ours
                .as_ref()
                .map(|(_, peers)| (peers.len() as u64, Vec::new()))
                .map_err(|fault| *fault),
        );
        if ours.is_ok() {
            self.tell(comm, leader, tag, &ours);
        }
        merge(ours, early.unwrap_or_else(|| self.hear_list(comm, leader, tag)))
    }

    /// A fault here is one that the other end's answer, or its lack, shows too.
    fn tell(&mut self, comm: CommId, peer: Peer, tag: Tag, report: &Report) {
        let words = encode(report, self.runtime.me());
        // SAFETY: the request ends before `words` does.
        let request = self
            .start_aside_send(comm, peer, tag, unsafe { Source::from(words.as_bytes()).detach() });
        self.complete(request);
    }

    /// A report that holds the length of the list comes first.
    fn hear_list(&mut self, comm: CommId, peer: Peer, tag: Tag) -> Report {
        let (len, _) = self.hear(comm, peer, tag, 0)?;
        self.hear(comm, peer, tag, bounded(len))
    }

    fn hear(&mut self, comm: CommId, peer: Peer, tag: Tag, most_peers: usize) -> Report {
        let mut words = vec![0_u64; HEAD_WORDS + most_peers];
        // SAFETY: the request ends before `words` is used again.
        let request = self.start_aside_receive(comm, peer, tag, unsafe {
            Sink::from(words.as_mut_bytes()).detach()
        });
        match self.complete(request) {
            Outcome { fault: Some(fault), .. } => Err(fault),
            Outcome { value: Value::Message(status), .. } => {
                decode(&words[..status.len / size_of::<u64>()], peer, |peer| self.meet(peer))
            }
            _ => Err(Fault::Mismatched(peer)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_keeps_its_meaning() {
        let named = [Fault::ProcFailed, Fault::Left, Fault::Abandoned, Fault::Mismatched];
        let faults = named.into_iter().map(|fault| fault(2)).chain([Fault::Revoked, Fault::Reset]);
        for report in faults.map(Err).chain([Ok((9, vec![])), Ok((u64::MAX, vec![3, 0]))]) {
            assert_eq!(decode(&encode(&report, 1), 1, |peer| peer < 4), report);
        }
    }

    #[test]
    fn a_report_names_only_the_jobs_processes() {
        for words in [&[][..], &[0], &[0, 9, 4], &[1, 4], &[1, 2, 3], &[99, 2]] {
            assert_eq!(decode(words, 1, |peer| peer < 4), Err(Fault::Mismatched(1)));
        }
    }
}
