/* Brent and Kung's scan, built from the elementwise loops of its stages.

   A tile is a stretch of the axis, for a group of neighbouring lanes of the batch, or for one. Its
   positions are dealt into eight rows, so that three levels of the tree combine whole rows; the
   last row is then dealt again. The tree depends on nothing but the length of the axis, so the
   layout, the tiles and the threads never change a result.

   Where `combine` never rounds, the order can't show, and a row may go one element at a time. */
#ifndef OPFORGE_SCAN_H
#define OPFORGE_SCAN_H

#include "loops/kernel.h"

enum { ROWS = 8, MAX_LEVELS = 6, NOWHERE = -1 };
enum { FEW_LANES = 8 }; /* too few to be worth gathering at each position */

/* Eight rows, in elements from the start of a plane. There is room for one more state before each. */
typedef struct {
    Py_ssize_t first, pitch;
} Level;

/* One thread's view of a scan. Scratch has a plane for each part of the state, all laid out alike,
   and a buffer with the rows of level 0 for each input or result. */
typedef struct {
    const Kernel *element, *combine, *finish;
    int tensors, operands, parts, results;
    const Memory *memory;    /* the operands, then the results */
    const Py_ssize_t *steps; /* theirs along the axis, in bytes */
    const Walk *batch;
    Py_ssize_t length, span; /* positions in all, and in a whole tile: a power of two */
    Py_ssize_t lane, lanes;  /* the group */
    Level levels[MAX_LEVELS];
    char *planes, *buffers, *staging;
    Py_ssize_t plane_bytes, buffer_bytes;
} Scan;

static inline char *state_at(const Scan *s, int part, Py_ssize_t at)
{
    return s->planes + part * s->plane_bytes + at * dtype_itemsize[s->combine->dtypes[part]];
}

static inline DType result_dtype(const Scan *s, int index)
{
    return s->finish ? s->finish->dtypes[s->finish->inputs + index] : s->combine->dtypes[0];
}

static inline Py_ssize_t row_at(const Scan *s, int level, int row)
{
    return s->levels[level].first + row * s->levels[level].pitch;
}

/* How many of `count` positions fall to a row. */
static inline Py_ssize_t row_length(Py_ssize_t count, int row) { return (count + ROWS - 1 - row) / ROWS; }

/* deal.c. Item i of a sequence, `step` bytes after the one before, is item i / 8 of row i % 8.
   The step is the items' size, or its negative. */
void deal(Py_ssize_t count, Py_ssize_t size, char *sequence, Py_ssize_t step, char *rows,
          Py_ssize_t pitch);
void collect(Py_ssize_t count, Py_ssize_t size, char *sequence, Py_ssize_t step, char *rows,
             Py_ssize_t pitch);

/* series.c. Whether the generated loop in series suits these operands; and the whole scan by it,
   which needs no GIL. `scratch` has series_bytes() for each thread. */
bool suits_series(const Scan *s, int model);
Py_ssize_t series_bytes(const Scan *s);
void scan_in_series(const Scan *s, char *scratch, int threads);

/* tile.c. A tile has `count` positions from `start` on. */
void fill_scalars(const Scan *s);
void combine_at(const Scan *s, Py_ssize_t left, Py_ssize_t right, Py_ssize_t merged, Py_ssize_t n);
/* Reads the tile and combines it up the tree. Gives the place of a whole tile's total. */
Py_ssize_t sweep_up(const Scan *s, Py_ssize_t start, Py_ssize_t count);
/* Then completes and writes it. `carry` has the state before it, or is NOWHERE. A whole tile's
   total must have been replaced by the state at its end. */
void sweep_down(const Scan *s, Py_ssize_t start, Py_ssize_t count, Py_ssize_t carry);

#endif
