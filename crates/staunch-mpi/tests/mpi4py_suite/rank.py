"""One rank of a job: runs one of mpi4py's test files, and writes down each test's outcome.

Usage: rank.py REPORT-FOLDER TEST
"""

import faulthandler
import json
import os
import signal
import sys
import unittest
from pathlib import Path
from unittest import mock

from left_out import KNOWN_FAILURES, TRIED_WHILE_LOADING, reason_to_leave_out
from mpi4py import MPI

RANK = MPI.COMM_WORLD.Get_rank()


class Result(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.outcomes = {}

    def addSuccess(self, test):
        self.outcomes[test.id()] = ("passed", "")
        if test.id() in KNOWN_FAILURES:
            self.outcomes[test.id()] = ("failed", "it passes, but is listed as a known failure")

    def addSkip(self, test, reason):
        self.outcomes.setdefault(test.id(), ("skipped", reason))

    def addFailure(self, test, err):
        trace = self._exc_info_to_string(err, test)
        if (text := KNOWN_FAILURES.get(test.id())) and text in trace:
            self.outcomes[test.id()] = ("failed as known", text)
            return
        # At once, because the other ranks may now wait for ever.
        print(f"rank {RANK}: {test.id()}\n{trace}", file=sys.stderr, flush=True)
        self.outcomes[test.id()] = ("failed", repr(err[1]).splitlines()[0])

    addError = addFailure

    def addSubTest(self, test, subtest, err):
        if err:
            self.addFailure(test, err)


def each_test(suite):
    for item in suite:
        yield from each_test(item) if isinstance(item, unittest.TestSuite) else [item]


def load(name):
    tried = TRIED_WHILE_LOADING.get(name.partition(".")[0])
    if not tried:
        return unittest.defaultTestLoader.loadTestsFromName(name)
    kind, call = tried
    refusing = type(kind, (getattr(MPI, kind),), {call: mock.Mock(side_effect=NotImplementedError)})
    with mock.patch.object(MPI, kind, refusing):
        return unittest.defaultTestLoader.loadTestsFromName(name)


def main(folder, name):
    # A job that runs out of time says where each rank was.
    faulthandler.register(signal.SIGTERM, chain=True)
    faulthandler.enable()
    # As in mpi4py's own driver, the tests do without GPU arrays.
    sys.modules["cupy"] = sys.modules["numba"] = None
    if os.environ.get("NUMPY") == "no":
        sys.modules["numpy"] = None
    result, suite = Result(), unittest.TestSuite()
    for test in each_test(load(name)):
        if reason := reason_to_leave_out(test.id()):
            result.outcomes[test.id()] = ("left out", reason)
        else:
            suite.addTest(test)
    suite.run(result)
    Path(folder, f"{RANK}.outcomes").write_text(json.dumps(result.outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
