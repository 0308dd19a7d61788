"""Keeps a job of sweep.c asleep between its turns, so that several libraries can time the same
size within a few milliseconds of each other, while the machine is in one mood.
"""

import math
import os
import select
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from libraries import ISOLATED, JOB_SECONDS, Job, Library


class Sleeper:
    def __init__(self, name: str, process: subprocess.Popen[bytes], pipes: list[int]) -> None:
        self.name, self.process, self.pipes = name, process, pipes

    def time(self, point: str) -> float:
        """Microseconds for each message. It is infinite from when the job fails or hangs."""
        if self.process.poll() is not None:
            return math.inf
        for pipe in self.pipes:
            os.write(pipe, f"{point}\n".encode())
        output = self.process.stdout
        while output and select.select([output], [], [], JOB_SECONDS)[0]:
            if not (line := output.readline().decode()):
                break
            if line.startswith(f"{point} "):
                return float(line.split()[1])
        print(f"{self.name} failed or hung at {point}", file=sys.stderr)
        self.process.kill()
        self.process.wait()
        return math.inf


@contextmanager
def asleep(library: Library, tcp: bool, folder: Path) -> Iterator[Sleeper]:
    """Starts the job, which is built in `folder`."""
    with tempfile.TemporaryDirectory() as turns, ExitStack() as stack:
        pipes = []
        for rank in range(2):
            os.mkfifo(f"{turns}/{rank}")
            # Open for reading too, so that it does not wait for the rank.
            pipes.append(os.open(f"{turns}/{rank}", os.O_RDWR))
            stack.callback(os.close, pipes[-1])
        command = library.command(Job("sweep", 2, f"--turns {turns}", tcp), folder) or []
        # Open MPI names its files by process id, and each job's namespace has the same ids.
        with subprocess.Popen([*ISOLATED, "env", f"TMPDIR={turns}", *command],
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, bufsize=0) as job:
            try:
                yield Sleeper(library.name, job, pipes)
                stack.close()
                with suppress(subprocess.TimeoutExpired):
                    job.wait(JOB_SECONDS)
            finally:
                job.kill()
