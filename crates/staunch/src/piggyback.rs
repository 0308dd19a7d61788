//! A few bytes of the program's that travel with each message.

use std::fmt;
use std::ops::Deref;

use staunch_core::{Group, Outcome, RequestId};
use staunch_runtime::Engine;

use crate::buffer::sink;
use crate::level::require_interactive;
use crate::pending::{Context, Output, take, wait_for_end};
use crate::{
    BufferMut, Communicator, Element, Error, OwnedRequest, Request, Result, Scope, Status,
};

/// The bytes that came with a message. They are empty if its sender had set none.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Piggyback(pub(crate) staunch_core::Piggyback);

impl Piggyback {
    /// The most bytes that a message carries.
    pub const CAPACITY: usize = staunch_core::Piggyback::CAPACITY;
}

impl Deref for Piggyback {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl fmt::Debug for Piggyback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deref().fmt(f)
    }
}

impl Output for (Status, Piggyback) {
    fn from_outcome(outcome: Outcome, members: &Group, context: Context<'_>) -> Result<Self> {
        Ok((Status::from_outcome(outcome, members, context)?, Piggyback::default()))
    }

    fn with_extras(self, engine: &Engine, request: RequestId) -> Self {
        (self.0, Piggyback(engine.piggyback(request)))
    }
}

/// Other receives take the same messages, and drop what came with them. A [`Message`](crate::Message)
/// and a [`Completion`](crate::Completion) have it too.
impl Communicator {
    /// Has every later send of this process on the communicator carry `bytes`, of which there may
    /// be up to [`Piggyback::CAPACITY`]. The [policy](crate::Policy::piggyback) must allow it.
    /// Collectives carry nothing.
    ///
    /// ```
    /// let job = staunch::init_ft(staunch::Level::Interactive)?;
    /// let world = job.world();
    /// world.set_policy(world.policy().with_piggyback(true))?;
    /// world.set_piggyback(b"epoch 7")?;
    /// world.send(&[1.5], world.rank(), 0)?;
    ///
    /// let (status, piggyback) = world.receive_piggybacked(&mut [0.0], world.rank(), 0)?;
    /// assert_eq!((status.bytes, &*piggyback), (8, &b"epoch 7"[..]));
    /// # Ok::<(), staunch::Error>(())
    /// ```
    pub fn set_piggyback(&self, bytes: &[u8]) -> Result<()> {
        require_interactive(self.runtime, "piggybacking")?;
        let piggyback = staunch_core::Piggyback::new(bytes).ok_or_else(|| {
            let (len, most) = (bytes.len(), Piggyback::CAPACITY);
            Error::invalid(format_args!("a piggyback has at most {most} bytes, and this has {len}"))
        })?;
        let mut turn = self.enter()?;
        if !turn.policy(self.id).piggyback {
            let problem = "the communicator's policy has piggybacking off; set_policy turns it on";
            return Err(Error::Unsupported(problem.into()));
        }
        turn.set_piggyback(self.id, piggyback);
        Ok(())
    }

    /// As [`Self::receive`], and gives what came with the message.
    pub fn receive_piggybacked<T: Element>(
        &self,
        buffer: &mut [T],
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<(Status, Piggyback)> {
        let filter = self.filter(from, tag)?;
        let mut turn = self.enter()?;
        // SAFETY: the request ends within the call.
        let request = self.post_receive(&mut turn, unsafe { sink(buffer) }, filter);
        wait_for_end(&mut turn, request);
        take(self.runtime, &mut turn, request)
    }

    /// Starts [`Self::receive_piggybacked`].
    pub fn start_receive_piggybacked<'scope, T: Element>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        buffer: &'scope mut [T],
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Request<'scope, (Status, Piggyback)>> {
        self.receive_in_scope(scope, buffer, self.filter(from, tag)?)
    }

    /// As [`Self::start_receive_owned`], and gives what came with the message.
    pub fn start_receive_piggybacked_owned<B: BufferMut>(
        &self,
        buffer: B,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> OwnedRequest<(Status, Piggyback), B> {
        self.receive_owned(buffer, self.filter(from, tag))
    }
}
