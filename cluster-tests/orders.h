/* What `masking` and its programs say to each other.
 *
 * Rank 0 reads orders from stdin: for `r` every rank reports its longest stall since the last
 * report, and its counters; for `q` they also finish.
 */
#include <mpi.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

static int me, size;

static int read_order(void) {
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    char order = 0;
    if (me == 0 && poll(&input, 1, 0) > 0 && read(STDIN_FILENO, &order, 1) != 1) return 'q';
    return order;
}

static void report(long rounds, double stall) {
    static char line[1 << 16];
    int end = sprintf(line, "rank %d reports pid=%ld rounds=%ld stall_us=%.0f", me, (long)getpid(),
                      rounds, stall * 1e6);
    static MPI_T_pvar_session session;
    static MPI_T_pvar_handle handles[512];
    static int started;
    int count;
    MPI_T_pvar_get_num(&count);
    if (started == 0) MPI_T_pvar_session_create(&session);
    for (int index = 0; index < count && index < 512; index++) {
        char name[64];
        int length = sizeof name, none = 0, ignored;
        MPI_Datatype type;
        MPI_T_enum choices;
        unsigned long long value;
        MPI_T_pvar_get_info(index, name, &length, &ignored, &ignored, &type, &choices, NULL, &none,
                            &ignored, &ignored, &ignored, &ignored);
        if (index == started) MPI_T_pvar_handle_alloc(session, index, NULL, &handles[started++], &none);
        if (type == MPI_UNSIGNED_LONG_LONG &&
            MPI_T_pvar_read(session, handles[index], &value) == MPI_SUCCESS)
            end += sprintf(line + end, " %s=%llu", name, value);
    }
    puts(line);
}

static void join(int *argc, char ***argv) {
    int provided;
    MPI_Init(argc, argv);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    setvbuf(stdout, NULL, _IOLBF, 1 << 16);
}

/* Runs rounds until it is told to finish. A round gives every rank the order that rank 0 has. */
static void obey(int (*run_round)(long round, int order)) {
    double stall = 0, last = MPI_Wtime();
    for (long round = 0, order = 0; order != 'q'; round++) {
        order = run_round(round, read_order());
        double now = MPI_Wtime();
        if (now - last > stall) stall = now - last;
        if (order == 'r' || order == 'q') {
            report(round + 1, stall);
            stall = 0;
        }
        last = MPI_Wtime();
    }
}
