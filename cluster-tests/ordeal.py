"""One run of the soak: a job, the faults that its seed chooses, and the verdict on it."""

import contextlib
import os
import random
import re
import select
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cluster import IN_GUEST, PATIENCE_SECONDS, Cluster, Job, cluster, shell, start
from firewall import abort_connections, cut, cut_one_way, mend

HOSTS = 4
DEADLINE = 8.0 if IN_GUEST else 2.0
# How long the ranks work without a pause, before a fault and after it.
RUSH = DEADLINE / 50
KINDS = {
    "shm": ("kill", "stop"),
    "tcp": ("kill", "stop", "cut", "reset"),
    "fabric": ("kill", "stop", "cut", "reset"),
    # The kernel has no call that aborts another process's queue pair. A cut breaks one.
    "verbs": ("kill", "stop", "cut"),
}
CUTS = "unplugged", "down", "both ways", "one way"
# What a rank, or the launcher of one that was given up, says at its end.
GIVEN_UP = r"^excluded (\d+)|^staunch: rank (\d+) .* was killed: it was stopped or hung"


@dataclass
class Fault:
    kind: str
    # Picks among the ranks that are left.
    victim: int
    hosts: Sequence[int]
    cut: str
    # Seconds from the start of its episode.
    begins: float
    # None if it lasts until the job has got past it.
    lasts: float | None

    @staticmethod
    def draw(kind: str, dice: random.Random, hosts: Sequence[int]) -> "Fault":
        brief, borderline = dice.uniform(0, 0.5) * DEADLINE, dice.uniform(0.8, 1.6) * DEADLINE
        lasts = dice.choice([brief / 10, brief, brief, borderline, None])
        begins = dice.choice([0, RUSH, DEADLINE]) * dice.random()
        pair = dice.sample(hosts, min(2, len(hosts)))
        lasts = 0 if kind in ("kill", "reset") else lasts
        return Fault(kind, dice.randrange(840), pair, dice.choice(CUTS), begins, lasts)


@dataclass
class Verdict:
    name: str
    faults: list[str] = field(default_factory=list)
    rounds: int = 0
    # One of "hang", "wrong value" and "crash", or else "unprovoked loss", which load can explain.
    finding: str = ""
    log: str = ""


class Hang(Exception):
    pass


