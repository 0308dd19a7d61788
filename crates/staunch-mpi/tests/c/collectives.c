/* Every collective, in every form and layout, in place and not, within a group and between two.
 * Whole buffers are compared, so a write to a gap is noticed.
 * run: -n 1
 * run: -n 2
 * run: -n 5
 * run: -n 3 -- 5000 */
#include "forms.h"

/* Integers that lie `step` apart, around an origin in the middle of their memory. */
typedef struct {
    int step, *memory, *origin;
    MPI_Datatype type;
} Buffer;

static const int STEPS[] = {1, 2, -1};
static MPI_Datatype types[3];
static Buffer in, out, want;
static MPI_Comm comm;
static int n, room, rank, size, peers, is_inter, in_place, side;

#define AT(buffer, index) (buffer).origin[(index) * (buffer).step]
#define EACH(index, count) for (int index = 0; index < (count); index++)
#define GIVEN (in_place ? MPI_IN_PLACE : in.origin)

static int value(int group, int from, int to, int at) { return ((at * 2 + group) * 8 + from) * 8 + to; }
static int mine(int to, int at) { return value(side, rank, to, at); }
static int theirs(int from, int to, int at) { return value(side ^ is_inter, from, to, at); }

static int sum(int ranks, int at)
{
    int total = 0;
    EACH(from, ranks) total += theirs(from, 0, at);
    return total;
}

static void lay_out(Buffer *buffer, int kind)
{
    buffer->memory = realloc(buffer->memory, 2 * room * sizeof(int));
    buffer->origin = buffer->memory + room;
    buffer->step = STEPS[kind];
    buffer->type = types[kind];
}

static void reset(void)
{
    memset(in.memory, -2, 2 * room * sizeof(int));
    memset(out.memory, -1, 2 * room * sizeof(int));
    memset(want.memory, -1, 2 * room * sizeof(int));
}

#define COMPARE() (CHECK(!memcmp(out.memory, want.memory, 2 * room * sizeof(int))), reset())

/* Uneven blocks, in reverse order, on both sides of the origin. */
static int count_of(int one, int other) { return (one + other + 2) % 3 * n / 2; }
static int place_of(int peer) { return (1 - peer) * (n + 1); }

static void rooted(void)
{
    /* Between groups the root is in group 1. Elsewhere its arguments are not even valid. */
    int is_root = rank == size - 1 && side == is_inter, is_member = !side;
    int root = is_member ? peers - 1 : is_root ? MPI_ROOT : MPI_PROC_NULL;
    int stays = in_place && is_root, own = count_of(rank, 0), root_n = is_root ? n : -1;
    MPI_Datatype all_in = is_root ? in.type : MPI_DATATYPE_NULL, all_out = is_root ? out.type : MPI_DATATYPE_NULL;
    MPI_Datatype own_in = is_member && !stays ? in.type : MPI_DATATYPE_NULL;
    MPI_Datatype own_out = is_member && !stays ? out.type : MPI_DATATYPE_NULL;
    void *given = stays ? MPI_IN_PLACE : in.origin, *taken = stays ? MPI_IN_PLACE : out.origin;
    List count_list, place_list;
    void *counts = is_root ? &count_list : NULL, *places = is_root ? &place_list : NULL;
    EACH(peer, peers) put(&count_list, peer, count_of(peer, 0)), put(&place_list, peer, place_of(peer));

    if (is_root) EACH(i, n) AT(out, i) = i;
    if (is_root || is_member) EACH(i, n) AT(want, i) = i;
    RUN(Bcast, Ibcast, out.origin, n, out.type, root, comm);
    COMPARE();

    EACH(i, n) *(stays ? &AT(out, rank * n + i) : &AT(in, i)) = mine(0, i);
    if (is_root) EACH(peer, peers) EACH(i, n) AT(want, peer * n + i) = theirs(peer, 0, i);
    RUN(Gather, Igather, given, n, own_in, out.origin, root_n, all_out, root, comm);
    COMPARE();

    EACH(i, own) *(stays ? &AT(out, place_of(rank) + i) : &AT(in, i)) = mine(0, i);
    if (is_root) EACH(peer, peers) EACH(i, count_of(peer, 0)) AT(want, place_of(peer) + i) = theirs(peer, 0, i);
    RUN(Gatherv, Igatherv, given, own, own_in, out.origin, counts, places, all_out, root, comm);
    COMPARE();

    EACH(peer, peers) EACH(i, n) AT(in, peer * n + i) = mine(peer, i);
    if (is_member && !stays) EACH(i, n) AT(want, i) = theirs(root, rank, i);
    RUN(Scatter, Iscatter, in.origin, root_n, all_in, taken, n, own_out, root, comm);
    COMPARE();

    EACH(peer, peers) EACH(i, n) AT(in, place_of(peer) + i) = mine(peer, i);
    if (is_member && !stays) EACH(i, own) AT(want, i) = theirs(root, rank, i);
    RUN(Scatterv, Iscatterv, in.origin, counts, places, all_in, taken, own, own_out, root, comm);
    COMPARE();

    if (in.type != out.type)
        return;
    EACH(i, n) AT(stays ? out : in, i) = mine(0, i);
    if (is_root) EACH(i, n) AT(want, i) = sum(peers, i);
    RUN(Reduce, Ireduce, given, is_root ? out.origin : NULL, n, in.type, MPI_SUM, root, comm);
    COMPARE();
}

