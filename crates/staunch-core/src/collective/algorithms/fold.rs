//! A running reduction that moves between two buffers rather than copy.

use crate::collective::builder::Builder;
use crate::collective::schedule::Span;

/// Where the ranks behind a new operand stand, against those combined so far.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Lower,
    Higher,
}

impl Side {
    pub fn of(peer: usize, rank: usize) -> Self {
        if peer < rank { Self::Lower } else { Self::Higher }
    }
}

pub struct Fold {
    /// What has been combined so far.
    pub value: Span,
    home: Span,
    spare: Option<Span>,
    commutative: bool,
}

impl Fold {
    /// Starts from `operand`, which is written only if it is also `home`, where the result belongs.
    pub fn new(operand: Span, home: Span, commutative: bool) -> Self {
        Self { value: operand, home, spare: None, commutative }
    }

    /// Receives an operand from `peer`, waits for that and for whatever else is under way, and
    /// combines it.
    pub fn take(&mut self, builder: &mut Builder, peer: usize, side: Side) {
        let value_is_writable = self.spare == Some(self.value);
        let home_will_do = self.commutative || side == Side::Higher || value_is_writable;
        let landing = if self.value != self.home && home_will_do {
            self.home
        } else {
            *self.spare.get_or_insert_with(|| builder.scratch(self.home.len))
        };
        builder.receive(peer, landing);
        builder.wait();
        self.absorb(builder, landing, side);
    }

    /// Combines `operand`, which may be overwritten.
    pub fn absorb(&mut self, builder: &mut Builder, operand: Span, side: Side) {
        let (left, right) = match side {
            Side::Lower => (operand, self.value),
            Side::Higher => (self.value, operand),
        };
        self.value = if left == self.home && !self.commutative { right } else { self.home };
        builder.reduce(left, right, self.value);
    }

    /// Brings the result home.
    pub fn finish(self, builder: &mut Builder) {
        builder.copy(self.value, self.home);
    }
}
