/* What the tests of messages and of faults share. */
#ifndef PEERS_H
#define PEERS_H

#include "check.h"

#define OK(call) EXPECT_CLASS(call, MPI_SUCCESS)
#define WORLD MPI_COMM_WORLD

/* More ints than any rail sends before the receive is posted. */
#define LONG (1 << 18)

static int rank, size, left, right;

static inline void start(int level)
{
    int provided;
    OK(MPI_Init_thread(NULL, NULL, level, &provided));
    CHECK(provided == level);
    OK(MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN));
    OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN));
    OK(MPI_Comm_rank(WORLD, &rank));
    OK(MPI_Comm_size(WORLD, &size));
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
}

static inline int *ramp(int count, int first)
{
    int *values = malloc((count + 1) * sizeof *values);
    CHECK(values);
    for (int i = 0; i < count; i++)
        values[i] = first + i;
    return values;
}

static inline int is_ramp(const int *values, int count, int first)
{
    for (int i = 0; i < count; i++)
        if (values[i] != first + i)
            return 0;
    return 1;
}

static inline int is_status(const MPI_Status *status, int source, int tag, int ints)
{
    int count, cancelled;
    OK(MPI_Get_count(status, MPI_INT, &count));
    OK(MPI_Test_cancelled(status, &cancelled));
    return status->MPI_SOURCE == source && status->MPI_TAG == tag && count == ints && !cancelled;
}

static inline int size_of(MPI_Comm comm)
{
    int members;
    OK(MPI_Comm_size(comm, &members));
    return members;
}

#endif
