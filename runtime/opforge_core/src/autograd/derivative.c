/* The node of a generated op: what the forward call saves, and how backward uses it. */
#include "autograd/graph.h"

enum { MAX_SOURCES = MAX_RESULTS + MAX_OPERANDS };

/* A bit for each saved value that the gradients of the operands that need one will read. Sets
   a bit of `tracked` for each such operand. */
static uint64_t needed_values(const Call *call, unsigned *tracked)
{
    uint64_t needed = 0;
    for (int i = 0; i < call->op->tensor_count; i++) {
        const Gradient *gradient = &call->signature->gradients[i];
        if (!call->operands[i]->edge.node || !gradient->targets)
            continue;
        *tracked |= 1u << i;
        for (int s = 0; s < gradient->source_count; s++)
            if (gradient->sources[s] >= call->op->result_count)
                needed |= UINT64_C(1) << (gradient->sources[s] - call->op->result_count);
    }
    return needed;
}

static int save_operand(const Call *call, Node *node, int index)
{
    Tensor *operand = call->operands[index];
    Edge edge = index < node->edge_count ? node->edges[index] : (Edge){0};
    for (int earlier = 0; earlier < index; earlier++) {
        if (call->operands[earlier] == operand && node->saved[earlier].value) {
            save_again(&node->saved[index], &node->saved[earlier], edge);
            return 0;
        }
    }
    /* The call itself is about to write `out`, as in log(h, out=h): keep the old values. */
    bool overwritten = false;
    for (int i = 0; i < call->out_count; i++)
        overwritten |= call->outs[i]->storage == operand->storage || may_overlap(call->outs[i], operand);
    Tensor *kept = overwritten ? tensor_copy(operand, operand->dtype) : (Tensor *)Py_NewRef(operand);
    int status = kept ? save_value(&node->saved[index], kept, edge, -1) : -1;
    Py_XDECREF(kept);
    return status;
}

static int save_source(const Call *call, Node *node, int index)
{
    int operands = call->op->operand_count, values = operands + call->op->result_count;
    if (index < operands)
        return save_operand(call, node, index);
    if (index < values)
        return save_value(&node->saved[index], call->results[index - operands], (Edge){0},
                          index - operands);
    int shown = index - values;
    return save_shape(&node->saved[index],
                      shown < operands ? call->operands[shown] : call->results[shown - operands]);
}

int record_call(Call *call)
{
    Op *op = call->op;
    unsigned tracked = 0; /* fixed now: making a node can run Python code */
    uint64_t needed = needed_values(call, &tracked);
    Node *node = node_new(op->name, op->tensor_count, call->results, op->result_count,
                          needed ? 64 - __builtin_clzll(needed) : 0);
    if (!node)
        return -1;
    node->op = (Op *)Py_NewRef(op);
    node->signature = call->signature;
    for (int i = 0; i < op->tensor_count; i++)
        if (tracked >> i & 1)
            node->edges[i] = edge_copy(call->operands[i]->edge);
    int status = 0;
    if (op->kind != KIND_ELEMENTWISE && !(node->context = tuple_of(call->settings, op->setting_count)))
        status = -1;
    for (int index = 0; index < node->saved_count && status == 0; index++)
        if (needed >> index & 1)
            status = save_source(call, node, index);
    if (status == 0)
        status = pack_saved_values(node);
    for (int i = 0; i < op->result_count && status == 0; i++)
        if (is_inexact(call->results[i]->dtype))
            history_set_edge(call->results[i], (Edge){node, i});
    Py_DECREF(node);
    return status;
}

/* One node's backward step. Sources are unpacked when first read, and only then. */
typedef struct {
    Node *node;
    Tensor *const *grads;
    Tensor *sources[MAX_SOURCES];
} Step;

/* What a formula gets for an unused result. It is made in the dtype that a cast would give it. */
static Tensor *absent_gradient(const Slot *slot)
{
    return (Tensor *)call_back("absent_gradient", "(NOO)", dims_tuple(slot->ndim, slot->shape),
                               dtype_descr[slot->dtype == DT_F16 ? DT_F32 : slot->dtype],
                               device_names[slot->device]);
}

typedef enum { NONE_PRESENT, SOME_PRESENT, ALL_PRESENT } Presence;

/* Of the results' gradients that `gradient` reads. */
static Presence presence(const Step *step, const Gradient *gradient)
{
    int read = 0, present = 0;
    for (; read < gradient->source_count && gradient->sources[read] < step->node->slot_count; read++)
        present += step->grads[gradient->sources[read]] != NULL;
    return present == read ? ALL_PRESENT : present ? SOME_PRESENT : NONE_PRESENT;
}

static Tensor *fetch_source(Step *step, int source)
{
    Node *node = step->node;
    int first_saved = node->slot_count, index = source - first_saved;
    if (index < 0)
        return step->grads[source] ? (Tensor *)Py_NewRef(step->grads[source])
                                   : absent_gradient(&node->slots[source]);
    const Saved *saved = &node->saved[index];
    for (int other = 0; saved->state == SAVED_PACKED && other < node->saved_count; other++)
        if (node->saved[other].value == saved->value && step->sources[first_saved + other] &&
            node->saved[other].edge.node == saved->edge.node)
            return (Tensor *)Py_NewRef(step->sources[first_saved + other]);
    return unpack_saved(node, index);
}

