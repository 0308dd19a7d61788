//! One process's side of every protocol. Each file here handles one kind of event.

mod account;
mod agree;
mod arrive;
mod batch;
mod collective;
mod communicator;
mod completion;
mod config;
mod counters;
mod creation;
mod death;
mod directory;
mod disconnect;
mod dispatch;
mod finalize;
mod forecast;
mod front;
mod growth;
mod influx;
mod late_copy;
mod link;
mod liveness;
mod muster;
mod notice;
mod outlook;
mod parking;
mod piggyback;
mod plan;
mod policy;
mod rebuild;
mod receive;
mod recover;
mod reduction;
mod relay;
mod request;
mod retirement;
mod revoke;
mod routing;
mod run;
mod scattered;
mod send;
mod sentence;
mod shortcut;
mod spare;
mod spawn;
mod sprint;
mod staging;
mod stored;
mod stream;
mod table;
#[cfg(test)]
mod tests;
mod toll;
mod uniform;
mod weather;
mod window;

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;

pub use collective::Series;
pub use communicator::CommId;
pub use config::Config;
pub use counters::{Census, Counters};
pub use forecast::Notify;
pub use liveness::Witnesses;
pub use notice::{Notice, Trace};
pub use outlook::Outlook;
pub use piggyback::Piggyback;
pub use plan::Description;
pub use policy::{ErrorRange, MessageMode, Policy, Uniform};
pub use rebuild::Supply;
pub use receive::MessageId;
pub use reduction::{Combine, Operation, UserReduction};
pub use send::SendMode;
pub use spare::Role;
pub use spawn::{SpawnFailure, SpawnStep, Spawning};
pub use table::RequestId;
use weather::Weather;
pub use weather::{Condition, PeerState};
pub use window::{Founding, Synchronising};

use self::dispatch::Taken;
use crate::matching::{Posted, Unexpected};
use crate::membership::{Effect, RankSet, View};
use crate::rail::Rail;
use crate::tuning::EVENTS_PER_CALL;
use crate::wire::Context;
use crate::{Evidence, Group, Peer};
use communicator::Comm;
use growth::Growth;
use link::Link;
use liveness::Liveness;
use run::Run;
use sentence::Sentences;
use stored::{Arrival, Scratch};
use toll::Tolls;

/// The engine does nothing by itself: its owner calls [`Engine::progress`] until a request is done.
///
/// Callers check their arguments first. A rank is below the size of the communicator's
/// [`peers`](Engine::peers), a tag is at most [`MAX_TAG`](crate::MAX_TAG), and a handle is not used
/// after it was freed or taken. A buffer stays valid until its request is done.
pub struct Engine<R> {
    rail: R,
    config: Config,
    counters: Counters,

    /// Absent for a peer that is dead or not yet in use.
    links: Vec<Option<Box<Link>>>,
    /// Peers that have a link.
    linked: Vec<Peer>,
    /// Those of them whose frames can be lost.
    lossy_peers: Vec<Peer>,
    /// How many parcels the frame in hand came in.
    parcel_depth: u8,
    /// The turn in hand is taken for the start of a send.
    is_starting_send: bool,
    awaits_several: bool,
    weather: Weather,
    /// Peers whose links have something to send.
    busy: Vec<Peer>,
    /// Where offers are put together, so that they cost no allocation.
    frame_buffer: Vec<u8>,
    /// The same for what agreements ask of the engine.
    effect_buffer: Vec<Effect>,

    requests: table::Table,
    directory: directory::Directory,
    setbacks: u64,
    /// A collective or an agreement may wait for a member that has not been asked if it has left.
    has_new_waits: bool,
    announced: VecDeque<RequestId>,
    posted: Posted<RequestId>,
    unexpected: Unexpected<Arrival>,
    claimed: Slab<receive::Claimed>,

    comms: Slab<Comm>,
    contexts: FxHashMap<Context, CommId>,
    next_serial: u64,
    /// Creations under way. Only while there are any can an unknown context be a future one.
    creations: usize,
    parking: parking::Parking,
    /// Those that failed here, and may have succeeded elsewhere.
    failed_creations: FxHashSet<creation::Origin>,
    notices: VecDeque<Notice>,

    role: Role,
    rebuilds: Vec<rebuild::Rebuild>,
    /// The spares of `config` that are known never to be free again.
    taken_spares: RankSet,
    claims: spare::Claims,
    muster: Option<muster::Muster>,

    runs: Slab<Run>,
    ready_runs: VecDeque<usize>,
    user_reductions: VecDeque<usize>,
    spare_scratch: Scratch,
    /// Where staged spans are sorted, so that they cost no allocation.
    span_buffer: Vec<Range<usize>>,

    windows: window::Windows,

    /// The whole job, by peer.
    job: View,
    /// Deaths that were heard of, and are acted on before the current call returns.
    reported_deaths: Vec<(Peer, Evidence)>,
    growth: Growth,
    tolls: Tolls,
    sentences: Sentences,
    liveness: Liveness,
    is_excluded: bool,
    leaving: bool,
    /// Every living process is known to have entered finalize.
    has_parted: bool,
}

