/* What every file of the core needs: Python, NumPy, the limits, and the calls back into Python. */
#ifndef OPFORGE_CORE_H
#define OPFORGE_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL opforge_array_api
#define PY_UFUNC_UNIQUE_SYMBOL opforge_ufunc_api
#ifndef CORE_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#define NO_IMPORT_UFUNC
#endif
#include <numpy/arrayobject.h>

#include "constants.h"

enum {
    MAX_DIMS = 64,
    /* The widest kernel is a backward one: gradients, arguments and results in, gradients out. */
    MAX_OPERANDS = 2 * (MAX_ARGUMENTS + MAX_RESULTS),
};

/* Calls a function of opforge_core._callbacks. `format` is Py_BuildValue's, for a tuple. */
PyObject *call_back(const char *name, const char *format, ...);
/* With the first op, since a later call of it may come when Python can import no more. */
int load_callbacks(void);

/* Drops a call's result: 0 if it succeeded, -1 if it raised. */
static inline int discard(PyObject *result)
{
    Py_XDECREF(result);
    return result ? 0 : -1;
}

/* A new tuple of `count` objects, with None for NULL. */
PyObject *tuple_of(void *items, Py_ssize_t count);

/* Drops `count` references, any of which may be NULL. */
static inline void release_all(void *items, Py_ssize_t count)
{
    for (Py_ssize_t i = 0; i < count; i++)
        Py_XDECREF(((PyObject **)items)[i]);
}

/* How often Python code in this thread has learnt of a tensor's values. See dispatch/replay.c. */
extern _Thread_local unsigned long value_reads;

/* Context variables, so that each thread and async task has its own. See switch.c. */
extern PyTypeObject SwitchType;
extern PyObject *grad_mode_var, *saved_hooks_var, *anomaly_mode_var, *tape_var;

/* Borrowed: the context keeps it until the switch is next set. */
PyObject *context_value(PyObject *variable);

static inline bool grad_enabled(void) { return context_value(grad_mode_var) == Py_True; }

#endif
