//! Pairs messages with receives in MPI's order, in constant time at any depth.
//!
//! Both queues try their oldest entry first, which is all that most programs need. Only a miss
//! enters the waiting entries in a hash index, each once, so a look-up is constant when amortised.

mod index;
mod queue;
#[cfg(test)]
mod tests;

use queue::Queue;
pub use queue::{Position, Ticket};
use rustc_hash::FxHashMap;

use crate::{Peer, Tag};

const ANY: u32 = u32::MAX;
const CLASSES: usize = 4;

/// What a receive accepts. A message's envelope is a pattern with no wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    context: u64,
    /// The source, and the tag above it: one word to compare.
    address: u64,
}

impl Pattern {
    /// `None` accepts any.
    #[inline]
    pub fn new(context: u64, source: Option<Peer>, tag: Option<Tag>) -> Self {
        Self::of_message(context, source.unwrap_or(ANY), tag.unwrap_or(ANY))
    }

    /// A message's envelope.
    #[inline(always)]
    pub fn of_message(context: u64, source: Peer, tag: Tag) -> Self {
        Self { context, address: u64::from(source) | u64::from(tag) << 32 }
    }

    /// The context.
    #[inline]
    pub fn context(self) -> u64 {
        self.context
    }

    /// The sender, unless it is a wildcard.
    #[inline]
    pub fn source(self) -> Option<Peer> {
        Some(self.address as u32).filter(|&source| source != ANY)
    }

    /// The tag, unless it is a wildcard.
    #[inline]
    pub fn tag(self) -> Option<Tag> {
        Some((self.address >> 32) as u32).filter(|&tag| tag != ANY)
    }

    /// The sender and the tag of an envelope.
    #[inline]
    pub fn address(self) -> (Peer, Tag) {
        (self.address as Peer, (self.address >> 32) as Tag)
    }

    /// Bit 0 is set for any source, and bit 1 for any tag.
    #[inline]
    fn class(self) -> usize {
        usize::from(self.source().is_none()) | usize::from(self.tag().is_none()) << 1
    }

    /// The pattern of `class` that accepts this envelope.
    #[inline]
    fn widened(self, class: usize) -> Self {
        const WILD: [u64; CLASSES] = [0, ANY as u64, (ANY as u64) << 32, u64::MAX];
        Self { address: self.address | WILD[class], ..self }
    }

    /// Whether a receive of this pattern matches `envelope`.
    #[inline]
    pub fn accepts(self, envelope: Self) -> bool {
        self == envelope || self == envelope.widened(self.class())
    }
}

/// Receives that wait for a message.
#[derive(Debug)]
pub struct Posted<T> {
    queue: Queue<T, 1>,
}

impl<T> Default for Posted<T> {
    fn default() -> Self {
        Self { queue: Queue::default() }
    }
}

impl<T> Posted<T> {
    /// The number of receives.
    #[inline]
    pub fn count(&self) -> usize {
        self.queue.len()
    }

    /// Whether no receive waits.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queue.len() == 0
    }

    /// Whether a push has nothing to do but write the receive.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.queue.has_room()
    }

    /// Adds the latest receive.
    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, receive: T) -> Ticket {
        self.queue.push(pattern, receive)
    }

    /// Takes the earliest receive that accepts `envelope`.
    #[inline(always)]
    pub fn take(&mut self, envelope: Pattern) -> Option<T> {
        let (position, _) = self.find(envelope)?;
        Some(self.remove_found(position))
    }

    /// Finds it instead. The position holds until the next push.
    #[inline(always)]
    pub fn find(&mut self, envelope: Pattern) -> Option<(Position, &T)> {
        let (oldest, pattern) = self.queue.oldest()?;
        let position = if pattern.accepts(envelope) { oldest } else { self.search(envelope)? };
        Some((position, self.queue.get(position).1))
    }

    /// Takes a receive that was found.
    #[inline(always)]
    pub fn remove_found(&mut self, position: Position) -> T {
        self.queue.remove(position).1
    }

    /// What the receive for which `push` gave `ticket` accepts.
    pub fn pattern(&self, ticket: Ticket) -> Pattern {
        self.queue.get(self.queue.position(ticket)).0
    }

    /// Takes the receive for which `push` gave `ticket`.
    pub fn remove(&mut self, ticket: Ticket) -> T {
        self.queue.remove(self.queue.position(ticket)).1
    }

    #[inline(never)]
    fn search(&mut self, envelope: Pattern) -> Option<Position> {
        let classes = self.queue.update_index(0);
        if classes == 1 {
            return self.queue.first(0, envelope);
        }
        (0..CLASSES)
            .filter(|class| classes & 1 << class != 0)
            .filter_map(|class| self.queue.first(0, envelope.widened(class)))
            .min()
    }
}

