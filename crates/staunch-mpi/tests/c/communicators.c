/* Constructors of communicators within one group, and what they give.
 * run: -n 5
 */
#include "members.h"

#include <pthread.h>
#include <stdint.h>

#define WORLD MPI_COMM_WORLD

static int me;

static int likeness(MPI_Comm one, MPI_Comm other)
{
    int result = -1;
    MPI_Comm_compare(one, other, &result);
    return result;
}

static int is_named(MPI_Comm comm, const char *expected)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    return MPI_Comm_get_name(comm, name, &length) == MPI_SUCCESS && strcmp(name, expected) == 0;
}

static void duplicates(void)
{
    MPI_Comm comms[3], stale;
    MPI_Request requests[3];
    int size, heard = -1;
    for (int i = 0; i < 3; i++)
        EXPECT_CLASS(MPI_Comm_idup_with_info(WORLD, MPI_INFO_ENV, &comms[i], &requests[i]), MPI_SUCCESS);
    EXPECT_CLASS(MPI_Waitall(3, requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
    CHECK(likeness(WORLD, WORLD) == MPI_IDENT && likeness(comms[0], comms[1]) == MPI_CONGRUENT);
    CHECK(is_named(WORLD, "MPI_COMM_WORLD") && is_named(comms[0], "") && is_named(MPI_COMM_NULL, "MPI_COMM_NULL"));
    CHECK(MPI_Comm_set_name(comms[0], " halo  ") == MPI_SUCCESS && is_named(comms[0], " halo"));

    /* A receive outlives its communicator's handle, and takes no other's messages. */
    MPI_Irecv(&heard, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[0], &requests[0]);
    EXPECT_COMM(comms[1], "01234", NULL);
    EXPECT_COMM(comms[2], "01234", NULL);
    MPI_Isend(&me, 1, MPI_INT, (me + 1) % 5, 0, comms[0], &requests[1]);
    stale = comms[0];
    MPI_Comm_free(&comms[0]);
    CHECK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE) == MPI_SUCCESS && heard == (me + 4) % 5);
    EXPECT_CLASS(MPI_Comm_size(stale, &size), MPI_ERR_COMM);
    EXPECT_CLASS(MPI_Comm_free(&stale), MPI_ERR_COMM);
}

static void splits(void)
{
    MPI_Comm comm;
    MPI_Info info;
    MPI_Comm_split(WORLD, me == 2 ? MPI_UNDEFINED : me % 2, -me, &comm);
    EXPECT_COMM(comm, me == 2 ? NULL : me % 2 ? "31" : "40", NULL);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, me % 2, MPI_INFO_NULL, &comm);
    CHECK(likeness(WORLD, comm) == MPI_SIMILAR && likeness(MPI_COMM_SELF, comm) == MPI_UNEQUAL);
    EXPECT_COMM(comm, "02413", NULL);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_UNGUIDED, 0, MPI_INFO_NULL, &comm);
    EXPECT_COMM(comm, NULL, NULL);
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_hw_resource_type", "mpi_shared_memory");
    MPI_Comm_split_type(WORLD, me ? MPI_COMM_TYPE_HW_GUIDED : MPI_UNDEFINED, 0, info, &comm);
    EXPECT_COMM(comm, me ? "1234" : NULL, NULL);
    MPI_Info_free(&info);

    const char *own = me == 2 ? "" : me % 2 ? "31" : "04";
    MPI_Comm_create(WORLD, group_of(own), &comm);
    EXPECT_COMM(comm, me == 2 ? NULL : own, NULL);
    MPI_Comm_create_group(WORLD, group_of(own), 0, &comm);
    EXPECT_COMM(comm, me == 2 ? NULL : own, NULL);
}

static void *create_with_tag(void *tag)
{
    MPI_Group group = group_of(tag ? "43210" : "20413");
    for (int round = 0; round < 20; round++) {
        MPI_Comm comm, copy;
        EXPECT_CLASS(MPI_Comm_create_group(WORLD, group, (int)(intptr_t)tag, &comm), MPI_SUCCESS);
        EXPECT_CLASS(MPI_Comm_dup(comm, &copy), MPI_SUCCESS);
        MPI_Comm_free(&comm);
        EXPECT_COMM(copy, tag ? "43210" : "20413", NULL);
    }
    return NULL;
}

static void bad_arguments(void)
{
    MPI_Comm comm = WORLD;
    int size;
    EXPECT_CLASS(MPI_Comm_free(&comm), MPI_ERR_COMM);
    EXPECT_CLASS(MPI_Comm_dup(WORLD, NULL), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Comm_idup(WORLD, &comm, NULL), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Comm_dup_with_info(WORLD, (MPI_Info)WORLD, &comm), MPI_ERR_INFO);
    EXPECT_CLASS(MPI_Comm_split(WORLD, -1, 0, &comm), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Comm_split_type(WORLD, 0, 0, MPI_INFO_NULL, &comm), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Comm_create(MPI_COMM_SELF, group_of("01"), &comm), MPI_ERR_GROUP);
    EXPECT_CLASS(MPI_Comm_create_group(WORLD, MPI_GROUP_EMPTY, MPI_ANY_TAG, &comm), MPI_ERR_TAG);
    EXPECT_CLASS(MPI_Comm_remote_size(WORLD, &size), MPI_ERR_COMM);
    EXPECT_CLASS(MPI_Intercomm_merge(WORLD, 0, &comm), MPI_ERR_COMM);
}

int main(void)
{
    pthread_t thread;
    me = start_returning(MPI_THREAD_MULTIPLE);
    bad_arguments();
    duplicates();
    splits();
    CHECK(pthread_create(&thread, NULL, create_with_tag, (void *)1) == 0);
    create_with_tag(NULL);
    CHECK(pthread_join(thread, NULL) == 0);
    return MPI_Finalize();
}
