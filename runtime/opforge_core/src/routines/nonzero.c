/* The indices of the true elements of a mask, written straight into an array for each axis. */
#include "routines/routines.h"

/* It writes no more than `count`, and all of those, even if another thread changes the mask. */
static void find_true(const npy_bool *mask, npy_intp size, int ndim, const npy_intp *shape,
                      int64_t *const *found, npy_intp count)
{
    npy_intp index[MAX_DIMS] = {0}, length = shape[ndim - 1], at = 0;
    int64_t *columns = found[ndim - 1];
    bool is_sparse = count < size / 16;
    for (const npy_bool *row = mask; row < mask + size && at < count; row += length) {
        npy_intp first = at;
        for (npy_intp i = 0; i < length && at < count; i++) {
            for (uint64_t word; is_sparse && i + 8 < length && (memcpy(&word, row + i, 8), !word);)
                i += 8;
            columns[at] = i;
            at += row[i] != 0;
        }
        for (int axis = 0; axis < ndim - 1; axis++)
            for (npy_intp i = first; i < at; i++)
                found[axis][i] = index[axis];
        for (int axis = ndim - 2; axis >= 0 && ++index[axis] == shape[axis]; axis--)
            index[axis] = 0;
    }
    for (int axis = 0; axis < ndim; axis++)
        for (npy_intp i = at; i < count; i++)
            found[axis][i] = 0;
}

PyObject *py_nonzero(PyObject *Py_UNUSED(module), PyObject *x)
{
    PyArrayObject *mask = (PyArrayObject *)PyArray_FROM_OTF(x, NPY_BOOL, NPY_ARRAY_IN_ARRAY);
    if (!mask)
        return NULL;
    int ndim = PyArray_NDIM(mask);
    npy_intp count = PyArray_CountNonzero(mask);
    PyObject *results = ndim ? PyTuple_New(ndim)
                             : PyErr_Format(PyExc_ValueError, "needs a tensor with at least 1 axis");
    int64_t *found[MAX_DIMS];
    for (int axis = 0; results && axis < ndim; axis++) {
        PyObject *indices = PyArray_SimpleNew(1, &count, NPY_INT64);
        PyTuple_SET_ITEM(results, axis, indices);
        if (indices)
            found[axis] = PyArray_DATA((PyArrayObject *)indices);
        else
            Py_CLEAR(results);
    }
    if (results && count) {
        PyThreadState *state = release_gil_for(PyArray_SIZE(mask));
        find_true(PyArray_DATA(mask), PyArray_SIZE(mask), ndim, PyArray_DIMS(mask), found, count);
        restore_gil(state);
    }
    Py_DECREF(mask);
    return results;
}
