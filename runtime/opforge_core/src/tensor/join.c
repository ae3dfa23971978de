/* numpy.concatenate, whose setting up of a cast and an iterator for each array takes far longer
   than copying a small one. */
#include "tensor/tensor.h"

enum { SMALL_BYTES = 4096 };

/* Fills in the result's shape, if the arrays are small, contiguous and fit each other. */
static bool plan_join(PyArrayObject *const *arrays, Py_ssize_t count, long axis, npy_intp *shape)
{
    npy_intp bytes = 0, length = 0;
    int ndim = PyArray_NDIM(arrays[0]);
    for (Py_ssize_t i = 0; i < count; i++) {
        PyArrayObject *array = arrays[i];
        if (!PyArray_CheckExact(array) || !PyArray_IS_C_CONTIGUOUS(array) ||
            PyArray_DESCR(array) != PyArray_DESCR(arrays[0]) || PyArray_NDIM(array) != ndim)
            return false;
        npy_intp own = PyArray_ITEMSIZE(array);
        for (int each = 0; each < ndim; each++) {
            shape[each] = PyArray_DIM(array, each);
            own *= shape[each];
            if (each != axis && shape[each] != PyArray_DIM(arrays[0], each))
                return false;
        }
        if (!own || own > SMALL_BYTES - bytes)
            return false;
        bytes += own;
        length += shape[axis];
    }
    shape[axis] = length;
    return true;
}

static PyObject *join(PyArrayObject *const *arrays, Py_ssize_t count, long axis, npy_intp *shape)
{
    PyArrayObject *result = (PyArrayObject *)PyArray_NewFromDescr(
        &PyArray_Type, (PyArray_Descr *)Py_NewRef(PyArray_DESCR(arrays[0])), PyArray_NDIM(arrays[0]),
        shape, NULL, NULL, 0, NULL);
    if (!result)
        return NULL;
    npy_intp rows = PyArray_MultiplyList(shape, (int)axis);
    char *next = PyArray_BYTES(result);
    for (npy_intp row = 0; row < rows; row++) {
        for (Py_ssize_t i = 0; i < count; i++) {
            npy_intp bytes = PyArray_DIM(arrays[i], (int)axis) * PyArray_STRIDE(result, (int)axis);
            memcpy(next, PyArray_BYTES(arrays[i]) + row * bytes, (size_t)bytes);
            next += bytes;
        }
    }
    return (PyObject *)result;
}

PyObject *py_concatenate(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                         PyObject *keywords)
{
    bool has_axis = keywords && PyTuple_GET_SIZE(keywords) == 1 &&
                    PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), "axis") == 0;
    if (count != 1 || !has_axis || !PyTuple_Check(args[0]) || !PyTuple_GET_SIZE(args[0]))
        return PyErr_Format(PyExc_TypeError, "concatenate takes a tuple of arrays, and axis=");
    PyArrayObject *const *arrays = (PyArrayObject *const *)PySequence_Fast_ITEMS(args[0]);
    if (PyLong_CheckExact(args[1]) && PyArray_CheckExact(arrays[0]) &&
        dtype_from_descr(PyArray_DESCR(arrays[0])) != DT_NONE) {
        int overflow, ndim = PyArray_NDIM(arrays[0]);
        long axis = PyLong_AsLongAndOverflow(args[1], &overflow);
        npy_intp shape[MAX_DIMS];
        axis += axis < 0 ? ndim : 0;
        if (!overflow && axis >= 0 && axis < ndim &&
            plan_join(arrays, PyTuple_GET_SIZE(args[0]), axis, shape))
            return join(arrays, PyTuple_GET_SIZE(args[0]), axis, shape);
    }
    int axis;
    return PyArray_AxisConverter(args[1], &axis) ? PyArray_Concatenate(args[0], axis) : NULL;
}
