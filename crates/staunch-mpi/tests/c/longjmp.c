/* An error handler that repairs the communicator and jumps out, hundreds of times in a row.
 *
 * run: -n 6 --with-ft ulfm => 0 rank 2
 */
#include <setjmp.h>

#include "deaths.h"

enum { ROUNDS = 250, ROUNDS_PER_DEATH = 50 };

static jmp_buf restart;
static MPI_Comm comm;
static int repairs;

static void repair(MPI_Comm *broken, int *code, ...)
{
    MPI_Comm shrunk;
    CHECK(*broken == comm && (*code == MPIX_ERR_PROC_FAILED || *code == MPIX_ERR_REVOKED));
    OK(MPIX_Comm_revoke(comm));
    OK(MPIX_Comm_shrink(comm, &shrunk));
    OK(MPI_Comm_free(&comm));
    comm = shrunk;
    repairs++;
    longjmp(restart, 1);
}

/* It waits for a message that no one sends, in each of the ways that end in the handler. */
static void block(void)
{
    static int value;
    int last = size_of(comm) - 1, index;
    MPI_Request request;
    if (repairs % 4 < 2)
        MPI_Irecv(&value, 1, MPI_INT, last, 0, comm, &request);
    switch (repairs % 4) {
    case 0: MPI_Waitall(1, &request, MPI_STATUSES_IGNORE); break;
    case 1: MPI_Waitany(1, &request, &index, MPI_STATUS_IGNORE); break;
    case 2: MPI_Recv(&value, 1, MPI_INT, last, 0, comm, MPI_STATUS_IGNORE); break;
    case 3: MPI_Probe(last, 0, comm, MPI_STATUS_IGNORE); break;
    }
    CHECK(!"the handler jumps out");
}

int main(void)
{
    MPI_Errhandler handler;
    int ranks;
    start(MPI_THREAD_MULTIPLE);
    OK(MPI_Comm_dup(WORLD, &comm));
    OK(MPI_Comm_create_errhandler(repair, &handler));
    OK(MPI_Comm_set_errhandler(comm, handler));
    OK(MPI_Errhandler_free(&handler));

    setjmp(restart);
    CHECK(size_of(comm) == size - repairs / ROUNDS_PER_DEATH + (repairs == ROUNDS));
    if (repairs < ROUNDS) {
        if (rank == size_of(comm) - 1) {
            if ((repairs + 1) % ROUNDS_PER_DEATH == 0 && rank > 1)
                raise(SIGKILL);
            OK(MPIX_Comm_revoke(comm));
        }
        block();
    }
    OK(MPI_Allreduce(&(int){1}, &ranks, 1, MPI_INT, MPI_SUM, comm));
    CHECK(ranks == 2);
    return MPI_Finalize();
}
