/* Between blocks of any strides and dtype, and the contiguous ones that a loop takes. */
#include "loops/core_loops.h"
#include "loops/transpose.h"

enum { LINE = 64, PAGE = 4096, ROWS_AHEAD = 16, TILE = 16, LEAST_TILE = 4 };

typedef struct {
    Py_ssize_t length, stride, buffer_stride;
} Axis;

bool has_contiguous_blocks(const BlockOperand *operand)
{
    Py_ssize_t expected = dtype_itemsize[operand->stored];
    for (int axis = operand->ndim - 1; axis >= 0; axis--) {
        if (operand->shape[axis] != 1 && operand->strides[axis] != expected)
            return false;
        expected *= operand->shape[axis];
    }
    return true;
}

bool is_transposed(const BlockOperand *operand, Py_ssize_t step)
{
    return operand->ndim && step && Py_ABS(step) < Py_ABS(operand->strides[operand->ndim - 1]);
}

static void convert(const BlockOperand *operand, Axis axis, char *data, char *buffer)
{
    if (operand->is_output)
        casts[operand->wanted][operand->stored](axis.length, buffer, axis.buffer_stride, data, axis.stride);
    else
        casts[operand->stored][operand->wanted](axis.length, data, axis.stride, buffer, axis.buffer_stride);
}

/* Item j of row i becomes item i of row j. */
ALWAYS_INLINE void transpose_sized(int size, int rows, int columns, const char *from,
                                   Py_ssize_t from_pitch, char *to, Py_ssize_t to_pitch)
{
    int side = size == 4 || size == 8 ? (int)sizeof(Four) / size : TILE + 1;
    int whole_rows = rows - rows % side, whole_columns = columns - columns % side;
    for (int j = 0; j < whole_columns; j += side)
        for (int i = 0; i < whole_rows; i += side)
            (size == 4 ? transpose_fours : transpose_twos)(from + i * from_pitch + j * size, from_pitch,
                                                           to + j * to_pitch + i * size, to_pitch);
    for (int i = whole_columns < columns ? 0 : whole_rows; i < rows; i++)
        for (int j = i < whole_rows ? whole_columns : 0; j < columns; j++)
            memcpy(to + j * to_pitch + i * size, from + i * from_pitch + j * size, (size_t)size);
}

static void transpose(int size, int rows, int columns, const char *from, Py_ssize_t from_pitch, char *to,
                      Py_ssize_t to_pitch)
{
    if (size == 4)
        transpose_sized(4, rows, columns, from, from_pitch, to, to_pitch);
    else if (size == 8)
        transpose_sized(8, rows, columns, from, from_pitch, to, to_pitch);
    else if (size == 1)
        transpose_sized(1, rows, columns, from, from_pitch, to, to_pitch);
    else
        transpose_sized(size, rows, columns, from, from_pitch, to, to_pitch);
}

static bool lies_as_wanted(const BlockOperand *operand, Axis axis)
{
    return operand->stored == operand->wanted && axis.stride == dtype_itemsize[operand->wanted];
}

/* The data runs along `near`, and the buffer along `far`. */
static void copy_tile(const BlockOperand *operand, Axis near, Axis far, char *data, char *buffer)
{
    _Alignas(LINE) char converted[TILE][TILE * MAX_ITEMSIZE];
    int size = dtype_itemsize[operand->wanted], runs = (int)far.length, length = (int)near.length;
    bool converts = !lies_as_wanted(operand, near);
    char *tile = converts ? (char *)converted : data;
    Py_ssize_t pitch = converts ? (Py_ssize_t)sizeof *converted : far.stride;
    if (operand->is_output)
        transpose(size, length, runs, buffer, near.buffer_stride, tile, pitch);
    for (int i = 0; converts && i < runs; i++)
        convert(operand, (Axis){length, near.stride, size}, data + i * far.stride, converted[i]);
    if (!operand->is_output)
        transpose(size, runs, length, tile, pitch, buffer, near.buffer_stride);
}

/* A tile at a time, so that each cache line is fetched once. */
static void copy_transposed(const BlockOperand *operand, Axis near, Axis far, char *data, char *buffer)
{
    for (Py_ssize_t i = 0; i < far.length; i += TILE) {
        Py_ssize_t ahead = near.length <= TILE ? Py_MIN(i + 3 * TILE, far.length) : 0;
        for (Py_ssize_t run = i + 2 * TILE; run < ahead; run++)
            __builtin_prefetch(data + run * far.stride);
        for (Py_ssize_t j = 0; j < near.length; j += TILE)
            copy_tile(operand, (Axis){Py_MIN(near.length - j, TILE), near.stride, near.buffer_stride},
                      (Axis){Py_MIN(far.length - i, TILE), far.stride, far.buffer_stride},
                      data + i * far.stride + j * near.stride,
                      buffer + i * far.buffer_stride + j * near.buffer_stride);
    }
}

static bool suits_tiles(const BlockOperand *operand, Axis near, Axis far)
{
    return far.buffer_stride == dtype_itemsize[operand->wanted] && far.length >= LEAST_TILE &&
           near.stride && Py_ABS(near.stride) < Py_ABS(far.stride) &&
           near.length >= (lies_as_wanted(operand, near) ? LEAST_TILE : TILE);
}

static bool suits_lines(const BlockOperand *operand, Axis run)
{
    return lies_as_wanted(operand, run) && run.buffer_stride == run.stride &&
           run.length <= OF_BLOCK_LANES && run.length * run.stride % LINE == 0;
}

