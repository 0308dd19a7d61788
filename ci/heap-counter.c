/* Preloaded, it keeps a count of the process's heap in the file $HEAP_COUNTS/PID: the blocks that are
 * in use, and the bytes in the short ones. Long ones are buffers, of which a varying few are kept.
 */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LONG_BYTES = 24 << 10 };

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);
void __libc_free(void *);

static struct Counts {
    _Atomic int64_t blocks, bytes;
} snapshot, *counts = &snapshot;

static void *count(void *block, int sign) {
    if (block) {
        int64_t bytes = (int64_t)malloc_usable_size(block);
        counts->blocks += sign;
        counts->bytes += bytes < LONG_BYTES ? sign * bytes : 0;
    }
    return block;
}

void *malloc(size_t bytes) { return count(__libc_malloc(bytes), 1); }
void *calloc(size_t items, size_t bytes) { return count(__libc_calloc(items, bytes), 1); }
void *realloc(void *block, size_t bytes) { return count(__libc_realloc(count(block, -1), bytes), 1); }
void *memalign(size_t alignment, size_t bytes) { return count(__libc_memalign(alignment, bytes), 1); }
void *aligned_alloc(size_t alignment, size_t bytes) { return memalign(alignment, bytes); }
void free(void *block) { __libc_free(count(block, -1)); }

int posix_memalign(void **block, size_t alignment, size_t bytes) {
    return (*block = memalign(alignment, bytes)) ? 0 : ENOMEM;
}

static void take_snapshot(void) { snapshot = *counts; }

/* A forked child moves to a file of its own too. */
static void move_to_own_file(void) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%ld", getenv("HEAP_COUNTS"), (long)getpid());
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || write(file, &snapshot, sizeof snapshot) != sizeof snapshot) abort();
    counts = mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (counts == MAP_FAILED) abort();
    close(file);
}

__attribute__((constructor)) static void start(void) {
    move_to_own_file();
    pthread_atfork(take_snapshot, NULL, move_to_own_file);
}
