/* The wait and test family, cancelling, freeing, and generalized requests.
 *
 * run: -n 2
 */
#include "peers.h"

#define SELF MPI_COMM_SELF

static void say(int value, int tag)
{
    OK(MPI_Send(&value, 1, MPI_INT, 0, tag, SELF));
}

static void post(int count, int *values, MPI_Request *requests)
{
    for (int tag = 0; tag < count; tag++)
        OK(MPI_Irecv(&values[tag], 1, MPI_INT, 0, tag, SELF, &requests[tag]));
}

static void any_some_and_all(void)
{
    int values[4], indices[4], index, flag, count;
    MPI_Request requests[4];
    MPI_Status statuses[4];
    post(4, values, requests);
    OK(MPI_Testany(4, requests, &index, &flag, statuses));
    CHECK(!flag && index == MPI_UNDEFINED);
    OK(MPI_Testsome(4, requests, &count, indices, statuses));
    CHECK(count == 0);

    say(12, 2);
    do
        OK(MPI_Request_get_status_any(4, requests, &index, &flag, statuses));
    while (!flag);
    CHECK(index == 2 && values[2] == 12 && is_status(statuses, 0, 2, 1));
    OK(MPI_Testall(4, requests, &flag, statuses));
    CHECK(!flag && requests[2] != MPI_REQUEST_NULL);
    statuses[0].MPI_ERROR = 77;
    OK(MPI_Waitany(4, requests, &index, statuses));
    CHECK(index == 2 && requests[2] == MPI_REQUEST_NULL && statuses[0].MPI_ERROR == 77);

    say(13, 3), say(11, 1);
    do
        OK(MPI_Request_get_status_some(4, requests, &count, indices, statuses));
    while (count < 2);
    OK(MPI_Waitsome(4, requests, &count, indices, statuses));
    CHECK(count == 2 && indices[0] == 1 && indices[1] == 3 && is_status(&statuses[1], 0, 3, 1));

    say(10, 0);
    do
        OK(MPI_Request_get_status_all(4, requests, &flag, statuses));
    while (!flag);
    OK(MPI_Testall(4, requests, &flag, statuses));
    CHECK(flag && is_ramp(values, 4, 10) && is_status(&statuses[3], MPI_ANY_SOURCE, MPI_ANY_TAG, 0));

    OK(MPI_Waitany(4, requests, &index, statuses));
    OK(MPI_Waitsome(4, requests, &count, indices, statuses));
    CHECK(index == MPI_UNDEFINED && count == MPI_UNDEFINED);
    OK(MPI_Testany(0, NULL, &index, &flag, statuses));
    CHECK(flag && index == MPI_UNDEFINED);
}

static void thousands(void)
{
    enum { MANY = 20000 };
    static MPI_Request requests[2 * MANY];
    int *in = ramp(MANY, -MANY), *out = ramp(MANY, 0);
    for (int i = 0; i < MANY; i++)
        OK(MPI_Irecv(&in[i], 1, MPI_INT, left, i, WORLD, &requests[i]));
    for (int i = MANY; i--;)
        OK(MPI_Isend(&out[i], 1, MPI_INT, right, i, WORLD, &requests[MANY + i]));
    OK(MPI_Waitall(2 * MANY, requests, MPI_STATUSES_IGNORE));
    CHECK(is_ramp(in, MANY, 0));
    free(in), free(out);
}

static int handled;

static void note(MPI_Comm *comm, int *code, ...)
{
    (void)comm;
    handled = *code;
}

/* The error goes to the request's own handler, although its communicator has been freed. */
static void error_in_status(void)
{
    int in[2], out[2] = {1, 2};
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Errhandler handler;
    MPI_Comm own;
    OK(MPI_Comm_dup(SELF, &own));
    OK(MPI_Comm_create_errhandler(note, &handler));
    OK(MPI_Comm_set_errhandler(own, handler));
    OK(MPI_Errhandler_free(&handler));
    post(1, in, requests);
    OK(MPI_Irecv(&in[1], 1, MPI_INT, 0, 0, own, &requests[1]));
    OK(MPI_Send(out, 2, MPI_INT, 0, 0, own));
    OK(MPI_Comm_free(&own));
    say(0, 0);
    CHECK(MPI_Waitall(2, requests, statuses) == MPI_ERR_IN_STATUS && handled == MPI_ERR_TRUNCATE);
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_ERR_TRUNCATE);
    CHECK(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
}

