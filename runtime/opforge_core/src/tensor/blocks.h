/* The memory behind tensors. Call with the GIL held. tracemalloc sees the blocks that are in use. */
#ifndef OPFORGE_BLOCKS_H
#define OPFORGE_BLOCKS_H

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

void *block_acquire(size_t size);
void block_release(void *block, size_t size);

#endif
