//! Shares the allowed CPUs out among the ranks.

use std::{fs, thread};

use rustix::thread::CpuSet;

use super::Error;

/// How ranks are bound to CPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Binding {
    /// An equal share of the cores if each rank can have one, else as `none`
    #[default]
    Auto,
    /// One core each
    Core,
    /// Any CPU that the launcher may use
    None,
}

/// The allowed hyperthreads of one core.
type Core = Vec<usize>;

impl Binding {
    /// Each rank's CPUs. The list is empty if ranks stay unbound.
    pub(super) fn plan(self, ranks: usize) -> Result<Vec<CpuSet>, Error> {
        // This counts the cgroup's quota.
        let quota = thread::available_parallelism().map_or(0, usize::from);
        let shares = self.share_out(&allowed_cores(), quota, ranks)?;
        let to_set = |cpus: Vec<usize>| {
            let mut set = CpuSet::new();
            cpus.into_iter().for_each(|cpu| set.set(cpu));
            set
        };
        Ok(shares.into_iter().map(to_set).collect())
    }

    fn share_out(
        self,
        cores: &[Core],
        quota: usize,
        ranks: usize,
    ) -> Result<Vec<Vec<usize>>, Error> {
        let cores_each = match self {
            Self::Auto if (1..=cores.len().min(quota)).contains(&ranks) => cores.len() / ranks,
            Self::Auto | Self::None => return Ok(Vec::new()),
            Self::Core if ranks <= cores.len() => 1,
            Self::Core => return Err(Error::TooFewCores { ranks, cores: cores.len() }),
        };
        Ok(cores.chunks(cores_each).take(ranks).map(<[Core]>::concat).collect())
    }
}

fn allowed_cores() -> Vec<Core> {
    let cpus = core_affinity::get_core_ids().unwrap_or_default();
    group_into_cores(cpus.iter().map(|cpu| cpu.id), |cpu, file| {
        fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/{file}")).ok()
    })
}

/// Orders cores by socket, so that a share spans as few as it can. A CPU of unknown topology is a core.
fn group_into_cores(
    cpus: impl Iterator<Item = usize>,
    topology: impl Fn(usize, &str) -> Option<String>,
) -> Vec<Core> {
    let first_number =
        |cpu, file| topology(cpu, file)?.split([',', '-', '\n']).next()?.parse().ok();
    let place = |cpu| {
        let socket: usize = first_number(cpu, "physical_package_id").unwrap_or(0);
        ((socket, first_number(cpu, "thread_siblings_list").unwrap_or(cpu)), cpu)
    };
    let mut placed: Vec<_> = cpus.map(place).collect();
    placed.sort_unstable();
    placed
        .chunk_by(|a, b| a.0 == b.0)
        .map(|core| core.iter().map(|&(_, cpu)| cpu).collect())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two sockets that take CPU numbers in turn, with two cores each; CPU n + 4 is the sibling of CPU n.
    fn cores(allowed: impl Iterator<Item = usize>) -> Vec<Core> {
        group_into_cores(allowed, |cpu, file| match file {
            "physical_package_id" => Some(format!("{}\n", cpu % 2)),
            _ => Some(format!("{},{}\n", cpu % 4, cpu % 4 + 4)),
        })
    }

    #[test]
    fn auto_keeps_siblings_and_sockets_together() {
        let shares = |ranks| Binding::Auto.share_out(&cores(0..8), 8, ranks).unwrap();
        assert_eq!(shares(2), [[0, 4, 2, 6], [1, 5, 3, 7]]);
        assert_eq!(shares(3), [[0, 4], [2, 6], [1, 5]]);
        assert!(shares(5).is_empty());
    }

    #[test]
    fn auto_does_not_bind_more_ranks_than_the_quota() {
        assert!(Binding::Auto.share_out(&cores(0..8), 2, 3).unwrap().is_empty());
    }

    #[test]
    fn core_uses_only_allowed_siblings() {
        let cores = cores([1, 4, 5].into_iter());
        assert_eq!(Binding::Core.share_out(&cores, 8, 2).unwrap(), [vec![4], vec![1, 5]]);
        assert!(matches!(
            Binding::Core.share_out(&cores, 8, 3),
            Err(Error::TooFewCores { ranks: 3, cores: 2 })
        ));
    }

    #[test]
    fn without_topology_each_cpu_is_a_core() {
        assert_eq!(group_into_cores(0..2, |_, _| None), [[0], [1]]);
    }
}
