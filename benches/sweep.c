/* Speed against size, between two ranks of any MPI library. Usage: sweep KIND:BLOCK:BYTES...
 *   KIND   latency (half a round trip) or bandwidth (the time for each message of a stream)
 *   BLOCK  0 for contiguous data, or the bytes in each block of a vector whose gaps are as long
 *   BYTES  the data in each message
 * With "--turns DIR" instead, each rank reads such words from DIR/RANK, and sleeps between them.
 * Rank 0 prints "ARGUMENT value us" for each. As in a real program, every byte is written before
 * each send and read after each receive, and the times include that. A wrong byte ends the job. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC optimize("O3") /* Vectorised, the writing and reading hide less of the library. */

enum { ROUNDS = 5, WINDOW = 64, WINDOW_BYTES = 16 << 20, LEAST_ROOM = 32 << 20, LINE = 64, PAGE = 4096 };
static const double ROUND_SECONDS = 0.0015, POINT_SECONDS = 0.03;
#define WORLD MPI_COMM_WORLD

struct point {
    double (*run)(const struct point *, int count);
    size_t block, bytes;
    size_t pitch; /* from one message's buffer to the next */
    int window, elements;
    MPI_Datatype type;
};

static int rank;
static char *arena;
static uint64_t sent, received;

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "rank %d: %s\n", rank, what);
    MPI_Abort(WORLD, 1);
    exit(1);
}

static void write_message(const struct point *p, char *data) {
    uint64_t stamp = ++sent, *words = (void *)data;
    size_t count = p->bytes / 8, run = p->block / 8;
    if (run == 0)
        for (size_t i = 0; i < count; i++) words[i] = stamp + i;
    else if (run == 1)
        for (size_t i = 0; i < count; i++) words[2 * i] = stamp + i;
    else
        for (size_t at = 0; at < count; at += run)
            for (size_t i = at; i < at + run; i++) words[at + i] = stamp + i;
    for (size_t i = count * 8; i < p->bytes; i++) data[i] = (char)stamp;
}

static void read_message(const struct point *p, const char *data) {
    const uint64_t stamp = ++received, *words = (const void *)data;
    uint64_t wrong = 0;
    size_t count = p->bytes / 8, run = p->block / 8;
    if (run == 0)
        for (size_t i = 0; i < count; i++) wrong |= words[i] ^ (stamp + i);
    else if (run == 1)
        for (size_t i = 0; i < count; i++) wrong |= words[2 * i] ^ (stamp + i);
    else
        for (size_t at = 0; at < count; at += run)
            for (size_t i = at; i < at + run; i++) wrong |= words[at + i] ^ (stamp + i);
    for (size_t i = count * 8; i < p->bytes; i++) wrong |= data[i] != (char)stamp;
    require(!wrong, "wrong data");
}

