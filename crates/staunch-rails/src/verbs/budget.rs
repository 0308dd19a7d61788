//! Shares the completion queue and the bounce buffers among connections. No I/O.
//!
//! A send that asks for no completion is *silent* until a later request of its connection asks for
//! one. What silent sends hold may never come back, since the connection may go idle. Two rules
//! keep that from stopping anyone:
//! - Silent sends hold at most half of a resource, so when it runs out a completion is on its way.
//! - A connection is refused for having its share only while a completion of its own is on its way.

/// How much of one resource is out: to one connection, or to all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Holding {
    pub held: u32,
    pub silent: u32,
}

/// Whether a connection may have one more, from the most willing to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grant {
    Freely,
    IfSignalled,
    /// If signalled, and only if the connection has no completion to wait for.
    AsLastResort,
}

#[derive(Debug)]
pub struct Budget {
    pub total: u32,
    all: Holding,
}

impl Budget {
    pub fn new(total: u32) -> Self {
        Self { total, all: Holding::default() }
    }

    #[inline]
    pub fn free(&self) -> u32 {
        self.total - self.all.held
    }

    /// A share is half of what is free, so a peer that has stalled leaves plenty for the others.
    #[inline]
    pub fn grant(&self, to: Holding) -> Grant {
        if to.held >= self.free() / 2 {
            Grant::AsLastResort
        } else if self.all.silent >= self.total / 2 {
            Grant::IfSignalled
        } else {
            Grant::Freely
        }
    }

    /// Hands out one, which is silent until [`Self::signal`].
    #[inline]
    pub fn take(&mut self, to: &mut Holding) {
        for holding in [to, &mut self.all] {
            holding.held += 1;
            holding.silent += 1;
        }
    }

    /// A completion will come for all that the connection holds.
    #[inline]
    pub fn signal(&mut self, of: &mut Holding) {
        self.all.silent -= std::mem::take(&mut of.silent);
    }

    #[inline]
    pub fn give_back(&mut self, from: &mut Holding, count: u32) {
        from.held -= count;
        self.all.held -= count;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_connections_keep_at_most_half() {
        let mut budget = Budget::new(256);
        for _ in 0..1000 {
            let mut holding = Holding::default();
            for _ in 0..5 {
                assert!(budget.free() > 0);
                let grant = budget.grant(holding);
                budget.take(&mut holding);
                if grant != Grant::Freely {
                    budget.signal(&mut holding);
                    let held = holding.held;
                    budget.give_back(&mut holding, held);
                }
            }
        }
        assert!(budget.free() >= 128);
    }

    #[test]
    fn a_stalled_connection_leaves_two_thirds() {
        let (mut budget, mut stalled) = (Budget::new(256), Holding::default());
        while budget.grant(stalled) != Grant::AsLastResort {
            budget.take(&mut stalled);
        }
        assert_eq!((stalled.held, budget.free()), (85, 171));
    }
}
