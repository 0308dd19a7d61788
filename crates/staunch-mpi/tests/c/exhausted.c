/* With no room for a request, each starting call fails, changes nothing, and can be tried again.
 * run: -n 2 -genv STAUNCH_MAX_REQUESTS 32 */
#include "policies.h"

#define REFUSED(call) (EXPECT_CLASS(call, MPIX_ERR_EXHAUSTED), CHECK(request == MPI_REQUEST_NULL))

enum { BOUND = 32 };
static MPI_Request held[BOUND];

static void release(int index)
{
    OK(MPI_Cancel(&held[index]));
    OK(MPI_Wait(&held[index], IGNORE));
}

/* A barrier's steps do not use up the room that MPI_Startall had found for its second request. */
static void midway(MPI_Comm comm)
{
    MPI_Request both[2];
    OK(MPI_Barrier_init(comm, MPI_INFO_NULL, &both[0]));
    OK(MPI_Recv_init(NULL, 0, MPI_INT, left, 3, comm, &both[1]));
    OK(MPI_Buffer_flush());
    if (rank == 0) {
        for (int i = 2; i < BOUND; i++)
            OK(MPI_Irecv(NULL, 0, MPI_INT, left, 9, comm, &held[i]));
        OK(MPI_Startall(2, both));
        int is_done;
        OK(MPI_Test(&both[1], &is_done, IGNORE));
        CHECK(!is_done);
        for (int i = 2; i < BOUND; i++)
            release(i);
    }
    meet();
    if (rank != 0)
        OK(MPI_Startall(2, both));
    OK(MPI_Send(NULL, 0, MPI_INT, right, 3, comm));
    OK(MPI_Waitall(2, both, MPI_STATUSES_IGNORE));
}

int main(void)
{
    start(MPI_THREAD_SINGLE);
    MPI_Request request = MPI_REQUEST_NULL, lasting[4];
    MPI_Message message, claimed;
    MPI_Comm comm = dup_of(WORLD), child = MPI_COMM_NULL;
    MPI_Datatype spaced = spaced_int();
    int *data = ramp(LONG, rank), *room = filled(LONG, -1), value = -1, sum = -1, found;
    OK(MPI_Buffer_attach(malloc(LONG * sizeof(int)), LONG * sizeof(int)));
    OK(MPI_Recv_init(room, LONG, MPI_INT, left, 1, comm, &lasting[0]));
    OK(MPI_Bsend_init(data, LONG, MPI_INT, right, 1, comm, &lasting[1]));
    OK(MPI_Allreduce_init(&rank, &sum, 1, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &lasting[2]));
    OK(MPI_Ssend_init(data, 2, spaced, right, 2, comm, &lasting[3]));
    OK(MPI_Send(&rank, 1, MPI_INT, right, 0, comm));
    OK(MPI_Mprobe(left, 0, comm, &message, IGNORE));
    claimed = message;
    for (int i = 0; i < BOUND; i++)
        OK(MPI_Irecv(NULL, 0, MPI_INT, left, 9, comm, &held[i]));

    /* The errors must go to the handler of their own communicator. */
    OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL));
    for (int round = 0; round < 3; round++) {
        REFUSED(MPI_Irecv(room, 1, MPI_INT, left, 0, comm, &request));
        REFUSED(MPI_Irecv(room, 2, spaced, left, 0, comm, &request));
        REFUSED(MPI_Recv(room, 1, MPI_INT, left, 0, comm, IGNORE));
        REFUSED(MPI_Isend(data, LONG, MPI_INT, right, 0, comm, &request));
        REFUSED(MPI_Issend(data, 2, spaced, right, 0, comm, &request));
        REFUSED(MPI_Send(data, LONG, MPI_INT, right, 0, comm));
        REFUSED(MPI_Bsend(data, LONG, MPI_INT, right, 0, comm));
        REFUSED(MPI_Ibsend(data, LONG, MPI_INT, right, 0, comm, &request));
        for (int i = 0; i < 4; i++)
            REFUSED(MPI_Start(&lasting[i]));
        /* The ranks try different numbers of times, so a collective that counted would be noticed. */
        if (round <= rank) {
            REFUSED(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm));
            REFUSED(MPI_Ibarrier(comm, &request));
            REFUSED(MPI_Comm_dup(comm, &child));
            REFUSED(MPI_Comm_split(comm, 0, 0, &child));
            REFUSED(MPI_Comm_idup(comm, &child, &request));
        }
    }
    /* These need room for both parts, although the short send alone would need none. */
    release(0);
    REFUSED(MPI_Sendrecv(data, 1, MPI_INT, right, 0, room, 1, MPI_INT, left, 0, comm, IGNORE));
    REFUSED(MPI_Isendrecv_replace(room, 1, MPI_INT, right, 0, left, 0, comm, &request));
    REFUSED(MPI_Startall(2, lasting));
    CHECK(is_filled(room, LONG, -1) && value == -1 && sum == -1 && message == claimed && child == MPI_COMM_NULL);

    /* Neither a message that is matched already nor a repair is ever refused. */
    OK(MPI_Irecv(NULL, 0, MPI_INT, left, 9, comm, &held[0]));
    OK(MPI_Mrecv(&value, 1, MPI_INT, &message, IGNORE));
    OK(MPIX_Comm_recover(comm));
    for (int i = 0; i < BOUND; i++)
        release(i);
    OK(MPI_Iprobe(left, MPI_ANY_TAG, comm, &found, IGNORE));
    CHECK(!found);
    OK(MPI_Barrier(comm));
    OK(MPI_Startall(4, lasting));
    int pair[2];
    OK(MPI_Recv(pair, 2, MPI_INT, left, 2, comm, IGNORE));
    OK(MPI_Waitall(4, lasting, MPI_STATUSES_IGNORE));
    CHECK(value == left && sum == 1 && is_ramp(room, LONG, left) && pair[1] == left + 2);
    midway(comm);
    return finish(0);
}
