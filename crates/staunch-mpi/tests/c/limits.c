/* Each limit of docs/limits.md that a program can reach and then pass. The handles take a full run.
 * run: -n 1 */
#include <limits.h>
#include <stdint.h>

#include "sizes.h"

enum { HANDLES = 1 << 24, DEPTH = 2048 };

static const char *text(int length)
{
    static char letters[2048];
    memset(letters, 'x', length);
    letters[length] = 0;
    return letters;
}

static void tags(void)
{
    int *highest, found;
    MPI_Status status;
    OK(MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &highest, &found));
    CHECK(found && *highest == INT_MAX);
    OK(MPI_Sendrecv(NULL, 0, MPI_INT, 0, INT_MAX, NULL, 0, MPI_INT, 0, MPI_ANY_TAG, WORLD, &status));
    CHECK(status.MPI_TAG == INT_MAX);
    EXPECT_CLASS(MPI_Send(NULL, 0, MPI_INT, 0, INT_MIN, WORLD), MPI_ERR_TAG);
}

static void lengths(void)
{
    const MPI_Count too_many = INT64_MAX / sizeof(int) + 1;
    MPI_Datatype type;
    MPI_Request request;
    MPI_Win window;
    int value = 0;
    void *memory;
    EXPECT_CLASS(MPI_Send_c(&value, too_many, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    EXPECT_CLASS(MPI_Irecv_c(&value, 2 * too_many, MPI_INT, 0, 0, WORLD, &request), MPI_ERR_COUNT);
    EXPECT_CLASS(MPI_Bcast_c(&value, 2 * too_many, MPI_INT, 0, WORLD), MPI_ERR_COUNT);
    EXPECT_CLASS(MPI_Type_contiguous_c(too_many, MPI_INT, &type), MPI_ERR_COUNT);
    EXPECT_CLASS(MPI_Type_vector_c(3, 1, too_many, MPI_INT, &type), MPI_ERR_COUNT);
    OK(MPI_Pack_size(INT_MAX, MPI_INT, WORLD, &value));
    CHECK(value == MPI_UNDEFINED);
    EXPECT_CLASS(MPI_Alloc_mem(INT64_MAX, MPI_INFO_NULL, &memory), MPI_ERR_NO_MEM);
    EXPECT_CLASS(MPI_Win_allocate(INT64_MAX, 1, MPI_INFO_NULL, WORLD, &memory, &window), MPI_ERR_NO_MEM);
}

static void depth(void)
{
    MPI_Datatype type, deeper;
    int value = 7, copy = 0;
    OK(MPI_Type_contiguous(1, MPI_INT, &type));
    for (int level = 1; level < DEPTH; level++, type = deeper) {
        OK(MPI_Type_contiguous(1, type, &deeper));
        OK(MPI_Type_free(&type));
    }
    EXPECT_CLASS(MPI_Type_contiguous(1, type, &deeper), MPI_ERR_TYPE);
    OK(MPI_Type_commit(&type));
    OK(MPI_Sendrecv(&value, 1, type, 0, 0, &copy, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE));
    CHECK(copy == value);
    OK(MPI_Type_free(&type));
}

static void strings(void)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length, error;
    MPI_Info info;
    OK(MPI_Comm_set_name(WORLD, text(1000)));
    OK(MPI_Comm_get_name(WORLD, name, &length));
    CHECK(length == 127 && !strcmp(name, text(127)));
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, text(255), "value"));
    EXPECT_CLASS(MPI_Info_set(info, text(256), "value"), MPI_ERR_INFO_KEY);
    OK(MPI_Info_set(info, "key", text(1024)));
    EXPECT_CLASS(MPI_Info_set(info, "key", text(1025)), MPI_ERR_INFO_VALUE);
    OK(MPI_Info_free(&info));
    OK(MPI_Add_error_class(&error));
    OK(MPI_Add_error_string(error, text(511)));
    EXPECT_CLASS(MPI_Add_error_string(error, text(512)), MPI_ERR_ARG);
}

/* Every kind but requests has a table like this one. */
static void handles(void)
{
    MPI_Info last, refused;
    for (int i = 0; i < HANDLES; i++)
        OK(MPI_Info_create(&last));
    EXPECT_CLASS(MPI_Info_create(&refused), MPI_ERR_NO_MEM);
    OK(MPI_Info_free(&last));
    OK(MPI_Info_create(&last));
}

static void requests(void)
{
    MPI_Request last, refused;
    for (int i = 0; i < HANDLES; i++)
        OK(MPI_Irecv(NULL, 0, MPI_INT, 0, 0, WORLD, &last));
    EXPECT_CLASS(MPI_Irecv(NULL, 0, MPI_INT, 0, 0, WORLD, &refused), MPIX_ERR_EXHAUSTED);
    OK(MPI_Cancel(&last));
    OK(MPI_Wait(&last, MPI_STATUS_IGNORE));
    OK(MPI_Irecv(NULL, 0, MPI_INT, 0, 0, WORLD, &last));
}

int main(void)
{
    start(MPI_THREAD_SINGLE);
    tags();
    lengths();
    depth();
    strings();
    if (is_full()) {
        handles();
        requests();
    }
    OK(MPI_Finalize());
    return 0;
}
