/* What a window is, and what bad arguments give.
 * run: -n 3
 * run: -n 1 -- fatal => 48 MPI_Put:
 */
#include "windows.h"

/* The class, and a word that the message must have. */
#define REFUSED(call, class, word) (EXPECT_CLASS(call, class), CHECK(is_explained(class, word)))

static int is_explained(int class, const char *word)
{
    char message[MPI_MAX_ERROR_STRING];
    int length;
    OK(MPI_Error_string(class, message, &length));
    return strstr(strchr(message, '('), word) != NULL;
}

static void *attribute(MPI_Win win, int key)
{
    void *value;
    int found;
    OK(MPI_Win_get_attr(win, key, &value, &found));
    CHECK(found);
    return value;
}

static void describe(int flavor)
{
    Window window = make_window(flavor, rank, WORLD);
    MPI_Win win = window.win;
    int is_dynamic = flavor == MPI_WIN_FLAVOR_DYNAMIC, same, length, unit;
    CHECK(attribute(win, MPI_WIN_BASE) == (is_dynamic ? MPI_BOTTOM : window.own));
    CHECK(*(MPI_Aint *)attribute(win, MPI_WIN_SIZE) == (is_dynamic ? 0 : 4 * rank));
    CHECK(*(int *)attribute(win, MPI_WIN_DISP_UNIT) == (is_dynamic ? 1 : 4));
    CHECK(*(int *)attribute(win, MPI_WIN_CREATE_FLAVOR) == flavor);
    CHECK(*(int *)attribute(win, MPI_WIN_MODEL) == MPI_WIN_UNIFIED);
    CHECK(MPI_Win_fromint(MPI_Win_toint(win)) == win);

    MPI_Group members, all;
    OK(MPI_Win_get_group(win, &members));
    OK(MPI_Comm_group(WORLD, &all));
    OK(MPI_Group_compare(members, all, &same));
    CHECK(same == MPI_IDENT);

    char text[MPI_MAX_OBJECT_NAME];
    OK(MPI_Win_get_name(win, text, &length));
    CHECK(length == 0);
    OK(MPI_Win_set_name(win, "grid "));
    OK(MPI_Win_get_name(win, text, &length));
    CHECK(length == 4 && !strcmp(text, "grid"));

    MPI_Info info;
    OK(MPI_Win_get_info(win, &info));
    length = sizeof text;
    OK(MPI_Info_get_string(info, "no_locks", &length, text, &same));
    CHECK(same && !strcmp(text, "false"));
    OK(MPI_Win_set_info(win, info));
    OK(MPI_Info_free(&info));

    MPI_Aint bytes;
    int *first, *second;
    if (is_dynamic) {
        REFUSED(MPI_Win_shared_query(win, 0, &bytes, &unit, &first), MPI_ERR_RMA_FLAVOR, "dynamic");
    } else {
        OK(MPI_Win_shared_query(win, rank, &bytes, &unit, &first));
        CHECK(bytes == 4 * rank && unit == 4 && (rank == 0 || first == window.own));
    }
    if (flavor == MPI_WIN_FLAVOR_SHARED) {
        MPI_Aint wide_unit;
        OK(MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first));
        CHECK(bytes == 4);
        OK(MPI_Win_shared_query_c(win, 2, &bytes, &wide_unit, &second));
        CHECK(bytes == 8 && wide_unit == 4 && second == first + 1);
        OK(MPI_Win_fence(0, win));
        first[rank] = 10 + rank;
        OK(MPI_Win_fence(0, win));
        CHECK(is_ramp(first, 3, 10));
    }
    free_window(&window);
}

static int deleted, handled;
static MPI_Win blamed;

static int note_deletion(MPI_Win win, int key, void *value, void *state)
{
    CHECK(attribute(win, key) == value && state == &deleted);
    deleted += *(int *)value;
    return MPI_SUCCESS;
}

static void note_error(MPI_Win *win, int *code, ...)
{
    blamed = *win, handled = *code;
}

