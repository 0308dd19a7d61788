/* Spawn, its errors, and the parting of parents and children.
 *
 * run: -n 1 -- family
 * run: -n 3 -- family
 * run: -n 3 -env HOSTS 2 -- family
 * run: -n 2 -usize 6 -- multiple
 * run: -n 2 -- errors => 0 exited with status 3 without finalizing
 * run: -n 1 -- alone
 * run: -n 2 -- independent
 * run: -n 2 -env HOSTS 2 -- independent
 * run: -n 1 -- signal => 0 the child was signalled
 * run: -n 2 -- status => 7
 * run: -n 2 -- fatal => 137 rank 2 (pid
 * run: -n 2 --with-ft ulfm -- abort => 42 aborted the job
 * run: -n 2 --with-ft ulfm -- kill => 0 by rank 0
 * run: -n 2 --with-ft ulfm -env STAUNCH_DEADLINE 2s -- stopped => 0 stopped or hung
 * run: -n 2 --with-ft ulfm -- orphans => 0 rank 0 (pid
 */
#include <limits.h>
#include <signal.h>
#include <unistd.h>

#include "deaths.h"

static char *program;

static MPI_Comm spawn(MPI_Comm comm, int count, char *role, char *argument)
{
    char *arguments[] = {role, argument, NULL};
    int codes[4] = {-1, -1, -1, -1}, members;
    MPI_Comm children;
    MPI_Comm_size(comm, &members);
    OK(MPI_Comm_spawn(program, arguments, count, MPI_INFO_NULL, members - 1, comm, &children, codes));
    CHECK(codes[0] == MPI_SUCCESS && codes[count - 1] == MPI_SUCCESS && codes[count] == -1);
    OK(MPI_Comm_remote_size(children, &members));
    CHECK(members == count);
    return children;
}

/* Every member sends a long message to the next, and all share a host. */
static void exercise(MPI_Comm comm, int expected)
{
    static int out[LONG], in[LONG];
    int own, members, sum;
    MPI_Comm host;
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &members);
    OK(MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, comm));
    CHECK(members == expected && sum == members * (members - 1) / 2);
    out[LONG - 1] = own;
    int before = (own + members - 1) % members;
    OK(MPI_Sendrecv(out, LONG, MPI_INT, (own + 1) % members, 0, in, LONG, MPI_INT, before, 0, comm, MPI_STATUS_IGNORE));
    CHECK(in[LONG - 1] == before);
    OK(MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host));
    MPI_Comm_size(host, &sum);
    CHECK(sum == members || getenv("STAUNCH_HOST"));
    MPI_Comm_free(&host);
}

/* Parents have two children, which have one of their own. All three generations are then joined. */
static void family(MPI_Comm parent, const char *role)
{
    MPI_Comm inter, pair = MPI_COMM_NULL, all, children = MPI_COMM_NULL;
    int founders = size, own;
    if (!strcmp(role, "grandchild")) {
        OK(MPI_Bcast(&founders, 1, MPI_INT, 0, parent));
        OK(MPI_Intercomm_create(WORLD, 0, parent, 0, 5, &inter));
    } else {
        int is_child = parent != MPI_COMM_NULL;
        if (is_child) {
            MPI_Comm_remote_size(parent, &founders);
            children = spawn(WORLD, 1, "grandchild", NULL);
            OK(MPI_Bcast(&founders, 1, MPI_INT, rank == 0 ? MPI_ROOT : MPI_PROC_NULL, children));
        } else {
            children = spawn(WORLD, 2, "child", NULL);
        }
        OK(MPI_Intercomm_merge(is_child ? parent : children, is_child, &pair));
        MPI_Comm_rank(pair, &own);
        CHECK(own == (is_child ? founders + rank : rank));
        exercise(pair, founders + 2);
        OK(MPI_Intercomm_create(pair, founders, children, 0, 5, &inter));
        MPI_Comm_free(&pair);
    }
    OK(MPI_Intercomm_merge(inter, 0, &all));
    exercise(all, founders + 3);
    OK(MPI_Comm_disconnect(&all));
    CHECK(all == MPI_COMM_NULL);
    /* Finalize sees to the rest. */
}

