//! A rank's end of the connection.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{ioctl_fionbio, retry_on_intr};

use crate::socket::Socket;
use crate::wire::{CALL_PIECE, DEAD_RANK, LineBuffer, MAX_CALL, Message, NEWCOMER, STORE_PREFIX};
use crate::{Error, OnDeath, environment};

/// Slurm takes each request in one read of this many bytes, whatever value length it advertises.
const MAX_REQUEST: usize = 1024;

/// The most pieces of an answer or of a long value, so that a broken launcher cannot give them for ever.
const MOST_PIECES: usize = MAX_CALL.div_ceil(CALL_PIECE);

/// Ends each piece of a long value but the last.
const MORE: char = '+';

/// A rank's connection to its launcher.
///
/// Any thread may call any method. Requests take turns, except that [`abort`](Self::abort) and
/// [`report_death`](Self::report_death) never wait for another thread's reply.
#[derive(Debug)]
pub struct Client<S = OwnedFd> {
    socket: S,
    rank: u32,
    size: u32,
    store: String,
    is_newcomer: bool,
    max_key_len: usize,
    max_value_len: usize,
    timeout: Mutex<Option<Duration>>,
    /// Held from a request to its reply. `None` once the two have fallen out of step.
    replies: Mutex<Option<LineBuffer>>,
    /// Held for all the requests of a call.
    calling: Mutex<()>,
}

impl Client {
    /// Joins the job that `PMI_FD`, `PMI_RANK` and `PMI_SIZE` describe, or gives `None` if `PMI_FD` is not set.
    /// It fails instead if there are signs that a launcher without PMI-1 has started several tasks.
    ///
    /// The client owns the descriptor from then on, and it is closed on `exec`. A second call is an error.
    pub fn from_env() -> Result<Option<Self>, Error> {
        environment::inherit()?.map(|job| Self::connect(job.socket, job.rank, job.size)).transpose()
    }

    /// Waits for the launcher to end this process or the connection, but for no longer than `patience`.
    pub fn await_hang_up(&self, patience: Duration) {
        let (mut hang_up, began) = ([PollFd::new(&self.socket, PollFlags::RDHUP)], Instant::now());
        let left = || Timespec::try_from(patience.saturating_sub(began.elapsed())).ok();
        _ = retry_on_intr(|| poll(&mut hang_up, left().as_ref()));
    }

    /// Joins a job over a socket whose other end is its launcher.
    pub fn connect(socket: OwnedFd, rank: u32, size: u32) -> Result<Self, Error> {
        ioctl_fionbio(&socket, false)?;
        Self::over(socket, rank, size)
    }
}

impl<S: Socket> Client<S> {
    pub(crate) fn over(socket: S, rank: u32, size: u32) -> Result<Self, Error> {
        let mut client = Self {
            socket,
            rank,
            size,
            store: String::new(),
            is_newcomer: false,
            calling: Mutex::new(()),
            max_key_len: 0,
            max_value_len: 0,
            timeout: Mutex::new(None),
            replies: Mutex::new(Some(LineBuffer::default())),
        };
        client.request("init", " pmi_version=1 pmi_subversion=1", "response_to_init")?;
        let maxes = client.request("get_maxes", "", "maxes")?;
        let name = client.request("get_my_kvsname", "", "my_kvsname")?;
        client.store = Message(&name).required("kvsname")?;
        client.is_newcomer = Message(&name).field(NEWCOMER).is_some();

        // The launcher's limits count a C string's terminator.
        let limit = |name| Message(&maxes).required::<usize>(name).map(|max| max.saturating_sub(1));
        client.max_key_len = limit("keylen_max")?.min(63);
        let framing =
            "cmd=put kvsname= key= value=\n".len() + client.store.len() + client.max_key_len;
        client.max_value_len = limit("vallen_max")?.min(MAX_REQUEST.saturating_sub(framing));
        Ok(client)
    }

    /// This process's rank.
    pub fn rank(&self) -> u32 {
        self.rank
    }

    /// The number of ranks in the job.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// The longest value that [`put`](Self::put) takes: about 900 bytes.
    pub fn max_value_len(&self) -> usize {
        self.max_value_len
    }

