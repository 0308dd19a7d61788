//! What a rank writes, to the timeline and to the log. It belongs to the process, since every way out of that has to flush it.

use std::sync::OnceLock;

use serde_json::Value;
use staunch_core::{Condition, Evidence, Notice, Peer, Symptom, Trace, Way};
use staunch_rails::Rails;

use super::{Line, Pattern, TimelineFile, What, Writer};
use crate::{Engine, Level, StartError, settings};

struct Recorder {
    writer: Writer,
    job: String,
    me: Peer,
    /// A forked child has no writing thread.
    pid: u32,
}

static RECORDER: OnceLock<Recorder> = OnceLock::new();

/// Opens this rank's file, if `STAUNCH_TIMELINE` names one.
pub fn open(job: u64, me: Peer) -> Result<(), StartError> {
    let Some(pattern) = Pattern::from_env() else { return Ok(()) };
    let mut file = TimelineFile::open(pattern.path(me), false)?;
    let writer = Writer::spawn(move |line| file.append(line))
        .map_err(|cause| StartError::System("start the timeline's thread", cause))?;
    _ = RECORDER.set(Recorder { writer, job: format!("{job:016x}"), me, pid: std::process::id() });

    // A rank that has been excluded is told to exit, and need not finalize.
    extern "C" fn flush_at_exit() {
        flush();
    }
    // SAFETY: the handler may run on any thread at any time, and does not unwind.
    unsafe { libc::atexit(flush_at_exit) };
    Ok(())
}

#[inline]
pub fn is_on() -> bool {
    RECORDER.get().is_some() || tracing::enabled!(tracing::Level::INFO)
}

fn recorder() -> Option<&'static Recorder> {
    RECORDER.get().filter(|recorder| recorder.pid == std::process::id())
}

/// Never waits for the file, so it may be called under the engine's lock.
pub fn record(what: What) {
    tracing::info!("{}", in_words(&what));
    if let Some(Recorder { writer, job, me, .. }) = recorder() {
        writer.push(Line::now(Some(job.clone()), Some(*me), what));
    }
}

/// The kind, and then each field as `name=value`.
fn in_words(what: &What) -> String {
    let Ok(Value::Object(mut fields)) = serde_json::to_value(what) else { return String::new() };
    let kind = fields.remove("kind").unwrap_or_default().to_string();
    let words = fields.iter().fold(kind, |words, (name, value)| format!("{words} {name}={value}"));
    words.replace('"', "")
}

/// Waits for the file. Only a process that is ending may hold the engine's lock meanwhile.
pub fn flush() {
    if let Some(recorder) = recorder() {
        recorder.writer.flush();
    }
}

pub fn record_start(size: u32, level: Level, rails: &Rails) {
    if !is_on() {
        return;
    }
    let node = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    let level = match level {
        Level::Fatal => "fatal",
        Level::Return => "return",
        Level::FailAtomic => "fail_atomic",
        Level::Interactive => "interactive",
    };
    record(What::Start {
        size,
        host: settings::HOST.given().unwrap_or_else(node),
        pid: std::process::id(),
        level: level.into(),
        rails: rails.names().map(String::from).collect(),
        release: env!("CARGO_PKG_VERSION").into(),
    });
}

/// This rank is about to end the job, at [`Level::Fatal`].
pub fn record_fatal(reason: &str, peer: Option<Peer>) {
    record(What::Fatal { reason: reason.into(), peer });
}

pub fn record_notice(engine: &Engine, me: Peer, notice: Notice) {
    if !is_on() {
        return;
    }
    record(match notice {
        Notice::Failed { peer, evidence } => {
            let evidence = match evidence {
                Evidence::Proof => "proof",
                Evidence::Vote => "vote",
                Evidence::Resignation => "resignation",
                Evidence::Report => "report",
            };
            What::Death { peer, evidence: evidence.into(), code: engine.abort_code(peer) }
        }
        Notice::Excluded => What::Excluded,
        Notice::Revoked { comm, victim } => {
            What::Revoke { communicator: engine.name(comm), peer: victim }
        }
        Notice::Reset { comm, victim } => {
            What::Reset { communicator: engine.name(comm), peer: victim }
        }
        Notice::Trace(trace) => of_trace(engine.rail(), me, trace),
        // A trace has the same condition, whichever communicators asked for it.
        Notice::Network { .. } => return,
    });
}

fn of_trace(rails: &Rails, me: Peer, trace: Trace) -> What {
    match trace {
        Trace::Broken(peer) => What::Broken { peer },
        Trace::Rerouted { peer, way: Way::Direct(path) } => {
            let rail = Some(rails.path_name(peer, path).into());
            What::Reroute { peer, path: Some(path.into()), rail, relay: None }
        }
        Trace::Rerouted { peer, way: Way::Relay(relay) } => {
            What::Reroute { peer, path: None, rail: None, relay: Some(relay) }
        }
        Trace::Unreachable(peer) => What::Unreachable { peer },
        Trace::Reachable(peer) => What::Reachable { peer },
        Trace::Condition { condition, is_over } => of_condition(me, condition, is_over),
        Trace::Shrunk { name, successor, survivors } => {
            What::Shrink { communicator: name, successor, survivors }
        }
        Trace::Rebuilt { name, successor, replaced } => {
            What::Rebuild { communicator: name, successor, replaced }
        }
        Trace::Recovered { name, epoch, survivors } => {
            What::Recover { communicator: name, epoch, survivors }
        }
    }
}

fn of_condition(me: Peer, condition: Condition, is_over: bool) -> What {
    let other = |[low, high]: [Peer; 2]| if low == me { high } else { low };
    match (condition, is_over) {
        (Condition::Partition(peer), false) => What::Partition { peer },
        (Condition::Partition(peer), true) => What::PartitionRepair { peer },
        (Condition::Link(pair), false) => What::LinkFailure { peer: other(pair) },
        (Condition::Link(pair), true) => What::LinkRepair { peer: other(pair) },
        (Condition::Degraded { pair, .. }, true) => What::DegradationRepair { peer: other(pair) },
        (Condition::Degraded { pair, symptom, is_global }, false) => {
            let symptom = match symptom {
                Symptom::Rate => "rate",
                Symptom::RoundTrip => "round_trip",
                Symptom::Retransmissions => "retransmissions",
            };
            let scope = if is_global { "global" } else { "local" };
            What::Degradation { peer: other(pair), symptom: symptom.into(), scope: scope.into() }
        }
    }
}
