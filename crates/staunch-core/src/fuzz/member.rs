//! One engine, and a program on it that keeps the engine's rules whatever comes of its calls.

use std::time::Duration;

use staunch_tamper::Input;

use super::post::Post;
use super::{SIZE, WORLD};
use crate::collective::{Collective, Reduction};
use crate::datatype::Footprint;
use crate::memory::Sink;
use crate::reduce::{Kernel, Operator, Scalar};
use crate::window::{
    Action, Data, Founding, LockKind, Memory, Room, Synchronisation, Synchronising, Transfer,
    Update, WindowId, code_of, kernel_of,
};
use crate::{
    CommId, Engine, ErrorRange, Fault, MessageMode, Notify, Operation, Peer, Piggyback, Policy,
    Rank, RequestId, SendMode, Supply, Uniform, Value, Witnesses,
};

const WINDOW_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub enum Verb {
    Send,
    Receive,
    Claim,
    Cancel,
    Collective,
    Agree,
    Shrink,
    Duplicate,
    Split,
    Recover,
    Rebuild,
    SetPolicy,
    Tune,
    Revoke,
    MakeWindow,
    Synchronise,
    Transfer,
    Finalize,
}

/// What `variant` means depends on the verb.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub verb: Verb,
    pub variant: u8,
    pub len: usize,
}

impl Call {
    pub fn choose(input: &mut Input<'_>) -> Self {
        use Verb::*;
        let verb = match input.below(8) {
            0 => Send,
            1 => Receive,
            2 => Collective,
            3 => input.pick(&[MakeWindow, Synchronise, Synchronise]),
            4 => Transfer,
            5 => input.pick(&[Agree, Shrink, Duplicate, Split, Recover, Rebuild]),
            6 => input.pick(&[Claim, Cancel, SetPolicy, Tune]),
            _ => input.pick(&[Agree, MakeWindow, Synchronise, Tune, Revoke, Finalize]),
        };
        Self { verb, variant: input.byte(), len: input.pick(&[8, 0, 96, 192, 768]) }
    }

    fn has(self, bit: u8) -> bool {
        self.variant >> bit & 1 == 1
    }
}

/// A call that must end before the next is made.
enum Awaited {
    Request(RequestId),
    /// Its caller counts on a communicator or a fault.
    Successor(RequestId),
    Founding(Box<Founding>),
    Synchronising(Synchronising, bool),
}

pub struct Member {
    pub engine: Engine<Post>,
    pub window: Option<WindowId>,
    pub comm: CommId,
    me: Peer,
    calls_made: usize,
    awaited: Option<Awaited>,
    requests: Vec<RequestId>,
    has_finalized: bool,
    /// They outlast the engine. Each is an allocation, so that a sanitizer sees its ends.
    buffers: Vec<Vec<u64>>,
}

struct NoWitnesses;

impl Witnesses for NoWitnesses {
    fn subscribe(&mut self, _: Peer) {}
    fn inquire(&mut self, _: Peer, _: bool) {}
    fn kill(&mut self, _: Peer, _: i32, _: Peer) {}
    fn forget(&mut self, _: Peer) {}
    fn record_vote(&mut self, _: u32) {}
}

impl Member {
    pub fn new(me: Peer, mut engine: Engine<Post>) -> Self {
        if me >= WORLD {
            engine.stand_by(None);
        }
        Self {
            engine,
            window: None,
            me,
            comm: CommId::WORLD,
            calls_made: 0,
            awaited: None,
            requests: Vec::new(),
            has_finalized: false,
            buffers: Vec::new(),
        }
    }

    pub fn tick(&mut self, now: Duration) {
        self.engine.tick(now, &mut NoWitnesses);
        self.engine.outlooks(self.requests.clone());
    }

    /// Makes the next call if it can, or else takes in one frame. Says whether anything happened.
    pub fn take_turn(&mut self, calls: &[Call]) -> bool {
        let is_free = self.awaited.is_none() && !self.has_finalized && self.me < WORLD;
        if let Some(&call) = calls.get(self.calls_made).filter(|_| is_free) {
            self.calls_made += 1;
            self.awaited = self.make(call);
            return true;
        }
        let has_moved = self.engine.progress();
        while self.engine.next_notice().is_some() {}
        let mut requests = std::mem::take(&mut self.requests);
        requests.retain(|&id| self.engine.interruption(id).is_some() | !self.has_ended(id));
        self.requests = requests;
        let Some(awaited) = self.awaited.take() else { return has_moved };
        self.awaited = self.poll(awaited);
        has_moved || self.awaited.is_none()
    }

