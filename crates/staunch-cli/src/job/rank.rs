//! The processes that make up each rank.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use rustix::process::{Pid, Signal, kill_process_group};

use super::connection::Connection;
use crate::os::process::Watched;

pub struct Rank {
    /// The id that messages name: the process that speaks PMI, or else the child.
    pub pid: Pid,
    /// The process that we started, which leads a process group, until it is reaped.
    pub child: Option<Pid>,
    /// The process that speaks PMI, while it lives, if the child is only its wrapper.
    pub wrapped: Option<Watched>,
    pub connection: Option<Connection>,
    pub has_spoken: bool,
}

impl Rank {
    pub fn new(child: Pid, connection: Connection) -> Self {
        Self {
            pid: child,
            child: Some(child),
            wrapped: None,
            connection: Some(connection),
            has_spoken: false,
        }
    }

    /// One whose program could not be started.
    pub fn unborn() -> Self {
        Self { pid: Pid::INIT, child: None, wrapped: None, connection: None, has_spoken: false }
    }

    pub fn is_running(&self) -> bool {
        self.child.is_some() || self.wrapped.is_some()
    }

    /// Passes a wrapper by: the signal might kill it, or be forwarded and so arrive twice.
    pub fn signal(&self, signal: Signal) {
        match &self.wrapped {
            Some(wrapped) => wrapped.signal(signal),
            None => self.signal_group(signal),
        }
    }

    pub fn kill(&self) {
        self.signal_group(Signal::KILL);
        if let Some(wrapped) = &self.wrapped {
            wrapped.signal(Signal::KILL);
        }
    }

    /// Until the child is reaped, its id cannot come to mean another group.
    fn signal_group(&self, signal: Signal) {
        if let Some(leader) = self.child {
            // It fails only if no member is left that we may signal.
            let _ = kill_process_group(leader, signal);
        }
    }
}

/// By number: those that the job began with, and later ones until they have ended.
pub struct Ranks {
    all: BTreeMap<u32, Rank>,
    founders: u32,
}

impl Ranks {
    pub fn new(founders: Vec<Rank>) -> Self {
        Self { founders: founders.len() as u32, all: (0..).zip(founders).collect() }
    }

    pub fn insert(&mut self, number: u32, rank: Rank) {
        self.all.insert(number, rank);
    }

    pub fn get(&self, number: u32) -> Option<&Rank> {
        self.all.get(&number)
    }

    pub fn numbers(&self) -> Vec<u32> {
        self.all.keys().copied().collect()
    }

    pub fn founders(&self) -> impl Iterator<Item = &Rank> {
        self.all.range(..self.founders).map(|(_, rank)| rank)
    }

    pub fn running(&self) -> impl Iterator<Item = &Rank> {
        self.all.values().filter(|rank| rank.is_running())
    }

    pub fn find_last(&self, is_it: impl Fn(&Rank) -> bool) -> Option<u32> {
        self.all.iter().rfind(|(_, rank)| is_it(rank)).map(|(&number, _)| number)
    }

    /// Drops the later ones of which nothing is left, unless a word on their end `is_awaited`.
    pub fn forget_ended(&mut self, is_awaited: impl Fn(u32) -> bool) {
        let is_over = |&number: &u32, rank: &mut Rank| {
            !rank.is_running() && rank.connection.is_none() && !is_awaited(number)
        };
        self.all.extract_if(self.founders.., is_over).for_each(drop);
    }
}

impl Index<u32> for Ranks {
    type Output = Rank;

    fn index(&self, number: u32) -> &Rank {
        &self.all[&number]
    }
}

impl IndexMut<u32> for Ranks {
    fn index_mut(&mut self, number: u32) -> &mut Rank {
        self.all.get_mut(&number).expect("it has not been forgotten")
    }
}
