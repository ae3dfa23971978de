/* Tensor as Python sees it. Its methods are added by _tensor.py and by the built-in pack. */
#include "autograd/graph.h"

#include <structmember.h>

static PyObject *get_shape(Tensor *tensor, void *Py_UNUSED(closure))
{
    return dims_tuple(tensor->ndim, tensor->shape);
}

static PyObject *get_strides(Tensor *tensor, void *Py_UNUSED(closure))
{
    return dims_tuple(tensor->ndim, tensor->strides);
}

static PyObject *get_dtype(Tensor *tensor, void *Py_UNUSED(closure))
{
    return Py_NewRef(dtype_descr[tensor->dtype]);
}

static PyObject *get_device(Tensor *tensor, void *Py_UNUSED(closure))
{
    return Py_NewRef(device_names[device_of(tensor)]);
}

static PyObject *get_version(Tensor *tensor, void *Py_UNUSED(closure))
{
    Version *version = storage_watch(tensor->storage);
    PyObject *writes = version ? PyLong_FromUnsignedLongLong(version->writes) : NULL;
    version_release(version);
    return writes;
}

static PyObject *get_requires_grad(Tensor *tensor, void *Py_UNUSED(closure))
{
    return tensor_refresh(tensor) < 0 ? NULL : PyBool_FromLong(tensor->edge.node != NULL);
}

static int set_requires_grad(Tensor *tensor, PyObject *value, void *Py_UNUSED(closure))
{
    if (!value || !(PyBool_Check(value) || PyArray_IsScalar(value, Bool)))
        return discard(PyErr_Format(PyExc_TypeError, "requires_grad must be True or False"));
    return history_require_grad(tensor, PyObject_IsTrue(value));
}

static PyObject *get_grad_fn(Tensor *tensor, void *Py_UNUSED(closure))
{
    if (tensor_refresh(tensor) < 0)
        return NULL;
    Node *node = tensor->edge.node;
    return Py_NewRef(node && !node->is_leaf ? (PyObject *)node : Py_None);
}

static PyObject *get_grad(Tensor *tensor, void *Py_UNUSED(closure))
{
    return Py_NewRef(tensor->grad ? (PyObject *)tensor->grad : Py_None);
}

static int set_grad(Tensor *tensor, PyObject *value, void *Py_UNUSED(closure))
{
    if (value == Py_None)
        value = NULL;
    if (value && discard(call_back("check_assigned_grad", "(OO)", tensor, value)) < 0)
        return -1;
    Py_XSETREF(tensor->grad, (Tensor *)Py_XNewRef(value));
    return 0;
}

static PyObject *get_data(Tensor *tensor, void *Py_UNUSED(closure))
{
    return (PyObject *)tensor_alias(tensor);
}

static int set_data(Tensor *tensor, PyObject *value, void *Py_UNUSED(closure))
{
    if (!value || !is_tensor(value))
        return discard(PyErr_Format(PyExc_TypeError, ".data must be set to a Tensor, not %s",
                                    value ? Py_TYPE(value)->tp_name : "deleted"));
    return history_replace_data(tensor, (Tensor *)value);
}

static Slot *current_slot(Tensor *tensor, const char *action)
{
    if (tensor_refresh(tensor) < 0)
        return NULL;
    if (!tensor->edge.node)
        return (Slot *)PyErr_Format(PyExc_RuntimeError,
                                    "cannot %s on a tensor that does not require grad", action);
    return &tensor->edge.node->slots[tensor->edge.slot];
}

static PyObject *retain_grad(Tensor *tensor, PyObject *Py_UNUSED(ignored))
{
    Slot *slot = current_slot(tensor, "retain_grad");
    if (slot && !tensor->edge.node->is_leaf)
        slot->retainer = tensor;
    return slot ? Py_NewRef(Py_None) : NULL;
}

static PyObject *gradient_hooks(Tensor *tensor, PyObject *Py_UNUSED(ignored))
{
    PyObject *fresh = PyDict_New();
    Slot *slot = fresh ? current_slot(tensor, "register a hook") : NULL;
    if (slot && !slot->hooks)
        slot->hooks = Py_NewRef(fresh);
    Py_XDECREF(fresh);
    return slot ? Py_NewRef(slot->hooks) : NULL;
}

