#ifndef OPFORGE_UFUNC_H
#define OPFORGE_UFUNC_H

#include "loops/kernel.h"

#include <numpy/ufuncobject.h>

/* _C.make_ufunc; see _C.pyi. */
PyObject *py_make_ufunc(PyObject *module, PyObject *args);
PyObject *py_add_ufunc_loop(PyObject *module, PyObject *args);

#endif
