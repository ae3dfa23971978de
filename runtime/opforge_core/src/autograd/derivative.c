/* The node of a generated op: what the forward call saves, and how backward uses it. */
#include "autograd/graph.h"

enum { MAX_SOURCES = MAX_RESULTS + MAX_OPERANDS };

/* A formula's sources count a list as one value, but a node has an edge and a saved value for each
   tensor. Where the two differ, `starts` has the place of each value's first tensor: for the
   operands, the results, and then both again for their shapes. */
static int start_of(const int *starts, int value) { return starts ? starts[value] : value; }

static int value_count(const Op *op) { return op->operand_count + op->result_count; }

static int *find_starts(const Call *call)
{
    int operands = call->op->operand_count, values = value_count(call->op);
    int *starts = PyMem_New(int, 2 * values + 1);
    if (!starts)
        return (int *)PyErr_NoMemory();
    for (int value = 0; value <= values; value++)
        starts[value] = value < operands ? call->starts[value]
                                         : call->operand_count + value - operands;
    for (int value = 1; value <= values; value++)
        starts[values + value] = starts[values] + starts[value];
    return starts;
}

/* A bit for each value that the gradients of the arguments that need one will read. Sets a bit of
   `tracked` for each such argument. */
static uint64_t needed_values(const Call *call, unsigned *tracked)
{
    uint64_t needed = 0;
    for (int i = 0; i < call->tensor_count; i++) {
        int argument = call->given[i].parameter->index;
        const Gradient *gradient = &call->signature->gradients[argument];
        if (!call->operands[i]->edge.node || !gradient->targets)
            continue;
        *tracked |= 1u << argument;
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
    int operands = call->operand_count, values = operands + call->op->result_count;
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
    int *starts = NULL, values = needed ? 64 - __builtin_clzll(needed) : 0;
    if (op->count_varies && !(starts = find_starts(call)))
        return -1;
    Node *node = node_new(op->name, call->tensor_count, call->results, op->result_count,
                          start_of(starts, values));
    if (!node) {
        PyMem_Free(starts);
        return -1;
    }
    node->starts = starts;
    node->op = (Op *)Py_NewRef(op);
    node->signature = call->signature;
    for (int i = 0; i < call->tensor_count; i++)
        if (tracked >> call->given[i].parameter->index & 1)
            node->edges[i] = edge_copy(call->operands[i]->edge);
    int status = 0;
    if (op->kind != KIND_ELEMENTWISE && !(node->context = tuple_of(call->settings, op->setting_count)))
        status = -1;
    for (; needed; needed &= needed - 1) {
        int value = __builtin_ctzll(needed);
        for (int i = start_of(starts, value); i < start_of(starts, value + 1) && status == 0; i++)
            status = save_source(call, node, i);
    }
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
    PyObject *sources[MAX_SOURCES]; /* tensors; for a list, a TensorList; None if left out */
} Step;

/* What a formula gets for an unused result. It is made in the dtype that a cast would give it. */
static Tensor *absent_gradient(const Slot *slot)
{
    return (Tensor *)call_back("absent_gradient", "(NOO)", dims_tuple(slot->ndim, slot->shape),
                               dtype_descr[working_dtype(slot->dtype)], device_names[slot->device]);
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

/* Already as the formula is to see them, since it runs once for each of the tensors. */
static PyObject *fetch_list(Node *node, int value)
{
    int first = node->starts[value], count = node->starts[value + 1] - first;
    PyObject *items = PyTuple_New(count);
    for (int i = 0; items && i < count; i++) {
        Tensor *item = unpack_saved(node, first + i);
        if (item && value < node->op->operand_count)
            Py_SETREF(item, cast_tensor(item, working_dtype(node->signature->operands[value]), false));
        PyTuple_SET_ITEM(items, i, (PyObject *)item);
        if (!item)
            Py_CLEAR(items);
    }
    return items ? call_back("TensorList", "(N)", items) : NULL;
}

static PyObject *fetch_varying(Node *node, int value)
{
    int shown = value % value_count(node->op);
    if (shown < node->op->operand_count && is_list(node->op->operands[shown]))
        return fetch_list(node, value);
    if (node->starts[value] == node->starts[value + 1])
        Py_RETURN_NONE;
    return (PyObject *)unpack_saved(node, node->starts[value]);
}

static PyObject *fetch_source(Step *step, int source)
{
    Node *node = step->node;
    int first_saved = node->slot_count, index = source - first_saved;
    if (index < 0)
        return step->grads[source] ? Py_NewRef(step->grads[source])
                                   : (PyObject *)absent_gradient(&node->slots[source]);
    if (node->starts)
        return fetch_varying(node, index);
    const Saved *saved = &node->saved[index];
    for (int other = 0; saved->state == SAVED_PACKED && other < node->saved_count; other++)
        if (node->saved[other].value == saved->value && step->sources[first_saved + other] &&
            node->saved[other].edge.node == saved->edge.node)
            return Py_NewRef(step->sources[first_saved + other]);
    return (PyObject *)unpack_saved(node, index);
}

/* Fills `values` with borrowed references. */
static int read_sources(Step *step, const Gradient *gradient, PyObject **values)
{
    for (int i = 0; i < gradient->source_count; i++) {
        int source = gradient->sources[i];
        if (!step->sources[source] && !(step->sources[source] = fetch_source(step, source)))
            return -1;
        values[i] = step->sources[source];
    }
    return 0;
}

/* The CPU's driver rounds a half-precision gradient as it goes, unless that must first be summed. */
static DType stored_dtype(const Kernel *kernel, int output, const Slot *result, Edge edge)
{
    DType computed = kernel->dtypes[output];
    if (!edge.node || result->device != DEVICE_CPU || !kernel->loop)
        return computed;
    const Slot *target = &edge.node->slots[edge.slot];
    bool is_whole = working_dtype(target->dtype) == computed && target->ndim == result->ndim;
    for (int axis = 0; is_whole && axis < target->ndim; axis++)
        is_whole = target->shape[axis] == result->shape[axis];
    return is_whole ? target->dtype : computed;
}

static int run_fused(Step *step, const Gradient *gradient, Tensor **results)
{
    const Slot *slot = &step->node->slots[0];
    Tensor *operands[MAX_OPERANDS];
    if (read_sources(step, gradient, (PyObject **)operands) < 0)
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
        DType dtype = stored_dtype(gradient->kernel, next, slot, step->node->edges[i]);
        operands[next++] = results[i] =
            model ? tensor_empty_like(model, dtype)
                  : tensor_empty(slot->ndim, slot->shape, dtype, slot->device);
        if (!results[i])
            return -1;
    }
    return launch(gradient->kernel, operands);
}

/* Operands were saved as they came. A formula sees them as the kernel did. */
static PyObject *formula_argument(const Step *step, const Gradient *gradient, int index)
{
    const Node *node = step->node;
    int source = gradient->sources[index], operand = source - node->slot_count;
    if (!is_tensor(step->sources[source]))
        return Py_NewRef(step->sources[source]);
    Tensor *tensor = (Tensor *)step->sources[source];
    bool is_operand = operand >= 0 && operand < node->op->operand_count;
    DType dtype = is_operand ? node->signature->operands[operand] : tensor->dtype;
    if (gradient->kernel)
        dtype = gradient->kernel->dtypes[index];
    else if (node->op->kind != KIND_VIEW)
        dtype = working_dtype(dtype);
    return (PyObject *)cast_tensor(tensor, dtype, false);
}

/* For the tensor at `position` in a list, or -1. */
static PyObject *call_formula(Step *step, const Gradient *gradient, int position)
{
    PyObject *arguments[MAX_OPERANDS + MAX_ARGUMENTS + 1], *settings = step->node->context;
    if (read_sources(step, gradient, arguments) < 0)
        return NULL;
    if (!gradient->formula)
        return Py_NewRef(arguments[0]);
    PyObject *place = NULL, *result = NULL;
    if (position >= 0 && !(place = PyLong_FromLong(position)))
        return NULL;
    int cast = 0;
    while (cast < gradient->source_count && (arguments[cast] = formula_argument(step, gradient, cast)))
        cast++;
    int count = cast;
    for (int i = 0; settings && i < PyTuple_GET_SIZE(settings); i++)
        arguments[count++] = PyTuple_GET_ITEM(settings, i);
    if (place)
        arguments[count++] = place;
    if (cast == gradient->source_count)
        result = PyObject_Vectorcall(gradient->formula, arguments, (size_t)count, NULL);
    release_all(arguments, cast);
    Py_XDECREF(place);
    return result;
}

/* Takes over a formula's value. NULL with no error set if the gradient is absent. */
static Tensor *as_gradient(const Step *step, PyObject *result, Edge target)
{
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

static int run_joint_formula(Step *step, const Gradient *joint, Tensor **results)
{
    PyObject *values = call_formula(step, joint, -1);
    int status = values ? 0 : -1, next = 0;
    for (unsigned targets = joint->targets; targets && status == 0; targets &= targets - 1) {
        int i = __builtin_ctz(targets);
        results[i] = as_gradient(step, PySequence_GetItem(values, next++), step->node->edges[i]);
        status = !results[i] && PyErr_Occurred() ? -1 : 0;
    }
    Py_XDECREF(values);
    return status;
}

/* Whether the joint kernel gives only what is needed, from gradients that are all there. */
static bool joint_fits(const Step *step, const bool *needed)
{
    const Gradient *joint = &step->node->signature->joint;
    for (unsigned targets = joint->targets; targets; targets &= targets - 1)
        if (!needed[__builtin_ctz(targets)])
            return false;
    return joint->targets && presence(step, joint) == ALL_PRESENT;
}

static int differentiate_argument(Step *step, int argument, bool fuse, const bool *needed,
                                  Tensor **results)
{
    const Node *node = step->node;
    const Gradient *gradient = &node->signature->gradients[argument];
    int first = start_of(node->starts, argument), end = start_of(node->starts, argument + 1);
    for (int i = first; i < end; i++) {
        Presence present = needed[i] ? presence(step, gradient) : NONE_PRESENT;
        if (present == NONE_PRESENT)
            continue;
        if (fuse && gradient->kernel && present == ALL_PRESENT)
            return run_fused(step, gradient, results);
        int position = is_list(node->op->operands[argument]) ? i - first : -1;
        results[i] = as_gradient(step, call_formula(step, gradient, position), node->edges[i]);
        if (!results[i] && PyErr_Occurred())
            return -1;
    }
    return 0;
}

int differentiate_op(Node *node, Tensor **grads, const bool *needed, Tensor **results)
{
    Step step;
    step.node = node;
    step.grads = grads;
    int source_count =
        node->slot_count + (node->starts ? 2 * value_count(node->op) : node->saved_count);
    for (int i = 0; i < source_count; i++)
        step.sources[i] = NULL;

    /* A fused kernel leaves no graph and drops no term, so higher orders and absent gradients go
       through the formula. */
    bool fuse = !grad_enabled();
    unsigned done = 0;
    int status = 0;
    if (fuse && joint_fits(&step, needed)) {
        const Gradient *joint = &node->signature->joint;
        status = (joint->kernel ? run_fused : run_joint_formula)(&step, joint, results);
        done = joint->targets;
    }
    for (int argument = 0; argument < node->op->tensor_count && status == 0; argument++)
        if (!(done >> argument & 1))
            status = differentiate_argument(&step, argument, fuse, needed, results);
    release_all(step.sources, source_count);
    return status;
}
