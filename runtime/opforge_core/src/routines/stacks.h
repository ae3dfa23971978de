/* Stacks of small matrices, for which a call of BLAS or LAPACK costs more than the arithmetic.
   Each matrix is read into doubles, and each result is rounded once. */
#ifndef OPFORGE_STACKS_H
#define OPFORGE_STACKS_H

#include "loops/walk.h"
#include "tensor/half.h"

/* Loops over a matrix are unrolled where the caller passes its sides as constants. */
#define UNROLLING static inline __attribute__((always_inline))

enum { LONGEST_SIDE = 8 };

typedef struct {
    const char *data;
    int rows, columns;
    npy_intp row_step, column_step;
} Stack;

typedef struct {
    DType dtype;
    Stack operands[2];
    int ndim; /* of the batch, to which the operands broadcast */
    npy_intp shape[MAX_DIMS];
    bool has_rows, has_columns; /* a vector is one row if it comes first, and else one column */
    Walk walk;
    Cursor cursor;
} Stacks;

/* False unless these are small, real and of one dtype, and their batches broadcast and aren't empty.
   `second` may be NULL. */
bool stacks_start(Stacks *stacks, PyObject *first, PyObject *second);

/* A new array with a matrix for each of the batch, shaped as their product; or with a number. */
PyArrayObject *stacks_result(Stacks *stacks, bool has_matrices);

static inline void stacks_advance(Stacks *stacks) { walk_advance(&stacks->walk, 1, &stacks->cursor); }

UNROLLING void load_matrix(const Stacks *stacks, int operand, int rows, int columns, double *matrix)
{
    const Stack *stack = &stacks->operands[operand];
    const char *first = stack->data + stacks->cursor.offsets[operand];
#define LOAD(T, widened)                  \
    for (int i = 0; i < rows; i++)        \
        for (int j = 0; j < columns; j++) \
            matrix[i * columns + j] = widened(*(const T *)(first + i * stack->row_step + j * stack->column_step));
    if (stacks->dtype == DT_F32)
        LOAD(float, )
    else if (stacks->dtype == DT_F64)
        LOAD(double, )
    else
        LOAD(uint16_t, half_to_float)
#undef LOAD
}

/* Writes a result's item number `place`. */
UNROLLING void store_item(DType dtype, void *result, npy_intp place, int size, const double *item)
{
#define STORE(T, rounded)          \
    for (int i = 0; i < size; i++) \
        ((T *)result)[place * size + i] = rounded(item[i]);
    if (dtype == DT_F32)
        STORE(float, (float))
    else if (dtype == DT_F64)
        STORE(double, )
    else
        STORE(uint16_t, double_to_half)
#undef STORE
}

#endif
