/* Repair in place, and collectives that go round the blanks.
 * run: -n 6 -genv STAUNCH_FT on
 * run: -n 6 -genv STAUNCH_FT fail-atomic */
#include "policies.h"

enum { OLD = -7 };

/* The blanks, as bits by their ranks in the world. */
static int blanks(MPI_Comm comm)
{
    MPI_Group group, world;
    int count, bits = 0;
    OK(MPIX_Comm_get_blanks(comm, &group));
    OK(MPI_Comm_group(WORLD, &world));
    OK(MPI_Group_size(group, &count));
    for (int i = 0, member; i < count; i++) {
        OK(MPI_Group_translate_ranks(group, 1, &i, world, &member));
        bits |= 1 << member;
    }
    return bits;
}

static void collectives(MPI_Comm comm, int dead)
{
    int sum, expected = 0, found, mine[6] = {rank, rank, rank, rank, rank, rank};
    int counts[6] = {1, 1, 1, 1, 1, 1}, places[6] = {0, 1, 2, 3, 4, 5};
    CHECK(blanks(comm) == dead && size_of(comm) == size);
    OK(MPI_Comm_rank(comm, &found));
    CHECK(found == rank);
    for (int peer = 0; peer < size; peer++)
        expected += dead >> peer & 1 ? 0 : peer;
    OK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm));
    CHECK(sum == expected);
    EXPECT_CLASS(MPI_Bcast(&sum, 1, MPI_INT, 0, comm), MPIX_ERR_PROC_FAILED);

    for (int step = 1; step <= 2; step++) {
        MPI_Datatype type = step == 1 ? MPI_INT : spaced_int();
        for (int form = 0; form < 4; form++) {
            int *all = filled(2 * size, OLD);
            MPI_Request request = MPI_REQUEST_NULL;
            if (form == 0)
                OK(MPI_Allgather(&rank, 1, MPI_INT, all, 1, type, comm));
            if (form == 1)
                OK(MPI_Iallgatherv(&rank, 1, MPI_INT, all, counts, places, type, comm, &request));
            if (form == 2)
                OK(MPI_Gather(&rank, 1, MPI_INT, all, 1, type, 1, comm));
            if (form == 3) {
                OK(MPI_Alltoall_init(mine, 1, MPI_INT, all, 1, type, comm, MPI_INFO_NULL, &request));
                OK(MPI_Start(&request));
            }
            OK(MPI_Wait(&request, IGNORE));
            for (int peer = 0; peer < size && (form != 2 || rank == 1); peer++)
                CHECK(all[step * peer] == (dead >> peer & 1 ? OLD : peer));
            free(all);
        }
        int operands[4] = {1, 1, 1, 1}, before[4] = {OLD, OLD, OLD, OLD};
        OK(MPI_Exscan(operands, before, 2, type, MPI_SUM, comm));
        CHECK(before[step] == (rank == 1 ? OLD : __builtin_popcount(~dead & ((1 << rank) - 1))));
    }
}

static void across(MPI_Comm both, int dead)
{
    int sum, expected = 0, all[6] = {OLD, OLD, OLD, OLD, OLD, OLD};
    CHECK(blanks(both) == dead);
    OK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, both));
    OK(MPI_Allgather(&rank, 1, MPI_INT, all, 1, spaced_int(), both));
    for (int peer = 1 - rank % 2; peer < size; peer += 2) {
        CHECK(all[peer / 2 * 2] == (dead >> peer & 1 ? OLD : peer));
        expected += dead >> peer & 1 ? 0 : peer;
    }
    CHECK(sum == expected);
}

int main(void)
{
    start(MPI_THREAD_SINGLE);
    MPI_Comm comm = dup_of(WORLD), both = parities(WORLD), grid;
    MPI_Request request, lasting;
    int one = 1, living, found, period = 0;
    OK(MPI_Allreduce_init(&one, &living, 1, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &lasting));
    meet();
    kill_rank(0);
    EXPECT_CLASS(MPI_Barrier(comm), MPIX_ERR_PROC_FAILED);
    EXPECT_CLASS(MPI_Iprobe(MPI_ANY_SOURCE, 0, comm, &found, IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK(blanks(comm) == 0);
    OK(MPIX_Comm_recover(comm));
    OK(MPIX_Comm_recover(both));
    OK(MPI_Iprobe(MPI_ANY_SOURCE, 0, comm, &found, IGNORE));
    EXPECT_CLASS(MPI_Send(&one, 1, MPI_INT, 0, 0, comm), MPIX_ERR_PROC_FAILED);
    collectives(comm, 1);
    across(both, 1);
    OK(MPI_Start(&lasting));
    OK(MPI_Wait(&lasting, IGNORE));
    CHECK(living == 5);

    meet();
    kill_rank(3);
    OK(MPIX_Comm_irecover(both, &request));
    OK(MPIX_Comm_recover(comm));
    OK(MPI_Wait(&request, IGNORE));
    collectives(dup_of(comm), 9);
    across(both, 9);
    EXPECT_CLASS(MPI_Cart_create(comm, 1, &size, &period, 0, &grid), MPI_ERR_TOPOLOGY);
    CHECK(grid == MPI_COMM_NULL);

    meet();
    if (rank == 1)
        OK(MPIX_Comm_revoke(comm));
    EXPECT_CLASS(MPIX_Comm_recover(comm), MPIX_ERR_REVOKED);
    return finish(2);
}
