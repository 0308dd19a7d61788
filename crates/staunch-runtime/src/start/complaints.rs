//! Keeps a mistake that all ranks share from being reported by each of them.

use std::time::Duration;

use staunch_pmi::Client;
use staunch_witness::say_last;

use super::StartError;

/// How long rank 0 has to report a failure of its own, and how much longer each further rank waits.
const HEAD_START: Duration = Duration::from_secs(2);
const STAGGER: Duration = Duration::from_millis(10);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// For a rank that cannot start. A lower one probably cannot either, and its exit ends the job.
pub(super) fn let_lower_ranks_speak(launcher: &Client) {
    if launcher.rank() > 0 {
        let patience = (HEAD_START + STAGGER * launcher.rank()).min(LONGEST_WAIT);
        launcher.await_hang_up(patience);
    }
}

/// What a rank has to warn of, on one topic. The job goes on.
pub(super) struct Warnings {
    topic: &'static str,
    lines: Vec<String>,
}

impl Warnings {
    /// A barrier must come between this and [`Self::report`].
    pub fn publish(
        launcher: Option<&Client>,
        topic: &'static str,
        lines: &[String],
    ) -> Result<Self, StartError> {
        // The job's first ranks have had their say.
        let is_newcomer = launcher.is_some_and(Client::is_newcomer);
        let warnings = Self { topic, lines: if is_newcomer { Vec::new() } else { lines.into() } };
        if let Some(launcher) = launcher.filter(|_| !warnings.lines.is_empty()) {
            launcher.put_long(&warnings.key(launcher.rank()), &hex::encode(lines.concat()))?;
        }
        Ok(warnings)
    }

    /// Gives those that the rank before does not have.
    pub fn report(self, launcher: Option<&Client>) -> Result<(), StartError> {
        let mut said = Vec::new();
        if let Some(launcher) = launcher.filter(|it| it.rank() > 0 && !self.lines.is_empty()) {
            let theirs = launcher.get_long(&self.key(launcher.rank() - 1))?;
            said = hex::decode(theirs.unwrap_or_default()).unwrap_or_default();
        }
        let said = String::from_utf8_lossy(&said);
        self.lines.iter().filter(|&line| !said.contains(line)).for_each(say_last);
        Ok(())
    }

    fn key(&self, rank: u32) -> String {
        format!("staunch.{}.{rank}", self.topic)
    }
}
