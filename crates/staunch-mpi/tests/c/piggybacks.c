/* Bytes that travel with each message, and are read from its status.
 * run: -n 2 */
#include "policies.h"

static const char text[] = "0123456789abcdefghijklmnopqrstuvwxyz";

static void expect(MPI_Status status, int count, int first, int length)
{
    char found[MPIX_MAX_PIGGYBACK + 1] = "";
    int found_length;
    OK(MPIX_Status_get_piggyback(&status, found, &found_length));
    CHECK(found_length == length && !memcmp(found, text + first, length) && !found[length]);
    CHECK(is_status(&status, left, 0, count));
}

static void receives(MPI_Comm comm, int count, int length, int forms)
{
    int *data = filled(count, 1), *room = calloc(forms > 4 ? 2 * count + 1 : count, sizeof *room), found = 0;
    for (int form = 0; form < forms; form++) {
        MPI_Request send, receive;
        MPI_Message message;
        MPI_Status status = {0};
        OK(MPIX_Comm_set_piggyback(comm, text + form, length));
        OK(MPI_Isend(data, count, MPI_INT, right, 0, comm, &send));
        /* A send keeps what was set when it started. */
        OK(MPIX_Comm_set_piggyback(comm, "later", 5));
        if (form == 0) {
            OK(MPI_Probe(left, 0, comm, &status));
            expect(status, count, form, length);
            OK(MPI_Recv(room, count, MPI_INT, MPI_ANY_SOURCE, 0, comm, &status));
        } else if (form == 1) {
            OK(MPI_Mprobe(left, 0, comm, &message, &status));
            expect(status, count, form, length);
            OK(MPI_Mrecv(room, count, MPI_INT, &message, &status));
        } else if (form == 2) {
            OK(MPI_Sendrecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, room, count, MPI_INT, left, 0, comm, &status));
        } else if (form == 3) {
            OK(MPI_Irecv(room, count, MPI_INT, left, 0, comm, &receive));
            while (!found)
                OK(MPI_Request_get_status(receive, &found, &status));
            expect(status, count, form, length);
            OK(MPI_Wait(&receive, &status));
        } else {
            OK(MPI_Recv_init(room, count, spaced_int(), left, 0, comm, &receive));
            OK(MPI_Start(&receive));
            OK(MPI_Wait(&receive, &status));
            OK(MPI_Request_free(&receive));
        }
        expect(status, count, form, length);
        OK(MPI_Wait(&send, IGNORE));
    }
    free(data), free(room);
}

static void arrays(MPI_Comm comm)
{
    enum { COUNT = MPIX_MAX_PIGGYBACK + 1 };
    MPI_Request requests[COUNT];
    MPI_Status statuses[COUNT];
    int values[COUNT], flag;
    for (int i = 0; i < COUNT; i++)
        OK(MPI_Irecv(&values[i], 1, MPI_INT, left, 0, comm, &requests[i]));
    OK(MPI_Barrier(comm));
    for (int i = 0; i < COUNT; i++) {
        OK(MPIX_Comm_set_piggyback(comm, text + i, i));
        OK(MPI_Send(&i, 1, MPI_INT, right, 0, comm));
    }
    OK(MPI_Waitall(COUNT, requests, statuses));
    for (int i = 0; i < COUNT; i++)
        expect(statuses[i], 1, i, i);

    MPI_Status *status = &statuses[16];
    OK(MPI_Status_set_cancelled(status, 1));
    OK(MPI_Test_cancelled(status, &flag));
    CHECK(flag);
    OK(MPI_Status_set_cancelled(status, 0));
    expect(*status, 1, 16, 16);
    OK(MPI_Status_set_elements(status, MPI_INT, 1 << 30));
    expect(*status, 1 << 30, 0, 0);
    /* A status that is used again keeps nothing. */
    OK(MPI_Sendrecv_replace(values, 1, MPI_INT, right, 0, left, 0, WORLD, &statuses[9]));
    expect(statuses[9], 1, 0, 0);
}

int main(void)
{
    start_at(MPIX_FT_INTERACTIVE);
    MPI_Comm comm = dup_with(WORLD, "mpix_piggyback", "true");
    EXPECT_CLASS(MPIX_Comm_set_piggyback(WORLD, text, 1), MPI_ERR_COMM);
    EXPECT_CLASS(MPIX_Comm_set_piggyback(comm, text, MPIX_MAX_PIGGYBACK + 1), MPI_ERR_ARG);
    EXPECT_CLASS(MPIX_Comm_set_piggyback(comm, text, -1), MPI_ERR_ARG);
    EXPECT_CLASS(MPIX_Comm_set_piggyback(comm, NULL, 1), MPI_ERR_ARG);
    receives(comm, 0, 16, 5);
    receives(comm, 3, 1, 5);
    receives(comm, 3, 0, 5);
    receives(comm, LONG, 16, 5);
    /* From this length on, a status has no room for both. */
    receives(comm, (1 << 24) - 1, 16, 1);
    receives(comm, 1 << 24, 16, 2);
    arrays(comm);
    return finish(0);
}
