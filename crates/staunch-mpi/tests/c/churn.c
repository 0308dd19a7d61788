/* Objects made and freed, 100,000 of each kind in a full run: in turn with level memory, and all
 * alive at once within a bound for each.
 * run: --with-ft ulfm -n 2 */
#include "sizes.h"

enum { ROUNDS = 8, MOST_ROUNDS = 100 };
/* Room for a connection's buffers, which grow when they first meet a burst. */
enum { BUFFERS = 3 << 20 };

typedef union {
    MPI_Comm comm;
    MPI_Win window;
    MPI_Datatype type;
    MPI_Request request;
} Object;

static void duplicate(Object *it)
{
    OK(MPI_Comm_dup(WORLD, &it->comm));
}

static void split(Object *it)
{
    OK(MPI_Comm_split(WORLD, 0, -rank, &it->comm));
}

/* It has a receive and a creation that fail. */
static void revoked(Object *it)
{
    MPI_Request request;
    MPI_Comm child;
    duplicate(it);
    OK(MPI_Irecv(NULL, 0, MPI_INT, left, 0, it->comm, &request));
    if (rank == 0)
        OK(MPIX_Comm_revoke(it->comm));
    EXPECT_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    EXPECT_CLASS(MPI_Comm_dup(it->comm, &child), MPIX_ERR_REVOKED);
}

static void shrunk(Object *it)
{
    Object old;
    revoked(&old);
    OK(MPIX_Comm_shrink(old.comm, &it->comm));
    OK(MPI_Comm_free(&old.comm));
}

static void free_comm(Object *it)
{
    OK(MPI_Comm_free(&it->comm));
}

static void window(Object *it)
{
    OK(MPI_Win_create(it, sizeof *it, 1, MPI_INFO_NULL, WORLD, &it->window));
}

static void free_window(Object *it)
{
    OK(MPI_Win_free(&it->window));
}

static void datatype(Object *it)
{
    OK(MPI_Type_vector(3, 1, 2, MPI_INT, &it->type));
    OK(MPI_Type_commit(&it->type));
}

static void free_datatype(Object *it)
{
    OK(MPI_Type_free(&it->type));
}

static void request(Object *it)
{
    OK(MPI_Irecv(NULL, 0, MPI_INT, left, 0, WORLD, &it->request));
}

static void free_request(Object *it)
{
    OK(MPI_Cancel(&it->request));
    OK(MPI_Request_free(&it->request));
}

static const struct Kind {
    const char *name;
    void (*make)(Object *), (*unmake)(Object *);
    long most_bytes;
} KINDS[] = {
    {"datatypes", datatype, free_datatype, 1024},
    {"requests", request, free_request, 1024},
    {"duplicates", duplicate, free_comm, 4096},
    {"splits", split, free_comm, 4096},
    {"revoked communicators", revoked, free_comm, 4096},
    {"shrunk communicators", shrunk, free_comm, 4096},
    {"windows", window, free_window, 8192},
};

/* A buffer may grow in any one round, but only a leak grows in them all. */
static void in_turn(const struct Kind *kind, int count)
{
    long at_start = heap();
    int was_level = 0, all_were = 0;
    for (int round = 0; round < ROUNDS || !all_were; round++) {
        long before = heap();
        CHECK(round < MOST_ROUNDS);
        for (int i = 0; i < count / ROUNDS; i++) {
            Object object;
            kind->make(&object);
            kind->unmake(&object);
        }
        was_level |= heap() - before < count / ROUNDS * (long)sizeof(void *);
        OK(MPI_Allreduce(&was_level, &all_were, 1, MPI_INT, MPI_LAND, WORLD));
    }
    long growth = heap() - at_start;
    printf("%d %s in turn leave %ld bytes\n", count, kind->name, growth);
    CHECK(growth < BUFFERS);
}

static void at_once(const struct Kind *kind, int count, long at_start)
{
    Object *objects = zeroed(count, sizeof *objects);
    for (int i = 0; i < count; i++)
        kind->make(&objects[i]);
    long held = heap() - at_start;
    printf("%d %s at once hold %ld bytes each\n", count, kind->name, held / count);
    CHECK(held < count * kind->most_bytes + BUFFERS);
    for (int i = 0; i < count; i++)
        kind->unmake(&objects[i]);
    OK(MPI_Barrier(WORLD));
    free(objects);
}

int main(void)
{
    const int kinds = sizeof KINDS / sizeof *KINDS, count = is_full() ? 100000 : 400;
    start(MPI_THREAD_SINGLE);
    /* libfabric fills a pool for each endpoint on first use, and a window uses both of them. */
    Object first;
    window(&first);
    free_window(&first);
    for (int i = 0; i < kinds; i++)
        in_turn(&KINDS[i], count);
    /* So each kind also pays for whatever those before it have left. */
    long at_start = heap();
    for (int i = 0; i < kinds; i++)
        at_once(&KINDS[i], count, at_start);
    OK(MPI_Finalize());
    return 0;
}