    fn has_ended(&mut self, id: RequestId) -> bool {
        let Some(outcome) = self.engine.take(id) else { return false };
        assert!(outcome.fault.and_then(Fault::victim).is_none_or(|peer| peer < SIZE));
        if let Value::Communicator(made) = outcome.value {
            let old = std::mem::replace(&mut self.comm, made);
            if old != CommId::WORLD {
                self.engine.free(old);
            }
        }
        true
    }

    fn poll(&mut self, mut awaited: Awaited) -> Option<Awaited> {
        let has_ended = match &mut awaited {
            Awaited::Request(id) => self.has_ended(*id),
            Awaited::Successor(id) => {
                assert_ne!(self.engine.peek(*id), Some(Value::Nothing.into()));
                self.has_ended(*id)
            }
            Awaited::Founding(founding) => {
                let made = self.engine.poll_window(founding, false);
                made.inspect(|made| self.window = made.ok()).is_some()
            }
            Awaited::Synchronising(call, frees) => {
                let ending = self.engine.poll_synchronising(call, false);
                ending.inspect(|_| _ = self.window.take_if(|_| *frees)).is_some()
            }
        };
        (!has_ended).then_some(awaited)
    }

    fn buffer(&mut self, len: usize) -> Sink<'static> {
        let words = self.buffers.push_mut(vec![0; len / 8]);
        // SAFETY: the words are not touched, moved or freed until the engine has been dropped.
        unsafe { Sink::from_raw(words.as_mut_ptr().cast(), len) }
    }

    fn make(&mut self, call: Call) -> Option<Awaited> {
        let (comm, Call { verb, variant, len }) = (self.comm, call);
        let (rank, size) = (self.engine.rank(comm), self.engine.peers(comm).size());
        let from = call.has(0).then_some((rank + size - 1) % size);
        let (buffer, engine) = (self.buffer(len), &mut self.engine);
        let request = match verb {
            Verb::Send => {
                let mode = if call.has(0) { SendMode::Synchronous } else { SendMode::Standard };
                engine.start_send(comm, (rank + 1) % size, 0, buffer.as_source(), mode)
            }
            Verb::Receive => engine.start_receive(comm, from, call.has(1).then_some(0), buffer),
            Verb::Claim => {
                let (message, _) = engine.claim(comm, from, None).ok()??;
                engine.start_claimed(message, buffer)
            }
            Verb::Cancel => {
                engine.cancel(*self.requests.last()?);
                return None;
            }
            Verb::Collective => self.start_collective(call, Rank::from(variant >> 4) % size)?,
            Verb::Agree => engine.start_agree(comm, variant.into()),
            Verb::Shrink => return Some(Awaited::Successor(engine.start_shrink(comm))),
            Verb::Duplicate => return Some(Awaited::Successor(engine.start_duplicate(comm))),
            Verb::Split => {
                let colour = Some(call.has(rank as u8 % 8).into());
                return Some(Awaited::Request(engine.start_split(comm, colour, -i64::from(rank))));
            }
            Verb::Recover => return Some(Awaited::Request(engine.start_recover(comm))),
            Verb::Rebuild => {
                return Some(Awaited::Successor(engine.start_rebuild(comm, Supply::Spares)));
            }
            Verb::SetPolicy => {
                let policy = Policy {
                    mode: if call.has(0) { MessageMode::Reset } else { MessageMode::Cont },
                    uniform: if call.has(1) { Uniform::Coll } else { Uniform::Local },
                    range: if call.has(2) { ErrorRange::Global } else { ErrorRange::Operation },
                    piggyback: call.has(3),
                    staging: call.has(4),
                };
                return Some(Awaited::Request(engine.start_policy(comm, policy)));
            }
            Verb::Tune => {
                if engine.policy(comm).piggyback {
                    engine.set_piggyback(comm, Piggyback::new(b"piggy")?);
                }
                engine.set_notify(comm, Notify::all(), call.has(0));
                return None;
            }
            Verb::Revoke => {
                engine.revoke(self.window.filter(|_| call.has(0)).map_or(comm, WindowId::comm));
                return None;
            }
            Verb::MakeWindow if self.window.is_some() => return None,
            Verb::MakeWindow => {
                let memory = Memory::Created(self.buffer(WINDOW_BYTES));
                return Some(Awaited::Founding(
                    self.engine.start_window(comm, memory, 8, kernel_of).into(),
                ));
            }
            Verb::Synchronise => return self.synchronise(call),
            Verb::Transfer => self.start_transfer(call, buffer)?,
            Verb::Finalize => {
                self.has_finalized = true;
                engine.start_finalize()
            }
        };
        self.requests.push(request);
        None
    }

    fn start_collective(&mut self, call: Call, root: Rank) -> Option<RequestId> {
        let (len, in_place) = (call.len, call.has(3));
        let reduction = Reduction { count: len / 8, element: 8, commutative: true };
        let collective = match call.variant % 8 {
            0 => Collective::Barrier,
            1 => Collective::Broadcast { root, len },
            2 => Collective::Reduce { root, reduction, in_place },
            3 => Collective::Scan { reduction, inclusive: true, in_place },
            4 => Collective::Allgather { len, in_place },
            5 => Collective::Alltoall { len, in_place },
            _ => Collective::Allreduce { reduction, in_place },
        };
        let lengths = self.engine.check_collective(self.comm, &collective).ok()?;
        let (input, output) = (self.buffer(lengths.input).as_source(), self.buffer(lengths.output));
        let sum = Kernel::new(Operator::Sum, Scalar::U64).map(Operation::Kernel);
        match call.has(7) {
            true => self.engine.start_collective(self.comm, &collective, input, output, sum).ok(),
            false => (self.engine)
                .try_collective(self.comm, &collective, (input, output), sum, |polls| polls < 2)
                .ok()?,
        }
    }

    /// The ranks before and after this one in the window.
    fn neighbours(&self, window: WindowId) -> (Rank, Rank) {
        let (rank, size) =
            (self.engine.rank(window.comm()), self.engine.peers(window.comm()).size());
        ((rank + size - 1) % size, (rank + 1) % size)
    }

    fn synchronise(&mut self, call: Call) -> Option<Awaited> {
        use Synchronisation::*;
        let window = self.window?;
        let (before, after) = self.neighbours(window);
        let target = if call.has(4) { 0 } else { after };
        let kind = if call.has(5) { LockKind::Shared } else { LockKind::Exclusive };
        let synchronisation = match call.variant % 16 {
            0..4 => Fence { is_last: false },
            4 => Post(vec![before]),
            5 => Start(vec![after]),
            6 => Complete,
            7 => Wait,
            8..10 => Lock { target, kind, is_unchecked: false },
            10 => LockAll { is_unchecked: false },
            11..13 => Unlock(target),
            13 => UnlockAll,
            14 => Flush(None),
            _ => Free,
        };
        let frees = matches!(synchronisation, Free);
        let call = self.engine.start_synchronising(window, synchronisation).ok()?;
        Some(Awaited::Synchronising(call, frees))
    }

    fn start_transfer(&mut self, call: Call, buffer: Sink<'static>) -> Option<RequestId> {
        let (window, operand) = (self.window?, Data::Plain(buffer.as_source()));
        let result = call.has(3).then(|| Room::Plain(self.buffer(call.len)));
        let sum = Update::Combine(code_of(Operator::Sum, Scalar::U64));
        let update = |update, operand| Action::Update { update, element: 8, operand, result };
        let action = match call.variant % 8 {
            0..2 => Action::Put(operand),
            2..4 => Action::Get(Room::Plain(buffer)),
            4 => update(Update::Replace, operand),
            5 => update(Update::SwapIf([0; 16]), operand),
            _ => update(sum, operand),
        };
        let target = if call.has(4) { 0 } else { self.neighbours(window).1 };
        let (displacement, footprint) = (u64::from(call.variant >> 5), Footprint::bytes(call.len));
        self.engine
            .start_transfer(window, Transfer { target, displacement, footprint, action })
            .ok()
    }
}
