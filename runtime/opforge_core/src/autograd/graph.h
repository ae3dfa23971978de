/* The autograd graph.

   Tensors own nodes and nodes own earlier nodes, but no node owns a tensor that has history: a
   saved value is a detached alias, and a slot only borrows the tensor whose .grad it fills. So the
   graph has no reference cycles of its own, and is freed as soon as its last tensor is. */
#ifndef OPFORGE_GRAPH_H
#define OPFORGE_GRAPH_H

#include "dispatch/op.h"

/* One output of a node: what its gradient must look like, and who wants to see it. */
typedef struct {
    int ndim;
    DType dtype;
    Device device;
    Py_ssize_t *shape;
    Py_ssize_t inline_shape[INLINE_DIMS];
    PyObject *hooks;  /* a dict of callables, or NULL */
    Tensor *retainer; /* borrowed; it clears this when it leaves the slot */
} Slot;

typedef enum { SAVED_NOTHING, SAVED_TENSOR, SAVED_PACKED, SAVED_SHAPE, SAVED_RELEASED } SavedState;

typedef struct {
    SavedState state;
    int own_slot; /* the node's output that this is, or -1: an edge to itself would be a cycle */
    Edge edge;
    PyObject *value;
    Version *version;
    uint64_t writes;
} Saved;

struct Node {
    PyObject_VAR_HEAD
    PyObject *name;
    uint64_t sequence;
    bool is_leaf;
    bool outdated; /* its leaf now has another shape, dtype or device */
    int edge_count, slot_count, saved_count;
    Edge *edges;
    Slot *slots;
    Saved *saved;
    Op *op; /* with `signature`, for a generated op */
    const Signature *signature;
    int *starts;       /* if the op's number of tensors varies; see derivative.c */
    PyObject *context; /* that op's settings; otherwise the Python backward function */
    PyObject *origin;  /* the forward stack, under detect_anomaly */
    void *arrays[];
};

/* A base and its views. A write through any of them gives the base a new edge here, and the
   others catch up when they are next used. */
struct Family {
    PyObject_HEAD
    Edge edge;
    uint64_t generation;
    Tensor *layout; /* a detached alias of the base */
};

extern PyTypeObject NodeType, FamilyType;

/* node.c. A new node has empty edges and saved values, and a slot that fits each output. */
Node *node_new(PyObject *name, int edge_count, Tensor *const *outputs, int slot_count,
               int saved_count);
bool slot_fits(const Slot *slot, const Tensor *tensor);
static inline Tensor *zero_gradient(const Slot *slot)
{
    return tensor_zeros(slot->ndim, slot->shape, slot->dtype, slot->device);
}
/* A needed result that a generated op leaves NULL is absent. */
int node_differentiate(Node *node, Tensor **grads, const bool *needed, Tensor **results);
/* Adds a node with a Python `backward(node, grads, needed)`, and gives its outputs their edges. */
PyObject *record_function(PyObject *name, PyObject *backward, PyObject *inputs, PyObject *outputs,
                          PyObject *saved);

static inline Edge edge_copy(Edge edge)
{
    Py_XINCREF(edge.node);
    return edge;
}

/* saved.c */
int save_value(Saved *saved, Tensor *tensor, Edge edge, int own_slot);
/* The value that `other` holds, which is then packed only once. */
void save_again(Saved *saved, const Saved *other, Edge edge);
int save_shape(Saved *saved, const Tensor *tensor);
/* Once all are saved, so that a hook can't change a later one unnoticed. */
int pack_saved_values(Node *node);
/* With its history if grad mode is on. */
Tensor *unpack_saved(Node *node, int index);
void release_saved(Saved *saved);

/* history.c */
int history_catch_up(Tensor *tensor);
static inline int tensor_refresh(Tensor *tensor)
{
    bool current = !tensor->family || tensor->generation == tensor->family->generation;
    return current ? 0 : history_catch_up(tensor);
}

static inline Edge history_root(const Tensor *tensor)
{
    return tensor->family ? tensor->family->edge : tensor->edge;
}

void history_set_edge(Tensor *tensor, Edge edge);
int history_make_view(Tensor *view, Tensor *parent);
/* A stand-in for the base of a view: an edge given to it is given to the family. */
Tensor *history_base(Tensor *view);
/* A view that has outlived its base, and has no history, becomes a tensor of its own. */
void history_free_sole_view(Tensor *view);
int history_check_write(PyObject *op_name, Tensor *target, bool value_needs_grad);
int history_record_write(Tensor *target, Tensor *value);
int history_require_grad(Tensor *tensor, bool required);
int history_replace_data(Tensor *tensor, Tensor *source);
void history_clear(Tensor *tensor);

/* gradients.c. The first four take over the reference to `grad`, and return a new one. */
Tensor *conform_gradient(Tensor *grad, const Slot *slot, PyObject *producer);
/* The sum is in the memory of one of the two, if nobody else can see that. */
Tensor *add_gradient(Tensor *total, Tensor *grad);
/* `grad` if nobody else can see its memory; otherwise a copy. */
Tensor *own_gradient(Tensor *grad);
/* The same; but a first .grad lies in memory as its tensor does, which an optimiser reads beside it. */
Tensor *own_gradient_for(Tensor *grad, const Tensor *tensor);
int refuse_outdated_leaf(void);
/* Adds to each .grad, if all fit. Both arrays have `step` between items; a gradient may be None. */
int accumulate_grads(PyObject *const *tensors, PyObject *const *grads, Py_ssize_t count, int step);
/* Differentiable where grad mode is on. Borrows `tensor`. */
Tensor *cast_tensor(Tensor *tensor, DType dtype, bool copy);

/* parts.c */
/* Adds the gradient of the node's first input into `*total`, in place. Gives 1; or 0 if the node must
   make its gradient as usual; or -1 on error, after which `*total` may be NULL. */
int add_part(Node *node, Tensor *grad, Tensor **total);
/* Whether its backward must be given a gradient that nobody else can see; or -1 on error. */
int overwrites_gradient(const Node *node);

/* engine.c. With `inputs`, returns their gradients; with None, fills .grad. */
PyObject *run_backward(PyObject *outputs, PyObject *grads, PyObject *inputs, bool retain_graph);

#endif
