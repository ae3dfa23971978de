#include "loops/walk.h"

#include "loops/plane.h"

enum { LEAST_TILE_SIDE = 8 };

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

static void advance_along(const Walk *walk, int axis, Py_ssize_t n, Cursor *cursor)
{
    for (; axis < walk->ndim; axis++, n = 1) {
        bool wraps = cursor->index[axis] + n == walk->shape[axis];
        Py_ssize_t step = wraps ? -cursor->index[axis] : n;
        cursor->index[axis] += step;
        for (int i = 0; i < walk->operands; i++)
            cursor->offsets[i] += step * walk->strides[axis][i];
        if (!wraps)
            return;
    }
}

void walk_advance(const Walk *walk, Py_ssize_t n, Cursor *cursor) { advance_along(walk, 0, n, cursor); }

Rectangle walk_rectangle(const Walk *walk, const Py_ssize_t *index, Py_ssize_t n)
{
    Py_ssize_t length = walk->shape[0];
    if (walk->ndim == 1 || index[0] || n < length)
        return (Rectangle){1, Py_MIN(n, length - index[0])};
    Py_ssize_t rows = walk->shape[1] - index[1];
    return (Rectangle){rows * length <= n ? rows : n / length, length};
}

void walk_pass(const Walk *walk, Rectangle rectangle, Cursor *cursor)
{
    bool has_rows = rectangle.rows > 1;
    advance_along(walk, has_rows, has_rows ? rectangle.rows : rectangle.columns, cursor);
}

static void swap(Py_ssize_t *a, Py_ssize_t *b)
{
    Py_ssize_t kept = *a;
    *a = *b;
    *b = kept;
}

void walk_pair_axes(Walk *walk)
{
    for (int axis = 1; axis < walk->ndim && walk->shape[0] >= LEAST_TILE_SIDE; axis++) {
        bool is_found = false;
        for (int i = 0; i < walk->operands && walk->shape[axis] >= LEAST_TILE_SIDE; i++)
            is_found = is_found || is_transposed(walk->strides[0][i], walk->strides[axis][i]);
        if (is_found) {
            swap(&walk->shape[1], &walk->shape[axis]);
            for (int i = 0; i < walk->operands; i++)
                swap(&walk->strides[1][i], &walk->strides[axis][i]);
            return;
        }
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

static Plane plane_of(const Walk *walk, int operand, Memory memory, Py_ssize_t offset)
{
    return (Plane){memory.data + offset, memory.dtype, walk->strides[0][operand], walk_pitch(walk, operand)};
}

static inline void transfer(const Walk *walk, int operand, Memory memory, DType dtype,
                            Py_ssize_t start, Py_ssize_t n, char *block, bool into_block)
{
    Py_ssize_t index[MAX_DIMS], itemsize = dtype_itemsize[dtype];
    Py_ssize_t offset = locate(walk, operand, start, index);
    while (n) {
        Rectangle next = walk_rectangle(walk, index, n);
        Plane strided = plane_of(walk, operand, memory, offset);
        Plane packed = {block, dtype, itemsize, next.columns * itemsize};
        cast_plane(next.rows, next.columns, into_block ? strided : packed, into_block ? packed : strided);
        if (!(n -= next.rows * next.columns))
            return;
        block += next.rows * packed.pitch;
        offset += (next.rows - 1) * strided.pitch - index[0] * strided.step;
        index[0] = 0;
        index[1] += next.rows - 1;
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

void walk_copy(const Walk *walk, const Memory *memory, Py_ssize_t start, Py_ssize_t n)
{
    Cursor cursor;
    walk_seek(walk, start, &cursor);
    while (n) {
        Rectangle next = walk_rectangle(walk, cursor.index, n);
        cast_plane(next.rows, next.columns, plane_of(walk, 0, memory[0], cursor.offsets[0]),
                   plane_of(walk, 1, memory[1], cursor.offsets[1]));
        walk_pass(walk, next, &cursor);
        n -= next.rows * next.columns;
    }
}
