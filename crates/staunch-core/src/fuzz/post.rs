//! A rail on which frames wait in plain queues, where the input can get at them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use staunch_tamper::Input;
use zerocopy::{FromBytes, IntoBytes};

use super::SIZE;
use crate::Peer;
use crate::memory::{Sink, Source};
use crate::rail::{
    Access, AccessId, Declined, Event, Full, Header, Limits, Opening, Rail, ReadId, RemoteKey,
    Urgency,
};
use crate::wire::{Kind, Label, Sequence};

/// That of every window.
const KEY: RemoteKey = RemoteKey([1; 4]);
const REMEMBERED_FRAMES: usize = 64;

#[derive(Clone)]
pub struct Frame {
    pub from: Peer,
    pub header: Header,
    pub payload: Box<[u8]>,
}

/// One direction between two processes.
#[derive(Clone, Copy, Default)]
struct Lane {
    /// How many frames the sender has numbered.
    sent: u32,
    /// How many were forged, by which the numbers of later ones are raised.
    forged: u32,
    is_cut: bool,
    is_closed: bool,
}

#[derive(Default)]
struct State {
    frames: [VecDeque<Frame>; SIZE as usize],
    news: [VecDeque<Event<'static>>; SIZE as usize],
    lanes: [[Lane; SIZE as usize]; SIZE as usize],
    /// Forgeries start from these.
    history: VecDeque<Frame>,
    /// A copy of each, whose key is its index.
    exposures: Vec<Vec<u8>>,
    is_lossy: bool,
    has_rdma: bool,
}

/// What the rails of one job share.
#[derive(Clone)]
pub struct Office(Rc<RefCell<State>>);

fn has_sequence(kind: Kind) -> bool {
    !matches!(kind, Kind::Scout | Kind::Ping | Kind::Ack)
}

impl Frame {
    fn tamper(&mut self, input: &mut Input<'_>) {
        let (mut header, mut payload) = (self.header.as_bytes().to_vec(), self.payload.to_vec());
        match input.below(8) {
            0 => header[0] = input.below(40) as u8,
            1 => header[4] = input.below(16) as u8,
            2 => input.tamper(&mut header),
            _ => {}
        }
        input.tamper(&mut payload);
        self.header = Header::read_from_prefix(&header).map_or(self.header, |read| read.0);
        self.payload = payload.into();
    }
}

impl Office {
    pub fn new(is_lossy: bool, has_rdma: bool) -> Self {
        Self(Rc::new(RefCell::new(State { is_lossy, has_rdma, ..State::default() })))
    }

    /// Changes one of the frames that wait for `to`.
    pub fn tamper_with_next(&self, to: Peer, input: &mut Input<'_>) {
        let frames = &mut self.0.borrow_mut().frames[to as usize];
        let at = input.below(frames.len().clamp(1, 256));
        if let Some(frame) = frames.get_mut(at).filter(|frame| frame.from != to) {
            frame.tamper(input);
        }
    }

    pub fn forge(&self, to: Peer, input: &mut Input<'_>) {
        let from = (to + 1 + input.below(SIZE as usize - 1) as Peer) % SIZE;
        let model = self.0.borrow().history.get(input.below(REMEMBERED_FRAMES)).cloned();
        let blank = Frame { from, header: Header::default(), payload: [0; 64].into() };
        let mut frame = Frame { from, ..model.unwrap_or(blank) };
        frame.tamper(input);
        if input.byte() < 248 {
            return self.slip_in(to, frame);
        }
        // On shm, a ring's sender is whoever its slot on the board says it is.
        frame.from = input.number() as Peer | SIZE;
        self.0.borrow_mut().frames[to as usize].push_back(frame);
    }

    /// Gives `to` a frame as if it were the next that its sender had sent.
    pub fn slip_in(&self, to: Peer, mut frame: Frame) {
        let state = &mut *self.0.borrow_mut();
        let lane = &mut state.lanes[frame.from as usize][to as usize];
        if let Some((label, _)) =
            Label::unpack(frame.header).ok().filter(|it| has_sequence(it.0.kind))
        {
            frame.header =
                label.pack(Sequence::new(Sequence::FIRST.number() + lane.sent + lane.forged));
            lane.forged += 1;
        }
        if !lane.is_closed {
            state.frames[to as usize].push_back(frame);
        }
    }

    #[cfg(test)]
    pub fn edit_waiting(&self, kind: Kind, edit: impl Fn(&mut Vec<u8>)) {
        for frame in self.0.borrow_mut().frames.iter_mut().flatten() {
            if Label::unpack(frame.header).is_ok_and(|(label, _)| label.kind == kind) {
                let mut payload = frame.payload.to_vec();
                edit(&mut payload);
                frame.payload = payload.into();
            }
        }
    }

    /// A cut drops frames silently, and its end is a break.
    pub fn cut_or_mend(&self, from: Peer, to: Peer) {
        let state = &mut *self.0.borrow_mut();
        let is_closed = state.lanes[to as usize][from as usize].is_closed;
        let lane = &mut state.lanes[from as usize][to as usize];
        if state.is_lossy && from != to && !is_closed {
            lane.is_cut = !lane.is_cut;
            state.news[from as usize].extend((!lane.is_cut).then_some(Event::Broken { peer: to }));
        }
    }
}

pub struct Post {
    me: Peer,
    office: Office,
    latest: Box<[u8]>,
}

impl Post {
    pub fn new(me: Peer, office: Office) -> Self {
        Self { me, office, latest: Box::default() }
    }

