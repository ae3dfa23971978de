/* Composites and ops with a signature, whose bodies are Python that takes and gives tensors. */
#include "autograd/graph.h"
#include "loops/core_loops.h"

PyObject *operand_as_given(const Call *call, int index) { return Py_NewRef(call->operands[index]); }

static PyObject *operand_in_working_dtype(const Call *call, int index)
{
    if (call->given[index].parameter->role == ROLE_LIKE)
        return operand_as_given(call, index);
    DType dtype = operand_dtype(call, index);
    return (PyObject *)cast_tensor(call->operands[index],
                                   call->op->keeps_halves ? dtype : working_dtype(dtype), false);
}

/* `arguments` has room for the position after its `count` items. */
static PyObject *each_position(const Op *op, PyObject **arguments, size_t count)
{
    PyObject *length = PyObject_Vectorcall(op->length, arguments, count, NULL);
    Py_ssize_t total = length ? PyNumber_AsSsize_t(length, PyExc_OverflowError) : -1;
    Py_XDECREF(length);
    PyObject *results = PyErr_Occurred() ? NULL : PyTuple_New(Py_MAX(total, 0));
    for (Py_ssize_t i = 0; results && i < total; i++) {
        PyObject *position = arguments[count] = PyLong_FromSsize_t(i);
        PyObject *result = position ? PyObject_Vectorcall(op->body, arguments, count + 1, NULL) : NULL;
        Py_XDECREF(position);
        PyTuple_SET_ITEM(results, i, result);
        if (!result)
            Py_CLEAR(results);
    }
    return results;
}

PyObject *evaluate_body(const Call *call, Presenter present)
{
    const Op *op = call->op;
    PyObject *arguments[MAX_ARGUMENTS + 1];
    if (regroup_operands(call, present, true, arguments) < 0)
        return NULL;
    for (int i = 0; i < op->setting_count; i++)
        arguments[op->operand_count + i] = call->settings[i];
    size_t count = (size_t)op->parameter_count;
    PyObject *value = op->length ? each_position(op, arguments, count)
                                 : PyObject_Vectorcall(op->body, arguments, count, NULL);
    release_all(arguments, op->operand_count);
    return value;
}

int take_results(Call *call, PyObject *value)
{
    const Op *op = call->op;
    if (!value)
        return -1;
    if (op->length) {
        call->sequence = value;
        return 0;
    }
    bool is_tuple = PyTuple_Check(value);
    bool valid = (is_tuple ? PyTuple_GET_SIZE(value) : 1) == op->result_count;
    for (int i = 0; valid && i < op->result_count; i++) {
        PyObject *item = is_tuple ? PyTuple_GET_ITEM(value, i) : value;
        if ((valid = is_tensor(item)))
            call->results[i] = (Tensor *)Py_NewRef(item);
    }
    Py_DECREF(value);
    return valid ? 0
                 : discard(PyErr_Format(PyExc_TypeError, "its kernel did not give %d tensors",
                                        op->result_count));
}

static bool shares_storage(const Tensor *tensor, Tensor *const *others, int count)
{
    for (int i = 0; i < count; i++)
        if (others[i]->storage == tensor->storage)
            return true;
    return false;
}

/* In its declared dtype, and in memory of its own: only a view may share its argument's. */
static int conform_result(Call *call, int index)
{
    Tensor *result = call->results[index];
    DType dtype = call->signature->results[index];
    if (!dtype_casts_same_kind[result->dtype][dtype])
        return discard(PyErr_Format(PyExc_TypeError, "its kernel gives %S, but its entry declares %S",
                                    dtype_descr[result->dtype], dtype_descr[dtype]));
    bool needs_copy = result->readonly || shares_storage(result, call->results, index) ||
                      shares_storage(result, call->operands, call->operand_count);
    Py_SETREF(call->results[index], cast_tensor(result, dtype, needs_copy));
    return call->results[index] ? 0 : -1;
}

