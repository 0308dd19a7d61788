/* Uniform outcomes, error ranges, and revoking a family.
 * run: -n 4 */
#include <sched.h>
#include <unistd.h>

#include "policies.h"

enum { VICTIM = 3 };

static int is_revoked(MPI_Comm comm)
{
    int flag;
    OK(MPIX_Comm_is_revoked(comm, &flag));
    return flag;
}

/* It waits for a message that never comes. */
static void await_revoke(MPI_Comm comm)
{
    EXPECT_CLASS(MPI_Recv(NULL, 0, MPI_INT, rank == 0, 0, comm, IGNORE), MPIX_ERR_REVOKED);
}

static void await_stop(int pid)
{
    char path[32], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    for (; state != 'T'; sched_yield()) {
        FILE *file = fopen(path, "r");
        CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1);
        fclose(file);
    }
}

static void families(void)
{
    MPI_Comm root = dup_of(WORLD), middle = dup_of(root), leaf = dup_of(middle), sibling = dup_of(root);
    MPI_Comm twig = dup_of(leaf), shoot = dup_of(twig), both = parities(middle), shrunk;
    OK(MPIX_Comm_shrink(middle, &shrunk));
    OK(MPI_Comm_free(&twig));
    meet();
    if (rank == 1)
        OK(MPIX_Comm_revoke(leaf));
    await_revoke(leaf);
    OK(MPI_Barrier(shoot));
    meet();
    if (rank == 2)
        OK(MPIX_Comm_revoke_with_descendants(middle));
    await_revoke(middle), await_revoke(shoot), await_revoke(both);
    OK(MPI_Barrier(root));
    OK(MPI_Barrier(sibling));
    OK(MPI_Barrier(shrunk));
}

int main(void)
{
    start_at(MPIX_FT_RETURN);
    families();
    MPI_Comm survivors = subset(rank != VICTIM), inside = dup_with(WORLD, "mpi_error_range", "group");
    MPI_Comm gathers[2] = {dup_of(WORLD), dup_with(WORLD, "mpi_error_uniform", "coll")};
    MPI_Comm creating = dup_with(WORLD, "mpi_error_uniform", "create"), child;
    MPI_Request requests[2], creation;
    int pid = getpid(), is_done;
    OK(MPI_Bcast(&pid, 1, MPI_INT, VICTIM, gathers[1]));
    if (rank == VICTIM) {
        /* It gives its operand and never votes. Without a vote, some would have the duplicate. */
        OK(MPI_Comm_idup(creating, &child, &creation));
        raise(SIGSTOP);
    }
    await_stop(pid);
    MPI_Comm outside = dup_with(survivors, "mpi_error_range", "group");
    MPI_Comm global = dup_with(survivors, "mpi_error_range", "global");
    int all[2][4], counts[4] = {1, 1, 1, 1}, places[4] = {0, 1, 2, 3};
    for (int i = 0; i < 2; i++)
        OK(MPI_Igatherv(&rank, 1, MPI_INT, all[i], counts, places, MPI_INT, 0, gathers[i], &requests[i]));
    if (rank != 0)
        OK(MPI_Wait(&requests[0], IGNORE));
    OK(MPI_Comm_idup(creating, &child, &creation));
    for (int round = 0; round < 4; round++)
        OK(MPI_Barrier(survivors));
    OK(MPI_Request_get_status(creation, &is_done, IGNORE));
    CHECK(!is_done);
    OK(MPI_Barrier(survivors));
    if (rank == 0)
        CHECK(kill(pid, SIGKILL) == 0);

    if (rank == 0)
        EXPECT_CLASS(MPI_Wait(&requests[0], IGNORE), MPIX_ERR_PROC_FAILED);
    EXPECT_CLASS(MPI_Wait(&requests[1], IGNORE), MPIX_ERR_PROC_FAILED);
    int code = MPI_Wait(&creation, IGNORE), codes[3];
    OK(MPI_Allgather(&code, 1, MPI_INT, codes, 1, MPI_INT, survivors));
    CHECK(is_filled(codes, 3, code));

    await_revoke(inside), await_revoke(global);
    OK(MPI_Barrier(outside));
    CHECK(!is_revoked(outside) && !is_revoked(gathers[1]) && !is_revoked(WORLD));
    return finish(1);
}