    /// Whether the launcher is `staunch run`, which sees every death itself.
    pub fn is_staunch_run(&self) -> bool {
        self.store.starts_with(STORE_PREFIX)
    }

    /// Whether `staunch run` started this process at another's request. Its barriers then count only
    /// those of that request.
    pub fn is_newcomer(&self) -> bool {
        self.is_newcomer
    }

    /// Gives `staunch run` a question of up to [`MAX_CALL`] bytes, and takes its answer.
    pub fn call(&self, question: &[u8]) -> Result<Vec<u8>, Error> {
        if !(1..=MAX_CALL).contains(&question.len()) {
            let problem = format!("{} bytes: a call must have 1 to {MAX_CALL}", question.len());
            return Err(Error::Unsendable(problem));
        }
        let _turn = self.calling.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut pieces, mut answer) = (question.chunks(CALL_PIECE), Vec::new());
        for _ in 0..pieces.len() + MOST_PIECES {
            let (data, more) = (hex::encode(pieces.next().unwrap_or_default()), pieces.len() > 0);
            let reply = self.request(
                "staunch_call",
                &format!(" more={more} data={data}"),
                "staunch_answer",
            )?;
            let (piece, is_unfinished) = Message(&reply).piece()?;
            answer.extend(piece);
            if !is_unfinished {
                return Ok(answer);
            }
        }
        Err(Error::Protocol("the launcher's answer has no end".into()))
    }

    /// Bounds the wait for each later reply, which at first is unbounded. Time for which this
    /// process is suspended does not count.
    /// After [`Error::TimedOut`] only [`abort`](Self::abort) and [`report_death`](Self::report_death) work.
    pub fn set_timeout(&self, timeout: Option<Duration>) {
        *self.timeout.lock().unwrap_or_else(PoisonError::into_inner) = timeout;
    }

    /// Publishes a value, which every rank can read after the next barrier. A key may be put once in a job.
    ///
    /// Keys and values are visible ASCII without spaces or backslashes, and not empty. A key has no `=`.
    pub fn put(&self, key: &str, value: &str) -> Result<(), Error> {
        check_word("key", key, self.max_key_len, "\\=")?;
        check_word("value", value, self.max_value_len, "\\")?;
        let fields = format!(" kvsname={} key={key} value={value}", self.store);
        self.request("put", &fields, "put_result").map(drop)
    }

    /// Reads a published value, or `None` if the launcher has none for this key.
    pub fn get(&self, key: &str) -> Result<Option<String>, Error> {
        check_word("key", key, self.max_key_len, "\\=")?;
        match self.request("get", &format!(" kvsname={} key={key}", self.store), "get_result") {
            Ok(reply) => Message(&reply).required("value").map(Some),
            // Launchers share no code for "not found".
            Err(Error::Refused { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// As [`put`](Self::put), for a value of any length that has no `+`, in as few pieces as it takes.
    pub fn put_long(&self, key: &str, value: &str) -> Result<(), Error> {
        check_word("value", value, usize::MAX, "\\+")?;
        let (mut rest, mut index) = (value, 0);
        while rest.len() > self.max_value_len.max(2) {
            let piece;
            (piece, rest) = rest.split_at(self.max_value_len.max(2) - 1);
            self.put(&piece_key(key, index), &format!("{piece}{MORE}"))?;
            index += 1;
        }
        self.put(&piece_key(key, index), rest)
    }

    /// Reads what [`put_long`](Self::put_long) published.
    pub fn get_long(&self, key: &str) -> Result<Option<String>, Error> {
        let mut value = String::new();
        for index in 0..MOST_PIECES {
            let Some(piece) = self.get(&piece_key(key, index))? else { return Ok(None) };
            let Some(piece) = piece.strip_suffix(MORE) else { return Ok(Some(value + &piece)) };
            value += piece;
        }
        Err(Error::Protocol(format!("the value of {key} has no end")))
    }

    /// Which of the launcher's programs this process runs, or `None` if the launcher does not know.
    pub fn app_number(&self) -> Result<Option<u32>, Error> {
        self.number("get_appnum", "appnum", "appnum")
    }

    /// How many processes the job has room for, or `None` if the launcher does not know.
    pub fn universe_size(&self) -> Result<Option<u32>, Error> {
        self.number("get_universe_size", "universe_size", "size")
    }

    /// A launcher that does not know answers -1.
    fn number(
        &self,
        command: &'static str,
        answer: &str,
        field: &str,
    ) -> Result<Option<u32>, Error> {
        let reply = self.request(command, "", answer)?;
        Ok(Message(&reply).required::<i32>(field)?.try_into().ok())
    }

    /// Waits until every rank has called it. It counts dead ranks too, so it suits start-up only.
    pub fn barrier(&self) -> Result<(), Error> {
        self.request("barrier_in", "", "barrier_out").map(drop)
    }

    /// Says that start-up is complete when the next barrier releases, and what a death does from then on.
    /// Only rank 0 calls it, once.
    pub fn announce(&self, policy: OnDeath) -> Result<(), Error> {
        self.put(OnDeath::KEY, policy.word())
    }

    /// Leaves in good order, so that this process's exit is not a death. No request may follow.
    pub fn finalize(&self) -> Result<(), Error> {
        self.request("finalize", "", "finalize_ack").map(drop)
    }

    /// Asks the launcher to end the whole job with this code. It returns at once, and the caller should exit.
    pub fn abort(&self, code: i32) -> Result<(), Error> {
        self.send_line(&format!("cmd=abort exitcode={code}\n"))
    }

    /// Asks the launcher to end the whole job because `rank` has died. It returns at once, and the caller
    /// should exit. `staunch run` reports that death; other launchers see an abort with code 1.
    pub fn report_death(&self, rank: u32) -> Result<(), Error> {
        self.send_line(&format!("cmd=abort exitcode=1 {DEAD_RANK}={rank}\n"))
    }

    fn request(&self, command: &'static str, fields: &str, answer: &str) -> Result<String, Error> {
        let mut turn = self.replies.lock().unwrap_or_else(PoisonError::into_inner);
        let mut replies = turn.take().ok_or_else(|| {
            Error::Protocol("the connection is unusable after an earlier failure".into())
        })?;
        self.send_line(&format!("cmd={command}{fields}\n"))?;
        let reply = self.read_line(&mut replies)?;
        let message = Message(&reply);
        if message.field("cmd") != Some(answer) {
            return Err(message.fault(format_args!("expected `cmd={answer}`")));
        }
        *turn = Some(replies);
        match message.optional::<i32>("rc")? {
            None | Some(0) => Ok(reply),
            Some(_) => Err(Error::Refused { request: command, reply }),
        }
    }

    fn send_line(&self, line: &str) -> Result<(), Error> {
        self.socket.send(line.as_bytes())
    }

    fn read_line(&self, replies: &mut LineBuffer) -> Result<String, Error> {
        let mut bytes = [0; 2048];
        loop {
            if let Some(line) = replies.next_line()? {
                return Ok(line);
            }
            let timeout = *self.timeout.lock().unwrap_or_else(PoisonError::into_inner);
            match self.socket.receive(&mut bytes, timeout)? {
                0 => return Err(Error::Closed),
                count => replies.extend(&bytes[..count]),
            }
        }
    }
}

fn piece_key(key: &str, index: usize) -> String {
    if index == 0 { key.into() } else { format!("{key}_{index}") }
}

/// The socket, to poll for the launcher's hang-up. Reading from it would steal a reply.
impl AsFd for Client {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

fn check_word(what: &str, text: &str, max_len: usize, forbidden: &str) -> Result<(), Error> {
    if !(1..=max_len).contains(&text.len()) {
        let problem = format!("a {what} of {} bytes: it must have 1 to {max_len}", text.len());
        return Err(Error::Unsendable(problem));
    }
    match text.chars().find(|&c| !c.is_ascii_graphic() || forbidden.contains(c)) {
        Some(c) => Err(Error::Unsendable(format!("{c:?} in the {what} {text:?}"))),
        None => Ok(()),
    }
}
