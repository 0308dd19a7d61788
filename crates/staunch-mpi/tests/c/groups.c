/* Groups.
 * run: -n 5
 */
#include "members.h"

#include <limits.h>

int main(void)
{
    int me = start_returning(MPI_THREAD_SINGLE), found;
    MPI_Group all = group_of("01234"), left = group_of("402"), right = group_of("123"), made;
    CHECK(MPI_Group_union(left, right, &made) == MPI_SUCCESS && group_is(made, "40213"));
    CHECK(MPI_Group_intersection(left, right, &made) == MPI_SUCCESS && group_is(made, "2"));
    CHECK(MPI_Group_difference(left, right, &made) == MPI_SUCCESS && group_is(made, "40"));
    CHECK(MPI_Group_difference(left, all, &made) == MPI_SUCCESS && made == MPI_GROUP_EMPTY);
    CHECK(MPI_Group_free(&made) == MPI_SUCCESS && made == MPI_GROUP_NULL);
    CHECK(MPI_Group_excl(left, 1, (int[]){1}, &made) == MPI_SUCCESS && group_is(made, "42"));
    int ranges[][3] = {{4, 1, -2}, {1, 1, 9}, {3, 6, INT_MAX}};
    CHECK(MPI_Group_range_incl(all, 3, ranges, &made) == MPI_SUCCESS && group_is(made, "4213"));
    CHECK(MPI_Group_range_excl(all, 2, ranges, &made) == MPI_SUCCESS && group_is(made, "03"));
    CHECK(MPI_Group_rank(right, &found) == MPI_SUCCESS && found == (me % 4 ? me - 1 : MPI_UNDEFINED));
    CHECK(MPI_Group_compare(left, group_of("402"), &found) == MPI_SUCCESS && found == MPI_IDENT);
    CHECK(MPI_Group_compare(left, group_of("024"), &found) == MPI_SUCCESS && found == MPI_SIMILAR);
    CHECK(MPI_Group_compare(left, right, &found) == MPI_SUCCESS && found == MPI_UNEQUAL);
    int ranks[] = {2, MPI_PROC_NULL, 0};
    EXPECT_CLASS(MPI_Group_translate_ranks(left, 3, ranks, right, ranks), MPI_SUCCESS);
    CHECK(ranks[0] == 1 && ranks[1] == MPI_PROC_NULL && ranks[2] == MPI_UNDEFINED);

    EXPECT_CLASS(MPI_Group_translate_ranks(left, 1, (int[]){3}, right, ranks), MPI_ERR_RANK);
    EXPECT_CLASS(MPI_Group_incl(all, 2, (int[]){1, 1}, &made), MPI_ERR_RANK);
    EXPECT_CLASS(MPI_Group_excl(all, 1, (int[]){-1}, &made), MPI_ERR_RANK);
    EXPECT_CLASS(MPI_Group_incl(all, -1, ranks, &made), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Group_incl(all, 1, NULL, &made), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Group_range_incl(all, 1, (int[][3]){{0, 1, 0}}, &made), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Group_range_incl(all, 1, (int[][3]){{2, 1, 1}}, &made), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Group_range_incl(all, 2, (int[][3]){{0, INT_MAX, 1}, {0, 1, 1}}, &made), MPI_ERR_RANK);
    EXPECT_CLASS(MPI_Group_range_incl(all, 1, (int[][3]){{INT_MAX, INT_MIN, INT_MIN}}, &made), MPI_ERR_RANK);
    made = all;
    MPI_Group_free(&all);
    EXPECT_CLASS(MPI_Group_size(made, &found), MPI_ERR_GROUP);
    EXPECT_CLASS(MPI_Group_free(&all), MPI_ERR_GROUP);
    return MPI_Finalize();
}
