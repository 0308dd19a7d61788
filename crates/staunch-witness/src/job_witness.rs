//! The witness of every rank of a job, and the keeper of its register: `staunch run`.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::process::Pid;
use staunch_core::{Ending, Peer, Refusal, Register};
use staunch_rails::{Cause, Subject, Testimony};

use crate::READS_PER_TURN;
use crate::case::Case;
use crate::link::{Arrival, Bequest, Kind, Link};
use crate::message::{Answer, Message};
use crate::seats::Seats;

#[derive(Default)]
struct Rank {
    link: Option<Link>,
    case: Case<()>,
    /// A ring waits for room in the link.
    is_owed_ring: bool,
    has_exited: bool,
    is_released: bool,
}

/// Answers a job's ranks about each other. Its descriptor is readable when [`Self::attend`] has work.
pub struct JobWitness {
    /// Each event's key is its rank.
    events: OwnedFd,
    /// Each until it has both exited and been released.
    ranks: BTreeMap<Peer, Rank>,
    founders: u32,
    register: Register,
    seats: Seats,
}

impl JobWitness {
    /// For a job that starts with so many ranks.
    pub fn new(founders: u32) -> io::Result<Self> {
        Ok(Self {
            events: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            ranks: BTreeMap::new(),
            founders,
            register: Register::new(founders, founders),
            seats: Seats::default(),
        })
    }

    /// Makes a rank's link.
    pub fn add(&mut self, rank: Peer) -> io::Result<Bequest> {
        let (link, bequest) = Link::pair(Kind::Job)?;
        epoll::add(&self.events, &link, EventData::new_u64(rank.into()), EventFlags::IN)?;
        self.ranks.insert(rank, Rank { link: Some(link), ..Rank::default() });
        Ok(bequest)
    }

    /// Answers questions and reports deaths, without waiting.
    pub fn attend(&mut self) {
        let mut events = Vec::with_capacity(256);
        // After an interruption the descriptor is still readable.
        _ = epoll::wait(&self.events, spare_capacity(&mut events), Some(&Timespec::default()));
        events.iter().for_each(|event| self.attend_to(event.data.u64() as Peer));
    }

    /// What lay behind a rank's death, if Staunch had a hand in it.
    pub fn cause(&mut self, rank: Peer) -> Option<Cause> {
        self.attend_to(rank);
        self.ranks.get(&rank)?.case.subject.as_ref()?.cause()
    }

    /// The job's register. Call [`Self::publish`] after changing it.
    pub fn register(&mut self) -> &mut Register {
        &mut self.register
    }

    /// As [`Register::enrol`].
    pub fn enrol(&mut self, asker: Peer, count: u32) -> Result<Range<Peer>, Refusal> {
        if !self.register.has_grown() {
            self.place(0..self.founders);
        }
        self.register.enrol(asker, count)
    }

    /// As [`Register::admit`], unless some of the cohort has no seat.
    pub fn admit(&mut self, cohort: Range<Peer>) -> bool {
        let is_seated = self.place(cohort.clone());
        if is_seated {
            self.register.admit(cohort.start);
        }
        is_seated
    }

    /// Says whether all of them have registered.
    fn place(&mut self, ranks: Range<Peer>) -> bool {
        let mut all = true;
        for rank in ranks {
            self.attend_to(rank);
            self.seats.place(rank).into_iter().for_each(|place| self.register.place(rank, place));
            all &= self.ranks.get(&rank).is_some_and(|it| it.case.subject.is_some());
        }
        all
    }

    /// No process of this rank is left.
    pub fn exited(&mut self, rank: Peer) {
        self.attend_to(rank);
        self.register.end(rank, Ending::Died(None));
        self.ranks.entry(rank).and_modify(|it| (it.has_exited, it.link) = (true, None));
        self.discard(rank);
    }

    /// Rings those whose rosters have news. Gives the ended that all have now released.
    pub fn publish(&mut self) -> Vec<Peer> {
        if !self.register.has_grown() {
            return Vec::new();
        }
        self.register.take_rings().into_iter().for_each(|rank| self.ring(rank));
        let released = self.register.take_released();
        for &rank in &released {
            self.ranks.entry(rank).and_modify(|it| it.is_released = true);
            self.discard(rank);
        }
        released
    }

