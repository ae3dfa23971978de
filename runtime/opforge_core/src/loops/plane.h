/* Converting a rectangle of elements, in the order that suits the memory on both sides. */
#ifndef OPFORGE_PLANE_H
#define OPFORGE_PLANE_H

#include "loops/transpose.h"
#include "tensor/dtype.h"

typedef struct {
    char *data;
    DType dtype;
    Py_ssize_t step, pitch; /* in bytes, to the next column and to the next row */
} Plane;

enum {
    LINE_BYTES = 64,
    SHORT_ROW = 8,        /* below this, a call for each column is cheaper than one for each row */
    LONGEST_COLUMN = 256, /* so that the next column finds its rows in the cache */
    TILE_SIDE = 64,
};

/* Whether a row takes one element from each of many cache lines, which the next rows share. */
static inline bool is_transposed(Py_ssize_t step, Py_ssize_t pitch)
{
    return pitch && Py_ABS(pitch) <= LINE_BYTES / 4 && Py_ABS(step) >= LINE_BYTES / 2;
}

static inline Plane plane_at(Plane plane, Py_ssize_t row, Py_ssize_t column)
{
    plane.data += row * plane.pitch + column * plane.step;
    return plane;
}

static inline Plane flipped(Plane plane) { return (Plane){plane.data, plane.dtype, plane.pitch, plane.step}; }

static inline void cast_rows(Py_ssize_t rows, Py_ssize_t columns, Plane from, Plane to)
{
    Cast cast = casts[from.dtype][to.dtype];
    for (Py_ssize_t row = 0; columns && row < rows; row++)
        cast(columns, from.data + row * from.pitch, from.step, to.data + row * to.pitch, to.step);
}

/* A row of `width` to twice as many bytes is two moves, which may overlap. */
ALWAYS_INLINE void copy_rows_by(size_t width, Py_ssize_t rows, size_t bytes, Plane from, Plane to)
{
    if (bytes == width) {
#pragma GCC unroll 4
        for (Py_ssize_t row = 0; row < rows; row++)
            memcpy(to.data + row * to.pitch, from.data + row * from.pitch, width);
        return;
    }
#pragma GCC unroll 4
    for (Py_ssize_t row = 0; row < rows; row++) {
        const char *source = from.data + row * from.pitch;
        char *target = to.data + row * to.pitch;
        memcpy(target, source, width);
        memcpy(target + bytes - width, source + bytes - width, width);
    }
}

/* Of 2 to 128 bytes. */
static inline void copy_short_rows(Py_ssize_t rows, size_t bytes, Plane from, Plane to)
{
    if (bytes >= 64)
        copy_rows_by(64, rows, bytes, from, to);
    else if (bytes >= 32)
        copy_rows_by(32, rows, bytes, from, to);
    else if (bytes >= 16)
        copy_rows_by(16, rows, bytes, from, to);
    else if (bytes >= 8)
        copy_rows_by(8, rows, bytes, from, to);
    else if (bytes >= 4)
        copy_rows_by(4, rows, bytes, from, to);
    else
        copy_rows_by(2, rows, bytes, from, to);
}

/* `from` has its columns side by side, and `to` its rows. Each step fills whole cache lines of
   `to`, since lines that are a power of two apart push each other out of the cache. */
ALWAYS_INLINE void transpose_by(int size, Py_ssize_t rows, Py_ssize_t columns, Plane from, Plane to)
{
    int side = (int)sizeof(Four) / size;
#ifdef __x86_64__
    bool has_eights = size == 4 && rows >= 8 && columns >= 8 && __builtin_cpu_supports("avx2");
    side = has_eights ? 8 : side;
#endif
    Py_ssize_t whole_rows = rows & -side, whole_columns = columns & -side;
    for (Py_ssize_t row = 0; row < whole_rows; row += side) {
        const char *source = from.data + row * size;
        char *target = to.data + row * to.pitch;
#ifdef __x86_64__
        if (has_eights) {
            transpose_eights(whole_columns / 8, source, from.step, 8 * from.step, target, to.pitch, 8 * size);
            continue;
        }
#endif
        for (Py_ssize_t column = 0; column < whole_columns; column += side)
            transpose_square(size, source + column * from.step, from.step, target + column * size, to.pitch);
    }
    if (whole_columns < columns)
        cast_rows(columns - whole_columns, whole_rows, flipped(plane_at(from, 0, whole_columns)),
                  flipped(plane_at(to, 0, whole_columns)));
    if (whole_rows < rows)
        cast_rows(rows - whole_rows, columns, plane_at(from, whole_rows, 0), plane_at(to, whole_rows, 0));
}

static inline void cast_tile(Py_ssize_t rows, Py_ssize_t columns, Plane from, Plane to)
{
    int size = dtype_itemsize[to.dtype];
    if (from.dtype != to.dtype || from.pitch != size || to.step != size || size > 8)
        cast_rows(rows, columns, from, to);
    else if (size == 1)
        transpose_by(1, rows, columns, from, to);
    else if (size == 2)
        transpose_by(2, rows, columns, from, to);
    else if (size == 4)
        transpose_by(4, rows, columns, from, to);
    else
        transpose_by(8, rows, columns, from, to);
}

static inline void cast_in_tiles(Py_ssize_t rows, Py_ssize_t columns, Plane from, Plane to)
{
    for (Py_ssize_t row = 0; row < rows; row += TILE_SIDE)
        for (Py_ssize_t column = 0; column < columns; column += TILE_SIDE)
            cast_tile(Py_MIN(TILE_SIDE, rows - row), Py_MIN(TILE_SIDE, columns - column),
                      plane_at(from, row, column), plane_at(to, row, column));
}

/* The two are apart. */
static inline void cast_plane(Py_ssize_t rows, Py_ssize_t columns, Plane from, Plane to)
{
    Py_ssize_t size = dtype_itemsize[to.dtype], bytes = columns * size;
    bool copies_rows = from.dtype == to.dtype && from.step == size && to.step == size;
    if (rows < 4) {
        cast_rows(rows, columns, from, to);
    } else if (copies_rows && bytes >= 2 && bytes <= 128) {
        copy_short_rows(rows, (size_t)bytes, from, to);
    } else if (columns < SHORT_ROW && rows > columns) {
        for (Py_ssize_t row = 0; row < rows; row += LONGEST_COLUMN)
            cast_rows(columns, Py_MIN(LONGEST_COLUMN, rows - row), flipped(plane_at(from, row, 0)),
                      flipped(plane_at(to, row, 0)));
    } else if (is_transposed(from.step, from.pitch)) {
        cast_in_tiles(rows, columns, from, to);
    } else if (is_transposed(to.step, to.pitch)) {
        cast_in_tiles(columns, rows, flipped(from), flipped(to));
    } else {
        cast_rows(rows, columns, from, to);
    }
}

#endif
