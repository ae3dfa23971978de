#include "core.h"

PyObject *grad_mode_var, *saved_hooks_var, *anomaly_mode_var, *tape_var;
_Thread_local unsigned long value_reads;

static PyObject *callbacks;

int load_callbacks(void)
{
    return callbacks || (callbacks = PyImport_ImportModule("opforge_core._callbacks")) ? 0 : -1;
}

PyObject *call_back(const char *name, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    PyObject *args = Py_VaBuildValue(format, values); /* first, as it takes over "N" references */
    va_end(values);
    /* Interned, or the attribute cache would keep a new copy of the name from each call. */
    PyObject *key = args && load_callbacks() == 0 ? PyUnicode_InternFromString(name) : NULL;
    PyObject *function = key ? PyObject_GetAttr(callbacks, key) : NULL;
    PyObject *result = function ? PyObject_Call(function, args, NULL) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(key);
    Py_XDECREF(args);
    return result;
}

PyObject *tuple_of(void *items, Py_ssize_t count)
{
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++) {
        PyObject *item = ((PyObject **)items)[i];
        PyTuple_SET_ITEM(tuple, i, Py_NewRef(item ? item : Py_None));
    }
    return tuple;
}
