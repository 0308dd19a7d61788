/* Intercommunicators, and the communicators that are made from them.
 * run: -n 5
 */
#include "members.h"

#define WORLD MPI_COMM_WORLD
/* What this process expects, given what the even and the odd world ranks have. */
#define SIDES(even, odd) (me % 2 ? (odd) : (even)), (me % 2 ? (even) : (odd))
#define EXPECT_SIDES(comm, even, odd) CHECK(take_comm(&(comm), SIDES(even, odd)))

int main(void)
{
    int me = start_returning(MPI_THREAD_SINGLE), found, flag;
    int is_leader = me == 2 || me == 1, other_leader = me % 2 ? 2 : 1;
    MPI_Comm local, inter, comm;
    MPI_Request request;
    MPI_Comm_split(WORLD, me % 2, -me, &local);

    /* The program's wildcard must not take the leaders' messages. */
    MPI_Irecv(&found, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
    EXPECT_CLASS(MPI_Intercomm_create(local, 1, is_leader ? WORLD : MPI_COMM_NULL, is_leader ? other_leader : -9,
                     is_leader ? 7 : me, &inter), MPI_SUCCESS);
    CHECK(comm_is(inter, SIDES("420", "31")));
    CHECK(MPI_Test(&request, &flag, MPI_STATUS_IGNORE) == MPI_SUCCESS && !flag);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(MPI_Comm_remote_size(inter, &found) == MPI_SUCCESS && found == 2 + me % 2);
    CHECK(MPI_Comm_compare(inter, local, &found) == MPI_SUCCESS && found == MPI_UNEQUAL);

    MPI_Comm_dup(inter, &comm);
    CHECK(MPI_Comm_compare(inter, comm, &found) == MPI_SUCCESS && found == MPI_CONGRUENT);
    EXPECT_SIDES(comm, "420", "31");
    MPI_Comm_idup(inter, &comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_SIDES(comm, "420", "31");
    MPI_Comm_split(inter, 0, me, &comm);
    CHECK(MPI_Comm_compare(inter, comm, &found) == MPI_SUCCESS && found == MPI_SIMILAR);
    EXPECT_SIDES(comm, "024", "13");
    MPI_Comm_split(inter, me / 2, 0, &comm);
    if (me == 4)
        CHECK(comm == MPI_COMM_NULL);
    else
        EXPECT_SIDES(comm, me < 2 ? "0" : "2", me < 2 ? "1" : "3");
    MPI_Comm_create(inter, group_of(me % 2 ? "13" : "04"), &comm);
    if (me == 2)
        CHECK(comm == MPI_COMM_NULL);
    else
        EXPECT_SIDES(comm, "04", "13");
    CHECK(MPI_Comm_create(inter, group_of(me % 2 ? "" : "0"), &comm) == MPI_SUCCESS && comm == MPI_COMM_NULL);

    MPI_Intercomm_merge(inter, me % 2 * 5, &comm);
    EXPECT_COMM(comm, "42031", NULL);
    MPI_Intercomm_merge(inter, !(me % 2), &comm);
    EXPECT_COMM(comm, "31420", NULL);
    MPI_Intercomm_merge(inter, 1, &comm);
    EXPECT_COMM(comm, "31420", NULL);
    EXPECT_CLASS(MPI_Intercomm_create(local, 0, inter, 0, 0, &comm), MPI_SUCCESS);
    EXPECT_SIDES(comm, "420", "31");

    EXPECT_CLASS(MPI_Intercomm_create(inter, 0, WORLD, 0, 0, &comm), MPI_ERR_COMM);
    EXPECT_CLASS(MPI_Intercomm_create(local, 3, WORLD, 0, 0, &comm), MPI_ERR_RANK);
    EXPECT_CLASS(MPI_Intercomm_create(local, 1, WORLD, other_leader, -1, &comm), MPI_ERR_TAG);
    EXPECT_CLASS(MPI_Comm_create_group(inter, MPI_GROUP_EMPTY, 0, &comm), MPI_ERR_COMM);
    EXPECT_CLASS(MPI_Cart_create(inter, 0, NULL, NULL, 0, &comm), MPI_ERR_COMM);
    /* Only a leader sees these mistakes, and its group must not wait for it. */
    EXPECT_CLASS(MPI_Intercomm_create(local, 1, WORLD, 5, 0, &comm), is_leader ? MPI_ERR_RANK : MPI_ERR_OTHER);
    EXPECT_CLASS(MPI_Intercomm_create(local, 1, WORLD, me, 0, &comm), is_leader ? MPI_ERR_RANK : MPI_ERR_OTHER);
    EXPECT_CLASS(MPI_Intercomm_create(local, 1, MPI_COMM_NULL, 0, 0, &comm), is_leader ? MPI_ERR_COMM : MPI_ERR_OTHER);
    CHECK(comm == MPI_COMM_NULL);
    MPI_Comm_free(&local);
    EXPECT_SIDES(inter, "420", "31");
    return MPI_Finalize();
}
