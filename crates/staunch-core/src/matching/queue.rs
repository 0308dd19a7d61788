//! A first-in, first-out queue with hash indexes that are filled only when they are asked for.
//!
//! Entries lie in one vector, in the order of their pushes. A removal only leaves a hole, which the
//! head and the indexes skip. Holes and indexes go together, when the queue empties or the vector
//! would otherwise grow, so nothing is ever unlinked.

use super::Pattern;
use super::index::{Chains, NONE};

/// Where an entry is, until the next push. An earlier entry has a lower one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(u32);

/// Names an entry until it is removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

#[derive(Debug)]
struct Entry<T, const INDEXES: usize> {
    pattern: Pattern,
    ticket: Ticket,
    /// The next in its chain of each index.
    newer: [u32; INDEXES],
    /// `None` in a hole.
    value: Option<T>,
}

/// Index `n` chains the entries whose patterns are equal when widened to class `n`.
#[derive(Debug, Default)]
struct Index {
    chains: Chains,
    /// So many entries have been looked at.
    covers: usize,
    /// A bit for each class of pattern among them.
    classes: u8,
}

#[derive(Debug)]
pub struct Queue<T, const INDEXES: usize> {
    /// Empty if all are holes.
    entries: Vec<Entry<T, INDEXES>>,
    /// The oldest entry that is no hole.
    head: usize,
    len: usize,
    pushed: u64,
    indexes: [Index; INDEXES],
    is_indexed: bool,
}

impl<T, const INDEXES: usize> Default for Queue<T, INDEXES> {
    fn default() -> Self {
        let indexes = std::array::from_fn(|_| Index::default());
        Self { entries: Vec::new(), head: 0, len: 0, pushed: 0, indexes, is_indexed: false }
    }
}

impl<T, const INDEXES: usize> Queue<T, INDEXES> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.entries.len() != self.entries.capacity()
    }

    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, value: T) -> Ticket {
        if !self.has_room() {
            self.make_room();
        }
        let ticket = Ticket(self.pushed);
        self.entries.push(Entry { pattern, ticket, newer: [NONE; INDEXES], value: Some(value) });
        self.pushed += 1;
        self.len += 1;
        ticket
    }

    /// Leaves at least half the vector free, so that the pushes which fill it pay for this.
    #[cold]
    fn make_room(&mut self) {
        if self.len < self.entries.len() {
            self.entries.retain(|entry| entry.value.is_some());
            self.head = 0;
            self.clear_indexes();
        }
        self.entries.reserve(self.len.max(32));
    }

    #[cold]
    fn clear_indexes(&mut self) {
        for Index { chains, covers, classes } in &mut self.indexes {
            chains.clear();
            (*covers, *classes) = (0, 0);
        }
        self.is_indexed = false;
    }

    #[inline(always)]
    pub fn oldest(&self) -> Option<(Position, Pattern)> {
        Some((Position(self.head as u32), self.entries.get(self.head)?.pattern))
    }

    #[inline(always)]
    pub fn get(&self, position: Position) -> (Pattern, &T) {
        let entry = &self.entries[position.0 as usize];
        (entry.pattern, entry.value.as_ref().expect("a position is not used after its removal"))
    }

    pub fn patterns(&self) -> impl Iterator<Item = Pattern> {
        self.entries.iter().filter(|entry| entry.value.is_some()).map(|entry| entry.pattern)
    }

    pub fn position(&self, ticket: Ticket) -> Position {
        self.find(ticket).expect("a ticket is not used after its removal")
    }

    /// `None` if the entry has been removed.
    pub fn find(&self, ticket: Ticket) -> Option<Position> {
        let at = self.entries.binary_search_by_key(&ticket, |entry| entry.ticket).ok()?;
        self.entries[at].value.is_some().then_some(Position(at as u32))
    }

    pub fn next_ticket(&self) -> Ticket {
        Ticket(self.pushed)
    }

    /// The entries from `first` on.
    pub fn since(&self, first: Ticket) -> impl Iterator<Item = (Ticket, Pattern, &T)> {
        let later = &self.entries[self.entries.partition_point(|entry| entry.ticket < first)..];
        later.iter().filter_map(|entry| Some((entry.ticket, entry.pattern, entry.value.as_ref()?)))
    }

    #[inline(always)]
    pub fn remove(&mut self, position: Position) -> (Pattern, T) {
        let entry = &mut self.entries[position.0 as usize];
        let value = entry.value.take().expect("an entry is removed once");
        let pattern = entry.pattern;
        self.len -= 1;
        if self.len == 0 {
            self.entries.clear();
            self.head = 0;
            if self.is_indexed {
                self.clear_indexes();
            }
        } else if position.0 as usize == self.head {
            let mut head = self.head + 1;
            while self.entries[head].value.is_none() {
                head += 1;
            }
            self.head = head;
        }
        (pattern, value)
    }

    /// Enters everything that was pushed since the last update. Gives a bit for each class of
    /// pattern that the index may hold.
    #[inline(always)]
    pub fn update_index(&mut self, index: usize) -> u8 {
        if self.indexes[index].covers < self.entries.len() {
            self.extend_index(index);
        }
        self.indexes[index].classes
    }

    #[inline(never)]
    fn extend_index(&mut self, index: usize) {
        let Index { chains, covers, classes } = &mut self.indexes[index];
        let entries = &mut self.entries[..];
        if !chains.has_room_for(entries.len()) {
            chains.reset(entries.len());
            *covers = 0;
        }
        for at in self.head.max(*covers)..entries.len() {
            let Entry { pattern, value: Some(_), .. } = entries[at] else { continue };
            *classes |= 1 << pattern.class();
            entries[at].newer[index] = NONE;
            let key_of = |at| entries[at as usize].pattern.widened(index);
            let ends = chains.bucket(pattern.widened(index), key_of);
            match ends.oldest {
                NONE => ends.oldest = at as u32,
                _ => entries[ends.newest as usize].newer[index] = at as u32,
            }
            ends.newest = at as u32;
        }
        *covers = self.entries.len();
        self.is_indexed = true;
    }

    /// The oldest entry under `key` in an updated index.
    #[inline(always)]
    pub fn first(&mut self, index: usize, key: Pattern) -> Option<Position> {
        if self.len == 0 {
            return None;
        }
        let key_of = |at| self.entries[at as usize].pattern.widened(index);
        let oldest = &mut self.indexes[index].chains.bucket(key, key_of).oldest;
        loop {
            let entry = self.entries.get(*oldest as usize)?;
            if entry.value.is_some() {
                return Some(Position(*oldest));
            }
            *oldest = entry.newer[index];
        }
    }

    /// The entries under `key` in an updated index, oldest first.
    pub fn chain(&mut self, index: usize, key: Pattern) -> impl Iterator<Item = Position> {
        let (first, entries) = (self.first(index, key), &self.entries);
        let newer = move |at: &Position| Some(Position(entries.get(at.0 as usize)?.newer[index]));
        let is_there =
            move |at: &Position| entries.get(at.0 as usize).is_some_and(|it| it.value.is_some());
        std::iter::successors(first, newer).filter(is_there)
    }

    #[cfg(test)]
    pub fn capacity(&self) -> usize {
        self.entries.capacity()
    }
}
