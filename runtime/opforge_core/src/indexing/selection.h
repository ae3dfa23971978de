/* The elements of a table that indices choose, and the loops that move values to and from them.

   Every way of indexing comes down to one array of indices. At each position of the selection's
   shape, the element lies at the table's own offset for that position, plus index * step. */
#ifndef OPFORGE_SELECTION_H
#define OPFORGE_SELECTION_H

#include "tensor/tensor.h"

/* An ndarray, or a tensor in host memory. All is borrowed, so Python code must not run meanwhile. */
typedef struct {
    char *data;
    DType dtype;
    int ndim;
    const Py_ssize_t *shape, *strides;
    PyObject *owner; /* of the memory; NULL for a table that is only a shape */
} Strided;

enum { TABLE, INDEX, VALUES, STREAMS };

typedef struct {
    Py_ssize_t length, strides[STREAMS];
} Axis;

/* Where each stream starts, and what an index means. */
typedef struct {
    char *data[STREAMS];
    Py_ssize_t length, step; /* an index lies from -length up to length */
    Py_ssize_t itemsize;     /* in the table */
} Origin;

typedef struct {
    Origin origin;
    DType dtype;
    int ndim;
    Axis axes[MAX_DIMS + 2];
    int indexed_axis; /* for messages; -1 if the key has no arrays */
    int64_t refused;  /* the index that a loop stopped at */
    PyObject *owners[STREAMS];
    void *offsets; /* stand for the indices of a mask, or of several arrays */
    size_t offset_bytes;
} Selection;

/* selection.c. A selection that was made, or that failed to be, must be freed. */
int read_strided(PyObject *object, Strided *array);
/* By NumPy's rules, for a tuple of ints, slices, None, ... and int64 or bool arrays. */
int select_by_key(Selection *selection, const Strided *table, PyObject *key);
/* Lane by lane. On the other axes, a length of 1 in the table broadcasts. So does one in the
   indices if `covers_table`; otherwise they take a leading block of it. */
int select_along(Selection *selection, const Strided *table, const Strided *indices, int axis,
                 bool covers_table);
/* The values broadcast to the selection's shape; with `may_exceed`, they may also be longer. */
int attach_values(Selection *selection, const Strided *values, bool may_exceed);
void selection_free(Selection *selection);

/* A loop takes the two innermost axes at once, so that short rows don't cost a call each. It gives
   false at an index out of bounds. */
typedef bool PlaneLoop(const Origin *origin, const Axis *axes, int64_t *refused);

/* planes.c */
/* Puts the axes innermost first, merges those that it can, and leaves at least two. Gives the size. */
Py_ssize_t simplify_axes(Selection *selection);
/* Needs no GIL. */
bool run_planes(PlaneLoop *loop, Origin origin, const Axis *axes, int ndim, int64_t *refused);
/* Releases the GIL if the work repays that; else NULL. */
PyThreadState *unlock_for(Py_ssize_t size);
/* Takes it back, and raises IndexError unless the loops finished. */
int finish_loops(const Selection *selection, PyThreadState *thread, bool finished);

/* moves.c. Each takes a selection with its values, which are apart from the table. */
int gather_values(Selection *selection);
/* In C order, so that the last of several writes wins. */
int scatter_values(Selection *selection);
/* Gathers from last to first, and leaves zeros behind: the adjoint of scatter_values. */
int extract_values(Selection *selection);
/* Between two layouts of one shape and dtype. */
int copy_strided(const Strided *target, const Strided *source);

/* combining.c */
typedef enum { COMBINE_SUM, COMBINE_PROD, COMBINE_AMAX, COMBINE_AMIN, COMBINE_COUNT } Combiner;
/* Sums and products of floats are kept in double precision, and rounded once. */
int combine_values(Selection *selection, DType values, Combiner combiner);

/* functions.c: x[key] as a new tensor or ndarray, like x. */
PyObject *gather_by_key(PyObject *x, PyObject *key);

static inline bool read_index(const char *from, Py_ssize_t length, Py_ssize_t *index, int64_t *refused)
{
    int64_t given;
    memcpy(&given, from, sizeof given);
    if (__builtin_expect((size_t)(*index = given) < (size_t)length, 1))
        return true;
    if (given < 0 && (*index += length) >= 0)
        return true;
    *refused = given;
    return false;
}

/* The body of a PlaneLoop. The statement sees `table`, the `offset` from it, and `value`. */
#define FOR_EACH_SELECTED(...)                                                                     \
    const Origin o = *origin;                                                                      \
    const Axis inner = axes[0], outer = axes[1];                                                   \
    for (Py_ssize_t row = 0; row < outer.length; row++) {                                          \
        char *table = o.data[TABLE] + row * outer.strides[TABLE];                                  \
        char *value = o.data[VALUES] + row * outer.strides[VALUES];                                \
        const char *next = o.data[INDEX] + row * outer.strides[INDEX];                             \
        for (Py_ssize_t left = inner.length, index; left; left--) {                                \
            if (!read_index(next, o.length, &index, refused))                                      \
                return false;                                                                      \
            Py_ssize_t offset = index * o.step;                                                    \
            __VA_ARGS__;                                                                           \
            table += inner.strides[TABLE];                                                         \
            value += inner.strides[VALUES];                                                        \
            next += inner.strides[INDEX];                                                          \
        }                                                                                          \
    }                                                                                              \
    return true

#endif
