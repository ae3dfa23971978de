#include "loops/walk.h"

enum { SHORT_ROW = 8, LEAST_COLUMN = 16, LONGEST_COLUMN = 256 };

void walk_start(Walk *walk, int operands)
{
    walk->ndim = 1;
    walk->operands = operands;
    walk->size = walk->shape[0] = 1;
    for (int i = 0; i < operands; i++)
        walk->strides[0][i] = 0;
}

void walk_add_axis(Walk *walk, Py_ssize_t length, const Py_ssize_t *strides)
{
    if (length == 1)
        return;
    int last = walk->ndim - 1;
    bool is_first = walk->size == 1, continues = !is_first;
    walk->size *= length;
    for (int i = 0; i < walk->operands && continues; i++)
        continues = strides[i] == walk->strides[last][i] * walk->shape[last];
    if (continues) {
        walk->shape[last] *= length;
        return;
    }
    int axis = is_first ? 0 : walk->ndim++;
    walk->shape[axis] = length;
    for (int i = 0; i < walk->operands; i++)
        walk->strides[axis][i] = strides[i];
}

static Py_ssize_t locate(const Walk *walk, int operand, Py_ssize_t position, Py_ssize_t *index)
{
    Py_ssize_t offset = 0;
    int last = walk->ndim - 1;
    for (int axis = 0; axis < last; axis++) {
        index[axis] = position % walk->shape[axis];
        position /= walk->shape[axis];
        offset += index[axis] * walk->strides[axis][operand];
    }
    index[last] = position;
    return offset + position * walk->strides[last][operand];
}

Py_ssize_t walk_offset(const Walk *walk, int operand, Py_ssize_t position)
{
    Py_ssize_t index[MAX_DIMS];
    return locate(walk, operand, position, index);
}

void walk_seek(const Walk *walk, Py_ssize_t position, Cursor *cursor)
{
    for (int i = 0; i < walk->operands; i++)
        cursor->offsets[i] = locate(walk, i, position, cursor->index);
}

void walk_advance(const Walk *walk, Py_ssize_t n, Cursor *cursor)
{
    for (int axis = 0; axis < walk->ndim; axis++, n = 1) {
        bool wraps = cursor->index[axis] + n == walk->shape[axis];
        Py_ssize_t step = wraps ? -cursor->index[axis] : n;
        cursor->index[axis] += step;
        for (int i = 0; i < walk->operands; i++)
            cursor->offsets[i] += step * walk->strides[axis][i];
        if (!wraps)
            return;
    }
}

bool walk_is_constant(const Walk *walk, int operand)
{
    for (int axis = 0; axis < walk->ndim; axis++)
        if (walk->strides[axis][operand])
            return false;
    return true;
}

char *walk_in_place(const Walk *walk, int operand, Memory memory, DType dtype, Py_ssize_t start,
                    Py_ssize_t n)
{
    if (memory.dtype != dtype)
        return NULL;
    Py_ssize_t run = 1; /* the elements that lie side by side */
    int axis = 0;
    while (axis < walk->ndim && walk->strides[axis][operand] == run * dtype_itemsize[dtype])
        run *= walk->shape[axis++];
    if (axis < walk->ndim && start + n > run && start % run + n > run)
        return NULL;
    char *first = memory.data + walk_offset(walk, operand, start);
    return is_aligned((uintptr_t)first, dtype) ? first : NULL;
}

static inline void transfer(const Walk *walk, int operand, Memory memory, DType dtype,
                            Py_ssize_t start, Py_ssize_t n, char *block, bool into_block)
{
    Py_ssize_t index[MAX_DIMS], step = walk->strides[0][operand], itemsize = dtype_itemsize[dtype];
    Py_ssize_t offset = locate(walk, operand, start, index);
    for (;;) {
        Py_ssize_t row = Py_MIN(n, walk->shape[0] - index[0]);
        if (into_block && row == walk->shape[0] && row <= SHORT_ROW && n > row * LEAST_COLUMN) {
            /* All but the last of a run of short rows go a column at a time, in fewer calls. */
            Py_ssize_t rows = Py_MIN(Py_MIN(n / row, walk->shape[1] - index[1]) - 1, LONGEST_COLUMN);
            Py_ssize_t pitch = walk->strides[1][operand];
            if (rows >= LEAST_COLUMN) {
                for (Py_ssize_t column = 0; column < row; column++)
                    casts[memory.dtype][dtype](rows, memory.data + offset + column * step, pitch,
                                               block + column * itemsize, row * itemsize);
                n -= rows * row;
                block += rows * row * itemsize;
                index[1] += rows;
                offset += rows * pitch;
            }
        }
        if (into_block)
            casts[memory.dtype][dtype](row, memory.data + offset, step, block, itemsize);
        else
            casts[dtype][memory.dtype](row, block, itemsize, memory.data + offset, step);
        if (!(n -= row))
            return;
        block += row * itemsize;
        offset -= index[0] * step;
        index[0] = 0;
        int axis = 1;
        for (; ++index[axis] == walk->shape[axis]; axis++) {
            offset -= (walk->shape[axis] - 1) * walk->strides[axis][operand];
            index[axis] = 0;
        }
        offset += walk->strides[axis][operand];
    }
}

void walk_gather(const Walk *walk, int operand, Memory memory, DType dtype, Py_ssize_t start,
                 Py_ssize_t n, char *block)
{
    transfer(walk, operand, memory, dtype, start, n, block, true);
}

void walk_scatter(const Walk *walk, int operand, Memory memory, DType dtype, Py_ssize_t start,
                  Py_ssize_t n, char *block)
{
    transfer(walk, operand, memory, dtype, start, n, block, false);
}
