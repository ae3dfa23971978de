/* Combining a reduction's states in a balanced tree. */
#include "loops/reduce.h"

void combine_states(const Reduction *r, States *left, const States *right, int level)
{
    char *pointers[3 * MAX_RESULTS];
    for (int part = 0; part < r->parts; part++) {
        char *merged = state_block(r, level, part);
        Py_ssize_t paired = right->lanes * part_size(r, part);
        if (left->lanes > right->lanes && merged != left->parts[part])
            memcpy(merged + paired, left->parts[part] + paired,
                   (size_t)(left->lanes * part_size(r, part) - paired));
        pointers[part] = left->parts[part];
        pointers[r->parts + part] = right->parts[part];
        pointers[2 * r->parts + part] = left->parts[part] = merged;
    }
    r->combine->loop(right->lanes, pointers);
}

void fold_rows(const Reduction *r, States *states, Py_ssize_t rows, Py_ssize_t width,
               Py_ssize_t wanted, int level)
{
    while (rows > wanted) {
        /* A power of two stays, so that only the first step can end in a partial vector. */
        Py_ssize_t lower = (Py_ssize_t)1 << (63 - __builtin_clzll((unsigned long long)rows - 1));
        States upper;
        upper.lanes = (rows - lower) * width;
        states->lanes = lower * width;
        for (int part = 0; part < r->parts; part++)
            upper.parts[part] = states->parts[part] + states->lanes * part_size(r, part);
        combine_states(r, states, &upper, level);
        rows = lower;
    }
}

void fold_vectors(const Reduction *r, States *states)
{
    char *pointers[2 * MAX_RESULTS];
    int level = 0;
    for (Py_ssize_t lanes = r->vector; lanes > 1; lanes /= 2) {
        level = !level;
        for (int part = 0; part < r->parts; part++) {
            pointers[part] = states->parts[part];
            pointers[r->parts + part] = states->parts[part] = state_block(r, level, part);
        }
        r->combine->loop_of_neighbours(states->lanes /= 2, pointers);
    }
}

void combine_leaves(const Reduction *r, Py_ssize_t first, Py_ssize_t count, int level,
                    States *states)
{
    if (count > 1) {
        Py_ssize_t half = left_share(count);
        States right;
        combine_leaves(r, first, half, level, states);
        combine_leaves(r, first + half, count - half, level + 1, &right);
        combine_states(r, states, &right, level);
        return;
    }
    for (int part = 0; part < r->parts; part++)
        states->parts[part] = state_block(r, level, part);
    (r->is_by_rows ? read_leaf_by_rows : read_leaf)(r, piece_of(&r->leaves, first), states);
    if (r->layout == ALONG && !r->is_by_rows)
        fold_rows(r, states, states->lanes, 1, r->vector, level);
}
