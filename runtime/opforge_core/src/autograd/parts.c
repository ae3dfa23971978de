/* Steps whose gradient touches only a part of a tensor. Each by itself would make an array the size
   of the whole, so that a loop of them would be quadratic. See _autograd/parts.py. */
#include "autograd/graph.h"

static PyObject *adder_of_op(const Op *op)
{
    static PyObject *adders;
    if (!adders) {
        PyObject *module = PyImport_ImportModule("opforge_core._autograd.parts");
        PyObject *found = module ? PyObject_GetAttrString(module, "ADDERS") : NULL;
        Py_XDECREF(module);
        if (!found)
            return NULL;
        Py_XSETREF(adders, found);
    }
    return Py_XNewRef(PyDict_GetItemWithError(adders, (PyObject *)op));
}

/* A Python backward function says what it can do by the attributes of its own class. Gives 1, 0 or -1.
   PyObject_HasAttr would take a failed allocation for a no. */
static int has_ability(const Node *node, const char *name, PyObject **interned)
{
    if (node->op || !PyType_HasFeature(Py_TYPE(node->context), Py_TPFLAGS_HEAPTYPE))
        return 0;
    if (!*interned && !(*interned = PyUnicode_InternFromString(name)))
        return -1;
    return PyDict_Contains(Py_TYPE(node->context)->tp_dict, *interned);
}

/* NULL with no error set if the node has none. */
static PyObject *find_adder(const Node *node)
{
    static PyObject *name;
    if (node->op)
        return node->op->kind == KIND_VIEW || node->op->kind == KIND_EXTERNAL ? adder_of_op(node->op) : NULL;
    return has_ability(node, "add_part", &name) > 0 ? PyObject_GetAttr(node->context, name) : NULL;
}

/* The adder takes an op's other arguments too: those that are tensors, which it saved, then the rest. */
static PyObject *call_adder(PyObject *adder, Node *node, Tensor *total, Tensor *grad)
{
    PyObject *arguments[2 + MAX_ARGUMENTS] = {(PyObject *)total, (PyObject *)grad}, *answer = NULL;
    int tensors = node->op ? node->op->tensor_count : 1, count = 2;
    while (count <= tensors && (arguments[count] = (PyObject *)unpack_saved(node, count - 1)))
        count++;
    int unpacked = count - 2;
    for (int i = 0; node->op && i < node->op->setting_count; i++)
        arguments[count++] = PyTuple_GET_ITEM(node->context, i);
    if (unpacked == tensors - 1)
        answer = PyObject_Vectorcall(adder, arguments, (size_t)count, NULL);
    release_all(arguments + 2, unpacked);
    return answer;
}

int add_part(Node *node, Tensor *grad, Tensor **total)
{
    if (device_of(*total) >= DEVICE_META) /* only host memory can be told to be nobody else's */
        return 0;
    PyObject *adder = find_adder(node);
    if (!adder)
        return PyErr_Occurred() ? -1 : 0;
    PyObject *answer = (*total = own_gradient(*total)) ? call_adder(adder, node, *total, grad) : NULL;
    int is_added = answer == Py_True;
    Py_DECREF(adder);
    return discard(answer) < 0 ? -1 : is_added;
}

int overwrites_gradient(const Node *node)
{
    static PyObject *name;
    int overwrites = has_ability(node, "overwrites_gradient", &name);
    return overwrites > 0 ? !grad_enabled() : overwrites;
}
