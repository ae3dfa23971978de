#include "indexing/repeats.h"

/* The sum of a tuple of ints, which `copy` gets unless it is NULL. -1 if one is negative or no int, or
   if the sum is too large. */
static Py_ssize_t read_counts(PyObject *counts, long *copy)
{
    Py_ssize_t total = 0;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(counts); i++) {
        PyObject *item = PyTuple_GET_ITEM(counts, i);
        int overflow;
        long count = PyLong_CheckExact(item) ? PyLong_AsLongAndOverflow(item, &overflow) : -1;
        if (count < 0 || __builtin_add_overflow(total, count, &total))
            return -1;
        if (copy)
            copy[i] = count;
    }
    return total;
}

PyObject *py_total_count(PyObject *Py_UNUSED(module), PyObject *counts)
{
    return PyLong_FromSsize_t(PyTuple_Check(counts) ? read_counts(counts, NULL) : -1);
}

static void repeat_indices(const long *counts, Py_ssize_t length, int64_t *next, const int64_t *end)
{
    enum { FEW = 4 };
    for (Py_ssize_t i = 0; i < length; next += counts[i++]) {
        /* Writing too many, for the next to overwrite, spares a loop whose length can't be predicted. */
        if (counts[i] <= FEW && end - next >= FEW)
            for (int each = 0; each < FEW; each++)
                next[each] = i;
        else
            for (long each = 0; each < counts[i]; each++)
                next[each] = i;
    }
}

PyObject *py_repeated_indices(PyObject *Py_UNUSED(module), PyObject *given)
{
    Py_ssize_t length = PyTuple_Size(given);
    long *counts = length < 0 ? NULL : PyMem_New(long, length);
    if (!counts)
        return length < 0 ? NULL : PyErr_NoMemory();
    npy_intp total = read_counts(given, counts);
    PyObject *result = PyArray_SimpleNew(1, &total, NPY_INT64); /* which refuses -1 */
    if (result) {
        int64_t *first = PyArray_DATA((PyArrayObject *)result);
        repeat_indices(counts, length, first, first + total);
    }
    PyMem_Free(counts);
    return result;
}
