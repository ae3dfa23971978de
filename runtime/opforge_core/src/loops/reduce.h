/* Pairwise reduction along any axes, built from the elementwise `combine` loop.

   A leaf is a block of lanes, and leaves are combined lane by lane in a balanced tree. The lanes
   are either neighbouring results, or neighbouring elements of one result, which are folded down
   to one vector. Either way the rounding error grows with the logarithm of the count. */
#ifndef OPFORGE_REDUCE_H
#define OPFORGE_REDUCE_H

#include "loops/kernel.h"

/* Always passed by address: copying one just after it is written stalls the CPU. */
typedef struct {
    Py_ssize_t lanes;
    char *parts[MAX_RESULTS]; /* one array for each part of the state */
} States;

typedef struct {
    const Kernel *element, *combine;
    int inputs, parts;
    int position; /* the input that counts the elements, or -1. Its strides are in elements. */
    const Walk *kept, *reduced;
    const Memory *memory;
    bool lanes_are_results;
    Py_ssize_t capacity;            /* lanes in a block */
    Py_ssize_t vector;              /* the fewest lanes that keep the loop vectorised */
    Py_ssize_t result, result_lanes; /* the results being computed */
    char *scratch;                  /* a block for each input, then `parts` for each tree level */
    Py_ssize_t block_bytes;
} Reduction;

static inline char *block_at(const Reduction *r, int index)
{
    return r->scratch + index * r->block_bytes;
}

static inline char *state_block(const Reduction *r, int level, int part)
{
    return block_at(r, r->inputs + level * r->parts + part);
}

static inline Py_ssize_t part_size(const Reduction *r, int part)
{
    return dtype_itemsize[r->combine->dtypes[part]];
}

/* leaf.c. What must be written goes to the scratch of `level`. */
void read_leaf(const Reduction *r, Py_ssize_t index, int level, States *states);

/* tree.c. Combines `right` into `left`, which has at least as many lanes; the rest pass through. */
void combine_states(const Reduction *r, States *left, const States *right, int level);

/* Folds `rows` rows, each `width` lanes long, until at most `wanted` are left, a power of two. */
void fold_rows(const Reduction *r, States *states, Py_ssize_t rows, Py_ssize_t width,
               Py_ssize_t wanted, int level);

/* How many of a subtree's leaves are in its left half. */
Py_ssize_t left_share(Py_ssize_t count);

void combine_leaves(const Reduction *r, Py_ssize_t first, Py_ssize_t count, int level,
                    States *states);

#endif