static int cancel(MPI_Request *request)
{
    int cancelled;
    MPI_Status status;
    OK(MPI_Cancel(request));
    OK(MPI_Wait(request, &status));
    OK(MPI_Test_cancelled(&status, &cancelled));
    return cancelled;
}

static void cancelling(void)
{
    int value = 0, flag = 0;
    MPI_Request request;
    OK(MPI_Recv_init(&value, 1, MPI_INT, 0, 0, SELF, &request));
    OK(MPI_Start(&request));
    CHECK(cancel(&request));
    OK(MPI_Start(&request));
    say(5, 0);
    while (!flag)
        OK(MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE));
    CHECK(!cancel(&request) && value == 5);
    OK(MPI_Request_free(&request));
    OK(MPI_Issend(&value, 1, MPI_INT, right, 0, WORLD, &request));
    CHECK(cancel(&request));
    OK(MPI_Barrier(WORLD));
    OK(MPI_Iprobe(left, 0, WORLD, &flag, MPI_STATUS_IGNORE));
    CHECK(!flag);
    OK(MPI_Barrier(WORLD));
}

/* A freed operation goes on, from a packed copy or into one. */
static void freeing(void)
{
    int *out = ramp(2 * LONG, 0), *in = ramp(LONG, -1), spread[4] = {0}, flag;
    MPI_Datatype alternate;
    MPI_Request request;
    OK(MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &alternate));
    OK(MPI_Type_commit(&alternate));
    OK(MPI_Isend(out, LONG, alternate, right, 0, WORLD, &request));
    OK(MPI_Request_free(&request));
    CHECK(request == MPI_REQUEST_NULL);
    OK(MPI_Irecv(spread, 2, alternate, 0, 0, SELF, &request));
    OK(MPI_Request_free(&request));
    OK(MPI_Type_free(&alternate));
    OK(MPI_Barrier(WORLD));
    OK(MPI_Recv(in, LONG, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE));
    for (int i = 0; i < LONG; i++)
        CHECK(in[i] == 2 * i);
    OK(MPI_Send(&out[5], 2, MPI_INT, 0, 0, SELF));
    while (((volatile int *)spread)[2] != 6)
        OK(MPI_Iprobe(0, 1, SELF, &flag, MPI_STATUS_IGNORE));
    OK(MPI_Barrier(WORLD));
    CHECK(spread[0] == 5 && spread[1] == 0);
    free(in), free(out);
}

struct calls {
    int queries, frees, cancels, code;
};

static int on_query(void *state, MPI_Status *status)
{
    struct calls *calls = state;
    calls->queries++;
    status->MPI_SOURCE = 3, status->MPI_TAG = 4;
    OK(MPI_Status_set_elements(status, MPI_INT, 5));
    OK(MPI_Barrier(SELF));
    return calls->code;
}

static int on_free(void *state)
{
    ((struct calls *)state)->frees++;
    return MPI_Barrier(SELF);
}

static int on_cancel(void *state, int is_complete)
{
    ((struct calls *)state)->cancels += 1 + is_complete;
    return MPI_Barrier(SELF);
}

