/* A little of all that a job does, for the tests of its surroundings. */
#ifndef WORKLOAD_H
#define WORKLOAD_H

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

#endif