static void check_child(MPI_Comm parent, int argc, char **argv)
{
    char name[MPI_MAX_OBJECT_NAME], directory[PATH_MAX];
    int length, *number, found;
    MPI_Errhandler handler;
    MPI_Comm again;
    OK(MPI_Comm_get_name(parent, name, &length));
    CHECK(!strcmp(name, "MPI_COMM_PARENT") && size == 4);
    OK(MPI_Comm_get_attr(WORLD, MPI_APPNUM, &number, &found));
    CHECK(found && *number == ((int[]){0, 1, 1, 9})[rank] && argc == (rank == 1 || rank == 2 ? 4 : 1));
    OK(MPI_Comm_get_attr(WORLD, MPI_UNIVERSE_SIZE, &number, &found));
    CHECK(found && *number == 6);
    MPI_Comm_get_errhandler(parent, &handler);
    CHECK(handler == (argc == 4 ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL));
    CHECK(getcwd(directory, sizeof directory));
    if (argc == 4) {
        CHECK(!strcmp(directory, "/proc") && !strcmp(getenv("FIRST"), "a=b") && !strcmp(getenv("SECOND"), ""));
        CHECK(!strcmp(argv[1], "two \xff words\n") && !strcmp(argv[2], "") && strlen(argv[3]) == 9999);
    }
    OK(MPI_Comm_get_parent(&again));
    CHECK(again == parent);
    OK(MPI_Comm_disconnect(&parent));
    OK(MPI_Comm_get_parent(&again));
    CHECK(again == MPI_COMM_NULL);
}

static void multiple(void)
{
    static char long_word[10000];
    char *slash = strrchr(program, '/'), *folder = strndup(program, slash - program);
    char *words[] = {"two \xff words\n", "", memset(long_word, 'x', 9999), NULL}, *none[] = {NULL};
    char *commands[] = {program, slash + 1, program}, **arguments[] = {MPI_ARGV_NULL, words, none};
    int counts[] = {1, 2, 1}, codes[4] = {-1, -1, -1, -1};
    MPI_Info infos[3] = {MPI_INFO_NULL};
    MPI_Comm children;
    MPI_Info_create(&infos[1]);
    MPI_Info_set(infos[1], "path", folder);
    MPI_Info_set(infos[1], "wdir", "/proc");
    MPI_Info_set(infos[1], "host", "localhost");
    MPI_Info_set(infos[1], "env", "FIRST=a=b\nSECOND=");
    MPI_Info_set(infos[1], "mpi_initial_errhandler", "mpi_errors_return");
    MPI_Info_create(&infos[2]);
    MPI_Info_set(infos[2], "appnum", "9");
    if (rank == 0)
        OK(MPI_Comm_spawn_multiple(3, commands, arguments, counts, infos, 0, WORLD, &children, codes));
    else
        OK(MPI_Comm_spawn_multiple(-1, NULL, MPI_ARGVS_NULL, NULL, NULL, 0, WORLD, &children, codes));
    CHECK(codes[0] == MPI_SUCCESS && codes[3] == MPI_SUCCESS);
    OK(MPI_Comm_disconnect(&children));
    free(folder);
}

/* The root gets `class`, and the other rank MPI_ERR_SPAWN. Both messages hold `text`. */
static void refused(char *command, int count, const char *key, const char *value, int class, const char *text)
{
    char message[MPI_MAX_ERROR_STRING], *arguments[] = {"quit", NULL};
    int length, codes[2] = {-1, -1};
    MPI_Comm children = WORLD;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    int code = MPI_Comm_spawn(command, arguments, count, info, 0, WORLD, &children, count == 2 ? codes : NULL);
    MPI_Error_string(code, message, &length);
    EXPECT_CLASS(code, rank == 0 ? class : MPI_ERR_SPAWN);
    CHECK(children == MPI_COMM_NULL && (strstr(message, text) || !puts(message)));
    CHECK(count != 2 || (codes[0] == MPI_ERR_SPAWN && codes[1] == MPI_ERR_SPAWN));
    MPI_Info_free(&info);
}

