/* A hash table of routines. Writers hold the GIL, and readers take no lock. */
#include "xla/xla.h"

#include <stdatomic.h>

enum { BUCKETS = 1 << 12, HASHED_BYTES = 8 };

static _Atomic(Routine *) buckets[BUCKETS];
static PyObject *planner;

/* A text starts with a digest of the rest. */
static size_t bucket_of(FfiText text)
{
    size_t hash = 0;
    for (size_t i = 0; i < Py_MIN(text.length, (size_t)HASHED_BYTES); i++)
        hash = 31 * hash + (unsigned char)text.start[i];
    return hash % BUCKETS;
}

const Routine *find_routine(FfiText text)
{
    const Routine *routine = buckets[bucket_of(text)];
    while (routine && (routine->length != text.length || memcmp(routine->text, text.start, text.length)))
        routine = routine->next;
    return routine;
}

static bool read_plan(Routine *routine)
{
    PyObject *kernel, *boxed;
    if (!PyArg_ParseTuple(routine->plan, "OOO!", &routine->function, &kernel, &PyTuple_Type, &boxed))
        return false;
    bool has_loop = Py_IS_TYPE(kernel, &KernelType) && ((Kernel *)kernel)->loop;
    if (!has_loop || PyTuple_GET_SIZE(boxed) != ((Kernel *)kernel)->inputs)
        return true;
    routine->kernel = (Kernel *)kernel;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        PyObject *dtype = i < routine->kernel->inputs ? PyTuple_GET_ITEM(boxed, i) : Py_None;
        routine->boxed[i] = DT_NONE;
        if (dtype != Py_None && !dtype_converter(dtype, &routine->boxed[i]))
            return false;
    }
    return true;
}

const Routine *add_routine(FfiText text)
{
    Routine *routine = calloc(1, sizeof *routine + text.length);
    if (!routine)
        return (Routine *)PyErr_NoMemory();
    routine->plan = PyObject_CallFunction(planner, "s#", text.start, (Py_ssize_t)text.length);
    if (!routine->plan || !read_plan(routine)) {
        Py_XDECREF(routine->plan);
        free(routine);
        return NULL;
    }
    memcpy(routine->text, text.start, routine->length = text.length);
    routine->next = buckets[bucket_of(text)];
    buckets[bucket_of(text)] = routine;
    return routine;
}

void set_planner(PyObject *function)
{
    Py_XSETREF(planner, Py_NewRef(function));
    for (size_t i = 0; i < BUCKETS; i++)
        buckets[i] = NULL;
}
