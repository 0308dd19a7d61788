//! The witness of one rank: `staunch guard`.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::process::Pid;
use staunch_core::Peer;
use staunch_pmi::OnDeath;
use staunch_rails::{Cause, Subject, Testimony};

use crate::READS_PER_TURN;
use crate::case::Case;
use crate::link::{Arrival, Bequest, Kind, Link};
use crate::message::{Answer, Message, Question, Stage};
use crate::seal::Seal;

/// How long the news of a death is offered if no one acknowledges it.
const STAY_AFTER_DEATH: Duration = Duration::from_secs(3);
/// The same once one has, in case that rank dies before it has passed the news on.
const STAY_AFTER_ACKNOWLEDGEMENT: Duration = Duration::from_millis(250);
/// The same after finalize, when most subscribers have left too and never will.
const STAY_AFTER_FINALIZE: Duration = Duration::from_millis(40);
/// The wait before the news is first repeated. Each repetition doubles it.
const FIRST_REPEAT: Duration = Duration::from_millis(10);

/// The socket on which an asker was heard, and its address.
type Route = (usize, SocketAddr);

/// The time for which the rank's end is being made known.
struct Vigil {
    until: Instant,
    repeat_at: Instant,
    pause: Duration,
}

/// Answers for one rank, to the ranks on other hosts.
pub struct RankWitness {
    rank: Peer,
    link: Option<Link>,
    stage: Stage,
    pid: Option<Pid>,
    case: Case<Route>,
    /// Only in a job on several hosts.
    sockets: Vec<UdpSocket>,
    seal: Option<Seal>,
    vigil: Option<Vigil>,
    is_acknowledged: bool,
}

impl RankWitness {
    /// The witness of `rank`, and the link to leave to its process.
    pub fn new(rank: Peer) -> io::Result<(Self, Bequest)> {
        let (link, bequest) = Link::pair(Kind::Rank)?;
        let witness = Self {
            rank,
            link: Some(link),
            stage: Stage::Silent,
            pid: None,
            case: Case::default(),
            sockets: Vec::new(),
            seal: None,
            vigil: None,
            is_acknowledged: false,
        };
        Ok((witness, bequest))
    }

    /// What is readable when [`Self::attend`] has work, which it also has after SIGCHLD. It
    /// changes with each call of that.
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let subject = self.case.subject.iter().filter(|_| self.case.verdict.is_none());
        let subject = subject.filter_map(Subject::descriptor);
        let sockets = self.sockets.iter().map(AsFd::as_fd);
        self.link.iter().map(AsFd::as_fd).chain(subject).chain(sockets)
    }

    /// How soon [`Self::attend`] must run regardless. The guard may leave once this is `None`.
    pub fn next_service(&self) -> Option<Duration> {
        let Vigil { until, repeat_at, .. } = self.vigil.as_ref()?;
        Some(until.min(repeat_at).saturating_duration_since(Instant::now()))
    }

    /// How far the rank has got.
    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// The rank's process, once it has registered.
    pub fn pid(&self) -> Option<Pid> {
        self.pid
    }

    /// Whether it has registered, and neither finalized nor gone.
    pub fn is_running(&self) -> bool {
        self.case.subject.is_some() && self.case.verdict.is_none()
    }

    /// What lay behind its death, if Staunch had a hand in it.
    pub fn cause(&self) -> Option<Cause> {
        self.case.subject.as_ref()?.cause()
    }

    /// Whether another rank is known to have outlived it. That is never so for a job's last rank.
    pub fn has_survivor(&self) -> bool {
        self.is_acknowledged || self.case.subject.as_ref().is_some_and(Subject::has_survivor)
    }

    /// Hears the rank, answers others and spreads the news of its end, without waiting.
    pub fn attend(&mut self) {
        self.hear_rank();
        if let Some(verdict) = self.case.review() {
            // What it said before it went is in the socket by now.
            self.hear_rank();
            self.begin_vigil(verdict);
        }
        for socket in 0..self.sockets.len() {
            self.answer(socket);
        }
        self.keep_vigil();
    }

    fn hear_rank(&mut self) {
        for _ in 0..READS_PER_TURN {
            match self.link.as_ref().map_or(Arrival::Nothing, Link::receive) {
                Arrival::Registration { slot, pid, secret, files } => {
                    let mut files = files.into_iter();
                    self.case.open(self.rank, slot, pid, &mut files);
                    self.pid = self.case.subject.as_ref().and_then(Subject::pid);
                    self.sockets = files.map(UdpSocket::from).collect();
                    self.seal = Some(Seal::for_guard(secret, self.rank));
                    (self.vigil, self.is_acknowledged) = (None, false);
                }
                Arrival::Message(Message::Reached(stage)) => {
                    if stage == Stage::Starting && self.stage == Stage::Left {
                        // A wrapper has started its next program, and the last one's exit is no death.
                        (self.case, self.pid, self.vigil) = (Case::default(), None, None);
                    }
                    self.stage = stage;
                }
                Arrival::Message(_) | Arrival::Seat { .. } | Arrival::Garbage => {}
                Arrival::Closed => self.link = None,
                Arrival::Nothing => break,
            }
        }
    }

    fn begin_vigil(&mut self, verdict: Testimony) {
        let stay = match (verdict, self.stage) {
            (Testimony::Finalized { .. }, _) => STAY_AFTER_FINALIZE,
            (_, Stage::Running(OnDeath::Continue)) => STAY_AFTER_DEATH,
            // The guard is about to end the job, and no one else need say why.
            _ => return,
        };
        if matches!(verdict, Testimony::Finalized { .. }) && self.stage != Stage::Starting {
            self.stage = Stage::Left;
        }
        let now = Instant::now();
        let vigil = Vigil { until: now + stay, repeat_at: now, pause: FIRST_REPEAT };
        self.vigil = (!self.sockets.is_empty()).then_some(vigil);
    }

    fn answer(&mut self, index: usize) {
        let (Some(seal), socket) = (&mut self.seal, &self.sockets[index]) else { return };
        for (asker, address, message) in seal.receive(socket) {
            let Message::Question(_, question) = message else { continue };
            self.is_acknowledged |= question == Question::Acknowledge;
            if let Some(answer) = self.case.hear(asker, (index, address), question) {
                seal.send(socket, address, asker, Message::Answer(self.rank, answer));
            }
        }
    }

    fn keep_vigil(&mut self) {
        let (Some(vigil), Some(verdict), Some(seal)) =
            (&mut self.vigil, self.case.verdict, &mut self.seal)
        else {
            return;
        };
        let now = Instant::now();
        if now >= vigil.repeat_at {
            let news = Message::Answer(self.rank, Answer::Testimony(verdict));
            for (&subscriber, routes) in &self.case.subscribers {
                for &(socket, address) in routes {
                    if let Some(socket) = self.sockets.get(socket) {
                        seal.send(socket, address, subscriber, news);
                    }
                }
            }
            vigil.repeat_at = now + vigil.pause;
            vigil.pause *= 2;
        }
        // Ranks pass on a death, so one that has heard is enough. Leaving is told to each.
        if self.is_acknowledged {
            vigil.until = vigil.until.min(now + STAY_AFTER_ACKNOWLEDGEMENT);
        }
        let is_known =
            matches!(verdict, Testimony::Finalized { .. }) && self.case.subscribers.is_empty();
        if is_known || now >= vigil.until {
            self.vigil = None;
        }
    }
}
