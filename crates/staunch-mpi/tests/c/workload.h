/* A little of all that a job does, for the tests of its surroundings. */
#ifndef WORKLOAD_H
#define WORKLOAD_H

#include <signal.h>
#include <unistd.h>

#include "windows.h"

/* The ints in a large transfer. An emulated machine is given fewer. */
#ifndef BULK
#define BULK LONG
#endif

/* Puts the even and the odd ranks on two hosts. Call it before MPI starts. */
static inline void move_apart(void)
{
    const char *own = getenv("PMI_RANK");
    CHECK(own && setenv("STAUNCH_HOST", atoi(own) % 2 ? "odd" : "even", 1) == 0);
    CHECK(setenv("STAUNCH_INTERFACE", "lo", 0) == 0);
}

static inline void pass_round(MPI_Comm comm, int *out, int *in, int count)
{
    for (int i = 0; i < count; i++)
        out[i] = rank + count + i;
    OK(MPI_Sendrecv(out, count, MPI_INT, right, 1, in, count, MPI_INT, left, 1, comm, MPI_STATUS_IGNORE));
    CHECK(is_ramp(in, count, left + count));
}

static inline void use_window(MPI_Comm comm, int flavor)
{
    Window window = make_window(flavor, BULK, comm);
    int *values = ramp(BULK, rank);
    OK(MPI_Win_fence(0, window.win));
    OK(MPI_Put(values, BULK, MPI_INT, right, 0, BULK, MPI_INT, window.win));
    OK(MPI_Win_fence(0, window.win));
    CHECK(is_ramp(window.own, BULK, left));
    OK(MPI_Get(values, BULK, MPI_INT, left, 0, BULK, MPI_INT, window.win));
    OK(MPI_Win_fence(0, window.win));
    CHECK(is_ramp(values, BULK, (left + size - 1) % size));
    free_window(&window);
    free(values);
}

/* Messages of several sizes from both kinds of memory, a reduction, and both kinds of window. */
static inline void work(MPI_Comm comm)
{
    int *plain = ramp(2 * BULK, 0), *in = ramp(2 * BULK, 0), *allocated, sum;
    OK(MPI_Comm_rank(comm, &rank));
    size = size_of(comm), left = (rank + size - 1) % size, right = (rank + 1) % size;
    OK(MPI_Alloc_mem(2 * BULK * sizeof(int), MPI_INFO_NULL, &allocated));
    for (int count = 2 * BULK; count > 0; count /= 64) {
        pass_round(comm, plain, in, count);
        pass_round(comm, allocated, in, count);
    }
    OK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm));
    CHECK(sum == size * (size - 1) / 2);
    use_window(comm, MPI_WIN_FLAVOR_ALLOCATE);
    use_window(comm, MPI_WIN_FLAVOR_CREATE);
    OK(MPI_Free_mem(allocated));
    free(plain), free(in);
}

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
