/* Messages whose two ends lay out their data differently, at lengths around each change of protocol and in bursts.
 *
 * run: -n 1
 * run: -n 2
 */
#include "peers.h"

enum { GAP = -1, SHAPES = 3, SPREAD = 3 };

/* Where the nth int lies: with no gaps, in a vector of threes, or at uneven distances. */
static int place(int shape, int n)
{
    return shape == 0 ? n : shape == 1 ? n / 3 * 5 + n % 3 : 2 * n + n % 7 / 4;
}

static MPI_Datatype type_of(int shape, int count)
{
    MPI_Datatype type;
    int *places = ramp(count, 0);
    for (int n = 0; n < count; n++)
        places[n] = place(shape, n);
    OK(MPI_Type_create_indexed_block(count, 1, places, MPI_INT, &type));
    OK(MPI_Type_commit(&type));
    free(places);
    return type;
}

/* Room for `room` ints, of which the first `count` are a ramp. */
static int *laid_out(int shape, int room, int count, int first)
{
    int *values = ramp(SPREAD * room, 0);
    for (int i = 0; i < SPREAD * room; i++)
        values[i] = GAP;
    for (int n = 0; n < count; n++)
        values[place(shape, n)] = first + n;
    return values;
}

static void pass_on(int from_shape, int to_shape, int count, int room, int is_early)
{
    int arrived = count < room ? count : room;
    int *out = laid_out(from_shape, count, count, rank), *in = laid_out(to_shape, room, 0, 0);
    int *expected = laid_out(to_shape, room, arrived, left);
    MPI_Datatype from = type_of(from_shape, count), to = type_of(to_shape, room);
    MPI_Request send, receive;
    MPI_Status status;

    if (!is_early) {
        OK(MPI_Irecv(in, 1, to, left, 0, WORLD, &receive));
        OK(MPI_Barrier(WORLD));
    }
    OK(MPI_Isend(out, 1, from, right, 0, WORLD, &send));
    if (is_early) {
        OK(MPI_Probe(left, 0, WORLD, &status));
        OK(MPI_Irecv(in, 1, to, left, 0, WORLD, &receive));
    }
    OK(MPI_Type_free(&from));
    OK(MPI_Type_free(&to));
    EXPECT_CLASS(MPI_Wait(&receive, &status), count > room ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
    CHECK(is_status(&status, left, 0, arrived));
    CHECK(!memcmp(in, expected, SPREAD * room * sizeof *in));
    free(out), free(in), free(expected);
}

/* On a network these go several to a write. Each buffer is spoilt as soon as its send has ended. */
static void pass_on_burst(int count)
{
    enum { BURST = 48 };
    MPI_Datatype types[SHAPES];
    MPI_Request sends[BURST];
    int *out[BURST], ended;

    for (int shape = 0; shape < SHAPES; shape++)
        types[shape] = type_of(shape, count);
    for (int i = 0; i < BURST; i++)
        out[i] = laid_out(i % SHAPES, count, count, rank + i);
    for (int i = 0; i < BURST; i++)
        OK(MPI_Isend(out[i], 1, types[i % SHAPES], right, 0, WORLD, &sends[i]));
    for (int i = 0; i < BURST; i++) {
        int shape = i / SHAPES % SHAPES;
        int *in = laid_out(shape, count, 0, 0), *expected = laid_out(shape, count, count, left + i);
        for (int other = 0; other < BURST; other++) {
            OK(MPI_Test(&sends[other], &ended, MPI_STATUS_IGNORE));
            if (ended && other >= i)
                out[other][0] = out[other][place(other % SHAPES, count - 1)] = GAP;
        }
        OK(MPI_Recv(in, 1, types[shape], left, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK(!memcmp(in, expected, SPREAD * count * sizeof *in));
        free(in), free(expected);
    }
    OK(MPI_Waitall(BURST, sends, MPI_STATUSES_IGNORE));
    for (int i = 0; i < BURST; i++)
        free(out[i]);
    for (int shape = 0; shape < SHAPES; shape++)
        OK(MPI_Type_free(&types[shape]));
}

int main(void)
{
    static const int counts[] = {9, 4095, 4098, 8193, 16386, 50001};
    start(MPI_THREAD_SINGLE);
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        for (int shapes = 1; shapes < SHAPES * SHAPES; shapes++)
            for (int spare = -3; spare <= 3; spare += 3)
                pass_on(shapes / SHAPES, shapes % SHAPES, counts[i], counts[i] + spare, (i + shapes + spare) % 2);
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        pass_on_burst(counts[i]);
    return MPI_Finalize();
}
