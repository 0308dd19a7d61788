/* Attributes of communicators, and their callbacks.
 * run: -n 1
 * run: -n 3
 */
#include "check.h"

#include <stdint.h>

static int live, delete_result;

static intptr_t value_of(MPI_Comm comm, int key)
{
    void *value;
    int flag;
    EXPECT_CLASS(MPI_Comm_get_attr(comm, key, &value, &flag), MPI_SUCCESS);
    return flag ? (intptr_t)value : -1;
}

static int increment(MPI_Comm comm, int key, void *state, void *in, void *out, int *flag)
{
    CHECK(state == &live && value_of(comm, key) == (intptr_t)in);
    *(intptr_t *)out = (intptr_t)in + 1;
    *flag = 1;
    live++;
    return MPI_SUCCESS;
}

static int refuse(MPI_Comm comm, int key, void *state, void *in, void *out, int *flag)
{
    (void)comm, (void)key, (void)state, (void)in, (void)out, (void)flag;
    return MPI_ERR_IO;
}

/* It deletes its own attribute again, which must not recurse. */
static int count_down(MPI_Comm comm, int key, void *value, void *state)
{
    CHECK(state == &live && value_of(comm, key) == (intptr_t)value);
    EXPECT_CLASS(MPI_Comm_delete_attr(comm, key), MPI_SUCCESS);
    live -= delete_result == MPI_SUCCESS;
    return delete_result;
}

int main(void)
{
    int counted, kept, dropped, refused, for_types, stale, flag;
    void *value;
    MPI_Comm comm, copy;
    MPI_Request request;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_keyval(increment, count_down, &counted, &live);
    MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, &kept, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &dropped, NULL);
    MPI_Comm_create_keyval(refuse, MPI_COMM_NULL_DELETE_FN, &refused, NULL);
    CHECK(counted > 16384 && value_of(comm, counted) == -1);
    live = 2;
    MPI_Comm_set_attr(comm, counted, (void *)5);
    MPI_Comm_set_attr(comm, counted, (void *)10);
    MPI_Attr_put(comm, kept, (void *)20);
    MPI_Comm_set_attr(comm, dropped, (void *)30);
    CHECK(live == 1);

    MPI_Comm_dup(comm, &copy);
    CHECK(value_of(copy, counted) == 11 && value_of(copy, kept) == 20 && value_of(copy, dropped) == -1);
    delete_result = MPI_ERR_IO;
    EXPECT_CLASS(MPI_Comm_free(&copy), MPI_ERR_IO);
    EXPECT_CLASS(MPI_Comm_set_attr(copy, counted, NULL), MPI_ERR_IO);
    CHECK(value_of(copy, counted) == 11);
    delete_result = MPI_SUCCESS;
    CHECK(MPI_Comm_free(&copy) == MPI_SUCCESS && live == 1);
    MPI_Comm_split(comm, 0, 0, &copy);
    CHECK(value_of(copy, kept) == -1);
    MPI_Comm_free(&copy);

    /* What a nonblocking duplicate copies is fixed by its call. */
    MPI_Comm_idup(comm, &copy, &request);
    MPI_Attr_delete(comm, kept);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS && value_of(copy, kept) == 20);
    MPI_Comm_free(&copy);

    MPI_Comm_set_attr(comm, refused, NULL);
    CHECK(MPI_Comm_dup(comm, &copy) == MPI_ERR_IO && copy == MPI_COMM_NULL && live == 1);
    CHECK(MPI_Comm_idup(comm, &copy, &request) == MPI_ERR_IO && live == 1);

    stale = counted;
    CHECK(MPI_Comm_free_keyval(&counted) == MPI_SUCCESS && counted == MPI_KEYVAL_INVALID);
    CHECK(MPI_Comm_delete_attr(comm, stale) == MPI_SUCCESS && live == 0);
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, &for_types, NULL);
    int bad_keys[] = {stale, for_types, MPI_KEYVAL_INVALID, MPI_WIN_BASE, MPI_TAG_UB};
    for (int i = 0; i < 5; i++) {
        EXPECT_CLASS(MPI_Attr_get(comm, bad_keys[i], &value, &flag), i < 4 ? MPI_ERR_KEYVAL : MPI_SUCCESS);
        EXPECT_CLASS(MPI_Comm_set_attr(comm, bad_keys[i], NULL), MPI_ERR_KEYVAL);
        EXPECT_CLASS(MPI_Comm_delete_attr(comm, bad_keys[i]), MPI_ERR_KEYVAL);
        EXPECT_CLASS(MPI_Keyval_free(&bad_keys[i]), MPI_ERR_KEYVAL);
    }
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
