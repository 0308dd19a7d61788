//! Keeps a mistake that all ranks share from being reported by each of them.

use std::time::Duration;

use staunch_pmi::Client;
use staunch_witness::say_last;

use super::StartError;
use crate::settings;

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

fn key(rank: u32) -> String {
    format!("staunch.strays.{rank}")
}

/// Warnings about variables that look like settings, and are none.
pub(super) struct Strays(Vec<String>);

impl Strays {
    /// A barrier must come between this and [`Self::report`].
    pub fn publish(launcher: Option<&Client>) -> Result<Self, StartError> {
        let strays = settings::strays();
        if let Some(launcher) = launcher.filter(|_| !strays.is_empty()) {
            launcher.put_long(&key(launcher.rank()), &hex::encode(strays.concat()))?;
        }
        Ok(Self(strays))
    }

    /// Gives those that the rank before does not have.
    pub fn report(self, launcher: Option<&Client>) -> Result<(), StartError> {
        let mut said = Vec::new();
        if let Some(launcher) = launcher.filter(|it| it.rank() > 0 && !self.0.is_empty()) {
            let theirs = launcher.get_long(&key(launcher.rank() - 1))?;
            said = hex::decode(theirs.unwrap_or_default()).unwrap_or_default();
        }
        let said = String::from_utf8_lossy(&said);
        for warning in self.0.iter().filter(|&warning| !said.contains(warning)) {
            say_last(format_args!("{warning}"));
        }
        Ok(())
    }
}
