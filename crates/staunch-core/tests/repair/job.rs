//! A few engines in one thread, on a network that delivers frames only when the test says so.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{Event, Full, Header, Limits, Rail, Urgency};
use staunch_core::{CommId, Config, Engine, Notice, Outcome, Peer, RequestId, Value};

type Frame = (Peer, Header, Vec<u8>);

pub struct Mail {
    me: Peer,
    boxes: Rc<RefCell<Vec<VecDeque<Frame>>>>,
    latest: Vec<u8>,
}

// SAFETY: it copies payloads, keeps the latest until the next poll, and touches no other memory.
unsafe impl Rail for Mail {
    fn limits(&self, _: Peer) -> Limits {
        Limits { max_payload: Limits::MIN_PAYLOAD, eager: Limits::MIN_PAYLOAD, lossless: true }
    }
    fn send(&mut self, to: Peer, header: Header, data: Source<'_>, _: Urgency) -> Result<(), Full> {
        self.boxes.borrow_mut()[to as usize].push_back((self.me, header, data.to_vec()));
        Ok(())
    }
    fn poll(&mut self) -> Option<Event<'_>> {
        let (peer, header, payload) = self.boxes.borrow_mut()[self.me as usize].pop_front()?;
        self.latest = payload;
        Some(Event::Frame { peer, header, payload: self.latest[..].into() })
    }
    fn drain(&mut self, peer: Peer) -> Option<Event<'_>> {
        self.boxes.borrow()[self.me as usize].iter().find(|frame| frame.0 == peer)?;
        self.poll()
    }
    fn close(&mut self, _: Peer) {}
}

/// The engines that are alive. They are fail-atomic, and keep notices.
pub struct Job(pub Vec<Engine<Mail>>);

impl Job {
    pub fn new(size: u32) -> Self {
        let boxes = Rc::new(RefCell::new(vec![VecDeque::new(); size as usize]));
        let engine = |me| {
            let config = Config { fail_atomic: true, notices: true, ..Config::new(me, size) };
            Engine::new(config, Mail { me, boxes: Rc::clone(&boxes), latest: Vec::new() })
        };
        Self((0..size).map(engine).collect())
    }

    /// Kills the highest rank, tells the others, and gives its number.
    pub fn kill_last(&mut self) -> Peer {
        self.0.pop();
        let victim = self.0.len() as Peer;
        self.0.iter_mut().for_each(|engine| engine.peer_failed(victim));
        victim
    }

    pub fn settle(&mut self) {
        while self.0.iter_mut().map(Engine::catch_up).filter(|&moved| moved).count() > 0 {}
    }

    /// Has every rank start a request, and gives the outcome, which must be the same on all.
    pub fn all(&mut self, start: impl Fn(&mut Engine<Mail>) -> RequestId) -> Outcome {
        let requests: Vec<_> = self.0.iter_mut().map(start).collect();
        self.settle();
        let take = |(engine, id): (&mut Engine<Mail>, _)| engine.take(id).expect("it has ended");
        let outcomes: Vec<_> = self.0.iter_mut().zip(requests).map(take).collect();
        assert!(outcomes.iter().all(|it| *it == outcomes[0]), "{outcomes:?}");
        outcomes[0]
    }
}

pub fn made(outcome: Outcome) -> CommId {
    match outcome {
        Outcome { value: Value::Communicator(comm), fault: None } => comm,
        other => panic!("{other:?}"),
    }
}

/// Takes the notices, and gives those about communicators.
pub fn notices(engine: &mut Engine<Mail>) -> Vec<Notice> {
    let all = std::iter::from_fn(|| engine.next_notice());
    all.filter(|it| matches!(it, Notice::Revoked { .. } | Notice::Reset { .. })).collect()
}

/// Memory that outlasts any request.
pub fn buffer(bytes: &[u8]) -> Sink<'static> {
    Vec::from(bytes).leak().into()
}
