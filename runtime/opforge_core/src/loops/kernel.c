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
    enum { LOOPS = 7 };
    PyObject *function, *dtypes, *capsules[LOOPS] = {NULL};
    int inputs;
    if (!PyArg_ParseTuple(args, "OOO!i|OOOOOO", &function, capsules, &PyTuple_Type, &dtypes, &inputs,
                          capsules + 1, capsules + 2, capsules + 3, capsules + 4, capsules + 5,
                          capsules + 6))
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
    of_loop *loops[LOOPS] = {&kernel->loop,    &kernel->loop_of_rows, &kernel->loop_of_neighbours,
                             &kernel->loop_up, &kernel->loop_down,    &kernel->loop_in_series,
                             &kernel->loop_with_singles};
    for (int i = 0; i < LOOPS && capsules[i] && valid; i++)
        valid = loop_from_capsule(capsules[i], loops[i]);
    if (!valid)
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
