#include "routines/stacks.h"

static bool read_stack(PyObject *object, DType dtype, bool is_first, Stack *stack)
{
    PyArrayObject *x = (PyArrayObject *)object;
    if (!PyArray_Check(object) || PyArray_DESCR(x) != dtype_descr[dtype] || !PyArray_ISALIGNED(x) ||
        !PyArray_NDIM(x) || !PyArray_SIZE(x))
        return false;
    int last = PyArray_NDIM(x) - 1;
    npy_intp length = PyArray_DIM(x, last), step = PyArray_STRIDE(x, last);
    npy_intp rows = last ? PyArray_DIM(x, last - 1) : 1, row_step = last ? PyArray_STRIDE(x, last - 1) : 0;
    if (rows > LONGEST_SIDE || length > LONGEST_SIDE)
        return false;
    *stack = last || is_first ? (Stack){PyArray_DATA(x), (int)rows, (int)length, row_step, step}
                              : (Stack){PyArray_DATA(x), (int)length, 1, step, 0};
    return true;
}

bool stacks_start(Stacks *stacks, PyObject *first, PyObject *second)
{
    PyArrayObject *arrays[] = {(PyArrayObject *)first, (PyArrayObject *)(second ? second : first)};
    int type = PyArray_Check(first) ? PyArray_TYPE(arrays[0]) : NPY_NOTYPE;
    DType dtype = stacks->dtype = type == NPY_FLOAT16 ? DT_F16 : type == NPY_FLOAT32 ? DT_F32 : DT_F64;
    for (int i = 0; i < 2; i++)
        if (!read_stack((PyObject *)arrays[i], dtype, i == 0, &stacks->operands[i]))
            return false;
    stacks->has_rows = PyArray_NDIM(arrays[0]) > 1;
    stacks->has_columns = PyArray_NDIM(arrays[1]) > 1;
    stacks->ndim = Py_MAX(Py_MAX(PyArray_NDIM(arrays[0]), PyArray_NDIM(arrays[1])) - 2, 0);
    walk_start(&stacks->walk, 2);
    for (int axis = stacks->ndim - 1; axis >= 0; axis--) {
        Py_ssize_t length = 1, strides[2] = {0, 0}, size;
        for (int i = 0; i < 2; i++) {
            int own = axis - stacks->ndim + PyArray_NDIM(arrays[i]) - 2;
            if (own < 0 || PyArray_DIM(arrays[i], own) == 1)
                continue;
            if (length != 1 && length != PyArray_DIM(arrays[i], own))
                return false;
            length = PyArray_DIM(arrays[i], own);
            strides[i] = PyArray_STRIDE(arrays[i], own);
        }
        if (__builtin_mul_overflow(stacks->walk.size, length, &size))
            return false;
        walk_add_axis(&stacks->walk, stacks->shape[axis] = length, strides);
    }
    walk_seek(&stacks->walk, 0, &stacks->cursor);
    return true;
}

PyArrayObject *stacks_result(Stacks *stacks, bool has_matrices)
{
    int ndim = stacks->ndim;
    if (has_matrices && stacks->has_rows)
        stacks->shape[ndim++] = stacks->operands[0].rows;
    if (has_matrices && stacks->has_columns)
        stacks->shape[ndim++] = stacks->operands[1].columns;
    return (PyArrayObject *)PyArray_SimpleNew(ndim, stacks->shape, dtype_descr[stacks->dtype]->type_num);
}
