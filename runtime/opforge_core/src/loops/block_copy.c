/* Between blocks of any strides and dtype, and the contiguous ones that a loop takes. */
#include "loops/core_loops.h"

enum { LINE = 64, PAGE = 4096, ROWS_AHEAD = 8, TILE = 16 };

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

static void copy_axes(const BlockOperand *operand, const Axis *axes, int count, char *data,
                      char *buffer)
{
    if (count > 1) {
        /* The processor doesn't foresee short runs that lie far apart. */
        Py_ssize_t run = count == 2 ? axes[1].length * axes[1].stride : 0;
        bool fetches = run > 0 && run <= PAGE / 4 && Py_ABS(axes->stride) > run;
        for (Py_ssize_t i = 0; i < axes->length; i++) {
            for (Py_ssize_t at = 0; fetches && at < run && i + ROWS_AHEAD < axes->length; at += LINE)
                __builtin_prefetch(data + (i + ROWS_AHEAD) * axes->stride + at);
            copy_axes(operand, axes + 1, count - 1, data + i * axes->stride,
                      buffer + i * axes->buffer_stride);
        }
    } else if (operand->is_output) {
        casts[operand->wanted][operand->stored](axes->length, buffer, axes->buffer_stride, data,
                                                axes->stride);
    } else {
        casts[operand->stored][operand->wanted](axes->length, data, axes->stride, buffer,
                                                axes->buffer_stride);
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
    if (axes[0].length == rows && rows > 1 && (is_transposed(operand, step) || operand->is_packed)) {
        Axis across = axes[0];
        axes[0] = axes[count - 1];
        axes[count - 1] = across;
    }
    copy_axes(operand, axes, count, first, buffer);
}

/* Long rows that lie apart, a tile at a time, so that each cache line is fetched once. */
static void copy_tiles(const BlockOperand *operand, char *first, Py_ssize_t step, Py_ssize_t rows,
                       char *buffer)
{
    Py_ssize_t itemsize = dtype_itemsize[operand->wanted], pitch = OF_BLOCK_LANES * itemsize;
    for (Py_ssize_t at = 0; at < operand->size; at += TILE) {
        Axis axes[] = {{rows, step, itemsize},
                       {Py_MIN(operand->size - at, TILE), operand->strides[0], pitch}};
        copy_axes(operand, axes, 2, first + at * operand->strides[0], buffer + at * pitch);
    }
}

void copy_lanes(const BlockOperand *operand, char *first, Py_ssize_t step, Py_ssize_t rows,
                char *buffer)
{
    Py_ssize_t itemsize = dtype_itemsize[operand->wanted];
    Py_ssize_t inner = operand->size * OF_BLOCK_LANES * itemsize;
    Axis axes[MAX_CORE_DIMS + 1];
    for (int axis = 0; axis < operand->ndim; axis++)
        axes[axis] = (Axis){operand->shape[axis], operand->strides[axis], inner /= operand->shape[axis]};
    axes[operand->ndim] = (Axis){rows, step, itemsize};
    if (operand->ndim == 1 && operand->size > 8 * TILE && step && !is_transposed(operand, step))
        copy_tiles(operand, first, step, rows, buffer);
    else
        copy_axes(operand, axes, operand->ndim + 1, first, buffer);
    axes[operand->ndim] = (Axis){OF_BLOCK_LANES - rows, 0, itemsize};
    if (!operand->is_output && rows < OF_BLOCK_LANES)
        copy_axes(operand, axes, operand->ndim + 1, first, buffer + rows * itemsize);
}
