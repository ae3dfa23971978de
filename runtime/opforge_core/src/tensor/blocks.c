/* malloc hands large blocks back to the system, and faulting their pages in again costs more than
 * most kernels: in a virtual machine, whose host takes free pages too, a millisecond for each
 * megabyte. So blocks are kept for requests of the same size, but never so that they raise the peak.
 *
 * A size that is asked for again after its release is a loop's, and far more of those are kept. A
 * size that is new means other work, and frees them all. */
#include <Python.h>

#include "tensor/blocks.h"

#ifdef __linux__
#include <sys/mman.h>
#endif
#ifdef __GLIBC__
#include <malloc.h>
#endif

enum {
    ALWAYS_KEPT_BYTES = 64 << 20,
    MOST_KEPT_BYTES = 1 << 30,
    MOST_KEPT = 512,
    KNOWN_SIZES = 128,
    HUGE_PAGE = 2 << 20,
};

typedef struct {
    size_t size;
    bool was_released, recurs;
} History;

static History known[KNOWN_SIZES]; /* a ring */
static size_t known_count;

static struct {
    void *block;
    size_t size;
} kept[MOST_KEPT]; /* the oldest first */
static size_t kept_count, kept_bytes;
static size_t used_bytes, peak_bytes; /* the peak is since the last new size */

static History *history_of(size_t size)
{
    for (size_t i = 0; i < Py_MIN(known_count, KNOWN_SIZES); i++)
        if (known[i].size == size)
            return &known[i];
    return NULL;
}

static void *take_kept(size_t index)
{
    void *block = kept[index].block;
    ALLOW_ACCESS(block, kept[index].size);
    kept_bytes -= kept[index].size;
    memmove(kept + index, kept + index + 1, (--kept_count - index) * sizeof *kept);
    return block;
}

/* The smallest that has this many bytes, or else the largest. */
static size_t nearest_kept(size_t bytes)
{
    size_t best = 0;
    for (size_t i = 1; i < kept_count; i++) {
        size_t size = kept[i].size, other = kept[best].size;
        if (other < bytes ? size > other : bytes <= size && size < other)
            best = i;
    }
    return best;
}

static void keep_at_most(size_t bytes)
{
    while (kept_bytes > bytes)
        free(take_kept(nearest_kept(kept_bytes - bytes)));
}

void free_kept_blocks(void)
{
    keep_at_most(0);
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

static void *reuse_or_make_room(size_t size)
{
    History *history = history_of(size);
    if (history) {
        history->recurs = history->was_released;
    } else {
        known[known_count++ % KNOWN_SIZES] = (History){.size = size};
        peak_bytes = 0;
    }
    for (size_t i = kept_count; i-- > 0;)
        if (kept[i].size == size)
            return take_kept(i);
    keep_at_most(peak_bytes > used_bytes + size ? peak_bytes - used_bytes - size : 0);
    return NULL;
}

static void *allocate(size_t size, bool zeroed) { return zeroed ? calloc(size, 1) : malloc(size); }

void *block_acquire(size_t size, bool zeroed)
{
    if (size < LARGE_BLOCK_BYTES)
        return allocate(size, zeroed);
    void *block = reuse_or_make_room(size);
    if (block && zeroed)
        memset(block, 0, size);
    if (!block && !(block = allocate(size, zeroed))) {
        keep_at_most(0);
        if (!(block = allocate(size, zeroed)))
            return NULL;
    }
    used_bytes += size;
    peak_bytes = Py_MAX(peak_bytes, used_bytes);
    return block;
}

/* The system may take its pages if memory runs short. Until then, writing to them costs no fault. */
static void offer_to_system(char *block, size_t size)
{
    size_t skipped = -(uintptr_t)block % HUGE_PAGE;
    if (size < skipped + HUGE_PAGE)
        return;
#ifdef MADV_FREE
    madvise(block + skipped, (size - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_FREE);
#endif
}

void block_release(void *block, size_t size)
{
    if (size < LARGE_BLOCK_BYTES) {
        free(block);
        return;
    }
    used_bytes -= size;
    History *history = history_of(size);
    if (history)
        history->was_released = true;
    if (kept_count == MOST_KEPT ||
        kept_bytes + size > (history && history->recurs ? MOST_KEPT_BYTES : ALWAYS_KEPT_BYTES)) {
        free(block);
        return;
    }
    if ((kept_bytes += size) > ALWAYS_KEPT_BYTES)
        offer_to_system(block, size);
    FORBID_ACCESS(block, size);
    kept[kept_count].block = block;
    kept[kept_count++].size = size;
}
