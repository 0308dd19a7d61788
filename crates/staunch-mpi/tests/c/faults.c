/* What messages and waits do when a rank is killed.
 *
 * run: -n 3 --with-ft ulfm -- named => 0 rank 2
 * run: -n 3 --with-ft ulfm -- wildcards => 0 rank 2
 * run: -n 3 --with-ft ulfm -- waitall => 0 rank 2
 * run: -n 3 --with-ft ulfm -- buffered => 0 rank 2
 */
#include "deaths.h"

enum { VICTIM = 2, GO = 100, NEVER };

static MPI_Comm comm;

static void meet_the_other_survivor(void)
{
    OK(MPI_Sendrecv(NULL, 0, MPI_INT, 1 - rank, GO, NULL, 0, MPI_INT, 1 - rank, GO, WORLD, MPI_STATUS_IGNORE));
}

/* Starting calls report nothing, and completing calls do. */
static void named(void)
{
    int value = rank, other, flag;
    MPI_Request requests[6];
    MPI_Message message;
    MPI_Status status;
    if (rank == VICTIM)
        for (int i = 0; i < 4; i++)
            OK(MPI_Send(&value, 1, MPI_INT, i % 2, 0, comm));
    kill_rank(VICTIM);

    /* What it sent is there until the death has been reported on this communicator. */
    OK(MPI_Recv(&value, 1, MPI_INT, VICTIM, 0, comm, &status));
    CHECK(value == VICTIM);
    OK(MPI_Isend(&value, 1, MPI_INT, VICTIM, 0, comm, &requests[0]));
    EXPECT_CLASS(MPI_Request_get_status(requests[0], &flag, &status), MPIX_ERR_PROC_FAILED);
    EXPECT_CLASS(MPI_Recv(&value, 1, MPI_INT, VICTIM, 0, comm, &status), MPIX_ERR_PROC_FAILED);

    OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    OK(MPI_Irecv(&other, 1, MPI_INT, VICTIM, 0, comm, &requests[1]));
    OK(MPI_Issend(&value, 1, MPI_INT, VICTIM, 0, comm, &requests[2]));
    OK(MPI_Ibsend(&value, 1, MPI_INT, VICTIM, 0, comm, &requests[3]));
    OK(MPI_Isendrecv(&value, 1, MPI_INT, VICTIM, 0, NULL, 0, MPI_INT, MPI_PROC_NULL, 0, comm, &requests[4]));
    OK(MPI_Send_init(&value, 1, MPI_INT, VICTIM, 0, comm, &requests[5]));
    OK(MPI_Start(&requests[5]));
    for (int i = 0; i < 6; i++) {
        EXPECT_CLASS(MPI_Test(&requests[i], &flag, &status), MPIX_ERR_PROC_FAILED);
        CHECK(flag && (requests[i] == MPI_REQUEST_NULL) == (i < 5));
    }
    OK(MPI_Request_free(&requests[5]));
    EXPECT_CLASS(MPI_Send(&value, 1, MPI_INT, VICTIM, 0, comm), MPIX_ERR_PROC_FAILED);
    EXPECT_CLASS(MPI_Bsend(&value, 1, MPI_INT, VICTIM, 0, comm), MPIX_ERR_PROC_FAILED);
    EXPECT_CLASS(MPI_Iprobe(VICTIM, 0, comm, &flag, &status), MPIX_ERR_PROC_FAILED);
    EXPECT_CLASS(MPI_Mprobe(VICTIM, 0, comm, &message, &status), MPIX_ERR_PROC_FAILED);

    /* In a ring with a gap, each survivor's good half still works. */
    value = rank;
    EXPECT_CLASS(MPI_Sendrecv_replace(&value, 1, MPI_INT, right, 1, left, 1, comm, &status), MPIX_ERR_PROC_FAILED);
    CHECK(value == 0);
}

