//! Where a process stands in its job.

use std::ops::Range;

use staunch_core::{MAX_JOB_SIZE, Peer};
use staunch_pmi::Client;

use super::StartError;
use crate::growth::{Birth, Call, Errand};
use crate::settings::Settings;

pub(super) struct Place {
    pub me: Peer,
    /// How many processes the job began with.
    pub size: u32,
    /// Those that come into the job together with this one.
    pub cohort: Range<Peer>,
    pub world: Range<Peer>,
    pub spares: Range<Peer>,
    /// `None` for a process that the job began with.
    pub birth: Option<Birth>,
}

impl Place {
    pub fn find(launcher: Option<&Client>, settings: &Settings) -> Result<Self, StartError> {
        let birth = launcher.filter(|it| it.is_newcomer()).map(ask_birth).transpose()?;
        let (me, size) = match &birth {
            Some(birth) => (birth.me, birth.founders),
            None => launcher.map_or((0, 1), |it| (it.rank(), it.size())),
        };
        if size > MAX_JOB_SIZE {
            return Err(StartError::TooLarge(size));
        }
        let spares = size - settings.spares_among(size)?..size;
        let (cohort, world) = match &birth {
            None => (0..size, 0..spares.start),
            Some(Birth { errand: Errand::Child(_), cohort, .. }) => {
                (cohort.clone(), cohort.clone())
            }
            // It may leave unused while those that started with it work on.
            Some(Birth { errand: Errand::Replacement(_), .. }) => (me..me + 1, 0..0),
        };
        Ok(Self { me, size, cohort, world, spares, birth })
    }
}

fn ask_birth(launcher: &Client) -> Result<Birth, StartError> {
    Call::Birth.ask::<Option<_>>(launcher)?.ok_or(StartError::Late)
}
