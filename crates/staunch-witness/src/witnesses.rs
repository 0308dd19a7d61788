//! A rank's dealings with its own witness and those of its peers.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use staunch_core::{Peer, RankSet};
use staunch_pmi::OnDeath;
use staunch_rails::{Directory, Host, Secret, Testimony};

use crate::guards::{self, Guards};
use crate::link::{Arrival, Kind, Link};
use crate::message::{Answer, Message, Question, Stage};
use crate::{READS_PER_TURN, SWEEP, say_last};

/// The wait before a question is first repeated. Each repetition doubles it, up to the longest.
const FIRST_RETRY: Duration = Duration::from_millis(20);
const LONGEST_RETRY: Duration = Duration::from_secs(2);

/// How long a rank waits for another process to end the job before it does so itself.
const DEFERENCE: Duration = Duration::from_secs(3);

/// What [`Witnesses::open`] needs.
pub struct WitnessesConfig {
    /// This rank.
    pub me: Peer,
    /// The number of ranks in the job.
    pub size: u32,
    /// The ranks on this host.
    pub host: Arc<Host>,
    /// The way to this rank's own witness, if it has one.
    pub link: Option<Link>,
    /// What a datagram must prove that it knows.
    pub secret: Secret,
    /// `STAUNCH_DEADLINE`.
    pub deadline: Option<Duration>,
    /// `STAUNCH_INTERFACE`.
    pub interfaces: Option<String>,
    /// Finds what [`Witnesses::guard_address`] gave another rank.
    pub directory: Directory,
}

/// A question that is repeated until it is answered.
struct Pending {
    question: Question,
    due: Instant,
    pause: Duration,
}

/// Asks whoever can see a peer what has become of it. Nothing blocks, except a directory look-up.
pub struct Witnesses {
    me: Peer,
    host: Arc<Host>,
    link: Option<Link>,
    /// Only where some peer is out of sight of both this rank and its launcher.
    guards: Option<Guards>,
    guard_address: Option<Vec<u8>>,
    subscribed: RankSet,
    /// Peers that are known to have ended, of which nothing more is asked or told.
    ended: RankSet,
    pending: FxHashMap<Peer, Pending>,
    news: VecDeque<(Peer, Testimony)>,
    is_rung: bool,
}

impl Witnesses {
    /// Registers this rank with its witness, if it has one.
    pub fn open(config: WitnessesConfig) -> io::Result<Self> {
        let WitnessesConfig { me, size, host, link, secret, .. } = config;
        host.set_deadline(config.deadline);
        let kind = link.as_ref().map(|link| link.kind);
        let needs_guards = host.local_count() < size && kind != Some(Kind::Job);
        let is_guarded = needs_guards && kind == Some(Kind::Rank);
        let bound = is_guarded.then(|| guards::bind(config.interfaces.as_deref()));
        let (sockets, guard_address) = bound.transpose()?.unzip();

        if let Some(link) = &link {
            let (board, slot) = host.place();
            let mut files = vec![board];
            files.extend(sockets.iter().flatten().map(AsFd::as_fd));
            link.register(slot, &secret, &files)?;
        }
        Ok(Self {
            me,
            host,
            link,
            guards: needs_guards.then(|| Guards::new(secret, me, config.directory)).transpose()?,
            guard_address,
            subscribed: RankSet::default(),
            ended: RankSet::default(),
            pending: FxHashMap::default(),
            news: VecDeque::new(),
            is_rung: false,
        })
    }

    /// What to publish for other ranks' directories, if this rank has a guard that they may need.
    pub fn guard_address(&self) -> Option<Vec<u8>> {
        self.guard_address.clone()
    }

    /// Tells this rank's witness that start-up is complete, and what a death does from now on.
    pub fn record_started(&self, policy: OnDeath) {
        self.pulse();
        self.link.iter().for_each(|link| link.send(Message::Reached(Stage::Running(policy))));
    }

    /// Tells it of [`Host::leave`], so that subscribers need not wait for the process to exit.
    pub fn record_left(&self) {
        self.link.iter().for_each(|link| link.send(Message::Reached(Stage::Left)));
    }

    /// Shows that this rank runs. Call it at least sixteen times in a deadline.
    pub fn pulse(&self) {
        self.host.pulse();
    }

    /// See [`Host::dismiss`].
    pub fn dismiss(&self, peer: Peer) {
        self.host.dismiss(peer);
    }

    /// See [`Host::has_pulse`].
    pub fn has_pulse(&self, peer: Peer, within: Duration) -> bool {
        self.host.has_pulse(peer, within)
    }

    /// Leaves `count` for whoever proves this rank's death, from the moment that this returns.
    pub fn record_vote(&self, count: u32) {
        self.host.record_vote(count);
    }

    /// Notes that the job has given this rank up, so that it will exit without finalizing.
    pub fn record_excluded(&self) {
        self.host.record_excluded();
    }

    /// Asks to be told as soon as `peer` ends. The host tells of local peers anyway.
    pub fn subscribe(&mut self, peer: Peer) {
        if !self.host.is_local(peer) && !self.subscribed.contains(peer) {
            self.subscribed.insert(peer);
            self.insist(peer, Question::Subscribe);
        }
    }

