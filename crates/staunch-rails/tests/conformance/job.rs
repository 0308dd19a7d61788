//! A job whose rails are all driven by the test's one thread.

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use staunch_core::Peer;
use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{AccessId, Declined, Event, Header, ReadId, RemoteKey, Urgency};
use staunch_rails::Driven;

use crate::Fixture;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Long enough that every rail which reads at all reads it.
pub const LARGE: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub peer: Peer,
    pub number: u64,
    pub payload: Vec<u8>,
}

/// A rail, and what it has reported.
pub struct End<R> {
    pub rail: R,
    pub frames: VecDeque<Frame>,
    pub reads: Vec<(ReadId, bool)>,
    pub accesses: Vec<(AccessId, bool)>,
    pub breaks: Vec<Peer>,
}

impl<R: Driven> End<R> {
    pub fn try_send(&mut self, to: Peer, number: u64, payload: &[u8]) -> bool {
        self.rail.send(to, header(number), payload.into(), Urgency::Normal).is_ok()
    }

    /// Records one event, from `drain` if a peer is named, and says whether there was one.
    pub fn take_event(&mut self, draining: Option<Peer>) -> bool {
        let event = match draining {
            Some(peer) => self.rail.drain(peer),
            None => self.rail.poll(),
        };
        match event {
            Some(Event::Frame { peer, header: found, payload }) => {
                assert_eq!(found, header(found.0[0]));
                self.frames.push_back(Frame {
                    peer,
                    number: found.0[0],
                    payload: payload.to_vec(),
                });
            }
            Some(Event::Read { id, whole }) => self.reads.push((id, whole)),
            Some(Event::Access { id, whole }) => self.accesses.push((id, whole)),
            Some(Event::Broken { peer }) => self.breaks.push(peer),
            None => return false,
        }
        true
    }

    pub fn poll_all(&mut self) {
        while self.take_event(None) {}
    }

    /// What a keeper does when it wakes.
    pub fn turn(&mut self) {
        self.rail.service();
        self.poll_all();
    }

    /// Whether a keeper would wake now.
    pub fn is_roused(&self) -> bool {
        self.is_readable() || self.rail.next_service() == Some(Duration::ZERO)
    }

    pub fn is_readable(&self) -> bool {
        // SAFETY: the rail keeps its descriptors open.
        let borrow = |descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) };
        let all = self.rail.descriptors().into_iter();
        let mut all: Vec<_> =
            all.map(|fd| PollFd::from_borrowed_fd(borrow(fd), PollFlags::IN)).collect();
        poll(&mut all, Some(&Timespec::default())).unwrap() > 0
    }

    pub fn counter(&self, name: &str) -> u64 {
        let mut found = None;
        self.rail.counters(&mut |other, value| found = found.or((other == name).then_some(value)));
        found.unwrap_or_else(|| panic!("no counter is called {name}"))
    }

    pub fn numbers(&self) -> Vec<u64> {
        self.frames.iter().map(|frame| frame.number).collect()
    }
}

pub struct Job<R> {
    pub ends: Vec<End<R>>,
}

/// A job in which nothing has been sent.
pub fn fresh<F: Fixture>(count: u32) -> Job<F::Rail> {
    Job::of(F::endpoints(count))
}

/// A job in which peer 0 has exchanged a frame with each of the others.
pub fn connected<F: Fixture>(count: u32) -> Job<F::Rail> {
    let mut job = fresh::<F>(count);
    (1..count).for_each(|peer| job.greet(0, peer));
    job
}

impl<R: Driven> Job<R> {
    pub fn of(rails: Vec<R>) -> Self {
        let end = |rail| {
            let (frames, reads, accesses, breaks) = Default::default();
            End { rail, frames, reads, accesses, breaks }
        };
        Self { ends: rails.into_iter().map(end).collect() }
    }

    /// Gives every end a turn until `done`.
    #[track_caller]
    pub fn run_until(&mut self, mut done: impl FnMut(&mut Self) -> bool) {
        until(|| {
            done(self) || {
                self.ends.iter_mut().for_each(End::turn);
                false
            }
        });
    }

    #[track_caller]
    pub fn send(&mut self, from: Peer, to: Peer, number: u64, payload: &[u8]) {
        self.run_until(|job| job[from].try_send(to, number, payload));
    }

    #[track_caller]
    pub fn receive(&mut self, at: Peer) -> Frame {
        self.run_until(|job| !job[at].frames.is_empty());
        self[at].frames.pop_front().unwrap()
    }

    /// Sends a frame there and back. Earlier frames between the two have then been recorded.
    #[track_caller]
    pub fn greet(&mut self, one: Peer, other: Peer) {
        for (from, to) in [(one, other), (other, one)] {
            // One that is given up after a break may arrive all the same, though before the next.
            let mut greetings = Vec::new();
            until(|| {
                let number = fastrand::u64(1 << 32..);
                let greeting = Frame { peer: from, number, payload: Vec::new() };
                self.send(from, to, number, &[]);
                let breaks = self[from].breaks.len();
                let arrived = |job: &Self| job[to].frames.contains(&greeting);
                self.run_until(|job| arrived(job) || job[from].breaks.len() > breaks);
                greetings.push(greeting.clone());
                arrived(self)
            });
            self[to].frames.retain(|frame| !greetings.contains(frame));
        }
    }

    #[track_caller]
    pub fn expose(&mut self, owner: Peer, reader: Peer, bytes: Source<'static>) -> RemoteKey {
        self[owner].rail.expose(reader, bytes).expect("a large buffer is worth exposing")
    }

    /// Whether the read was whole.
    #[track_caller]
    pub fn await_read(&mut self, reader: Peer, id: ReadId) -> bool {
        let position = |job: &Self| job[reader].reads.iter().position(|&(other, _)| other == id);
        self.run_until(|job| position(job).is_some());
        let index = position(self).unwrap();
        self[reader].reads.remove(index).1
    }

    /// Reads to the end, and says whether the read was whole.
    #[track_caller]
    pub fn read(
        &mut self,
        reader: Peer,
        owner: Peer,
        key: RemoteKey,
        into: Sink<'static>,
    ) -> Result<bool, Declined> {
        let id = ReadId(fastrand::u64(1 << 32..));
        self[reader].rail.read(owner, key, into, id)?;
        Ok(self.await_read(reader, id))
    }
}

impl<R> std::ops::Index<Peer> for Job<R> {
    type Output = End<R>;

    fn index(&self, peer: Peer) -> &End<R> {
        &self.ends[peer as usize]
    }
}

impl<R> std::ops::IndexMut<Peer> for Job<R> {
    fn index_mut(&mut self, peer: Peer) -> &mut End<R> {
        &mut self.ends[peer as usize]
    }
}

#[track_caller]
pub fn until(mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < PATIENCE, "the condition never held");
        std::thread::yield_now();
    }
}

pub fn header(number: u64) -> Header {
    Header([number, !number])
}

pub fn pattern(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Memory that a rail may touch at any time. It is never freed, so a failing test harms no other.
pub fn memory(contents: Vec<u8>) -> Sink<'static> {
    contents.leak().into()
}

pub fn holds(memory: Sink<'_>, expected: &[u8]) -> bool {
    memory.as_source().to_vec() == expected
}
