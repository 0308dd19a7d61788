//! Start-up: from the launcher's descriptor to a running engine.

mod complaints;
mod descriptors;
mod error;
mod host_map;
mod place;
mod runs;
mod terms;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use staunch_core::{Config, Hosts, Peer, Supply, Tuning};
use staunch_pmi::{Client, OnDeath};
use staunch_rails::{Directory, Host, Rails};
use staunch_witness::{Link, NoSeat, Witnesses, WitnessesConfig};

use self::complaints::Warnings;
pub use self::error::{RAISE_DESCRIPTOR_LIMIT, StartError};
use self::place::Place;
pub(crate) use self::terms::Terms;
use crate::growth::{self, Errand};
use crate::lock::{self, Lock};
use crate::settings::{self, Settings};
use crate::status::Desk;
use crate::timeline::recorder;
use crate::turn::State;
use crate::{Engine, Events, Level, Runtime, keeper, log, unwind};

/// The stems of the keys under which a rank publishes the addresses of its rails and of its guard.
const RAIL_ADDRESS: &str = "staunch.address";
const GUARD_ADDRESS: &str = "staunch.guard";

/// What the program chooses at start-up.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// What a death does. The same on every rank.
    pub level: Level,
    /// The program promises that no two of its threads call at once.
    pub serial: bool,
}

impl Runtime {
    /// Joins the job that the launcher describes, or with no launcher makes a job of one rank.
    /// In a spare it returns only if a rebuild takes the process.
    pub fn start(options: Options) -> Result<&'static Self, StartError> {
        static STARTED: AtomicBool = AtomicBool::new(false);
        if STARTED.swap(true, Ordering::Relaxed) {
            return Err(StartError::Repeated);
        }
        // Before this process has threads of ours.
        lock::allow_favour();
        let launcher = Client::from_env()?.map(Arc::new);
        Self::join(options, launcher.clone()).inspect_err(|_| {
            launcher.iter().for_each(|launcher| complaints::let_lower_ranks_speak(launcher));
        })
    }

    fn join(options: Options, launcher: Option<Arc<Client>>) -> Result<&'static Self, StartError> {
        let settings = Settings::read().map_err(|mut mistakes| mistakes.remove(0))?;
        descriptors::make_room(0)?;
        let link = launcher.as_ref().and_then(|_| Link::inherit());
        let start = Start::agree(options, settings, launcher)?;
        let (me, terms) = (start.place.me, &start.terms);
        // Whatever can fail comes before the last barrier, where no one takes that for a death.
        recorder::open(terms.job, me)?;
        let events = (options.level == Level::Interactive).then(Events::new).transpose();
        let events = events.map_err(|cause| StartError::System("make the event queue", cause))?;
        let alarm = keeper::Alarm::new()
            .map_err(|cause| StartError::System("make the keeper's timer", cause))?;
        let desk = Desk::open(terms.board(), me)
            .map_err(|cause| StartError::System("open the socket for `staunch status`", cause))?;
        let host = Arc::new(start.meet(link.as_ref())?);
        let (rails, witnesses) = start.open(&host, link)?;
        let hosts = start.introduce(&host, &rails, &witnesses)?;
        log::describe_host(&host);

        let mut engine = Engine::new(start.config(&host, hosts), rails);
        recorder::record_start(start.place.size, options.level, engine.rail());
        let parents = match start.place.birth.as_ref().map(|birth| &birth.errand) {
            Some(Errand::Child(note)) => engine.meet_parents(note),
            _ => None,
        };
        let runtime: &Self = Box::leak(Box::new(Self {
            state: Lock::new(State::new(engine, witnesses)),
            host,
            supply: start.supply(),
            launcher: start.launcher,
            birth: start.place.birth,
            parents: parents.map(|(comm, _)| comm),
            options,
            events,
            has_deadline: start.terms.deadline.is_some(),
            me,
            size: start.place.size,
            spares: start.place.spares,
            pid: std::process::id(),
            keeper: Mutex::new(None),
            alarm,
            desk,
        }));
        runtime.start_keeper()?;
        recorder::flush();
        if runtime.is_child()
            && parents.is_none_or(|(_, met)| runtime.lock().complete(met).fault.is_some())
        {
            runtime.withdraw();
        }
        runtime.await_world();
        Ok(runtime)
    }

    fn start_keeper(&'static self) -> Result<(), StartError> {
        let keep = move || unwind::or_abort(|| keeper::run(self));
        let keeper = staunch_rails::spawn_quietly("staunch-keeper", keep)
            .map_err(|cause| StartError::System("start the keeper thread", cause))?;
        *self.keeper.lock().unwrap_or_else(PoisonError::into_inner) = Some(keeper);
        Ok(())
    }
}

/// What a process knows after the first barrier. Its methods are the steps, in order.
struct Start {
    options: Options,
    launcher: Option<Arc<Client>>,
    settings: Settings,
    place: Place,
    terms: Terms,
}

impl Start {
    /// Settles the job's terms with rank 0.
    fn agree(
        options: Options,
        settings: Settings,
        launcher: Option<Arc<Client>>,
    ) -> Result<Self, StartError> {
        let client = launcher.as_deref();
        if !settings.keeps_registrations {
            staunch_rails::keep_no_registrations();
        }
        let mut terms = Terms::propose(options.level, &settings)?;
        let place = Place::find(client, &settings)?;
        log::start(settings.log, place.me);
        let strays = Warnings::publish(client, "strays", &settings::strays())?;
        if let Some(launcher) = client {
            // Other launchers may leave a barrier waiting for a dead rank.
            launcher.set_timeout(terms.deadline.filter(|_| !launcher.is_staunch_run()));
            terms.settle(launcher, place.me)?;
        }
        strays.report(client)?;
        Ok(Self { options, launcher, settings, place, terms })
    }

