/* The one custom call by which XLA's programs run every op. Its Python half is _faces/jax/. */
#ifndef OPFORGE_XLA_H
#define OPFORGE_XLA_H

#include "loops/kernel.h"
#include "xla/ffi.h"

/* What the text in a call stands for. It is never freed, since a program may still be running it. */
typedef struct Routine {
    struct Routine *next;
    PyObject *plan;     /* owns the next two */
    PyObject *function; /* takes the buffers as arrays */
    Kernel *kernel;     /* if not NULL, it runs instead, without the GIL */
    DType boxed[MAX_OPERANDS]; /* the kernel's: unless DT_NONE, a further axis has each element's bytes */
    size_t length;
    char text[];
} Routine;

/* routines.c. Needs no GIL. NULL if Python hasn't planned it yet. */
const Routine *find_routine(FfiText text);
/* Has Python plan it. NULL with an exception. */
const Routine *add_routine(FfiText text);
/* Later calls are planned anew, by this function. */
void set_planner(PyObject *function);

/* interpreter.c: taking the GIL on one of XLA's threads. False once Python is exiting. */
bool enter_python(PyGILState_STATE *state);
void leave_python(PyGILState_STATE state);
int watch_for_exit(void);

/* handler.c */
PyObject *py_xla_handler(PyObject *module, PyObject *planner);

#endif