class Ordeal:
    def __init__(self, job: Job, hosts: Cluster, orders: Path, verdict: Verdict) -> None:
        self.job, self.hosts, self.orders, self.verdict = job, hosts, orders, verdict
        self.lines_read = 0
        self.pids: dict[int, int] = {}
        self.pidfds: dict[int, int] = {}
        # The members of each round that succeeded, and the ranks that have reported one.
        self.rounds: dict[int, list[int]] = {0: []}
        self.workers: set[int] = set()
        self.stopped: set[int] = set()
        self.killed: set[int] = set()
        self.may_lose_ranks = False

    def note(self, text: str) -> None:
        self.job.take_lines(0)
        self.job.lines.append((time.monotonic(), f"soak: {text}\n"))

    def listen(self, seconds: float) -> None:
        self.job.take_lines(seconds)
        lines, self.lines_read = self.job.lines[self.lines_read :], len(self.job.lines)
        for _, line in lines:
            if found := re.match(r"ready (\d+) pid (\d+)", line):
                with contextlib.suppress(ProcessLookupError):
                    self.pidfds[int(found[1])] = os.pidfd_open(int(found[2]))
                    self.pids[int(found[1])] = int(found[2])
            elif found := re.match(r"round (\d+) of (\d+) among \[(.*)\]", line):
                members = list(map(int, found[3].split(",")))
                self.workers.add(int(found[2]))
                if self.rounds.setdefault(int(found[1]), members) != members:
                    self.note("wrong value: two sides went on")

    def until(self, what: str, condition: Callable[[], bool]) -> None:
        limit = time.monotonic() + PATIENCE_SECONDS / 2
        while not self.job.has_ended and not condition():
            if time.monotonic() > limit:
                raise Hang(what)
            self.listen(0.1)

    def living(self) -> list[int]:
        gone = select.select(list(self.pidfds.values()), [], [], 0)[0]
        return sorted(rank for rank, pidfd in self.pidfds.items() if pidfd not in gone)

    def signal(self, rank: int, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.pidfds[rank], number)

    def resume(self) -> None:
        while self.stopped:
            self.signal(self.stopped.pop(), signal.SIGCONT)

    def inflict(self, fault: Fault) -> Callable[[], object] | None:
        """Gives the cure, or None if there was nothing to harm."""
        living, one, other = self.living(), fault.hosts[0], fault.hosts[-1]
        if len(living) < 2:
            return None
        rank = living[fault.victim % len(living)]
        self.note(f"{fault}, where the victim is {rank}")
        self.may_lose_ranks |= fault.lasts is None or fault.lasts > DEADLINE / 2
        match fault.kind, fault.cut:
            case "kill", _:
                self.killed.add(rank)
                self.signal(rank, signal.SIGKILL)
                return lambda: None
            case "stop", _:
                self.stopped.add(rank)
                self.signal(rank, signal.SIGSTOP)
                return self.resume
            case "reset", _:
                return (lambda: None) if abort_connections(one, other) else None
            case _, "unplugged":
                self.hosts.unplug(one)
                return lambda: self.hosts.plug(one)
            case _, "down":
                shell(f"ip link set sw{one} down")
                return lambda: shell(f"ip link set sw{one} up")
            case _, "both ways":
                cut(one, other)
                return lambda: mend(one, other)
            case _:
                cut_one_way(one, other)
                return lambda: mend(other)

    def run_episode(self, faults: Sequence[Fault], is_last: bool) -> None:
        """The faults are of different kinds, and may overlap. The job must get past them."""
        moments = [(it.begins - RUSH, "rush", it) for it in faults]
        moments += [(it.begins, "begin", it) for it in faults]
        moments += [(it.begins + RUSH, "calm", it) for it in faults]
        moments += [(it.begins + it.lasts, "end", it) for it in faults if it.lasts is not None]
        cures: dict[str, Callable[[], object]] = {}
        began = time.monotonic() + RUSH
        try:
            for at, action, fault in sorted(moments, key=lambda moment: moment[0]):
                time.sleep(max(0, began + at - time.monotonic()))
                if action == "rush":
                    (self.orders / "hurry").touch()
                elif action == "calm":
                    (self.orders / "hurry").unlink(missing_ok=True)
                elif action == "begin":
                    if is_last:
                        (self.orders / "finish").touch()
                    if cure := self.inflict(fault):
                        cures[fault.kind] = cure
                        self.verdict.faults.append(fault.kind)
                elif fault.kind in cures:
                    cures.pop(fault.kind)()
                    self.note(f"the {fault.kind} is over")
            self.settle()
        finally:
            for cure in cures.values():
                cure()

    def settle(self) -> None:
        """Waits for two more rounds, and for the end of every rank that they left out."""
        self.listen(0)
        due = len(self.rounds) + 2
        self.until("rounds", lambda: len(self.rounds) >= due or {*self.living()} <= self.stopped)
        # One that was voted out learns of it only when it runs.
        self.resume()
        outsiders = self.workers - {*self.rounds[max(self.rounds)]}
        self.until(f"the end of {outsiders}", lambda: outsiders.isdisjoint(self.living()))

    def describe_hang(self, what: Hang) -> None:
        self.note(f"waited in vain for {what}")
        for rank in self.living():
            stacks = f"timeout 20 gdb -batch -ex 'thread apply all bt' -p {self.pids[rank]}"
            self.note(f"rank {rank}:\n" + shell(f"{stacks} 2>&1 || :"))

    def judge(self) -> str:
        log = self.job.log
        if "wrong value" in log:
            return "wrong value"
        given_up = {int(one or other) for one, other in re.findall(GIVEN_UP, log, re.MULTILINE)}
        finished = set(map(int, re.findall(r"^finished (\d+)", log, re.MULTILINE)))
        unexplained = set(self.pids) - finished - given_up - self.killed
        crashed = re.search(r"panicked|^Error: |killed by SIG(?!KILL)", log, re.MULTILINE)
        if crashed or unexplained or not self.pids:
            return "crash"
        return "unprovoked loss" if given_up and not self.may_lose_ranks else ""


