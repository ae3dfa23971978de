#ifndef OPFORGE_UFUNC_H
#define OPFORGE_UFUNC_H

#include "loops/kernel.h"

#include <numpy/ufuncobject.h>

/* A ufunc's `obj` holds the arguments that made it, since it points into them. They start alike. */
enum { HELD_NAME, HELD_DOC, HELD_ORDER, HELD_OUTPUTS, HELD_CHOOSER, HELD_OWN };

/* Has the held chooser decide every call that no loop matches exactly. */
int add_promoter(PyUFuncObject *ufunc);

/* See _C.pyi. */
PyObject *py_make_ufunc(PyObject *module, PyObject *args);
PyObject *py_explain_keywords(PyObject *module, PyObject *args);
PyObject *py_add_ufunc_loop(PyObject *module, PyObject *args);
PyObject *py_make_callback_ufunc(PyObject *module, PyObject *args);
PyObject *py_add_callback_loop(PyObject *module, PyObject *args);

#endif
