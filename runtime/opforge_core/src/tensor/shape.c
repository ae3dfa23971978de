/* Shapes, broadcasting and basic indexing. */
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

/* One item of a key. Only ints and slices of them get here, so no Python code runs. */
static int pick(PyObject *item, int axis, Py_ssize_t *length, Py_ssize_t *stride, Py_ssize_t *offset)
{
    Py_ssize_t start, stop, step = 1;
    if (PySlice_Check(item)) {
        if (PySlice_Unpack(item, &start, &stop, &step) < 0)
            return -1;
        *length = PySlice_AdjustIndices(*length, &start, &stop, step);
    } else if ((start = PyNumber_AsSsize_t(item, NULL)) == -1 && PyErr_Occurred()) {
        return -1;
    } else if (start < -*length || start >= *length) {
        PyErr_Format(PyExc_IndexError, "index %S is out of bounds for axis %d of length %zd", item, axis, *length);
        return -1;
    }
    if (*length)
        *offset += *stride * (start < 0 ? start + *length : start);
    if (*length > 1)
        *stride *= step;
    return 0;
}

Tensor *tensor_index(Tensor *tensor, PyObject *key)
{
    Py_ssize_t count = PyTuple_GET_SIZE(key), indexed = 0, ellipses = 0, ndim = tensor->ndim;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = PyTuple_GET_ITEM(key, i);
        bool is_index = item != Py_None && item != Py_Ellipsis;
        indexed += is_index;
        ellipses += item == Py_Ellipsis;
        ndim += (item == Py_None) - (is_index && !PySlice_Check(item));
    }
    if (indexed > tensor->ndim)
        return (Tensor *)PyErr_Format(PyExc_IndexError, "too many indices: %zd for a tensor with %d axes",
                                      indexed, tensor->ndim);
    if (ellipses > 1)
        return (Tensor *)PyErr_Format(PyExc_IndexError, "an index can have only one ...");
    if (ndim > MAX_DIMS)
        return (Tensor *)PyErr_Format(PyExc_ValueError, "a tensor has at most %d dimensions, not %zd",
                                      MAX_DIMS, ndim);
    Py_ssize_t shape[MAX_DIMS + 1], strides[MAX_DIMS + 1], offset = tensor->offset;
    int axis = 0, place = 0; /* in the tensor, and in the view */
    for (Py_ssize_t i = 0; i < count + !ellipses; i++) {
        PyObject *item = i < count ? PyTuple_GET_ITEM(key, i) : Py_Ellipsis;
        if (item == Py_None) {
            shape[place] = 1;
            strides[place++] = 0;
            continue;
        }
        for (Py_ssize_t left = item == Py_Ellipsis ? tensor->ndim - indexed : 1; left; left--, axis++) {
            shape[place] = tensor->shape[axis];
            strides[place] = tensor->strides[axis];
            if (item != Py_Ellipsis && pick(item, axis, &shape[place], &strides[place], &offset) < 0)
                return NULL;
            place += item == Py_Ellipsis || PySlice_Check(item);
        }
    }
    for (int i = 0; i < place; i++)
        offset = shape[i] ? offset : 0; /* or it might lie outside the storage */
    bool readonly = tensor->readonly;
    Tensor *view = tensor_view(tensor->storage, tensor->dtype, place, shape, strides, offset);
    if (view)
        view->readonly = readonly;
    return view;
}
