/* Feeding a long kernel whole vectors only. The compiler then emits no scalar copy of it for the
 * tail, which would double the time to build it and be slower to run. */
#ifndef OPFORGE_WHOLE_VECTORS_H
#define OPFORGE_WHOLE_VECTORS_H

#include "abi.h"
#include "primitives.h"

enum { OF_SLOW_PATH_BLOCK = 512, OF_MOST_OPERANDS = 48 };

/* The lanes of this target's vectors, given those of 512 bits. */
#if defined(__AVX512F__)
#define OF_OWN_LANES(lanes) (lanes)
#else
#define OF_OWN_LANES(lanes) ((lanes) / 2)
#endif

#define OF_PADDED(n, lanes) (OF_HAS_VECTORS ? ((n) + (lanes) - 1) & -(lanes) : (n))

/* Whether any bit is set, in a multiple of eight bytes. */
OF_INLINE bool of_has_ones(const void *flags, size_t bytes)
{
    uint64_t any = 0, eight;
    for (size_t i = 0; i < bytes; i += sizeof eight) {
        __builtin_memcpy(&eight, (const char *)flags + i, sizeof eight);
        any |= eight;
    }
    return any != 0;
}

typedef struct {
    of_loop run; /* reads and writes OF_PADDED(n, lanes) elements */
    int lanes, inputs, count;
    bool has_slow_path; /* so it takes OF_SLOW_PATH_BLOCK elements at most, and reads them twice */
    uint8_t itemsizes[OF_MOST_OPERANDS];
} of_block;

OF_INLINE void of_run_whole_vectors(const of_block *block, ptrdiff_t n, char *const *operands,
                                    char *spare)
{
    char *arrays[OF_MOST_OPERANDS];
    for (ptrdiff_t start = 0; start < n; start += OF_SLOW_PATH_BLOCK) {
        ptrdiff_t length = n - start < OF_SLOW_PATH_BLOCK ? n - start : OF_SLOW_PATH_BLOCK;
        for (int i = 0; i < block->count; i++)
            arrays[i] = operands[i] + start * block->itemsizes[i];
        char *copy = spare;
        for (int out = block->inputs; out < block->count; out++) {
            for (int i = 0; i < block->inputs; i++)
                if (operands[i] == operands[out])
                    arrays[i] = __builtin_memcpy(copy, arrays[i], (size_t)length * block->itemsizes[i]);
            copy += OF_SLOW_PATH_BLOCK * block->itemsizes[out];
        }
        block->run(length, arrays);
    }
}

/* `spare` has room for `lanes` elements of every operand and, if there is a slow path, for a block
   of every output: an input that is also an output must be copied. */
OF_OUT_OF_LINE void of_run_in_blocks(const of_block *block, ptrdiff_t n, char *const *operands,
                                     char *spare)
{
    ptrdiff_t tail = OF_HAS_VECTORS ? n & (block->lanes - 1) : 0, whole = n - tail;
    if (block->has_slow_path)
        of_run_whole_vectors(block, whole, operands, spare);
    else if (whole)
        block->run(whole, operands);
    if (!tail)
        return;
    char *arrays[OF_MOST_OPERANDS];
    for (int i = 0; i < block->count; spare += block->lanes * block->itemsizes[i++]) {
        size_t size = block->itemsizes[i];
        arrays[i] = spare;
        if (i < block->inputs) {
            __builtin_memset(spare, 0, block->lanes * size);
            __builtin_memcpy(spare, operands[i] + whole * size, tail * size);
        }
    }
    block->run(tail, arrays);
    for (int i = block->inputs; i < block->count; i++)
        __builtin_memcpy(operands[i] + whole * block->itemsizes[i], arrays[i],
                         (size_t)tail * block->itemsizes[i]);
}

#endif