impl<R: Rail> Engine<R> {
    /// An engine with the predefined communicators.
    pub fn new(config: Config, rail: R) -> Self {
        let (me, size) = (config.me, config.size);
        let (role, world) = match config.world.contains(&me) {
            true => (Role::Original, config.world.clone()),
            false => (Role::Spare, me..me + 1),
        };
        let mut engine = Self {
            liveness: Liveness::new(&config),
            rail,
            config,
            counters: Counters::default(),
            links: (0..size).map(|_| None).collect(),
            linked: Vec::new(),
            lossy_peers: Vec::new(),
            parcel_depth: 0,
            is_starting_send: false,
            awaits_several: false,
            weather: Weather::default(),
            busy: Vec::new(),
            frame_buffer: Vec::new(),
            effect_buffer: Vec::new(),
            requests: table::Table::default(),
            directory: directory::Directory::default(),
            setbacks: 0,
            has_new_waits: false,
            announced: VecDeque::new(),
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            claimed: Slab::new(),
            comms: Slab::new(),
            contexts: FxHashMap::default(),
            next_serial: Context::FIRST_FREE_SERIAL,
            creations: 0,
            parking: parking::Parking::default(),
            failed_creations: FxHashSet::default(),
            notices: VecDeque::new(),
            role,
            rebuilds: Vec::new(),
            taken_spares: RankSet::default(),
            claims: spare::Claims::default(),
            muster: None,
            runs: Slab::new(),
            ready_runs: VecDeque::new(),
            user_reductions: VecDeque::new(),
            spare_scratch: Scratch::default(),
            span_buffer: Vec::new(),
            windows: window::Windows::default(),
            job: View::new(me, size),
            reported_deaths: Vec::new(),
            growth: Growth::default(),
            tolls: Tolls::default(),
            sentences: Sentences::default(),
            is_excluded: false,
            leaving: false,
            has_parted: false,
        };
        let cohort = engine.cohort();
        if cohort.start > 0 {
            engine.arrive_late();
        }
        engine.add_comm(
            Context::WORLD.of_cohort(cohort.start),
            Group::consecutive(world.start, world.len() as u32).into(),
        );
        engine.add_comm(Context::SELF, Group::consecutive(me, 1).into());
        let members = Group::consecutive(cohort.start, cohort.len() as u32);
        engine.add_comm(Context::JOB.of_cohort(cohort.start), members.into());
        engine.open_muster();
        engine
    }

    /// Takes in at most one event and does a bounded amount of waiting work. `false` means that
    /// nothing more can happen until the rail has news or room.
    #[inline(always)]
    pub fn progress(&mut self) -> bool {
        let had_chores = self.has_chores();
        let took_event = match self.take_event() {
            // An acknowledgement that this made due can wait a turn, and so follow a prompt reply.
            Some(Taken::Landed { .. } | Taken::LongMessage) if !had_chores => return true,
            Some(_) => true,
            None => {
                self.use_idle_turn();
                false
            }
        };
        if self.has_chores() { self.do_chores() | took_event } else { took_event }
    }

    /// Takes in the short messages that have come, up to `most`, for a caller that waits for many.
    /// Gives how many there were.
    #[inline(never)]
    pub fn take_short_messages(&mut self, most: usize) -> usize {
        let mut taken = 0;
        while taken < most
            && let Some(Taken::Landed { peer, is_short: true }) = self.take_event()
        {
            taken += 1 + self.land_more(peer, most - taken - 1);
        }
        if self.has_chores() {
            self.do_chores();
        }
        taken
    }

    #[inline(always)]
    fn has_chores(&self) -> bool {
        !(self.busy.is_empty() & self.ready_runs.is_empty() & self.reported_deaths.is_empty())
    }

    /// Makes progress until there is none, or enough for one call. Says whether there was any.
    pub fn catch_up(&mut self) -> bool {
        (0..EVENTS_PER_CALL).take_while(|_| self.progress()).count() > 0
    }

    #[inline(never)]
    fn do_chores(&mut self) -> bool {
        self.flush_links() | self.advance_runs() | self.settle_deaths()
    }

    /// Whether frames wait for room, so that turns are worth taking even if nothing arrives.
    pub fn has_backlog(&self) -> bool {
        !self.busy.is_empty()
    }

    /// Whether frames that are not the program's messages have yet to be handed to the rail.
    pub fn owes_frames(&self) -> bool {
        let links = self.busy.iter().filter_map(|&peer| self.links[peer as usize].as_ref());
        links.flat_map(|link| &link.backlog).any(|it| matches!(it, link::Outgoing::Control { .. }))
    }

    /// The rail.
    pub fn rail(&self) -> &R {
        &self.rail
    }

    /// The rail, for its upkeep. Its frames and transfers belong to the engine.
    pub fn rail_mut(&mut self) -> &mut R {
        &mut self.rail
    }
}
