/* The MPIX_Comm calls, with ranks that are killed, and at the level where none can be.
 *
 * run: -n 5 --with-ft ulfm -- intra => 0 rank 3
 * run: -n 5 --with-ft ulfm -- inter => 0 rank 3
 * run: -n 3 -- fatal
 */
#include "deaths.h"

/* Says whether the group has just these ranks of the world, in this order, and frees it. */
static int is_group(MPI_Group group, int count, const int *expected)
{
    int members, places[] = {0, 1, 2, 3, 4}, found[5];
    MPI_Group world;
    OK(MPI_Comm_group(WORLD, &world));
    OK(MPI_Group_size(group, &members));
    OK(MPI_Group_translate_ranks(group, members, places, world, found));
    OK(MPI_Group_free(&world));
    OK(MPI_Group_free(&group));
    return members == count && !memcmp(found, expected, count * sizeof *found);
}

static int lists(int (*get)(MPI_Comm, MPI_Group *), MPI_Comm comm, int count, const int *expected)
{
    MPI_Group group;
    OK(get(comm, &group));
    return is_group(group, count, expected);
}

/* Each rank clears its own bit, in both forms of the call. */
static void agree(MPI_Comm comm, int cleared, int class)
{
    int flag = ~(1 << rank);
    MPI_Request request;
    EXPECT_CLASS(MPIX_Comm_agree(comm, &flag), class);
    CHECK(flag == ~cleared);
    flag = ~(1 << rank);
    OK(MPIX_Comm_iagree(comm, &flag, &request));
    EXPECT_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), class);
    CHECK(flag == ~cleared);
}

static void revoke_from_rank_0(MPI_Comm comm)
{
    int flag;
    OK(MPIX_Comm_is_revoked(comm, &flag));
    CHECK(!flag);
    MPIX_Comm_agree(comm, &flag);
    if (rank == 0)
        OK(MPIX_Comm_revoke(comm));
    EXPECT_CLASS(MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    OK(MPIX_Comm_is_revoked(comm, &flag));
    CHECK(flag);

    MPI_Request requests[2];
    MPI_Status statuses[2];
    EXPECT_CLASS(MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, comm), MPIX_ERR_REVOKED);
    EXPECT_CLASS(MPI_Recv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, comm, statuses), MPIX_ERR_REVOKED);
    EXPECT_CLASS(MPI_Probe(MPI_PROC_NULL, 0, comm, statuses), MPIX_ERR_REVOKED);
    OK(MPI_Ibsend(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, comm, &requests[0]));
    OK(MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, comm, &requests[1]));
    CHECK(MPI_Waitall(2, requests, statuses) == MPI_ERR_IN_STATUS);
    CHECK(statuses[0].MPI_ERROR == MPIX_ERR_REVOKED && statuses[1].MPI_ERROR == MPIX_ERR_REVOKED);
}

/* Both forms must give the same members, and the parent's error handler. */
static MPI_Comm shrink(MPI_Comm comm)
{
    MPI_Comm first, second;
    MPI_Request request;
    int relation;
    OK(MPIX_Comm_ishrink(comm, &first, &request));
    OK(MPIX_Comm_shrink(comm, &second));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_Comm_compare(first, second, &relation));
    CHECK(relation == MPI_CONGRUENT);
    EXPECT_CLASS(MPI_Send(NULL, 0, MPI_INT, size, 0, first), MPI_ERR_RANK);
    OK(MPI_Barrier(second));
    OK(MPI_Comm_free(&second));
    OK(MPI_Barrier(first));
    return first;
}

static void intra(void)
{
    const int dead[] = {3, 1};
    int count;
    MPI_Comm comm;
    OK(MPI_Comm_dup(WORLD, &comm));
    kill_rank(3);
    agree(comm, 0x17, MPIX_ERR_PROC_FAILED);
    CHECK(lists(MPIX_Comm_get_failed, comm, 1, dead));
    CHECK(lists(MPIX_Comm_failure_get_acked, comm, 0, dead));
    OK(MPIX_Comm_ack_failed(comm, 1, &count));
    CHECK(count == 1);
    agree(comm, 0x17, MPI_SUCCESS);

    kill_rank(1);
    CHECK(lists(MPIX_Comm_get_failed, comm, 2, dead) && lists(MPIX_Comm_failure_get_acked, comm, 1, dead));
    OK(MPIX_Comm_ack_failed(comm, 0, &count));
    CHECK(count == 1);
    if (rank != 4)
        OK(MPIX_Comm_failure_ack(comm));
    agree(comm, 0x15, MPIX_ERR_PROC_FAILED);
    OK(MPIX_Comm_ack_failed(comm, size, &count));
    CHECK(count == 2 && lists(MPIX_Comm_failure_get_acked, comm, 2, dead));
    revoke_from_rank_0(comm);
    agree(comm, 0x15, MPI_SUCCESS);
    CHECK(lists(MPI_Comm_group, shrink(comm), 3, (int[]){0, 2, 4}));
}

