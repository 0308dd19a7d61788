/* Ranks may start persistent collectives in different orders, and a death still ends them.
 * run: -n 4
 * run: -n 4 --with-ft ulfm -- kill */
#include <signal.h>

#include "check.h"

int main(int argc, char **argv)
{
    int rank, size, in[3][3] = {{0}}, out[3][3] = {{0}};
    MPI_Request requests[3];
    MPI_Datatype spaced;
    MPI_Comm comm;
    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Type_vector(2, 1, 2, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    for (int i = 0; i < 2; i++)
        MPI_Allreduce_init(in[i], out[i], 1, spaced, MPI_SUM, comm, MPI_INFO_NULL, &requests[i]);

    for (int round = 0; round < 30; round++) {
        for (int turn = 0; turn < 3; turn++) {
            int i = (turn + rank + round) % 3;
            in[i][0] = round, in[i][2] = i;
            if (i < 2)
                MPI_Start(&requests[i]);
            else
                MPI_Iallreduce(in[i], out[i], 1, spaced, MPI_SUM, comm, &requests[i]);
        }
        EXPECT_CLASS(MPI_Waitall(3, requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
        for (int i = 0; i < 3; i++)
            CHECK(out[i][0] == round * size && out[i][1] == 0 && out[i][2] == i * size);
    }
    MPI_Type_free(&spaced);

    if (argc > 1) {
        int flag = 1;
        MPIX_Comm_agree(comm, &flag);
        if (rank == 3)
            raise(SIGKILL);
        /* Rank 0 fails elsewhere and never joins in. The others must not wait for it. */
        if (rank == 0) {
            EXPECT_CLASS(MPI_Barrier(comm), MPIX_ERR_PROC_FAILED);
        } else {
            MPI_Start(&requests[0]);
            EXPECT_CLASS(MPI_Wait(&requests[0], MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
            CHECK(out[0][0] == 29 * size);
        }
        MPIX_Comm_agree(comm, &flag);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    return MPI_Finalize();
}
