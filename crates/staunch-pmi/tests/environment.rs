//! `Client::from_env`, each time in a new process: this test's own program, run again.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use rustix::io::{FdFlags, fcntl_getfd};
use staunch_pmi::Client;

const AS_RANK: &str = "STAUNCH_TEST_AS_RANK";

fn describe_joining() -> String {
    match Client::from_env() {
        Ok(None) => "no launcher".into(),
        Ok(Some(client)) => {
            assert_eq!(fcntl_getfd(&client), Ok(FdFlags::CLOEXEC));
            format!("rank {} of {}, then {}", client.rank(), client.size(), describe_joining())
        }
        Err(error) => error.to_string(),
    }
}

/// Runs a rank with these variables, whose descriptor 0 is a socket with the replies of start-up in it.
fn join(variables: &str) -> String {
    let (ours, mut launcher) = UnixStream::pair().unwrap();
    ours.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    let replies =
        "cmd=response_to_init\ncmd=maxes keylen_max=64 vallen_max=64\ncmd=my_kvsname kvsname=k\n";
    launcher.write_all(replies.as_bytes()).unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env_clear();
    command.envs(variables.split(' ').filter_map(|variable| variable.split_once('=')));
    command.env(AS_RANK, "1").arg("--nocapture").stdin(Stdio::from(OwnedFd::from(ours)));
    String::from_utf8(command.output().unwrap().stderr).unwrap()
}

#[test]
fn the_environment_is_checked() {
    if std::env::var_os(AS_RANK).is_some() {
        return eprint!("{}", describe_joining());
    }
    for (variables, expected) in [
        ("", "no launcher"),
        ("SLURM_JOB_ID=1 SLURM_NTASKS=8 SLURM_PROCID=0", "no launcher"),
        ("SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0", "no launcher"),
        ("OMPI_COMM_WORLD_SIZE=1 SLURM_STEP_NUM_TASKS=2", "no launcher"),
        ("SLURM_STEP_NUM_TASKS=2 PMIX_RANK=0", "this process was started by srun"),
        ("OMPI_COMM_WORLD_SIZE=2 SLURM_STEP_NUM_TASKS=1", "this process was started by Open MPI"),
        ("JSM_NAMESPACE_SIZE=2 OMPI_COMM_WORLD_SIZE=2", "this process was started by jsrun"),
        ("PMI_PORT=localhost:1", "this process was started by Hydra"),
        ("FLUX_JOB_SIZE=2", "this process was started by Flux"),
        ("PALS_RANKID=0", "this process was started by PALS"),
        ("PMIX_RANK=0", "this process was started by a PMIx launcher"),
        ("PMI_FD=0 PMI_RANK=1 PMI_SIZE=2 SLURM_STEP_NUM_TASKS=2", "rank 1 of 2"),
        ("PMI_FD=0 PMI_RANK=1 PMI_SIZE=2", "rank 1 of 2, then PMI_FD has been used already"),
        ("PMI_FD=0 PMI_SIZE=2", "PMI_RANK is not set"),
        ("PMI_FD=0 PMI_RANK=0", "PMI_SIZE is not set"),
        ("PMI_FD=0 PMI_RANK=2 PMI_SIZE=2", "PMI_RANK is 2, which is not below"),
        ("PMI_FD=0 PMI_RANK=x PMI_SIZE=2", "PMI_RANK is \"x\", which is not a number"),
        ("PMI_FD=-1 PMI_RANK=0 PMI_SIZE=1", "PMI_FD is \"-1\", which is not a number"),
        ("PMI_FD=1 PMI_RANK=0 PMI_SIZE=1", "PMI_FD is 1, which is not an open stream socket"),
        ("PMI_FD=999 PMI_RANK=0 PMI_SIZE=1", "PMI_FD is 999, which is not an open stream socket"),
        ("PMI_FD=4294967295 PMI_RANK=0 PMI_SIZE=1", "PMI_FD is 4294967295, which is not an open"),
    ] {
        let said = join(variables);
        assert!(said.starts_with(expected), "{variables}: {said}");
    }
}
