/* Ranks 1 and N - 2 are aborted together and rank N - 1 is killed, the last two outside MPI. The
 * rest check what they see and go on. It needs only mpi.h, and 4 or more ranks on any hosts.
 * run: -n 4
 * run: -n 7 => 0 was aborted with code 42 */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static int rank, size;

static void check(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "rank %d: wrong: %s\n", rank, what);
        MPI_Abort(MPI_COMM_WORLD, 99);
    }
}

static void await_end(int peer, int expected)
{
    int was_aborted, code = MPI_Recv(NULL, 0, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check(code == MPI_ERR_PROC_ABORTED, "the class of a receive from an ended rank");
    MPIX_Comm_get_abort_code(MPI_COMM_WORLD, peer, &was_aborted, &code);
    check(was_aborted && code == expected, "its abort code");
}

int main(void)
{
    MPI_Comm team;
    int level, one = 1, living = 0;
    MPIX_Init_ft(MPIX_FT_RETURN, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    check(size >= 4, "it needs 4 ranks or more");
    MPI_Comm_split(MPI_COMM_WORLD, rank == 1 || rank == size - 2, 0, &team);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPIX_Comm_agree(MPI_COMM_WORLD, &one);

    if (rank == 1)
        MPI_Abort(team, 42);
    while (rank >= size - 2)
        pause();
    await_end(1, 42);
    await_end(size - 2, 42);
    if (rank == 0)
        check(MPIX_Comm_kill(MPI_COMM_WORLD, size - 1) == MPI_SUCCESS, "the kill");
    await_end(size - 1, 128 + 9);

    check(MPIX_Comm_recover(MPI_COMM_WORLD) == MPI_SUCCESS, "the recover");
    MPI_Allreduce(&one, &living, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    check(living == size - 3, "the number of survivors");
    if (rank == 0)
        printf("ok: 2 aborted, 1 killed, %d finished\n", living);
    return MPI_Finalize();
}
