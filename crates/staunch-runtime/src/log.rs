//! `STAUNCH_LOG`: the library's `tracing` events as lines on stderr.

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use staunch_core::Peer;
use staunch_rails::Host;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

static ME: AtomicU32 = AtomicU32::new(0);

/// A program that has a subscriber of its own keeps it, and gets the events there.
pub(crate) fn start(level: LevelFilter, me: Peer) {
    ME.store(me, Relaxed);
    if level != LevelFilter::OFF {
        let lines =
            tracing_subscriber::fmt::layer().event_format(Line).with_writer(std::io::stderr);
        let ours = Targets::new().with_target("staunch", level);
        _ = tracing_subscriber::registry().with(lines).with(ours).try_init();
    }
}

pub(crate) fn describe_host(host: &Host) {
    let waiting = match host.crowded() {
        _ if host.is_rationed() => "they outnumber their CPU quota, so it sleeps while it waits",
        true => "they outnumber their cores, so it yields while it waits",
        false => "each has a core, so it spins while it waits",
    };
    tracing::info!("is one of {} ranks on its host; {waiting}", host.local_count());
}

struct Line;

impl<S, N> FormatEvent<S, N> for Line
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        write!(line, "staunch[{}] {}: ", ME.load(Relaxed), event.metadata().level())?;
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}
