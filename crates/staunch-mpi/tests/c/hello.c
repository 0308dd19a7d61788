/* The least that a program does. The tests of the installed tree use it too.
 * run: -n 1 -- 1
 * run: -n 3 -- 3
 * run: -n 2 -- 3 => 99 failed: size == atoi(argv[1])
 */
#include "check.h"

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(size == atoi(argv[1]));
    CHECK(0 <= rank && rank < size);
    return MPI_Finalize();
}
