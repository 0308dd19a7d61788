/* Replacing the dead, until no original is left.
 * run: -n 3 --spares 4 --with-ft ulfm -- short
 * run: -n 7 -genv STAUNCH_SPARES 4 -genv STAUNCH_FT interactive -- short
 * run: -n 3 --with-ft ulfm -- plenty
 * run: -n 3 --spares 1 -genv STAUNCH_RESPAWN on --with-ft ulfm -- plenty */
#include "policies.h"

enum { RANKS = 3, ROUNDS = 4 };

/* Every member has left its earlier calls when the victim dies. */
static void lose(MPI_Comm comm, int victim)
{
    if (rank != victim) {
        OK(MPI_Send(NULL, 0, MPI_INT, victim, 0, comm));
        int code = MPI_Probe(victim, 0, comm, MPI_STATUS_IGNORE);
        CHECK(code == MPIX_ERR_PROC_FAILED || code == MPIX_ERR_REVOKED);
        return;
    }
    for (int others = 1; others < size_of(comm); others++)
        OK(MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE));
    raise(SIGKILL);
}

static int can_replace(MPI_Comm comm)
{
    uint64_t can;
    OK(MPIX_Comm_get_capabilities(comm, &can));
    return !!(can & MPIX_CAN_REPLACE);
}

static void intercommunicators_are_refused(void)
{
    MPI_Comm side, inter, rebuilt;
    OK(MPI_Comm_split(WORLD, rank > 0, 0, &side));
    OK(MPI_Intercomm_create(side, 0, WORLD, rank == 0, 0, &inter));
    EXPECT_CLASS(MPIX_Comm_rebuild(inter, &rebuilt), MPI_ERR_COMM);
    CHECK(can_replace(side) && !can_replace(inter));
    OK(MPI_Comm_free(&inter));
    OK(MPI_Comm_free(&side));
}

int main(int argc, char **argv)
{
    int is_replacement, replaced, found, round = 0;
    CHECK(argc == 2);
    start(MPI_THREAD_SINGLE);
    OK(MPIX_Is_replacement(&is_replacement, &replaced));
    CHECK(size == RANKS && is_replacement == (replaced != MPI_UNDEFINED));
    char most[8] = "";
    OK(MPI_Info_get_string(MPI_INFO_ENV, "maxprocs", &(int){sizeof most}, most, &found));
    CHECK(found && atoi(most) == RANKS);
    MPI_Comm comm = WORLD, rebuilt;
    if (!is_replacement) {
        EXPECT_CLASS(MPIX_Comm_rebuild(WORLD, NULL), MPI_ERR_ARG);
        EXPECT_CLASS(MPIX_Is_replacement(NULL, &replaced), MPI_ERR_ARG);
        intercommunicators_are_refused();
        comm = dup_with(WORLD, "mpi_error_uniform", "create");
    }

    /* In round r the process numbered r dies, which has rank r % RANKS. */
    for (;; round++) {
        OK(MPI_Allreduce(MPI_IN_PLACE, &round, 1, MPI_INT, MPI_MAX, comm));
        CHECK(!is_replacement || comm != WORLD || (replaced == round - 1 && rank == replaced % RANKS));
        OK(MPI_Comm_rank(comm, &found));
        CHECK(found == rank && size_of(comm) == RANKS);
        CHECK(has_hint(comm, "mpi_error_uniform", "create"));
        if (round == ROUNDS)
            break;
        lose(comm, round % RANKS);
        OK(MPIX_Comm_revoke(comm));
        OK(MPIX_Comm_rebuild(comm, &rebuilt));
        if (comm != WORLD)
            OK(MPI_Comm_free(&comm));
        comm = rebuilt;
    }

    if (!strcmp(argv[1], "short")) {
        CHECK(!can_replace(comm));
        lose(comm, 0);
        EXPECT_CLASS(MPIX_Comm_rebuild(comm, &rebuilt), MPIX_ERR_OUT_OF_SPARES);
        CHECK(rebuilt == MPI_COMM_NULL);
        OK(MPIX_Error_get_survival(MPIX_ERR_OUT_OF_SPARES, &found));
        CHECK(found == MPIX_SURVIVES_ALL);
        OK(MPIX_Comm_shrink(comm, &rebuilt));
        CHECK(size_of(rebuilt) == RANKS - 1);
        OK(MPI_Barrier(rebuilt));
    }
    return MPI_Finalize();
}
