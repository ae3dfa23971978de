/* Shapes and broadcasting. */
#include "tensor/tensor.h"

PyObject *dims_tuple(int ndim, const Py_ssize_t *dims)
{
    npy_intp copy[MAX_DIMS]; /* making the tuple can run a finalizer that frees `dims` */
    return PyArray_IntTupleFromIntp(ndim, memcpy(copy, dims, (size_t)ndim * sizeof *copy));
}

int shape_converter(PyObject *object, void *result)
{
    Shape *shape = result;
    if (!PyTuple_Check(object)) {
        PyErr_Format(PyExc_TypeError, "expected a tuple of ints, not %R", object);
        return 0;
    }
    if (PyTuple_GET_SIZE(object) > MAX_DIMS) {
        PyErr_Format(PyExc_ValueError, "a tensor has at most %d dimensions, not %zd", MAX_DIMS,
                     PyTuple_GET_SIZE(object));
        return 0;
    }
    shape->ndim = (int)PyTuple_GET_SIZE(object);
    for (int axis = 0; axis < shape->ndim; axis++) {
        shape->dims[axis] = PyNumber_AsSsize_t(PyTuple_GET_ITEM(object, axis), PyExc_ValueError);
        if (shape->dims[axis] == -1 && PyErr_Occurred())
            return 0;
    }
    return 1;
}

int broadcast_shapes(PyObject *op_name, Tensor *const *tensors, int count, Shape *shape)
{
    shape->ndim = 0;
    for (int i = 0; i < count; i++)
        shape->ndim = Py_MAX(shape->ndim, tensors[i]->ndim);
    for (int axis = 0; axis < shape->ndim; axis++)
        shape->dims[axis] = 1;
    for (int i = 0; i < count; i++) {
        Py_ssize_t *dims = shape->dims + shape->ndim - tensors[i]->ndim;
        for (int axis = 0; axis < tensors[i]->ndim; axis++) {
            Py_ssize_t length = tensors[i]->shape[axis];
            if (dims[axis] == 1)
                dims[axis] = length;
            else if (length != 1 && length != dims[axis])
                return discard(call_back("refuse_shapes", "(ON)", op_name,
                                         tuple_of((void *)tensors, count)));
        }
    }
    return 0;
}

bool broadcasts_to(const Tensor *tensor, int ndim, const Py_ssize_t *shape)
{
    if (tensor->ndim > ndim)
        return false;
    shape += ndim - tensor->ndim;
    for (int axis = 0; axis < tensor->ndim; axis++)
        if (tensor->shape[axis] != 1 && tensor->shape[axis] != shape[axis])
            return false;
    return true;
}

void axes_by_stride(const Tensor *tensor, int *axes)
{
    for (int sorted = 0; sorted < tensor->ndim; sorted++) {
        int axis = tensor->ndim - 1 - sorted, i = sorted;
        for (; i > 0 && Py_ABS(tensor->strides[axes[i - 1]]) > Py_ABS(tensor->strides[axis]); i--)
            axes[i] = axes[i - 1];
        axes[i] = axis;
    }
}
