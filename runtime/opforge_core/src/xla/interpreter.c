/* JAX doesn't wait for its programs when Python exits. A thread that asks for the GIL then is ended
   or parked in the middle of XLA's code, so the exit waits for those inside, and bars the rest. */
#include "xla/xla.h"

#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

static atomic_int inside;
static atomic_bool is_exiting;
static pid_t process; /* a forked child has the count, but not the threads */

bool enter_python(PyGILState_STATE *state)
{
    inside++;
    if (is_exiting) {
        inside--;
        return false;
    }
    *state = PyGILState_Ensure();
    return true;
}

void leave_python(PyGILState_STATE state)
{
    PyGILState_Release(state);
    inside--;
}

static void bar_threads(PyObject *Py_UNUSED(capsule))
{
    is_exiting = true;
    PyThreadState *thread = PyEval_SaveThread();
    while (inside && getpid() == process)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    PyEval_RestoreThread(thread);
}

/* atexit drops its arguments after the last of its functions, any of which may still call an op. */
int watch_for_exit(void)
{
    if (process)
        return 0;
    PyObject *atexit = PyImport_ImportModule("atexit");
    PyObject *capsule = atexit ? PyCapsule_New(&inside, NULL, NULL) : NULL;
    int status = capsule ? discard(PyObject_CallMethod(atexit, "register", "OO", &PyBool_Type, capsule)) : -1;
    if (status == 0) {
        process = getpid();
        PyCapsule_SetDestructor(capsule, bar_threads);
    }
    Py_XDECREF(capsule);
    Py_XDECREF(atexit);
    return status;
}
