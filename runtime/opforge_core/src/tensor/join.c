/* numpy.concatenate, whose setting up of a cast and an iterator for each array takes far longer
   than copying a small one, and which makes a call for each row, however short. */
#include "indexing/selection.h"

/* A broadcast has no order, and a slice of columns keeps that of its base. */
static bool is_in_c_order(PyArrayObject *array)
{
    npy_intp inner = 0;
    for (int axis = PyArray_NDIM(array); axis--;) {
        npy_intp stride = PyArray_DIM(array, axis) > 1 ? Py_ABS(PyArray_STRIDE(array, axis)) : 0;
        if (stride && stride < inner)
            return false;
        inner = Py_MAX(inner, stride);
    }
    return true;
}

/* Fills in the result's shape, if the arrays fit each other. Those in other orders are left to NumPy,
   whose result follows them. */
static bool plan_join(PyArrayObject *const *arrays, Py_ssize_t count, long axis, npy_intp *shape)
{
    npy_intp length = 0;
    int ndim = PyArray_NDIM(arrays[0]);
    for (Py_ssize_t i = 0; i < count; i++) {
        PyArrayObject *array = arrays[i];
        if (!PyArray_CheckExact(array) || PyArray_DESCR(array) != PyArray_DESCR(arrays[0]) ||
            PyArray_NDIM(array) != ndim || !is_in_c_order(array))
            return false;
        for (int each = 0; each < ndim; each++) {
            shape[each] = PyArray_DIM(array, each);
            if (each != axis && shape[each] != PyArray_DIM(arrays[0], each))
                return false;
        }
        if (__builtin_add_overflow(length, shape[axis], &length))
            return false;
    }
    shape[axis] = length;
    return true;
}

static PyObject *join(PyArrayObject *const *arrays, Py_ssize_t count, long axis, npy_intp *shape)
{
    PyObject *result = PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)Py_NewRef(PyArray_DESCR(arrays[0])),
                                            PyArray_NDIM(arrays[0]), shape, NULL, NULL, 0, NULL);
    Strided part, source;
    int status = result ? read_strided(result, &part) : -1;
    for (Py_ssize_t i = 0; status == 0 && i < count; i++) {
        if ((status = read_strided((PyObject *)arrays[i], &source)) < 0)
            break;
        part.shape = source.shape;
        status = copy_strided(&part, &source);
        part.data += source.shape[axis] * part.strides[axis];
    }
    if (status < 0)
        Py_CLEAR(result);
    return result;
}

PyObject *py_concatenate(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                         PyObject *keywords)
{
    bool has_axis = keywords && PyTuple_GET_SIZE(keywords) == 1 &&
                    PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), "axis") == 0;
    if (count != 1 || !has_axis || !PyTuple_Check(args[0]) || !PyTuple_GET_SIZE(args[0]))
        return PyErr_Format(PyExc_TypeError, "concatenate takes a tuple of arrays, and axis=");
    PyArrayObject *const *arrays = (PyArrayObject *const *)PySequence_Fast_ITEMS(args[0]);
    if (PyLong_CheckExact(args[1]) && PyArray_CheckExact(arrays[0]) && PyArray_ISNOTSWAPPED(arrays[0]) &&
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
