/* A call from its arguments to its result: bind, resolve, compute, record, deliver. */
#include "autograd/graph.h"

static int bind_keyword(const Op *op, PyObject *name, PyObject *value, PyObject **values,
                        PyObject **out)
{
    if (op->has_out && PyUnicode_CompareWithASCIIString(name, "out") == 0) {
        *out = value == Py_None ? NULL : value;
        return 0;
    }
    for (int i = 0; i < op->parameter_count; i++) {
        if (PyUnicode_Compare(name, op->parameters[i].name) != 0)
            continue;
        if (values[i])
            return discard(PyErr_Format(PyExc_TypeError, "%U() got multiple values for argument %R",
                                        op->name, name));
        values[i] = value;
        return 0;
    }
    return discard(PyErr_Format(PyExc_TypeError, "%U() got an unexpected keyword argument %R",
                                op->name, name));
}

static int bind(const Op *op, PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                PyObject **values, PyObject **out)
{
    if (count > op->parameter_count)
        return discard(PyErr_Format(PyExc_TypeError,
                                    "%U() takes at most %d positional arguments (%zd given)",
                                    op->name, op->parameter_count, count));
    for (int i = 0; i < op->parameter_count; i++)
        values[i] = i < count ? args[i] : NULL;
    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++)
        if (bind_keyword(op, PyTuple_GET_ITEM(keywords, i), args[count + i], values, out) < 0)
            return -1;
    for (int i = (int)count; i < op->parameter_count; i++)
        if (!values[i] && !(values[i] = op->parameters[i].fallback))
            return discard(PyErr_Format(PyExc_TypeError, "%U() missing required argument %R",
                                        op->name, op->parameters[i].name));
    return 0;
}

static int decide_recording(Call *call)
{
    call->records = false;
    for (int i = 0; i < call->op->tensor_count; i++) {
        if (tensor_refresh(call->operands[i]) < 0)
            return -1;
        call->records |= call->operands[i]->edge.node && call->signature->gradients[i].targets;
    }
    call->records = call->records && grad_enabled();
    return 0;
}

/* For _branches.py, which may have to make the call again. */
static int put_on_tape(const Call *call, PyObject **values)
{
    PyObject *tape = context_value(tape_var);
    if (tape == Py_None)
        return 0;
    Py_INCREF(tape);
    PyObject *step = Py_BuildValue("(ONN)", call->op, tuple_of(values, call->op->parameter_count),
                                   tuple_of((void *)call->results, call->op->result_count));
    int status = step ? PyList_Append(tape, step) : -1;
    release_all((PyObject *[]){step, tape}, 2);
    return status;
}

static int add_history(Call *call, PyObject **values)
{
    Tensor *result = call->results[0];
    if (call->op->operand_count && result == call->operands[0])
        return 0; /* copy=False */
    if (call->op->kind == KIND_VIEW && result->storage == call->operands[0]->storage &&
        history_make_view(result, call->operands[0]) < 0)
        return -1;
    if (!call->records)
        return 0;
    return record_call(call) < 0 ? -1 : put_on_tape(call, values);
}

static PyObject *returned_value(const Call *call)
{
    Tensor *const *tensors = call->out_count ? call->outs : call->results;
    if (call->op->result_count == 1)
        return Py_NewRef(tensors[0]);
    return PyObject_Vectorcall(call->op->result_tuple, (PyObject *const *)tensors,
                               (size_t)call->op->result_count, NULL);
}

/* Raises if a plug-in lacks the op, unless the user has asked for `result` to come from cpu. */
static bool runs_on_device(const Call *call, PyObject **values, PyObject *out, PyObject **result)
{
    if (!is_plugin(call->device))
        return true;
    const Op *op = call->op;
    *result = call_back("divert_from_plugin", "(OOONNO)", op, call->signature->definition,
                        device_names[call->device],
                        tuple_of((void *)call->operands, op->tensor_count),
                        tuple_of(values, op->parameter_count), out ? out : Py_None);
    if (*result != Py_None)
        return false;
    Py_CLEAR(*result);
    return true;
}

static PyObject *dispatch(Op *op, PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                          PyObject *out)
{
    PyObject *values[MAX_ARGUMENTS], *result = NULL;
    if (op_ready(op) < 0)
        return NULL;
    if (op->kind == KIND_OPEN)
        return PyObject_Vectorcall(op->run, args, (size_t)count, keywords);
    if (bind(op, args, count, keywords, values, &out) < 0)
        return NULL;
    Call call;
    call.op = op;
    call.out_count = 0;
    /* A constant count lets the compiler clear these with a few vector stores. */
    for (int i = 0; i < MAX_RESULTS; i++)
        call.results[i] = NULL;
    for (int i = 0; i < op->parameter_count; i++) {
        call.operands[i] = NULL;
        call.settings[i] = NULL;
    }
    if (resolve_call(&call, values) == 0 && runs_on_device(&call, values, out, &result) &&
        decide_recording(&call) == 0 &&
        (!out || read_outs(&call, out) == 0) && compute_results(&call) == 0 &&
        add_history(&call, values) == 0 && (!out || deliver_outs(&call) == 0))
        result = returned_value(&call);
    release_all(call.operands, op->operand_count);
    release_all(call.settings, op->setting_count);
    release_all(call.results, op->result_count);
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