/// Messages that wait for a receive.
#[derive(Debug)]
pub struct Unexpected<T> {
    queue: Queue<T, CLASSES>,
    /// By sender and name, the messages before `named_below`. Some may have been taken since.
    names: FxHashMap<(Peer, u64), Ticket>,
    named_below: Ticket,
}

impl<T> Default for Unexpected<T> {
    fn default() -> Self {
        Self {
            queue: Queue::default(),
            names: FxHashMap::default(),
            named_below: Ticket::default(),
        }
    }
}

impl<T> Unexpected<T> {
    /// Adds the latest message.
    #[inline]
    pub fn push(&mut self, envelope: Pattern, message: T) {
        self.queue.push(envelope, message);
    }

    /// Finds the earliest message that `pattern` accepts. The position holds until the next push.
    #[inline(always)]
    pub fn find(&mut self, pattern: Pattern) -> Option<Position> {
        let (oldest, envelope) = self.queue.oldest()?;
        if pattern.accepts(envelope) { Some(oldest) } else { self.search(pattern) }
    }

    #[inline(never)]
    fn search(&mut self, pattern: Pattern) -> Option<Position> {
        self.queue.update_index(pattern.class());
        self.queue.first(pattern.class(), pattern)
    }

    /// Finds every message that `pattern` accepts, earliest first.
    pub fn find_all(&mut self, pattern: Pattern) -> impl Iterator<Item = Position> {
        self.queue.update_index(pattern.class());
        self.queue.chain(pattern.class(), pattern)
    }

    /// Finds the message with this envelope that its sender calls `name`.
    pub fn find_named(
        &mut self,
        envelope: Pattern,
        name: u64,
        name_of: impl Fn(&T) -> Option<u64>,
    ) -> Option<Position> {
        if self.names.len() > 2 * self.count() {
            (self.names, self.named_below) = Default::default();
        }
        for (ticket, envelope, message) in self.queue.since(self.named_below) {
            self.names.extend(name_of(message).map(|name| ((envelope.address().0, name), ticket)));
        }
        self.named_below = self.queue.next_ticket();
        let position = self.queue.find(*self.names.get(&(envelope.address().0, name))?)?;
        (self.get(position).0 == envelope).then_some(position)
    }

    /// A message that was found, with its envelope.
    #[inline]
    pub fn get(&self, position: Position) -> (Pattern, &T) {
        self.queue.get(position)
    }

    /// Takes a message that was found.
    #[inline]
    pub fn remove(&mut self, position: Position) -> (Pattern, T) {
        self.queue.remove(position)
    }

    /// Takes every message that `pattern` accepts and `picked` wants.
    pub fn remove_all(
        &mut self,
        pattern: Pattern,
        picked: impl Fn(Pattern, &T) -> bool,
    ) -> Vec<(Pattern, T)> {
        let mut found: Vec<_> = self.find_all(pattern).collect();
        found.retain(|&position| {
            let (envelope, message) = self.get(position);
            picked(envelope, message)
        });
        found.into_iter().map(|position| self.remove(position)).collect()
    }

    /// Earliest first.
    pub fn envelopes(&self) -> impl Iterator<Item = Pattern> {
        self.queue.patterns()
    }

    /// The number of messages.
    #[inline]
    pub fn count(&self) -> usize {
        self.queue.len()
    }
}
