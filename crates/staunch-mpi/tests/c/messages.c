/* Sends in every mode and form, receives, exchanges and probes.
 *
 * run: -n 1
 * run: -n 3
 */
#include "peers.h"

typedef int Blocking(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int Starting(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static Blocking *const blocking[] = {MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend};
static Starting *const nonblocking[] = {MPI_Isend, MPI_Issend, MPI_Irsend, MPI_Ibsend};
static Starting *const persistent[] = {MPI_Send_init, MPI_Ssend_init, MPI_Rsend_init, MPI_Bsend_init};

/* An int in every `stride`. */
static MPI_Datatype spaced(int stride)
{
    MPI_Datatype type;
    OK(MPI_Type_create_resized(MPI_INT, 0, stride * sizeof(int), &type));
    OK(MPI_Type_commit(&type));
    return type;
}

/* What `from` sent has replaced one int in every `stride` of a ramp that started at -1. */
static void check_arrival(int *in, int count, int stride, int first)
{
    for (int i = 0; i < count * stride; i++) {
        CHECK(in[i] == (i % stride ? i - 1 : first + i));
        in[i] = i - 1;
    }
}

static void every_form(int mode, int count, int stride)
{
    MPI_Datatype type = spaced(stride);
    int *out = ramp(count * stride, rank), *in = ramp(count * stride, -1);
    MPI_Request requests[2], kept[2];
    MPI_Status statuses[2];

    for (int form = 0; form < 2; form++) {
        OK(MPI_Irecv(in, count, type, left, mode, WORLD, &requests[0]));
        OK(MPI_Barrier(WORLD));
        requests[1] = MPI_REQUEST_NULL;
        OK(form ? nonblocking[mode](out, count, type, right, mode, WORLD, &requests[1])
                : blocking[mode](out, count, type, right, mode, WORLD));
        OK(MPI_Waitall(2, requests, statuses));
        CHECK(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
        CHECK(is_status(&statuses[0], left, mode, count));
        check_arrival(in, count, stride, left);
    }

    OK(MPI_Recv_init(in, count, type, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &kept[0]));
    OK(persistent[mode](out, count, type, right, mode, WORLD, &kept[1]));
    OK(MPI_Type_free(&type));
    for (int round = 0; round < 3; round++) {
        OK(MPI_Start(&kept[0]));
        EXPECT_CLASS(MPI_Start(&kept[0]), MPI_ERR_REQUEST);
        OK(MPI_Barrier(WORLD));
        OK(MPI_Startall(1, &kept[1]));
        OK(MPI_Waitall(2, kept, statuses));
        CHECK(is_status(&statuses[0], left, mode, count));
        check_arrival(in, count, stride, left + round);
        for (int i = 0; i < count * stride; i++)
            out[i]++;
    }
    OK(MPI_Wait(&kept[0], statuses));
    CHECK(is_status(statuses, MPI_ANY_SOURCE, MPI_ANY_TAG, 0));
    OK(MPI_Request_free(&kept[0]));
    OK(MPI_Request_free(&kept[1]));
    free(out), free(in);
}

static void exchanges(int count, int stride)
{
    MPI_Datatype type = spaced(stride);
    MPI_Request request;
    MPI_Status status;
    for (int form = 0; form < 4; form++) {
        int *out = ramp(count * stride, rank), *in = ramp(count * stride, -1);
        if (form == 0)
            OK(MPI_Sendrecv(out, count, type, right, 1, in, count, type, left, 1, WORLD, &status));
        if (form == 1)
            OK(MPI_Isendrecv(out, count, type, right, 1, in, count, type, left, 1, WORLD, &request));
        if (form == 2)
            OK(MPI_Sendrecv_replace(out, count, type, right, 1, left, 1, WORLD, &status));
        if (form == 3)
            OK(MPI_Isendrecv_replace(out, count, type, right, 1, left, 1, WORLD, &request));
        if (form % 2)
            OK(MPI_Wait(&request, &status));
        CHECK(is_status(&status, left, 1, count));
        if (form < 2)
            check_arrival(in, count, stride, left);
        for (int i = 0; i < count * stride; i++)
            CHECK(out[i] == i + (form < 2 || i % stride ? rank : left));
        free(out), free(in);
    }
    OK(MPI_Type_free(&type));
}

static void probes(int count)
{
    int *out = ramp(count, rank), *in = ramp(count, -1), flag;
    MPI_Request sends[2], request;
    MPI_Message first, second;
    MPI_Status status;
    OK(MPI_Improbe(left, 9, WORLD, &flag, &first, &status));
    CHECK(!flag);
    OK(MPI_Isend(out, count, MPI_INT, right, 2, WORLD, &sends[0]));
    OK(MPI_Isend(out, count, MPI_INT, right, 3, WORLD, &sends[1]));
    OK(MPI_Probe(left, 3, WORLD, &status));
    CHECK(is_status(&status, left, 3, count));
    OK(MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &first, &status));
    CHECK(is_status(&status, left, 2, count));
    OK(MPI_Iprobe(left, MPI_ANY_TAG, WORLD, &flag, &status));
    CHECK(flag && is_status(&status, left, 3, count));
    OK(MPI_Improbe(left, MPI_ANY_TAG, WORLD, &flag, &second, MPI_STATUS_IGNORE));
    CHECK(flag);

    EXPECT_CLASS(MPI_Mrecv(in, -1, MPI_INT, &second, &status), MPI_ERR_COUNT);
    OK(MPI_Mrecv(in, count, MPI_INT, &second, &status));
    CHECK(second == MPI_MESSAGE_NULL && is_status(&status, left, 3, count));
    check_arrival(in, count, 1, left);
    OK(MPI_Imrecv(in, count, MPI_INT, &first, &request));
    OK(MPI_Wait(&request, &status));
    CHECK(first == MPI_MESSAGE_NULL && is_status(&status, left, 2, count));
    check_arrival(in, count, 1, left);
    OK(MPI_Waitall(2, sends, MPI_STATUSES_IGNORE));
    OK(MPI_Barrier(WORLD));
    free(out), free(in);
}

static void check_from_no_one(MPI_Status *status)
{
    CHECK(is_status(status, MPI_PROC_NULL, MPI_ANY_TAG, 0));
    memset(status, 1, sizeof *status);
}

static void no_one(void)
{
    int value = 7, flag, *in = ramp(LONG, 0), *out = ramp(LONG, 0);
    MPI_Request request, receive;
    MPI_Message message;
    MPI_Status status;
    for (int mode = 0; mode < 4; mode++) {
        OK(blocking[mode](&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD));
        OK(nonblocking[mode](&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request));
        OK(MPI_Test(&request, &flag, &status));
        CHECK(flag && request == MPI_REQUEST_NULL);
    }
    OK(MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status));
    check_from_no_one(&status);
    OK(MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request));
    OK(MPI_Wait(&request, &status));
    check_from_no_one(&status);
    OK(MPI_Recv_init(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request));
    OK(MPI_Start(&request));
    OK(MPI_Wait(&request, &status));
    check_from_no_one(&status);
    OK(MPI_Request_free(&request));
    OK(MPI_Iprobe(MPI_PROC_NULL, 0, WORLD, &flag, &status));
    check_from_no_one(&status);
    OK(MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, &status));
    CHECK(flag && message == MPI_MESSAGE_NO_PROC);
    check_from_no_one(&status);
    OK(MPI_Mrecv(&value, 1, MPI_INT, &message, &status));
    CHECK(message == MPI_MESSAGE_NULL);
    check_from_no_one(&status);
    OK(MPI_Isendrecv_replace(out, LONG, MPI_INT, right, 0, MPI_PROC_NULL, 0, WORLD, &request));
    OK(MPI_Irecv(in, LONG, MPI_INT, left, 0, WORLD, &receive));
    OK(MPI_Wait(&request, &status));
    check_from_no_one(&status);
    OK(MPI_Wait(&receive, &status));
    CHECK(value == 7);
    free(in), free(out);
}

