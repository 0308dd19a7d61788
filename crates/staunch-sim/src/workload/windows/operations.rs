//! What a rank does to a target in an epoch, and what must hold once that is complete.

use std::ops::Range;

use staunch_core::Rank;
use staunch_core::datatype::{Encoding, Footprint, Primitive, TypeMap};
use staunch_core::reduce::{Operator, Scalar};
use staunch_core::window::{Action, Data, Flavour, Room, Transfer, Update, WindowError, code_of};

use super::{ATTACHED_AT, Holder};
use crate::buffer::Buffer;
use crate::check::Slot;
use crate::coverage::Path;
use crate::dice::Dice;
use crate::reaper::Moment;

const WORD: usize = 8;
/// The counters that are raised by a fetch, by a swap, and by updates that fetch nothing.
const FETCHED: usize = 0;
const SWAPPED: usize = 1;
const BLIND: usize = 2;

/// Each rank's memory: three counters with a word behind each, a record that the lock guards, and
/// for each origin three words to update and a slot to put to.
pub struct Layout {
    origins: usize,
    /// Of the record, and of each slot.
    block: usize,
}

impl Layout {
    pub fn draw(dice: &Dice, origins: usize) -> Self {
        Self { origins, block: dice.pick(&[8, 40, 40, 400]) }
    }

    pub fn len(&self) -> usize {
        self.own_words(self.origins as Rank)
    }

    pub fn counter(&self, index: usize) -> Range<usize> {
        2 * index * WORD..(2 * index + 1) * WORD
    }

    fn record(&self) -> Range<usize> {
        7 * WORD..7 * WORD + self.block
    }

    fn own_words(&self, origin: Rank) -> usize {
        self.record().end + origin as usize * (3 * WORD + self.block)
    }

    fn slot(&self, origin: Rank) -> Range<usize> {
        self.own_words(origin) + 3 * WORD..self.own_words(origin + 1)
    }
}

/// An operation that has started.
pub struct Pending {
    operand: Option<Buffer>,
    result: Option<Buffer>,
    fetched: Vec<u8>,
    has_failed: bool,
    meaning: Meaning,
}

enum Meaning {
    Nothing,
    Put,
    /// It fetches this.
    Fetch(Vec<u8>),
    Raise,
    /// With the raises that were complete when it started.
    FetchAndRaise(u64),
    Swap {
        expected: u64,
        floor: u64,
    },
}

pub fn word_of(bytes: &[u8]) -> u64 {
    u64::from_ne_bytes(bytes[..WORD].try_into().expect("it is a word"))
}

/// `count` blocks of `len` bytes, each with a gap as long behind it.
fn strided(len: usize, count: usize) -> Footprint {
    let (native, external) = (len as u8, len as u8);
    let block = Primitive { encoding: Encoding::Plain, parts: 1, native, external };
    let map = TypeMap::primitive(block, 1).resized(0, 2 * len as isize).expect("it is small");
    Footprint::of(&map, count).expect("it is small")
}

