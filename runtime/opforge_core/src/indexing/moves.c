/* Moving elements between a selection and its values. Only their size matters, and a run of them
   that is contiguous on both sides counts as one. */
#include "indexing/selection.h"

/* Short runs take two moves that may overlap, where a call of memcpy would cost more than both. */
static inline void copy_run(char *to, const char *from, size_t size)
{
#define COPY_BOTH_ENDS(n) (memcpy(to, from, n), memcpy(to + size - n, from + size - n, n))
    if (size > 32 || size < 4)
        memcpy(to, from, size);
    else if (size >= 16)
        COPY_BOTH_ENDS(16);
    else if (size >= 8)
        COPY_BOTH_ENDS(8);
    else
        COPY_BOTH_ENDS(4);
}

enum { SHORT_ROW = 8, ROWS_IN_BLOCK = 128 };

/* A copy may go in any order, so short rows go a block at a time with their axes swapped. */
static bool by_columns(PlaneLoop *copy, Origin origin, Axis inner, Axis outer)
{
    for (Py_ssize_t left = outer.length; left; left -= outer.length) {
        outer.length = Py_MIN(left, ROWS_IN_BLOCK);
        copy(&origin, (Axis[]){outer, inner}, NULL);
        for (int stream = 0; stream < STREAMS; stream++)
            origin.data[stream] += outer.length * outer.strides[stream];
    }
    return true;
}

#define DEFINE_MOVES(name, copy, size)                                                             \
    static bool gather_##name(const Origin *origin, const Axis *axes, int64_t *refused)            \
    {                                                                                              \
        FOR_EACH_SELECTED(copy(value, table + offset, size));                                      \
    }                                                                                              \
    static bool scatter_##name(const Origin *origin, const Axis *axes, int64_t *refused)           \
    {                                                                                              \
        FOR_EACH_SELECTED(copy(table + offset, value, size));                                      \
    }                                                                                              \
    static bool extract_##name(const Origin *origin, const Axis *axes, int64_t *refused)           \
    {                                                                                              \
        FOR_EACH_SELECTED(copy(value, table + offset, size), memset(table + offset, 0, size));     \
    }                                                                                              \
    static bool copy_##name(const Origin *origin, const Axis *axes, int64_t *Py_UNUSED(refused))   \
    {                                                                                              \
        const Origin o = *origin;                                                                  \
        const Axis inner = axes[0], outer = axes[1];                                               \
        if (inner.length < SHORT_ROW && outer.length >= SHORT_ROW && size <= 16)                   \
            return by_columns(copy_##name, o, inner, outer);                                       \
        bool fills = !inner.strides[VALUES] && inner.strides[TABLE] == (Py_ssize_t)(size);         \
        for (Py_ssize_t row = 0; row < outer.length; row++) {                                      \
            char *restrict to = o.data[TABLE] + row * outer.strides[TABLE];                        \
            const char *restrict from = o.data[VALUES] + row * outer.strides[VALUES];              \
            if (fills) /* which is vectorised */                                                   \
                for (Py_ssize_t i = 0; i < inner.length; i++)                                      \
                    copy(to + (size_t)i * (size), from, size);                                     \
            else                                                                                   \
                for (Py_ssize_t i = 0; i < inner.length; i++)                                      \
                    copy(to + i * inner.strides[TABLE], from + i * inner.strides[VALUES], size);   \
        }                                                                                          \
        return true;                                                                               \
    }

DEFINE_MOVES(1, memcpy, 1)
DEFINE_MOVES(2, memcpy, 2)
DEFINE_MOVES(4, memcpy, 4)
DEFINE_MOVES(8, memcpy, 8)
DEFINE_MOVES(16, memcpy, 16)
DEFINE_MOVES(runs, copy_run, (size_t)o.itemsize)

#define BY_SIZE(move) (PlaneLoop *const[]){move##_1, move##_2, move##_4, move##_8, move##_16, move##_runs}

static void merge_runs(Selection *selection)
{
    Axis *axes = selection->axes;
    Py_ssize_t *size = &selection->origin.itemsize;
    if (axes->strides[INDEX] || axes->strides[TABLE] != *size || axes->strides[VALUES] != *size)
        return;
    *size *= axes->length;
    memmove(axes, axes + 1, (size_t)(selection->ndim - 1) * sizeof *axes);
    if (selection->ndim == 2)
        axes[1] = (Axis){.length = 1};
    else
        selection->ndim--;
}

static void reverse_axes(Selection *selection)
{
    for (Axis *axis = selection->axes; axis < selection->axes + selection->ndim; axis++) {
        /* Only along these can an element come again. */
        for (int stream = 0; !axis->strides[TABLE] && stream < STREAMS; stream++) {
            selection->origin.data[stream] += (axis->length - 1) * axis->strides[stream];
            axis->strides[stream] = -axis->strides[stream];
        }
    }
}

static int move(Selection *selection, PlaneLoop *const *loops, bool backwards)
{
    Py_ssize_t count = simplify_axes(selection);
    if (!count)
        return 0;
    merge_runs(selection);
    if (backwards)
        reverse_axes(selection);
    size_t size = (size_t)selection->origin.itemsize;
    PlaneLoop *loop = loops[size <= 16 && !(size & (size - 1)) ? __builtin_ctzll(size) : 5];
    PyThreadState *thread = unlock_for(count);
    bool finished = run_planes(loop, selection->origin, selection->axes, selection->ndim, &selection->refused);
    return finish_loops(selection, thread, finished);
}

int gather_values(Selection *selection) { return move(selection, BY_SIZE(gather), false); }

int scatter_values(Selection *selection)
{
    return move(selection, selection->indexed_axis < 0 ? BY_SIZE(copy) : BY_SIZE(scatter), false);
}

int extract_values(Selection *selection) { return move(selection, BY_SIZE(extract), true); }

int copy_strided(const Strided *target, const Strided *source)
{
    Selection whole;
    whole.origin = (Origin){.data = {target->data, target->data, source->data},
                            .itemsize = dtype_itemsize[target->dtype]};
    whole.ndim = target->ndim;
    for (int axis = 0; axis < target->ndim; axis++)
        whole.axes[axis] = (Axis){target->shape[axis], {target->strides[axis], 0, source->strides[axis]}};
    return move(&whole, BY_SIZE(copy), false);
}
