"""Sum a series in steps, and go on when a rank is killed partway.

mpiexec --with-ft ulfm -n 4 python3 recover.py
"""

import signal
import sys
from array import array

from mpi4py import MPI

STEPS = 10
TERMS_PER_STEP = 1000
FATAL_STEP = 5
FAULTS = (MPI.ERR_PROC_FAILED, MPI.ERR_REVOKED)


def sum_step(comm: MPI.Comm, step: int) -> int | None:
    """Share the step's terms among the ranks. Give None on all if it failed on any."""
    first = step * TERMS_PER_STEP
    share = sum(range(first + comm.rank, first + TERMS_PER_STEP, comm.size))
    result: int | None = None
    try:
        # The lower-case allreduce runs on a hidden communicator, which Revoke would not reach.
        total = array("q", [share])
        comm.Allreduce(MPI.IN_PLACE, total)
        result = total[0]
    except MPI.Exception as error:
        if error.error_class not in FAULTS:
            raise
        comm.Revoke()  # Releases any rank that still waits.
    try:
        return result if comm.Agree(result is not None) else None
    except MPI.Exception as error:
        if error.error_class not in FAULTS:
            raise
        return None


def main() -> int:
    """Give 0 if a rank died and the sum is right."""
    world = MPI.COMM_WORLD
    comm: MPI.Comm = world.Dup()
    total = step = 0
    while step < STEPS:
        if step == FATAL_STEP and world.rank == 1:
            signal.raise_signal(signal.SIGKILL)
        result = sum_step(comm, step)
        if result is None:
            broken, comm = comm, comm.Shrink()
            broken.Free()
        else:
            total += result
            step += 1

    expected = sum(range(STEPS * TERMS_PER_STEP))
    if comm.rank == 0:
        print(f"{comm.size} of {world.size} ranks survived;", end=" ")
        print(f"the sum is {total}, and should be {expected}")
    return int(total != expected or comm.size != world.size - 1)


if __name__ == "__main__":
    sys.exit(main())
