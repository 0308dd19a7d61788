/* Passes messages of many lengths between all pairs, and checks the order and content of each.
 *
 * Usage: traffic LONGEST_BYTES [only]
 *
 * With `only`, every message has that length. Rank 0 reads orders from stdin: for `r` every rank
 * reports its longest stall since the last report, and its counters; for `q` they also finish.
 * It is plain MPI, and knows nothing of networks. A peer whose requests fail is left out.
 */
#include <mpi.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Messages to each peer in a round. The first word of each carries rank 0's order. */
enum { BURST = 4, MOST_RANKS = 16, TAGS = 32749 };

static int me, size, is_fixed, is_gone[MOST_RANKS];
static size_t longest;

static uint64_t mix(uint64_t x) {
    x = (x ^ x >> 31) * 0x9e3779b97f4a7c15u;
    return x ^ x >> 29;
}

static uint64_t seed_of(int from, int to, long number) {
    return mix((uint64_t)number << 16 | (unsigned)(from << 8 | to));
}

/* In words. One message in 16 is long. */
static size_t length_of(uint64_t seed) {
    size_t most = seed % 16 == 0 ? longest : seed % 16 < 4 ? 4096 : 32;
    return is_fixed ? longest : 2 + mix(seed) % ((most < longest ? most : longest) - 1);
}

static void require(int condition, const char *what, int peer, long number) {
    if (!condition) {
        fprintf(stderr, "rank %d: message %ld of rank %d has the wrong %s\n", me, number, peer, what);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static void check(const uint64_t *words, const MPI_Status *status, int peer, long number) {
    uint64_t seed = seed_of(peer, me, number);
    size_t length = length_of(seed), at = 1;
    int count;
    MPI_Get_count(status, MPI_UINT64_T, &count);
    require(status->MPI_TAG == number % TAGS, "place", peer, number);
    require((size_t)count == length, "length", peer, number);
    while (at < length && words[at] == seed + at) at++;
    require(at == length, "content", peer, number);
}

/* Gives the order that rank 0 sent with it. */
static int run_round(long round, int order, uint64_t *memory) {
    MPI_Request requests[MOST_RANKS][BURST][2];
    for (int peer = 0; peer < size; peer++) {
        for (int k = 0; k < BURST && peer != me && !is_gone[peer]; k++) {
            uint64_t *in = memory + (size_t)(peer * BURST + k) * 2 * longest, *out = in + longest;
            long number = round * BURST + k;
            uint64_t seed = seed_of(me, peer, number);
            size_t length = length_of(seed);
            out[0] = (uint64_t)order;
            for (size_t at = 1; at < length; at++) out[at] = seed + at;
            MPI_Request *pair = requests[peer][k];
            MPI_Irecv(in, (int)longest, MPI_UINT64_T, peer, MPI_ANY_TAG, MPI_COMM_WORLD, pair);
            MPI_Isend(out, (int)length, MPI_UINT64_T, peer, number % TAGS, MPI_COMM_WORLD, pair + 1);
        }
    }
    for (int peer = 0; peer < size; peer++) {
        int has_failed = 0;
        for (int k = 0; k < BURST && peer != me && !is_gone[peer]; k++) {
            const uint64_t *in = memory + (size_t)(peer * BURST + k) * 2 * longest;
            MPI_Status status;
            has_failed |= MPI_Wait(&requests[peer][k][0], &status) != MPI_SUCCESS;
            if (!has_failed) check(in, &status, peer, round * BURST + k);
            if (!has_failed && peer == 0) order = (int)in[0];
            has_failed |= MPI_Wait(&requests[peer][k][1], MPI_STATUS_IGNORE) != MPI_SUCCESS;
        }
        if (has_failed) {
            is_gone[peer] = 1;
            printf("rank %d lost rank %d\n", me, peer);
        }
    }
    return order;
}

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

int main(int argc, char **argv) {
    int provided;
    MPI_Init(&argc, &argv);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    setvbuf(stdout, NULL, _IOLBF, 1 << 16);
    longest = argc > 1 ? strtoul(argv[1], NULL, 10) / sizeof(uint64_t) : 0;
    is_fixed = argc > 2;
    uint64_t *memory = calloc((size_t)size * BURST * 2, longest * sizeof *memory);
    if (longest < 2 || size > MOST_RANKS || !memory) {
        fprintf(stderr, "usage: traffic LONGEST_BYTES [only], on at most %d ranks\n", MOST_RANKS);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }

    double stall = 0, last = MPI_Wtime();
    for (long round = 0, order = 0; order != 'q'; round++) {
        order = run_round(round, read_order(), memory);
        double now = MPI_Wtime();
        if (now - last > stall) stall = now - last;
        if (order == 'r' || order == 'q') {
            report(round + 1, stall);
            stall = 0;
        }
        last = MPI_Wtime();
    }
    free(memory);
    MPI_T_finalize();
    return MPI_Finalize();
}
