/* Pairwise reduction along any axes.

   A leaf is a block of lanes, and leaves are combined lane by lane in a balanced tree. The lanes
   are either neighbouring results, or neighbouring elements of one result, which are folded down
   to one vector. Either way the rounding error grows with the logarithm of the count.

   Any fold can run on the elementwise loops of its stages. A cheap one also has a loop of rows
   (fold_abi.h), which takes a leaf of many vectors in registers. */
#ifndef OPFORGE_REDUCE_H
#define OPFORGE_REDUCE_H

#include "loops/kernel.h"

/* Always passed by address: copying one just after it is written stalls the CPU. */
typedef struct {
    Py_ssize_t lanes;
    char *parts[MAX_RESULTS]; /* one array for each part of the state */
} States;

/* A walk in pieces, none of which crosses from one row to the next. A row's last takes what is left. */
typedef struct {
    Py_ssize_t row, piece, per_row, count;
} Cut;

typedef struct {
    Py_ssize_t start, length;
} Piece;

static inline Piece piece_of(const Cut *cut, Py_ssize_t index)
{
    Py_ssize_t row = cut->count == cut->per_row ? 0 : index / cut->per_row;
    Py_ssize_t place = index - row * cut->per_row, start = place * cut->piece;
    return (Piece){row * cut->row + start, place + 1 < cut->per_row ? cut->piece : cut->row - start};
}

/* What neighbouring lanes hold. */
typedef enum {
    ALONG,       /* elements of one result */
    ACROSS,      /* results */
    INTERLEAVED, /* a few results again and again, as they lie in memory */
} Layout;

typedef struct {
    const Kernel *element, *combine;
    const DType *dtypes; /* of the inputs, as the loops take them */
    int inputs, parts;
    int position; /* the input that counts the elements, or -1. Its strides are in elements. */
    const Walk *kept, *reduced;
    const Memory *memory;
    Layout layout;
    bool is_by_rows;   /* the loop of rows reads the leaves */
    Cut leaves;        /* of the reduced elements */
    Piece results;     /* those being computed */
    Py_ssize_t vector; /* the fewest lanes that keep the loop vectorised */
    char *scratch;     /* a block for each input, then `parts` for each tree level */
    Py_ssize_t input_bytes, state_bytes;
} Reduction;

static inline char *input_block(const Reduction *r, int input)
{
    return r->scratch + input * r->input_bytes;
}

static inline char *state_block(const Reduction *r, int level, int part)
{
    return input_block(r, r->inputs) + (level * r->parts + part) * r->state_bytes;
}

static inline Py_ssize_t part_size(const Reduction *r, int part)
{
    return dtype_itemsize[r->combine->dtypes[part]];
}

/* leaf.c and row_leaf.c. What must be written goes to the blocks that `states` starts with. */
void read_leaf(const Reduction *r, Piece reduced, States *states);
void read_leaf_by_rows(const Reduction *r, Piece reduced, States *states);

/* tree.c. Combines `right` into `left`, which has at least as many lanes; the rest pass through. */
void combine_states(const Reduction *r, States *left, const States *right, int level);

/* Folds `rows` rows, each `width` lanes long, until at most `wanted` are left, a power of two. */
void fold_rows(const Reduction *r, States *states, Py_ssize_t rows, Py_ssize_t width,
               Py_ssize_t wanted, int level);

/* Folds each vector to one lane. It uses the first two levels, and `states` is not in the second. */
void fold_vectors(const Reduction *r, States *states);

/* How many of a subtree's leaves are in its left half. */
static inline Py_ssize_t left_share(Py_ssize_t count) { return (count + 1) / 2; }

void combine_leaves(const Reduction *r, Py_ssize_t first, Py_ssize_t count, int level,
                    States *states);

#endif
