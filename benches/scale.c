/* What a large job on one machine costs when idle, and how long it takes to recover. Usage:
 *   mpiexec --with-ft ulfm -n 256 scale
 * It fails if an idle rank has 8 MiB resident, or the idle job uses 1% of a core. The job includes
 * the ranks' parent, which is the launcher's supervisor. */
#define _GNU_SOURCE
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A library may stay alert for a while after a call. */
enum { SETTLE_SECONDS = 3, IDLE_SECONDS = 10 };
static const double MOST_MIB = 8, MOST_PERCENT = 1;

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "scale: %s\n", what);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

static double seconds(clockid_t clock) {
    struct timespec t;
    require(!clock_gettime(clock, &t), "cannot read a clock");
    return t.tv_sec + t.tv_nsec * 1e-9;
}

static double cpu_seconds(int pid) {
    clockid_t clock;
    require(!clock_getcpuclockid(pid, &clock), "cannot see a rank's CPU time");
    return seconds(clock);
}

static double resident_mib(int pid) {
    char path[32];
    long pages = 0;
    snprintf(path, sizeof path, "/proc/%d/statm", pid);
    FILE *file = fopen(path, "r");
    require(file && fscanf(file, "%*d %ld", &pages) == 1, "cannot see a rank's memory");
    fclose(file);
    return (double)pages * sysconf(_SC_PAGESIZE) / (1 << 20);
}

/* Prints the cost of the ranks, of which the caller is the first, and says if it is too high. */
static int observe(const int *pids, int count, const char *title) {
    sleep(SETTLE_SECONDS);
    double cpu = -cpu_seconds(getppid()), largest = 0, total = 0;
    /* In these orders, the looking is not counted as this rank's. */
    for (int i = count; i-- > 0;) cpu -= cpu_seconds(pids[i]);
    sleep(IDLE_SECONDS);
    for (int i = 0; i < count; i++) cpu += cpu_seconds(pids[i]);
    double percent = (cpu + cpu_seconds(getppid())) / IDLE_SECONDS * 100;
    for (int i = 0; i < count; i++) {
        double mib = resident_mib(pids[i]);
        total += mib;
        if (mib > largest) largest = mib;
    }
    printf("%d ranks %s: %.3f%% of a core in all; %.2f MiB resident on average, %.2f at most\n", count, title,
           percent, total / count, largest);
    fflush(stdout);
    return percent >= MOST_PERCENT || largest >= MOST_MIB;
}

/* The other ranks sleep outside the library, or wait in a barrier. */
static int idle(MPI_Comm comm, int in_call, const char *title) {
    int rank, size, pid = getpid(), too_high = 0;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    int *pids = calloc(size, sizeof *pids);
    require(pids && !MPI_Gather(&pid, 1, MPI_INT, pids, 1, MPI_INT, 0, comm), "a gather failed");
    if (rank == 0) too_high = observe(pids, size, title);
    else if (!in_call) sleep(SETTLE_SECONDS + IDLE_SECONDS + 1);
    require(!MPI_Barrier(comm), "a barrier failed");
    free(pids);
    return too_high;
}

static MPI_Comm lose_a_rank(MPI_Comm comm, int rank, int size) {
    MPI_Comm survivors;
    int one = 1, sum, flag = 1;
    double death = seconds(CLOCK_MONOTONIC) + 0.5;
    MPI_Bcast(&death, 1, MPI_DOUBLE, 0, comm);
    MPIX_Comm_agree(comm, &flag);
    if (rank == 0) {
        double wait = death - seconds(CLOCK_MONOTONIC);
        if (wait > 0) usleep((useconds_t)(wait * 1e6));
        raise(SIGKILL);
    }
    require(MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm), "a reduction missed the death");
    MPIX_Comm_revoke(comm);
    require(!MPIX_Comm_shrink(comm, &survivors) && !MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, survivors) &&
                sum == size - 1,
            "the recovery failed");
    double took = seconds(CLOCK_MONOTONIC) - death, slowest;
    MPI_Reduce(&took, &slowest, 1, MPI_DOUBLE, MPI_MAX, 0, survivors);
    if (rank == 1) printf("%d survivors have shrunk and reduced %.1f ms after a SIGKILL\n", sum, slowest * 1e3);
    return survivors;
}

int main(int argc, char **argv) {
    int rank, size, one = 1, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    require(size > 1, "this takes at least two ranks");
    require(!MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD) && sum == size, "a wrong sum");

    MPI_Comm survivors = lose_a_rank(MPI_COMM_WORLD, rank, size);
    int too_high = idle(survivors, 0, "outside the library");
    too_high |= idle(survivors, 1, "inside a call");
    if (too_high) fprintf(stderr, "scale: over %g%% of a core or %g MiB\n", MOST_PERCENT, MOST_MIB);
    MPI_Comm_free(&survivors);
    MPI_Finalize();
    return too_high;
}