static void errors(void)
{
    MPI_Comm children, world = WORLD;
    refused("no-such-program", 2, "-", "-", MPI_ERR_SPAWN, "cannot run no-such-program");
    refused(program, 2, "wdir", "/dev/null/x", MPI_ERR_SPAWN, "cannot work in /dev/null/x");
    refused(program, 2, "-", "-", MPI_ERR_SPAWN, "ended before it had started up");
    refused("true", 1, "-", "-", MPI_ERR_SPAWN, "ended before it had started up");
    refused(program, 1, "env", "STAUNCH_FT=on", MPI_ERR_SPAWN, "ended before it had started up");
    refused(program, 1, "env", "STAUNCH_HOST=elsewhere", MPI_ERR_SPAWN, "ended before it had started up");
    setenv("STAUNCH_SPAWN_DEADLINE", "100ms", 1);
    refused(program, 1, "env", "HANG=1", MPI_ERR_SPAWN, "overran STAUNCH_SPAWN_DEADLINE");
    unsetenv("STAUNCH_SPAWN_DEADLINE");
    refused(program, 1, "host", "elsewhere", MPI_ERR_SPAWN, "only on this machine");
    refused(program, INT_MAX, "-", "-", MPI_ERR_SPAWN, "open files");
    refused(program, 0, "-", "-", MPI_ERR_SPAWN, "no process was asked for");
    refused(program, -1, "-", "-", MPI_ERR_ARG, "maxprocs is negative");
    refused(NULL, 1, "-", "-", MPI_ERR_ARG, "command is a null pointer");
    refused(program, 1, "appnum", "x", MPI_ERR_INFO_VALUE, "appnum");
    EXPECT_CLASS(MPI_Comm_spawn(program, NULL, 1, MPI_INFO_NULL, 2, WORLD, &children, NULL), MPI_ERR_ROOT);
    EXPECT_CLASS(MPI_Comm_disconnect(&world), MPI_ERR_COMM);
    children = spawn(WORLD, 1, "idle", NULL);
    EXPECT_CLASS(MPI_Comm_spawn(program, NULL, 1, MPI_INFO_NULL, 0, children, &world, NULL), MPI_ERR_COMM);
    MPIX_Comm_revoke(WORLD);
    EXPECT_CLASS(MPI_Comm_spawn(program, NULL, 1, MPI_INFO_NULL, 0, WORLD, &children, NULL), MPIX_ERR_REVOKED);
}

static void await_exit(int pid)
{
    while (kill(pid, 0) == 0)
        usleep(1000);
}

/* Each of two disconnected processes finalizes and exits while the other waits for just that. */
static void part(MPI_Comm other, int goes_first)
{
    int own = getpid(), theirs;
    OK(MPI_Sendrecv(&own, 1, MPI_INT, 0, 0, &theirs, 1, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE));
    OK(MPI_Comm_disconnect(&other));
    if (!goes_first)
        await_exit(theirs);
}

static void lose_child(char *role, int class)
{
    MPI_Comm children = spawn(WORLD, 1, role, NULL), all;
    OK(MPI_Intercomm_merge(children, 0, &all));
    OK(MPI_Barrier(WORLD));
    if (rank == 0)
        OK(MPI_Send(NULL, 0, MPI_INT, 0, 0, children));
    if (class == MPI_ERR_PROC_ABORTED && rank == 0)
        OK(MPIX_Comm_kill(all, size));
    EXPECT_CLASS(MPI_Recv(NULL, 0, MPI_INT, 0, 0, children, MPI_STATUS_IGNORE), class);
    CHECK(failures(all) == 1 && failures(WORLD) == 0);
    OK(MPI_Comm_disconnect(&children));
}

/* The process that takes the user's signals is the parent of the one that starts ranks. */
static int launcher(void)
{
    char path[64];
    int pid;
    snprintf(path, sizeof path, "/proc/%d/stat", getppid());
    FILE *file = fopen(path, "r");
    CHECK(file && fscanf(file, "%*d (staunch-job) %*c %d", &pid) == 1);
    fclose(file);
    return pid;
}

