/* Neighbourhood collectives on grids, whose short rings have one rank on both sides, and on a graph.
 * run: -n 1
 * run: -n 2
 * run: -n 4 */
#include "forms.h"

/* `block[i]` is the block of `sources[i]` that arrives as this rank's block `i`. */
static void test(MPI_Comm comm, int degree, const int *sources, const int *block)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    MPI_Datatype spaced, types[8];
    /* Two integers with a gap, in the room of three. */
    MPI_Type_vector(2, 1, 2, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    for (form = 0; form < FORMS; form++) for (int call = 0; call < 5; call++) {
        int in[8][2], out[8][3], is_gather = call < 2, is_reversed = call == 1 || call > 2;
        List lists[5];
        void *ones = lists, *twos = lists + 1, *forward = lists + 2, *backward = lists + 3;
        MPI_Aint in_bytes[8], out_bytes[8];
        MPI_Datatype integers[8];
        memset(out, -1, sizeof out);
        for (int i = 0; i < degree; i++) {
            in[i][0] = rank, in[i][1] = i;
            put(ones, i, 1), put(twos, i, 2), put(forward, i, 2 * i), put(backward, i, -i);
            MPI_Get_address(in[i], &in_bytes[i]);
            out_bytes[i] = -12 * i, types[i] = spaced, integers[i] = MPI_INT;
        }
        if (call == 0)
            RUN(Neighbor_allgather, Ineighbor_allgather, in, 2, MPI_INT, out, 1, spaced, comm);
        if (call == 1)
            RUN(Neighbor_allgatherv, Ineighbor_allgatherv, in, 2, MPI_INT, out + 7, ones, backward, spaced, comm);
        if (call == 2)
            RUN(Neighbor_alltoall, Ineighbor_alltoall, in, 2, MPI_INT, out, 1, spaced, comm);
        if (call == 3)
            RUN(Neighbor_alltoallv, Ineighbor_alltoallv, in, twos, forward, MPI_INT, out + 7, ones, backward, spaced, comm);
        if (call == 4)
            RUN(Neighbor_alltoallw, Ineighbor_alltoallw, MPI_BOTTOM, twos, in_bytes, integers, out + 7, ones, out_bytes, types, comm);
        for (int i = 0; i < 8; i++) {
            int *got = out[is_reversed ? 7 - i : i], is_silent = i >= degree || sources[i] == MPI_PROC_NULL;
            CHECK(got[0] == (is_silent ? -1 : sources[i]) && got[1] == -1);
            CHECK(got[2] == (is_silent ? -1 : is_gather ? 0 : block[i]));
        }
    }
    int word = 0;
    EXPECT_CLASS(MPI_Neighbor_allgather(MPI_IN_PLACE, 1, MPI_INT, &word, 1, MPI_INT, comm), MPI_ERR_BUFFER);
    MPI_Type_free(&spaced);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Comm comm;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    EXPECT_CLASS(MPI_Neighbor_allgather(&rank, 1, MPI_INT, &size, 1, MPI_INT, MPI_COMM_WORLD), MPI_ERR_TOPOLOGY);

    for (int periodic = 0; periodic < 8; periodic++) {
        int dims[] = {1, size, 1}, periods[] = {periodic & 1, periodic & 2, periodic & 4}, sources[6];
        MPI_Cart_create(MPI_COMM_WORLD, 3, dims, periods, 0, &comm);
        for (int axis = 0; axis < 3; axis++)
            MPI_Cart_shift(comm, axis, 1, &sources[2 * axis], &sources[2 * axis + 1]);
        test(comm, 6, sources, (int[]){1, 0, 3, 2, 5, 4});
    }

    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    int sources[] = {previous, rank, previous}, destinations[] = {next, rank, next};
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 3, sources, (int[]){1, 1, 1}, 3, destinations, (int[]){1, 1, 1},
                                   MPI_INFO_NULL, 0, &comm);
    test(comm, 3, sources, (int[]){0, 1, 2});
    return MPI_Finalize();
}
