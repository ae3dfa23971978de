/* Graph nodes: making them, running one, and freeing long chains of them. */
#include "autograd/graph.h"

#include <structmember.h>

static uint64_t next_sequence;

static int describe_output(Slot *slot, const Tensor *output)
{
    slot->shape = slot->inline_shape;
    if (output->ndim > INLINE_DIMS && !(slot->shape = PyMem_New(Py_ssize_t, output->ndim)))
        return discard(PyErr_NoMemory());
    slot->ndim = output->ndim;
    slot->dtype = output->dtype;
    slot->device = device_of(output);
    for (int axis = 0; axis < output->ndim; axis++)
        slot->shape[axis] = output->shape[axis];
    return 0;
}

Node *node_new(PyObject *name, int edge_count, Tensor *const *outputs, int slot_count,
               int saved_count)
{
    size_t bytes = (size_t)edge_count * sizeof(Edge) + (size_t)slot_count * sizeof(Slot) +
                   (size_t)saved_count * sizeof(Saved);
    Node *node = (Node *)PyType_GenericAlloc(&NodeType, (Py_ssize_t)bytes);
    if (!node)
        return NULL;
    node->name = Py_NewRef(name);
    node->sequence = ++next_sequence;
    node->edges = (Edge *)node->arrays;
    node->slots = (Slot *)(node->edges + (node->edge_count = edge_count));
    node->saved = (Saved *)(node->slots + (node->slot_count = slot_count));
    node->saved_count = saved_count;
    int status = 0;
    for (int i = 0; i < slot_count && status == 0; i++)
        status = describe_output(&node->slots[i], outputs[i]);
    if (status == 0 && edge_count && context_value(anomaly_mode_var) == Py_True)
        status = (node->origin = call_back("capture_origin", "()")) ? 0 : -1;
    if (status < 0)
        Py_CLEAR(node);
    return node;
}

bool slot_fits(const Slot *slot, const Tensor *tensor)
{
    return slot->dtype == tensor->dtype && slot->device == device_of(tensor) &&
           has_shape(tensor, slot->ndim, slot->shape);
}

static int index_in(PyObject *tuple, PyObject *item)
{
    for (int i = 0; i < PyTuple_GET_SIZE(tuple); i++)
        if (PyTuple_GET_ITEM(tuple, i) == item)
            return i;
    return -1;
}

static int save_for_function(Node *node, int index, PyObject *saved, PyObject *outputs)
{
    Tensor *tensor = (Tensor *)PyTuple_GET_ITEM(saved, index);
    int own_slot = index_in(outputs, (PyObject *)tensor), first = index_in(saved, (PyObject *)tensor);
    if (tensor_refresh(tensor) < 0)
        return -1;
    Edge edge = own_slot < 0 ? tensor->edge : (Edge){0};
    if (first == index)
        return save_value(&node->saved[index], tensor, edge, own_slot);
    save_again(&node->saved[index], &node->saved[first], edge);
    return 0;
}

PyObject *record_function(PyObject *name, PyObject *backward, PyObject *inputs, PyObject *outputs,
                          PyObject *saved)
{
    Tensor **results = (Tensor **)PySequence_Fast_ITEMS(outputs);
    Node *node = node_new(name, (int)PyTuple_GET_SIZE(inputs), results,
                          (int)PyTuple_GET_SIZE(outputs), (int)PyTuple_GET_SIZE(saved));
    if (!node)
        return NULL;
    node->context = Py_NewRef(backward);
    int status = 0;
    for (int i = 0; i < node->edge_count && status == 0; i++) {
        Tensor *input = (Tensor *)PyTuple_GET_ITEM(inputs, i);
        status = tensor_refresh(input);
        node->edges[i] = edge_copy(input->edge);
    }
    for (int i = 0; i < node->saved_count && status == 0; i++)
        status = save_for_function(node, i, saved, outputs);
    if (status == 0)
        status = pack_saved_values(node);
    for (int i = 0; i < node->slot_count && status == 0; i++)
        if (is_inexact(results[i]->dtype))
            history_set_edge(results[i], (Edge){node, i});
    if (status < 0)
        Py_CLEAR(node);
    return (PyObject *)node;
}

