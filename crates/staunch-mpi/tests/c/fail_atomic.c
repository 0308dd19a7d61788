/* A call that fails has left its buffers as they were.
 * run: -n 4 */
#include "policies.h"

enum { VICTIM = 3, OLD = -7, HUGE = 16 << 20 };

static MPI_Datatype types[2];
static const int lengths[2] = {4, LONG};

static void truncations(MPI_Comm comm, int is_atomic)
{
    for (int form = 0; form < 8; form++) {
        int count = lengths[form % 2], *data = ramp(count + 1, 0), *room = filled(2 * count, OLD);
        MPI_Request send, receive;
        OK(MPI_Isend(data, count + 1, MPI_INT, right, 0, comm, &send));
        if (form < 4) {
            EXPECT_CLASS(MPI_Recv(room, count, types[form / 2], left, 0, comm, IGNORE), MPI_ERR_TRUNCATE);
        } else {
            OK(MPI_Irecv(room, count, types[form / 2 % 2], left, 0, comm, &receive));
            EXPECT_CLASS(MPI_Wait(&receive, IGNORE), MPI_ERR_TRUNCATE);
        }
        OK(MPI_Wait(&send, IGNORE));
        if (is_atomic)
            CHECK(is_filled(room, 2 * count, OLD));
        else if (form / 2 % 2 == 0)
            CHECK(is_ramp(room, count, 0));
        free(data), free(room);
    }
}

/* The blocks lie in static memory and on the stack, further apart than any allocation can span. */
static void distant_blocks(void)
{
    static int low[2];
    int high[2], *rooms[4] = {low, high, low + 1, high + 1};
    MPI_Count counts[4] = {sizeof rank, sizeof rank, sizeof rank, sizeof rank};
    MPI_Aint places[4];
    for (int peer = 0; peer < 4; peer++)
        OK(MPI_Get_address(rooms[peer], &places[peer]));
    OK(MPI_Allgatherv_c(&rank, sizeof rank, MPI_BYTE, MPI_BOTTOM, counts, places, MPI_BYTE, WORLD));
    for (int peer = 0; peer < 4; peer++)
        CHECK(*rooms[peer] == peer);
    OK(MPI_Alltoallv_c(MPI_IN_PLACE, NULL, NULL, MPI_BYTE, MPI_BOTTOM, counts, places, MPI_BYTE, WORLD));
    for (int peer = 0; peer < 4; peer++)
        CHECK(*rooms[peer] == rank);
}

/* The survivors' parts arrive, and the victim's never does. */
enum { FORMS = 4, KINDS = 3, CALLS = FORMS * KINDS };
static MPI_Comm comms[CALLS];
static MPI_Request requests[CALLS];
static int *rooms[CALLS], *operand;

static void start_collectives(void)
{
    operand = ramp(4 * LONG, 0);
    for (int call = 0; call < CALLS; call++) {
        int count = lengths[call % 2], *room = rooms[call] = filled(8 * count, OLD);
        MPI_Datatype type = types[call / 2 % 2];
        if (call / FORMS == 0)
            OK(MPI_Iallgather(operand, count, MPI_INT, room, count, type, comms[call], &requests[call]));
        else if (call / FORMS == 1)
            OK(MPI_Iallreduce(MPI_IN_PLACE, room, count, type, MPI_SUM, comms[call], &requests[call]));
        else
            OK(MPI_Ialltoall(operand, count, MPI_INT, room, count, type, comms[call], &requests[call]));
    }
}

/* The receive succeeds, and the send does not. */
static void exchanges(MPI_Comm comm)
{
    for (int form = 0; form < 12; form++) {
        int count = lengths[form % 2], *data = ramp(count, 0), *room = filled(2 * count, OLD), code;
        MPI_Datatype type = types[form / 2 % 2];
        MPI_Request send, both;
        OK(MPI_Isend(data, count, MPI_INT, (rank + 1) % 3, 0, comm, &send));
        int from = (rank + 2) % 3;
        if (form < 4) {
            code = MPI_Sendrecv(data, count, MPI_INT, VICTIM, 0, room, count, type, from, 0, comm, IGNORE);
        } else if (form < 8) {
            code = MPI_Sendrecv_replace(room, count, type, VICTIM, 0, from, 0, comm, IGNORE);
        } else {
            OK(MPI_Isendrecv_replace(room, count, type, VICTIM, 0, from, 0, comm, &both));
            code = MPI_Wait(&both, IGNORE);
        }
        EXPECT_CLASS(code, MPI_ERR_PROC_ABORTED);
        CHECK(is_filled(room, 2 * count, OLD));
        OK(MPI_Wait(&send, IGNORE));
        free(data), free(room);
    }
}

int main(void)
{
    start_at(MPIX_FT_FAIL_ATOMIC);
    types[0] = MPI_INT, types[1] = spaced_int();
    truncations(WORLD, 1);
    truncations(dup_with(WORLD, "mpix_staging", "false"), 0);
    distant_blocks();

    int *mine = ramp(LONG, rank);
    OK(MPI_Sendrecv_replace(mine, LONG, MPI_INT, right, 0, left, 0, WORLD, IGNORE));
    CHECK(is_ramp(mine, LONG, left));
    free(mine);

    for (int call = 0; call < CALLS; call++)
        comms[call] = dup_of(WORLD);
    MPI_Comm survivors = subset(rank != VICTIM);
    int *huge = rank == 0 || rank == VICTIM ? filled(HUGE, rank ? 1 : OLD) : NULL;
    if (rank == VICTIM) {
        MPI_Send(huge, HUGE, MPI_INT, 0, 1, WORLD);
        MPI_Recv(NULL, 0, MPI_INT, 0, 2, WORLD, IGNORE);
    }
    start_collectives();
    OK(MPI_Barrier(survivors));
    if (rank == 0) {
        /* The kill falls within the transfer, unless this process loses its core for that long. */
        MPI_Request receive;
        int is_done;
        OK(MPI_Probe(VICTIM, 1, WORLD, IGNORE));
        OK(MPI_Irecv(huge, HUGE, MPI_INT, VICTIM, 1, WORLD, &receive));
        OK(MPI_Request_get_status(receive, &is_done, IGNORE));
        OK(MPIX_Comm_kill(WORLD, VICTIM));
        CHECK(is_filled(huge, HUGE, MPI_Wait(&receive, IGNORE) == MPI_SUCCESS ? 1 : OLD));
    }
    for (int call = 0; call < CALLS; call++) {
        CHECK(MPI_Wait(&requests[call], IGNORE) != MPI_SUCCESS);
        CHECK(is_filled(rooms[call], 8 * lengths[call % 2], OLD));
    }
    EXPECT_CLASS(MPI_Probe(VICTIM, 2, WORLD, IGNORE), MPI_ERR_PROC_ABORTED);
    exchanges(WORLD);
    free(huge);
    return finish(1);
}
