//! The checkers. They judge what engines tell programs by what really happened, and panic.

mod agreement;
mod collective;
mod job;
mod ledger;
mod member;
mod message;
mod policy;
mod team;
mod window;

pub use job::{aftermath, census, convergence, finalized};
pub use ledger::{Ledger, Phase};
pub use member::Member;
pub use message::{Message, Receipt};
pub use team::{Team, unneeded};
pub use window::{Part, Slot, WindowRecord, has_gone};
