//! Starts the ranks.

use std::io::{self, PipeWriter};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::CpuSet;
use staunch_runtime::settings::TIMELINE;
use staunch_runtime::timeline::Pattern;
use staunch_witness::{Bequest, JobWitness};

use super::connection::Connection;
use super::output::Pipes;
use super::rank::Rank;
use super::recipes::{Recipe, Recipes};
use super::{Error, Job, Program, journal};
use crate::os::process::ChildSetup;

/// `PMI_FD` is the first free number from here: one digit, which is all that some shells can redirect,
/// and clear of the 3, 4 and 9 that scripts like to use.
const LOWEST_PMI_FD: RawFd = 7;

/// The same for the link to a witness, which no script needs to name.
pub const LOWEST_WITNESS_FD: RawFd = 20;

/// Two sockets, two pipes and two pidfds.
const DESCRIPTORS_PER_RANK: u64 = 6;
const SPARE_DESCRIPTORS: u64 = 32;

/// How many ranks a launcher can serve with so many descriptors.
pub fn most_ranks(descriptors: u64) -> u64 {
    descriptors.saturating_sub(SPARE_DESCRIPTORS) / DESCRIPTORS_PER_RANK
}

/// A job that has been checked against this machine, and can start.
pub struct Launcher<'a> {
    pub job: &'a Job,
    pub timeline: Option<Pattern>,
    cpus: Vec<CpuSet>,
    original_limit: Rlimit,
    /// Holds the number of `PMI_FD`, so that it replaces nothing that a rank needs.
    pmi_slot: OwnedFd,
    witness_slot: OwnedFd,
}

impl<'a> Launcher<'a> {
    pub fn new(job: &'a Job) -> Result<Self, Error> {
        let ranks = job.size();
        if ranks > staunch_runtime::MAX_LOCAL_RANKS {
            return Err(Error::TooManyRanks(ranks));
        }
        let original_limit = getrlimit(Resource::Nofile);
        check_descriptors(ranks, original_limit)?;
        setrlimit(Resource::Nofile, Rlimit { current: original_limit.maximum, ..original_limit })?;

        job.programs.iter().try_for_each(check_directory)?;
        let pmi_slot = rustix::io::fcntl_dupfd_cloexec(io::stderr(), LOWEST_PMI_FD)?;
        let witness_slot = rustix::io::fcntl_dupfd_cloexec(io::stderr(), LOWEST_WITNESS_FD)?;
        // Spares sleep, and may come to replace any rank, so they stay unbound.
        let cpus = job.binding.plan(ranks - job.spares().len())?;
        let timeline = journal::prepare(job)?;
        Ok(Self { job, timeline, cpus, original_limit, pmi_slot, witness_slot })
    }

    /// Starts every rank, giving `stdin` to rank 0. It stops at the first that cannot start.
    pub fn start(
        &self,
        stdin: Stdio,
        pipes: &mut Pipes,
        witness: &mut JobWitness,
    ) -> Result<Vec<Rank>, Error> {
        let mut stdin = Some(stdin);
        let recipes = Recipes::new(self.job);
        let start = |rank| {
            let stdin = stdin.take().unwrap_or_else(Stdio::null);
            self.start_rank(recipes.of(rank), stdin, pipes.add()?, witness.add(rank)?)
        };
        (0..self.job.size() as u32).map(start).collect()
    }

    /// Checks that `more` can start beside those that are `running`.
    pub fn check_room(&self, running: usize, more: usize) -> Result<(), Error> {
        check_descriptors(running.saturating_add(more), self.original_limit)
    }

