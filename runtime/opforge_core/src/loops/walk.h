/* Visiting the elements of several strided operands in one order, a block at a time. */
#ifndef OPFORGE_WALK_H
#define OPFORGE_WALK_H

#include "tensor/dtype.h"

/* Axis 0 varies fastest. Strides are in bytes. */
typedef struct {
    int ndim, operands;
    Py_ssize_t size;
    Py_ssize_t shape[MAX_DIMS];
    Py_ssize_t strides[MAX_DIMS][MAX_OPERANDS];
} Walk;

/* An operand's first element, and the dtype that it is stored in. */
typedef struct {
    char *data;
    DType dtype;
} Memory;

void walk_start(Walk *walk, int operands);

/* Adds a slower axis, merged into the last one where every operand allows it. */
void walk_add_axis(Walk *walk, Py_ssize_t length, const Py_ssize_t *strides);

/* The byte offset of an operand's element at `position`. */
Py_ssize_t walk_offset(const Walk *walk, int operand, Py_ssize_t position);

/* A position, and each operand's byte offset there. */
typedef struct {
    Py_ssize_t index[MAX_DIMS], offsets[MAX_OPERANDS];
} Cursor;

void walk_seek(const Walk *walk, Py_ssize_t position, Cursor *cursor);

/* Moves on by n elements, at most to the start of the next row. */
void walk_advance(const Walk *walk, Py_ssize_t n, Cursor *cursor);

/* The most of the next n elements that are whole rows of one plane, or else part of one row. */
typedef struct {
    Py_ssize_t rows, columns;
} Rectangle;

Rectangle walk_rectangle(const Walk *walk, const Py_ssize_t *index, Py_ssize_t n);
void walk_pass(const Walk *walk, Rectangle rectangle, Cursor *cursor);

/* The bytes from a row to the next. */
static inline Py_ssize_t walk_pitch(const Walk *walk, int operand)
{
    return walk->ndim > 1 ? walk->strides[1][operand] : 0;
}

/* Makes the axis along which a transposed operand lies the second, so that it is read in tiles. */
void walk_pair_axes(Walk *walk);

bool walk_is_constant(const Walk *walk, int operand);

/* Where elements [start, start + n) lie, if they are an aligned array of `dtype`; else NULL. */
char *walk_in_place(const Walk *walk, int operand, Memory memory, DType dtype, Py_ssize_t start,
                    Py_ssize_t n);

/* Converts elements [start, start + n) to or from `block`, an array of `dtype`. */
void walk_gather(const Walk *walk, int operand, Memory memory, DType dtype, Py_ssize_t start,
                 Py_ssize_t n, char *block);
void walk_scatter(const Walk *walk, int operand, Memory memory, DType dtype, Py_ssize_t start,
                  Py_ssize_t n, char *block);

/* Converts elements [start, start + n) of the first of two operands into the second. */
void walk_copy(const Walk *walk, const Memory *memory, Py_ssize_t start, Py_ssize_t n);

#endif
