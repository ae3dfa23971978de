/* malloc hands large blocks back to the system, and faulting their pages in again costs more than
 * most kernels. So a few are kept for requests of the same size. Any other large request frees
 * them all first, so that they add next to nothing to the peak. */
#include <Python.h>

#include "tensor/blocks.h"

enum {
    LARGE_BYTES = 128 << 10,
    MOST_KEPT_BYTES = 64 << 20,
    MOST_KEPT = 16,
    TRACE_DOMAIN = 0, /* Python's own */
};

static struct {
    void *block;
    size_t size;
} kept[MOST_KEPT];
static size_t kept_count, kept_bytes;

static void *reuse(size_t size)
{
    for (size_t i = kept_count; i-- > 0;) {
        if (kept[i].size == size) {
            void *block = kept[i].block;
            kept[i] = kept[--kept_count];
            kept_bytes -= size;
            ALLOW_ACCESS(block, size);
            return block;
        }
    }
    while (kept_count)
        free(kept[--kept_count].block);
    kept_bytes = 0;
    return NULL;
}

void *block_acquire(size_t size)
{
    void *block = size >= LARGE_BYTES ? reuse(size) : NULL;
    if (block || (block = malloc(size)))
        (void)PyTraceMalloc_Track(TRACE_DOMAIN, (uintptr_t)block, size);
    return block;
}

void block_release(void *block, size_t size)
{
    (void)PyTraceMalloc_Untrack(TRACE_DOMAIN, (uintptr_t)block);
    if (size < LARGE_BYTES || kept_count == MOST_KEPT || size > MOST_KEPT_BYTES - kept_bytes) {
        free(block);
        return;
    }
    FORBID_ACCESS(block, size);
    kept[kept_count].block = block;
    kept[kept_count++].size = size;
    kept_bytes += size;
}
