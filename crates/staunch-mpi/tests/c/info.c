/* Info objects, before MPI has started. Errors then go to the initial handler.
 * run: -n 1 --initial-errhandler mpi_errors_return
 * run: -n 1 => 31 rank 0: MPI_Info_set: key has 0 bytes
 */
#include "check.h"

int main(void)
{
    char text[MPI_MAX_INFO_VAL + 2] = "", *words[] = {"solver", "-v", "in"};
    int flag, count, room = 0;
    MPI_Info info, copy, env = MPI_INFO_ENV;
    MPI_Info_create(&info);
    MPI_Info_set(info, "b", "old");
    MPI_Info_set(info, "a", "");
    MPI_Info_set(info, "b", "second");
    MPI_Info_dup(info, &copy);
    EXPECT_CLASS(MPI_Info_delete(info, "b"), MPI_SUCCESS);
    CHECK(MPI_Info_get_nkeys(info, &count) == MPI_SUCCESS && count == 1);
    CHECK(MPI_Info_get_nthkey(copy, 1, text) == MPI_SUCCESS && strcmp(text, "a") == 0);
    CHECK(MPI_Info_get_valuelen(copy, "b", &count, &flag) == MPI_SUCCESS && flag && count == 6);
    CHECK(MPI_Info_get(copy, "b", 3, text, &flag) == MPI_SUCCESS && flag && strcmp(text, "sec") == 0);
    CHECK(MPI_Info_get_string(copy, "b", &room, NULL, &flag) == MPI_SUCCESS && flag && room == 7);
    room = 3;
    CHECK(MPI_Info_get_string(copy, "B", &room, text, &flag) == MPI_SUCCESS && !flag && room == 3);
    CHECK(MPI_Info_get_string(copy, "b", &room, text, &flag) == MPI_SUCCESS && strcmp(text, "se") == 0);
    MPI_Info_free(&copy);
    CHECK(copy == MPI_INFO_NULL);
    MPI_Info_create_env(3, words, &copy);
    CHECK(MPI_Info_get(copy, "argv", 99, text, &flag) == MPI_SUCCESS && strcmp(text, "-v in") == 0);

    memset(text, 'x', sizeof text - 1);
    EXPECT_CLASS(MPI_Info_set(info, "", "v"), MPI_ERR_INFO_KEY);
    EXPECT_CLASS(MPI_Info_set(info, text, "v"), MPI_ERR_INFO_KEY);
    EXPECT_CLASS(MPI_Info_set(info, "k", text), MPI_ERR_INFO_VALUE);
    EXPECT_CLASS(MPI_Info_set(info, "k", NULL), MPI_ERR_INFO_VALUE);
    EXPECT_CLASS(MPI_Info_delete(info, "b"), MPI_ERR_INFO_NOKEY);
    EXPECT_CLASS(MPI_Info_get_nthkey(info, 1, text), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Info_get_nthkey(info, -1, text), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Info_get(info, "a", -1, text, &flag), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Info_free(&env), MPI_ERR_INFO);
    copy = info;
    MPI_Info_free(&info);
    EXPECT_CLASS(MPI_Info_get_nkeys(copy, &count), MPI_ERR_INFO);
    EXPECT_CLASS(MPI_Comm_rank(MPI_COMM_WORLD, &count), MPI_ERR_OTHER);
    MPI_Init(NULL, NULL);
    EXPECT_CLASS(MPI_Comm_rank(MPI_COMM_WORLD, NULL), MPI_ERR_ARG);
    MPI_Finalize();
    EXPECT_CLASS(MPI_Finalize(), MPI_ERR_OTHER);
    return 0;
}