int compute_composite(Call *call)
{
    if (call->op->length) /* it converts nothing, and may return views */
        return take_results(call, evaluate_body(call, operand_as_given));
    int status = take_results(call, evaluate_body(call, operand_in_working_dtype));
    for (int i = 0; status == 0 && i < call->op->result_count; i++)
        status = conform_result(call, i);
    return status;
}

static PyObject *find_bare_launch(const Call *call)
{
    return call_back("bare_launch", "(OONN)", call->op->definition, call->signature->definition,
                     tuple_of(call->operands, call->operand_count),
                     tuple_of((void *)call->settings, call->op->setting_count));
}

static Tensor *empty_of_form(PyObject *form)
{
    Shape shape;
    DType dtype;
    if (!shape_converter(PyTuple_GET_ITEM(form, 0), &shape) || !dtype_converter(PyTuple_GET_ITEM(form, 1), &dtype))
        return NULL;
    return tensor_empty(shape.ndim, shape.dims, dtype, DEVICE_CPU);
}

/* See stand_ins.bare_launch. 1 if an index was out of range, else 0; or -1 on error. */
static int launch_bare(Call *call, PyObject *bare)
{
    PyObject *launcher = PyTuple_GET_ITEM(bare, 0), *forms = PyTuple_GET_ITEM(bare, 1);
    PyObject *stand_ins = PyTuple_GET_ITEM(bare, 2);
    Tensor *tensors[MAX_OPERANDS], **outputs = tensors + call->operand_count;
    Py_ssize_t count = PyTuple_GET_SIZE(forms), made = 0;
    if (call->operand_count + count > MAX_OPERANDS || count < call->op->result_count)
        return discard(PyErr_Format(PyExc_ValueError, "its loop cannot have %zd outputs", count));
    for (int i = 0; i < call->operand_count; i++) {
        PyObject *stand_in = PyTuple_GET_ITEM(stand_ins, i);
        tensors[i] = stand_in == Py_None ? call->operands[i] : (Tensor *)stand_in;
    }
    while (made < count && (outputs[made] = empty_of_form(PyTuple_GET_ITEM(forms, made))))
        made++;
    int status = made < count ? -1 : launch_blocks(launcher, tensors, call->operand_count + count);
    for (int i = 0; status == 0 && i < call->op->result_count; i++)
        call->results[i] = (Tensor *)Py_NewRef(outputs[i]);
    release_all(outputs, made);
    return status;
}

static bool may_record(const Call *call)
{
    for (int i = 0; i < call->operand_count; i++)
        if (call->operands[i]->edge.node)
            return grad_enabled();
    return false;
}

/* Or a result may have to follow an operand's layout. */
static bool has_plain_layouts(const Call *call)
{
    for (int i = 0; i < call->operand_count; i++)
        if (call->operands[i]->ndim > 1 && !call->operands[i]->contiguous)
            return false;
    return true;
}

int compute_fused(Call *call)
{
    if (call->device == DEVICE_CPU && !call->out_count && !may_record(call) && has_plain_layouts(call)) {
        PyObject *bare = cached_by_shapes(call, find_bare_launch);
        int status = !bare             ? -1
                     : bare == Py_None ? 1
                                       : launch_bare(call, bare);
        Py_XDECREF(bare);
        if (status <= 0) /* else Python takes the call, or says what is wrong */
            return status;
    }
    Tensor *outs[MAX_RESULTS];
    for (int i = 0; i < call->out_count; i++)
        outs[i] = call->out_count == 1 && can_fill(call, i) ? call->outs[i] : NULL;
    return take_results(call, PyObject_CallFunction(
        call->op->run, "OONNN", call->signature->definition, device_names[call->device],
        tuple_of(call->operands, call->operand_count),
        tuple_of(call->settings, call->op->setting_count), tuple_of(outs, call->out_count)));
}
