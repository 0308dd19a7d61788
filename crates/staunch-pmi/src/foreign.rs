//! Launchers that start several tasks without PMI-1. Each task would take itself for a whole job.

use crate::Error;

const USE_ANOTHER: &str = "use `srun --mpi=pmi2`, MPICH's `mpiexec` or, on one host, `staunch run`";

struct Launcher {
    name: &'static str,
    /// A variable that it gives its tasks, and no batch script or interactive shell.
    sign: &'static str,
    /// The one that holds the number of tasks, if any does.
    count: Option<&'static str>,
    advice: &'static str,
}

impl Launcher {
    const fn counting(name: &'static str, count: &'static str, advice: &'static str) -> Self {
        Self { name, sign: count, count: Some(count), advice }
    }
}

/// Those that start their daemons through a scheduler come before it, since their tasks inherit its
/// variables.
const LAUNCHERS: [Launcher; 7] = [
    Launcher {
        name: "Hydra with -pmi-port",
        sign: "PMI_PORT",
        count: None,
        advice: "leave that flag out",
    },
    Launcher::counting("jsrun", "JSM_NAMESPACE_SIZE", USE_ANOTHER),
    Launcher::counting("Open MPI's mpirun", "OMPI_COMM_WORLD_SIZE", USE_ANOTHER),
    Launcher { name: "PALS", sign: "PALS_RANKID", count: Some("PMI_SIZE"), advice: USE_ANOTHER },
    Launcher::counting("Flux", "FLUX_JOB_SIZE", "add `-o pmi=simple`"),
    Launcher::counting("srun", "SLURM_STEP_NUM_TASKS", "use `srun --mpi=pmi2`"),
    Launcher { name: "a PMIx launcher", sign: "PMIX_RANK", count: None, advice: USE_ANOTHER },
];

/// Fails if a process without `PMI_FD` may be one task of several.
pub(crate) fn check() -> Result<(), Error> {
    let variable = |name| std::env::var_os(name);
    let Some(launcher) = LAUNCHERS.iter().find(|it| variable(it.sign).is_some()) else {
        return Ok(());
    };
    if launcher.count.and_then(variable).is_some_and(|count| count == "1") {
        return Ok(());
    }
    Err(Error::Foreign { launcher: launcher.name, sign: launcher.sign, advice: launcher.advice })
}
