//! The transports under the Staunch engine.

mod driven;
mod errand;
mod fabric;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod hint;
mod host;
mod interfaces;
mod loopback;
mod rails;
mod registrations;
mod secret;
mod shm;
mod stall;
mod tcp;
mod verbs;

pub use driven::{Directory, Driven, Interest};
pub use fabric::{Fabric, FabricConfig, FabricError};
pub use hint::did_you_mean;
pub use host::{
    Cause, Departure, Host, HostError, Joining, MAX_LOCAL_RANKS, Process, Seating, Stat, Subject,
    Testimony, Ticket, quiet_threads, spawn_quietly,
};
pub use interfaces::{InterfaceError, addresses};
pub use rails::{Rails, RailsConfig, RailsError, Registrar, Survey};
pub use registrations::keep_no_registrations;
pub use secret::{Proof, Secret, random_bytes};
pub use shm::{Allocation, Shm};
pub use tcp::{Tcp, TcpConfig, TcpError};
pub use verbs::{Verbs, VerbsConfig, VerbsError};