static void truncation(int count)
{
    int *out = ramp(count, 100), *in = ramp(count, 0);
    MPI_Status status;
    EXPECT_CLASS(MPI_Sendrecv(out, count, MPI_INT, right, 4, in, count - 1, MPI_INT, left, 4, WORLD, &status),
                 MPI_ERR_TRUNCATE);
    CHECK(is_status(&status, left, 4, count - 1) && is_ramp(in, count - 1, 100) && in[count - 1] == count - 1);
    free(out), free(in);
}

static void bad_arguments(void)
{
    int value, flag;
    MPI_Request request;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Datatype uncommitted;
    OK(MPI_Type_contiguous(1, MPI_INT, &uncommitted));
    for (int mode = 0; mode < 4; mode++) {
        EXPECT_CLASS(blocking[mode](&value, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
        EXPECT_CLASS(blocking[mode](NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
        EXPECT_CLASS(blocking[mode](&value, 1, uncommitted, 0, 0, WORLD), MPI_ERR_TYPE);
        EXPECT_CLASS(blocking[mode](&value, 1, MPI_INT, size, 0, WORLD), MPI_ERR_RANK);
        EXPECT_CLASS(blocking[mode](&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK);
        EXPECT_CLASS(blocking[mode](&value, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG);
        EXPECT_CLASS(blocking[mode](&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM);
        EXPECT_CLASS(nonblocking[mode](&value, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG);
        EXPECT_CLASS(persistent[mode](&value, 1, MPI_INT, -7, 0, WORLD, &request), MPI_ERR_RANK);
    }
    EXPECT_CLASS(MPI_Recv(&value, 1, MPI_INT, size, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_RANK);
    EXPECT_CLASS(MPI_Irecv(&value, 1, MPI_INT, 0, -7, WORLD, &request), MPI_ERR_TAG);
    EXPECT_CLASS(MPI_Sendrecv_replace(&value, 1, MPI_INT, 0, 0, size, 0, WORLD, NULL), MPI_ERR_RANK);
    EXPECT_CLASS(MPI_Iprobe(0, 0, WORLD, NULL, MPI_STATUS_IGNORE), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    OK(MPI_Type_free(&uncommitted));
    OK(MPI_Barrier(WORLD));
    OK(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &flag, MPI_STATUS_IGNORE));
    CHECK(!flag);
    OK(MPI_Barrier(WORLD));
}

static void buffers(void)
{
    int bytes = LONG * sizeof(int) + MPI_BSEND_OVERHEAD, found, flag;
    int *out = ramp(LONG, rank), *in = ramp(LONG, 0);
    void *space = malloc(bytes), *detached;
    MPI_Request flush;
    MPI_Comm own;
    OK(MPI_Comm_dup(WORLD, &own));
    EXPECT_CLASS(MPI_Bsend(out, 1, MPI_INT, right, 0, own), MPI_ERR_BUFFER);
    EXPECT_CLASS(MPI_Buffer_attach(space, -1), MPI_ERR_ARG);
    OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    EXPECT_CLASS(MPI_Buffer_attach(space, bytes), MPI_ERR_BUFFER);
    OK(MPI_Comm_attach_buffer(own, space, bytes));
    for (int round = 0; round < 2; round++) {
        OK(MPI_Bsend(out, LONG, MPI_INT, right, 0, own));
        out[0] = -1;
        EXPECT_CLASS(MPI_Bsend(out, LONG, MPI_INT, right, 0, own), MPI_ERR_BUFFER);
        out[0] = rank;
        OK(MPI_Buffer_flush());
        OK(MPI_Comm_iflush_buffer(own, &flush));
        OK(MPI_Test(&flush, &flag, MPI_STATUS_IGNORE));
        CHECK(!flag);
        OK(MPI_Barrier(WORLD));
        OK(MPI_Recv(in, LONG, MPI_INT, left, 0, own, MPI_STATUS_IGNORE));
        CHECK(is_ramp(in, LONG, left));
        if (round)
            OK(MPI_Comm_flush_buffer(own));
        OK(MPI_Wait(&flush, MPI_STATUS_IGNORE));
    }
    OK(MPI_Comm_detach_buffer(own, &detached, &found));
    CHECK(detached == space && found == bytes);

    /* A flush does not wait for later messages. */
    OK(MPI_Buffer_iflush(&flush));
    OK(MPI_Bsend(out, LONG, MPI_INT, right, 0, own));
    OK(MPI_Wait(&flush, MPI_STATUS_IGNORE));
    OK(MPI_Recv(in, LONG, MPI_INT, left, 0, own, MPI_STATUS_IGNORE));
    OK(MPI_Buffer_detach(&detached, &found));
    CHECK(detached == MPI_BUFFER_AUTOMATIC);
    OK(MPI_Buffer_detach(&detached, &found));
    CHECK(detached == NULL && found == 0);
    OK(MPI_Comm_free(&own));
    free(space), free(out), free(in);
}

int main(void)
{
    start(MPI_THREAD_SINGLE);
    buffers();
    OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    const int counts[] = {0, 3, 40000};
    for (int i = 0; i < 3; i++) {
        for (int stride = 1; stride <= 2; stride++) {
            for (int mode = 0; mode < 4; mode++)
                every_form(mode, counts[i], stride);
            OK(MPI_Barrier(WORLD));
            exchanges(counts[i], stride);
        }
        probes(counts[i]);
    }
    no_one();
    truncation(3);
    truncation(LONG);
    bad_arguments();
    return MPI_Finalize();
}
