/* What the loops of an op with core dimensions are made of. abi.h has their arguments. */
#ifndef OPFORGE_BLOCKS_H
#define OPFORGE_BLOCKS_H

#include "block_trees.h"

/* The operands after the first. Their blocks are `call->steps[number]` elements apart. */
#define OF_READS(dtype, name, number)                                                              \
    OF_UNUSED const of_stored_##dtype *const restrict name = (void *)operands[number + 1]
#define OF_FILLS(dtype, name, number)                                                              \
    OF_UNUSED of_stored_##dtype *const restrict name = (void *)operands[number + 1]

/* Not ?:, which GCC turns into a choice of addresses that it can't gather from. */
OF_INLINE int64_t of_zero_unless(bool condition, int64_t index) { return index & -(int64_t)condition; }

/* A negative index counts from the end. */
OF_INLINE int64_t of_wrapped(int64_t index, int64_t length)
{
    return index + of_zero_unless(index < 0, length);
}

OF_INLINE bool of_is_within(int64_t index, int64_t length)
{
    return (uint64_t)index < (uint64_t)length;
}

/* Sizes in bytes, which stop at one that no allocation can have. */
#define OF_TOO_LARGE ((size_t)1 << 56)

OF_INLINE size_t of_times(size_t bytes, int64_t length)
{
    size_t product;
    bool overflows = __builtin_mul_overflow(bytes, (size_t)length, &product);
    return overflows || product > OF_TOO_LARGE ? OF_TOO_LARGE : product;
}

/* With a line to spare: an empty array can then be read, and no two are a whole page apart. */
OF_INLINE size_t of_whole_lines(size_t bytes) { return (bytes + 127) & ~(size_t)63; }

#endif
