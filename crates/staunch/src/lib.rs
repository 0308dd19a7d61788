//! Message passing for HPC that keeps running when processes die.
//!
//! Start a program with `staunch run -n 4 PROGRAM`. Started any other way it is a job of one rank,
//! which is how the examples in these pages run.
//!
//! ```
//! use staunch::Op;
//!
//! let job = staunch::init()?;
//! let mut world = job.world();
//! let mut total = [0_u64];
//! loop {
//!     let outcome = world.allreduce(&[1], &mut total, Op::sum());
//!     if outcome.as_ref().is_err_and(staunch::Error::is_fault) {
//!         world.revoke(); // Wakes the ranks that still wait.
//!     }
//!     // A collective can succeed on some ranks and fail on others, so ask them all.
//!     if world.agree(outcome.is_ok().into())?.flag == 1 {
//!         break;
//!     }
//!     world = world.shrink()?;
//! }
//! assert_eq!(total[0], world.size() as u64);
//! job.finalize()?;
//! # Ok::<(), staunch::Error>(())
//! ```
//!
//! # Promises
//!
//! 1. No call waits for ever on a dead peer.
//! 2. Success means the right data: whole, once and in order.
//! 3. When a call returns or a request ends, even in error, nothing writes to its buffers again.
//!    After an error, what a receive buffer holds is unspecified, unless the job is at
//!    [`Level::FailAtomic`] or above.
//!
//! # Faults
//!
//! | To | Use |
//! |---|---|
//! | choose what a death does, and ask what the job can do | [`init_ft`], [`Job::supports`], [`Job::after`] |
//! | choose what it does to one communicator | [`Policy`] |
//! | hear of it while computing | [`Events`] |
//! | hear of the network's faults, which are otherwise masked or waited out | [`Notices`], [`Communicator::peer_state`] |
//! | go on without the dead | [`Communicator::shrink`], or [`Communicator::recover`] to keep the numbering |
//! | replace them | [`Communicator::rebuild`], [`Job::replaces`] |
//! | end some processes | [`Communicator::abort`], [`Communicator::kill`] |
//!
//! # Nonblocking calls
//!
//! A buffer in flight is either borrowed by a [`scope`] or owned by an [`OwnedRequest`], so
//! forgetting a request cannot leave a peer or an adapter writing to freed memory. Owned requests
//! can be collected in a [`CompletionQueue`].
//!
//! # One-sided calls
//!
//! A [`Window`] is memory that other ranks put to, get from and update atomically.
//!
//! # Threads
//!
//! Any thread may make any call. The ranks of a communicator must start its collectives in one
//! order, and likewise its agreements, shrinks and rebuilds. A forked child must neither make calls nor drop
//! anything from this crate.

#[macro_use]
mod translate;

mod abort;
mod buffer;
mod collective;
mod communicator;
mod error;
mod events;
mod group;
mod job;
mod level;
mod message;
mod network;
mod op;
mod owned;
mod pending;
mod piggyback;
mod policy;
mod probe;
mod queue;
mod repair;
mod scope;
mod window;

pub use buffer::{Buffer, BufferMut, Element, Registered};
pub use communicator::{Communicator, CommunicatorId};
pub use error::{Error, Result};
pub use events::{Event, EventKind, Events};
pub use group::Group;
pub use job::{Job, init, init_ft};
pub use level::{Capability, ErrorClass, Level, Survival};
pub use message::{ANY_SOURCE, ANY_TAG, MAX_TAG, Status};
pub use network::{Notices, PeerState, Symptom};
pub use op::{Integer, Number, Op};
pub use owned::OwnedRequest;
pub use piggyback::Piggyback;
pub use policy::{ErrorRange, MessageMode, Policy, Uniform};
pub use probe::Message;
pub use queue::{Completion, CompletionQueue};
pub use repair::Agreement;
pub use scope::{Request, Scope, scope};
pub use window::{Grant, Window};
/// For deriving the traits that make a struct an [`Element`].
pub use zerocopy;

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;