static void wildcards(void)
{
    int value = -1, other, flag, index, count;
    MPI_Request request, posted;
    MPI_Status status;
    OK(MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &request));
    posted = request;
    if (rank == VICTIM)
        raise(SIGKILL);
    EXPECT_CLASS(MPI_Wait(&request, &status), MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT_CLASS(MPI_Test(&request, &flag, &status), MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT_CLASS(MPI_Waitany(1, &request, &index, &status), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK(!flag && index == 0);
    CHECK(MPI_Waitsome(1, &request, &count, &index, &status) == MPI_ERR_IN_STATUS);
    CHECK(count == 1 && status.MPI_ERROR == MPIX_ERR_PROC_FAILED_PENDING);
    CHECK(MPI_Waitall(1, &request, &status) == MPI_ERR_IN_STATUS);
    CHECK(request == posted && status.MPI_ERROR == MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT_CLASS(MPI_Recv(&other, 1, MPI_INT, MPI_ANY_SOURCE, 1, comm, &status), MPIX_ERR_PROC_FAILED);
    EXPECT_CLASS(MPI_Iprobe(MPI_ANY_SOURCE, 1, comm, &flag, &status), MPIX_ERR_PROC_FAILED);
    meet_the_other_survivor();

    /* Matching comes first, and the blocking receive was withdrawn. */
    OK(MPI_Send(&rank, 1, MPI_INT, 1 - rank, 0, comm));
    OK(MPI_Send(&rank, 1, MPI_INT, 1 - rank, 1, comm));
    meet_the_other_survivor();
    OK(MPI_Wait(&request, &status));
    OK(MPI_Recv(&other, 1, MPI_INT, MPI_ANY_SOURCE, 1, comm, &status));
    CHECK(value == 1 - rank && other == 1 - rank);

    OK(MPIX_Comm_failure_ack(comm));
    OK(MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 2, comm, &request));
    OK(MPI_Test(&request, &flag, &status));
    OK(MPI_Send(&rank, 1, MPI_INT, 1 - rank, 2, comm));
    OK(MPI_Wait(&request, &status));
}

/* The failed request comes after one that would never complete. */
static void waitall(void)
{
    int values[3], flag;
    MPI_Request requests[3];
    MPI_Status statuses[3];
    if (rank == VICTIM) {
        for (int i = 0; i < 2; i++)
            OK(MPI_Recv(NULL, 0, MPI_INT, i, GO, comm, statuses));
        raise(SIGKILL);
    }
    OK(MPI_Irecv(&values[0], 1, MPI_INT, 1 - rank, NEVER, comm, &requests[0]));
    OK(MPI_Irecv(&values[1], 1, MPI_INT, VICTIM, NEVER, comm, &requests[1]));
    OK(MPI_Isend(NULL, 0, MPI_INT, VICTIM, GO, comm, &requests[2]));
    CHECK(MPI_Waitall(3, requests, statuses) == MPI_ERR_IN_STATUS);
    CHECK(statuses[0].MPI_ERROR == MPI_ERR_PENDING && requests[0] != MPI_REQUEST_NULL);
    CHECK(statuses[1].MPI_ERROR == MPIX_ERR_PROC_FAILED && requests[1] == MPI_REQUEST_NULL);
    CHECK(statuses[2].MPI_ERROR == MPI_SUCCESS && requests[2] == MPI_REQUEST_NULL);

    OK(MPI_Irecv(&values[1], 1, MPI_INT, VICTIM, NEVER, comm, &requests[1]));
    CHECK(MPI_Testall(3, requests, &flag, statuses) == MPI_ERR_IN_STATUS);
    CHECK(!flag && statuses[0].MPI_ERROR == MPI_ERR_PENDING);

    /* This one's send fails at once, and it ends later, with its receive. */
    OK(MPI_Isendrecv(&rank, 1, MPI_INT, VICTIM, 0, &values[1], 1, MPI_INT, 1 - rank, 0, comm, &requests[1]));
    OK(MPI_Send(&rank, 1, MPI_INT, 1 - rank, 0, comm));
    CHECK(MPI_Waitall(2, requests, statuses) == MPI_ERR_IN_STATUS);
    CHECK(statuses[1].MPI_ERROR == MPIX_ERR_PROC_FAILED && values[1] == 1 - rank);

    meet_the_other_survivor();
    if (rank == 0)
        OK(MPIX_Comm_revoke(comm));
    EXPECT_CLASS(MPI_Wait(&requests[0], statuses), MPIX_ERR_REVOKED);
}

/* A message for the dead does not hold up a flush. */
static void buffered(void)
{
    int *out = ramp(LONG, 0), bytes;
    void *detached;
    OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    OK(MPI_Bsend(out, LONG, MPI_INT, VICTIM, NEVER, comm));
    OK(MPI_Barrier(WORLD));
    if (rank == VICTIM)
        raise(SIGKILL);
    OK(MPI_Buffer_detach(&detached, &bytes));
    CHECK(failures(comm) == 1);
    free(out);
}

int main(int argc, char **argv)
{
    start(MPI_THREAD_SINGLE);
    CHECK(argc == 2 && size == 3);
    OK(MPI_Comm_dup(WORLD, &comm));
    if (!strcmp(argv[1], "named"))
        named();
    else if (!strcmp(argv[1], "wildcards"))
        wildcards();
    else if (!strcmp(argv[1], "waitall"))
        waitall();
    else
        buffered();
    return MPI_Finalize();
}
