/* The large-count calls, at over 4 GiB in a full run. That needs 9 GiB of memory.
 * run: -n 2 */
#include <limits.h>
#include <stdint.h>

#include "sizes.h"

/* A strided type has a word's gap after each block. */
enum { BLOCK = 4099, WORD = sizeof(uint64_t) };
static MPI_Count blocks, words, bytes;
static uint64_t *data;

/* No two words are alike, so an offset that is cut to 32 bits shows. */
static void fill(uint64_t first)
{
    for (MPI_Count i = 0; i < words + blocks; i++)
        data[i] = first + i;
}

static int holds(MPI_Count from, MPI_Count count, uint64_t first, uint64_t step)
{
    for (MPI_Count i = 0; i < count; i++)
        if (data[from + i] != first + step * i)
            return 0;
    return 1;
}

static void check_counts(const MPI_Status *status, MPI_Count length)
{
    MPI_Count large;
    int small;
    OK(MPI_Get_count_c(status, MPI_BYTE, &large));
    CHECK(large == length);
    OK(MPI_Get_count(status, MPI_BYTE, &small));
    CHECK(small == (length > INT_MAX ? MPI_UNDEFINED : length));
    OK(MPI_Get_elements(status, MPI_BYTE, &small));
    CHECK(small == (length > INT_MAX ? MPI_UNDEFINED : length));
    OK(MPI_Get_count(status, MPI_UINT64_T, &small));
    CHECK(small == (length % WORD ? MPI_UNDEFINED : length / WORD));
}

static void counts_that_overflow(void)
{
    const MPI_Count lengths[] = {INT_MAX, INT_MAX + 1LL, (1LL << 32) + WORD};
    for (int i = 0; i < 3; i++) {
        MPI_Status status = {0};
        MPI_Datatype type;
        int small;
        OK(MPI_Status_set_elements_c(&status, MPI_BYTE, lengths[i]));
        check_counts(&status, lengths[i]);
        OK(MPI_Type_contiguous_c(lengths[i], MPI_BYTE, &type));
        OK(MPI_Type_size(type, &small));
        CHECK(small == (i ? MPI_UNDEFINED : INT_MAX));
        OK(MPI_Type_free(&type));
    }
}

static void message(void)
{
    MPI_Status status;
    fill(rank);
    if (rank == 0) {
        OK(MPI_Send_c(data, bytes, MPI_BYTE, 1, 0, WORLD));
        return;
    }
    OK(MPI_Probe(0, 0, WORLD, &status));
    check_counts(&status, bytes);
    OK(MPI_Recv_c(data, bytes + WORD, MPI_BYTE, 0, 0, WORLD, &status));
    check_counts(&status, bytes);
    CHECK(holds(0, words, 0, 1) && data[words] == (uint64_t)words + 1);
}

/* Rank 0 packs, and then unpacks. */
static void strided(void)
{
    MPI_Datatype type;
    MPI_Request request;
    OK(MPI_Type_vector_c(blocks, BLOCK, BLOCK + 1, MPI_UINT64_T, &type));
    OK(MPI_Type_commit(&type));
    if (rank == 0) {
        OK(MPI_Send(data, 1, type, 1, 0, WORLD));
        fill(5);
        OK(MPI_Irecv(data, 1, type, 1, 0, WORLD, &request));
    } else {
        OK(MPI_Recv_c(data, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE));
        OK(MPI_Isend_c(data, bytes, MPI_BYTE, 0, 0, WORLD, &request));
    }
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    for (MPI_Count i = 0; i < blocks; i++) {
        MPI_Count spread = i * (BLOCK + 1);
        CHECK(holds(rank ? i * BLOCK : spread, BLOCK, spread, 1));
        CHECK(rank || holds(spread + BLOCK, 1, spread + BLOCK + 5, 1));
    }
    OK(MPI_Type_free(&type));
}

static void collectives(void)
{
    fill(rank + 7);
    OK(MPI_Bcast_c(data, bytes, MPI_BYTE, 1, WORLD));
    CHECK(holds(0, words, 8, 1));
    OK(MPI_Allreduce_c(MPI_IN_PLACE, data, words, MPI_UINT64_T, MPI_SUM, WORLD));
    CHECK(holds(0, words, 16, 2));
}

static void window(void)
{
    MPI_Win win;
    uint64_t one = 1, last;
    fill(rank);
    OK(MPI_Win_create_c(data, rank ? bytes : 0, 1, MPI_INFO_NULL, WORLD, &win));
    OK(MPI_Win_fence(0, win));
    if (rank == 0)
        OK(MPI_Put_c(data, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, win));
    OK(MPI_Win_fence(0, win));
    CHECK(holds(0, words, 0, 1));
    fill(rank + 2);
    OK(MPI_Win_fence(0, win));
    if (rank == 0) {
        OK(MPI_Get_c(data, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, win));
        OK(MPI_Win_fence(0, win));
        OK(MPI_Fetch_and_op(&one, &last, MPI_UINT64_T, 1, bytes - WORD, MPI_SUM, win));
    } else {
        OK(MPI_Win_fence(0, win));
    }
    OK(MPI_Win_fence(0, win));
    CHECK(holds(0, words - 1, 3, 1) && data[words - 1] == (uint64_t)words + 2 + rank);
    CHECK(rank || last == (uint64_t)words + 2);
    OK(MPI_Win_free(&win));
}

int main(void)
{
    start(MPI_THREAD_SINGLE);
    blocks = (is_full() ? 1LL << 32 : 1 << 21) / (BLOCK * WORD) + 3;
    words = blocks * BLOCK;
    bytes = words * WORD;
    data = zeroed(words + blocks, WORD);
    counts_that_overflow();
    message();
    strided();
    collectives();
    window();
    free(data);
    OK(MPI_Finalize());
    return 0;
}
