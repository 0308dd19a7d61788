/* Start-up, settings, inquiries, memory and the end.
 * run: -n 1 -- 0 1
 * run: -n 3 --with-ft ulfm -- 1 3
 * run: -n 2 -genv STAUNCH_FT On -- 1 2
 * run: -n 2 -genv STAUNCH_FT maybe => 16 MPI_Init_thread: STAUNCH_FT is `maybe`
 * run: -n 1 -genv STAUNCH_INITIAL_ERRHANDLER loud => 16 STAUNCH_INITIAL_ERRHANDLER is `loud`
 */
#include "check.h"

#include <pthread.h>
#include <stdint.h>

static int predefined(int key)
{
    int *value, flag;
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &flag);
    CHECK(flag);
    return *value;
}

static int holds(MPI_Info info, const char *key, const char *expected)
{
    char value[MPI_MAX_INFO_VAL];
    int room = sizeof value, flag;
    MPI_Info_get_string(info, key, &room, value, &flag);
    return flag && strcmp(value, expected) == 0;
}

static void *ask_if_main(void *flag)
{
    MPI_Is_thread_main(flag);
    return NULL;
}

static void inquiries(void)
{
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int major, minor, length, yes, no, is_set;
    MPI_Info info;
    MPI_Get_version(&major, &minor);
    CHECK(major == MPI_VERSION && minor == MPI_SUBVERSION);
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == MPI_ABI_VERSION && minor == MPI_ABI_SUBVERSION);
    MPI_Get_library_version(text, &length);
    CHECK(strncmp(text, "Staunch ", 8) == 0 && length == (int)strlen(text));
    MPI_Get_processor_name(text, &length);
    CHECK(length > 0 && holds(MPI_INFO_ENV, "host", text));
    MPI_Abi_get_info(&info);
    CHECK(holds(info, "mpi_count_size", "8"));
    MPI_Info_free(&info);
    MPI_Abi_get_fortran_info(&info);
    CHECK(holds(info, "mpi_integer_size", "4") && holds(info, "mpi_real16_supported", "true"));
    MPI_Info_free(&info);
    MPI_Abi_get_fortran_booleans(sizeof(int), &yes, &no, &is_set);
    CHECK(is_set && yes == 1 && no == 0);
}

static void memory(void)
{
    char *empty, *block;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "1048576");
    EXPECT_CLASS(MPI_Alloc_mem(0, MPI_INFO_NULL, &empty), MPI_SUCCESS);
    EXPECT_CLASS(MPI_Alloc_mem(100000, info, &block), MPI_SUCCESS);
    CHECK((uintptr_t)block % 1048576 == 0);
    memset(block, 7, 100000);
    EXPECT_CLASS(MPI_Free_mem(block + 1), MPI_ERR_BASE);
    EXPECT_CLASS(MPI_Free_mem(block), MPI_SUCCESS);
    EXPECT_CLASS(MPI_Free_mem(block), MPI_ERR_BASE);
    EXPECT_CLASS(MPI_Free_mem(empty), MPI_SUCCESS);
    EXPECT_CLASS(MPI_Alloc_mem(-1, MPI_INFO_NULL, &block), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Alloc_mem(INTPTR_MAX, info, &block), MPI_ERR_NO_MEM);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "3");
    EXPECT_CLASS(MPI_Alloc_mem(1, info, &block), MPI_ERR_INFO_VALUE);
    MPI_Info_free(&info);
}

static int deletions;

/* Each attribute's value is its turn. MPI still works here. */
static int on_finalize(MPI_Comm comm, int key, void *value, void *state)
{
    MPI_Comm copy;
    int flag;
    (void)key, (void)state;
    CHECK(comm == MPI_COMM_SELF && (intptr_t)value == deletions++);
    MPI_Finalized(&flag);
    CHECK(!flag);
    CHECK(MPI_Comm_dup(MPI_COMM_WORLD, &copy) == MPI_SUCCESS);
    return MPI_Comm_free(&copy);
}

int main(int argc, char **argv)
{
    char arguments[32];
    int flag, level, key;
    pthread_t thread;
    MPI_Comm parent;
    MPI_Initialized(&flag);
    CHECK(!flag);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    CHECK(level == MPI_THREAD_MULTIPLE);
    inquiries();
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    EXPECT_CLASS(MPI_Init(NULL, NULL), MPI_ERR_OTHER);
    EXPECT_CLASS(MPI_Init_thread(NULL, NULL, 7, &level), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Abi_set_fortran_info(MPI_INFO_ENV), MPI_ERR_ABI);
    CHECK(MPI_Query_thread(&level) == MPI_SUCCESS && level == MPI_THREAD_MULTIPLE);
    CHECK(MPI_Is_thread_main(&flag) == MPI_SUCCESS && flag);
    CHECK(pthread_create(&thread, NULL, ask_if_main, &flag) == 0 && pthread_join(thread, NULL) == 0 && !flag);
    CHECK(MPI_Comm_get_parent(&parent) == MPI_SUCCESS && parent == MPI_COMM_NULL);

    CHECK(predefined(MPIX_FT) == atoi(argv[1]) && predefined(MPI_UNIVERSE_SIZE) == atoi(argv[2]));
    CHECK(predefined(MPI_APPNUM) == 0 && predefined(MPI_TAG_UB) >= 32767 && predefined(MPI_WTIME_IS_GLOBAL));
    CHECK(predefined(MPI_IO) == MPI_ANY_SOURCE && predefined(MPI_HOST) == MPI_PROC_NULL);
    snprintf(arguments, sizeof arguments, "%s %s", argv[1], argv[2]);
    CHECK(holds(MPI_INFO_ENV, "command", argv[0]) && holds(MPI_INFO_ENV, "argv", arguments));
    CHECK(holds(MPI_INFO_ENV, "maxprocs", argv[2]) && holds(MPI_INFO_ENV, "thread_level", "MPI_THREAD_MULTIPLE"));
    CHECK(holds(MPI_INFO_ENV, "mpi_initial_errhandler", "mpi_errors_are_fatal"));
    memory();

    for (intptr_t turn = 2; turn >= 0; turn--) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, (void *)turn);
        MPI_Comm_free_keyval(&key);
    }
    CHECK(MPI_Finalize() == MPI_SUCCESS && deletions == 3);
    CHECK(MPI_Finalized(&flag) == MPI_SUCCESS && flag && MPI_Initialized(&flag) == MPI_SUCCESS && flag);
    inquiries();
    return 0;
}