def run(staunch: str, program: str, rail: str, name: str, end: float) -> Verdict:
    """`name` is the seed of every choice. No episode but the first begins after `end`."""
    dice, verdict = random.Random(name), Verdict(name)
    ranks, per_host = dice.choice([(3, 1), (4, 1), (5, 2)] + [(6, 2), (8, 2)] * (not IN_GUEST))
    placement = [0 if rail == "shm" else rank // per_host for rank in range(ranks)]
    repair = dice.choice(["shrink", "recover", "rebuild"])
    spares = dice.choices(placement, k=dice.randint(1, 3) if repair == "rebuild" else 0)
    episodes = [
        [Fault.draw(kind, dice, sorted({*placement})) for kind in dice.sample(KINDS[rail], count)]
        for count in dice.choices([1, 2], k=dice.randint(2, 8))
    ]
    ends_in_a_fault = dice.random() < 0.3
    flags = [f"--seed={dice.getrandbits(32)}", f"--repair={repair}"]
    flags += [f"--longest-bytes={1 << (17 if IN_GUEST else 20)}", f"--pause={DEADLINE * 40:.0f}ms"]
    flags += ["--fail-atomic"] * (dice.random() < 0.3)
    rails = rail if rail == "shm" else f"shm,{rail}"
    settings = {"STAUNCH_DEADLINE": f"{DEADLINE}s", "STAUNCH_RAILS": rails, "FI_PROVIDER": "tcp"}
    settings["STAUNCH_SPARES"] = str(len(spares))

    with contextlib.ExitStack() as stack:
        orders = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        hosts = stack.enter_context(cluster(HOSTS if IN_GUEST else placement[-1] + 1))
        timeline = orders / "timeline"
        timeline.touch()
        settings["STAUNCH_TIMELINE"] = str(timeline)
        # Each wait has a limit of its own.
        limit = PATIENCE_SECONDS * (len(episodes) + 2)
        command = [program, str(orders), *flags]
        launch = start([staunch, "run"], hosts, placement + spares, command, settings, limit)
        job = stack.enter_context(launch)
        ordeal, began = Ordeal(job, hosts, orders, verdict), time.monotonic()
        ordeal.note(f"{name}: hosts {placement} and {spares}, {' '.join(flags)}")
        try:
            ordeal.until("the first round", lambda: len(ordeal.rounds) > 1)
            for faults in episodes:
                is_last = faults is episodes[-1] or time.monotonic() > end
                ordeal.run_episode(faults, is_last and ends_in_a_fault)
                if is_last or len(ordeal.living()) < 2:
                    break
            (orders / "finish").touch()
            ordeal.until("the end of the job", lambda: False)
            ordeal.listen(0)
            verdict.finding = ordeal.judge()
        except Hang as hang:
            ordeal.describe_hang(hang)
            verdict.finding = "wrong value" if "wrong value" in job.log else "hang"
        finally:
            for rank, pidfd in ordeal.pidfds.items():
                ordeal.signal(rank, signal.SIGKILL)
                os.close(pidfd)
        ordeal.note(f"the timeline:\n{timeline.read_text()}")
    verdict.rounds = len(ordeal.rounds) - 1
    if verdict.finding:
        verdict.log = "".join(f"{at - began:8.3f} {line}" for at, line in job.lines)
    return verdict
