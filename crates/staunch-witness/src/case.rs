//! What a witness keeps for one rank, and how it answers questions about it.

use std::io::{self, Write};
use std::os::fd::OwnedFd;

use rustc_hash::FxHashMap;
use rustix::process::Pid;
use staunch_core::Peer;
use staunch_rails::{Subject, Testimony};

use crate::message::{Answer, Question};

/// More than a guard has addresses.
const MOST_ROUTES: usize = 16;

/// `Route` is a way back to an asker.
pub(crate) struct Case<Route> {
    pub subject: Option<Subject>,
    /// How it ended, once it has.
    pub verdict: Option<Testimony>,
    pub subscribers: FxHashMap<Peer, Vec<Route>>,
}

impl<Route> Default for Case<Route> {
    fn default() -> Self {
        Self { subject: None, verdict: None, subscribers: FxHashMap::default() }
    }
}

impl<Route: PartialEq> Case<Route> {
    /// Takes the board from the front of `files`. A wrapper may run several programs
    /// in turn, and each starts the case anew.
    pub fn open(
        &mut self,
        rank: Peer,
        slot: u32,
        pid: Pid,
        files: &mut impl Iterator<Item = OwnedFd>,
    ) {
        if self.verdict.take().is_some() {
            self.subscribers.clear();
        }
        let subject = match files.next() {
            Some(board) => Subject::adopt(board, slot, pid).map_err(io::Error::other),
            None => Err(io::Error::other("its descriptors did not arrive")),
        };
        let complain = |cause: &io::Error| {
            let line = format!("staunch: cannot be the witness of rank {rank}: {cause}\n");
            _ = io::stderr().write_all(line.as_bytes());
        };
        self.subject = subject.inspect_err(complain).ok();
    }

    /// Looks at the subject, and gives the verdict if it is new.
    pub fn review(&mut self) -> Option<Testimony> {
        if self.verdict.is_some() {
            return None;
        }
        self.verdict = self.subject.as_ref()?.examine(false).filter(|it| *it != Testimony::Held);
        self.verdict
    }

    pub fn hear(&mut self, asker: Peer, route: Route, question: Question) -> Option<Answer> {
        if question == Question::Acknowledge {
            self.subscribers.remove(&asker);
            return None;
        }
        if let Question::Subscribe | Question::Kill { .. } = question {
            // The network that fails may be the one that it last used.
            let routes = self.subscribers.entry(asker).or_default();
            if !routes.contains(&route) && routes.len() < MOST_ROUTES {
                routes.push(route);
            }
        }
        if let Some(verdict) = self.verdict {
            return Some(Answer::Testimony(verdict));
        }
        match question {
            Question::Inquire { overdue } => {
                self.subject.as_ref()?.examine(overdue).map(Answer::Testimony)
            }
            Question::Kill { code, by } => {
                self.subject.as_ref()?.kill(code, by);
                None
            }
            _ => Some(Answer::Subscribed),
        }
    }
}
