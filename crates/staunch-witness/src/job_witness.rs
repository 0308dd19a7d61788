//! The witness of every rank of a job: `staunch run`.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, EventData, EventFlags};
use staunch_core::Peer;
use staunch_rails::Cause;

use crate::READS_PER_TURN;
use crate::case::Case;
use crate::link::{Arrival, Bequest, Kind, Link};
use crate::message::{Answer, Message};

struct Rank {
    link: Option<Link>,
    case: Case<()>,
}

/// Answers a job's ranks about each other. Its descriptor is readable when [`Self::attend`] has work.
pub struct JobWitness {
    /// Each event's key is its rank.
    events: OwnedFd,
    ranks: Vec<Rank>,
}

impl JobWitness {
    /// One with no ranks yet.
    pub fn new() -> io::Result<Self> {
        Ok(Self { events: epoll::create(epoll::CreateFlags::CLOEXEC)?, ranks: Vec::new() })
    }

    /// Makes the link of the next rank.
    pub fn add(&mut self) -> io::Result<Bequest> {
        let (link, bequest) = Link::pair(Kind::Job)?;
        let key = EventData::new_u64(self.ranks.len() as u64);
        epoll::add(&self.events, &link, key, EventFlags::IN)?;
        self.ranks.push(Rank { link: Some(link), case: Case::default() });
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
        self.ranks[rank as usize].case.subject.as_ref()?.cause()
    }

    fn attend_to(&mut self, rank: Peer) {
        for _ in 0..READS_PER_TURN {
            let Rank { link, case } = &mut self.ranks[rank as usize];
            match link.as_ref().map_or(Arrival::Nothing, Link::receive) {
                Arrival::Registration { slot, files, .. } => {
                    case.open(rank, slot, &mut files.into_iter());
                    let (key, once) = (EventData::new_u64(rank.into()), EventFlags::ONESHOT);
                    // Should this fail, the death is still found at the next inquiry.
                    let watch = |it| epoll::add(&self.events, it, key, EventFlags::IN | once);
                    _ = case.subject.as_ref().map(watch);
                }
                Arrival::Message(Message::Question(subject, question)) => {
                    let case = self.ranks.get_mut(subject as usize).map(|it| &mut it.case);
                    if let Some(answer) = case.and_then(|case| case.hear(rank, (), question)) {
                        self.tell(rank, subject, answer);
                    }
                }
                Arrival::Message(_) | Arrival::Garbage => {}
                Arrival::Closed => *link = None,
                Arrival::Nothing => break,
            }
        }
        if let Some(verdict) = self.ranks[rank as usize].case.review() {
            for &subscriber in self.ranks[rank as usize].case.subscribers.keys() {
                self.tell(subscriber, rank, Answer::Testimony(verdict));
            }
        }
    }

    fn tell(&self, asker: Peer, subject: Peer, answer: Answer) {
        if let Some(link) = &self.ranks[asker as usize].link {
            link.send(Message::Answer(subject, answer));
        }
    }
}

impl AsFd for JobWitness {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }
}
