/* A tensor's place in the graph, and how views, writes and .data move it. */
#include "autograd/graph.h"

static Slot *slot_of(Edge edge) { return edge.node ? &edge.node->slots[edge.slot] : NULL; }

/* retain_grad follows the tensor to its newest value; a leaf's accumulator keeps it regardless. */
static void move_edge(Tensor *tensor, Edge edge)
{
    Edge old = tensor->edge;
    if (old.node && old.node != tensor->accumulator && slot_of(old)->retainer == tensor) {
        slot_of(old)->retainer = NULL;
        if (edge.node && !edge.node->is_leaf)
            slot_of(edge)->retainer = tensor;
    }
    tensor->edge = edge_copy(edge);
    Py_XDECREF(old.node);
}

void history_set_edge(Tensor *tensor, Edge edge)
{
    Family *family = tensor->family;
    Node *replaced = NULL;
    if (family && !tensor->is_view) {
        replaced = family->edge.node;
        family->edge = edge_copy(edge);
        family->generation++;
    }
    if (family)
        tensor->generation = family->generation;
    move_edge(tensor, edge);
    Py_XDECREF(replaced);
}

int history_catch_up(Tensor *tensor)
{
    Family *family = tensor->family;
    if (tensor->is_view && !tensor->untracked_view && family->edge.node)
        return discard(call_back("derive_view", "(NO)", history_base(tensor), tensor));
    tensor->generation = family->generation;
    move_edge(tensor, tensor->is_view ? (Edge){0} : family->edge);
    return 0;
}

static int found_family(Tensor *base)
{
    Family *family = (Family *)PyType_GenericAlloc(&FamilyType, 0);
    if (!family || !(family->layout = tensor_alias(base))) {
        Py_XDECREF(family);
        return -1;
    }
    if (base->family) { /* allocating may have let another thread get there first */
        Py_DECREF(family);
        return 0;
    }
    family->edge = edge_copy(base->edge);
    base->family = family;
    base->generation = 0;
    return 0;
}

int history_make_view(Tensor *view, Tensor *parent)
{
    if (!parent->family && found_family(parent) < 0)
        return -1;
    view->family = (Family *)Py_NewRef(parent->family);
    view->generation = parent->generation;
    view->is_view = true;
    view->untracked_view = parent->untracked_view || (parent->edge.node && !grad_enabled());
    return 0;
}

Tensor *history_base(Tensor *view)
{
    Family *family = view->family;
    Tensor *base = tensor_alias(family->layout);
    if (base) {
        base->family = (Family *)Py_NewRef(family);
        base->generation = family->generation;
        base->edge = edge_copy(family->edge);
    }
    return base;
}

static void leave_family(Tensor *tensor)
{
    tensor->is_view = tensor->untracked_view = false;
    Py_CLEAR(tensor->family);
}

void history_free_sole_view(Tensor *view)
{
    const Family *family = view->family;
    if (family && Py_REFCNT(family) == 1 && !family->edge.node && !view->edge.node)
        leave_family(view);
}

int history_check_write(PyObject *op_name, Tensor *target, bool value_needs_grad)
{
    Node *root = history_root(target).node;
    if ((!root && !value_needs_grad) || !is_inexact(target->dtype) || !grad_enabled())
        return 0;
    int base_overlaps = target->is_view ? overlaps_itself(target->family->layout) : 0;
    const char *problem = NULL;
    if (root && root->is_leaf)
        problem = target->is_view ? "a view of a leaf that requires grad" : "a leaf that requires grad";
    else if (target->untracked_view)
        problem = "a view that was taken under no_grad of a tensor that requires grad";
    else if (base_overlaps > 0)
        problem = "a view of a tensor that overlaps itself";
    if (!problem)
        return base_overlaps;
    return discard(PyErr_Format(PyExc_RuntimeError,
                                "%U: cannot write into %s while gradients are recorded; write to "
                                "a copy, or under opforge.no_grad()", op_name, problem));
}

int history_record_write(Tensor *target, Tensor *value)
{
    if (!is_inexact(target->dtype))
        return 0;
    if (target->is_view)
        return discard(call_back("record_view_write", "(NOO)", history_base(target), target, value));
    /* Nothing of the old value is left, so neither is its history. A result that only the call
       holds can hand over its own edge. */
    Edge edge = value->edge;
    if (edge.node && (Py_REFCNT(value) > 1 || !slot_fits(slot_of(edge), target)))
        return discard(call_back("record_copy", "(OO)", target, value));
    history_set_edge(target, edge);
    return 0;
}

