/* What the built-in external ops do in C. Each function takes and gives ndarrays. */
#ifndef OPFORGE_ROUTINES_H
#define OPFORGE_ROUTINES_H

#include "core.h"

/* Below this many elements, letting other threads run costs more than the work. */
enum { LEAST_WITHOUT_GIL = 1 << 12 };

static inline PyThreadState *release_gil_for(npy_intp elements)
{
    return elements < LEAST_WITHOUT_GIL ? NULL : PyEval_SaveThread();
}

static inline void restore_gil(PyThreadState *state)
{
    if (state)
        PyEval_RestoreThread(state);
}

PyObject *py_sort(PyObject *module, PyObject *args);
PyObject *py_argsort(PyObject *module, PyObject *args);
PyObject *py_topk(PyObject *module, PyObject *args);
PyObject *py_middles(PyObject *module, PyObject *args);
PyObject *py_searchsorted(PyObject *module, PyObject *args);
PyObject *py_nonzero(PyObject *module, PyObject *x);
PyObject *py_small_product(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *py_small_factors(PyObject *module, PyObject *args);

#endif
