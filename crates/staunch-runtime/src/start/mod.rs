//! Start-up: from the launcher's descriptor to a running engine.

mod complaints;
mod error;
mod placement;
mod runs;
mod terms;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use staunch_core::{Config, Hosts, MAX_JOB_SIZE, Peer, Supply, Tuning};
use staunch_pmi::{Client, OnDeath};
use staunch_rails::{Directory, Host, Rails};
use staunch_witness::{Link, NoSeat, Witnesses, WitnessesConfig};

use self::complaints::Strays;
pub use self::error::StartError;
pub(crate) use self::terms::Terms;
use crate::growth::{self, Birth, Call, Errand};
use crate::lock::Lock;
use crate::status::Desk;
use crate::timeline::recorder;
use crate::turn::State;
use crate::{Engine, Events, Level, Runtime, keeper, log, settings, unwind};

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
        let launcher = Client::from_env()?.map(Arc::new);
        Self::join(options, launcher.clone()).inspect_err(|_| {
            launcher.iter().for_each(|launcher| complaints::let_lower_ranks_speak(launcher));
        })
    }

    fn join(options: Options, launcher: Option<Arc<Client>>) -> Result<&'static Self, StartError> {
        if let Some(mistake) = settings::mistakes().into_iter().next() {
            return Err(mistake.into());
        }
        let mut terms = Terms::propose(options.level)?;
        let most_requests = settings::max_requests()?;
        if !settings::keeps_registrations()? {
            staunch_rails::keep_no_registrations();
        }
        let link = launcher.as_ref().and_then(|_| Link::inherit());
        let birth = launcher.as_deref().filter(|it| it.is_newcomer()).map(ask_birth).transpose()?;
        let (me, size) = match (&birth, &launcher) {
            (Some(birth), _) => (birth.me, birth.founders),
            (None, launcher) => launcher.as_ref().map_or((0, 1), |it| (it.rank(), it.size())),
        };
        let cohort = match &birth {
            None => 0..size,
            Some(Birth { errand: Errand::Child(_), cohort, .. }) => cohort.clone(),
            // It may leave unused while those that started with it work on.
            Some(Birth { errand: Errand::Replacement(_), .. }) => me..me + 1,
        };
        if size > MAX_JOB_SIZE {
            return Err(StartError::TooLarge(size));
        }
        let spares = size - settings::spares(size)?..size;
        let supply = supply(options.level, !spares.is_empty(), launcher.as_deref())?;
        log::start(settings::log()?, me);
        let strays = birth.is_none().then(|| Strays::publish(launcher.as_deref())).transpose()?;
        if let Some(launcher) = &launcher {
            // Other launchers may leave a barrier waiting for a dead rank.
            launcher.set_timeout(terms.deadline.filter(|_| !launcher.is_staunch_run()));
            terms.settle(launcher, me)?;
        }
        strays.into_iter().try_for_each(|strays| strays.report(launcher.as_deref()))?;
        recorder::open(terms.job, me)?;
        // Whatever can fail comes before the last barrier, where no one takes that for a death.
        let events = (options.level == Level::Interactive).then(Events::new).transpose();
        let events = events.map_err(|cause| StartError::System("make the event queue", cause))?;
        let alarm = keeper::Alarm::new()
            .map_err(|cause| StartError::System("make the keeper's timer", cause))?;
        let desk = Desk::open(terms.board(), me)
            .map_err(|cause| StartError::System("open the socket for `staunch status`", cause))?;

        let host = Arc::new(if birth.is_some() {
            let link = link.as_ref().ok_or(NoSeat::Unlinked)?;
            let (board, slot) = link.ask_seat(Host::key(terms.board()))?;
            Host::enter(terms.board(), me, board, slot)?
        } else {
            let joining = Host::join(terms.board(), me, size)?;
            launcher.iter().try_for_each(|launcher| launcher.barrier())?;
            joining.with_spares(spares.len() as u32).finish()?
        });
        let config =
            terms.rails_config((me, cohort.end), &host, directory(launcher.clone(), RAIL_ADDRESS));
        let population = size + birth.as_ref().map_or(0, |_| cohort.len() as u32);
        let rails = Rails::open_for(config, growth::registrar(launcher.as_ref()), population)?;
        let witnesses = Witnesses::open(WitnessesConfig {
            me,
            size,
            host: host.clone(),
            link,
            secret: terms.secret,
            deadline: terms.deadline,
            interfaces: settings::INTERFACE.given(),
            directory: directory(launcher.clone(), GUARD_ADDRESS),
        })
        .map_err(|cause| StartError::System("register with this rank's witness", cause))?;
        let mut hosts = Hosts::ONE;
        if let Some(launcher) = &launcher {
            publish(launcher, me, RAIL_ADDRESS, rails.network_address())?;
            publish(launcher, me, GUARD_ADDRESS, witnesses.guard_address())?;
            let is_fatal = options.level == Level::Fatal;
            let policy = if is_fatal { OnDeath::EndJob } else { OnDeath::Continue };
            hosts = complete(launcher, &host, policy)?;
            witnesses.record_started(if spares.contains(&me) { OnDeath::Continue } else { policy });
            // After a timeout no address could ever be read again.
            launcher.set_timeout(None);
        }
        log::describe_host(&host);

        let config = Config {
            me,
            size: cohort.end,
            world: match birth.as_ref().map(|birth| &birth.errand) {
                None => 0..spares.start,
                Some(Errand::Child(_)) => cohort.clone(),
                Some(Errand::Replacement(_)) => 0..0,
            },
            cohort,
            spares: spares.clone(),
            crowded: host.is_only_host() && host.crowded(),
            spread_deaths: !host.is_only_host(),
            hosts,
            deadline: terms.deadline,
            partition: terms.partition,
            fail_atomic: options.level >= Level::FailAtomic,
            notices: events.is_some() || recorder::is_on(),
            tuning: Tuning { most_requests, ..Tuning::for_job(size) },
        };
        let mut engine = Engine::new(config, rails);
        recorder::record_start(size, options.level, engine.rail());
        let parents = match birth.as_ref().map(|birth| &birth.errand) {
            Some(Errand::Child(note)) => engine.meet_parents(note),
            _ => None,
        };
        let state = Lock::new(State::new(engine, witnesses));
        let (pid, keeper) = (std::process::id(), Mutex::new(None));
        let has_deadline = terms.deadline.is_some();
        let runtime: &Self = Box::leak(Box::new(Self {
            state,
            host,
            launcher,
            birth,
            parents: parents.map(|(comm, _)| comm),
            options,
            events,
            has_deadline,
            me,
            size,
            spares,
            supply,
            pid,
            keeper,
            alarm,
            desk,
        }));
        let keep = || unwind::or_abort(|| keeper::run(runtime));
        let keeper = staunch_rails::spawn_quietly("staunch-keeper", keep)
            .map_err(|cause| StartError::System("start the keeper thread", cause))?;
        *runtime.keeper.lock().unwrap_or_else(PoisonError::into_inner) = Some(keeper);
        recorder::flush();
        if runtime.is_child()
            && parents.is_none_or(|(_, met)| runtime.lock().complete(met).fault.is_some())
        {
            runtime.withdraw();
        }
        runtime.await_world();
        Ok(runtime)
    }
}