static int make_accumulator(Tensor *leaf)
{
    PyObject *name = PyUnicode_InternFromString("accumulate_grad");
    Node *node = name ? node_new(name, 0, &leaf, 1, 0) : NULL;
    Py_XDECREF(name);
    if (!node)
        return -1;
    node->is_leaf = true;
    node->sequence = UINT64_MAX; /* runs as soon as it is ready */
    node->slots[0].retainer = leaf;
    Node *old = leaf->accumulator;
    leaf->accumulator = node;
    if (old) {
        old->outdated = true;
        old->slots[0].retainer = NULL;
        node->slots[0].hooks = Py_XNewRef(old->slots[0].hooks);
        Py_DECREF(old);
    }
    return 0;
}

int history_require_grad(Tensor *tensor, bool required)
{
    if (tensor_refresh(tensor) < 0)
        return -1;
    if (required == (tensor->edge.node != NULL))
        return 0;
    if (!required && !tensor->edge.node->is_leaf)
        return discard(PyErr_Format(PyExc_RuntimeError, "only a leaf can stop requiring grad; "
                                                        "use detach() on a computed tensor"));
    if (!required) {
        history_set_edge(tensor, (Edge){0});
        return 0;
    }
    if (!is_inexact(tensor->dtype))
        return discard(PyErr_Format(PyExc_TypeError,
                                    "only floating-point and complex tensors can require grad, "
                                    "not %S", dtype_descr[tensor->dtype]));
    if ((!tensor->accumulator || !slot_fits(tensor->accumulator->slots, tensor)) &&
        make_accumulator(tensor) < 0)
        return -1;
    if (tensor->is_view)
        leave_family(tensor); /* a leaf's gradient stops at the leaf */
    history_set_edge(tensor, (Edge){tensor->accumulator, 0});
    return 0;
}

int history_replace_data(Tensor *tensor, Tensor *source)
{
    if (tensor_refresh(tensor) < 0)
        return -1;
    if (tensor->storage == source->storage && same_elements(tensor, source))
        return 0; /* as after `p.data -= step` */
    Node *node = tensor->edge.node;
    bool fits = same_description(tensor, source);
    if (node && !is_inexact(source->dtype))
        return discard(PyErr_Format(PyExc_TypeError,
                                    "a tensor that requires grad cannot take .data of dtype %S",
                                    dtype_descr[source->dtype]));
    if (node && !node->is_leaf && !fits)
        return discard(PyErr_Format(PyExc_RuntimeError,
                                    "the .data of a computed tensor must keep the shape, dtype and "
                                    "device that its grad_fn expects; detach() it first"));
    if (tensor_rebind(tensor, source) < 0)
        return -1;
    leave_family(tensor);
    if (fits)
        return 0;
    Py_CLEAR(tensor->grad);
    if (!node)
        return 0;
    history_set_edge(tensor, (Edge){0});
    return history_require_grad(tensor, true);
}

void history_clear(Tensor *tensor)
{
    if (tensor->accumulator)
        tensor->accumulator->slots[0].retainer = NULL;
    move_edge(tensor, (Edge){0});
    Py_CLEAR(tensor->accumulator);
    leave_family(tensor);
    /* A gradient may have a .grad too. Taking that out first frees a chain without recursion. */
    Tensor *grad = tensor->grad;
    tensor->grad = NULL;
    while (grad) {
        Tensor *next = Py_REFCNT(grad) == 1 ? grad->grad : NULL;
        if (next)
            grad->grad = NULL;
        Py_SETREF(grad, next);
    }
}

static int family_traverse(Family *family, visitproc visit, void *arg)
{
    Py_VISIT(family->edge.node);
    Py_VISIT(family->layout);
    return 0;
}

static void family_dealloc(Family *family)
{
    PyObject_GC_UnTrack(family);
    Py_XDECREF(family->edge.node);
    Py_XDECREF(family->layout);
    PyObject_GC_Del(family);
}

PyTypeObject FamilyType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "opforge_core._C.Family",
    .tp_basicsize = sizeof(Family),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_dealloc = (destructor)family_dealloc,
    .tp_traverse = (traverseproc)family_traverse,
};
