#include "loops/fma.h"

#include <math.h>
#include <numpy/ufuncobject.h>

#define ITEM(type, operand) (*(type *)(operands[operand] + i * steps[operand]))
#define DEFINE_LOOP(function, type)                                                            \
    static void loop_##function(char **operands, const npy_intp *count, const npy_intp *steps, \
                                void *Py_UNUSED(data))                                         \
    {                                                                                          \
        for (npy_intp i = 0; i < *count; i++)                                                  \
            ITEM(type, 3) = function(ITEM(type, 0), ITEM(type, 1), ITEM(type, 2));             \
    }

DEFINE_LOOP(fmaf, float)
DEFINE_LOOP(fma, double)

int add_fma(PyObject *module)
{
    static PyUFuncGenericFunction loops[] = {loop_fmaf, loop_fma};
    static void *data[] = {NULL, NULL};
    static char types[] = {
        NPY_FLOAT,  NPY_FLOAT,  NPY_FLOAT,  NPY_FLOAT,
        NPY_DOUBLE, NPY_DOUBLE, NPY_DOUBLE, NPY_DOUBLE,
    };
    PyObject *ufunc = PyUFunc_FromFuncAndData(loops, data, types, 2, 3, 1, PyUFunc_None, "fma",
                                              "x1 * x2 + x3, rounded once.", 0);
    int status = PyModule_AddObjectRef(module, "fma", ufunc);
    Py_XDECREF(ufunc);
    return status;
}