fn ask_birth(launcher: &Client) -> Result<Birth, StartError> {
    Call::Birth.ask::<Option<_>>(launcher)?.ok_or(StartError::Late)
}

fn supply(level: Level, has_spares: bool, launcher: Option<&Client>) -> Result<Supply, StartError> {
    let respawns = settings::respawns(has_spares)? && launcher.is_some_and(Client::is_staunch_run);
    Ok(match level {
        Level::Fatal => Supply::Nothing,
        _ if respawns => Supply::SparesAndNew,
        _ if has_spares => Supply::Spares,
        _ => Supply::Nothing,
    })
}

/// The last barriers, after which addresses can be read and a death does what `policy` says.
fn complete(launcher: &Client, host: &Host, policy: OnDeath) -> Result<Hosts, StartError> {
    if launcher.is_newcomer() {
        // This is its admission, and its first roster has the hosts.
        return Ok(launcher.barrier().map(|()| Hosts::ONE)?);
    }
    let is_one_host = host.is_only_host();
    if !is_one_host {
        placement::publish(launcher, host)?;
    }
    if launcher.rank() == 0 {
        launcher.announce(policy)?;
    }
    launcher.barrier()?;
    if is_one_host { Ok(Hosts::ONE) } else { placement::read(launcher) }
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
