"""A job of puppet.c, with a rank on each host: gives the orders, and keeps what each is told."""

import contextlib
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cluster import Job, cluster, start

ANY_SOURCE = -1
ORDER_BYTES = 1024


class Told(NamedTuple):
    """An event, and the rank that got it."""

    rank: int
    comm: str
    kind: str
    about: int
    other: int = -1
    symptom: str = "-"
    is_global: bool = False
    rail: str = "tcp"


class Reply(NamedTuple):
    result: str
    value: int
    cpu_seconds: float


class Puppets:
    def __init__(self, job: Job, pipes: Sequence[int]) -> None:
        self.job = job
        self.pipes = pipes
        self.ranks = range(len(pipes))
        self.comms = ["WORLD"]
        self.orders = 0
        self.replies: dict[int, Reply] = {}
        # Those that `expect` has yet to account for, with their times.
        self.events: list[tuple[Told, float]] = []

    def order(
        self, rank: int, verb: str, comm: str = "WORLD", *numbers: int, words: str = ""
    ) -> int:
        """`numbers` are the peer, the tag and the value. Gives the number of the reply."""
        self.comms += [comm] * (comm not in self.comms)
        self.orders += 1
        peer, tag, value = (*numbers, 0, 0, 0)[:3]
        line = f"{self.orders} {verb} {self.comms.index(comm)} {peer} {tag} {value} {words}"
        self.job.lines.append((time.monotonic(), f"rank {rank}, on {comm}: {line}\n"))
        os.write(self.pipes[rank], line.encode().ljust(ORDER_BYTES, b"\0"))
        return self.orders

    def listen_until(self, condition: Callable[[], bool], wanted: object) -> None:
        while not condition():
            self.job.require(self.job.take_line(), f"the job ended before {wanted}")
            at, line = self.job.lines[-1]
            match line.split():
                case ["reply", number, result, value, cpu, *_]:
                    self.replies[int(number)] = Reply(result, int(value), float(cpu))
                case ["event", rank, comm, kind, about, other, symptom, is_global, rail]:
                    name = self.comms[int(comm)] if int(comm) >= 0 else "-"
                    details = int(about), int(other), symptom, is_global == "1", rail
                    self.events.append((Told(int(rank), name, kind, *details), at))

    def reply(self, order: int, *results: str, value: int | None = None) -> Reply:
        """Requires one of `results`, or else success."""
        self.listen_until(lambda: order in self.replies, f"the reply to order {order}")
        reply = self.replies[order]
        is_right = reply.result in (results or ["OK"]) and value in (None, reply.value)
        self.job.require(is_right, f"order {order} gave {reply}, not {results or 'OK'} {value}")
        return reply

    def do(
        self,
        rank: int,
        verb: str,
        comm: str = "WORLD",
        *numbers: int,
        gives: str = "OK",
        value: int | None = None,
    ) -> Reply:
        return self.reply(self.order(rank, verb, comm, *numbers), *gives.split("|"), value=value)

    def all_do(
        self,
        verb: str,
        comm: str = "WORLD",
        *numbers: int,
        ranks: Iterable[int] | None = None,
        gives: str = "OK",
        value: int | None = None,
    ) -> None:
        for order in [self.order(rank, verb, comm, *numbers) for rank in ranks or self.ranks]:
            self.reply(order, gives, value=value)

    def make(
        self, comm: str, notices: str, designated: Sequence[int] = (), apart: Sequence[int] = ()
    ) -> None:
        """The ranks that are `apart` get a communicator of their own, under the same name."""
        for order in [self.order(it, "split", comm, 0, 0, int(it in apart)) for it in self.ranks]:
            self.reply(order)
        for order in [self.order(it, "notices", comm, words=notices) for it in self.ranks]:
            self.reply(order)
        for rank in designated:
            self.do(rank, "designate", comm, 0, 0, 1, value=1)

    def pass_message(self, comm: str, sender: int, receiver: int, tag: int = 0) -> None:
        value = self.orders
        self.do(sender, "send", comm, receiver, tag, value)
        self.do(receiver, "recv", comm, sender, tag, value=value)

    def stream(self, sender: int, receiver: int, tag: int, words: int) -> Callable[[], None]:
        """Starts one, on the world. Gives the call that stops it and checks that all arrived."""
        poured = self.order(sender, "&pour", "WORLD", receiver, tag, words)
        drunk = self.order(receiver, "&drink", "WORLD", sender, tag)

        def stop() -> None:
            self.do(sender, "stop", "WORLD", 0, tag)
            self.reply(drunk, value=self.reply(poured).value)

        return stop

    def await_stream(self, receiver: int, tag: int, messages: int) -> None:
        """Waits until so many more have arrived."""
        before = self.do(receiver, "streamed", "WORLD", 0, tag).value
        while self.do(receiver, "streamed", "WORLD", 0, tag).value < before + messages:
            time.sleep(0.1)

    def expect(self, *groups: Iterable[Told]) -> float:
        """Waits for these events, and requires that no rank has had another since the last call.

        Gives the time of the latest.
        """
        wanted = Counter(told for group in groups for told in group)

        def got() -> Counter[Told]:
            return Counter(told for told, _ in self.events)

        self.listen_until(lambda: got() == wanted or bool(got() - wanted), list(wanted))
        self.all_do("nothing")
        self.job.require(got() == wanted, f"no policy asks for {list(got() - wanted)}")
        latest = max((at for _, at in self.events), default=0)
        self.events.clear()
        return latest

    def finish(self, excluded: Sequence[int] = ()) -> None:
        self.expect()
        for rank, order in enumerate([self.order(rank, "finalize") for rank in self.ranks]):
            self.reply(order, "EXCLUDED" if rank in excluded else "OK")
        self.job.require(self.job.finish() == 0, "the job failed")


@contextlib.contextmanager
def puppets(staunch: str, puppet: str, ranks: int, deadline: float) -> Iterator[Puppets]:
    settings = {"STAUNCH_DEADLINE": f"{deadline}s", "STAUNCH_RAILS": "shm,tcp"}
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        pipes = []
        for rank in range(ranks):
            os.mkfifo(Path(folder, str(rank)))
            pipes.append(os.open(Path(folder, str(rank)), os.O_RDWR))
            stack.callback(os.close, pipes[-1])
        hosts = stack.enter_context(cluster(ranks))
        job = start([staunch, "run"], hosts, range(ranks), [puppet, folder], settings)
        yield Puppets(stack.enter_context(job), pipes)
