#include "indexing/sequences.h"

#include "indexing/selection.h"

enum { BLOCK = 512 };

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

/* Integers wrap. */
static void count_integers(uint64_t *terms, Py_ssize_t start, int count, uint64_t first, uint64_t step)
{
    uint64_t term = first + (uint64_t)start * step;
    for (int i = 0; i < count; i++, term += step)
        terms[i] = term;
}

static void count_floats(double *terms, Py_ssize_t start, int count, double first, double step)
{
    for (int i = 0; i < count; i++)
        terms[i] = ((double)start + i) * step;
    __asm__ volatile("" ::: "memory"); /* keeps the product from being fused with the sum */
    for (int i = 0; i < count; i++)
        terms[i] += first;
}

PyObject *py_progression(PyObject *Py_UNUSED(module), PyObject *args)
{
    npy_intp length;
    PyObject *first, *step;
    DType dtype;
    if (!PyArg_ParseTuple(args, "nOOO&", &length, &first, &step, dtype_converter, &dtype))
        return NULL;
    bool is_whole = PyLong_Check(first);
    uint64_t whole_first = is_whole ? PyLong_AsUnsignedLongLongMask(first) : 0;
    uint64_t whole_step = is_whole ? PyLong_AsUnsignedLongLongMask(step) : 0;
    double real_first = is_whole ? 0 : PyFloat_AsDouble(first), real_step = is_whole ? 0 : PyFloat_AsDouble(step);
    PyObject *result = PyErr_Occurred() ? NULL
                                        : PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)Py_NewRef(dtype_descr[dtype]),
                                                               1, &length, NULL, NULL, 0, NULL);
    if (!result)
        return NULL;
    DType wide = is_whole ? DT_I64 : DT_F64;
    PyThreadState *thread = unlock_for(length);
    for (Py_ssize_t start = 0, size = dtype_itemsize[dtype]; start < length; start += BLOCK) {
        uint64_t block[BLOCK];
        char *target = PyArray_BYTES((PyArrayObject *)result) + start * size;
        void *terms = dtype == wide ? (void *)target : block;
        int count = (int)Py_MIN(BLOCK, length - start);
        if (is_whole)
            count_integers(terms, start, count, whole_first, whole_step);
        else
            count_floats(terms, start, count, real_first, real_step);
        if (dtype != wide)
            casts[wide][dtype](count, terms, sizeof *block, target, size);
    }
    if (thread)
        PyEval_RestoreThread(thread);
    return result;
}
