/* Visiting the lanes of an array: its 1-d slices along one axis. */
#ifndef OPFORGE_LANES_H
#define OPFORGE_LANES_H

#include "loops/walk.h"

enum { MAX_LANE_RESULTS = 2 };

/* Operand 0 of the walk is the array that is read, and the others are results. */
typedef struct {
    DType dtype;
    int axis;
    npy_intp length;
    Walk walk;
    Cursor cursor;
    char *data[1 + MAX_LANE_RESULTS];
    npy_intp steps[1 + MAX_LANE_RESULTS]; /* along the lane, in bytes */
    char *tile;                           /* copies of neighbouring lanes, unless they are contiguous */
    npy_intp pitch, tile_count, tile_next;
} Lanes;

/* Checks that x is an array of real numbers that has this axis, and notes its dtype and length. */
int lanes_check(Lanes *lanes, PyArrayObject *x, int axis);

/* A new array of x's shape, but with `length` along the axis; or without the axis, for -1. */
PyArrayObject *lanes_result(const Lanes *lanes, PyArrayObject *x, npy_intp length, int type);

/* There are then `walk.size` lanes. `second` may be NULL. */
void lanes_start(Lanes *lanes, PyArrayObject *x, PyArrayObject *first, PyArrayObject *second);

/* Prepares for lanes_read; the caller frees `tile` with PyMem_Free. */
int lanes_reserve_tile(Lanes *lanes);

/* The present lane of x, contiguous and aligned. Call it once for each lane. */
const void *lanes_read(Lanes *lanes);

static inline char *lane_of(const Lanes *lanes, int operand)
{
    return lanes->data[operand] + lanes->cursor.offsets[operand];
}

/* Writes the elements at these places of `lane`, which lanes_read gave, to the first result's lane. */
void lanes_write_chosen(const Lanes *lanes, const char *lane, const uint64_t *places, npy_intp count);

static inline void lanes_advance(Lanes *lanes) { walk_advance(&lanes->walk, 1, &lanes->cursor); }

#endif