    fn report(&self, event: Event<'static>) -> Result<(), Declined> {
        self.office.0.borrow_mut().news[self.me as usize].push_back(event);
        Ok(())
    }

    fn retract(&self, is_it: impl Fn(&Event<'_>) -> bool) {
        self.office.0.borrow_mut().news[self.me as usize].retain(|event| !is_it(event));
    }

    fn take_frame(&mut self, from: Option<Peer>) -> Option<Event<'_>> {
        let frames = &mut self.office.0.borrow_mut().frames[self.me as usize];
        let at = frames.iter().position(|frame| from.is_none_or(|from| from == frame.from))?;
        let Frame { from: peer, header, payload } = frames.remove(at)?;
        self.latest = payload;
        Some(Event::Frame { peer, header, payload: self.latest[..].into() })
    }
}

// SAFETY: it copies payloads, keeps the latest until the next poll, and touches other memory only
// within the call that is given it.
unsafe impl Rail for Post {
    fn limits(&self, peer: Peer) -> Limits {
        assert!(peer < SIZE);
        let lossless = peer == self.me || !self.office.0.borrow().is_lossy;
        Limits { max_payload: Limits::MIN_PAYLOAD, eager: Limits::MIN_PAYLOAD / 2, lossless }
    }

    fn send(&mut self, to: Peer, header: Header, data: Source<'_>, _: Urgency) -> Result<(), Full> {
        assert!(data.len() <= Limits::MIN_PAYLOAD, "{header} is too long for the rail");
        let state = &mut *self.office.0.borrow_mut();
        let lane = &mut state.lanes[self.me as usize][to as usize];
        let (label, sequence) = Label::unpack(header).expect("an engine made it");
        let mut frame = Frame { from: self.me, header, payload: data.to_vec().into() };
        if has_sequence(label.kind) {
            lane.sent = lane.sent.max(sequence.since(Sequence::FIRST) as u32 + 1);
            frame.header = label.pack(Sequence::new(sequence.number() + lane.forged));
        }
        if label.kind != Kind::Ack {
            state.history.push_front(frame.clone());
            state.history.truncate(REMEMBERED_FRAMES);
        }
        if !lane.is_cut && !lane.is_closed {
            state.frames[to as usize].push_back(frame);
        }
        Ok(())
    }

    fn poll(&mut self) -> Option<Event<'_>> {
        let news = self.office.0.borrow_mut().news[self.me as usize].pop_front();
        news.or_else(|| self.take_frame(None))
    }

    fn drain(&mut self, peer: Peer) -> Option<Event<'_>> {
        self.take_frame(Some(peer))
    }

    fn close(&mut self, peer: Peer) {
        self.retract(|event| matches!(event, Event::Broken { peer: it } if *it == peer));
        let state = &mut *self.office.0.borrow_mut();
        state.lanes[peer as usize][self.me as usize].is_closed = true;
        state.frames[self.me as usize].retain(|frame| frame.from != peer);
    }

    fn expose(&mut self, _: Peer, bytes: Source<'static>) -> Option<RemoteKey> {
        let state = &mut *self.office.0.borrow_mut();
        let key = state.has_rdma.then_some(RemoteKey([state.exposures.len() as u64; 4]))?;
        state.exposures.push(bytes.to_vec());
        Some(key)
    }

    fn release(&mut self, _: Peer, _: RemoteKey) {}

    fn withdraw(&mut self, _: Peer, _: RemoteKey) {}

    fn read(
        &mut self,
        _: Peer,
        key: RemoteKey,
        into: Sink<'static>,
        id: ReadId,
    ) -> Result<(), Declined> {
        let exposed = self.office.0.borrow().exposures.get(key.0[0] as usize).cloned();
        let bytes = exposed.unwrap_or_default();
        into.fill_from(bytes[..].into());
        self.report(Event::Read { id, whole: bytes.len() >= into.len() })
    }

    fn cancel_read(&mut self, _: Peer, read: ReadId) {
        self.retract(|event| matches!(event, Event::Read { id, .. } if *id == read));
    }

    fn open_window(&mut self, _: Sink<'static>) -> Option<Opening> {
        self.office.0.borrow().has_rdma.then_some(Opening(0))
    }

    fn window_key(&mut self, _: Opening) -> Option<RemoteKey> {
        Some(KEY)
    }

    fn access(
        &mut self,
        _: Peer,
        key: RemoteKey,
        _: u64,
        access: Access,
        id: AccessId,
    ) -> Result<(), Declined> {
        std::hint::black_box(access.bytes().to_vec());
        self.report(Event::Access { id, whole: key == KEY })
    }

    fn cancel_access(&mut self, _: Peer, access: AccessId) {
        self.retract(|event| matches!(event, Event::Access { id, .. } if *id == access));
    }
}
