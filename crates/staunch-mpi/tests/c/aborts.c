/* Whom an abort ends.
 * run: -n 7 --with-ft ulfm -- scopes => 0 last words
 * run: -n 3 --with-ft ulfm -- world => 42
 * run: -n 3 -- self => 42
 * run: -n 3 --with-ft ulfm -- fatal => 6 MPI_Send: dest 9
 * run: -n 3 -- kill => 137 */
#include <unistd.h>

#include "policies.h"

static void await_end(int peer, int expected)
{
    int was_aborted, code;
    EXPECT_CLASS(MPI_Probe(peer, 0, WORLD, IGNORE), MPI_ERR_PROC_ABORTED);
    OK(MPIX_Comm_get_abort_code(WORLD, peer, &was_aborted, &code));
    CHECK(was_aborted && code == expected);
}

__attribute__((noreturn)) static void compute(void)
{
    for (;;)
        pause();
}

static int scopes(void)
{
    MPI_Comm both = MPI_COMM_NULL, pair = subset(rank == 4 || rank == 5);
    int was_aborted, code;
    if (rank == 2 || rank == 3)
        OK(MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, 5 - rank, 0, &both));
    OK(MPIX_Comm_get_abort_code(WORLD, 0, &was_aborted, &code));
    CHECK(!was_aborted);
    EXPECT_CLASS(MPIX_Comm_kill(WORLD, size), MPI_ERR_RANK);
    meet();
    if (rank == 2)
        MPI_Abort(both, 7);
    if (rank == 4) {
        OK(MPI_Comm_set_errhandler(pair, MPI_ERRORS_ABORT));
        MPI_Send(NULL, 0, MPI_INT, 9, 0, pair);
    }
    if (rank == 6) {
        static char held[BUFSIZ];
        setvbuf(stderr, held, _IOFBF, sizeof held);
        fputs("last words\n", stderr);
        MPI_Abort(MPI_COMM_SELF, 300);
    }
    if (rank >= 2)
        compute();
    await_end(2, 7), await_end(3, 7);
    await_end(4, MPI_ERR_RANK), await_end(5, MPI_ERR_RANK);
    await_end(6, 300);
    EXPECT_CLASS(MPI_Barrier(WORLD), MPI_ERR_PROC_ABORTED);
    CHECK(failures(WORLD) == 5);
    OK(MPIX_Comm_kill(WORLD, 6));
    await_end(6, 300);
    return finish(5);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    start(MPI_THREAD_SINGLE);
    if (!strcmp(argv[1], "scopes"))
        return scopes();
    if (rank == 1 && !strcmp(argv[1], "fatal")) {
        OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL));
        MPI_Send(NULL, 0, MPI_INT, 9, 0, MPI_COMM_SELF);
    } else if (rank == 1 && !strcmp(argv[1], "kill")) {
        MPIX_Comm_kill(WORLD, 2);
    } else if (rank == 1) {
        MPI_Abort(strcmp(argv[1], "world") ? MPI_COMM_SELF : WORLD, 42);
    }
    compute();
}
