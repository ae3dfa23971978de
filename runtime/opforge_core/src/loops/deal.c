/* Between a sequence and eight rows. The usual item sizes move as square blocks, in registers. */
#include "loops/scan.h"
#include "loops/transpose.h"

/* Gives the number of items moved. */
ALWAYS_INLINE Py_ssize_t move_blocks(Py_ssize_t count, int size, char *sequence, Py_ssize_t step,
                                     char *rows, Py_ssize_t pitch, bool into_rows)
{
    int side = (int)sizeof(Four) / size;
    Py_ssize_t columns = count / ROWS & -side;
    if (columns && step < 0) { /* each eight lie in memory in the rows' reverse order */
        sequence += (ROWS - 1) * step;
        rows += (ROWS - 1) * pitch;
        pitch = -pitch;
    }
    Py_ssize_t column = 0;
#ifdef __x86_64__
    if (size == 4 && columns >= ROWS && __builtin_cpu_supports("avx2")) {
        Py_ssize_t blocks = columns / ROWS, eight = ROWS * step;
        if (into_rows)
            transpose_eights(blocks, sequence, eight, ROWS * eight, rows, pitch, ROWS * size);
        else
            transpose_eights(blocks, rows, pitch, ROWS * size, sequence, eight, ROWS * eight);
        column = blocks * ROWS;
    }
#endif
    for (; column < columns; column += side) {
#pragma GCC unroll 4
        for (int row = 0; row < ROWS; row += side) {
            char *items = sequence + column * ROWS * step + row * size;
            char *block = rows + row * pitch + column * size;
            char *from = into_rows ? items : block, *to = into_rows ? block : items;
            Py_ssize_t from_pitch = into_rows ? ROWS * step : pitch;
            Py_ssize_t to_pitch = into_rows ? pitch : ROWS * step;
            if (size == 4)
                transpose_fours(from, from_pitch, to, to_pitch);
            else
                transpose_twos(from, from_pitch, to, to_pitch);
        }
    }
    return columns * ROWS;
}

ALWAYS_INLINE void move_sized(Py_ssize_t count, Py_ssize_t size, char *sequence, Py_ssize_t step,
                              char *rows, Py_ssize_t pitch, bool into_rows)
{
    Py_ssize_t i = size == 4 || size == 8
                       ? move_blocks(count, (int)size, sequence, step, rows, pitch, into_rows)
                       : 0;
    for (; i < count; i++) {
        char *item = sequence + i * step, *slot = rows + i % ROWS * pitch + i / ROWS * size;
        memcpy(into_rows ? slot : item, into_rows ? item : slot, (size_t)size);
    }
}

ALWAYS_INLINE void move(Py_ssize_t count, Py_ssize_t size, char *sequence, Py_ssize_t step, char *rows,
                        Py_ssize_t pitch, bool into_rows)
{
    if (size == 1)
        move_sized(count, 1, sequence, step, rows, pitch, into_rows);
    else if (size == 4)
        move_sized(count, 4, sequence, step, rows, pitch, into_rows);
    else if (size == 8)
        move_sized(count, 8, sequence, step, rows, pitch, into_rows);
    else if (size == 16)
        move_sized(count, 16, sequence, step, rows, pitch, into_rows);
    else
        move_sized(count, size, sequence, step, rows, pitch, into_rows);
}

void deal(Py_ssize_t count, Py_ssize_t size, char *sequence, Py_ssize_t step, char *rows,
          Py_ssize_t pitch)
{
    move(count, size, sequence, step, rows, pitch, true);
}

void collect(Py_ssize_t count, Py_ssize_t size, char *sequence, Py_ssize_t step, char *rows,
             Py_ssize_t pitch)
{
    move(count, size, sequence, step, rows, pitch, false);
}
