/* Unexpected messages, a million of each kind in a full run: their payload stays within the credit,
 * the sender is held back, and they arrive in order.
 * run: -n 2 */
#include "sizes.h"

/* The bounds of docs/limits.md, and room for a connection's own buffers. */
enum { CREDIT = 4 << 20, CREDIT_EACH = 128, ENVELOPE = 320, BUFFERS = 4 << 20 };
static int *values, *room;
static MPI_Comm aside;

/* Message `index` has that tag, and starts with that value. */
static void receive(int index, int ints)
{
    /* To copy a million long ones whole would take minutes. */
    int wanted = ints == LONG && index % 512 ? 1 : ints;
    MPI_Status status;
    EXPECT_CLASS(MPI_Recv(room, wanted, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status),
                 wanted < ints ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK(status.MPI_TAG == index && is_ramp(room, wanted, index));
}

static int with_credit(int ints)
{
    return CREDIT / (ints * sizeof(int) + CREDIT_EACH);
}

static int has_come(int index)
{
    int found;
    OK(MPI_Iprobe(0, index, WORLD, &found, MPI_STATUS_IGNORE));
    return found;
}

/* The first send that lacks credit waits for its receive, so none comes after it. */
static void blocking(int count, int ints)
{
    int ahead = with_credit(ints) + 1;
    if (rank == 0) {
        for (int i = 0; i < count; i++)
            OK(MPI_Send(values + i, ints, MPI_INT, 1, i, WORLD));
        return;
    }
    if (ints < LONG)
        OK(MPI_Probe(0, ahead / 2, WORLD, MPI_STATUS_IGNORE));
    for (double until = MPI_Wtime() + 0.03; MPI_Wtime() < until;)
        CHECK(!has_come(ahead));
    for (int i = 0; i < count; i++) {
        CHECK(i % 64 || !has_come(i + ahead));
        receive(i, ints);
    }
}

/* Every envelope comes, but the sends that lack credit do not end. */
static void nonblocking(int count, int ints, long at_start)
{
    if (rank == 0) {
        MPI_Request *requests = zeroed(count, sizeof *requests);
        int ended, *indices = zeroed(count, sizeof *indices);
        for (int i = 0; i < count; i++)
            OK(MPI_Isend(values + i, ints, MPI_INT, 1, i, WORLD, &requests[i]));
        OK(MPI_Barrier(aside));
        OK(MPI_Testsome(count, requests, &ended, indices, MPI_STATUSES_IGNORE));
        CHECK(ended <= with_credit(ints));
        OK(MPI_Barrier(aside));
        OK(MPI_Waitall(count, requests, MPI_STATUSES_IGNORE));
        free(requests);
        free(indices);
        return;
    }
    OK(MPI_Probe(0, count - 1, WORLD, MPI_STATUS_IGNORE));
    long held = heap() - at_start;
    printf("%d messages of %zu bytes hold %ld KiB\n", count, ints * sizeof(int), held >> 10);
    CHECK(held <= CREDIT + (long)count * ENVELOPE + BUFFERS);
    OK(MPI_Barrier(aside));
    OK(MPI_Barrier(aside));
    for (int i = 0; i < count; i++)
        receive(i, ints);
}

int main(void)
{
    const int sizes[] = {LONG, 1024, 2};
    start(MPI_THREAD_SINGLE);
    OK(MPI_Comm_dup(WORLD, &aside));
    values = ramp(1000000 + LONG, 0);
    room = ramp(LONG, 0);
    long at_start = heap();
    for (int i = 0; i < 3; i++) {
        int count = is_full() ? 1000000 : sizes[i] == LONG ? 100 : sizes[i] > 2 ? 5000 : 40000;
        blocking(count, sizes[i]);
        OK(MPI_Barrier(aside));
        nonblocking(count, sizes[i], at_start);
        OK(MPI_Barrier(aside));
    }
    free(values);
    free(room);
    OK(MPI_Comm_free(&aside));
    OK(MPI_Finalize());
    return 0;
}
