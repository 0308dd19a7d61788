//! Starts processes for a running job, and admits each cohort whole or not at all.

use std::ops::Range;
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use staunch_runtime::growth::{Birth, Call, Errand, Program};
use staunch_runtime::settings::SPAWN_DEADLINE;

use super::Supervisor;
use crate::job::cohort::Cohort;
use crate::job::rank::Rank;
use crate::job::{Error, journal, launch};

impl Supervisor<'_> {
    pub(super) fn take_call(
        &mut self,
        rank: u32,
        question: &[u8],
    ) -> Result<(), staunch_pmi::Error> {
        let call = serde_json::from_slice(question);
        let call = call.map_err(|cause| staunch_pmi::Error::Protocol(cause.to_string()))?;
        let text = |answer: serde_json::Value| answer.to_string().into_bytes();
        let answer = match call {
            Call::Spawn(programs, errand, patience) => {
                text(json!(self.spawn(rank, programs, errand, patience)))
            }
            Call::Birth => {
                let mut births = self.cohorts.values().map(|it| &it.birth);
                let birth = births.find(|birth| birth.cohort.contains(&rank));
                text(json!(birth.map(|birth| Birth { me: rank, ..birth.clone() })))
            }
            Call::Roster(released) => {
                let roster = self.witness.register().read(rank, released);
                roster.map(|roster| roster.to_bytes()).unwrap_or_default()
            }
            Call::Ratify(admissions, rejected) => {
                let size = self.witness.register().size();
                let rejected = rejected.into_iter().filter(|&peer| peer < size).collect();
                text(json!(self.witness.register().ratify(rank, admissions, &rejected)))
            }
            Call::Withdraw => text(json!(self.ledger.dismiss(rank))),
        };
        let line = self.server.answer(rank, answer);
        self.ranks[rank].connection.iter().try_for_each(|to| to.send(&line))
    }

    fn spawn(
        &mut self,
        asker: u32,
        programs: Vec<Program>,
        errand: Errand,
        patience: Option<Duration>,
    ) -> Result<Range<u32>, String> {
        if self.ledger.is_ending() || self.ledger.interruption().is_some() {
            return Err("the job has been told to end".into());
        }
        let count = |program: &Program| match program {
            Program::Like(_) => 1,
            Program::Command(command) => command.count,
        };
        let count = programs.iter().map(count).fold(0, u32::saturating_add);
        let running = self.ranks.running().count();
        self.launcher.check_room(running, count as usize).map_err(|error| error.to_string())?;
        let cohort = self.witness.enrol(asker, count).map_err(|refusal| refusal.to_string())?;

        // Every number gets its entries, whatever becomes of its process.
        let mut failure = self.recipes.add(asker, programs, count).err();
        for rank in cohort.clone() {
            self.server.add(self.recipes.of(rank).app_number);
            self.ledger.add();
            self.ranks.insert(rank, Rank::unborn());
            if failure.is_none() {
                failure = self.start(rank).err().map(|error| error.to_string());
            }
        }
        if let Some(failure) = failure {
            self.abandon(cohort);
            return Err(failure);
        }
        let founders = self.launcher.job.size() as u32;
        let birth = Birth { me: cohort.start, founders, asker, cohort: cohort.clone(), errand };
        self.cohorts.insert(cohort.start, Cohort::new(birth, patience));
        Ok(cohort)
    }

    fn start(&mut self, rank: u32) -> Result<(), Error> {
        let recipe = self.recipes.of(rank);
        launch::check_directory(&recipe.program)?;
        journal::prepare_newcomer(self.launcher.job, rank)?;
        let (pipes, link) = (self.output.add()?, self.witness.add(rank)?);
        self.ranks[rank] = self.launcher.start_rank(recipe, Stdio::null(), pipes, link)?;
        let connection = &self.ranks[rank].connection;
        Ok(connection.iter().try_for_each(|connection| self.watch(connection, rank.into()))?)
    }

    pub(super) fn judge_cohorts(&mut self) {
        for cohort in Vec::from_iter(self.cohorts.values().map(|it| it.birth.cohort.clone())) {
            let is_sound = |rank| self.ledger.is_starting(rank) && self.ranks[rank].is_running();
            if !cohort.clone().all(is_sound) || self.witness.register().is_orphan(cohort.start) {
                self.abandon(cohort);
            } else if let Some(line) = self.server.release(cohort.clone()) {
                self.admit(cohort, line);
            } else if let Some(patience) = self.cohorts[&cohort.start].overrun() {
                let who = match cohort.len() {
                    1 => format!("rank {}", cohort.start),
                    _ => format!("ranks {} to {}", cohort.start, cohort.end - 1),
                };
                let (time, name) = (humantime::format_duration(patience), SPAWN_DEADLINE.name);
                self.output.say(&format!("killing {who}: start-up took over {time} ({name})"));
                self.abandon(cohort);
            }
        }
    }

    fn admit(&mut self, cohort: Range<u32>, line: &str) {
        if !self.witness.admit(cohort.clone()) {
            self.output
                .say(&format!("rank {} and those started with it cannot be watched", cohort.start));
            return self.abandon(cohort);
        }
        self.cohorts.remove(&cohort.start);
        for rank in cohort {
            self.ledger.admit(rank);
            let state = &self.ranks[rank];
            if state.connection.as_ref().is_none_or(|to| to.send(line).is_err()) {
                state.kill();
            }
        }
    }

    fn abandon(&mut self, cohort: Range<u32>) {
        self.cohorts.remove(&cohort.start);
        self.witness.register().abandon(cohort.start);
        self.needs_verdict = true;
        for rank in cohort {
            self.ledger.dismiss(rank);
            self.ranks[rank].kill();
            self.note_exit(rank);
        }
    }
}
