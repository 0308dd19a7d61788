"""Builds an MPI program for Staunch and for each of its peers, and runs it in their fastest set-ups.

Jobs run in a private network namespace, which needs root.
"""

import math
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS = ["openmpi", "openmpi-ucx", "mpich", "intel"]
JOB_SECONDS = 40
# A new pid namespace as well, so that a job that hangs leaves no rank behind.
ISOLATED = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc",
            "sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"]
TIMED = ["bash", "-c",
         's=${EPOCHREALTIME/./}; "$@" && echo "wall $((${EPOCHREALTIME/./} - s)) us"', "bash"]


@dataclass(frozen=True)
class Job:
    """A run of the C program of that name in this folder."""

    program: str
    ranks: int
    arguments: str
    tcp: bool = False


@dataclass(frozen=True)
class Library:
    name: str
    prefix: Path
    link: str = "mpi"

    def build(self, program: str, folder: Path) -> Path:
        binary = folder / f"{program}.{self.prefix.name}"
        if not binary.exists():
            subprocess.run(["gcc", "-O2", HERE / f"{program}.c", "-o", binary,
                            f"-I{self.prefix}/include", f"-L{self.prefix}/lib",
                            f"-Wl,-rpath,{self.prefix}/lib", f"-l{self.link}"], check=True)
        return binary

    def launcher(self, job: Job) -> list[str] | None:
        """The library's fastest set-up for this job, or None where it cannot run it."""
        crowded = job.ranks > len(os.sched_getaffinity(0))
        mpiexec = f"{self.prefix}/bin/mpiexec"
        open_mpi = f"{mpiexec} --allow-run-as-root --oversubscribe"
        match self.name:
            case "staunch":
                line = f"env STAUNCH_RAILS={'tcp' if job.tcp else 'shm'} {mpiexec} --with-ft ulfm"
            case "openmpi":
                btl = "tcp --mca btl_tcp_if_include lo" if job.tcp else "sm"
                line = f"{open_mpi} --mca pml ob1 --mca btl self,{btl}"
                line += " --with-ft ulfm" if job.program == "recover" else ""
            case _ if job.program == "recover":
                return None  # no working ULFM
            case "mpich" if crowded and job.arguments:
                return None  # it never yields a shared core
            case "openmpi-ucx":
                line = (f"env UCX_TLS={'tcp' if job.tcp else 'sm'},self {open_mpi} --mca pml ucx"
                        " --mca pml_ucx_tls any --mca pml_ucx_devices any")
            case "mpich":
                line = ("env MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp"
                        f" MPIR_CVAR_NOLOCAL={int(job.tcp)} {mpiexec}"
                        f" -hosts 127.0.0.1 -bind-to {'none' if crowded else 'core'}")
            case _:
                # Unless it is shown its own libfabric, it uses the system's or fails.
                line = (f"env PATH={self.prefix}/bin:/usr/bin:/bin"
                        f" LD_LIBRARY_PATH={self.prefix}/lib FI_PROVIDER_PATH={self.prefix}/lib"
                        f" I_MPI_FABRICS={'ofi' if job.tcp else 'shm'} FI_PROVIDER=tcp"
                        f" I_MPI_THREAD_YIELD={2 * crowded} {mpiexec} -hosts 127.0.0.1")
        return [*line.split(), "-n", str(job.ranks)]

    def command(self, job: Job, folder: Path) -> list[str] | None:
        """What runs the job, or None where this library cannot. It is built in `folder`."""
        if launcher := self.launcher(job):
            return [*launcher, str(self.build(job.program, folder)), *job.arguments.split()]
        return None

    def run(self, job: Job, folder: Path) -> dict[str, float] | None:
        command = self.command(job, folder)
        return figures(command) if command else None


def peers() -> list[Library]:
    """Installs those that are missing."""
    root = Path(subprocess.check_output([HERE / "peers"], text=True).strip())
    return [Library(name, root / name.removesuffix("-ucx")) for name in PEERS]


def staunch(prefix: Path) -> Library:
    return Library("staunch", prefix.resolve(), "mpi_abi")


def figures(command: list[str]) -> dict[str, float]:
    """Runs one job, which prints lines of "NAME VALUE us". One that fails or hangs gives none."""
    try:
        done = subprocess.run([*ISOLATED, *TIMED, *command], capture_output=True, text=True,
                              timeout=JOB_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        print(f"timed out: {' '.join(command)[:300]}", file=sys.stderr)
        return {}
    lines = re.findall(r"^(\S+) ([\d.]+) us$", done.stdout, re.MULTILINE)
    found = {name: float(value) for name, value in lines}
    if "wall" not in found:
        print(f"failed: {' '.join(command)[:300]}\n{done.stderr[:500]}", file=sys.stderr)
        return {}
    return found


def cell(value: float | None) -> str:
    if value is None:
        return "-"
    return "failed" if value == math.inf else f"{value:.3f}" if value < 100 else f"{value:.0f}"


def print_row(title: str, cells: list[str]) -> None:
    print(f"{title:24}" + "".join(f"{each:>13}" for each in cells), flush=True)
