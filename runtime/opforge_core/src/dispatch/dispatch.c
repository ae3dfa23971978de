/* A call from its arguments to its result: bind, resolve, compute, record, deliver. */
#include "autograd/graph.h"

static int decide_recording(Call *call)
{
    call->records = false;
    for (int i = 0; i < call->tensor_count; i++) {
        if (tensor_refresh(call->operands[i]) < 0)
            return -1;
        call->records |= call->operands[i]->edge.node &&
                         call->signature->gradients[call->given[i].parameter->index].targets;
    }
    call->records = call->records && grad_enabled();
    return 0;
}

/* For _autograd/branches.py, which may have to make the call again. */
static int put_on_tape(Call *call)
{
    PyObject *tape = context_value(tape_var);
    if (tape == Py_None)
        return 0;
    Py_INCREF(tape);
    PyObject *step = Py_BuildValue("(ONN)", call->op,
                                   tuple_of(call->values, call->op->parameter_count),
                                   tuple_of(call->results, call->op->result_count));
    int status = step ? PyList_Append(tape, step) : -1;
    release_all((PyObject *[]){step, tape}, 2);
    return status;
}

/* See _autograd/pieces.py. Results keep their own histories unless each came straight from the one
   argument, and on a tape, which has to follow each call. */
static int join_histories(const Call *call)
{
    Py_ssize_t count = PyTuple_GET_SIZE(call->sequence);
    if (call->tensor_count != 1 || count < 2 || !grad_enabled() || context_value(tape_var) != Py_None)
        return 0;
    Tensor *whole = call->operands[0];
    PyObject *steps = PyTuple_New(count);
    for (Py_ssize_t i = 0; steps && i < count; i++) {
        PyObject *piece = PyTuple_GET_ITEM(call->sequence, i);
        const Node *node = is_tensor(piece) ? ((Tensor *)piece)->edge.node : NULL;
        if (!node || !node->op || node->op->kind != KIND_VIEW ||
            node->edges[0].node != whole->edge.node || node->edges[0].slot != whole->edge.slot) {
            Py_DECREF(steps);
            return 0;
        }
        PyObject *step = PyTuple_Pack(2, node->op, node->context);
        PyTuple_SET_ITEM(steps, i, step);
        if (!step)
            Py_CLEAR(steps);
    }
    return discard(call_back("record_pieces", "(OOON)", call->op->name, whole, call->sequence, steps));
}

static int add_history(Call *call)
{
    Tensor *result = call->results[0];
    if (call->sequence) /* such results have only the history that a composite's calls gave them */
        return join_histories(call);
    if (call->operand_count && result == call->operands[0])
        return 0; /* copy=False */
    if (call->op->kind == KIND_VIEW && result->storage == call->operands[0]->storage &&
        history_make_view(result, call->operands[0]) < 0)
        return -1;
    if (!call->records)
        return 0;
    return record_call(call) < 0 ? -1 : put_on_tape(call);
}

static PyObject *returned_value(const Call *call)
{
    Tensor *const *tensors = call->out_count ? call->outs : call->results;
    if (call->sequence)
        return Py_NewRef(call->sequence);
    if (call->op->result_count == 1)
        return Py_NewRef(tensors[0]);
    return PyObject_Vectorcall(call->op->result_tuple, (PyObject *const *)tensors,
                               (size_t)call->op->result_count, NULL);
}

/* Raises if a plug-in lacks the op, unless the user has asked for `result` to come from cpu. */
static bool runs_on_device(Call *call, PyObject **result)
{
    if (!is_plugin(call->device))
        return true;
    const Op *op = call->op;
    *result = call_back("divert_from_plugin", "(OOONNNO)", op, call->signature->definition,
                        device_names[call->device], tuple_of(call->operands, call->tensor_count),
                        tuple_of(call->settings, op->setting_count),
                        tuple_of(call->values, op->parameter_count), call->out ? call->out : Py_None);
    if (*result != Py_None)
        return false;
    Py_CLEAR(*result);
    return true;
}

