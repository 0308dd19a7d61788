//! Starts processes for a running job, and admits each cohort whole or not at all.

use std::ops::Range;
use std::process::Stdio;

use serde_json::json;
use staunch_runtime::growth::{Birth, Call, Errand, Program};

use super::Supervisor;
use crate::job::rank::Rank;
use crate::job::recipes::Recipe;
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
            Call::Spawn(programs, errand) => text(json!(self.spawn(rank, programs, errand))),
            Call::Birth => {
                let birth = self.births.values().find(|birth| birth.cohort.contains(&rank));
                text(json!(birth.map(|birth| Birth { me: rank, ..birth.clone() })))
            }
            Call::Roster(released) => {
                let roster = self.witness.register().read(rank, released);
                roster.map(|roster| roster.to_bytes()).unwrap_or_default()
            }
            Call::Ratify(admissions, rejected) => {
                let size = self.ranks.len() as u32;
                let rejected = rejected.into_iter().filter(|&peer| peer < size).collect();
                text(json!(self.witness.register().ratify(rank, admissions, &rejected)))
            }
            Call::Withdraw => text(json!(self.ledger.dismiss(rank))),
        };
        let line = self.server.answer(rank, answer);
        self.ranks[rank as usize].connection.iter().try_for_each(|to| to.send(&line))
    }

    fn spawn(
        &mut self,
        asker: u32,
        programs: Vec<Program>,
        errand: Errand,
    ) -> Result<Range<u32>, String> {
        if self.ledger.is_ending() || self.ledger.interruption().is_some() {
            return Err("the job has been told to end".into());
        }
        let count = |program: &Program| match program {
            Program::Like(_) => 1,
            Program::Command(command) => command.count,
        };
        let count = programs.iter().map(count).fold(0, u32::saturating_add);
        let running = self.ranks.iter().filter(|rank| rank.is_running()).count();
        self.launcher.check_room(running, count as usize).map_err(|error| error.to_string())?;
        let cohort = self.witness.enrol(asker, count).map_err(|refusal| refusal.to_string())?;

        // Every number gets its entries, whatever becomes of its process.
        let recipes = self.recipes.resolve(asker, programs, count);
        let mut failure = recipes.as_ref().err().cloned();
        let mut recipes = recipes.unwrap_or_default().into_iter();
        for rank in cohort.clone() {
            let recipe =
                recipes.next().unwrap_or_else(|| self.recipes.by_process[asker as usize].clone());
            self.server.add(recipe.app_number);
            self.ledger.add();
            self.ranks.push(Rank::unborn());
            if failure.is_none() {
                failure = self.start(rank, &recipe).err().map(|error| error.to_string());
            }
            self.recipes.by_process.push(recipe);
        }
        if let Some(failure) = failure {
            self.abandon(cohort);
            return Err(failure);
        }
        let founders = self.launcher.job.size() as u32;
        let birth = Birth { me: cohort.start, founders, asker, cohort: cohort.clone(), errand };
        self.births.insert(cohort.start, birth);
        Ok(cohort)
    }

    fn start(&mut self, rank: u32, recipe: &Recipe) -> Result<(), Error> {
        launch::check_directory(&recipe.program)?;
        journal::prepare_newcomer(self.launcher.job, rank)?;
        let (pipes, link) = (self.output.add()?, self.witness.add(rank)?);
        self.ranks[rank as usize] = self.launcher.start_rank(recipe, Stdio::null(), pipes, link)?;
        let connection = &self.ranks[rank as usize].connection;
        Ok(connection.iter().try_for_each(|connection| self.watch(connection, rank.into()))?)
    }

    pub(super) fn judge_cohorts(&mut self) {
        for cohort in Vec::from_iter(self.births.values().map(|birth| birth.cohort.clone())) {
            let is_sound =
                |rank| self.ledger.is_starting(rank) && self.ranks[rank as usize].is_running();
            if !cohort.clone().all(is_sound) || self.witness.register().is_orphan(cohort.start) {
                self.abandon(cohort);
            } else if let Some(line) = self.server.release(cohort.clone()) {
                self.admit(cohort, line);
            }
        }
    }

    fn admit(&mut self, cohort: Range<u32>, line: &str) {
        if !self.witness.admit(cohort.clone()) {
            self.output
                .say(&format!("rank {} and those started with it cannot be watched", cohort.start));
            return self.abandon(cohort);
        }
        self.births.remove(&cohort.start);
        for rank in cohort {
            self.ledger.admit(rank);
            let state = &self.ranks[rank as usize];
            if state.connection.as_ref().is_none_or(|to| to.send(line).is_err()) {
                state.kill();
            }
        }
    }

    fn abandon(&mut self, cohort: Range<u32>) {
        self.births.remove(&cohort.start);
        self.witness.register().abandon(cohort.start);
        for rank in cohort {
            self.ledger.dismiss(rank);
            self.ranks[rank as usize].kill();
            self.note_exit(rank);
        }
    }
}
