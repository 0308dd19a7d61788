/* The usual ULFM way back to full size: shrink, spawn, merge and split. A rank dies in each round.
 * In `steady` rank 0 lives, and sees that neither it nor the launcher grows. In `chaos` it dies
 * too, and so do survivors and replacements at random moments of the repair. With HOSTS, each
 * replacement goes to any of so many hosts.
 *
 * run: -n 4 --with-ft ulfm -- steady 40
 * run: -n 5 --with-ft ulfm -- chaos 20
 * run: -n 5 --with-ft ulfm -env HOSTS 3 -- chaos 20
 */
#include <dirent.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "check.h"

static char *program, *arguments[] = {NULL, NULL, "replacement", NULL};
static int is_chaos;

static void die_within(int microseconds)
{
    struct itimerval timer = {.it_value.tv_usec = microseconds ? 1 + rand() % microseconds : 0};
    setitimer(ITIMER_REAL, &timer, NULL);
}

/* Whether the call succeeded for every survivor. It may fail only for a fault. */
static int all_succeeded(int code, MPI_Comm comm)
{
    int flag = code == MPI_SUCCESS;
    if (code != MPI_SUCCESS && code != MPIX_ERR_PROC_FAILED && code != MPI_ERR_SPAWN)
        EXPECT_CLASS(code, MPIX_ERR_REVOKED);
    MPIX_Comm_agree(comm, &flag);
    return flag;
}

static void discard(MPI_Comm *comm)
{
    if (*comm != MPI_COMM_NULL) {
        MPIX_Comm_revoke(*comm);
        MPI_Comm_free(comm);
    }
}

/* Survivors give `local`, their shrunk communicator, and replacements their world. */
static MPI_Comm unite(MPI_Comm local, MPI_Comm inter, int code, int rank)
{
    MPI_Comm merged = MPI_COMM_NULL, ordered = MPI_COMM_NULL;
    if (code == MPI_SUCCESS)
        code = MPI_Intercomm_merge(inter, 1, &merged);
    if (code != MPI_SUCCESS)
        MPIX_Comm_revoke(inter);
    if (all_succeeded(code, local) & all_succeeded(code, inter)) {
        code = MPI_Comm_split(merged, 0, rank, &ordered);
        if (!all_succeeded(code, merged))
            discard(&ordered);
    }
    discard(&merged);
    MPI_Comm_free(&inter);
    return ordered;
}

static void name_the_replacements(MPI_Comm old, MPI_Comm shrunk, MPI_Comm inter)
{
    MPI_Group all, living, dead;
    int count;
    MPI_Comm_group(old, &all);
    MPI_Comm_group(shrunk, &living);
    MPI_Group_difference(all, living, &dead);
    MPI_Group_size(dead, &count);
    for (int child = 0, rank; child < count; child++) {
        MPI_Group_translate_ranks(dead, 1, &child, all, &rank);
        MPI_Send(&rank, 1, MPI_INT, child, 1, inter);
    }
    MPI_Group_free(&all);
    MPI_Group_free(&living);
    MPI_Group_free(&dead);
}

static MPI_Comm replace(MPI_Comm old)
{
    MPI_Comm whole = MPI_COMM_NULL, shrunk, inter;
    int rank, size, place, survivors;
    MPI_Comm_rank(old, &rank);
    MPI_Comm_size(old, &size);
    while (whole == MPI_COMM_NULL) {
        EXPECT_CLASS(MPIX_Comm_shrink(old, &shrunk), MPI_SUCCESS);
        MPI_Comm_rank(shrunk, &place);
        MPI_Comm_size(shrunk, &survivors);
        int code = MPI_Comm_spawn(program, arguments, size - survivors, MPI_INFO_NULL, 0, shrunk, &inter,
                                  MPI_ERRCODES_IGNORE);
        /* Every survivor has the same outcome. */
        CHECK(all_succeeded(code, shrunk) == (code == MPI_SUCCESS));
        if (code == MPI_SUCCESS) {
            if (place == 0)
                name_the_replacements(old, shrunk, inter);
            whole = unite(shrunk, inter, MPI_SUCCESS, rank);
        }
        MPI_Comm_free(&shrunk);
    }
    MPI_Comm_free(&old);
    return whole;
}

