/* A context variable whose value, set for a block, doesn't outlast that block in other threads.

   A thread may start with a copy of its creator's context, as in free-threaded Python 3.14. With a
   plain variable, a pool's thread that started under no_grad would stay under it for good. */
#include "core.h"

#include <structmember.h>

/* The variable holds None, or a list that _modes.py makes. */
enum { VALUE, OUTER, THREAD, HAS_ENDED, SETTING_SIZE };

typedef struct {
    PyObject_HEAD
    PyObject *variable, *fallback;
} Switch;

PyObject *context_value(PyObject *self)
{
    PyObject *setting = NULL;
    PyContextVar_Get(((Switch *)self)->variable, NULL, &setting); /* fails only on a non-variable */
    Py_DECREF(setting);
    for (; PyList_Check(setting) && PyList_GET_SIZE(setting) == SETTING_SIZE;
         setting = PyList_GET_ITEM(setting, OUTER))
        if (PyList_GET_ITEM(setting, HAS_ENDED) != Py_True ||
            PyLong_AsUnsignedLong(PyList_GET_ITEM(setting, THREAD)) == PyThread_get_thread_ident())
            return PyList_GET_ITEM(setting, VALUE);
    return ((Switch *)self)->fallback;
}

static PyObject *switch_get(PyObject *self, PyObject *Py_UNUSED(arguments))
{
    return Py_NewRef(context_value(self));
}

static PyObject *switch_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    const char *name;
    PyObject *fallback;
    if (!PyArg_ParseTuple(args, "sO", &name, &fallback))
        return NULL;
    Switch *self = (Switch *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->fallback = Py_NewRef(fallback);
    if (!(self->variable = PyContextVar_New(name, Py_None)))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void switch_dealloc(Switch *self)
{
    Py_XDECREF(self->variable);
    Py_DECREF(self->fallback);
    Py_TYPE(self)->tp_free(self);
}

static PyMethodDef switch_methods[] = {{"get", switch_get, METH_NOARGS, NULL}, {0}};

static PyMemberDef switch_members[] = {
    {"variable", T_OBJECT, offsetof(Switch, variable), READONLY, NULL},
    {0},
};

PyTypeObject SwitchType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "opforge_core._C.Switch",
    .tp_basicsize = sizeof(Switch),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = switch_new,
    .tp_dealloc = (destructor)switch_dealloc,
    .tp_methods = switch_methods,
    .tp_members = switch_members,
};