static void be_child(MPI_Comm parent, int argc, char **argv)
{
    const char *role = argc == 2 ? argv[1] : "checked";
    MPI_Comm all;
    if (!strcmp(role, "checked"))
        check_child(parent, argc, argv);
    else if (strstr(role, "child"))
        family(parent, role);
    else if (!strcmp(role, "early") || !strcmp(role, "late"))
        part(parent, !strcmp(role, "early"));
    else if (!strcmp(role, "victim"))
        raise(SIGKILL);
    else if (!strcmp(role, "aborter"))
        MPI_Abort(WORLD, 42);
    else if (!strcmp(role, "waiter") || !strcmp(role, "sleeper")) {
        OK(MPI_Intercomm_merge(parent, 1, &all));
        OK(MPI_Recv(NULL, 0, MPI_INT, 0, 0, parent, MPI_STATUS_IGNORE));
        if (!strcmp(role, "sleeper"))
            raise(SIGSTOP);
        pause();
    }
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    MPI_Comm parent;
    program = own_program(argv);
    if (!strcmp(mode, "quit") && !strcmp(getenv("PMI_RANK"), "1"))
        return 3;
    if (getenv("HANG"))
        pause();
    if (!strcmp(mode, "parricide")) {
        kill(atoi(argv[2]), SIGKILL);
        pause();
    }
    if (!strcmp(mode, "alone"))
        unsetenv("PMI_FD");
    if (getenv("HOSTS"))
        setenv("STAUNCH_HOST", atoi(getenv("PMI_RANK")) % 2 ? "odd" : "even", 1);
    sigset_t user_signal;
    sigemptyset(&user_signal);
    sigaddset(&user_signal, SIGUSR1);
    sigprocmask(SIG_BLOCK, &user_signal, NULL);
    start(MPI_THREAD_SINGLE);
    OK(MPI_Comm_get_parent(&parent));
    if (!strcmp(mode, "signalled")) {
        kill(launcher(), SIGUSR1);
        CHECK(sigwaitinfo(&user_signal, NULL) == SIGUSR1);
        fputs("the child was signalled\n", stderr);
    } else if (parent != MPI_COMM_NULL) {
        be_child(parent, argc, argv);
    } else if (!strcmp(mode, "family")) {
        family(parent, mode);
    } else if (!strcmp(mode, "multiple")) {
        multiple();
    } else if (!strcmp(mode, "errors")) {
        errors();
    } else if (!strcmp(mode, "alone")) {
        refused(program, 2, "-", "-", MPI_ERR_SPAWN, "STAUNCH_SPARES");
    } else if (!strcmp(mode, "signal")) {
        spawn(WORLD, 1, "signalled", NULL);
    } else if (!strcmp(mode, "independent")) {
        part(spawn(MPI_COMM_SELF, 1, "early", NULL), 0);
        OK(MPI_Barrier(WORLD));
        part(spawn(MPI_COMM_SELF, 1, "late", NULL), 1);
    } else if (!strcmp(mode, "status")) {
        spawn(WORLD, 1, "seven", NULL);
    } else if (!strcmp(mode, "fatal")) {
        spawn(WORLD, 1, "victim", NULL);
        pause();
    } else if (!strcmp(mode, "abort")) {
        spawn(WORLD, 1, "aborter", NULL);
        pause();
    } else if (!strcmp(mode, "kill")) {
        lose_child("waiter", MPI_ERR_PROC_ABORTED);
    } else if (!strcmp(mode, "stopped")) {
        lose_child("sleeper", MPIX_ERR_PROC_FAILED);
    } else {
        /* The child kills the root before it has started up, and would then wait for ever. */
        char pid[16], *arguments[] = {"parricide", pid, NULL};
        snprintf(pid, sizeof pid, "%d", getpid());
        EXPECT_CLASS(MPI_Comm_spawn(program, arguments, 1, MPI_INFO_NULL, 0, WORLD, &parent, NULL), MPIX_ERR_PROC_FAILED);
    }
    OK(MPI_Finalize());
    return strcmp(mode, "seven") ? 0 : 7;
}