static double ping_pong(const struct point *p, int count) {
    char *out = arena, *in = arena + p->pitch;
    double start = MPI_Wtime();
    for (int turn = 0; turn < 2 * count; turn++) {
        if (turn % 2 == rank) {
            write_message(p, out);
            MPI_Send(out, p->elements, p->type, 1 - rank, 0, WORLD);
        } else {
            MPI_Recv(in, p->elements, p->type, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
            read_message(p, in);
        }
    }
    return (MPI_Wtime() - start) / count / 2;
}

static double stream(const struct point *p, int count) {
    MPI_Request requests[WINDOW];
    double start = MPI_Wtime();
    for (int i = 0; i < count; i++) {
        for (int slot = 0; slot < p->window; slot++) {
            char *data = arena + slot * p->pitch;
            if (rank == 0) {
                write_message(p, data);
                MPI_Isend(data, p->elements, p->type, 1, 1, WORLD, &requests[slot]);
            } else {
                MPI_Irecv(data, p->elements, p->type, 0, 1, WORLD, &requests[slot]);
            }
        }
        if (rank == 0) {
            MPI_Waitall(p->window, requests, MPI_STATUSES_IGNORE);
            MPI_Recv(NULL, 0, MPI_BYTE, 1, 2, WORLD, MPI_STATUS_IGNORE);
            continue;
        }
        for (int slot = 0; slot < p->window; slot++) {
            MPI_Wait(&requests[slot], MPI_STATUS_IGNORE);
            read_message(p, arena + slot * p->pitch);
        }
        MPI_Send(NULL, 0, MPI_BYTE, 0, 2, WORLD);
    }
    return (MPI_Wtime() - start) / count / p->window;
}

static struct point parse(const char *text) {
    struct point p = {.type = MPI_BYTE};
    char kind[16];
    require(sscanf(text, "%15[a-z]:%zu:%zu", kind, &p.block, &p.bytes) == 3 && p.bytes <= 1 << 30 &&
                (!strcmp(kind, "latency") || !strcmp(kind, "bandwidth")) &&
                (!p.block || (p.block % 8 == 0 && p.bytes % p.block == 0)),
            "usage: sweep latency|bandwidth:BLOCK:BYTES...");
    p.run = strcmp(kind, "latency") ? stream : ping_pong;
    p.pitch = ((p.block ? 2 : 1) * p.bytes + LINE - 1) / LINE * LINE;
    for (p.window = 2; p.run == stream && p.window < WINDOW && p.window * p.bytes < WINDOW_BYTES;) p.window *= 2;
    p.elements = p.block ? 1 : (int)p.bytes;
    return p;
}

/* Runs one round. Both ranks get rank 0's time for each message, and for the whole. */
static double round_of(const struct point *p, int count, double *whole) {
    MPI_Barrier(WORLD);
    double start = MPI_Wtime(), seconds[2];
    seconds[0] = p->run(p, count);
    seconds[1] = MPI_Wtime() - start;
    MPI_Bcast(seconds, 2, MPI_DOUBLE, 0, WORLD);
    *whole = seconds[1];
    return seconds[0];
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median of ROUNDS rounds, or of fewer where they are long. */
static double measure(const struct point *p) {
    double seconds[ROUNDS], whole, spent = 0;
    int count = 1, rounds = 0;
    /* A first round pays for what the library sets up on first use, unless that is lost in it. */
    seconds[0] = round_of(p, count, &whole);
    if (whole > POINT_SECONDS) return seconds[0];
    while (rounds < ROUNDS && spent < POINT_SECONDS) {
        seconds[rounds++] = round_of(p, count, &whole);
        spent += whole;
        if (rounds == 1 && whole < ROUND_SECONDS) {
            count = (int)(count * 1.25 * ROUND_SECONDS / (whole + 1e-6)) + 1;
            rounds = 0;
        }
    }
    qsort(seconds, rounds, sizeof *seconds, ascending);
    return seconds[(rounds - 1) / 2];
}

static void make_room(size_t bytes) {
    static size_t room;
    if (arena && bytes <= room) return;
    free(arena);
    room = bytes < LEAST_ROOM ? LEAST_ROOM : (bytes + PAGE - 1) / PAGE * PAGE;
    arena = aligned_alloc(PAGE, room);
    require(arena != NULL, "out of memory");
    memset(arena, 1, room);
}

static void report(const char *text) {
    struct point p = parse(text);
    int is_first = arena == NULL;
    make_room(p.window * p.pitch);
    if (p.block) {
        int run = (int)(p.block / 8);
        MPI_Type_vector((int)(p.bytes / p.block), run, 2 * run, MPI_UINT64_T, &p.type);
        MPI_Type_commit(&p.type);
    }
    if (is_first) measure(&p); /* Connects, and touches the library's buffers. */
    double seconds = measure(&p);
    if (p.block) MPI_Type_free(&p.type);
    if (rank == 0) printf("%s %.4f us\n", text, seconds * 1e6);
    fflush(stdout);
}

static void take_turns(const char *folder) {
    char text[PAGE];
    snprintf(text, sizeof text, "%s/%d", folder, rank);
    FILE *turns = fopen(text, "r");
    require(turns != NULL, "cannot open the file of turns");
    while (fscanf(turns, "%63s", text) == 1) report(text);
    fclose(turns);
}

int main(int argc, char **argv) {
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    require(size == 2, "this takes two ranks");

    if (argc == 3 && !strcmp(argv[1], "--turns"))
        take_turns(argv[2]);
    else
        for (int arg = 1; arg < argc; arg++) report(argv[arg]);
    free(arena);
    return MPI_Finalize();
}
