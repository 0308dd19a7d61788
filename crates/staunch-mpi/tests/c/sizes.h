/* What the tests of limits share. */
#ifndef SIZES_H
#define SIZES_H

#include <malloc.h>

#include "peers.h"

/* `make test-limits` asks for the full counts. */
static inline int is_full(void)
{
    return getenv("STAUNCH_TEST_FULL") != NULL;
}

/* Bytes that have been allocated and not freed, by any thread. */
static inline long heap(void)
{
#if __GLIBC_PREREQ(2, 33)
    struct mallinfo2 now = mallinfo2();
#else
    struct mallinfo now = mallinfo();
#endif
    return (long)now.uordblks + (long)now.hblkhd;
}

static inline void *zeroed(size_t count, size_t each)
{
    void *memory = calloc(count, each);
    CHECK(memory);
    return memory;
}

#endif
