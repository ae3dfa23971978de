/* From the counts that repeat is given to the indices that it takes. See _C.pyi. */
#ifndef OPFORGE_REPEATS_H
#define OPFORGE_REPEATS_H

#include "core.h"

PyObject *py_total_count(PyObject *module, PyObject *counts);
PyObject *py_repeated_indices(PyObject *module, PyObject *counts);

#endif
