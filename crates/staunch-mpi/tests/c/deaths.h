/* What the tests of faults share. The others must compile with no ULFM. */
#ifndef DEATHS_H
#define DEATHS_H

#include <signal.h>

#include "peers.h"

static inline int failures(MPI_Comm comm)
{
    MPI_Group failed;
    int count;
    OK(MPIX_Comm_get_failed(comm, &failed));
    OK(MPI_Group_size(failed, &count));
    OK(MPI_Group_free(&failed));
    return count;
}

/* Kills the victim, and waits until this rank knows. It reports nothing on any other communicator. */
static inline void kill_rank(int victim)
{
    if (rank == victim)
        raise(SIGKILL);
    EXPECT_CLASS(MPI_Probe(victim, 32000, WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
}

#endif
