//! The launcher's end, for a job on one host. It does no I/O: lines go in, and actions come out.

use std::collections::HashMap;

use crate::wire::{DEAD_RANK, Message, STORE_PREFIX};
use crate::{Error, OnDeath};

// As advertised, so counting a C string's terminator.
const MAX_NAME: usize = 256;
const MAX_KEY: usize = 64;
const MAX_VALUE: usize = 1024;

/// Bounds the store's memory, at about a megabyte for each rank.
const MAX_PUTS_PER_RANK: usize = 1024;

/// What the launcher must do about a request. Lines end in a newline, and each must be sent in one call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Send this line to the rank that asked.
    Reply(String),
    /// Send this line to every rank: a barrier releases.
    ReplyToAll(&'static str),
    /// Nothing yet: the rank waits in a barrier.
    Wait,
    /// End the job with this code.
    Abort(i32),
    /// End the job, because the sender saw this other rank die.
    ReportDeath(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Silent,
    Active,
    InBarrier,
    Finalized,
}

#[derive(Debug)]
struct Peer {
    phase: Phase,
    app_number: u32,
    puts: usize,
}

/// The key-value store and the barrier of one job.
#[derive(Debug)]
pub struct Server {
    name: String,
    peers: Vec<Peer>,
    store: HashMap<String, String>,
    in_barrier: usize,
    announced: Option<OnDeath>,
    policy: Option<OnDeath>,
}

impl Server {
    /// Serves one rank for each item of `app_numbers`, which is the index of the program that the rank runs.
    pub fn new(job_id: u32, app_numbers: impl IntoIterator<Item = u32>) -> Self {
        let peer = |app_number| Peer { phase: Phase::Silent, app_number, puts: 0 };
        let peers: Vec<_> = app_numbers.into_iter().map(peer).collect();
        let mapping = ("PMI_process_mapping".into(), format!("(vector,(0,1,{}))", peers.len()));
        Self {
            name: format!("{STORE_PREFIX}{job_id}"),
            peers,
            store: HashMap::from([mapping]),
            in_barrier: 0,
            announced: None,
            policy: None,
        }
    }

    /// The policy that was announced, once start-up is complete.
    pub fn policy(&self) -> Option<OnDeath> {
        self.policy
    }

    /// Whether this rank has left in good order.
    pub fn has_finalized(&self, rank: u32) -> bool {
        self.peers.get(rank as usize).is_some_and(|peer| peer.phase == Phase::Finalized)
    }

    /// Whether some rank waits in a barrier.
    pub fn is_barrier_pending(&self) -> bool {
        self.in_barrier > 0
    }

    /// Acts on one line from `rank`. An error means that the rank broke the protocol.
    pub fn handle(&mut self, rank: u32, line: &str) -> Result<Action, Error> {
        let request = Message(line);
        let size = self.peers.len();
        let peer =
            self.peers.get_mut(rank as usize).ok_or_else(|| request.fault("no such rank"))?;
        let reply = match (request.required::<String>("cmd")?.as_str(), peer.phase) {
            ("abort", _) => return abort(request, size),
            (_, Phase::InBarrier) => return Err(request.fault("a request during a barrier")),
            ("init", _) if request.required::<u32>("pmi_version")? != 1 => {
                "response_to_init rc=-1 pmi_version=1 pmi_subversion=1".into()
            }
            // A wrapper may run several programs in turn, so init can follow finalize.
            ("init", Phase::Silent | Phase::Finalized) => {
                peer.phase = Phase::Active;
                "response_to_init rc=0 pmi_version=1 pmi_subversion=1".into()
            }
            ("init", _) => return Err(request.fault("a second init")),
            (_, Phase::Silent) => return Err(request.fault("a request before init")),
            (_, Phase::Finalized) => return Err(request.fault("a request after finalize")),
            ("get_maxes", _) => {
                format!(
                    "maxes rc=0 kvsname_max={MAX_NAME} keylen_max={MAX_KEY} vallen_max={MAX_VALUE}"
                )
            }
            ("get_appnum", _) => format!("appnum rc=0 appnum={}", peer.app_number),
            ("get_universe_size", _) => format!("universe_size rc=0 size={size}"),
            ("get_my_kvsname", _) => format!("my_kvsname rc=0 kvsname={}", self.name),
            ("put", _) => match self.put(rank, request)? {
                None => "put_result rc=0".into(),
                Some(refusal) => format!("put_result rc=-1 msg={refusal}"),
            },
            ("get", _) => match self.store.get(&request.required::<String>("key")?) {
                Some(value) if self.is_addressed_by(request) => {
                    format!("get_result rc=0 value={value}")
                }
                _ => "get_result rc=-1 msg=key_not_found".into(),
            },
            ("barrier_in", _) => {
                peer.phase = Phase::InBarrier;
                return Ok(self.count_arrival());
            }
            ("finalize", _) => {
                peer.phase = Phase::Finalized;
                "finalize_ack rc=0".into()
            }
            ("publish_name", _) => "publish_result rc=-1 msg=not_supported".into(),
            ("unpublish_name", _) => "unpublish_result rc=-1 msg=not_supported".into(),
            ("lookup_name", _) => "lookup_result rc=-1 msg=not_supported".into(),
            _ => return Err(request.fault("an unknown command")),
        };
        Ok(Action::Reply(format!("cmd={reply}\n")))
    }

    fn is_addressed_by(&self, request: Message) -> bool {
        request.field("kvsname") == Some(&self.name)
    }

    /// Stores a value, or gives the reason for refusing it. A later put of a key replaces the earlier.
    fn put(&mut self, rank: u32, request: Message) -> Result<Option<&'static str>, Error> {
        let (key, value): (String, String) = (request.required("key")?, request.required("value")?);
        if !self.is_addressed_by(request) {
            return Ok(Some("unknown_kvsname"));
        }
        if key.len() >= MAX_KEY || value.len() >= MAX_VALUE {
            return Ok(Some("key_or_value_too_long"));
        }
        let puts = &mut self.peers[rank as usize].puts;
        if *puts == MAX_PUTS_PER_RANK {
            return Ok(Some("too_many_keys"));
        }
        if key == OnDeath::KEY {
            match [OnDeath::EndJob, OnDeath::Continue]
                .into_iter()
                .find(|known| known.word() == value)
            {
                None => return Ok(Some("unknown_policy")),
                policy => self.announced = policy,
            }
        }
        *puts += usize::from(self.store.insert(key, value).is_none());
        Ok(None)
    }

    fn count_arrival(&mut self) -> Action {
        self.in_barrier += 1;
        if self.in_barrier < self.peers.len() {
            return Action::Wait;
        }
        self.in_barrier = 0;
        self.peers.iter_mut().for_each(|peer| peer.phase = Phase::Active);
        self.policy = self.announced;
        Action::ReplyToAll("cmd=barrier_out rc=0\n")
    }
}

fn abort(request: Message, size: usize) -> Result<Action, Error> {
    match request.optional::<u32>(DEAD_RANK)? {
        Some(victim) if (victim as usize) < size => Ok(Action::ReportDeath(victim)),
        Some(_) => Err(request.fault("the death of a rank outside the job")),
        None => Ok(Action::Abort(request.optional("exitcode")?.unwrap_or(1))),
    }
}
