/* Messages, requests and recovery from several threads at once.
 *
 * run: -n 3 --with-ft ulfm => 0 rank 2
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "deaths.h"

enum { THREADS = 4, ROUNDS = 200, WINDOW = 8, VICTIM = 2 };

static MPI_Comm own[THREADS];
static atomic_int seen[THREADS * ROUNDS];

static void in_threads(void *(*work)(void *))
{
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&threads[i], NULL, work, (void *)i));
    for (int i = 0; i < THREADS; i++)
        CHECK(!pthread_join(threads[i], NULL));
}

/* Each thread has a tag, within which messages keep their order. */
static void *stream(void *argument)
{
    int tag = (intptr_t)argument, in[WINDOW], out[WINDOW];
    MPI_Request requests[2 * WINDOW];
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < WINDOW; i++) {
            out[i] = tag + round + i;
            OK(MPI_Irecv(&in[i], 1, MPI_INT, left, tag, WORLD, &requests[i]));
            OK((i % 2 ? MPI_Issend : MPI_Isend)(&out[i], 1, MPI_INT, right, tag, WORLD, &requests[WINDOW + i]));
        }
        OK(MPI_Waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE));
        CHECK(is_ramp(in, WINDOW, tag + round));
    }
    return NULL;
}

/* The threads compete for one tag's messages. */
static void *compete(void *argument)
{
    for (int round = 0; round < ROUNDS; round++) {
        int value = (intptr_t)argument * ROUNDS + round;
        MPI_Message message;
        OK(MPI_Bsend(&value, 1, MPI_INT, right, THREADS, WORLD));
        OK(MPI_Mprobe(MPI_ANY_SOURCE, THREADS, WORLD, &message, MPI_STATUS_IGNORE));
        OK(MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE));
        CHECK(seen[value]++ == 0);
    }
    return NULL;
}

static int query(void *state, MPI_Status *status)
{
    status->MPI_TAG = (intptr_t)state;
    return MPI_SUCCESS;
}

/* Even threads wait for generalized requests, which odd ones complete. */
static void *hand_off(void *argument)
{
    int thread = (intptr_t)argument, handle;
    for (intptr_t round = 0; round < ROUNDS; round++) {
        MPI_Request request;
        MPI_Status status;
        if (thread % 2) {
            OK(MPI_Recv(&handle, 1, MPI_INT, 0, thread - 1, MPI_COMM_SELF, &status));
            OK(MPI_Grequest_complete(MPI_Request_fromint(handle)));
        } else {
            OK(MPI_Grequest_start(query, NULL, NULL, (void *)round, &request));
            handle = MPI_Request_toint(request);
            OK(MPI_Send(&handle, 1, MPI_INT, 0, thread, MPI_COMM_SELF));
            OK(MPI_Wait(&request, &status));
            CHECK(status.MPI_TAG == round);
        }
    }
    return NULL;
}

/* Each thread is in its own collectives when the rank dies, and repairs its own communicator. */
static void *survive(void *argument)
{
    MPI_Comm comm = own[(intptr_t)argument], shrunk;
    int sum, round = 0;
    while (MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS) {
        CHECK(sum == 3);
        if (rank == VICTIM && ++round == 20)
            raise(SIGKILL);
    }
    OK(MPIX_Comm_revoke(comm));
    OK(MPIX_Comm_shrink(comm, &shrunk));
    OK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, shrunk));
    CHECK(sum == 1);
    OK(MPI_Comm_free(&comm));
    OK(MPI_Comm_free(&shrunk));
    return NULL;
}

int main(void)
{
    start(MPI_THREAD_MULTIPLE);
    OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    in_threads(stream);
    in_threads(compete);
    in_threads(hand_off);
    for (int i = 0; i < THREADS; i++)
        OK(MPI_Comm_dup(WORLD, &own[i]));
    in_threads(survive);
    return MPI_Finalize();
}
