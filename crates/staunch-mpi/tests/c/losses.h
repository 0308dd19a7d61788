/* The workload, through two deaths and their repairs. */
#ifndef LOSSES_H
#define LOSSES_H

#include <signal.h>

#include "workload.h"

static inline void be_killed(void)
{
    raise(SIGKILL);
}

/* The orphan has all of the rank's descriptors until the job ends. */
static inline void leave_an_orphan(void)
{
    pid_t orphan = fork();
    CHECK(orphan >= 0);
    while (orphan == 0)
        pause();
    be_killed();
}

/* The victim calls `end` once the others have left their earlier calls, and they wait to hear of it. */
static inline void lose(MPI_Comm comm, int victim, void (*end)(void))
{
    if (rank != victim) {
        OK(MPI_Send(NULL, 0, MPI_INT, victim, 0, comm));
        EXPECT_CLASS(MPI_Probe(victim, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
        /* A repair revokes, which would end the others' probes. */
        EXPECT_CLASS(MPIX_Comm_agree(comm, &(int){1}), MPIX_ERR_PROC_FAILED);
        return;
    }
    for (int others = 1; others < size; others++)
        OK(MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE));
    end();
}

/* Works before and after a rebuild and a shrink. `end` is how the two victims go. */
static inline void work_through_deaths(void (*end)(void))
{
    int is_replacement, replaced, members = size;
    MPI_Comm rebuilt = WORLD, shrunk;
    OK(MPIX_Is_replacement(&is_replacement, &replaced));
    if (!is_replacement) {
        work(WORLD);
        lose(WORLD, 1, end);
        OK(MPIX_Comm_rebuild(WORLD, &rebuilt));
    }
    work(rebuilt);
    CHECK(size == members);
    lose(rebuilt, 0, end);
    OK(MPIX_Comm_shrink(rebuilt, &shrunk));
    work(shrunk);
    CHECK(size == members - 1);
}

#endif
