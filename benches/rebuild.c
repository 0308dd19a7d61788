/* The time from a death to full size. Usage: rebuild VICTIM
 *
 * Rank VICTIM dies by SIGKILL while the others wait for it in an allreduce. Prints the time from its
 * death until the slowest member, its replacement included, has finished an allreduce on the rebuilt
 * communicator. All processes must share one clock, so run it on one machine. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec * 1e-9;
}

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "rebuild: %s failed\n", what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static int count_members(MPI_Comm comm) {
    int one = 1, sum;
    return MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS ? sum : -1;
}

/* Gives the time of the death. */
static double lose_and_rebuild(MPI_Comm *comm, int rank, int victim) {
    for (int i = 0; i < 20; i++) count_members(*comm);
    double death = now() + 0.3;
    MPI_Bcast(&death, 1, MPI_DOUBLE, victim, *comm);
    if (rank == victim) {
        struct timespec until = {(time_t)death, (long)((death - (time_t)death) * 1e9)};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
        raise(SIGKILL);
    }
    require(count_members(*comm) < 0, "the death");
    MPIX_Comm_revoke(*comm);
    require(MPIX_Comm_rebuild(*comm, comm) == MPI_SUCCESS, "the rebuild");
    return death;
}

int main(int argc, char **argv) {
    int rank, size, is_replacement, replaced;
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    require(argc == 2 && size > 1, "reading the victim");
    MPIX_Is_replacement(&is_replacement, &replaced);

    double death = is_replacement ? 0 : lose_and_rebuild(&comm, rank, atoi(argv[1]));
    require(count_members(comm) == size, "the count");
    double own[2] = {death, now()}, latest[2];
    require(MPI_Allreduce(own, latest, 2, MPI_DOUBLE, MPI_MAX, comm) == MPI_SUCCESS, "the report");
    if (rank == 0) printf("rebuild %.1f us\n", (latest[1] - latest[0]) * 1e6);
    fflush(stdout);
    return MPI_Finalize();
}