    /// Asks once about a silent peer. If it is `overdue` and has no pulse, it is killed.
    pub fn inquire(&mut self, peer: Peer, overdue: bool) {
        if peer == self.me || self.ended.contains(peer) {
            return;
        }
        let testimony = match self.host.subject(peer) {
            Some(subject) => subject.examine(overdue),
            None if self.host.is_local(peer) && self.host.has_exited(peer) => {
                self.host.audit();
                self.host.testimony(peer)
            }
            None => {
                self.ask(peer, Question::Inquire { overdue });
                None
            }
        };
        if let Some(testimony) = testimony {
            self.learn(peer, testimony);
        }
    }

    /// Ends `peer`, even if it is stopped, and goes on asking until it is known to be dead. If that
    /// is this rank, it does not return.
    pub fn kill(&mut self, peer: Peer, code: i32, by: Peer) {
        if peer == self.me {
            self.host.kill_self(Some((code, by)));
        }
        match self.host.subject(peer) {
            Some(subject) => subject.kill(code, by),
            None if self.host.has_exited(peer) => {}
            None => {
                self.subscribed.insert(peer);
                self.insist(peer, Question::Kill { code, by });
            }
        }
    }

    /// Stops asking about a peer that is known to be dead. A subscription stays, and its news is
    /// acknowledged and dropped.
    pub fn forget(&mut self, peer: Peer) {
        self.pending.remove(&peer);
        self.ended.insert(peer);
        // It fills a gap, which keeps the set small.
        self.subscribed.insert(peer);
    }

    /// What is readable when a witness has answered. They never change.
    pub fn descriptors(&self) -> Vec<RawFd> {
        let link = self.link.iter().map(|link| link.as_fd().as_raw_fd());
        link.chain(self.guards.iter().flat_map(Guards::descriptors)).collect()
    }

    /// The next thing that a witness has said. A peer's end is given once. This also repeats the
    /// questions that are due, and kills this process if its own witness has gone.
    pub fn next_testimony(&mut self) -> Option<(Peer, Testimony)> {
        if self.news.is_empty() {
            self.listen();
            self.retry();
        }
        self.news.pop_front()
    }

    /// Whether the launcher has said, since the last call, that the roster has news.
    pub fn take_ring(&mut self) -> bool {
        std::mem::take(&mut self.is_rung)
    }

    /// How soon [`Self::next_testimony`] must run even if no descriptor is readable.
    pub fn next_service(&self) -> Option<Duration> {
        if !self.news.is_empty() {
            return Some(Duration::ZERO);
        }
        let due = self.pending.values().map(|pending| pending.due).min()?;
        Some(due.saturating_duration_since(Instant::now()))
    }

    /// Comes before the abort with which this rank ends the job for the death of `victim`, under a
    /// launcher that would not say why. Where another process is about to, it leaves that one time.
    pub fn explain_fatal_death(&self, victim: Peer) {
        let defers = self.host.is_witnessed(victim) || !self.host.claim_last_word();
        std::thread::sleep(if defers { DEFERENCE } else { SWEEP });
        say_last(format_args!("rank {victim} has died, so rank {} ends the job", self.me));
    }

    /// False if there is no one to ask.
    fn ask(&mut self, peer: Peer, question: Question) -> bool {
        match (&self.link, &mut self.guards) {
            (Some(link), _) if link.kind == Kind::Job => {
                link.send(Message::Question(peer, question));
                true
            }
            (_, Some(guards)) => guards.ask(peer, question),
            _ => false,
        }
    }

    fn insist(&mut self, peer: Peer, question: Question) {
        let is_asked = self.pending.get(&peer).is_some_and(|it| it.question != Question::Subscribe);
        if !is_asked && !self.ended.contains(peer) && self.ask(peer, question) {
            let due = Instant::now() + FIRST_RETRY;
            self.pending.insert(peer, Pending { question, due, pause: FIRST_RETRY });
            // The keeper may be in a longer sleep.
            self.host.ring_own_keeper();
        }
    }

    fn retry(&mut self) {
        let now = Instant::now();
        let mut due = Vec::new();
        for (&peer, pending) in self.pending.iter_mut().filter(|(_, it)| it.due <= now) {
            pending.pause = (pending.pause * 2).min(LONGEST_RETRY);
            pending.due = now + pending.pause;
            due.push((peer, pending.question));
        }
        due.into_iter().for_each(|(peer, question)| _ = self.ask(peer, question));
    }

    fn listen(&mut self) {
        let mut answers = self.guards.as_mut().map(Guards::receive).unwrap_or_default();
        for _ in 0..READS_PER_TURN {
            match self.link.as_ref().map_or(Arrival::Nothing, Link::receive) {
                Arrival::Message(Message::Answer(peer, answer)) => answers.push((peer, answer)),
                Arrival::Message(Message::Ring) => self.is_rung = true,
                // Whoever would have ended this process, or reported its end, has been killed.
                Arrival::Closed => self.host.kill_self(None),
                Arrival::Nothing => break,
                _ => {}
            }
        }
        for (peer, answer) in answers {
            match answer {
                Answer::Testimony(testimony) => {
                    if testimony != Testimony::Held {
                        self.ask(peer, Question::Acknowledge);
                    }
                    self.learn(peer, testimony);
                }
                Answer::Subscribed => {
                    if self.pending.get(&peer).is_some_and(|it| it.question == Question::Subscribe)
                    {
                        self.pending.remove(&peer);
                    }
                }
            }
        }
    }

    fn learn(&mut self, peer: Peer, testimony: Testimony) {
        if !self.ended.contains(peer) {
            self.news.push_back((peer, testimony));
        }
        if testimony != Testimony::Held {
            self.forget(peer);
        }
    }
}
