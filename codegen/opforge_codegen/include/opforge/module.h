/* A pack's extension module: it hands the runtime the loops of one op for one instruction set. */
#ifndef OPFORGE_MODULE_H
#define OPFORGE_MODULE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <string.h>

#include "abi.h"

/* The build defines this as X(baseline, op) X(avx2, op) ..., for those that it compiles. */
#ifndef OF_EACH_TARGET
#error "define OF_EACH_TARGET(X, op), as the pack's meson.build does"
#endif

typedef struct {
    const char *op, *target;
    const of_op_loops *loops;
} of_entry;

/* The op's name comes with a suffix, so that it is never a macro's. */
#define OF_DECLARE_FOR(target, op) extern const of_op_loops of_loops_##target##_##op;
#define OF_DECLARE(op) OF_EACH_TARGET(OF_DECLARE_FOR, op)
#define OF_ENTRY_FOR(target, op) {#op, #target, &of_loops_##target##_##op},
#define OF_ENTRIES(op) OF_EACH_TARGET(OF_ENTRY_FOR, op)

static PyObject *of_describe(const of_op_loops *table)
{
    PyObject *capsules = PyDict_New();
    for (const of_named_loop *entry = table->loops; capsules && entry->name; entry++) {
        PyObject *capsule = PyCapsule_New((void *)entry->loop, OF_LOOP_CAPSULE, NULL);
        if (!capsule || PyDict_SetItemString(capsules, entry->name, capsule) < 0)
            Py_CLEAR(capsules);
        Py_XDECREF(capsule);
    }
    return Py_BuildValue("(sN)", table->digest, capsules);
}

static PyObject *of_find(const of_entry *entries, PyObject *args)
{
    const char *op, *target;
    if (!PyArg_ParseTuple(args, "ss", &op, &target))
        return NULL;
    for (; entries->op; entries++)
        if (strcmp(entries->op, op) == 0 && strcmp(entries->target, target) == 0)
            return of_describe(entries->loops);
    Py_RETURN_NONE;
}

#define OF_NAME_OF(target, op) #target " "

static int of_list_instruction_sets(PyObject *module)
{
    return PyModule_AddStringConstant(module, "instruction_sets", OF_EACH_TARGET(OF_NAME_OF, ));
}

#define OF_MODULE(name, entries)                                                           \
    static PyObject *find(PyObject *Py_UNUSED(module), PyObject *args)                     \
    {                                                                                      \
        return of_find(entries, args);                                                     \
    }                                                                                      \
    static PyMethodDef methods[] = {{"find", find, METH_VARARGS, NULL}, {0}};              \
    static PyModuleDef_Slot slots[] = {{Py_mod_exec, of_list_instruction_sets}, {0}};      \
    static PyModuleDef module = {.m_base = PyModuleDef_HEAD_INIT, .m_name = name,          \
                                 .m_methods = methods, .m_slots = slots};                  \
    PyMODINIT_FUNC PyInit__kernels(void) { return PyModuleDef_Init(&module); }

#endif
