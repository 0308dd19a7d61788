//! The rails that reach other hosts. A new one is a variant here and in [`Kind`].

use staunch_core::memory::Source;

use super::choice::Kind;
use super::{RailsConfig, RailsError};

pub(super) enum Network {}

/// Evaluates an expression for whichever rail is open, by static dispatch.
macro_rules! on_network {
    ($network:expr, $rail:ident => $call:expr) => {{
        let _network = $network;
        #[allow(unreachable_code, unused_variables, clippy::diverging_sub_expression)]
        let $rail: &mut crate::Shm = match *_network {};
        #[allow(unreachable_code)]
        $call
    }};
}
pub(super) use on_network;

impl Network {
    /// Checks that a rail could be opened.
    pub fn probe(kind: Kind, _devices: Option<&str>) -> Result<(), RailsError> {
        match kind {
            Kind::Shm => Ok(()),
            Kind::Verbs => Err(RailsError::absent(kind, "it is not in this build")),
        }
    }

    /// Opens a rail, unless it is not a network's.
    pub fn open(kind: Kind, config: RailsConfig) -> Result<Option<Self>, RailsError> {
        Self::probe(kind, config.devices.as_deref()).map(|()| None)
    }

    pub fn kind(&self) -> Kind {
        match *self {}
    }

    pub fn address(&self) -> Vec<u8> {
        match *self {}
    }

    /// # Safety
    /// The memory stays mapped until `deregister`, or until the rail is dropped.
    pub unsafe fn register(&mut self, _bytes: Source<'static>) -> Result<(), RailsError> {
        match *self {}
    }

    pub fn deregister(&mut self, _bytes: Source<'static>) {
        match *self {}
    }
}
