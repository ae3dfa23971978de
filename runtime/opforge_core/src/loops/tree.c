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

/* `pointers` starts with the parts of eight states, each with as many lanes as `merged`. */
static void combine_eight(const Reduction *r, char **pointers, int level, States *merged)
{
    for (int part = 0; part < r->parts; part++)
        pointers[8 * r->parts + part] = merged->parts[part] = state_block(r, level, part);
    r->combine->loop_of_eight(merged->lanes, pointers);
}

void fold_rows(const Reduction *r, States *states, Py_ssize_t rows, Py_ssize_t width,
               Py_ssize_t wanted, int level)
{
    while (rows > wanted) {
        if (r->combine->loop_of_eight && (rows & (8 * wanted - 1)) == 0) {
            char *pointers[9 * MAX_RESULTS];
            rows /= 8;
            states->lanes = rows * width;
            for (int part = 0; part < r->parts; part++)
                for (int i = 0; i < 8; i++)
                    pointers[i * r->parts + part] =
                        states->parts[part] + i * states->lanes * part_size(r, part);
            combine_eight(r, pointers, level, states);
            continue;
        }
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

/* Leaves stay in whole eights as long as they can. */
Py_ssize_t left_share(Py_ssize_t count)
{
    return count > 8 ? (count + 15) / 16 * 8 : (count + 1) / 2;
}

void combine_leaves(const Reduction *r, Py_ssize_t first, Py_ssize_t count, int level,
                    States *states)
{
    if (count == 1) {
        read_leaf(r, first, level, states);
        if (!r->lanes_are_results)
            fold_rows(r, states, states->lanes, 1, r->vector, level);
    } else if (count == 8 && r->lanes_are_results && r->combine->loop_of_eight) {
        char *pointers[9 * MAX_RESULTS];
        for (int i = 0; i < 8; i++) {
            read_leaf(r, first + i, level + i, states);
            for (int part = 0; part < r->parts; part++)
                pointers[i * r->parts + part] = states->parts[part];
        }
        combine_eight(r, pointers, level, states);
    } else {
        Py_ssize_t half = left_share(count);
        States right;
        combine_leaves(r, first, half, level, states);
        combine_leaves(r, first + half, count - half, level + 1, &right);
        combine_states(r, states, &right, level);
    }
}
