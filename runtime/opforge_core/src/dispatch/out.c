/* The out= contract, for every op, in-place operator and item assignment.

   Everything that can refuse a call runs before the first write. A result is computed straight
   into its `out` only when that can't be told from computing it apart and copying it. */
#include "autograd/graph.h"
#include "tensor/sharing.h"

static int check_target(PyObject *op_name, const char *what, Tensor *target, DType dtype,
                        Device device, bool value_needs_grad)
{
    if (device_of(target) != device)
        return discard(PyErr_Format(PyExc_ValueError, "%U: %s is on device %R, not %R", op_name,
                                    what, device_names[device_of(target)], device_names[device]));
    if (!dtype_casts_same_kind[dtype][target->dtype])
        return discard(PyErr_Format(PyExc_TypeError,
                                    "%U: cannot write %S values into %s of dtype %S under the "
                                    "'same_kind' rule; convert them with astype first",
                                    op_name, dtype_descr[dtype], what, dtype_descr[target->dtype]));
    int overlaps = overlaps_itself(target);
    if (overlaps < 0)
        return -1;
    if (overlaps || target->readonly)
        return discard(PyErr_Format(PyExc_ValueError, "%U: %s %s", op_name, what,
                                    !overlaps         ? "is read-only"
                                    : target->readonly ? "is read-only and overlaps itself"
                                                       : "overlaps itself"));
    if (history_check_write(op_name, target, value_needs_grad) < 0)
        return -1;
    return storage_unshare(target->storage);
}

static int check_outs_apart(const Call *call, int index)
{
    for (int other = 0; other < index; other++) {
        if (!may_overlap(call->outs[other], call->outs[index]))
            continue;
        PyObject *answer = call_back("elements_collide", "(OO)", call->outs[other], call->outs[index]);
        bool collide = answer == Py_True;
        if (discard(answer) < 0)
            return -1;
        if (collide)
            return discard(PyErr_Format(PyExc_ValueError, "%U: out[%d] and out[%d] overlap",
                                        call->op->name, other, index));
    }
    return 0;
}

/* `records` is never set for an op that records itself. */
bool results_need_grad(const Call *call)
{
    bool needs_grad = call->records;
    for (int i = 0; records_itself(call->op) && i < call->tensor_count; i++)
        needs_grad |= call->operands[i]->edge.node && call->given[i].parameter->role != ROLE_LIKE;
    return needs_grad;
}

/* A composite's calls save their operands without knowing that `out` will overwrite them. */
static int copy_overwritten_operands(Call *call, const Tensor *out)
{
    if (!records_itself(call->op) || !results_need_grad(call) || !grad_enabled())
        return 0;
    for (int i = 0; i < call->tensor_count; i++) {
        Tensor *operand = call->operands[i];
        if (operand->storage != out->storage && !may_overlap(out, operand))
            continue;
        Tensor *copy = (Tensor *)call_back("cast", "(OO)", operand, dtype_descr[operand->dtype]);
        if (!copy)
            return -1;
        Py_SETREF(call->operands[i], copy);
    }
    return 0;
}

int read_outs(Call *call)
{
    const Op *op = call->op;
    PyObject *out = call->out;
    bool is_tuple = PyTuple_Check(out);
    call->computes_last = false;
    if ((is_tuple ? PyTuple_GET_SIZE(out) : 1) != op->result_count)
        return discard(PyErr_Format(PyExc_TypeError, "%U: out must be %s %d tensor%s", op->name,
                                    op->result_count > 1 ? "a tuple of" : "exactly",
                                    op->result_count, op->result_count > 1 ? "s" : ""));
    for (int i = 0; i < op->result_count; i++) {
        PyObject *item = is_tuple ? PyTuple_GET_ITEM(out, i) : out;
        if (!is_tensor(item))
            return discard(PyErr_Format(PyExc_TypeError,
                                        "%U: out must be a Tensor, not %s; opforge.asarray wraps "
                                        "an ndarray without copying it",
                                        op->name, Py_TYPE(item)->tp_name));
        call->outs[call->out_count++] = (Tensor *)item;
        if (check_target(op->name, "out", call->outs[i], call->signature->results[i], call->device,
                         results_need_grad(call)) < 0 ||
            check_outs_apart(call, i) < 0 || copy_overwritten_operands(call, call->outs[i]) < 0)
            return -1;
    }
    return 0;
}

int check_out_shapes(const Call *call, int index, int ndim, const Py_ssize_t *shape)
{
    if (!call->out_count || has_shape(call->outs[index], ndim, shape))
        return 0;
    return discard(call_back("refuse_out_shape", "(OON)", call->op->name, call->outs[index],
                             dims_tuple(ndim, shape)));
}

static bool can_hold_result(const Call *call, int index)
{
    const Tensor *out = call->outs[index];
    if (out->dtype != call->signature->results[index])
        return false;
    for (int i = 0; i < call->tensor_count; i++)
        if (may_overlap(call->operands[i], out) && !same_elements(call->operands[i], out))
            return false;
    return true;
}

