/* What the loops of an op with core dimensions are made of. abi.h has their arguments. */
#ifndef OPFORGE_BLOCKS_H
#define OPFORGE_BLOCKS_H

#include "loops.h"

#define OF_UNUSED __attribute__((unused))

/* A reduction takes this many elements at a time. Their states stay in the first cache. */
enum { OF_CHUNK = 1024, OF_TREE = OF_CHUNK + 64 };

OF_INLINE ptrdiff_t of_fewer(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

/* The pairwise sum of a chunk's states, and of the chunks. The caller defines the struct
   tree_NAME, with an array of OF_TREE for each part of the state and a `pushed` that starts at 0,
   and merge_NAME(tree, to, left, right) and move_NAME(tree, to, from). The chunks' own states
   are a binary counter, above the chunk. `finish` leaves the whole state at OF_CHUNK. */
#define OF_DEFINE_TREE(name)                                                                       \
    OF_OUT_OF_LINE void push_##name(tree_##name *tree, ptrdiff_t count)                            \
    {                                                                                              \
        while (count > 1) {                                                                        \
            const ptrdiff_t half = count / 2, rest = count - half;                                 \
            OF_VECTORIZE                                                                           \
            for (ptrdiff_t i = 0; i < half; i++)                                                   \
                merge_##name(tree, i, i, rest + i);                                                \
            count = rest;                                                                          \
        }                                                                                          \
        ptrdiff_t top = OF_CHUNK + __builtin_popcountll(tree->pushed);                             \
        move_##name(tree, top, 0);                                                                 \
        for (uint64_t bits = ++tree->pushed; !(bits & 1); bits >>= 1, top--)                       \
            merge_##name(tree, top - 1, top - 1, top);                                             \
    }                                                                                              \
    OF_INLINE void finish_##name(tree_##name *tree)                                                \
    {                                                                                              \
        for (ptrdiff_t top = OF_CHUNK + __builtin_popcountll(tree->pushed) - 1; top > OF_CHUNK;    \
             top--)                                                                                \
            merge_##name(tree, top - 1, top - 1, top);                                             \
    }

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
