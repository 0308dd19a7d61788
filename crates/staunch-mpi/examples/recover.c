/* Sums a series in steps, and goes on when a rank is killed partway.
 *
 *     mpicc -o recover recover.c
 *     mpiexec --with-ft ulfm -n 4 ./recover
 */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>

enum { STEPS = 10, TERMS_PER_STEP = 1000, FATAL_STEP = 5 };

/* The ranks that there are now share the step's terms. */
static int sum_step(MPI_Comm comm, int step, long *sum)
{
    int rank, size;
    long share = 0;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    for (int term = rank; term < TERMS_PER_STEP; term += size)
        share += step * TERMS_PER_STEP + term;
    return MPI_Allreduce(&share, sum, 1, MPI_LONG, MPI_SUM, comm);
}

int main(int argc, char **argv)
{
    MPI_Comm comm, shrunk;
    int rank, started, survivors;
    long total = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &started);

    for (int step = 0; step < STEPS;) {
        long sum;
        if (step == FATAL_STEP && rank == 1)
            raise(SIGKILL);

        int is_good = sum_step(comm, step, &sum) == MPI_SUCCESS;
        if (!is_good)
            MPIX_Comm_revoke(comm); /* Releases any rank that still waits. */

        /* A collective can fail on some ranks only, so they agree on whether the step counts. */
        if (MPIX_Comm_agree(comm, &is_good) == MPI_SUCCESS && is_good) {
            total += sum;
            step++;
        } else {
            MPIX_Comm_shrink(comm, &shrunk);
            MPI_Comm_free(&comm);
            comm = shrunk;
        }
    }

    long terms = STEPS * TERMS_PER_STEP, expected = terms * (terms - 1) / 2;
    MPI_Comm_size(comm, &survivors);
    if (rank == 0)
        printf("%d of %d ranks survived; the sum is %ld, and should be %ld\n", survivors, started, total, expected);
    MPI_Comm_free(&comm);
    MPI_Finalize();
    return total != expected || survivors != started - 1;
}
