/* Values kept for backward, and the check that they haven't been written since. */
#include "graph.h"

int save_value(Saved *saved, Tensor *tensor, Edge edge, int own_slot)
{
    /* Read before packing, so that a pack hook that writes the value is caught too. */
    if (!(saved->version = storage_watch(tensor->storage)))
        return -1;
    saved->writes = saved->version->writes;
    saved->edge = edge_copy(edge);
    saved->own_slot = own_slot;
    saved->state = SAVED_TENSOR;
    if (tensor->from_scalar) { /* the call made it, so nobody can write it or gain by packing it */
        saved->value = Py_NewRef(tensor);
        return 0;
    }
    if (!(saved->value = (PyObject *)tensor_alias(tensor)))
        return -1;
    if (context_value(saved_hooks_var) != Py_None) {
        saved->state = SAVED_PACKED;
        Py_SETREF(saved->value, call_back("pack_saved", "(O)", saved->value));
    }
    return saved->value ? 0 : -1;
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
