#include "routines/routines.h"

PyMethodDef routines_functions[] = {
    {"sort", py_sort, METH_VARARGS, "sort(x, axis, descending, stable)"},
    {"argsort", py_argsort, METH_VARARGS, "argsort(x, axis, descending), which is stable"},
    {"topk", py_topk, METH_VARARGS, "topk(x, k, axis, largest, sorted) -> values, indices"},
    {"middles", py_middles, METH_VARARGS, "middles(x) -> low, high"},
    {"searchsorted", py_searchsorted, METH_VARARGS, "searchsorted(ascending, x, after_equals)"},
    {"nonzero", py_nonzero, METH_O, "nonzero(mask) -> indices for each axis"},
    {"small_product", (PyCFunction)(void (*)(void))py_small_product, METH_FASTCALL,
     "small_product(x1, x2) -> x1 @ x2, or None if that is better left to NumPy"},
    {"small_factors", py_small_factors, METH_VARARGS,
     "small_factors(task, x, right=...) -> the task's results, or None if it is left to LAPACK"},
    {0},
};