    /// Takes a slot on this host's board.
    fn meet(&self, link: Option<&Link>) -> Result<Host, StartError> {
        let (Place { me, size, spares, birth, .. }, board) = (&self.place, self.terms.board());
        if birth.is_some() {
            let (file, slot) = link.ok_or(NoSeat::Unlinked)?.ask_seat(Host::key(board))?;
            return Ok(Host::enter(board, *me, file, slot)?);
        }
        let joining = Host::join(board, *me, *size)?;
        self.launcher.iter().try_for_each(|launcher| launcher.barrier())?;
        Ok(joining.with_spares(spares.len() as u32).finish()?)
    }

    fn open(&self, host: &Arc<Host>, link: Option<Link>) -> Result<(Rails, Witnesses), StartError> {
        let Self { launcher, place, terms, .. } = self;
        let addresses = directory(launcher.clone(), RAIL_ADDRESS);
        let config = terms.rails_config((place.me, place.cohort.end), host, addresses);
        let population = place.size + place.birth.as_ref().map_or(0, |_| place.cohort.len() as u32);
        let rails = Rails::open_for(config, growth::registrar(launcher.as_ref()), population)?;
        if let connections @ 1.. = rails.most_connections() {
            descriptors::make_room(connections)?;
        }
        let witnesses = Witnesses::open(WitnessesConfig {
            me: place.me,
            size: place.size,
            host: host.clone(),
            link,
            secret: terms.secret.clone(),
            deadline: terms.deadline,
            interfaces: settings::INTERFACE.given(),
            directory: directory(launcher.clone(), GUARD_ADDRESS),
        })
        .map_err(|cause| StartError::System("register with this rank's witness", cause))?;
        Ok((rails, witnesses))
    }

    /// Publishes this rank's addresses, and passes the last barrier.
    fn introduce(
        &self,
        host: &Host,
        rails: &Rails,
        witnesses: &Witnesses,
    ) -> Result<Hosts, StartError> {
        let (client, me) = (self.launcher.as_deref(), self.place.me);
        let forgone = Warnings::publish(client, "forgone", rails.forgone())?;
        let mut hosts = Hosts::ONE;
        if let Some(launcher) = client {
            publish(launcher, me, RAIL_ADDRESS, rails.network_address())?;
            publish(launcher, me, GUARD_ADDRESS, witnesses.guard_address())?;
            let is_fatal = self.options.level == Level::Fatal;
            let policy = if is_fatal { OnDeath::EndJob } else { OnDeath::Continue };
            hosts = complete(launcher, host, policy)?;
            let is_spare = self.place.spares.contains(&me);
            witnesses.record_started(if is_spare { OnDeath::Continue } else { policy });
            // After a timeout no address could ever be read again.
            launcher.set_timeout(None);
        }
        forgone.report(client)?;
        Ok(hosts)
    }

    fn config(&self, host: &Host, hosts: Hosts) -> Config {
        let Self { options, settings, place, terms, .. } = self;
        Config {
            me: place.me,
            size: place.cohort.end,
            world: place.world.clone(),
            cohort: place.cohort.clone(),
            spares: place.spares.clone(),
            crowded: host.is_only_host() && host.crowded(),
            spread_deaths: !host.is_only_host(),
            hosts,
            deadline: terms.deadline,
            partition: terms.partition,
            fail_atomic: options.level >= Level::FailAtomic,
            notices: options.level == Level::Interactive || recorder::is_on(),
            tuning: Tuning { most_requests: settings.most_requests, ..Tuning::for_job(place.size) },
        }
    }

    fn supply(&self) -> Supply {
        let can_spawn = self.launcher.as_deref().is_some_and(Client::is_staunch_run);
        match self.options.level {
            Level::Fatal => Supply::Nothing,
            _ if self.settings.respawns && can_spawn => Supply::SparesAndNew,
            _ if !self.place.spares.is_empty() => Supply::Spares,
            _ => Supply::Nothing,
        }
    }
}

/// The last barriers, after which addresses can be read and a death does what `policy` says.
fn complete(launcher: &Client, host: &Host, policy: OnDeath) -> Result<Hosts, StartError> {
    if launcher.is_newcomer() {
        // This is its admission, and its first roster has the hosts.
        return Ok(launcher.barrier().map(|()| Hosts::ONE)?);
    }
    let is_one_host = host.is_only_host();
    if !is_one_host {
        host_map::publish(launcher, host)?;
    }
    if launcher.rank() == 0 {
        launcher.announce(policy)?;
    }
    launcher.barrier()?;
    if is_one_host { Ok(Hosts::ONE) } else { host_map::read(launcher) }
}

fn address_key(stem: &str, peer: Peer) -> String {
    format!("{stem}.{peer}")
}

fn publish(
    launcher: &Client,
    me: Peer,
    stem: &str,
    address: Option<Vec<u8>>,
) -> Result<(), StartError> {
    let Some(address) = address else { return Ok(()) };
    Ok(launcher.put_long(&address_key(stem, me), &hex::encode(address))?)
}

/// Addresses are read on first use, so that start-up never reads all pairs.
fn directory(launcher: Option<Arc<Client>>, stem: &'static str) -> Directory {
    Box::new(move |peer| {
        hex::decode(launcher.as_ref()?.get_long(&address_key(stem, peer)).ok()??).ok()
    })
}