impl Holder<'_> {
    /// Uses this rank's slot once, and makes some updates.
    pub async fn work_on(&self, target: Rank) {
        let dice = &self.world.dice;
        self.tempt(Moment::Transfer);
        self.use_slot(target).await;
        for _ in 0..dice.pick(&[0, 1, 2, 3, 12]) {
            if dice.chance(0.3) {
                self.replace_and_load(target).await
            } else {
                self.raise(target).await
            }
        }
    }

    async fn use_slot(&self, target: Rank) {
        self.process.stop_if_dead().await;
        let (dice, me, place) = (&self.world.dice, self.process.me, self.layout.slot(self.rank));
        let (footprint, offsets): (_, Vec<_>) = if dice.chance(0.3) {
            let len = dice.pick(&[1, 3, 4]);
            let count = 1 + dice.below(place.len() / (2 * len));
            (strided(len, count), (0..count * len).map(|at| at + at / len * len).collect())
        } else {
            let len = 1 + dice.below(place.len());
            (Footprint::bytes(len), (0..len).collect())
        };
        let (data, meaning) = {
            let mut part = self.part(target);
            let contents = Some(vec![0; place.len()]);
            part.slots.entry(me).or_insert(Slot { place: place.clone(), contents, step: 0 });
            if self.world.is_running(self.peer(target)) {
                part.check_slot(me);
            }
            let slot = part.slots.get_mut(&me).expect("it has been made");
            let Some(contents) = &mut slot.contents else { return };
            let is_put = dice.chance(0.7);
            if is_put {
                offsets.iter().for_each(|&at| contents[at] = dice.word() as u8);
                slot.step = self.step.get();
            }
            let data: Vec<_> = offsets.iter().map(|&at| contents[at]).collect();
            if is_put { (Some(data), Meaning::Put) } else { (None, Meaning::Fetch(data)) }
        };
        self.start(target, (place.start, footprint), data.as_deref(), None, meaning).await;
    }

    async fn raise(&self, target: Rank) {
        self.process.stop_if_dead().await;
        let (dice, sum) = (&self.world.dice, Update::Combine(code_of(Operator::Sum, Scalar::U64)));
        let index = dice.pick(&[FETCHED, SWAPPED, BLIND]);
        let floor = self.part(target).counters[index].completed;
        self.part(target).counters[index].started += 1;
        let (update, operand, meaning) = match index {
            FETCHED => (sum, 1, Meaning::FetchAndRaise(floor)),
            SWAPPED => {
                let expected = u128::from(floor).to_le_bytes();
                (Update::SwapIf(expected), floor + 1, Meaning::Swap { expected: floor, floor })
            }
            _ => (sum, 1, Meaning::Raise),
        };
        // A second word, to which nothing is added, keeps it from being done on mapped memory.
        let count = if index != SWAPPED && dice.chance(0.3) { 2 } else { 1 };
        let operand = [operand.to_ne_bytes(), [0; WORD]].concat();
        let place = (self.layout.counter(index).start, strided(WORD, count));
        self.start(target, place, Some(&operand[..count * WORD]), Some(update), meaning).await;
    }

    /// One rank's updates take effect in order, though they may go by different ways.
    async fn replace_and_load(&self, target: Rank) {
        let (dice, at) = (&self.world.dice, self.layout.own_words(self.rank));
        let (value, count) = (dice.word().to_ne_bytes(), 1 + dice.below(2));
        let (data, replace) = (value.repeat(count), Some(Update::Replace));
        self.start(target, (at, strided(WORD, count)), Some(&data), replace, Meaning::Nothing)
            .await;
        let load = Meaning::Fetch(value.to_vec());
        self.start(target, (at, Footprint::bytes(WORD)), None, Some(Update::Keep), load).await;
    }

    /// Under any lock, the record is what the last writer left, unless that was cut short.
    pub async fn read_record(&self, target: Rank) {
        let place = self.layout.record();
        let mut expected = self.part(target).record.clone();
        expected.resize(place.len(), 0);
        // If the target has died, the lock may have been passed over.
        if self.part(target).writer.is_none() && self.world.is_running(self.peer(target)) {
            let place = (place.start, Footprint::bytes(place.len()));
            self.start(target, place, None, None, Meaning::Fetch(expected)).await;
            self.flush(Some(target)).await;
        }
    }

    pub async fn write_record(&self, target: Rank) {
        self.process.stop_if_dead().await;
        let (me, place) = (self.process.me, self.layout.record());
        let record: Vec<_> = place.clone().map(|_| self.world.dice.word() as u8).collect();
        self.part(target).writer = Some(me);
        self.part(target).warned.clear();
        // If it dies now, its last store to mapped memory comes a while after its death.
        let mapped = self.portal.memory(target).filter(|_| target != self.rank);
        // SAFETY: the ledger keeps the portal until the run is over.
        let last_store = mapped.map(|memory| unsafe { memory.part(place.start, 1).detach() });
        self.process.last_store.set(last_store);
        let footprint = Footprint::bytes(record.len());
        self.start(target, (place.start, footprint), Some(&record), None, Meaning::Nothing).await;
        self.tempt(Moment::AfterCollective);
        self.process.dawdle().await;
        if self.flush(Some(target)).await {
            let mut part = self.part(target);
            (part.record, part.writer) = (record, None);
        }
        self.process.last_store.set(None);
    }

    pub async fn put_beyond(&self, target: Rank) {
        let place = (self.layout.len(), Footprint::bytes(WORD));
        self.start(target, place, Some(&[1; WORD]), None, Meaning::Nothing).await;
    }

    /// Starts a put of `data`, a get, or an update, with a request or without.
    async fn start(
        &self,
        target: Rank,
        (offset, footprint): (usize, Footprint),
        data: Option<&[u8]>,
        update: Option<Update>,
        meaning: Meaning,
    ) {
        let (process, dice) = (self.process, &self.world.dice);
        process.stop_if_dead().await;
        let fetches = !matches!(meaning, Meaning::Nothing | Meaning::Put | Meaning::Raise);
        let result = fetches.then(|| process.lend_in_any_shape(&vec![0; footprint.left()]));
        let room = result
            .as_ref()
            .map(|it| it.scattered_sink().map_or(Room::Plain(it.sink()), Room::Scattered));
        let operand = data.filter(|_| dice.chance(0.8)).map(|data| process.lend_in_any_shape(data));
        let data = match &operand {
            Some(it) => it.scattered_source().map_or(Data::Plain(it.source()), Data::Scattered),
            None => Data::copy_of(data.unwrap_or_default().into()),
        };
        let action = match (update, room) {
            (Some(update), result) => {
                Action::Update { update, element: WORD, operand: data, result }
            }
            (None, Some(room)) => Action::Get(room),
            (None, None) => Action::Put(data),
        };
        let base = if self.portal.flavour() == Flavour::Dynamic { ATTACHED_AT } else { 0 };
        let displacement = ((base + offset) / self.portal.unit(target).max(1)) as u64;
        let transfer = Transfer { target, displacement, footprint, action };
        let mut pending =
            Pending { operand, result, fetched: Vec::new(), has_failed: false, meaning };

        if !process.engine().has_room_for_transfer(self.id, target) {
            self.world.cover(Path::FullLane);
            let has_room = || process.engine().has_room_for_transfer(self.id, target).then_some(());
            process.block("room".into(), has_room, || ()).await;
        }
        process.stop_if_dead().await;
        let started = if dice.chance(0.8) {
            process.engine().transfer(self.id, transfer)
        } else {
            let request = process.engine().start_transfer(self.id, transfer);
            let request = request.unwrap_or_else(|error| panic!("{self}: {error:?}"));
            let fault = process.wait(request, "a transfer".into()).await.fault;
            self.take_back(&mut pending);
            fault.map_or(Ok(()), |fault| Err(fault.into()))
        };
        if let Err(error) = started {
            self.check_error(error, &[target]);
            self.take_back(&mut pending);
            pending.has_failed = true;
            self.forget_slot(target);
        }
        self.pending.borrow_mut().entry(target).or_default().push(pending);
    }

    fn take_back(&self, pending: &mut Pending) {
        pending.operand.take().into_iter().for_each(|it| _ = self.process.take_back(it));
        if let Some(result) = pending.result.take() {
            pending.fetched = self.process.take_back(result);
        }
    }

    fn forget_slot(&self, target: Rank) {
        self.part(target).slots.entry(self.process.me).and_modify(|slot| slot.contents = None);
    }

    /// Reuses the buffers of the operations on `targets`.
    pub fn reclaim(&self, targets: &[Rank]) {
        let mut all = self.pending.borrow_mut();
        let theirs = all.iter_mut().filter(|(target, _)| targets.contains(target));
        theirs.flat_map(|(_, pending)| pending).for_each(|pending| self.take_back(pending));
    }

    /// A call that completes the operations on `targets` has ended. Says whether it succeeded. Even
    /// if not, only a revoke or its own target's death excuses an operation.
    pub fn conclude(&self, targets: &[Rank], ending: Result<(), WindowError>) -> bool {
        ending.err().into_iter().for_each(|error| self.check_error(error, targets));
        self.reclaim(targets);
        for &target in targets {
            let all = self.pending.borrow_mut().remove(&target).unwrap_or_default();
            let is_at_risk = self.record().is_revoked || !self.world.is_running(self.peer(target));
            if ending.is_err() && is_at_risk {
                self.forget_slot(target);
            } else {
                all.into_iter().filter(|it| !it.has_failed).for_each(|it| self.check(target, it));
            }
        }
        ending.is_ok()
    }

    fn check(&self, target: Rank, Pending { fetched, meaning, .. }: Pending) {
        let mut part = self.part(target);
        match meaning {
            Meaning::Nothing => {}
            Meaning::Put => part.check_slot(self.process.me),
            Meaning::Fetch(expected) => {
                assert!(fetched == expected, "{self}: {target} gave {fetched:?} for {expected:?}");
            }
            Meaning::Raise => part.counters[BLIND].completed += 1,
            Meaning::FetchAndRaise(floor) => {
                part.counters[FETCHED].check_raise(word_of(&fetched), floor)
            }
            Meaning::Swap { expected, floor } if word_of(&fetched) == expected => {
                part.counters[SWAPPED].check_raise(expected, floor);
            }
            Meaning::Swap { floor, .. } => {
                part.counters[SWAPPED].started -= 1;
                part.counters[SWAPPED].check(word_of(&fetched), floor);
            }
        }
        if let Some(bytes) = part.read(self.layout.counter(BLIND)) {
            part.counters[BLIND].check(word_of(&bytes), part.counters[BLIND].completed);
        }
    }
}