static void describe_parameters(const Call *call, Key *key)
{
    key_start(key, QUESTION_REQUIRES);
    for (int i = call->tensor_count; i < call->operand_count; i++)
        key_add_setting(key, call->given[i].value);
    for (int i = 0; i < call->op->setting_count; i++)
        key_add_setting(key, call->settings[i]);
}

static int check_requirements(const Call *call)
{
    Op *op = call->op;
    Key key;
    describe_parameters(call, &key);
    PyObject *passed = memo_find(op->memo, &key);
    if (!passed && (passed = PyObject_CallFunction(op->requires, "NN",
                                                   tuple_of((void *)call->values, op->parameter_count),
                                                   tuple_of((void *)call->settings, op->setting_count))))
        memo_keep(&op->memo, &key, passed);
    return discard(passed);
}

PyObject *carry_out(Call *call)
{
    PyObject *result = NULL;
    if (call->list_count && !call->tensor_count)
        return PyTuple_New(0); /* a result for each tensor of an empty list */
    if (resolve_call(call) == 0 && (!call->op->requires || check_requirements(call) == 0) &&
        runs_on_device(call, &result) && decide_recording(call) == 0 &&
        (!call->out || read_outs(call) == 0) && compute_results(call) == 0 &&
        add_history(call) == 0 && (!call->out || deliver_outs(call) == 0))
        result = returned_value(call);
    return result;
}

void start_call(Call *call, Op *op, PyObject *out)
{
    call->op = op;
    call->out = out;
    call->tensor_count = call->operand_count = call->list_count = call->out_count = 0;
    call->given = call->inline_given;
    call->operands = call->inline_operands;
    call->sequence = NULL;
    /* A constant count lets the compiler clear these with a few vector stores. */
    for (int i = 0; i < MAX_RESULTS; i++)
        call->results[i] = NULL;
    for (int i = 0; i < op->setting_count; i++)
        call->settings[i] = NULL;
}

void end_call(Call *call)
{
    release_all(call->operands, call->operand_count);
    release_all(call->settings, call->op->setting_count);
    release_all(call->results, call->op->result_count);
    release_all(call->lists, call->list_count);
    Py_XDECREF(call->sequence);
    if (call->given != call->inline_given)
        PyMem_Free(call->given);
}

/* While a formula is traced, the calls that it makes go to this function instead. */
static _Thread_local PyObject *interceptor;
static int traces; /* in all threads, which spares other calls the thread-local's cost */

bool is_intercepting(void) { return traces && interceptor; }

static PyObject *intercept(const Call *call)
{
    PyObject *function = interceptor;
    interceptor = NULL;
    PyObject *result = PyObject_CallFunction(function, "ONO", call->op,
                                             tuple_of((void *)call->values, call->op->parameter_count),
                                             call->out ? call->out : Py_None);
    interceptor = function;
    return result;
}

/* The usual call needs no binding, promotion, broadcasting or history: its arguments are tensors
   on cpu, all of one shape and of one real dtype. Gives NULL for any other. */
static const Signature *plain_signature(const Op *op, PyObject *const *args, Py_ssize_t count)
{
    if (count != op->parameter_count || traces)
        return NULL;
    const Tensor *first = (Tensor *)args[0];
    for (Py_ssize_t i = 0; i < count; i++) {
        const Tensor *tensor = (Tensor *)args[i];
        if (!Py_IS_TYPE(args[i], TensorType) || tensor->edge.node || (tensor->family && tensor->family->edge.node) ||
            device_of(tensor) != DEVICE_CPU || (i && !same_description(tensor, first)))
            return NULL;
    }
    DType dtype = first->dtype;
    return !is_complex(dtype) && op->compute_dtype[dtype] == dtype ? op->signatures[dtype] : NULL;
}

static PyObject *apply_plainly(const Signature *signature, PyObject *const *args, Py_ssize_t count)
{
    if (!signature->kernels[STAGE_MAIN])
        return (PyObject *)tensor_copy((Tensor *)args[0], signature->results[0]);
    Tensor *operands[MAX_ARGUMENTS + 1];
    for (Py_ssize_t i = 0; i < count; i++)
        operands[i] = (Tensor *)args[i];
    Tensor *result = operands[count] = tensor_empty_like(operands[0], signature->results[0]);
    if (result && launch(signature->kernels[STAGE_MAIN], operands) < 0)
        Py_CLEAR(result);
    return (PyObject *)result;
}

