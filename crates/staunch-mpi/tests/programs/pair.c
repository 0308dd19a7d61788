/* Rank 0 sends a number, and rank 1 prints it. This is both C89 and C++. */
#include <mpi-ext.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int rank, number = 42;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        MPI_Send(&number, 1, MPI_INT, 1, 7, MPI_COMM_WORLD);
    } else {
        number = 0;
        MPI_Recv(&number, 1, MPI_INT, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("received %d\n", number);
    }
    return MPI_Finalize();
}
