/* A rank's children neither disturb its transfers, nor pass for its death, nor hide it.
 * run: -n 3 --with-ft ulfm
 * run: -n 3 --with-ft ulfm -- apart */
#include <sys/wait.h>

#include "losses.h"

static void expect_exit(pid_t child)
{
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

/* One child runs the exit handlers, one is killed, and two run other programs. */
static void have_children(void)
{
    char word[8] = "";
    pid_t child = fork();
    if (child == 0)
        exit(0);
    expect_exit(child);
    child = fork();
    if (child == 0)
        raise(SIGKILL);
    CHECK(child > 0 && waitpid(child, NULL, 0) == child);
    CHECK(WEXITSTATUS(system("exit 3")) == 3);
    FILE *output = popen("echo word", "r");
    CHECK(output && fgets(word, sizeof word, output) && !strcmp(word, "word\n") && pclose(output) == 0);
}

/* While a child shares the pages, a write moves the parent to new ones, which an adapter must follow. */
static void fork_during_transfers(void)
{
    int *out = ramp(BULK, 0), *in = ramp(BULK, 0), lifeline[2];
    MPI_Request requests[2];
    pass_round(WORLD, out, in, BULK);
    for (int round = 0; round < 2; round++) {
        OK(MPI_Irecv(in, BULK, MPI_INT, left, 2, WORLD, &requests[0]));
        OK(MPI_Isend(out, BULK, MPI_INT, right, 2, WORLD, &requests[1]));
        CHECK(pipe(lifeline) == 0);
        pid_t sharer = fork();
        if (sharer == 0) {
            close(lifeline[1]);
            _exit(read(lifeline[0], &(char){0}, 1));
        }
        have_children();
        OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
        CHECK(is_ramp(in, BULK, left + BULK - round));
        pass_round(WORLD, out, in, BULK - round - 1);
        out[BULK - 1] = out[BULK - 2] + 1;
        close(lifeline[0]), close(lifeline[1]);
        expect_exit(sharer);
    }
    free(out), free(in);
}

int main(int argc, char **argv)
{
    int is_replacement, replaced;
    if (argc > 1 && !strcmp(argv[1], "apart"))
        move_apart();
    start(MPI_THREAD_SINGLE);
    OK(MPIX_Is_replacement(&is_replacement, &replaced));
    if (!is_replacement)
        fork_during_transfers();
    work_through_deaths(leave_an_orphan);
    have_children();
    return MPI_Finalize();
}
