/* Between two transfers, both ends' buffers get new pages at the same addresses.
 * run: -n 2 */
#define _GNU_SOURCE
#include <sys/mman.h>

#include "workload.h"

enum { BYTES = BULK * sizeof(int) };
enum Way { UNMAP, MAP_OVER, MAP_OVER_PART, MOVE_OVER, DISCARD, WAYS };

static int *map(void *where, size_t bytes, int flags)
{
    void *pages = mmap(where, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

/* Gives the buffer, which has moved only if another thread took its addresses while they were free. */
static int *renew(int *buffer, enum Way way)
{
    switch (way) {
    case UNMAP:
        CHECK(munmap(buffer, BYTES) == 0);
        return map(buffer, BYTES, 0);
    case MAP_OVER:
        return map(buffer, BYTES, MAP_FIXED);
    case MAP_OVER_PART:
        map(buffer + BULK / 2, BYTES / 4, MAP_FIXED);
        return buffer;
    case MOVE_OVER:
        CHECK(mremap(map(NULL, BYTES, 0), BYTES, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, buffer) == buffer);
        return buffer;
    default:
        CHECK(madvise(buffer, BYTES, MADV_DONTNEED) == 0);
        return buffer;
    }
}

int main(void)
{
    start(MPI_THREAD_SINGLE);
    int *out = map(NULL, BYTES, 0), *in = map(NULL, BYTES, 0), count = BULK;
    /* Each count has values of its own, and a shorter buffer fits a registration that was kept. */
    for (enum Way way = 0; way < WAYS; way++) {
        pass_round(WORLD, out, in, count--);
        out = renew(out, way), in = renew(in, way);
        pass_round(WORLD, out, in, count--);
    }
    return MPI_Finalize();
}
