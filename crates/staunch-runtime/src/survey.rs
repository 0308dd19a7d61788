//! Tries the rails with this process's settings, outside any job.

use std::sync::Arc;

use staunch_rails::Host;
pub use staunch_rails::Survey;

use crate::start::Terms;
use crate::{Level, StartError};

/// Fails only if ranks could not even meet on this host.
pub fn take() -> Result<Survey, StartError> {
    Survey::take(|| {
        let terms = Terms::new(Level::Return)?;
        let host = Arc::new(Host::join(terms.board(), 0, 2)?.finish()?);
        Ok(terms.rails_config((0, 2), &host, Box::new(|_| None)))
    })
}