static MPI_Comm take_a_place(MPI_Comm parent)
{
    int rank = 0;
    MPI_Comm_set_errhandler(parent, MPI_ERRORS_RETURN);
    int code = MPI_Recv(&rank, 1, MPI_INT, 0, 1, parent, MPI_STATUS_IGNORE);
    MPI_Comm whole = unite(MPI_COMM_WORLD, parent, code, rank);
    if (whole == MPI_COMM_NULL)
        exit(1);
    return whole;
}

struct holdings {
    long descriptors, mappings, kibibytes;
};

static struct holdings holdings_of(int pid)
{
    struct holdings held = {0};
    char path[64], line[512];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *descriptors = opendir(path);
    while (readdir(descriptors))
        held.descriptors++;
    closedir(descriptors);
    snprintf(path, sizeof path, "/proc/%d/smaps", pid);
    FILE *maps = fopen(path, "r");
    for (long size; fgets(line, sizeof line, maps);)
        if (sscanf(line, "Anonymous: %ld", &size) == 1)
            held.mappings++, held.kibibytes += size;
    fclose(maps);
    return held;
}

/* The last few of the dead may not have been released yet. */
static void check_steady(const char *who, int pid, struct holdings before)
{
    struct holdings now = holdings_of(pid);
    printf("%s: %ld to %ld descriptors, %ld to %ld mappings, %ld to %ld KiB\n", who, before.descriptors,
           now.descriptors, before.mappings, now.mappings, before.kibibytes, now.kibibytes);
    CHECK(now.descriptors < before.descriptors + 20 && now.mappings < before.mappings + 20);
    CHECK(now.kibibytes < before.kibibytes + 1024);
}

int main(int argc, char **argv)
{
    int rounds = atoi(argv[2]), round = 0, rank, size;
    struct holdings own = {0}, launchers = {0};
    MPI_Comm world, parent;
    program = own_program(argv), arguments[0] = argv[1], arguments[1] = argv[2];
    is_chaos = strcmp(argv[1], "chaos") == 0;
    srand(getpid());
    /* The job's first ranks have no third argument. */
    if (argc > 3 && is_chaos && rand() % 4 == 0)
        die_within(12000);
    if (getenv("HOSTS"))
        setenv("STAUNCH_HOST", (char[]){'a' + (argc > 3 ? rand() : atoi(getenv("PMI_RANK"))) % atoi(getenv("HOSTS")), 0}, 1);
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL)
        world = take_a_place(parent);
    else
        EXPECT_CLASS(MPI_Comm_dup(MPI_COMM_WORLD, &world), MPI_SUCCESS);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);

    double began = MPI_Wtime();
    for (;;) {
        int latest, sum;
        die_within(0);
        int code = MPI_Allreduce(&round, &latest, 1, MPI_INT, MPI_MAX, world);
        if (code == MPI_SUCCESS)
            code = MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, world);
        if (code != MPI_SUCCESS)
            MPIX_Comm_revoke(world);
        if (all_succeeded(code, world)) {
            CHECK(code == MPI_SUCCESS && sum == size * (size - 1) / 2);
            if ((round = latest + 1) > rounds)
                break;
            if (round == 1 + rounds / 4)
                own = holdings_of(getpid()), launchers = holdings_of(getppid());
            if (rank == (is_chaos ? round % size : 1 + round % (size - 1)))
                raise(SIGKILL);
            if (is_chaos && rank == (round + 1 + round / size % (size - 1)) % size)
                die_within(15000);
            CHECK(MPI_Barrier(world) != MPI_SUCCESS);
        }
        MPIX_Comm_revoke(world);
        world = replace(world);
        int same;
        MPI_Comm_rank(world, &same);
        CHECK(same == rank);
    }
    if (rank == 0 && !is_chaos) {
        printf("%.2f ms for each round\n", (MPI_Wtime() - began) * 1e3 / rounds);
        check_steady("rank 0", getpid(), own);
        check_steady("the launcher", getppid(), launchers);
    }
    EXPECT_CLASS(MPI_Finalize(), MPI_SUCCESS);
}