static PyObject *dispatch(Op *op, PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                          PyObject *out)
{
    if (op_ready(op) < 0)
        return NULL;
    const Signature *plain = op->is_plain && !keywords && !out ? plain_signature(op, args, count) : NULL;
    if (plain)
        return apply_plainly(plain, args, count);
    Call call;
    start_call(&call, op, out);
    PyObject *result = NULL;
    if (bind_call(&call, args, count, keywords) == 0)
        result = is_intercepting() ? intercept(&call) : carry_out(&call);
    end_call(&call);
    return result;
}

PyObject *op_vectorcall(PyObject *op, PyObject *const *args, size_t nargsf, PyObject *keywords)
{
    return dispatch((Op *)op, args, PyVectorcall_NARGS(nargsf), keywords, NULL);
}

PyObject *op_apply(Op *op, PyObject *const *args, Py_ssize_t count, PyObject *out)
{
    return dispatch(op, args, count, NULL, out);
}

PyObject *op_apply_each(Op *op, PyObject *const *values)
{
    const Signature *plain = op->is_plain ? plain_signature(op, values, op->parameter_count) : NULL;
    if (plain)
        return apply_plainly(plain, values, op->parameter_count);
    Call call;
    start_call(&call, op, NULL);
    PyObject *result = bind_items(&call, values) == 0 ? carry_out(&call) : NULL;
    end_call(&call);
    return result;
}

PyObject *op_bind(Op *op, PyObject *const *args, Py_ssize_t count, PyObject *keywords)
{
    if (op_ready(op) < 0)
        return NULL;
    Call call;
    start_call(&call, op, NULL);
    PyObject *bound = NULL;
    if (bind_call(&call, args, count, keywords) == 0)
        bound = Py_BuildValue("(NO)", tuple_of(call.values, op->parameter_count),
                              call.out ? call.out : Py_None);
    end_call(&call);
    return bound;
}

PyObject *op_resolve(Op *op, PyObject *values)
{
    if (op_ready(op) < 0)
        return NULL;
    Call call;
    start_call(&call, op, NULL);
    PyObject *resolved = NULL;
    if (bind_each(&call, values) == 0 && resolve_call(&call) == 0)
        resolved = Py_BuildValue("(ON)", call.signature->definition,
                                 tuple_of(call.settings, op->setting_count));
    end_call(&call);
    return resolved;
}

PyObject *op_apply_values(Op *op, PyObject *args)
{
    PyObject *values, *out = Py_None;
    if (!PyArg_ParseTuple(args, "O|O", &values, &out) || op_ready(op) < 0)
        return NULL;
    Call call;
    start_call(&call, op, out == Py_None || op->length ? NULL : out);
    PyObject *result = bind_each(&call, values) == 0 ? carry_out(&call) : NULL;
    end_call(&call);
    return result;
}

static PyObject *trace(PyObject *function, PyObject *formula, PyObject *const *args, Py_ssize_t count)
{
    PyObject *outer = interceptor;
    interceptor = function;
    traces++;
    PyObject *value = PyObject_Vectorcall(formula, args, (size_t)count, NULL);
    traces--;
    interceptor = outer;
    return value;
}

PyObject *op_trace_body(Op *op, PyObject *const *args, Py_ssize_t count)
{
    if (op_ready(op) < 0)
        return NULL;
    if (op->kind != KIND_COMPOSITE || !count)
        return PyErr_Format(PyExc_TypeError, "%U: expected a composite and an interceptor", op->name);
    return trace(args[0], op->body, args + 1, count - 1);
}

PyObject *py_intercepted(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count < 2)
        return PyErr_Format(PyExc_TypeError, "expected an interceptor and a formula");
    return trace(args[0], args[1], args + 2, count - 2);
}
