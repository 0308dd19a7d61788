/* Passes messages of many lengths between all pairs, and checks the order and content of each.
 *
 * Usage: traffic LONGEST_BYTES [only]
 *
 * With `only`, every message has that length. It is plain MPI, and knows nothing of networks. A peer
 * whose requests fail is left out.
 */
#include <stdint.h>
#include <stdlib.h>

#include "orders.h"

/* Messages to each peer in a round. The first word of each carries rank 0's order. */
enum { BURST = 4, MOST_RANKS = 16, TAGS = 32749 };

static int is_fixed, is_gone[MOST_RANKS];
static size_t longest;
static uint64_t *memory;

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
static int run_round(long round, int order) {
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

int main(int argc, char **argv) {
    join(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    longest = argc > 1 ? strtoul(argv[1], NULL, 10) / sizeof(uint64_t) : 0;
    is_fixed = argc > 2;
    memory = calloc((size_t)size * BURST * 2, longest * sizeof *memory);
    if (longest < 2 || size > MOST_RANKS || !memory) {
        fprintf(stderr, "usage: traffic LONGEST_BYTES [only], on at most %d ranks\n", MOST_RANKS);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }

    obey(run_round);
    free(memory);
    MPI_T_finalize();
    return MPI_Finalize();
}