static int differentiate_function(Node *node, Tensor **grads, const bool *needed, Tensor **results)
{
    PyObject *flags = PyTuple_New(node->edge_count);
    for (int i = 0; flags && i < node->edge_count; i++)
        PyTuple_SET_ITEM(flags, i, PyBool_FromLong(needed[i]));
    PyObject *answer = PyObject_CallFunction(node->context, "ONN", node,
                                             tuple_of(grads, node->slot_count), flags);
    if (!answer)
        return -1;
    bool valid = PyTuple_Check(answer) && PyTuple_GET_SIZE(answer) == node->edge_count;
    for (int i = 0; valid && i < node->edge_count; i++) {
        PyObject *grad = PyTuple_GET_ITEM(answer, i);
        if (needed[i] && grad != Py_None && (valid = is_tensor(grad)))
            results[i] = (Tensor *)Py_NewRef(grad);
    }
    Py_DECREF(answer);
    return valid ? 0
                 : discard(PyErr_Format(PyExc_TypeError,
                                        "the backward of %U must give a tensor or None for each "
                                        "of its %d tensor inputs", node->name, node->edge_count));
}

int node_differentiate(Node *node, Tensor **grads, const bool *needed, Tensor **results)
{
    return node->op ? differentiate_op(node, grads, needed, results)
                    : differentiate_function(node, grads, needed, results);
}

static int node_traverse(Node *node, visitproc visit, void *arg)
{
    for (int i = 0; i < node->edge_count; i++)
        Py_VISIT(node->edges[i].node);
    for (int i = 0; i < node->slot_count; i++)
        Py_VISIT(node->slots[i].hooks);
    for (int i = 0; i < node->saved_count; i++) {
        Py_VISIT(node->saved[i].edge.node);
        Py_VISIT(node->saved[i].value);
    }
    Py_VISIT(node->op);
    Py_VISIT(node->context);
    Py_VISIT(node->origin);
    return 0;
}

static void node_dealloc(Node *node)
{
    PyObject_GC_UnTrack(node);
    /* The trashcan defers nested frees, so a long chain doesn't overflow the stack. */
    Py_TRASHCAN_BEGIN(node, node_dealloc)
    for (int i = 0; i < node->saved_count; i++)
        release_saved(&node->saved[i]);
    for (int i = 0; i < node->slot_count; i++) {
        Py_XDECREF(node->slots[i].hooks);
        if (node->slots[i].shape != node->slots[i].inline_shape)
            PyMem_Free(node->slots[i].shape);
    }
    for (int i = 0; i < node->edge_count; i++)
        Py_XDECREF(node->edges[i].node);
    if (node->starts)
        PyMem_Free(node->starts);
    release_all((PyObject *[]){node->name, (PyObject *)node->op, node->context, node->origin}, 4);
    PyObject_GC_Del(node);
    Py_TRASHCAN_END
}

static PyObject *node_repr(Node *node) { return PyUnicode_FromFormat("<%U backward>", node->name); }

static PyObject *node_name(Node *node, PyObject *Py_UNUSED(ignored)) { return Py_NewRef(node->name); }

static PyObject *node_unpack(Node *node, PyObject *Py_UNUSED(ignored))
{
    PyObject *values = PyTuple_New(node->op ? 0 : node->saved_count);
    for (int i = 0; values && i < PyTuple_GET_SIZE(values); i++) {
        Tensor *value = unpack_saved(node, i);
        PyTuple_SET_ITEM(values, i, (PyObject *)value);
        if (!value)
            Py_CLEAR(values);
    }
    return values;
}

static PyObject *node_next_functions(Node *node, void *Py_UNUSED(closure))
{
    PyObject *edges = PyTuple_New(node->edge_count);
    for (int i = 0; edges && i < node->edge_count; i++) {
        Edge edge = node->edges[i];
        PyObject *pair = Py_BuildValue("Oi", edge.node ? (PyObject *)edge.node : Py_None, edge.slot);
        PyTuple_SET_ITEM(edges, i, pair);
        if (!pair)
            Py_CLEAR(edges);
    }
    return edges;
}

static PyMethodDef node_methods[] = {
    {"name", (PyCFunction)node_name, METH_NOARGS, "The name of the op that made this node."},
    {"_unpack_saved", (PyCFunction)node_unpack, METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef node_properties[] = {
    {.name = "next_functions", .get = (getter)node_next_functions,
     .doc = "For each tensor input, the node and the output of it that made the input."},
    {0},
};

static PyMemberDef node_members[] = {
    {"_origin", T_OBJECT, offsetof(Node, origin), READONLY, NULL},
    {0},
};

/* No tp_clear: a cycle can only close through a tensor or a Python object, and they have one. */
PyTypeObject NodeType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "opforge_core._C.Node",
    .tp_doc = "One step of an autograd graph, as `Tensor.grad_fn` gives it.",
    .tp_basicsize = sizeof(Node),
    .tp_itemsize = 1,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_dealloc = (destructor)node_dealloc,
    .tp_traverse = (traverseproc)node_traverse,
    .tp_repr = (reprfunc)node_repr,
    .tp_methods = node_methods,
    .tp_getset = node_properties,
    .tp_members = node_members,
};
