"""Runs each of mpi4py's test files as a job, at each size, and counts the outcomes.

Usage: suite.py MPIEXEC TEST-FOLDER [TEST...]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from left_out import reason_to_leave_out

# A test's outcome is the last of these that any rank had.
OUTCOMES = ["left out", "skipped", "passed", "failed as known", "failed"]


def run_job(mpiexec: str, ranks: str, name: str) -> dict[str, list[str]]:
    """Gives each test's outcome, and the reason for it."""
    limit = os.environ.get("TEST_TIMEOUT", "1800")
    with tempfile.TemporaryDirectory() as folder:
        timeout = ["timeout", "--verbose", "--foreground", "--kill-after=5", limit]
        rank = [sys.executable, str(Path(__file__).with_name("rank.py")), folder, name]
        job = [*timeout, mpiexec, "-n", ranks, *rank]
        status = subprocess.call(job, cwd=folder, stdin=subprocess.DEVNULL)
        reports = [json.loads(it.read_text()) for it in Path(folder).glob("*.outcomes")]
    records = [record for report in reports for record in report.items()]
    outcomes = dict(sorted(records, key=lambda record: OUTCOMES.index(record[1][0])))
    if status != 0 or len(reports) != int(ranks) or not outcomes:
        outcomes[name] = ["failed", f"the job ended early, with status {status}"]
    return outcomes


def tally(outcomes: dict[str, list[str]]) -> str:
    counts = Counter(outcome for outcome, _ in outcomes.values())
    order = ["passed", "failed", "failed as known", "skipped", "left out"]
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in order)


def run_size(mpiexec: str, ranks: str, names: list[str]) -> bool:
    everything: dict[str, list[str]] = {}
    for name in names:
        started = time.monotonic()
        outcomes = run_job(mpiexec, ranks, name)
        seconds = time.monotonic() - started
        print(f"-n {ranks} {name}: {tally(outcomes)} ({seconds:.0f} s)", flush=True)
        everything |= outcomes
    skips = Counter(why for outcome, why in everything.values() if outcome == "skipped")
    for why, count in sorted(skips.items()):
        print(f"  skipped by mpi4py: {count} for {why!r}")
    for test, (outcome, why) in sorted(everything.items()):
        if outcome not in ("passed", "skipped"):
            print(f"  {outcome}: {test}: {why}")
    print(f"-n {ranks} in all: {tally(everything)}", flush=True)
    return all(outcome != "failed" for outcome, _ in everything.values())


def main(mpiexec: str, folder: str, *named: str) -> int:
    names = [name.removesuffix(".py") for name in named]
    if not named:
        for file in sorted(Path(folder).glob("test_*.py")):
            if reason := reason_to_leave_out(file.stem):
                print(f"file left out: {file.stem}: {reason}")
            else:
                names.append(file.stem)
    sizes = os.environ.get("RANKS", "1 2 5").split()
    results = [run_size(mpiexec, ranks, names) for ranks in sizes]
    return 0 if names and results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
