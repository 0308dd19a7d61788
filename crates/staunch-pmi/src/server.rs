//! The launcher's end, for a job on one host. It does no I/O: lines go in, and actions come out.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use crate::wire::{CALL_PIECE, DEAD_RANK, MAX_CALL, Message, NEWCOMER, STORE_PREFIX};
use crate::{Error, OnDeath};

// As advertised, so counting a C string's terminator.
const MAX_NAME: usize = 256;
const MAX_KEY: usize = 64;
const MAX_VALUE: usize = 1024;

/// Bounds the store's memory, at about a megabyte for each rank.
const MAX_PUTS_PER_RANK: u16 = 1024;

const BARRIER_OUT: &str = "cmd=barrier_out rc=0\n";

/// What the launcher must do about a request. Lines end in a newline, and each must be sent in one call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Send this line to the rank that asked.
    Reply(String),
    /// Send this line to every rank that the job began with: a barrier releases.
    ReplyToAll(&'static str),
    /// Nothing yet: the rank waits in a barrier.
    Wait,
    /// Give [`Server::answer`] the answer to this.
    Call(Vec<u8>),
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
    puts: u16,
}

impl Peer {
    fn new(app_number: u32) -> Self {
        Self { phase: Phase::Silent, app_number, puts: 0 }
    }
}

/// The key-value store and the barrier of one job.
#[derive(Debug)]
pub struct Server {
    name: String,
    peers: Vec<Peer>,
    /// The first so many of the peers started together.
    founders: usize,
    /// Each value, and who put it.
    store: HashMap<String, (String, Option<u32>)>,
    /// The calls that are arriving, and the answers that are being read.
    questions: HashMap<u32, Vec<u8>>,
    answers: HashMap<u32, VecDeque<u8>>,
    in_barrier: usize,
    announced: Option<OnDeath>,
    policy: Option<OnDeath>,
}

impl Server {
    /// Serves one rank for each item of `app_numbers`, which is the index of the program that the rank runs.
    pub fn new(job_id: u32, app_numbers: impl IntoIterator<Item = u32>) -> Self {
        let peers: Vec<_> = app_numbers.into_iter().map(Peer::new).collect();
        let mapping =
            ("PMI_process_mapping".into(), (format!("(vector,(0,1,{}))", peers.len()), None));
        Self {
            name: format!("{STORE_PREFIX}{job_id}"),
            founders: peers.len(),
            peers,
            questions: HashMap::new(),
            answers: HashMap::new(),
            store: HashMap::from([mapping]),
            in_barrier: 0,
            announced: None,
            policy: None,
        }
    }

    /// Serves one more process, which has the next number.
    pub fn add(&mut self, app_number: u32) {
        self.peers.push(Peer::new(app_number));
    }

    /// If all of these added processes wait in a barrier, ends it, and gives the line for each.
    pub fn release(&mut self, cohort: Range<u32>) -> Option<&'static str> {
        let peers = &mut self.peers[cohort.start as usize..cohort.end as usize];
        peers.iter().all(|peer| peer.phase == Phase::InBarrier).then(|| {
            peers.iter_mut().for_each(|peer| peer.phase = Phase::Active);
            BARRIER_OUT
        })
    }

    /// Drops what a process has published, which no one will read.
    pub fn forget(&mut self, rank: u32) {
        self.questions.remove(&rank);
        self.answers.remove(&rank);
        if rank as usize >= self.founders {
            self.store.retain(|_, (_, owner)| *owner != Some(rank));
        }
    }

    /// The line to send for an [`Action::Call`].
    pub fn answer(&mut self, rank: u32, answer: impl Into<VecDeque<u8>>) -> String {
        let mut rest = answer.into();
        let data = hex::encode(Vec::from_iter(rest.drain(..rest.len().min(CALL_PIECE))));
        let more = !rest.is_empty();
        self.answers.extend(more.then_some((rank, rest)));
        format!("cmd=staunch_answer rc=0 more={more} data={data}\n")
    }

    fn hear_call(&mut self, rank: u32, request: Message) -> Result<Action, Error> {
        if let Some(rest) = self.answers.remove(&rank) {
            return Ok(Action::Reply(self.answer(rank, rest)));
        }
        let (piece, more) = request.piece()?;
        let mut question = self.questions.remove(&rank).unwrap_or_default();
        question.extend(piece);
        if question.len() > MAX_CALL {
            return Err(request.fault("a call that is too long"));
        }
        if !more {
            return Ok(Action::Call(question));
        }
        self.questions.insert(rank, question);
        Ok(Action::Reply("cmd=staunch_answer rc=0 more=true\n".into()))
    }

    /// The policy that was announced, once start-up is complete.
    pub fn policy(&self) -> Option<OnDeath> {
        self.policy
    }

    /// Whether this rank has left in good order.
    pub fn has_finalized(&self, rank: u32) -> bool {
        self.peers.get(rank as usize).is_some_and(|peer| peer.phase == Phase::Finalized)
    }

    /// Whether some rank that the job began with waits in a barrier.
    pub fn is_barrier_pending(&self) -> bool {
        self.in_barrier > 0
    }

    /// Acts on one line from `rank`. An error means that the rank broke the protocol.
    pub fn handle(&mut self, rank: u32, line: &str) -> Result<Action, Error> {
        let request = Message(line);
        let (size, is_newcomer) = (self.peers.len(), rank as usize >= self.founders);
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
            ("get_universe_size", _) => format!("universe_size rc=0 size={}", self.founders),
            ("staunch_call", _) => return self.hear_call(rank, request),
            ("get_my_kvsname", _) if is_newcomer => {
                format!("my_kvsname rc=0 kvsname={} {NEWCOMER}=1", self.name)
            }
            ("get_my_kvsname", _) => format!("my_kvsname rc=0 kvsname={}", self.name),
            ("put", _) => match self.put(rank, request)? {
                None => "put_result rc=0".into(),
                Some(refusal) => format!("put_result rc=-1 msg={refusal}"),
            },
            ("get", _) => match self.store.get(&request.required::<String>("key")?) {
                Some((value, _)) if self.is_addressed_by(request) => {
                    format!("get_result rc=0 value={value}")
                }
                _ => "get_result rc=-1 msg=key_not_found".into(),
            },
            ("barrier_in", _) => {
                peer.phase = Phase::InBarrier;
                return Ok(if is_newcomer { Action::Wait } else { self.count_arrival() });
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
        *puts += u16::from(self.store.insert(key, (value, Some(rank))).is_none());
        Ok(None)
    }

    fn count_arrival(&mut self) -> Action {
        self.in_barrier += 1;
        if self.in_barrier < self.founders {
            return Action::Wait;
        }
        self.in_barrier = 0;
        self.peers[..self.founders].iter_mut().for_each(|peer| peer.phase = Phase::Active);
        self.policy = self.announced;
        Action::ReplyToAll(BARRIER_OUT)
    }
}

fn abort(request: Message, size: usize) -> Result<Action, Error> {
    match request.optional::<u32>(DEAD_RANK)? {
        Some(victim) if (victim as usize) < size => Ok(Action::ReportDeath(victim)),
        Some(_) => Err(request.fault("the death of a rank outside the job")),
        None => Ok(Action::Abort(request.optional("exitcode")?.unwrap_or(1))),
    }
}
