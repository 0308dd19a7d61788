/* Two ranks pass 8 bytes back and forth, for callgrind to count in counted_send and counted_receive.
 * Usage: count FILE ROUNDS, where FILE holds at least four zero bytes.
 * The ranks take turns through FILE, so that a receive finds its message and does not spin. */
#include <fcntl.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { WARM_UP = 100, FLIGHT_MICROSECONDS = 200 };

static int rank;

static void plain_send(const long *value) { MPI_Send(value, 8, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD); }

static void plain_receive(long *value) {
    MPI_Recv(value, 8, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

void counted_send(const long *value) { plain_send(value); }

void counted_receive(long *value) { plain_receive(value); }

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    atomic_int *sent = mmap(NULL, sizeof *sent, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0);
    if (sent == MAP_FAILED) return 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    for (long turn = 0; turn < WARM_UP + 2 * atol(argv[2]); turn++) {
        long value = turn;
        if (turn % 2 == rank) {
            (turn < WARM_UP ? plain_send : counted_send)(&value);
            ++*sent;
        } else {
            do usleep(FLIGHT_MICROSECONDS / 4);
            while (*sent <= turn);
            usleep(FLIGHT_MICROSECONDS);
            value = -1;
            (turn < WARM_UP ? plain_receive : counted_receive)(&value);
            if (value != turn) MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
    return MPI_Finalize();
}
