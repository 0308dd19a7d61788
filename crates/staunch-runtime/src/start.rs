//! Start-up: from the launcher's descriptor to a running engine.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use rustix::rand::{GetRandomFlags, getrandom};
use staunch_core::{Config, MAX_JOB_SIZE, Peer, Tuning};
use staunch_pmi::{Client, OnDeath};
use staunch_rails::{Host, HostError, Rails, RailsConfig, RailsError};

use crate::lock::Lock;
use crate::turn::State;
use crate::{Engine, Level, Runtime, keeper, unwind};

const JOB_KEY: &str = "staunch.job";

/// What the program chooses at start-up.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// What a death does. The same on every rank.
    pub level: Level,
    /// The program promises that no two of its threads call at once.
    pub serial: bool,
}

/// Why a process could not join its job.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message explains its variant")]
pub enum StartError {
    #[error("a process can join a job only once")]
    Repeated,
    #[error("a job can have at most {MAX_JOB_SIZE} ranks, and this one has {0}")]
    TooLarge(u32),
    #[error(
        "every rank must have the same {what}, but rank 0 has `{first}` and rank {rank} has `{own}`"
    )]
    Mismatch { what: &'static str, rank: Peer, first: String, own: String },
    #[error("rank 0 did not describe the job as this version of Staunch does")]
    Stranger,
    #[error(transparent)]
    Launcher(#[from] staunch_pmi::Error),
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    Rails(#[from] RailsError),
    #[error("cannot {0}: {1}")]
    System(&'static str, std::io::Error),
}

impl Runtime {
    /// Joins the job that the launcher describes, or with no launcher makes a job of one rank.
    pub fn start(options: Options) -> Result<&'static Self, StartError> {
        static STARTED: AtomicBool = AtomicBool::new(false);
        if STARTED.swap(true, Ordering::Relaxed) {
            return Err(StartError::Repeated);
        }
        let launcher = Client::from_env()?.map(Arc::new);
        let (me, size) = launcher.as_ref().map_or((0, 1), |it| (it.rank(), it.size()));
        if size > MAX_JOB_SIZE {
            return Err(StartError::TooLarge(size));
        }
        let barrier = || launcher.as_ref().map_or(Ok(()), |launcher| launcher.barrier());
        let rails = setting("STAUNCH_RAILS");
        let job = match &launcher {
            Some(launcher) => meet(launcher, options.level, rails.as_deref())?,
            None => random_id()?,
        };

        let joining = Host::join(job, me, size)?;
        barrier()?;
        let host = Arc::new(joining.finish()?);
        let rails = Rails::open(RailsConfig {
            me,
            size,
            job,
            secret: staunch_rails::Secret::from_bytes(std::array::from_fn(|at| {
                job.to_le_bytes()[at % 8]
            })),
            rails,
            devices: setting("STAUNCH_DEVICE"),
            interfaces: setting("STAUNCH_INTERFACE"),
            host: host.clone(),
            directory: directory(launcher.clone()),
        })?;
        if let Some(launcher) = &launcher {
            if let Some(address) = rails.network_address() {
                launcher.put(&address_key(me), &hex::encode(address))?;
            }
            if me == 0 {
                let is_fatal = options.level == Level::Fatal;
                launcher.announce(if is_fatal { OnDeath::EndJob } else { OnDeath::Continue })?;
            }
        }
        barrier()?;

        let is_one_host = host.local_count() == size;
        let config = Config {
            me,
            size,
            crowded: is_one_host && host.crowded(),
            spread_deaths: !is_one_host,
            hosts: Default::default(),
            deadline: None,
            partition: Default::default(),
            tuning: Tuning::for_job(size),
        };
        let state = Lock::new(State::new(Engine::new(config, rails)));
        let (pid, keeper) = (std::process::id(), Mutex::new(None));
        let runtime: &Self =
            Box::leak(Box::new(Self { state, host, launcher, options, me, size, pid, keeper }));
        let keep = || unwind::or_abort(|| keeper::run(runtime));
        let keeper = staunch_rails::spawn_quietly("staunch-keeper", keep)
            .map_err(|cause| StartError::System("start the keeper thread", cause))?;
        *runtime.keeper.lock().unwrap_or_else(PoisonError::into_inner) = Some(keeper);
        Ok(runtime)
    }
}

fn setting(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

fn random_id() -> Result<u64, StartError> {
    let mut bytes = [0; 8];
    getrandom(&mut bytes, GetRandomFlags::empty())
        .map_err(|cause| StartError::System("make the job's id", cause.into()))?;
    Ok(u64::from_ne_bytes(bytes))
}

/// Gets the job's id from rank 0, and checks that this rank was set up as that one was.
fn meet(launcher: &Client, level: Level, rails: Option<&str>) -> Result<u64, StartError> {
    let rails = rails.unwrap_or_default().split_whitespace().collect::<String>().to_lowercase();
    let shared = [
        ("version of Staunch", env!("CARGO_PKG_VERSION").to_owned()),
        ("fault-tolerance level", format!("{level:?}")),
        ("STAUNCH_RAILS", rails),
    ];
    if launcher.rank() == 0 {
        let values = shared.iter().map(|(_, value)| value.clone());
        let fields: Vec<_> = [random_id()?.to_string()].into_iter().chain(values).collect();
        launcher.put(JOB_KEY, &hex::encode(fields.join(" ")))?;
    }
    launcher.barrier()?;
    let description = launcher.get(JOB_KEY)?.and_then(|text| hex::decode(text).ok());
    let description = String::from_utf8(description.ok_or(StartError::Stranger)?);
    let description = description.map_err(|_| StartError::Stranger)?;
    let mut fields = description.split(' ');
    let job = fields.next().and_then(|id| id.parse().ok()).ok_or(StartError::Stranger)?;
    for (what, own) in shared {
        let first = fields.next().ok_or(StartError::Stranger)?;
        if first != own {
            return Err(StartError::Mismatch {
                what,
                rank: launcher.rank(),
                first: first.into(),
                own,
            });
        }
    }
    Ok(job)
}

fn address_key(peer: Peer) -> String {
    format!("staunch.address.{peer}")
}

/// Addresses are read on first use, so that start-up never reads all pairs.
fn directory(launcher: Option<Arc<Client>>) -> staunch_rails::Directory {
    Box::new(move |peer| hex::decode(launcher.as_ref()?.get(&address_key(peer)).ok()??).ok())
}