static void callbacks(void)
{
    Window window = make_window(MPI_WIN_FLAVOR_CREATE, 1, MPI_COMM_SELF);
    MPI_Win win = window.win;
    int key, one = 1, ten = 10;
    OK(MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, note_deletion, &key, &deleted));
    REFUSED(MPI_Comm_set_attr(WORLD, key, &one), MPI_ERR_KEYVAL, "window");
    EXPECT_CLASS(MPI_Win_set_attr(win, MPI_WIN_BASE, &one), MPI_ERR_KEYVAL);
    OK(MPI_Win_set_attr(win, key, &one));
    OK(MPI_Win_delete_attr(win, key));
    OK(MPI_Win_set_attr(win, key, &ten));
    OK(MPI_Win_free_keyval(&key));
    CHECK(deleted == 1 && key == MPI_KEYVAL_INVALID);

    MPI_Errhandler handler, found;
    OK(MPI_Win_create_errhandler(note_error, &handler));
    REFUSED(MPI_Comm_set_errhandler(WORLD, handler), MPI_ERR_ERRHANDLER, "windows");
    OK(MPI_Win_set_errhandler(win, handler));
    OK(MPI_Win_get_errhandler(win, &found));
    CHECK(found == handler);
    OK(MPI_Errhandler_free(&found));
    OK(MPI_Errhandler_free(&handler));
    OK(MPI_Win_call_errhandler(win, MPI_ERR_OTHER));
    CHECK(blamed == win && handled == MPI_ERR_OTHER);
    OK(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win));
    EXPECT_CLASS(MPI_Win_unlock(1, win), MPI_ERR_RANK);
    CHECK(handled == MPI_ERR_RANK);
    OK(MPI_Win_unlock(0, win));
    free_window(&window);
    CHECK(deleted == 11);
    REFUSED(MPI_Win_fence(0, win), MPI_ERR_WIN, "freed");
    REFUSED(MPI_Put(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, win), MPI_ERR_WIN, "freed");
    REFUSED(MPI_Win_flush(0, MPI_WIN_NULL), MPI_ERR_WIN, "null");
    EXPECT_CLASS(MPI_Win_free(&window.win), MPI_ERR_WIN);
}

static int free_owner(MPI_Win win, int key, void *value, void *state)
{
    (void)key, (void)value, (void)state;
    return MPI_Win_free(&win);
}

static void freed_by_its_attribute(void)
{
    int key;
    OK(MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, free_owner, &key, NULL));
    for (int call = 0; call < 3; call++) {
        MPI_Win win = make_window(MPI_WIN_FLAVOR_ALLOCATE, 1, MPI_COMM_SELF).win;
        OK(MPI_Win_set_attr(win, key, NULL));
        if (call == 0)
            OK(MPI_Win_delete_attr(win, key));
        else if (call == 1)
            OK(MPI_Win_set_attr(win, key, NULL));
        else
            REFUSED(MPI_Win_free(&win), MPI_ERR_WIN, "freed");
        REFUSED(MPI_Win_fence(0, win), MPI_ERR_WIN, "freed");
    }
}

static void bad_creations(void)
{
    MPI_Win win;
    MPI_Comm across;
    int memory[4], *base;
    REFUSED(MPI_Win_create(memory, -1, 1, MPI_INFO_NULL, WORLD, &win), MPI_ERR_SIZE, "size");
    REFUSED(MPI_Win_create_c(memory, 4, 0, MPI_INFO_NULL, WORLD, &win), MPI_ERR_DISP, "disp_unit");
    REFUSED(MPI_Win_create(NULL, 4, 1, MPI_INFO_NULL, WORLD, &win), MPI_ERR_BASE, "base");
    REFUSED(MPI_Win_allocate(4, 1, MPI_INFO_NULL, WORLD, NULL, &win), MPI_ERR_ARG, "baseptr");
    REFUSED(MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, NULL), MPI_ERR_ARG, "win");
    EXPECT_CLASS(MPI_Win_create_dynamic((MPI_Info)memory, WORLD, &win), MPI_ERR_INFO);
    EXPECT_CLASS(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_NULL, &win), MPI_ERR_COMM);
    /* One rank's failure is everybody's. */
    MPI_Aint bytes = rank == 1 ? (MPI_Aint)1 << 62 : 8;
    EXPECT_CLASS(MPI_Win_allocate_c(bytes, 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_NO_MEM);
    EXPECT_CLASS(MPI_Win_allocate_shared_c(bytes, 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_NO_MEM);
    CHECK(win == MPI_WIN_NULL);
    if (rank < 2) {
        OK(MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, 1 - rank, 0, &across));
        REFUSED(MPI_Win_create_dynamic(MPI_INFO_NULL, across, &win), MPI_ERR_COMM, "intercommunicator");
        OK(MPI_Comm_free(&across));
    }
}

static void never_called(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK(!(in || inout || count || type));
}