static int tensor_traverse(Tensor *tensor, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(tensor));
    Py_VISIT(tensor->edge.node);
    Py_VISIT(tensor->accumulator);
    Py_VISIT(tensor->family);
    Py_VISIT(tensor->grad);
    return 0;
}

static int tensor_clear(Tensor *tensor)
{
    history_clear(tensor);
    return 0;
}

static void tensor_dealloc(Tensor *tensor)
{
    PyTypeObject *type = Py_TYPE(tensor);
    PyObject_GC_UnTrack(tensor);
    if (tensor->edge.node || tensor->accumulator || tensor->family || tensor->grad)
        history_clear(tensor); /* first: a weak reference's callback could run a backward pass */
    if (tensor->weak_references)
        PyObject_ClearWeakRefs((PyObject *)tensor);
    tensor_free_dims(tensor);
    Py_DECREF(tensor->storage);
    PyObject_GC_Del(tensor);
    Py_DECREF(type);
}

/* Only for subclasses, such as nn.Parameter: a leaf on the memory of the argument. */
static PyObject *construct(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    Tensor *data;
    if (type == TensorType)
        return PyErr_Format(PyExc_TypeError, "make tensors with opforge.asarray(...), not Tensor(...)");
    return PyArg_ParseTuple(args, "O!", TensorType, &data) ? (PyObject *)tensor_alias_as(type, data)
                                                           : NULL;
}

static PyGetSetDef properties[] = {
    {"shape", (getter)get_shape, NULL, "The length of each axis.", NULL},
    {"strides", (getter)get_strides, NULL, "The step along each axis, in bytes.", NULL},
    {"dtype", (getter)get_dtype, NULL, "The NumPy dtype of the elements.", NULL},
    {"device", (getter)get_device, NULL, "The name of the device that holds the tensor.", NULL},
    {"requires_grad", (getter)get_requires_grad, (setter)set_requires_grad,
     "Whether ops on this tensor are recorded for backward.", NULL},
    {"grad", (getter)get_grad, (setter)set_grad,
     "The gradient that backward passes have added up, or None.", NULL},
    {"grad_fn", (getter)get_grad_fn, NULL, "The node that made this tensor; None for a leaf.", NULL},
    {"data", (getter)get_data, (setter)set_data,
     "The same memory without autograd state. Assigning points this tensor at other memory.", NULL},
    {"_version", (getter)get_version, NULL, NULL, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"ndim", T_INT, offsetof(Tensor, ndim), READONLY, "The number of axes."},
    {"size", T_PYSSIZET, offsetof(Tensor, size), READONLY, "The number of elements."},
    {"_storage", T_OBJECT, offsetof(Tensor, storage), READONLY, NULL},
    {"_offset", T_PYSSIZET, offsetof(Tensor, offset), READONLY, NULL},
    {"_contiguous", T_BOOL, offsetof(Tensor, contiguous), READONLY, NULL},
    {"_readonly", T_BOOL, offsetof(Tensor, readonly), 0, NULL},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(Tensor, weak_references), READONLY, NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"retain_grad", (PyCFunction)retain_grad, METH_NOARGS,
     "retain_grad($self, /)\n--\n\nHave backward fill `.grad` although this is not a leaf."},
    {"_gradient_hooks", (PyCFunction)gradient_hooks, METH_NOARGS, NULL},
    {0},
};

int tensor_type_init(void)
{
    PyType_Slot slots[] = {
        {Py_tp_doc, "An n-dimensional array on a device, with autograd. See `opforge.asarray`."},
        {Py_tp_new, construct},
        {Py_tp_dealloc, tensor_dealloc},
        {Py_tp_traverse, tensor_traverse},
        {Py_tp_clear, tensor_clear},
        {Py_tp_getset, properties},
        {Py_tp_members, members},
        {Py_tp_methods, methods},
        {0},
    };
    /* A heap type, so that ops can be set on it as methods and operators. */
    PyType_Spec spec = {
        .name = "opforge.Tensor",
        .basicsize = sizeof(Tensor),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_BASETYPE,
        .slots = slots,
    };
    return (TensorType = (PyTypeObject *)PyType_FromSpec(&spec)) ? 0 : -1;
}
