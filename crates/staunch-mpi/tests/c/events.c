/* The ways to get events, and what they say.
 * run: -n 5 */
#include <math.h>
#include <poll.h>
#include <pthread.h>

#include "policies.h"

static int descriptor;

static int is_readable(int milliseconds)
{
    return poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, milliseconds);
}

static MPIX_Event next(int kind, int whom, MPI_Comm comm)
{
    MPIX_Event event;
    int found;
    OK(MPIX_Event_wait(-1, &found, &event));
    CHECK(found && event.kind == kind && event.rank == whom && event.comm == comm);
    CHECK(event.reason[0] && event.advice[0] && event.time <= MPI_Wtime());
    return event;
}

static void nothing(void)
{
    MPIX_Event event;
    int found;
    double began = MPI_Wtime();
    OK(MPIX_Event_poll(&found, &event));
    CHECK(!found);
    OK(MPIX_Event_wait(0.02, &found, &event));
    CHECK(!found && MPI_Wtime() - began >= 0.02 && !is_readable(0));
    EXPECT_CLASS(MPIX_Event_wait(NAN, &found, &event), MPI_ERR_ARG);
}

static void overflow(void)
{
    enum { MANY = 1500 };
    static MPI_Comm comms[MANY];
    MPIX_Event event;
    int found, seen = 0, lost = 0;
    for (int i = 0; i < MANY; i++)
        OK(MPIX_Comm_revoke(comms[i] = dup_of(MPI_COMM_SELF)));
    while (seen < MANY) {
        OK(MPIX_Event_poll(&found, &event));
        CHECK(found && (event.kind == MPIX_EVENT_OVERFLOW || event.comm == comms[seen++]));
        seen += event.lost, lost += event.lost;
    }
    CHECK(seen == MANY && lost > 0);
}

static struct {
    pthread_t thread;
    MPI_Comm comm;
    MPI_Request requests[1000];
    int deaths, is_inside;
} state;

/* It makes the table of requests grow, waits, and frees what the interrupted call is using. */
static void on_event(const MPIX_Event *event, void *extra)
{
    CHECK(extra == &state && pthread_equal(state.thread, pthread_self()) && !state.is_inside++);
    if (event->kind == MPIX_EVENT_PROC_ABORTED) {
        CHECK(event->rank == 3 && event->code == 5);
        state.deaths++;
        for (int i = 0; i < 1000; i++)
            OK(MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &state.requests[i]));
        for (int i = 0; i < 1000; i++)
            OK(MPI_Ssend(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF));
        OK(MPI_Waitall(1000, state.requests, MPI_STATUSES_IGNORE));
        OK(MPIX_Comm_revoke(state.comm));
        meet();
        OK(MPI_Comm_free(&state.comm));
    }
    state.is_inside--;
}

static void callbacks(MPI_Comm trio)
{
    MPI_Request request;
    MPI_Message message;
    int flag = 0;
    state.thread = pthread_self(), state.comm = trio;
    OK(MPIX_Event_set_callback(on_event, &state));
    OK(MPI_Irecv(NULL, 0, MPI_INT, (rank + 1) % 3, 0, trio, &request));
    /* Rank 3 aborts once all three are ready. It is not in `trio`, so only a revoke ends these waits. */
    OK(MPI_Send(NULL, 0, MPI_INT, 3, 0, WORLD));
    if (rank == 0)
        EXPECT_CLASS(MPI_Mprobe(1, 0, trio, &message, IGNORE), MPIX_ERR_REVOKED);
    while (!state.deaths)
        OK(MPI_Iprobe(0, 0, MPI_COMM_SELF, &flag, IGNORE));
    EXPECT_CLASS(MPI_Wait(&request, IGNORE), MPIX_ERR_REVOKED);
    CHECK(state.deaths == 1 && state.comm == MPI_COMM_NULL);
    MPI_Comm other = dup_of(MPI_COMM_SELF);
    OK(MPI_Comm_free(&other));
    EXPECT_CLASS(MPI_Comm_size(trio, &flag), MPI_ERR_COMM);
}

int main(void)
{
    start_at(MPIX_FT_INTERACTIVE);
    MPI_Comm reset = dup_with(WORLD, "mpix_message_mode", "reset"), trio = subset(rank < 3), comm;
    MPI_Request request;
    OK(MPI_Comm_idup(WORLD, &comm, &request));
    OK(MPI_Wait(&request, IGNORE));
    OK(MPIX_Event_get_fd(&descriptor));
    nothing();
    if (rank == 0)
        overflow();
    meet();
    if (rank == 1)
        OK(MPIX_Comm_revoke(comm));
    next(MPIX_EVENT_REVOKED, MPI_UNDEFINED, comm);

    double began = MPI_Wtime();
    meet();
    if (rank == 4)
        raise(SIGKILL);
    /* No call of MPI's is needed. */
    CHECK(is_readable(-1));
    MPIX_Event event = next(MPIX_EVENT_PROC_FAILED, 4, MPI_COMM_NULL);
    const char *rails = getenv("STAUNCH_RAILS");
    CHECK(event.time >= began && event.rail[0] && strstr(rails && *rails ? rails : "shm", event.rail));
    next(MPIX_EVENT_RESET, 4, reset);
    nothing();

    meet();
    if (rank == 3) {
        for (int peer = 0; peer < 3; peer++)
            OK(MPI_Recv(NULL, 0, MPI_INT, peer, 0, WORLD, IGNORE));
        MPI_Abort(MPI_COMM_SELF, 5);
    }
    callbacks(trio);
    return finish(2);
}
