/* What a death does to the messages in each mode, and how a mode is set.
 * run: -n 4 */
#include "policies.h"

#define MODE "mpix_message_mode"
enum { VICTIM = 3 };

static void says(int code, const char *words)
{
    char message[MPI_MAX_ERROR_STRING];
    int length;
    OK(MPI_Error_string(code, message, &length));
    CHECK(strstr(message, words));
}

static void settings(void)
{
    MPI_Comm comm = dup_of(WORLD), child;
    MPI_Request request;
    CHECK(has_hint(comm, MODE, "cont") && has_hint(comm, "mpi_error_uniform", "local"));
    CHECK(has_hint(comm, "mpi_error_range", "operation"));
    const char *keys[] = {MODE, "mpi_error_uniform", "mpi_error_range", "mpix_staging", "mpix_piggyback"};
    for (int i = 0; i < 5; i++) {
        MPI_Info bad = hint(keys[i], "maybe");
        EXPECT_CLASS(MPI_Comm_dup_with_info(comm, bad, &child), MPI_ERR_INFO_VALUE);
        EXPECT_CLASS(MPI_Comm_idup_with_info(comm, bad, &child, &request), MPI_ERR_INFO_VALUE);
        EXPECT_CLASS(MPI_Comm_set_info(comm, bad), MPI_ERR_INFO_VALUE);
        says(MPI_ERR_INFO_VALUE, keys[i]);
    }

    MPI_Info reset = hint(MODE, "reset"), uneven = rank == 1 ? reset : MPI_INFO_NULL;
    EXPECT_CLASS(MPI_Comm_set_info(comm, uneven), MPI_ERR_NOT_SAME);
    says(MPI_ERR_NOT_SAME, MODE);
    EXPECT_CLASS(MPI_Comm_dup_with_info(comm, uneven, &child), MPI_ERR_NOT_SAME);
    CHECK(child == MPI_COMM_NULL);
    OK(MPI_Comm_idup_with_info(comm, uneven, &child, &request));
    EXPECT_CLASS(MPI_Wait(&request, IGNORE), MPI_ERR_NOT_SAME);
    OK(MPI_Comm_free(&child));
    CHECK(has_hint(comm, MODE, "cont"));

    OK(MPI_Comm_idup_with_info(comm, reset, &child, &request));
    OK(MPI_Wait(&request, IGNORE));
    CHECK(has_hint(child, MODE, "reset") && has_hint(comm, MODE, "cont"));
    CHECK(has_hint(dup_of(child), MODE, "reset"));
    CHECK(has_hint(dup_with(child, "mpi_error_range", "group"), MODE, "reset"));
    CHECK(has_hint(dup_with(child, MODE, "cont"), MODE, "cont"));
    OK(MPI_Comm_split(child, 0, 0, &comm));
    CHECK(has_hint(comm, MODE, "cont"));
}

int main(void)
{
    start_at(MPIX_FT_RETURN);
    settings();
    MPI_Comm cont = dup_of(WORLD), reset = dup_of(WORLD), shrunk;
    OK(set_hint(reset, MODE, "reset"));
    int next = (rank + 1) % 3, previous = (rank + 2) % 3, value, found, *data = ramp(LONG, rank);
    MPI_Request posted, offered, kept;
    if (rank == VICTIM) {
        for (int peer = 0; peer < 3; peer++)
            for (int tag = 0; tag < 2; tag++)
                OK(MPI_Send(&tag, 1, MPI_INT, peer, tag, cont));
    } else {
        OK(MPI_Send(&rank, 1, MPI_INT, next, 0, cont));
        OK(MPI_Isend(data, LONG, MPI_INT, next, 1, cont, &kept));
        OK(MPI_Send(&rank, 1, MPI_INT, next, 0, reset));
        OK(MPI_Isend(data, LONG, MPI_INT, next, 1, reset, &offered));
        OK(MPI_Irecv(&value, 1, MPI_INT, previous, 2, reset, &posted));
        OK(MPI_Probe(VICTIM, 1, cont, IGNORE));
        OK(MPI_Probe(previous, 1, reset, IGNORE));
    }
    meet();
    kill_rank(VICTIM);

    /* The victim's messages last until its death is reported on their communicator. */
    OK(MPI_Recv(&value, 1, MPI_INT, VICTIM, 0, cont, IGNORE));
    EXPECT_CLASS(MPI_Recv(&value, 1, MPI_INT, VICTIM, 2, cont, IGNORE), MPIX_ERR_PROC_FAILED);
    EXPECT_CLASS(MPI_Recv(&value, 1, MPI_INT, VICTIM, 1, cont, IGNORE), MPIX_ERR_PROC_FAILED);

    EXPECT_CLASS(MPI_Wait(&posted, IGNORE), MPIX_ERR_RESET);
    EXPECT_CLASS(MPI_Wait(&offered, IGNORE), MPIX_ERR_RESET);
    EXPECT_CLASS(MPI_Recv(&value, 1, MPI_INT, previous, 0, reset, IGNORE), MPIX_ERR_RESET);
    EXPECT_CLASS(MPI_Send(&rank, 1, MPI_INT, next, 0, reset), MPIX_ERR_RESET);
    EXPECT_CLASS(MPI_Barrier(reset), MPIX_ERR_RESET);
    OK(MPIX_Comm_is_reset(reset, &found));
    CHECK(found);
    OK(MPIX_Comm_is_reset(cont, &found));
    CHECK(!found);

    OK(MPIX_Comm_recover(reset));
    OK(MPIX_Comm_is_reset(reset, &found));
    CHECK(!found);
    MPI_Status status;
    OK(MPI_Sendrecv(&rank, 1, MPI_INT, next, 9, &value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, reset, &status));
    CHECK(is_status(&status, previous, 9, 1));
    OK(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, reset, &found, IGNORE));
    CHECK(!found);
    OK(MPIX_Comm_shrink(reset, &shrunk));
    CHECK(has_hint(shrunk, MODE, "reset"));

    /* The messages among the living outlast both the death and a recover. */
    OK(MPIX_Comm_recover(cont));
    int *room = ramp(LONG, -1);
    OK(MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, cont, IGNORE));
    OK(MPI_Recv(room, LONG, MPI_INT, previous, 1, cont, IGNORE));
    CHECK(value == previous && is_ramp(room, LONG, previous));
    OK(MPI_Wait(&kept, IGNORE));
    return finish(1);
}
