//! Creations that are not collective over any one communicator: that of a subgroup, and that of an
//! intercommunicator.
//!
//! With no communicator to spread an abort, each group meets in a star. Its leader hears from every
//! member or of its death, and answers them all with the result or the fault. So a member waits
//! only for its leader, and a leader only for those that it names.

use staunch_core::memory::{Sink, Source};
use staunch_core::{CommId, Fault, Group, Membership, Outcome, Peer, Tag, Value};
use zerocopy::IntoBytes;

use crate::Turn;

/// How a leader reaches the other group's.
#[derive(Clone, Copy, Debug)]
pub struct Bridge {
    /// A communicator that has both.
    pub comm: CommId,
    /// The other leader.
    pub leader: Peer,
}

/// What some members bring: their highest proposal, and the remote group's members if it is theirs.
type Report = Result<(u64, Vec<Peer>), Fault>;

fn encode(report: &Report) -> Vec<u64> {
    match *report {
        Ok((proposal, ref peers)) => {
            [0, proposal].into_iter().chain(peers.iter().map(|&it| it.into())).collect()
        }
        Err(Fault::ProcFailed(peer)) => vec![1, peer.into()],
        Err(Fault::Left(peer)) => vec![2, peer.into()],
        Err(_) => vec![3, 0],
    }
}

fn decode(words: &[u64], from: Peer, job_size: u32) -> Report {
    let is_peer = |&word: &u64| word < job_size.into();
    match *words {
        [0, proposal, ref peers @ ..] if peers.iter().all(is_peer) => {
            Ok((proposal, peers.iter().map(|&it| it as Peer).collect()))
        }
        [1, peer] => Err(Fault::ProcFailed(peer as Peer)),
        [2, peer] => Err(Fault::Left(peer as Peer)),
        [3, _] => Err(Fault::Revoked),
        _ => Err(Fault::Mismatched(from)),
    }
}

impl Turn {
    /// Makes a communicator of `group`, which has this process and lies within `comm`. Only its
    /// members call, and calls that may overlap have different tags.
    pub fn create_from_group(&mut self, comm: CommId, group: &Group, tag: Tag) -> Outcome {
        let report = self.gather(comm, group, group.peer(0), None, tag);
        self.conclude(report.map(|(context, _)| (context, group.clone().into())))
    }

    /// Makes an intercommunicator of `comm` and another that has none of its members. Only the
    /// process `leader` has a `bridge`.
    pub fn create_inter(
        &mut self,
        comm: CommId,
        leader: Peer,
        bridge: Option<Bridge>,
        tag: Tag,
    ) -> Outcome {
        let local = self.group(comm).clone();
        let report = self.gather(comm, &local, leader, bridge, tag);
        self.conclude(report.and_then(|(context, remote)| {
            let both = Membership::of_two(&local, &remote.into_iter().collect());
            Ok((context, both.ok_or(Fault::Mismatched(leader))?))
        }))
    }

    fn conclude(&mut self, made: Result<(u64, Membership), Fault>) -> Outcome {
        Outcome { fault: made.as_ref().err().copied(), ..self.end_creation(made.ok()) }
    }

    fn gather(
        &mut self,
        comm: CommId,
        group: &Group,
        leader: Peer,
        bridge: Option<Bridge>,
        tag: Tag,
    ) -> Report {
        let mut report = Ok((self.begin_creation(), Vec::new()));
        if self.runtime.me() != leader {
            self.tell(comm, leader, tag, &report);
            return self.hear(comm, leader, tag);
        }
        let merge = |ours: Report, theirs: Report| {
            let ((highest, _), (proposal, peers)) = (ours?, theirs?);
            Ok((highest.max(proposal), peers))
        };
        let members = || group.peers().filter(|&peer| peer != leader);
        for member in members() {
            report = merge(report, self.hear(comm, member, tag));
        }
        if let Some(Bridge { comm, leader: other }) = bridge {
            let ours = report.clone().map(|(highest, _)| (highest, group.peers().collect()));
            // A long list waits for its receive, so the two leaders must not both send first.
            let early = (leader < other).then(|| self.hear(comm, other, tag));
            self.tell(comm, other, tag, &ours);
            report = merge(report, early.unwrap_or_else(|| self.hear(comm, other, tag)));
        }
        members().for_each(|member| self.tell(comm, member, tag, &report));
        report
    }

    /// A fault here is one that the other end's answer, or its lack, shows too.
    fn tell(&mut self, comm: CommId, peer: Peer, tag: Tag, report: &Report) {
        let words = encode(report);
        // SAFETY: the request ends before `words` does.
        let request = self
            .start_aside_send(comm, peer, tag, unsafe { Source::from(words.as_bytes()).detach() });
        self.complete(request);
    }

    fn hear(&mut self, comm: CommId, peer: Peer, tag: Tag) -> Report {
        let job_size = self.runtime.size();
        let mut words = vec![0_u64; 2 + job_size as usize];
        // SAFETY: the request ends before `words` is used again.
        let request = self.start_aside_receive(comm, peer, tag, unsafe {
            Sink::from(words.as_mut_bytes()).detach()
        });
        match self.complete(request) {
            Outcome { fault: Some(fault), .. } => Err(fault),
            Outcome { value: Value::Message(status), .. } => {
                decode(&words[..status.len / size_of::<u64>()], peer, job_size)
            }
            _ => Err(Fault::Mismatched(peer)),
        }
    }
}
