//! Decides what each rank's end means: what to say, whether the job goes on, and its exit status.
//! It does no I/O.

use std::fmt::Display;
use std::mem;
use std::ops::Range;

use rustix::process::Pid;
use staunch_pmi::OnDeath;

use crate::death::{Death, status_of_abort};
use crate::os::process::Exit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fate {
    Open,
    /// A new process that has not been admitted. Its death is told, and ends nothing.
    Starting,
    /// Known to be dead, but not yet how.
    Dying,
    Dead,
    /// It sent an abort, or we ended it, so its exit means nothing.
    Dismissed,
}

#[derive(Default)]
pub struct Ledger {
    fates: Vec<Fate>,
    /// In the order in which they were seen, each with whether it has been told. They count as deaths
    /// only if the job speaks PMI.
    deaths: Vec<(Death, bool)>,
    /// Claims of a death that are yet to be weighed, as (reporter, victim).
    reports: Vec<(u32, u32)>,
    spares: Range<u32>,
    speaks_pmi: bool,
    is_ending: bool,
    /// The terminating signal that the ranks were sent.
    interruption: Option<i32>,
    /// The status of an abort, or of the launcher's own reason to end the job.
    imposed_status: Option<u8>,
    /// The first nonzero status among ranks that finalized, or 0, once there is such a rank.
    finalized_status: Option<u8>,
    messages: Vec<String>,
    /// The deaths that have been told, for the timeline.
    obituaries: Vec<Death>,
}

impl Ledger {
    pub fn new(size: usize) -> Self {
        Self { fates: vec![Fate::Open; size], ..Self::default() }
    }

    pub fn with_spares(self, spares: Range<u32>) -> Self {
        Self { spares, ..self }
    }

    /// Where a death ends the job no spare is ever taken, so after start-up no one misses one.
    fn needless(&self, policy: Option<OnDeath>) -> Range<u32> {
        if policy == Some(OnDeath::EndJob) { self.spares.clone() } else { 0..0 }
    }

    /// Makes room for the next process, which is starting.
    pub fn add(&mut self) {
        self.fates.push(Fate::Starting);
    }

    pub fn admit(&mut self, rank: u32) {
        self.fates[rank as usize] = Fate::Open;
    }

    /// Whether a new process has neither been admitted nor ended.
    pub fn is_starting(&self, rank: u32) -> bool {
        self.fates[rank as usize] == Fate::Starting
    }

    pub fn heard_pmi(&mut self) {
        self.speaks_pmi = true;
    }

    pub fn interruption(&self) -> Option<i32> {
        self.interruption
    }

    pub fn interrupted(&mut self, signal: i32) {
        self.interruption = Some(signal);
    }

    /// Ends the job with this status, unless it is ending already.
    pub fn end_job(&mut self, status: u8, reason: impl Display) {
        if !mem::replace(&mut self.is_ending, true) {
            self.imposed_status = Some(status);
            self.messages.push(reason.to_string());
        }
    }

    pub fn aborted(&mut self, rank: u32, pid: Pid, code: i32) {
        self.fates[rank as usize] = Fate::Dismissed;
        self.end_job(
            status_of_abort(code),
            format_args!("rank {rank} (pid {pid}) aborted the job with code {code}"),
        );
    }

    pub fn reported(&mut self, reporter: u32, victim: u32) {
        self.fates[reporter as usize] = Fate::Dismissed;
        self.reports.push((reporter, victim));
    }

    pub fn has_reports(&self) -> bool {
        !self.reports.is_empty()
    }

    /// The rank is dead, and its status may yet be learnt.
    pub fn dying(&mut self, rank: u32) {
        if self.fates[rank as usize] == Fate::Open {
            self.fates[rank as usize] = Fate::Dying;
        }
    }

