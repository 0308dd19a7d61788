//! A first-in, first-out queue with hash indexes that are filled only when they are asked for.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::Pattern;

const NONE: u32 = u32::MAX;

/// Where an entry is, until it is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position(u32);

#[derive(Clone, Copy, Debug)]
struct Links {
    older: u32,
    newer: u32,
}

#[derive(Clone, Copy, Debug)]
struct Ends {
    oldest: u32,
    newest: u32,
}

#[derive(Debug)]
struct Node<T, const INDEXES: usize> {
    pattern: Pattern,
    order: u64,
    in_queue: Links,
    in_chain: [Links; INDEXES],
    value: T,
}

/// Index `n` chains the entries whose patterns are equal when widened to class `n`.
#[derive(Debug, Default)]
struct Index {
    chains: FxHashMap<Pattern, Ends>,
    /// Entries of a lower order are in the index, and no others.
    covers: u64,
}

#[derive(Debug)]
pub struct Queue<T, const INDEXES: usize> {
    nodes: Slab<Node<T, INDEXES>>,
    ends: Ends,
    pushed: u64,
    indexes: [Index; INDEXES],
}

impl<T, const INDEXES: usize> Default for Queue<T, INDEXES> {
    fn default() -> Self {
        Self {
            nodes: Slab::new(),
            ends: Ends { oldest: NONE, newest: NONE },
            pushed: 0,
            indexes: std::array::from_fn(|_| Index::default()),
        }
    }
}

impl<T, const INDEXES: usize> Queue<T, INDEXES> {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    #[inline]
    pub fn push(&mut self, pattern: Pattern, value: T) -> Position {
        let older = self.ends.newest;
        let node = self.nodes.insert(Node {
            pattern,
            order: self.pushed,
            in_queue: Links { older, newer: NONE },
            in_chain: [Links { older: NONE, newer: NONE }; INDEXES],
            value,
        }) as u32;
        self.pushed += 1;
        self.ends.newest = node;
        match older {
            NONE => self.ends.oldest = node,
            _ => self.nodes[older as usize].in_queue.newer = node,
        }
        Position(node)
    }

    #[inline]
    pub fn oldest(&self) -> Option<(Position, Pattern)> {
        let node = self.nodes.get(self.ends.oldest as usize)?;
        Some((Position(self.ends.oldest), node.pattern))
    }

    #[inline]
    pub fn get(&self, position: Position) -> (Pattern, &T) {
        let node = &self.nodes[position.0 as usize];
        (node.pattern, &node.value)
    }

    /// Lower for an entry that was pushed earlier.
    pub fn age_order(&self, position: Position) -> u64 {
        self.nodes[position.0 as usize].order
    }

    #[inline]
    pub fn remove(&mut self, position: Position) -> (Pattern, T) {
        let node = self.nodes.remove(position.0 as usize);
        let Links { older, newer } = node.in_queue;
        match older {
            NONE => self.ends.oldest = newer,
            _ => self.nodes[older as usize].in_queue.newer = newer,
        }
        match newer {
            NONE => self.ends.newest = older,
            _ => self.nodes[newer as usize].in_queue.older = older,
        }
        for index in 0..INDEXES {
            if node.order < self.indexes[index].covers {
                self.unchain(index, node.pattern.widened(index), node.in_chain[index]);
            }
        }
        (node.pattern, node.value)
    }

    #[inline(never)]
    fn unchain(&mut self, index: usize, key: Pattern, Links { older, newer }: Links) {
        if older != NONE {
            self.nodes[older as usize].in_chain[index].newer = newer;
        }
        if newer != NONE {
            self.nodes[newer as usize].in_chain[index].older = older;
        }
        let chains = &mut self.indexes[index].chains;
        match (older, newer) {
            (NONE, NONE) => _ = chains.remove(&key),
            (NONE, _) => _ = chains.entry(key).and_modify(|ends| ends.oldest = newer),
            (_, NONE) => _ = chains.entry(key).and_modify(|ends| ends.newest = older),
            _ => {}
        }
    }

    /// Enters everything that was pushed since the last update.
    pub fn update_index(&mut self, index: usize) {
        let Index { chains, covers } = &mut self.indexes[index];
        let (mut next, mut older) = (NONE, self.ends.newest);
        while let Some(node) = self.nodes.get(older as usize).filter(|node| node.order >= *covers) {
            (next, older) = (older, node.in_queue.older);
        }
        while next != NONE {
            let node = &mut self.nodes[next as usize];
            let this = std::mem::replace(&mut next, node.in_queue.newer);
            match chains.entry(node.pattern.widened(index)) {
                Entry::Vacant(chain) => _ = chain.insert(Ends { oldest: this, newest: this }),
                Entry::Occupied(mut chain) => {
                    let older = std::mem::replace(&mut chain.get_mut().newest, this);
                    node.in_chain[index].older = older;
                    self.nodes[older as usize].in_chain[index].newer = this;
                }
            }
        }
        *covers = self.pushed;
    }

    /// The entries under `key` in an updated index, oldest first.
    pub fn chain(&self, index: usize, key: Pattern) -> impl Iterator<Item = Position> {
        let mut next = self.indexes[index].chains.get(&key).map_or(NONE, |ends| ends.oldest);
        std::iter::from_fn(move || {
            let newer = self.nodes.get(next as usize)?.in_chain[index].newer;
            Some(Position(std::mem::replace(&mut next, newer)))
        })
    }
}
