/* Values kept for backward, and the check that they haven't been written since. */
#include "autograd/graph.h"

int save_value(Saved *saved, Tensor *tensor, Edge edge, int own_slot)
{
    if (!(saved->version = storage_watch(tensor->storage)))
        return -1;
    saved->writes = saved->version->writes;
    saved->edge = edge_copy(edge);
    saved->own_slot = own_slot;
    saved->state = SAVED_TENSOR;
    /* The call made a scalar, so nobody can write it or gain by packing it. */
    saved->value = tensor->from_scalar ? Py_NewRef(tensor) : (PyObject *)tensor_alias(tensor);
    return saved->value ? 0 : -1;
}

int pack_saved_values(Node *node)
{
    if (!node->saved_count || context_value(saved_hooks_var) == Py_None)
        return 0;
    Saved *end = node->saved + node->saved_count;
    for (Saved *saved = node->saved; saved < end; saved++) {
        PyObject *alias = saved->value;
        if (saved->state != SAVED_TENSOR || ((Tensor *)alias)->from_scalar)
            continue;
        PyObject *packed = call_back("pack_saved", "(O)", alias);
        if (!packed)
            return -1;
        for (Saved *same = end; same-- > saved;) {
            if (same->value == alias) {
                same->state = SAVED_PACKED;
                Py_SETREF(same->value, Py_NewRef(packed));
            }
        }
        Py_DECREF(packed);
    }
    return 0;
}

void save_again(Saved *saved, const Saved *other, Edge edge)
{
    *saved = *other;
    saved->edge = edge_copy(edge);
    saved->version->references++;
    Py_INCREF(saved->value);
}

int save_shape(Saved *saved, const Tensor *tensor)
{
    saved->state = SAVED_SHAPE;
    saved->value = (PyObject *)tensor_empty(tensor->ndim, tensor->shape, tensor->dtype, DEVICE_META);
    return saved->value ? 0 : -1;
}

static int check_saved(const Node *node, const Saved *saved)
{
    if (saved->state == SAVED_RELEASED)
        return discard(PyErr_Format(
            PyExc_RuntimeError,
            "%U: the values saved for its backward were freed by an earlier backward pass; to go "
            "through a graph a second time, pass retain_graph=True the first time", node->name));
    if (saved->version->writes != saved->writes)
        return discard(PyErr_Format(
            PyExc_RuntimeError,
            "%U: a value saved for its backward was modified afterwards by an in-place write "
            "(out=, an in-place operator, item assignment or .data) to its storage; write to a "
            "copy, or after backward", node->name));
    return 0;
}

Tensor *unpack_saved(Node *node, int index)
{
    Saved *saved = &node->saved[index];
    if (saved->state == SAVED_SHAPE)
        return (Tensor *)Py_NewRef(saved->value);
    if (check_saved(node, saved) < 0)
        return NULL;
    PyObject *value = Py_NewRef(saved->value);
    if (saved->state == SAVED_PACKED)
        Py_SETREF(value, call_back("unpack_saved", "(OO)", node->name, value));
    /* A Function's backward is the user's code, and must not get hold of our alias. */
    if (value && (!node->op || grad_enabled()))
        Py_SETREF(value, (PyObject *)tensor_alias((Tensor *)value));
    /* Again: a hook, or another thread, may have written or released it meanwhile. */
    if (value && check_saved(node, saved) < 0)
        Py_CLEAR(value);
    if (value && grad_enabled() && is_inexact(((Tensor *)value)->dtype))
        history_set_edge((Tensor *)value,
                         saved->own_slot < 0 ? saved->edge : (Edge){node, saved->own_slot});
    return (Tensor *)value;
}

void release_saved(Saved *saved)
{
    Saved old = *saved;
    *saved = (Saved){.state = SAVED_RELEASED};
    version_release(old.version);
    Py_XDECREF(old.value);
    Py_XDECREF(old.edge.node);
}