/* Fills `tensors` with borrowed references. */
static int read_sources(Step *step, const Gradient *gradient, Tensor **tensors)
{
    for (int i = 0; i < gradient->source_count; i++) {
        int source = gradient->sources[i];
        if (!step->sources[source] && !(step->sources[source] = fetch_source(step, source)))
            return -1;
        tensors[i] = step->sources[source];
    }
    return 0;
}

static int run_fused(Step *step, const Gradient *gradient, Tensor **results)
{
    const Slot *slot = &step->node->slots[0];
    Tensor *operands[MAX_OPERANDS];
    if (read_sources(step, gradient, operands) < 0)
        return -1;
    /* A saved value shows the layout that the forward call met; a gradient may be a broadcast. */
    const Tensor *model = NULL;
    for (int i = 0; i < gradient->source_count; i++)
        if (has_shape(operands[i], slot->ndim, slot->shape))
            model = operands[i];
    int next = gradient->source_count;
    for (int i = 0; i < step->node->edge_count; i++) {
        if (!(gradient->targets >> i & 1))
            continue;
        DType dtype = gradient->kernel->dtypes[next];
        operands[next++] = results[i] =
            model ? tensor_empty_like(model, dtype)
                  : tensor_empty(slot->ndim, slot->shape, dtype, slot->device);
        if (!results[i])
            return -1;
    }
    return launch(gradient->kernel, operands);
}

/* Operands were saved as they came. A formula sees them as the kernel did. */
static DType formula_dtype(const Step *step, const Gradient *gradient, int position)
{
    const Node *node = step->node;
    int source = gradient->sources[position], operand = source - node->slot_count;
    if (gradient->kernel)
        return gradient->kernel->dtypes[position];
    bool is_operand = operand >= 0 && operand < node->op->operand_count;
    DType dtype = is_operand ? node->signature->operands[operand] : step->sources[source]->dtype;
    return dtype == DT_F16 && node->op->kind != KIND_VIEW ? DT_F32 : dtype;
}

/* NULL with no error set if the gradient is absent. */
static Tensor *run_formula(Step *step, const Gradient *gradient, Edge target)
{
    Tensor *sources[MAX_OPERANDS];
    PyObject *arguments[MAX_OPERANDS + MAX_ARGUMENTS], *settings = step->node->context;
    if (read_sources(step, gradient, sources) < 0)
        return NULL;
    if (!gradient->formula)
        return (Tensor *)Py_NewRef(sources[0]);
    int cast = 0;
    while (cast < gradient->source_count &&
           (arguments[cast] = (PyObject *)cast_tensor(sources[cast],
                                                      formula_dtype(step, gradient, cast), false)))
        cast++;
    int count = cast;
    for (int i = 0; settings && i < PyTuple_GET_SIZE(settings); i++)
        arguments[count++] = PyTuple_GET_ITEM(settings, i);
    PyObject *result = cast == gradient->source_count
                           ? PyObject_Vectorcall(gradient->formula, arguments, (size_t)count, NULL)
                           : NULL;
    release_all(arguments, cast);
    if (!result || is_tensor(result))
        return (Tensor *)result;
    /* A formula that doesn't use grad can only be the number 0. */
    bool is_zero = scalar_dtype(result) != DT_NONE && PyObject_Not(result);
    if (!is_zero && result != Py_None)
        PyErr_Format(PyExc_TypeError, "the backward of %U gave %R, not a tensor", step->node->name,
                     result);
    Py_DECREF(result);
    return is_zero ? zero_gradient(&target.node->slots[target.slot]) : NULL;
}

int differentiate_op(Node *node, Tensor **grads, const bool *needed, Tensor **results)
{
    const Signature *signature = node->signature;
    Step step;
    step.node = node;
    step.grads = grads;
    int source_count = node->slot_count + node->saved_count, status = 0;
    for (int i = 0; i < source_count; i++)
        step.sources[i] = NULL;
    unsigned wanted = 0;
    for (int i = 0; i < node->edge_count; i++)
        wanted |= (unsigned)needed[i] << i;

    /* A fused kernel leaves no graph and drops no term, so higher orders and absent gradients go
       through the formula. */
    bool fuse = !grad_enabled();
    if (fuse && signature->joint.targets && !(signature->joint.targets & ~wanted) &&
        presence(&step, &signature->joint) == ALL_PRESENT) {
        status = run_fused(&step, &signature->joint, results);
        wanted &= ~signature->joint.targets;
    }
    for (int i = 0; i < node->edge_count && status == 0; i++) {
        const Gradient *gradient = &signature->gradients[i];
        Presence present = wanted >> i & 1 ? presence(&step, gradient) : NONE_PRESENT;
        if (present == NONE_PRESENT)
            continue;
        if (fuse && gradient->kernel && present == ALL_PRESENT)
            status = run_fused(&step, gradient, results);
        else if (!(results[i] = run_formula(&step, gradient, node->edges[i])) && PyErr_Occurred())
            status = -1;
    }
    release_all(step.sources, source_count);
    return status;
}