static void generalized(void)
{
    struct calls calls = {0};
    MPI_Request request, copy;
    MPI_Status status;
    int flag;
    OK(MPI_Grequest_start(on_query, on_free, on_cancel, &calls, &request));
    OK(MPI_Test(&request, &flag, &status));
    OK(MPI_Cancel(&request));
    CHECK(!flag && calls.queries == 0 && calls.cancels == 1);
    OK(MPI_Grequest_complete(request));
    EXPECT_CLASS(MPI_Grequest_complete(request), MPI_ERR_REQUEST);
    OK(MPI_Cancel(&request));
    OK(MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE));
    CHECK(flag && calls.queries == 1 && calls.frees == 0 && calls.cancels == 3);
    OK(MPI_Wait(&request, &status));
    CHECK(calls.queries == 2 && calls.frees == 1 && is_status(&status, 3, 4, 5));

    OK(MPI_Grequest_start(on_query, on_free, on_cancel, &calls, &request));
    copy = request;
    OK(MPI_Request_free(&request));
    CHECK(calls.frees == 1);
    OK(MPI_Grequest_complete(copy));
    CHECK(calls.frees == 2 && calls.queries == 2);

    calls.code = MPI_ERR_IO;
    OK(MPI_Grequest_start(on_query, on_free, on_cancel, &calls, &request));
    OK(MPI_Grequest_complete(request));
    CHECK(MPI_Waitall(1, &request, &status) == MPI_ERR_IN_STATUS);
    CHECK(status.MPI_ERROR == MPI_ERR_IO && calls.frees == 3);
}

static void bad_arguments(void)
{
    int values[2], flag;
    MPI_Request requests[2], stale, null = MPI_REQUEST_NULL;
    MPI_Status statuses[2];
    post(2, values, requests);
    EXPECT_CLASS(MPI_Start(requests), MPI_ERR_REQUEST);
    EXPECT_CLASS(MPI_Grequest_complete(requests[0]), MPI_ERR_REQUEST);
    stale = requests[1];
    CHECK(cancel(&requests[1]));
    requests[1] = stale;
    EXPECT_CLASS(MPI_Waitall(2, requests, statuses), MPI_ERR_REQUEST);
    EXPECT_CLASS(MPI_Waitall(-1, requests, statuses), MPI_ERR_COUNT);
    EXPECT_CLASS(MPI_Waitall(1, NULL, statuses), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Test(requests, NULL, statuses), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Test(&stale, &flag, statuses), MPI_ERR_REQUEST);
    EXPECT_CLASS(MPI_Request_free(&null), MPI_ERR_REQUEST);
    EXPECT_CLASS(MPI_Cancel(&null), MPI_ERR_REQUEST);
    requests[1] = requests[0];
    say(0, 0);
    CHECK(MPI_Waitall(2, requests, statuses) == MPI_ERR_IN_STATUS && statuses[1].MPI_ERROR == MPI_ERR_REQUEST);

    OK(MPI_Ibarrier(WORLD, requests));
    EXPECT_CLASS(MPI_Cancel(requests), MPI_ERR_REQUEST);
    EXPECT_CLASS(MPI_Request_free(requests), MPI_ERR_REQUEST);
    OK(MPI_Wait(requests, statuses));
}

/* Rank 1 has gone on to finalize, so no wait for it could ever end. */
static void stranded(void)
{
    int values[2] = {0}, index;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    EXPECT_CLASS(MPI_Recv(values, 1, MPI_INT, 1, 0, WORLD, statuses), MPI_ERR_OTHER);
    EXPECT_CLASS(MPI_Probe(MPI_ANY_SOURCE, 0, WORLD, statuses), MPI_ERR_OTHER);
    OK(MPI_Irecv(values, 1, MPI_INT, 1, 0, WORLD, &requests[0]));
    OK(MPI_Issend(&values[1], 1, MPI_INT, 1, 0, WORLD, &requests[1]));
    EXPECT_CLASS(MPI_Waitany(2, requests, &index, statuses), MPI_ERR_OTHER);
    CHECK(MPI_Waitall(2, requests, statuses) == MPI_ERR_IN_STATUS && statuses[1 - index].MPI_ERROR == MPI_ERR_OTHER);
}

int main(void)
{
    start(MPI_THREAD_SINGLE);
    any_some_and_all();
    thousands();
    error_in_status();
    cancelling();
    freeing();
    generalized();
    bad_arguments();
    if (rank == 0)
        stranded();
    return MPI_Finalize();
}