    pub fn start_rank(
        &self,
        recipe: &Recipe,
        stdin: Stdio,
        [stdout, stderr]: [PipeWriter; 2],
        bequest: Bequest,
    ) -> Result<Rank, Error> {
        let program = &*recipe.program;
        let (connection, socket) = Connection::pair()?;
        let (pmi_fd, witness_fd) = (self.pmi_slot.as_raw_fd(), self.witness_slot.as_raw_fd());
        let mut command = Command::new(&program.path);
        command
            .args(&program.arguments)
            .envs(self.timeline.iter().map(|pattern| (TIMELINE.name, &pattern.0)))
            .envs(program.environment.iter().map(|(name, value)| (name, value)))
            .env("PMI_FD", pmi_fd.to_string())
            .env("PMI_RANK", recipe.rank.to_string())
            .env("PMI_SIZE", recipe.size.to_string())
            .envs([bequest.variable(witness_fd)])
            .stdin(stdin)
            .stdout(stdout)
            .stderr(stderr)
            .process_group(0);
        if let Some(directory) = &program.directory {
            command.current_dir(directory);
        }
        let cpus = self.cpus.get(recipe.rank as usize).copied().filter(|_| recipe.is_bound);
        let passed = vec![(socket, pmi_fd), (bequest.socket, witness_fd)];
        ChildSetup { passed, descriptor_limit: self.original_limit, cpus }.apply_to(&mut command);
        let child = command.spawn().map_err(|source| match source.kind() {
            // The fork failed, which says nothing about the program.
            io::ErrorKind::WouldBlock | io::ErrorKind::OutOfMemory => Error::System(source),
            _ => Error::Program { path: program.path.clone(), source },
        })?;
        Ok(Rank::new(Pid::from_child(&child), connection))
    }
}

fn check_descriptors(ranks: usize, limit: Rlimit) -> Result<(), Error> {
    let needed = ranks as u64 * DESCRIPTORS_PER_RANK + SPARE_DESCRIPTORS;
    match limit.maximum {
        Some(limit) if limit < needed => Err(Error::TooFewDescriptors { ranks, needed, limit }),
        _ => Ok(()),
    }
}

/// Later, a missing directory would look like a missing program.
pub fn check_directory(program: &Program) -> Result<(), Error> {
    let missing = program.directory.clone().filter(|directory| !directory.is_dir());
    missing.map_or(Ok(()), |missing| Err(Error::Directory(missing)))
}

#[cfg(test)]
mod tests {
    use rustix::process::{WaitOptions, waitpid};

    use super::*;
    use crate::job::Binding;

    fn job(programs: Vec<Program>) -> Job {
        Job { programs, binding: Binding::None, timeline: None }
    }

    #[test]
    fn each_program_has_its_own_ranks_environment_and_directory() {
        let directories = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let program = |index: usize, ranks, word: &str| Program {
            ranks,
            path: "sh".into(),
            arguments: vec!["-c".into(), "echo $WORD $PMI_SIZE > $PMI_RANK".into()],
            environment: vec![("WORD".into(), word.into())],
            directory: Some(directories[index].path().into()),
        };
        let job = job(vec![program(0, 1, "ocean"), program(1, 2, "air")]);
        assert_eq!(job.ranks().map(|(index, _)| index).collect::<Vec<_>>(), [0, 1, 1]);
        let (launcher, mut witness) = (Launcher::new(&job).unwrap(), JobWitness::new(3).unwrap());
        for rank in launcher.start(Stdio::null(), &mut Pipes::new(), &mut witness).unwrap() {
            waitpid(rank.child, WaitOptions::empty()).unwrap();
        }
        let read = |index: usize, rank| {
            std::fs::read_to_string(directories[index].path().join(rank)).unwrap()
        };
        assert_eq!([read(0, "0"), read(1, "1"), read(1, "2")], ["ocean 3\n", "air 3\n", "air 3\n"]);
    }

    #[test]
    fn a_missing_directory_is_named() {
        let job = job(vec![Program {
            ranks: 1,
            directory: Some("/dev/null/x".into()),
            ..Program::default()
        }]);
        let error = Launcher::new(&job).err().unwrap();
        assert_eq!(error.to_string(), "cannot work in /dev/null/x: it is not a directory");
    }
}
