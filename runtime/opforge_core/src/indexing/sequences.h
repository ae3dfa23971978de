/* Arrays of numbers in order, for arange and repeat. See _C.pyi. */
#ifndef OPFORGE_SEQUENCES_H
#define OPFORGE_SEQUENCES_H

#include "core.h"

PyObject *py_total_count(PyObject *module, PyObject *counts);
PyObject *py_repeated_indices(PyObject *module, PyObject *counts);
PyObject *py_progression(PyObject *module, PyObject *args);

#endif