    fn ring(&mut self, rank: Peer) {
        let Some(Rank { link: Some(link), is_owed_ring, .. }) = self.ranks.get_mut(&rank) else {
            return;
        };
        let is_full = !link.try_send(Message::Ring);
        if std::mem::replace(is_owed_ring, is_full) != is_full {
            let room = if is_full { EventFlags::OUT } else { EventFlags::empty() };
            let key = EventData::new_u64(rank.into());
            _ = epoll::modify(&self.events, link, key, EventFlags::IN | room);
        }
    }

    fn discard(&mut self, rank: Peer) {
        if self.ranks.get(&rank).is_some_and(|it| it.has_exited && it.is_released) {
            self.ranks.remove(&rank);
            self.ranks.values_mut().for_each(|it| _ = it.case.subscribers.remove(&rank));
            self.seats.vacate(rank);
        }
    }

    fn attend_to(&mut self, rank: Peer) {
        for _ in 0..READS_PER_TURN {
            let Some(Rank { link, case, .. }) = self.ranks.get_mut(&rank) else { return };
            match link.as_ref().map_or(Arrival::Nothing, Link::receive) {
                Arrival::Registration { slot, pid, files, .. } => {
                    if case.subject.is_some() && rank < self.founders {
                        // A wrapper has started its next program, which is a job of its own.
                        self.start_again();
                    }
                    self.open_case(rank, slot, pid, files);
                }
                Arrival::Message(Message::Question(subject, question)) => {
                    let case = self.ranks.get_mut(&subject).map(|it| &mut it.case);
                    if let Some(answer) = case.and_then(|case| case.hear(rank, (), question)) {
                        self.tell(rank, subject, answer);
                    }
                }
                Arrival::Message(Message::AskSeat(key)) => self.seat(rank, key),
                Arrival::Message(_) | Arrival::Seat { .. } | Arrival::Garbage => {}
                Arrival::Closed => *link = None,
                Arrival::Nothing => break,
            }
        }
        let Some(Rank { case, is_owed_ring, .. }) = self.ranks.get_mut(&rank) else { return };
        let is_owed_ring = *is_owed_ring;
        if let Some(verdict) = case.review() {
            let watched = case.subject.as_ref().and_then(Subject::descriptor);
            _ = watched.map(|it| epoll::delete(&self.events, it));
            for &subscriber in self.ranks[&rank].case.subscribers.keys() {
                self.tell(subscriber, rank, Answer::Testimony(verdict));
            }
            let ending = match verdict {
                Testimony::Died { abort, .. } => Ending::Died(abort),
                _ => Ending::Left,
            };
            self.register.end(rank, ending);
        }
        if is_owed_ring {
            self.ring(rank);
        }
    }

    fn start_again(&mut self) {
        self.register = Register::new(self.founders, self.register.size());
        self.ranks.values_mut().for_each(|it| it.is_released = false);
        self.seats.forget_hosts();
    }

    fn open_case(&mut self, rank: Peer, slot: u32, pid: Pid, files: Vec<OwnedFd>) {
        files.first().inspect(|board| self.seats.note(rank, board, slot));
        let case = &mut self.ranks.entry(rank).or_default().case;
        case.open(rank, slot, pid, &mut files.into_iter());
        // Should this fail, the death is still found at the next inquiry.
        let watch =
            |it| epoll::add(&self.events, it, EventData::new_u64(rank.into()), EventFlags::IN);
        _ = case.subject.as_ref().and_then(Subject::descriptor).map(watch);
    }

    fn seat(&mut self, rank: Peer, key: u64) {
        let link = &mut self.ranks.entry(rank).or_default().link;
        match self.seats.assign(rank, key) {
            // With no answer it would wait for ever.
            Ok((slot, board)) => _ = link.take_if(|link| link.give_seat(slot, board).is_err()),
            Err(refusal) => link.iter().for_each(|link| link.send(Message::Seat(Err(refusal)))),
        }
    }

    fn tell(&self, asker: Peer, subject: Peer, answer: Answer) {
        if let Some(link) = self.ranks.get(&asker).and_then(|it| it.link.as_ref()) {
            link.send(Message::Answer(subject, answer));
        }
    }
}

impl AsFd for JobWitness {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }
}