/* The even ranks face the odd ones. */
static void inter(void)
{
    int is_odd = rank % 2, flag, others = is_odd ? 0x15 : 0x02;
    MPI_Comm half, comm;
    OK(MPI_Comm_split(WORLD, is_odd, rank, &half));
    OK(MPI_Intercomm_create(half, 0, WORLD, !is_odd, 0, &comm));
    agree(comm, is_odd ? 0x15 : 0x0a, MPI_SUCCESS);
    kill_rank(3);
    CHECK(lists(MPIX_Comm_get_failed, comm, 1, (int[]){3}));
    EXPECT_CLASS(MPI_Iprobe(MPI_ANY_SOURCE, 0, comm, &flag, MPI_STATUS_IGNORE),
                 is_odd ? MPI_SUCCESS : MPIX_ERR_PROC_FAILED);
    agree(comm, others, MPIX_ERR_PROC_FAILED);
    OK(MPIX_Comm_failure_ack(comm));
    agree(comm, others, MPI_SUCCESS);
    revoke_from_rank_0(comm);

    comm = shrink(comm);
    CHECK(lists(is_odd ? MPI_Comm_remote_group : MPI_Comm_group, comm, 3, (int[]){0, 2, 4}));
    CHECK(lists(is_odd ? MPI_Comm_group : MPI_Comm_remote_group, comm, 1, (int[]){1}));
    agree(comm, others, MPI_SUCCESS);

    /* One group may lose all its members. */
    kill_rank(1);
    agree(comm, 0, MPIX_ERR_PROC_FAILED);
    MPI_Comm alone, merged;
    OK(MPIX_Comm_shrink(comm, &alone));
    OK(MPI_Comm_remote_size(alone, &flag));
    CHECK(flag == 0);
    EXPECT_CLASS(MPI_Allgather(&rank, 1, MPI_INT, &flag, 1, MPI_INT, alone), MPI_ERR_COMM);
    OK(MPI_Intercomm_merge(alone, 0, &merged));
    CHECK(lists(MPI_Comm_group, merged, 3, (int[]){0, 2, 4}));
}

static void fatal(void)
{
    int flag;
    MPI_Comm comm;
    MPI_Request request;
    OK(MPI_Comm_dup(WORLD, &comm));
    EXPECT_CLASS(MPIX_Comm_revoke(MPI_COMM_NULL), MPI_ERR_COMM);
    EXPECT_CLASS(MPIX_Comm_agree(comm, NULL), MPI_ERR_ARG);
    EXPECT_CLASS(MPIX_Comm_iagree(comm, &flag, NULL), MPI_ERR_ARG);
    EXPECT_CLASS(MPIX_Comm_shrink(comm, NULL), MPI_ERR_ARG);
    EXPECT_CLASS(MPIX_Comm_ishrink(comm, NULL, &request), MPI_ERR_ARG);
    EXPECT_CLASS(MPIX_Comm_ack_failed(comm, -1, &flag), MPI_ERR_ARG);
    EXPECT_CLASS(MPIX_Comm_get_failed(comm, NULL), MPI_ERR_ARG);
    revoke_from_rank_0(comm);
    agree(comm, 0x07, MPI_SUCCESS);
    CHECK(failures(comm) == 0 && size_of(shrink(comm)) == size);
}

int main(int argc, char **argv)
{
    start(MPI_THREAD_SINGLE);
    CHECK(argc == 2);
    if (!strcmp(argv[1], "intra"))
        intra();
    else if (!strcmp(argv[1], "inter"))
        inter();
    else
        fatal();
    return MPI_Finalize();
}
