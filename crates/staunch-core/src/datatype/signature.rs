//! The order of a type map's primitives, without their places.

use std::sync::Arc;

/// How a primitive's bits are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// A two's complement integer.
    Signed,
    /// An unsigned integer, a character or an IEEE 754 number.
    Plain,
    /// The x87's 80 bits, padded to 16 bytes.
    Extended,
}

/// One of MPI's basic datatypes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Primitive {
    /// How each part is read.
    pub encoding: Encoding,
    /// Two for a complex number, otherwise one.
    pub parts: u8,
    /// The bytes of a part in memory: from 1 to 16.
    pub native: u8,
    /// The bytes of a part in MPI's `external32`: from 1 to `native`.
    pub external: u8,
}

impl Primitive {
    /// Its bytes in memory.
    pub const fn size(self) -> usize {
        self.parts as usize * self.native as usize
    }
}

/// How much there is of something, in each of three units.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Amount {
    pub bytes: usize,
    pub external: usize,
    pub primitives: usize,
}

/// `count` of one unit. None of its amounts exceeds the bytes, which the type map has checked.
#[derive(Clone, Debug, Default)]
pub(super) struct Signature {
    pub count: usize,
    pub unit: Unit,
    pub each: Amount,
}

#[derive(Clone, Debug, Default)]
pub(super) enum Unit {
    #[default]
    Nothing,
    Primitive(Primitive),
    List(Arc<[Signature]>),
}

impl From<Primitive> for Signature {
    fn from(primitive: Primitive) -> Self {
        let external = usize::from(primitive.parts * primitive.external);
        let each = Amount { bytes: primitive.size(), external, primitives: 1 };
        Self { count: 1, unit: Unit::Primitive(primitive), each }
    }
}

impl Signature {
    pub fn repeated(&self, count: usize) -> Self {
        Self { count: self.count * count, ..self.clone() }
    }

    pub fn append_to(self, list: &mut Vec<Self>) {
        match list.last_mut() {
            _ if self.count == 0 => {}
            Some(last) if last.has_unit_of(&self) => last.count += self.count,
            _ => list.push(self),
        }
    }

    pub fn joined(mut list: Vec<Self>) -> Self {
        if list.len() < 2 {
            return list.pop().unwrap_or_default();
        }
        let sum = |unit: fn(Amount) -> usize| list.iter().map(|it| it.count * unit(it.each)).sum();
        let each = Amount {
            bytes: sum(|it| it.bytes),
            external: sum(|it| it.external),
            primitives: sum(|it| it.primitives),
        };
        Self { count: 1, unit: Unit::List(list.into()), each }
    }

    fn has_unit_of(&self, other: &Self) -> bool {
        match (&self.unit, &other.unit) {
            (Unit::Primitive(this), Unit::Primitive(that)) => this == that,
            (Unit::List(this), Unit::List(that)) => Arc::ptr_eq(this, that),
            _ => false,
        }
    }

    pub fn primitives_in(&self, bytes: usize) -> Option<usize> {
        self.convert(bytes, |it| it.bytes, |it| it.primitives)
    }

    pub fn bytes_in(&self, primitives: usize) -> Option<usize> {
        self.convert(primitives, |it| it.primitives, |it| it.bytes)
    }

    /// Measures the front of an endless array of the unit another way.
    fn convert(
        &self,
        amount: usize,
        from: fn(Amount) -> usize,
        to: fn(Amount) -> usize,
    ) -> Option<usize> {
        if amount == 0 {
            return Some(0);
        }
        let whole = amount.checked_div(from(self.each))?;
        let (mut left, mut done) = (amount % from(self.each), whole.checked_mul(to(self.each))?);
        if let Unit::List(parts) = &self.unit {
            for part in parts.iter() {
                let share = left.min(part.count * from(part.each));
                done = done.checked_add(part.convert(share, from, to)?)?;
                left -= share;
            }
        }
        (left == 0).then_some(done)
    }
}