static void bad_accesses(int flavor)
{
    Window window = make_window(flavor, 4, WORLD);
    MPI_Win win = window.win;
    MPI_Op user;
    MPI_Datatype two;
    int data[8] = {1, 1, 1, 1, 1, 1, 1, 1}, *old = data + 6, flag;
    OK(MPI_Op_create(never_called, 1, &user));
    OK(MPI_Type_contiguous(2, MPI_INT, &two));

    EXPECT_CLASS(MPI_Put(data, 1, MPI_INT, right, 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    EXPECT_CLASS(MPI_Win_flush(right, win), MPI_ERR_RMA_SYNC);
    EXPECT_CLASS(MPI_Win_unlock(right, win), MPI_ERR_RMA_SYNC);
    EXPECT_CLASS(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
    EXPECT_CLASS(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    EXPECT_CLASS(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
    EXPECT_CLASS(MPI_Win_test(win, &flag), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_lock(0, right, 0, win), MPI_ERR_LOCKTYPE, "lock_type");
    REFUSED(MPI_Win_lock(MPI_LOCK_SHARED, size, 0, win), MPI_ERR_RANK, "rank");
    REFUSED(MPI_Win_lock_all(MPI_MODE_NOPUT, win), MPI_ERR_ASSERT, "assert");
    REFUSED(MPI_Win_fence(MPI_MODE_NOCHECK, win), MPI_ERR_ASSERT, "assert");
    EXPECT_CLASS(MPI_Win_post(MPI_GROUP_NULL, 0, win), MPI_ERR_GROUP);
    EXPECT_CLASS(MPI_Win_attach(win, data, 4), MPI_ERR_RMA_FLAVOR);

    OK(MPI_Win_lock(MPI_LOCK_SHARED, right, MPI_MODE_NOCHECK, win));
    EXPECT_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win), MPI_ERR_RMA_SYNC);
    EXPECT_CLASS(MPI_Win_free(&window.win), MPI_ERR_RMA_SYNC);
    EXPECT_CLASS(MPI_Get(data, 1, MPI_INT, left, 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Put(data, 1, MPI_INT, size, 0, 1, MPI_INT, win), MPI_ERR_RANK, "target_rank");
    REFUSED(MPI_Put(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, 1, MPI_INT, win), MPI_ERR_RANK, "target_rank");
    REFUSED(MPI_Put(data, 1, MPI_INT, right, -1, 1, MPI_INT, win), MPI_ERR_DISP, "target_disp");
    REFUSED(MPI_Put(data, -1, MPI_INT, right, 0, 1, MPI_INT, win), MPI_ERR_COUNT, "origin");
    REFUSED(MPI_Get(data, 1, MPI_INT, right, 0, -1, MPI_INT, win), MPI_ERR_COUNT, "target_count");
    REFUSED(MPI_Put(NULL, 1, MPI_INT, right, 0, 1, MPI_INT, win), MPI_ERR_BUFFER, "origin");
    REFUSED(MPI_Put(data, 2, MPI_INT, right, 0, 1, two, win), MPI_ERR_TYPE, "committed");
    EXPECT_CLASS(MPI_Put(data, 2, MPI_INT, right, 0, 1, MPI_INT, win), MPI_ERR_TYPE);
    EXPECT_CLASS(MPI_Get(data, 1, MPI_INT, right, 0, 2, MPI_INT, win), MPI_ERR_TYPE);
    EXPECT_CLASS(MPI_Get_accumulate(data, 2, MPI_INT, data + 2, 1, MPI_INT, right, 0, 1, MPI_INT, MPI_SUM, win), MPI_ERR_TYPE);
    EXPECT_CLASS(MPI_Get_accumulate(data, 1, MPI_INT, data + 1, 1, MPI_INT, right, 0, 2, MPI_INT, MPI_SUM, win), MPI_ERR_TYPE);
    EXPECT_CLASS(MPI_Put(data, 5, MPI_INT, right, 0, 5, MPI_INT, win), MPI_ERR_RMA_RANGE);
    EXPECT_CLASS(MPI_Get(data, 1, MPI_INT, right, 4, 1, MPI_INT, win), MPI_ERR_RMA_RANGE);
    EXPECT_CLASS(MPI_Put(data, 1, MPI_INT, right, (MPI_Aint)1 << 62, 1, MPI_INT, win), MPI_ERR_RMA_RANGE);
    EXPECT_CLASS(MPI_Fetch_and_op(data, old, MPI_INT, right, 4, MPI_SUM, win), MPI_ERR_RMA_RANGE);
    REFUSED(MPI_Rput(data, 1, MPI_INT, right, 0, 1, MPI_INT, win, NULL), MPI_ERR_ARG, "request");
    REFUSED(MPI_Accumulate(data, 1, MPI_INT, right, 0, 1, MPI_INT, user, win), MPI_ERR_OP, "predefined");
    REFUSED(MPI_Accumulate(data, 1, MPI_INT, right, 0, 1, MPI_INT, MPI_NO_OP, win), MPI_ERR_OP, "MPI_NO_OP");
    REFUSED(MPI_Accumulate(data, 1, MPI_FLOAT, right, 0, 1, MPI_FLOAT, MPI_BOR, win), MPI_ERR_OP, "MPI_FLOAT");
    REFUSED(MPI_Accumulate(data, 1, MPI_FLOAT, right, 0, 1, MPI_INT, MPI_SUM, win), MPI_ERR_TYPE, "MPI_FLOAT");
    REFUSED(MPI_Fetch_and_op(data, NULL, MPI_INT, right, 0, MPI_SUM, win), MPI_ERR_BUFFER, "result");
    REFUSED(MPI_Compare_and_swap(data, NULL, old, MPI_INT, right, 0, win), MPI_ERR_BUFFER, "compare");
    REFUSED(MPI_Compare_and_swap(data, data, old, MPI_FLOAT, right, 0, win), MPI_ERR_TYPE, "integer");
    OK(MPI_Type_commit(&two));
    REFUSED(MPI_Fetch_and_op(data, old, two, right, 0, MPI_SUM, win), MPI_ERR_TYPE, "predefined");
    OK(MPI_Win_unlock(right, win));
    OK(MPI_Barrier(WORLD));
    CHECK(!memcmp(window.own, (int[4]){0}, 4 * sizeof(int)));
    OK(MPI_Type_free(&two));
    OK(MPI_Op_free(&user));
    free_window(&window);
}

static void attachments(void)
{
    Window window = make_window(MPI_WIN_FLAVOR_DYNAMIC, 4, WORLD), alone = make_window(FLAVORS[0], 0, MPI_COMM_SELF);
    MPI_Win win = window.win;
    MPI_Group stranger = group_of(right);
    MPI_Request request;
    int value = 7;
    REFUSED(MPI_Win_start(stranger, 0, alone.win), MPI_ERR_GROUP, "group");
    EXPECT_CLASS(MPI_Win_attach(win, window.own + 3, 8), MPI_ERR_RMA_ATTACH);
    EXPECT_CLASS(MPI_Win_detach(win, &value), MPI_ERR_RMA_ATTACH);
    OK(MPI_Win_detach(win, window.own));
    OK(MPI_Barrier(WORLD));
    /* Only the target knows, and the request's error goes to the window's handler. */
    OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL));
    OK(MPI_Win_lock_all(0, win));
    OK(MPI_Rget(&value, 1, MPI_INT, right, at(&window, right, 0), 1, MPI_INT, win, &request));
    EXPECT_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_RMA_RANGE);
    MPI_Win_flush_all(win);
    OK(MPI_Put(&value, 1, MPI_INT, right, at(&window, right, 0), 1, MPI_INT, win));
    EXPECT_CLASS(MPI_Win_unlock_all(win), MPI_ERR_RMA_RANGE);
    OK(MPI_Barrier(WORLD));
    CHECK(value == 7 && window.own[0] == 0);
    free_window(&alone);
    free_window(&window);
}

int main(int argc, char **argv)
{
    start(MPI_THREAD_SINGLE);
    if (argc > 1) {
        /* A window does not inherit its communicator's handler. */
        MPI_Win win;
        OK(MPI_Win_create(argv[1], 1, 1, MPI_INFO_NULL, WORLD, &win));
        OK(MPI_Win_fence(0, win));
        MPI_Put("ab", 2, MPI_CHAR, 0, 0, 2, MPI_CHAR, win);
        return 1;
    }
    for (int flavor = 0; flavor < 4; flavor++)
        describe(FLAVORS[flavor]);
    callbacks();
    freed_by_its_attribute();
    bad_creations();
    bad_accesses(MPI_WIN_FLAVOR_CREATE);
    bad_accesses(MPI_WIN_FLAVOR_ALLOCATE);
    attachments();
    return MPI_Finalize();
}
