#ifndef OPFORGE_FMA_H
#define OPFORGE_FMA_H

#include "core.h"

/* Gives the module the C library's fma as a ufunc. NumPy has none, and Python kernels need one. */
int add_fma(PyObject *module);

#endif