    pub fn dying_ranks(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.fates).filter(|&(_, &fate)| fate == Fate::Dying).map(|(rank, _)| rank)
    }

    pub fn is_dying(&self, rank: u32) -> bool {
        self.fates[rank as usize] == Fate::Dying
    }

    pub fn is_dead(&self, rank: u32) -> bool {
        matches!(self.fates[rank as usize], Fate::Dying | Fate::Dead)
    }

    /// One of the rank's processes has ended, and the rank has not finalized.
    pub fn died(&mut self, death: Death) {
        if self.is_starting(death.rank) {
            self.dismiss(death.rank);
            if self.interruption.is_none_or(|signal| death.exit != Exit::Signal(signal)) {
                self.messages.push(death.to_string());
                self.obituaries.push(death);
            }
        }
        if let fate @ (Fate::Open | Fate::Dying) = &mut self.fates[death.rank as usize] {
            *fate = Fate::Dead;
            self.deaths.push((death, false));
        }
    }

    /// One of the rank's processes has ended, after the rank finalized.
    pub fn left(&mut self, rank: u32, pid: Pid, exit: Exit) {
        if self.fates[rank as usize] != Fate::Open {
            return;
        }
        if matches!(exit, Exit::Signal(signal) if Some(signal) != self.interruption) {
            self.messages.push(format!("rank {rank} (pid {pid}) {exit} after it finalized"));
        }
        if matches!(self.finalized_status, None | Some(0)) {
            self.finalized_status = Some(exit.status());
        }
    }

    /// Weighs what has been recorded. `policy` is `None` until start-up is complete.
    pub fn judge(&mut self, policy: Option<OnDeath>, has_finalized: impl Fn(u32) -> bool) {
        self.judge_reports(has_finalized);
        let is_fatal = self.speaks_pmi && policy != Some(OnDeath::Continue);
        let needless = self.needless(policy);
        self.is_ending |= is_fatal && self.dying_ranks().any(|rank| !needless.contains(&rank));
        for (death, is_told) in &mut self.deaths {
            // The others have had the same signal, and may be saving their state.
            if self.interruption.is_some_and(|signal| death.exit == Exit::Signal(signal)) {
                continue;
            }
            self.is_ending |= is_fatal && !needless.contains(&death.rank);
            let counts = self.speaks_pmi || matches!(death.exit, Exit::Signal(_));
            if counts && !mem::replace(is_told, true) {
                self.messages.push(death.to_string());
                self.obituaries.push(*death);
            }
        }
        if self.speaks_pmi && !is_fatal {
            // A job may outlive any number.
            let telling = self.telling_death(policy).map(|death| death.rank);
            self.deaths.retain(|(death, is_told)| !is_told || Some(death.rank) == telling);
        }
    }

    /// The first that may have been a rank's. After start-up a spare's is so only if it took a place,
    /// and then an earlier end says more.
    fn telling_death(&self, policy: Option<OnDeath>) -> Option<&Death> {
        let needless = self.needless(policy);
        let deaths = self.deaths.iter().map(|(death, _)| death);
        let deaths = deaths.filter(|death| !needless.contains(&death.rank));
        deaths.min_by_key(|death| policy.is_some() && self.spares.contains(&death.rank))
    }

    fn judge_reports(&mut self, has_finalized: impl Fn(u32) -> bool) {
        let reports = mem::take(&mut self.reports);
        let Some(&(reporter, first_victim)) = reports.first() else { return };
        for &(_, victim) in reports.iter().filter(|&&(_, victim)| !has_finalized(victim)) {
            if self.imposed_status.is_none() {
                self.dying(victim);
            }
            self.is_ending |= self.is_dead(victim);
        }
        self.end_job(
            1,
            format_args!("rank {reporter} ended the job, taking rank {first_victim} for dead"),
        );
    }

    pub fn is_ending(&self) -> bool {
        self.is_ending
    }

    /// Writes off a rank that is about to be killed. It refuses for a dying one, whose status is awaited.
    pub fn dismiss(&mut self, rank: u32) -> bool {
        let fate = &mut self.fates[rank as usize];
        if matches!(fate, Fate::Open | Fate::Starting) {
            *fate = Fate::Dismissed;
        }
        *fate != Fate::Dying
    }

    pub fn take_messages(&mut self) -> Vec<String> {
        mem::take(&mut self.messages)
    }

    pub fn take_obituaries(&mut self) -> Vec<Death> {
        mem::take(&mut self.obituaries)
    }

    /// The launcher's exit status.
    pub fn status(&self, policy: Option<OnDeath>) -> u8 {
        let mut statuses = self.deaths.iter().map(|(death, _)| death.exit.status());
        match (self.imposed_status, self.finalized_status) {
            (Some(status), _) | (None, Some(status @ 1..)) => status,
            (None, Some(0)) if policy == Some(OnDeath::Continue) && !self.is_ending => 0,
            _ if self.speaks_pmi => self.telling_death(policy).map_or(0, Death::status),
            _ => statuses.find(|&status| status != 0).unwrap_or(0),
        }
    }
}

/// Orders of events that real processes cannot be made to produce at will.
#[cfg(test)]
mod tests {
    use super::*;

    const PID: Pid = Pid::INIT;

    fn death(rank: u32, exit: Exit) -> Death {
        Death { rank, pid: PID, exit, cause: None }
    }

    fn ledger() -> Ledger {
        let mut ledger = Ledger::new(3);
        ledger.heard_pmi();
        ledger
    }

    fn verdict(ledger: &mut Ledger) -> (Vec<String>, u8) {
        ledger.judge(Some(OnDeath::EndJob), |_| false);
        assert!(ledger.is_ending());
        (ledger.take_messages(), ledger.status(Some(OnDeath::EndJob)))
    }

    #[test]
    fn an_abort_wins_over_an_earlier_report_of_the_aborter() {
        let mut ledger = ledger();
        ledger.reported(0, 1);
        ledger.aborted(1, PID, 7);
        ledger.died(death(1, Exit::Code(7)));
        assert_eq!(
            verdict(&mut ledger),
            (vec!["rank 1 (pid 1) aborted the job with code 7".into()], 7)
        );
    }

    #[test]
    fn a_chain_of_reports_leads_to_the_first_victim() {
        let mut ledger = ledger();
        ledger.reported(0, 1);
        ledger.reported(1, 2);
        ledger.died(death(1, Exit::Code(1)));
        assert!(verdict(&mut ledger).0.is_empty());
        assert_eq!([0, 1, 2].map(|rank| ledger.dismiss(rank)), [true, true, false]);
        ledger.died(death(2, Exit::Signal(libc::SIGSEGV)));
        assert_eq!(
            verdict(&mut ledger),
            (vec!["rank 2 (pid 1) was killed by SIGSEGV".into()], 139)
        );
    }

    #[test]
    fn ranks_that_report_each_other_still_fail_the_job() {
        let mut ledger = ledger();
        ledger.reported(0, 1);
        ledger.reported(1, 0);
        assert_eq!(
            verdict(&mut ledger),
            (vec!["rank 0 ended the job, taking rank 1 for dead".into()], 1)
        );
    }

    #[test]
    fn a_death_ends_the_job_before_its_status_is_known() {
        let mut ledger = ledger();
        ledger.dying(1);
        assert!(verdict(&mut ledger).0.is_empty());
        ledger.died(death(1, Exit::Unknown));
        let line = "rank 1 (pid 1) ended with an unknown status without finalizing";
        assert_eq!(verdict(&mut ledger), (vec![line.into()], 1));
    }
}