bool can_compute_in_place(const Call *call, int index)
{
    return !call->records && !(history_root(call->outs[index]).node && grad_enabled()) &&
           can_hold_result(call, index);
}

/* A hook on saved values, or a tape, would want the result before it is there. */
bool can_compute_last(const Call *call)
{
    const Kernel *kernel = call->signature->kernels[STAGE_MAIN];
    return call->records && call->out_count == 1 && kernel && kernel->loop &&
           can_defer_copy(call->outs[0]) && can_hold_result(call, 0) &&
           context_value(saved_hooks_var) == Py_None && context_value(tape_var) == Py_None;
}

bool can_fill(const Call *call, int index)
{
    for (int i = 0; i < call->tensor_count; i++)
        if (may_overlap(call->outs[index], call->operands[i]))
            return false;
    return !(results_need_grad(call) && grad_enabled()) && can_compute_in_place(call, index);
}

static int copy_and_count(Tensor *target, Tensor *value)
{
    if (copy_into(target, value) < 0)
        return -1;
    storage_note_write(target->storage);
    return 0;
}

/* Values and history change together or not at all, even if memory runs out or Ctrl-C comes. So
   the copy is last, as between separate host memory it cannot fail. */
static int write_with_history(Tensor *target, Tensor *value)
{
    Tensor *snapshot = NULL;
    if (may_overlap(target, value) && !same_elements(target, value) &&
        !(snapshot = tensor_copy(value, value->dtype)))
        return -1;
    const Node *before = history_root(target).node;
    int status = history_record_write(target, value);
    if (status == 0 || history_root(target).node != before)
        status |= copy_and_count(target, snapshot ? snapshot : value);
    Py_XDECREF(snapshot);
    return status;
}

/* As in write_with_history, the write is last, since a compiled loop cannot fail. */
static int compute_with_history(Call *call)
{
    Tensor *operands[MAX_OPERANDS], *out = call->outs[0], *result = call->results[0];
    for (int i = 0; i < call->operand_count; i++)
        operands[i] = call->operands[i];
    operands[call->operand_count] = out;
    const Node *before = history_root(out).node;
    int status = history_record_write(out, result);
    if (status < 0 && history_root(out).node == before)
        return -1;
    if (launch(call->signature->kernels[STAGE_MAIN], operands) < 0)
        return -1;
    storage_note_write(out->storage);
    /* This moves nothing, unless Python code has meanwhile had the deferred copy made. */
    return status | copy_into(result, out);
}

static int write_value(Tensor *target, Tensor *value)
{
    if (tensor_refresh(value) < 0 || storage_unshare(target->storage) < 0)
        return -1;
    if ((!history_root(target).node && !value->edge.node) || !grad_enabled())
        return copy_and_count(target, value);
    if (is_plugin(device_of(target)))
        return copy_and_count(target, value) < 0 ? -1 : history_record_write(target, value);
    return check_copy(target, value) < 0 ? -1 : write_with_history(target, value);
}

int deliver_outs(Call *call)
{
    if (call->computes_last)
        return compute_with_history(call);
    for (int i = 0; i < call->out_count; i++)
        if (check_out_shapes(call, i, call->results[i]->ndim, call->results[i]->shape) < 0)
            return -1;
    for (int i = 0; i < call->out_count; i++) {
        if (call->results[i] == call->outs[i])
            storage_note_write(call->outs[i]->storage);
        else if (write_value(call->outs[i], call->results[i]) < 0)
            return -1;
    }
    return 0;
}

static Tensor *assigned_tensor(PyObject *op_name, const Tensor *target, PyObject *value)
{
    DType weak = scalar_dtype(value);
    if (is_tensor(value))
        return (Tensor *)Py_NewRef(value);
    if (weak != DT_NONE)
        return tensor_from_scalar(value, promote(1u << target->dtype, weak), device_of(target));
    return (Tensor *)call_back("make_operand", "(OsOO)", op_name, "value", value,
                               device_names[device_of(target)]);
}

int check_write(PyObject *op_name, Tensor *target, Tensor *value)
{
    if (tensor_refresh(value) < 0)
        return -1;
    return check_target(op_name, "the target", target, value->dtype, device_of(value),
                        value->edge.node != NULL);
}

int assign(PyObject *op_name, Tensor *target, PyObject *value)
{
    Tensor *source = assigned_tensor(op_name, target, value);
    if (!source)
        return -1;
    int status = check_write(op_name, target, source);
    if (status == 0 && !broadcasts_to(source, target->ndim, target->shape))
        status = discard(call_back("refuse_broadcast", "(OON)", op_name, source,
                                   dims_tuple(target->ndim, target->shape)));
    if (status == 0)
        status = write_value(target, source);
    Py_DECREF(source);
    return status;
}
