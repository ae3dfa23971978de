/* The memory behind tensors. For a large block, call with the GIL held. */
#ifndef OPFORGE_BLOCKS_H
#define OPFORGE_BLOCKS_H

#include <stdbool.h>
#include <stddef.h>

/* So that AddressSanitizer sees a touch of a kept block, or of a block's padding. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define FORBID_ACCESS(address, size) ASAN_POISON_MEMORY_REGION(address, size)
#define ALLOW_ACCESS(address, size) ASAN_UNPOISON_MEMORY_REGION(address, size)
#else
#define FORBID_ACCESS(address, size) ((void)0)
#define ALLOW_ACCESS(address, size) ((void)0)
#endif

enum {
    LARGE_BLOCK_BYTES = 128 << 10,
    BLOCK_ALIGNMENT = 64, /* of the data, for which each block is this much longer */
};

void *block_acquire(size_t size, bool zeroed);
void block_release(void *block, size_t size);
void free_kept_blocks(void);

/* array_memory.c. It holds for the current context. */
int allocate_arrays_from_blocks(void);

#endif