static void among_all(void)
{
    MPI_Datatype given_type = in_place ? MPI_DATATYPE_NULL : in.type, in_types[16], out_types[16];
    List lists[4];
    void *counts = lists, *places = lists + 1, *in_bytes = lists + 2, *out_bytes = lists + 3;
    EACH(peer, peers) {
        put(counts, peer, count_of(peer, 0)), put(places, peer, place_of(peer));
        put(in_bytes, peer, 4 * place_of(peer) * in.step), put(out_bytes, peer, 4 * place_of(peer) * out.step);
        in_types[peer] = in.type, out_types[peer] = out.type;
    }
    RUN_AS(MPI_Barrier, MPI_Ibarrier, MPI_Barrier_init, comm);

    EACH(i, n) *(in_place ? &AT(out, rank * n + i) : &AT(in, i)) = mine(0, i);
    EACH(peer, peers) EACH(i, n) AT(want, peer * n + i) = theirs(peer, 0, i);
    RUN(Allgather, Iallgather, GIVEN, n, given_type, out.origin, n, out.type, comm);
    COMPARE();

    EACH(i, count_of(rank, 0)) *(in_place ? &AT(out, place_of(rank) + i) : &AT(in, i)) = mine(0, i);
    EACH(peer, peers) EACH(i, count_of(peer, 0)) AT(want, place_of(peer) + i) = theirs(peer, 0, i);
    RUN(Allgatherv, Iallgatherv, GIVEN, count_of(rank, 0), given_type, out.origin, counts, places, out.type, comm);
    COMPARE();

    EACH(peer, peers) EACH(i, n) {
        AT(in_place ? out : in, peer * n + i) = mine(peer, i);
        AT(want, peer * n + i) = theirs(peer, rank, i);
    }
    RUN(Alltoall, Ialltoall, GIVEN, n, given_type, out.origin, n, out.type, comm);
    COMPARE();

    EACH(peer, peers) put(counts, peer, count_of(peer, rank));
    void *given_counts = in_place ? NULL : counts;
    EACH(by_bytes, 2) {
        EACH(peer, peers) EACH(i, count_of(peer, rank)) {
            AT(in_place ? out : in, place_of(peer) + i) = mine(peer, i);
            AT(want, place_of(peer) + i) = theirs(peer, rank, i);
        }
        if (by_bytes)
            RUN(Alltoallw, Ialltoallw, GIVEN, given_counts, in_bytes, in_types, out.origin, counts, out_bytes, out_types, comm);
        else
            RUN(Alltoallv, Ialltoallv, GIVEN, given_counts, places, given_type, out.origin, counts, places, out.type, comm);
        COMPARE();
    }
}

static void give(int count) { EACH(i, count) AT(in_place ? out : in, i) = mine(0, i); }

/* In place, what follows this rank's block is left alone. */
static void expect_block(int first, int count, int total)
{
    if (in_place) EACH(i, total) AT(want, i) = mine(0, i);
    EACH(i, count) AT(want, i) = sum(peers, first + i);
    COMPARE();
}

static void reductions(void)
{
    give(n);
    RUN(Allreduce, Iallreduce, GIVEN, out.origin, n, in.type, MPI_SUM, comm);
    expect_block(0, n, n);

    /* Both groups' blocks must come to the same total. */
    int block = is_inter ? n / 4 * peers : n, total = block * size;
    give(total);
    RUN(Reduce_scatter_block, Ireduce_scatter_block, GIVEN, out.origin, block, in.type, MPI_SUM, comm);
    expect_block(rank * block, block, total);

    List counts;
    int first = rank ? (rank - 1) * block : 0, last = size > 1 ? 2 * block : block;
    EACH(peer, size) put(&counts, peer, peer == size - 1 ? last : peer ? block : 0);
    give(total);
    RUN(Reduce_scatter, Ireduce_scatter, GIVEN, out.origin, (void *)&counts, in.type, MPI_SUM, comm);
    expect_block(first, rank == size - 1 ? last : rank ? block : 0, total);

    if (is_inter)
        return;
    give(n);
    EACH(i, n) AT(want, i) = sum(rank + 1, i);
    RUN(Scan, Iscan, GIVEN, out.origin, n, in.type, MPI_SUM, comm);
    COMPARE();

    give(n);
    if (rank || in_place) EACH(i, n) AT(want, i) = sum(rank ? rank : 1, i);
    RUN(Exscan, Iexscan, GIVEN, rank || in_place ? out.origin : NULL, n, in.type, MPI_SUM, comm);
    COMPARE();
}

static void test(MPI_Comm on, int count, int forms)
{
    comm = on, n = count;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Comm_test_inter(comm, &is_inter);
    peers = size;
    if (is_inter)
        MPI_Comm_remote_size(comm, &peers);
    room = 2 * (size + peers) * (n + 1);
    static const int KINDS[][2] = {{0, 0}, {1, 1}, {2, 2}, {0, 1}, {2, 0}};
    for (form = 0; form < forms; form++) EACH(pair, 5) for (in_place = 0; in_place < (is_inter ? 1 : 2); in_place++) {
        lay_out(&in, KINDS[pair][0]), lay_out(&out, KINDS[pair][1]), lay_out(&want, KINDS[pair][1]);
        reset();
        rooted();
        among_all();
        if (in.type == out.type)
            reductions();
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    types[0] = MPI_INT;
    for (int kind = 1; kind < 3; kind++) {
        MPI_Type_create_resized(MPI_INT, 0, 4 * STEPS[kind], &types[kind]);
        MPI_Type_commit(&types[kind]);
    }
    int count = argc > 1 ? atoi(argv[1]) : 5, forms = argc > 1 ? PERSISTENT : FORMS;
    test(MPI_COMM_WORLD, 0, 1);
    test(MPI_COMM_WORLD, count, forms);
    if (size > 1) {
        MPI_Comm half, both;
        side = rank % 2;
        MPI_Comm_split(MPI_COMM_WORLD, side, rank, &half);
        OK(MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, !side, 0, &both));
        test(both, 0, 1);
        test(both, count, forms);
    }
    return MPI_Finalize();
}
