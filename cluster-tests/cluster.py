"""Hosts whose links can be cut, and jobs that run on them."""

import contextlib
import os
import queue
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

IS_ISOLATED = "STAUNCH_TEST_IS_ISOLATED"
IN_GUEST = "RXE_GUEST" in os.environ
PATIENCE_SECONDS = int(os.environ.get("STAUNCH_TEST_TIMEOUT", "300" if IN_GUEST else "120"))
SUBNETS = "10.77.0.0/24", "10.78.0.0/24"


def isolate() -> None:
    """Runs this script again where it has a network, and a /run, of its own."""
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    if IN_GUEST:
        return
    if IS_ISOLATED not in os.environ:
        os.environ[IS_ISOLATED] = "1"
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        os.execvp("unshare", ["unshare", *as_root, "--net", "--mount", sys.executable, *sys.argv])
    shell("mount -t tmpfs run /run; ip link set lo up")


def shell(script: str) -> str:
    return subprocess.run(["sh", "-ec", script], check=True, stdout=subprocess.PIPE, text=True).stdout


@dataclass
class Cluster:
    """Host N has the address 10.77.0.(N+1) on link hN, which is plugged into bridge port swN."""

    hosts: int
    # A shell command that puts its arguments on host $host.
    enter: str

    def unplug(self, host: int) -> None:
        """Neither end is told."""
        shell(f"ip link set sw{host} nomaster")

    def plug(self, host: int) -> None:
        shell(f"ip link set sw{host} master sw")

    def add_second_link(self, one: int, other: int) -> None:
        """A cable between two namespaces, on the second subnet, which ends with them."""
        shell(f"ip -n h{one} link add second type veth peer name second netns h{other}")
        for n in one, other:
            shell(f"ip -n h{n} address add 10.78.0.{n + 1}/24 dev second")
            shell(f"ip -n h{n} link set second up")


def address(host: int) -> str:
    return f"10.77.0.{host + 1}"


@contextlib.contextmanager
def cluster(hosts: int) -> Iterator[Cluster]:
    """Network namespaces, called hN too, or in the soft-RoCE guest the devices that it has."""
    if IN_GUEST:
        guest = Cluster(hosts, "env STAUNCH_HOST=$host STAUNCH_DEVICE=rxe$host")
        try:
            yield guest
        finally:
            for host in range(hosts):
                guest.plug(host)
        return
    shell("ip link add sw up type bridge")
    for n in range(hosts):
        shell(
            f"""ip netns add h{n}
            ip link add sw{n} master sw up type veth peer name h{n} netns h{n}
            ip -n h{n} address add {address(n)}/24 dev h{n}
            ip -n h{n} link set h{n} up
            ip -n h{n} link set lo up"""
        )
    try:
        yield Cluster(hosts, "nsenter --net=/run/netns/h$host")
    finally:
        for n in range(hosts):
            shell(f"ip link delete sw{n}; ip netns delete h{n}")
        shell("ip link delete sw")


class Job:
    """A launcher's process, and each line that it has printed, with the time."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process
        self.lines: list[tuple[float, str]] = []
        self.arrivals: queue.Queue[tuple[float, str] | None] = queue.Queue()
        self.has_ended = False
        threading.Thread(target=self.read, daemon=True).start()

    def read(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            self.arrivals.put((time.monotonic(), line))
        self.arrivals.put(None)

    @property
    def log(self) -> str:
        return "".join(line for _, line in self.lines)

    def take_line(self, timeout: float | None = None) -> bool:
        """False at the end of the output, which the job's time limit makes certain."""
        arrival = None if self.has_ended else self.arrivals.get(timeout=timeout)
        self.has_ended = arrival is None
        self.lines += [arrival] if arrival else []
        return not self.has_ended

    def take_lines(self, seconds: float) -> None:
        """Takes those that have arrived, or else waits so long for one."""
        with contextlib.suppress(queue.Empty):
            while self.take_line(seconds):
                seconds = 0

    def wait_for(self, pattern: str, count: int = 1) -> float:
        """Gives the time of the `count`th line that matches."""
        while len(times := [at for at, line in self.lines if re.search(pattern, line)]) < count:
            self.require(self.take_line(), f"the job ended before /{pattern}/")
        return times[count - 1]

    def tell(self, line: str = "") -> None:
        """Gives a line to rank 0."""
        assert self.process.stdin
        print(line, file=self.process.stdin, flush=True)

    def finish(self) -> int:
        while self.take_line():
            pass
        return self.process.wait()

    def require(self, condition: bool, complaint: str) -> None:
        if not condition:
            self.process.terminate()
            self.finish()
            sys.exit(f"{self.log}{sys.argv[0]}: {complaint}: {self.process.args!r}")


@contextlib.contextmanager
def start(
    launcher: Sequence[str],
    on: Cluster,
    placement: Sequence[int],
    command: Sequence[str],
    settings: Mapping[str, str],
    seconds: int = PATIENCE_SECONDS,
) -> Iterator[Job]:
    """Runs `command` as a rank on each host in `placement`."""
    hosts = " ".join(map(str, placement))
    place = f'host=$(set -- {hosts}; shift "$PMI_RANK"; echo "$1"); exec {on.enter} "$@"'
    limited = ["timeout", "-k", "5", str(seconds)]
    with subprocess.Popen(
        [*limited, *launcher, "-n", str(len(placement)), "sh", "-c", place, "sh", *command],
        env={**os.environ, **settings},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield Job(process)
        finally:
            process.terminate()
