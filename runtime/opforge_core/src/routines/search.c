/* Binary search for many elements. A block of them takes each step together and with no branch,
   so that no step waits for a load or a wrong guess. */
#include "routines/keys.h"
#include "routines/lanes.h"
#include "routines/routines.h"

enum { BLOCK = 256 };

static void search_block(const uint64_t *sorted, npy_intp length, const uint64_t *keys, npy_intp n,
                         bool after_equals, int64_t *places)
{
    for (npy_intp i = 0; i < n; i++)
        places[i] = 0;
    /* Each answer is one of the `choices` from its place on. */
    for (npy_intp choices = length + 1; choices > 1; choices -= choices / 2) {
        npy_intp half = choices / 2;
        const uint64_t *probes = sorted + half - 1;
        if (after_equals)
            for (npy_intp i = 0; i < n; i++)
                places[i] += half & -(int64_t)(probes[places[i]] <= keys[i]);
        else
            for (npy_intp i = 0; i < n; i++)
                places[i] += half & -(int64_t)(probes[places[i]] < keys[i]);
    }
}

PyObject *py_searchsorted(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyArrayObject *ascending, *x;
    int after_equals;
    Lanes lanes;
    if (!PyArg_ParseTuple(args, "O!O!p", &PyArray_Type, &ascending, &PyArray_Type, &x, &after_equals) ||
        lanes_check(&lanes, ascending, 0) < 0)
        return NULL;
    if (PyArray_NDIM(ascending) != 1 || !PyArray_ISCARRAY_RO(ascending) || !PyArray_ISCARRAY_RO(x) ||
        !PyArray_EquivArrTypes(ascending, x))
        return PyErr_Format(PyExc_TypeError, "needs a vector and an array of its dtype, both contiguous");
    uint64_t *sorted = PyMem_New(uint64_t, (size_t)lanes.length), keys[BLOCK];
    if (!sorted)
        return PyErr_NoMemory();
    PyArrayObject *result = (PyArrayObject *)PyArray_SimpleNew(PyArray_NDIM(x), PyArray_DIMS(x), NPY_INT64);
    if (result) {
        npy_intp size = PyArray_SIZE(x);
        PyThreadState *state = release_gil_for(size);
        read_keys(lanes.dtype, PyArray_DATA(ascending), lanes.length, false, sorted);
        for (npy_intp start = 0; start < size; start += BLOCK) {
            npy_intp n = Py_MIN(BLOCK, size - start);
            read_keys(lanes.dtype, PyArray_BYTES(x) + start * dtype_itemsize[lanes.dtype], n, false, keys);
            search_block(sorted, lanes.length, keys, n, after_equals, (int64_t *)PyArray_DATA(result) + start);
        }
        restore_gil(state);
    }
    PyMem_Free(sorted);
    return (PyObject *)result;
}
