/* The memory behind tensors. Call with the GIL held. tracemalloc sees the blocks that are in use. */
#ifndef OPFORGE_BLOCKS_H
#define OPFORGE_BLOCKS_H

#include <stddef.h>

void *block_acquire(size_t size);
void block_release(void *block, size_t size);

#endif
