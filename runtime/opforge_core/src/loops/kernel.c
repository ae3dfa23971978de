/* The Kernel type. */
#include "loops/kernel.h"

#include <structmember.h>

bool loop_from_capsule(PyObject *capsule, of_loop *loop)
{
    *loop = NULL;
    return capsule == Py_None || (*loop = (of_loop)PyCapsule_GetPointer(capsule, OF_LOOP_CAPSULE));
}

static PyObject *kernel_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *function, *capsule, *dtypes, *eight = Py_None, *run = Py_None;
    PyObject *up = Py_None, *down = Py_None, *with_singles = Py_None;
    int inputs;
    if (!PyArg_ParseTuple(args, "OOO!i|OOOOO", &function, &capsule, &PyTuple_Type, &dtypes, &inputs,
                          &eight, &run, &up, &down, &with_singles))
        return NULL;
    Py_ssize_t count = PyTuple_GET_SIZE(dtypes);
    if (count > MAX_OPERANDS || inputs < 0 || inputs >= count)
        return PyErr_Format(PyExc_ValueError, "a kernel cannot have %d inputs among %zd operands",
                            inputs, count);
    Kernel *kernel = (Kernel *)type->tp_alloc(type, 0);
    if (!kernel)
        return NULL;
    kernel->inputs = inputs;
    kernel->outputs = (int)count - inputs;
    kernel->function = Py_NewRef(function);
    bool valid = true;
    for (int i = 0; i < count && valid; i++)
        valid = dtype_converter(PyTuple_GET_ITEM(dtypes, i), &kernel->dtypes[i]);
    if (!valid || !loop_from_capsule(capsule, &kernel->loop) ||
        !loop_from_capsule(eight, &kernel->loop_of_eight) || !loop_from_capsule(run, &kernel->loop_of_run) ||
        !loop_from_capsule(up, &kernel->loop_up) || !loop_from_capsule(down, &kernel->loop_down) ||
        !loop_from_capsule(with_singles, &kernel->loop_with_singles))
        Py_CLEAR(kernel);
    return (PyObject *)kernel;
}

static void kernel_dealloc(Kernel *kernel)
{
    Py_XDECREF(kernel->function);
    Py_TYPE(kernel)->tp_free(kernel);
}

static PyObject *kernel_call(Kernel *kernel, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    int count = kernel->inputs + kernel->outputs;
    bool valid = PyTuple_GET_SIZE(args) == count;
    for (int i = 0; i < count && valid; i++)
        valid = is_tensor(PyTuple_GET_ITEM(args, i));
    if (!valid)
        return PyErr_Format(PyExc_TypeError, "the kernel takes %d tensors", count);
    if (launch(kernel, (Tensor **)PySequence_Fast_ITEMS(args)) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *kernel_dtypes(Kernel *kernel, void *Py_UNUSED(closure))
{
    PyArray_Descr *descrs[MAX_OPERANDS];
    for (int i = 0; i < kernel->inputs + kernel->outputs; i++)
        descrs[i] = dtype_descr[kernel->dtypes[i]];
    return tuple_of(descrs, kernel->inputs + kernel->outputs);
}

static PyGetSetDef kernel_properties[] = {
    {.name = "dtypes", .get = (getter)kernel_dtypes},
    {0},
};

static PyMemberDef kernel_members[] = {
    {"function", T_OBJECT, offsetof(Kernel, function), READONLY, NULL},
    {"inputs", T_INT, offsetof(Kernel, inputs), READONLY, NULL},
    {0},
};

PyTypeObject KernelType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "opforge_core._C.Kernel",
    .tp_basicsize = sizeof(Kernel),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = kernel_new,
    .tp_dealloc = (destructor)kernel_dealloc,
    .tp_call = (ternaryfunc)kernel_call,
    .tp_getset = kernel_properties,
    .tp_members = kernel_members,
};
