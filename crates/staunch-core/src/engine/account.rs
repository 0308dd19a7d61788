//! What a process has under way, in words, for someone who wonders why a job is stuck.

use super::request::{Owner, Request, State};
use super::{CommId, Engine};
use crate::Peer;
use crate::matching::Pattern;
use crate::membership::{FAREWELL, RankSet};
use crate::rail::Rail;
use crate::wire::Context;

/// As "ranks 0-3, 7". Processes go by their numbers in the job, whatever the communicator.
pub(super) fn ranks(peers: impl IntoIterator<Item = Peer>) -> String {
    let peers: RankSet = peers.into_iter().collect();
    format!("{} {peers}", if peers.len() == 1 { "rank" } else { "ranks" })
}

fn envelope(pattern: Pattern) -> String {
    let source = pattern.source().map_or("any rank".into(), |peer| ranks([peer]));
    let tag = pattern.tag().map_or("any tag".into(), |tag| format!("tag {tag}"));
    format!("from {source} with {tag}")
}

impl<R: Rail> Engine<R> {
    /// A line for each fault, each operation that has not ended and each message that no receive has
    /// matched. Lines that would be the same are counted instead.
    pub fn account(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.is_excluded {
            lines.push("has been excluded from the job".into());
        }
        let dead: Vec<_> = self.job.dead.iter().filter(|&peer| self.has_failed(peer)).collect();
        if !dead.is_empty() {
            lines.push(format!("knows of the death of {}", ranks(dead)));
        }
        if !self.busy.is_empty() {
            lines.push(format!("has frames that wait for a way to {}", ranks(self.busy.clone())));
        }
        // Among a million receives, the one barrier is what matters.
        let (mut messages, mut others) = (Vec::new(), Vec::new());
        for request in self.requests.iter().filter(|it| !matches!(it.owner, Owner::Run(_))) {
            let is_joint =
                matches!(request.state, State::Collective { .. } | State::Agreeing { .. });
            if is_joint { &mut others } else { &mut messages }.extend(self.describe(request));
        }
        lines.extend(others);
        lines.extend(self.account_of_windows());
        lines.extend(messages);
        lines.extend(self.unexpected.envelopes().filter_map(|it| self.describe_unmatched(it)));
        let count = |same: &[String]| match same {
            [one] => one.clone(),
            _ => format!("{} ({} times)", same[0], same.len()),
        };
        lines.chunk_by(String::eq).map(count).collect()
    }

    fn describe(&self, request: &Request) -> Option<String> {
        let (comm, on) = (self.comm(request.comm), self.place(request.comm));
        let send = |message: super::send::Outbound, why| {
            format!("a send to rank {} with tag {} {on} waits for {why}", message.peer, message.tag)
        };
        Some(match request.state {
            State::Vacant { .. } | State::Done(_) | State::Starting => return None,
            State::Posted { ticket, .. } => {
                format!(
                    "a receive {} {on} waits for a message",
                    envelope(self.posted.pattern(ticket))
                )
            }
            State::Queued { message, .. } => send(message, "room"),
            State::Offered { message, .. } => send(message, "its receiver"),
            State::Uncopied { peer }
            | State::Streaming { peer, .. }
            | State::Landing { peer, .. }
            | State::Reading { peer, .. }
            | State::Pulling { peer, .. }
            | State::Confirming { peer, .. }
            | State::Transferring { peer } => {
                format!("a transfer with rank {peer} {on} is under way")
            }
            State::Collective { run } => {
                let steps = self.requests.iter().filter(|it| it.owner == Owner::Run(run as u32));
                let what = match self.runs[run].number {
                    u64::MAX => "a persistent collective".into(),
                    number => format!("collective number {}", number + 1),
                };
                awaiting(format!("{what} {on}"), steps.filter_map(|it| it.state.peer()))
            }
            State::Agreeing { number } => {
                let awaited = comm.agreements.awaited(&comm.view, number);
                let what = match number {
                    FAREWELL.. => "finalize".into(),
                    _ => format!("agreement number {} {on}", number + 1),
                };
                awaiting(what, awaited.map(|rank| comm.members.all.peer(rank)))
            }
        })
    }

    fn describe_unmatched(&self, message: Pattern) -> Option<String> {
        let context = Context(message.context());
        let on = self.place(*self.contexts.get(&context.base())?);
        Some(if context.is_collective() {
            format!("{} is ahead in a collective {on}", ranks(message.source()))
        } else {
            format!("a message {} {on} has no receive", envelope(message))
        })
    }

    pub(super) fn place(&self, comm: CommId) -> String {
        match comm {
            CommId::WORLD => "on the world".into(),
            CommId::SELF => "on its own communicator".into(),
            _ => format!("on communicator {:#x}", self.name(comm)),
        }
    }
}

fn awaiting(what: String, peers: impl Iterator<Item = Peer>) -> String {
    match peers.collect::<Vec<_>>() {
        peers if peers.is_empty() => format!("{what} is under way"),
        peers => format!("{what} waits for {}", ranks(peers)),
    }
}
