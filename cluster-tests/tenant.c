/* Usage: tenant [apart] [killed|execs|orphans]
 *
 * The job that cluster-tests/container confines. The last word is how its two victims go. Without one it only works. */
#include "../crates/staunch-mpi/tests/c/losses.h"

static void run_another_program(void)
{
    /* A peer or its witness must end it, or the job never would. */
    execlp("sleep", "sleep", "1000", (char *)NULL);
    CHECK(0);
}

int main(int argc, char **argv)
{
    const char *fate = argv[argc - 1];
    if (argc > 1 && !strcmp(argv[1], "apart"))
        move_apart();
    start(MPI_THREAD_SINGLE);
    if (!strcmp(fate, "killed"))
        work_through_deaths(be_killed);
    else if (!strcmp(fate, "execs"))
        work_through_deaths(run_another_program);
    else if (!strcmp(fate, "orphans"))
        work_through_deaths(leave_an_orphan);
    else
        work(WORLD);
    if (rank == 0)
        printf("%d ranks finished\n", size);
    return MPI_Finalize();
}
