/* The names that mpi.h keeps for older programs.
 * run: -n 1
 */
#include "check.h"

static int handled;

static void count(MPI_Comm *comm, int *code, ...)
{
    handled += *comm == MPI_COMM_WORLD && *code == MPI_ERR_OTHER;
}

static void handlers(void)
{
    MPI_Handler_function *function = count;
    MPI_Errhandler made, found;
    MPI_Errhandler_create(function, &made);
    MPI_Errhandler_set(MPI_COMM_WORLD, made);
    MPI_Errhandler_get(MPI_COMM_WORLD, &found);
    CHECK(MPI_Errhandler_f2c(MPI_Errhandler_c2f(made)) == found);
    MPI_Comm_call_errhandler(MPI_Comm_f2c(MPI_Comm_c2f(MPI_COMM_WORLD)), MPI_ERR_OTHER);
    CHECK(handled == 1);
}

static void statuses(void)
{
    MPI_Status status = {3, 4, 5, {6, 7, 8, 9, 10}}, back;
    MPI_Fint integers[MPI_F_STATUS_SIZE];
    CHECK(MPI_Status_c2f(&status, integers) == MPI_SUCCESS);
    CHECK(integers[MPI_F_SOURCE] == 3 && integers[MPI_F_TAG] == 4 && integers[MPI_F_ERROR] == 5);
    CHECK(MPI_Status_f2c(integers, &back) == MPI_SUCCESS);
    CHECK(memcmp(&status, &back, sizeof status) == 0);
    CHECK(MPI_Status_c2f(MPI_STATUS_IGNORE, integers) == MPI_ERR_ARG);
}

static void datatypes(void)
{
    int pair[2] = {0}, lengths[2] = {1, 1};
    MPI_Aint places[2], lower, extent;
    MPI_Datatype members[2] = {MPI_INT, MPI_INT}, made[3];
    MPI_Address(&pair[0], &places[0]);
    MPI_Address(&pair[1], &places[1]);
    MPI_Type_struct(2, lengths, places, members, &made[0]);
    MPI_Type_hindexed(2, lengths, places, MPI_INT, &made[1]);
    MPI_Type_hvector(2, 1, sizeof(int), MPI_INT, &made[2]);
    for (int i = 0; i < 3; i++) {
        MPI_Type_get_extent(MPI_Type_f2c(MPI_Type_c2f(made[i])), &lower, &extent);
        CHECK(extent == sizeof pair);
    }
}

int main(void)
{
    MPI_Init(NULL, NULL);
    statuses();
    datatypes();
    handlers();
    return MPI_Finalize();
}
