//! New processes that have been started together, and wait to be admitted.

use std::time::{Duration, Instant};

use staunch_runtime::growth::Birth;

pub struct Cohort {
    pub birth: Birth,
    /// How long it has to start up.
    patience: Option<Duration>,
    deadline: Option<Instant>,
}

impl Cohort {
    pub fn new(birth: Birth, patience: Option<Duration>) -> Self {
        let mut cohort = Self { birth, patience, deadline: None };
        cohort.restart_clock();
        cohort
    }

    /// For while the job is suspended.
    pub fn stop_clock(&mut self) {
        self.deadline = None;
    }

    pub fn restart_clock(&mut self) {
        self.deadline = self.patience.and_then(|patience| Instant::now().checked_add(patience));
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// The time that it had, if that is up.
    pub fn overrun(&self) -> Option<Duration> {
        self.patience.filter(|_| self.deadline.is_some_and(|it| it <= Instant::now()))
    }
}
