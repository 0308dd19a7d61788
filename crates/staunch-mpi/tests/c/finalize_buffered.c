/* Buffered sends arrive although their sender has entered MPI_Finalize, and one that is never
 * received does not hold the job up.
 * run: -n 2
 */
#include "check.h"

enum { MESSAGES = 400, LONG = 1 << 20, SHORT = 4000 };

int main(void)
{
    static char bytes[LONG];
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        for (int tag = 0; tag <= MESSAGES; tag++) {
            memset(bytes, tag % 101, SHORT);
            MPI_Bsend(bytes, tag % 100 ? SHORT : LONG, MPI_CHAR, 1, tag, MPI_COMM_WORLD);
        }
    } else {
        /* This fails once the sender is known to be in MPI_Finalize. */
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        EXPECT_CLASS(MPI_Probe(0, MESSAGES + 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE), MPI_ERR_OTHER);
        for (int tag = 0; tag < MESSAGES; tag++) {
            EXPECT_CLASS(MPI_Recv(bytes, LONG, MPI_CHAR, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE), MPI_SUCCESS);
            CHECK(bytes[SHORT - 1] == tag % 101);
        }
    }
    return MPI_Finalize();
}
