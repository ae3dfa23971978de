/* From the elements of a reduction's leaf, in any layout, to their states. */
#include "loops/reduce.h"

enum { CACHE_LINE = 64 };

/* Where a leaf's elements are: a stretch of one walk, at one position of the other. */
typedef struct {
    const Walk *along, *across;
    Py_ssize_t start, lanes, row;
} Leaf;

static Py_ssize_t left_in_row(const Walk *walk, Py_ssize_t start)
{
    return walk->shape[0] - (walk->ndim == 1 ? start : start % walk->shape[0]);
}

static void count_positions(const Reduction *r, const Leaf *leaf, int64_t *positions)
{
    const Walk *walk = leaf->along;
    Py_ssize_t base = walk_offset(leaf->across, r->position, leaf->row);
    for (Py_ssize_t done = 0, n; done < leaf->lanes; done += n) {
        Py_ssize_t start = leaf->start + done, step = walk->strides[0][r->position];
        int64_t position = base + walk_offset(walk, r->position, start);
        n = Py_MIN(leaf->lanes - done, left_in_row(walk, start));
        if (!step)
            casts[DT_I64][DT_I64](n, (char *)&position, 0, (char *)(positions + done), sizeof position);
        for (Py_ssize_t i = 0; step && i < n; i++, position += step)
            positions[done + i] = position;
    }
}

/* The next leaf lies a row further on, which the CPU can't foresee. */
static void prefetch(const char *leaf, Py_ssize_t step, Py_ssize_t bytes)
{
    for (Py_ssize_t offset = 0; step && offset < bytes; offset += CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)leaf + (uintptr_t)(step + offset)));
}

static char *read_input(const Reduction *r, const Leaf *leaf, int input, char *block)
{
    if (input == r->position) {
        count_positions(r, leaf, (int64_t *)block);
        return block;
    }
    Memory memory = r->memory[input];
    memory.data += walk_offset(leaf->across, input, leaf->row);
    DType dtype = r->dtypes[input];
    char *array = walk_in_place(leaf->along, input, memory, dtype, leaf->start, leaf->lanes);
    if (!array)
        walk_gather(leaf->along, input, memory, dtype, leaf->start, leaf->lanes, block);
    else if (r->layout == ACROSS && r->element)
        prefetch(array, leaf->across->strides[0][input], leaf->lanes * dtype_itemsize[dtype]);
    return array ? array : block;
}

void read_leaf(const Reduction *r, Piece reduced, States *states)
{
    Leaf leaf = {r->reduced, r->kept, reduced.start, reduced.length, r->results.start};
    if (r->layout == ACROSS)
        leaf = (Leaf){r->kept, r->reduced, r->results.start, r->results.length, reduced.start};
    char *pointers[MAX_OPERANDS];
    for (int i = 0; i < r->inputs; i++)
        pointers[i] = read_input(r, &leaf, i, r->element ? input_block(r, i) : states->parts[i]);
    for (int part = 0; part < r->parts; part++) {
        if (r->element)
            pointers[r->inputs + part] = states->parts[part];
        else
            states->parts[part] = pointers[part];
    }
    if (r->element)
        r->element->loop(leaf.lanes, pointers);
    states->lanes = leaf.lanes;
}
