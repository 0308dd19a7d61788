/* No one waits for a living rank that a fault has sent another way, even if no one revokes.
 * run: -n 2 --with-ft ulfm -- half-made
 * run: -n 4 --with-ft ulfm -- aborted
 * run: -n 2 --with-ft ulfm -- emptied
 */
#include "members.h"

#include <signal.h>

static int me;

/* Rank 1 revokes the parent just after it has done its part, until only rank 0 gets the child. */
static void use_a_half_made_communicator(void)
{
    for (int has[2] = {0, 0}; !has[0] || has[1];) {
        MPI_Comm parent, child;
        MPI_Request request;
        MPIX_Comm_shrink(MPI_COMM_WORLD, &parent);
        MPI_Comm_idup(parent, &child, &request);
        if (me == 1)
            MPIX_Comm_revoke(parent);
        int is_made = MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS;
        MPI_Allgather(&is_made, 1, MPI_INT, has, 1, MPI_INT, MPI_COMM_WORLD);
        if (is_made && !has[1]) {
            EXPECT_CLASS(MPI_Barrier(child), MPI_ERR_OTHER);
            EXPECT_CLASS(MPI_Recv(NULL, 0, MPI_INT, 1, 0, child, MPI_STATUS_IGNORE), MPI_ERR_OTHER);
        }
        MPI_Comm_free(&child);
        MPI_Comm_free(&parent);
    }
}

/* Rank 2 dies, which fails a broadcast at rank 1 alone. So rank 1 does not go on to the creation. */
static void create_after_an_abort(void)
{
    MPI_Comm local, inter;
    int word = 0;
    MPI_Comm_split(MPI_COMM_WORLD, me == 3, 0, &local);
    MPIX_Comm_agree(MPI_COMM_WORLD, &word);
    if (me == 2)
        raise(SIGKILL);
    if (me == 1)
        EXPECT_CLASS(MPI_Bcast(&word, 1, MPI_INT, 2, local), MPIX_ERR_PROC_FAILED);
    else
        EXPECT_CLASS(MPI_Intercomm_create(local, 0, MPI_COMM_WORLD, 3 - me, 0, &inter), MPIX_ERR_PROC_FAILED);
}

static void receive_from_an_empty_group(void)
{
    MPI_Comm inter, shrunk;
    EXPECT_CLASS(MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, !me, 0, &inter), MPI_SUCCESS);
    if (me == 1)
        raise(SIGKILL);
    EXPECT_CLASS(MPIX_Comm_shrink(inter, &shrunk), MPI_SUCCESS);
    EXPECT_CLASS(MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, shrunk, MPI_STATUS_IGNORE), MPI_ERR_COMM);
    EXPECT_CLASS(MPI_Probe(MPI_ANY_SOURCE, 0, shrunk, MPI_STATUS_IGNORE), MPI_ERR_COMM);
}

int main(int argc, char **argv)
{
    int flag = 1;
    me = start_returning(MPI_THREAD_SINGLE);
    if (strcmp(argv[argc - 1], "half-made") == 0)
        use_a_half_made_communicator();
    else if (strcmp(argv[argc - 1], "aborted") == 0)
        create_after_an_abort();
    else
        receive_from_an_empty_group();
    /* No one is released by another's finalize. */
    MPIX_Comm_agree(MPI_COMM_WORLD, &flag);
    return MPI_Finalize();
}
