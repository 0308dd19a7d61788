//! What the doctor looks at.

use std::env;

use rustix::process::{Resource, getpid, getrlimit};
use staunch_runtime::settings;
use staunch_runtime::survey::{self, Survey};
use staunch_witness::{Process, Stat};

use super::Finding;
use super::Verdict::{self, Absent, Ok as Fine, Problem, Warning};
use crate::job::most_ranks;
use crate::search;

/// With less, a verbs rail does without its spare adapter, and long messages are soon copied.
const AMPLE_LOCKED_BYTES: u64 = 1 << 30;
/// A tcp rail takes one for each peer that it talks to.
const AMPLE_DESCRIPTORS: u64 = 4096;

#[derive(Default)]
struct Findings {
    topic: &'static str,
    all: Vec<Finding>,
}

pub(super) fn all() -> Vec<Finding> {
    let mut found = Findings::default();
    found.settings();
    found.launchers();
    let has_rdma = found.rails();
    found.system(has_rdma);
    found.all
}

impl Findings {
    fn add(&mut self, name: &str, verdict: Verdict, detail: impl ToString) -> &mut Finding {
        let (topic, name, detail) = (self.topic, name.into(), detail.to_string());
        self.all.push_mut(Finding { topic, name, verdict, detail, fix: None })
    }

    /// A finding that is a warning, with this fix, unless it `is_fine`.
    fn advise(&mut self, name: &str, is_fine: bool, detail: impl ToString, fix: &'static str) {
        self.add(name, if is_fine { Fine } else { Warning }, detail).fix =
            (!is_fine).then_some(fix);
    }

    fn settings(&mut self) {
        self.topic = "settings";
        let mistakes = settings::mistakes();
        for setting in settings::ALL {
            let mistake = mistakes.iter().find(|mistake| mistake.name == setting.name);
            match (mistake, setting.given()) {
                (Some(mistake), _) => _ = self.add(setting.name, Problem, mistake),
                (None, Some(value)) => _ = self.add(setting.name, Fine, value),
                (None, None) => {}
            }
        }
        settings::strays().iter().for_each(|stray| _ = self.add("unknown", Problem, stray));
        if self.all.is_empty() {
            self.add("all", Fine, "at their defaults");
        }
    }

    fn launchers(&mut self) {
        self.topic = "launchers";
        if env::var_os("PMI_FD").is_some() {
            self.add("this process", Fine, "was started by a launcher that serves PMI-1");
        } else if let Err(foreign) = staunch_pmi::Client::from_env() {
            self.add("this process", Problem, foreign);
        }
        self.add("staunch run", Fine, "on this host: staunch run -n N PROGRAM");
        let others = [
            ("Slurm", "srun", "--mpi=pmi2 --kill-on-bad-exit=0 --wait=0 --no-kill"),
            ("Hydra", "mpiexec.hydra", "-disable-auto-cleanup -hosts A,B"),
        ];
        for (name, program, flags) in others {
            match search::is_in_path(program) {
                true => self.add(name, Fine, format!("{program} {flags} staunch guard PROGRAM")),
                false => self.add(name, Absent, format!("{program} is not in PATH")),
            };
        }
    }

    /// Says whether there is an RDMA adapter that a job would use.
    fn rails(&mut self) -> bool {
        self.topic = "rails";
        let Survey { rails, within_host, between_hosts } = match survey::take() {
            Ok(survey) => survey,
            Err(error) => {
                self.add("shm", Problem, error);
                return false;
            }
        };
        for rail in &rails {
            match &rail.opened {
                Ok(place) => self.add(rail.name, Fine, place),
                Err(error) if rail.name == "shm" => self.add(rail.name, Problem, error),
                Err(error) if rail.has_hardware => self.add(rail.name, Warning, error),
                Err(error) => self.add(rail.name, Absent, error),
            };
        }

        self.topic = "choice";
        let is_listed = settings::RAILS.given().is_some();
        let why = if is_listed { "the first in STAUNCH_RAILS that reaches" } else { "the fastest" };
        match within_host {
            Ok(rail) => self.add("within a host", Fine, format!("{rail}, as {why}")),
            Err(error) => self.add("within a host", Problem, error),
        };
        let chosen = between_hosts.as_deref().unwrap_or_default();
        match (&between_hosts, chosen) {
            (Err(error), _) => self.add("between hosts", Warning, error),
            (_, [best, spares @ ..]) if !spares.is_empty() => {
                let spares = spares.join(", ");
                self.add(
                    "between hosts",
                    Fine,
                    format!("{best}, as {why}; after a fault, {spares}"),
                )
            }
            _ => self.add("between hosts", Fine, format!("{}, as {why}", chosen.concat())),
        };
        let is_idle = |name| {
            !chosen.contains(&name) && rails.iter().any(|it| it.name == name && it.opened.is_ok())
        };
        if !is_listed && is_idle("fabric") {
            let why =
                "only when STAUNCH_RAILS names it, since there is no EFA, Slingshot or Omni-Path";
            self.add("fabric", Fine, why);
        }
        rails.iter().any(|rail| rail.has_hardware)
    }

    fn system(&mut self, has_rdma: bool) {
        self.topic = "system";
        let kernel = format!("Linux {}", rustix::system::uname().release().to_string_lossy());
        let has_pidfds = Process::open(getpid()).ok().flatten().is_some_and(|it| it.has_pidfd());
        let watching = if has_pidfds { "" } else { "; no pidfds, so /proc stands in for them" };
        self.add("kernel", Fine, kernel + watching);
        if !Stat::is_available() {
            let found = self.add("/proc", Problem, "is not mounted for this PID namespace");
            found.fix = Some("mount -t proc proc /proc, or unshare --mount-proc");
        }
        if let Ok(cores) = std::thread::available_parallelism() {
            let detail = format!("{cores} by affinity and quota; more ranks than that take turns");
            self.add("processors", Fine, detail);
        }

        let limit = |resource| getrlimit(resource).current;
        let in_bytes = |limit: Option<u64>| {
            limit.map_or("unlimited".into(), |bytes| format!("{} KiB", bytes >> 10))
        };
        let locked = limit(Resource::Memlock);
        self.advise(
            "locked memory",
            !has_rdma || locked.is_none_or(|bytes| bytes >= AMPLE_LOCKED_BYTES),
            in_bytes(locked) + if has_rdma { "" } else { "; only RDMA needs any" },
            "ulimit -l unlimited, or LimitMEMLOCK=infinity in the launcher's systemd unit",
        );
        let files = getrlimit(Resource::Nofile);
        let [soft, hard] = [files.current, files.maximum].map(|it| it.unwrap_or(u64::MAX));
        self.advise(
            "open files",
            soft >= AMPLE_DESCRIPTORS,
            format!(
                "{soft}, of which each tcp peer takes one; staunch run can start {} ranks",
                most_ranks(hard)
            ),
            "ulimit -n 4096, or more than the ranks that one rank talks to",
        );
        let sparse = [
            ("file size", Resource::Fsize, "ulimit -f unlimited: shared memory is one sparse file"),
            (
                "address space",
                Resource::As,
                "ulimit -v unlimited: shared memory is mapped sparsely",
            ),
        ];
        for (name, resource, fix) in sparse {
            self.advise(name, limit(resource).is_none(), in_bytes(limit(resource)), fix);
        }
    }
}