/* Whole cache lines, with no call. It fetches the run that lies `ahead` bytes further on. */
ALWAYS_INLINE void copy_run(const BlockOperand *operand, Py_ssize_t bytes, char *own, Py_ssize_t ahead,
                            char *copy)
{
    __builtin_prefetch(own + ahead);
    for (Py_ssize_t at = 0; at < bytes; at += LINE) {
        __builtin_prefetch(own + ahead + at + LINE - 1);
        memcpy((operand->is_output ? own : copy) + at, (operand->is_output ? copy : own) + at, LINE);
    }
}

static void copy_lines(const BlockOperand *operand, Axis runs, Py_ssize_t bytes, char *data, char *buffer)
{
    for (Py_ssize_t i = 0; i < runs.length; i++)
        copy_run(operand, bytes, data + i * runs.stride,
                 i + ROWS_AHEAD < runs.length ? ROWS_AHEAD * runs.stride : 0, buffer + i * runs.buffer_stride);
}

static void copy_axes(const BlockOperand *operand, const Axis *axes, int count, char *data,
                      char *buffer)
{
    if (count == 2 && suits_tiles(operand, axes[0], axes[1])) {
        copy_transposed(operand, axes[0], axes[1], data, buffer);
    } else if (count == 2 && suits_tiles(operand, axes[1], axes[0])) {
        copy_transposed(operand, axes[1], axes[0], data, buffer);
    } else if (count == 2 && suits_lines(operand, axes[1])) {
        copy_lines(operand, axes[0], axes[1].length * axes[1].stride, data, buffer);
    } else if (count > 1) {
        /* The processor doesn't foresee short runs that lie far apart. */
        Py_ssize_t run = count == 2 ? axes[1].length * axes[1].stride : 0;
        bool fetches = run > 0 && run <= PAGE / 4 && Py_ABS(axes->stride) > run;
        for (Py_ssize_t i = 0; i < axes->length; i++) {
            for (Py_ssize_t at = 0; fetches && at < run && i + ROWS_AHEAD < axes->length; at += LINE)
                __builtin_prefetch(data + (i + ROWS_AHEAD) * axes->stride + at);
            copy_axes(operand, axes + 1, count - 1, data + i * axes->stride,
                      buffer + i * axes->buffer_stride);
        }
    } else {
        convert(operand, *axes, data, buffer);
    }
}

void copy_blocks(const BlockOperand *operand, char *first, Py_ssize_t step, Py_ssize_t rows,
                 char *buffer)
{
    if (!operand->size)
        return;
    Py_ssize_t itemsize = dtype_itemsize[operand->wanted], inner = operand->size * itemsize;
    Axis axes[MAX_CORE_DIMS + 1] = {{rows, step, inner}};
    int count = 1;
    for (int axis = 0; axis < operand->ndim; axis++) {
        Py_ssize_t length = operand->shape[axis], stride = operand->strides[axis];
        Axis *last = &axes[count - 1];
        inner /= length;
        if (last->length == 1 || last->stride == stride * length)
            *last = (Axis){last->length * length, stride, inner};
        else if (length > 1)
            axes[count++] = (Axis){length, stride, inner};
    }
    bool runs_across = operand->is_packed || (is_transposed(operand, step) && rows >= LEAST_TILE);
    if (axes[0].length == rows && rows > 1 && runs_across) {
        Axis across = axes[0];
        axes[0] = axes[count - 1];
        axes[count - 1] = across;
    }
    copy_axes(operand, axes, count, first, buffer);
}

static void copy_group(const BlockOperand *operand, char *first, Py_ssize_t step, Py_ssize_t rows,
                       char *buffer)
{
    Py_ssize_t itemsize = dtype_itemsize[operand->wanted];
    Py_ssize_t inner = operand->size * OF_BLOCK_LANES * itemsize;
    Axis axes[MAX_CORE_DIMS + 1];
    for (int axis = 0; axis < operand->ndim; axis++)
        axes[axis] = (Axis){operand->shape[axis], operand->strides[axis], inner /= operand->shape[axis]};
    axes[operand->ndim] = (Axis){rows, step, itemsize};
    copy_axes(operand, axes, operand->ndim + 1, first, buffer);
    axes[operand->ndim] = (Axis){OF_BLOCK_LANES - rows, 0, itemsize};
    if (!operand->is_output && rows < OF_BLOCK_LANES)
        copy_axes(operand, axes, operand->ndim + 1, first, buffer + rows * itemsize);
}

/* Whole groups that lie side by side, in runs across them all. */
static void copy_interleaved(const BlockOperand *operand, char *first, Py_ssize_t groups, char *buffer)
{
    Py_ssize_t run = OF_BLOCK_LANES * dtype_itemsize[operand->wanted], pitch = operand->strides[0];
    for (Py_ssize_t i = 0; i < operand->size; i++) {
        Py_ssize_t ahead = i + ROWS_AHEAD / 4 < operand->size ? ROWS_AHEAD / 4 * pitch : 0;
        for (Py_ssize_t group = 0; group < groups; group++)
            copy_run(operand, run, first + i * pitch + group * run, ahead,
                     buffer + (group * operand->size + i) * run);
    }
}

void copy_lanes(const BlockOperand *operand, char *first, Py_ssize_t step, Py_ssize_t rows,
                char *buffer)
{
    Py_ssize_t done = 0, block = operand->size * dtype_itemsize[operand->wanted];
    if (rows >= 2 * OF_BLOCK_LANES && operand->ndim == 1 && lies_as_wanted(operand, (Axis){rows, step, 0})) {
        copy_interleaved(operand, first, rows / OF_BLOCK_LANES, buffer);
        done = rows - rows % OF_BLOCK_LANES;
    }
    for (; done < rows; done += OF_BLOCK_LANES)
        copy_group(operand, first + done * step, step, Py_MIN(rows - done, OF_BLOCK_LANES),
                   buffer + done * block);
}
