/* Checks of who is in a group or a communicator. */
#ifndef MEMBERS_H
#define MEMBERS_H

#include "check.h"

/* Whether the group has these world ranks, as digits in order. It frees the group. */
static inline int group_is(MPI_Group group, const char *digits)
{
    MPI_Group world;
    int size, same;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    same = MPI_Group_size(group, &size) == MPI_SUCCESS && size == (int)strlen(digits);
    for (int rank = 0, found; same && rank < size; rank++)
        same = MPI_Group_translate_ranks(group, 1, &rank, world, &found) == MPI_SUCCESS && found == digits[rank] - '0';
    MPI_Group_free(&world);
    MPI_Group_free(&group);
    return same;
}

static inline MPI_Group group_of(const char *digits)
{
    MPI_Group world, group;
    int ranks[10], size = 0;
    while (*digits)
        ranks[size++] = *digits++ - '0';
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, size, ranks, &group);
    MPI_Group_free(&world);
    return group;
}

/* As group_is, and each process hears its peers under their ranks. `remote` is null within one group. */
static inline int comm_is(MPI_Comm comm, const char *local, const char *remote)
{
    const char *peers = remote ? remote : local;
    MPI_Group group;
    MPI_Request sends[10];
    int me, rank, is_inter, same, count = (int)strlen(peers);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    same = MPI_Comm_group(comm, &group) == MPI_SUCCESS && group_is(group, local);
    same = same && MPI_Comm_rank(comm, &rank) == MPI_SUCCESS && local[rank] - '0' == me;
    same = same && MPI_Comm_test_inter(comm, &is_inter) == MPI_SUCCESS && is_inter == (remote != NULL);
    if (!same || (remote && (MPI_Comm_remote_group(comm, &group) != MPI_SUCCESS || !group_is(group, remote))))
        return 0;
    for (int peer = 0; peer < count; peer++)
        MPI_Isend(&me, 1, MPI_INT, peer, 0, comm, &sends[peer]);
    for (int peer = 0, heard = -1; peer < count; peer++) {
        MPI_Status status;
        MPI_Recv(&heard, 1, MPI_INT, peer, 0, comm, &status);
        same &= heard == peers[peer] - '0' && status.MPI_SOURCE == peer;
    }
    return MPI_Waitall(count, sends, MPI_STATUSES_IGNORE) == MPI_SUCCESS && same;
}

/* Checks a new communicator, and frees it. With no `local` it must be MPI_COMM_NULL. */
#define EXPECT_COMM(comm, local, remote) CHECK(take_comm(&(comm), local, remote))

static inline int take_comm(MPI_Comm *comm, const char *local, const char *remote)
{
    return (!local || (comm_is(*comm, local, remote) && MPI_Comm_free(comm) == MPI_SUCCESS)) && *comm == MPI_COMM_NULL;
}

/* Starts MPI with errors returned, and gives this process's rank. */
static inline int start_returning(int thread_level)
{
    int rank, provided;
    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

#endif
