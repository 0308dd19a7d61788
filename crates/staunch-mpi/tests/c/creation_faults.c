/* No constructor waits for ever when a process dies, finalizes or revokes instead of calling it,
 * nor when one dies at a moment of chance. The arguments are the fault and its rank.
 * run: -n 5 --with-ft ulfm -- dies 0
 * run: -n 5 --with-ft ulfm -- dies 1
 * run: -n 5 --with-ft ulfm -- dies 4
 * run: -n 5 --with-ft ulfm -- leaves 0
 * run: -n 5 --with-ft ulfm -- leaves 3
 * run: -n 5 --with-ft ulfm -- revokes 0
 * run: -n 5 --with-ft ulfm -- revokes 3
 * run: -n 5 --with-ft ulfm -- chance 0
 * run: -n 5 --with-ft ulfm -- chance 1
 * run: -n 5 --with-ft ulfm -- chance 2
 */
#include "members.h"

#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

enum { KINDS = 8 };

static int me;
/* Each kind has parents of its own, so that it meets the fault itself. */
static struct {
    MPI_Comm all, local, inter;
} parents[KINDS];

static int create(int kind, MPI_Comm *made)
{
    MPI_Comm all = parents[kind].all, inter = parents[kind].inter;
    MPI_Request request;
    MPI_Group group;
    int code, one = 1, next = (me + 1) % 5;
    switch (kind) {
    case 0:
        return MPI_Intercomm_create(parents[kind].local, 0, all, !(me % 2), 0, made);
    case 1:
        MPI_Comm_group(all, &group);
        code = MPI_Comm_create_group(all, group, 0, made);
        MPI_Group_free(&group);
        return code;
    case 2:
        return MPI_Intercomm_merge(inter, me % 2, made);
    case 3:
        return MPI_Comm_dup(inter, made);
    case 4:
        return MPI_Comm_split(inter, 0, 0, made);
    case 5:
        return MPI_Cart_create(all, 1, (int[]){5}, &one, 0, made);
    case 6:
        return MPI_Dist_graph_create(all, 1, &me, &one, &next, &one, MPI_INFO_NULL, 0, made);
    default:
        EXPECT_CLASS(MPI_Comm_idup(inter, made, &request), MPI_SUCCESS);
        code = MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (code != MPI_SUCCESS)
            EXPECT_CLASS(MPI_Comm_free(made), MPI_SUCCESS);
        return code;
    }
}

/* Every survivor takes every turn, until they agree that one has failed. */
static void create_until_a_death(int is_victim)
{
    struct itimerval fuse = {.it_value.tv_usec = 1 + getpid() * 7919L % 20000};
    int is_well = 1;
    if (is_victim)
        setitimer(ITIMER_REAL, &fuse, NULL);
    while (is_well) {
        for (int kind = 0; kind < KINDS; kind++) {
            MPI_Comm made;
            int code = create(kind, &made);
            CHECK(code == MPI_SUCCESS ? MPI_Comm_free(&made) == MPI_SUCCESS : code == MPIX_ERR_PROC_FAILED);
            is_well &= code == MPI_SUCCESS;
        }
        MPIX_Comm_agree(MPI_COMM_WORLD, &is_well);
    }
}

static void expect_failures(int class, const char *victim)
{
    MPI_Comm made;
    MPI_Group failed;
    for (int kind = 0; kind < KINDS; kind++) {
        EXPECT_CLASS(create(kind, &made), class);
        CHECK(made == MPI_COMM_NULL);
        MPIX_Comm_get_failed(MPI_COMM_WORLD, &failed);
        CHECK(group_is(failed, class == MPIX_ERR_PROC_FAILED ? victim : ""));
    }
}

int main(int argc, char **argv)
{
    const char *fault = argv[argc - 2], *victim = argv[argc - 1];
    int flag = 1;
    me = start_returning(MPI_THREAD_SINGLE);
    int is_victim = me == atoi(victim);
    for (int kind = 0; kind < KINDS; kind++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &parents[kind].all);
        MPI_Comm_split(MPI_COMM_WORLD, me % 2, 0, &parents[kind].local);
        MPI_Intercomm_create(parents[kind].local, 0, MPI_COMM_WORLD, !(me % 2), 0, &parents[kind].inter);
    }
    MPIX_Comm_agree(MPI_COMM_WORLD, &flag);

    if (strcmp(fault, "chance") == 0) {
        create_until_a_death(is_victim);
    } else if (strcmp(fault, "revokes") == 0) {
        for (int kind = 0; is_victim && kind < KINDS; kind++) {
            MPIX_Comm_revoke(kind == 0 ? parents[kind].local : parents[kind].all);
            MPIX_Comm_revoke(parents[kind].inter);
        }
        expect_failures(MPIX_ERR_REVOKED, victim);
    } else if (strcmp(fault, "leaves") == 0) {
        if (!is_victim)
            expect_failures(MPI_ERR_OTHER, victim);
        return MPI_Finalize();
    } else {
        if (is_victim)
            raise(SIGKILL);
        expect_failures(MPIX_ERR_PROC_FAILED, victim);
    }

    /* No one is released by another's finalize, and the living can still make a communicator. */
    char living[6] = "";
    MPI_Comm made;
    for (char rank = '0'; rank < '5'; rank++)
        if (rank != *victim || strcmp(fault, "revokes") == 0)
            strncat(living, &rank, 1);
    EXPECT_CLASS(MPI_Comm_create_group(MPI_COMM_WORLD, group_of(living), 0, &made), MPI_SUCCESS);
    EXPECT_COMM(made, living, NULL);
    return MPI_Finalize();
}
