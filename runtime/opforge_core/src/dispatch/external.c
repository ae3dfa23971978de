/* An external op: a Python function of ndarrays, whose answers are held to the op's shape rule. */
#include "dispatch/op.h"
#include "tensor/blocks.h"
#include "tensor/sharing.h"

static PyObject *operand_as_array(const Call *call, int index)
{
    Tensor *operand = call->operands[index];
    DType dtype = operand_dtype(call, index);
    PyObject *array = operand->dtype == dtype
                          ? tensor_read_as_array(operand)
                          : call_back("array_as", "(OO)", operand, dtype_descr[dtype]);
    if (array)
        PyArray_CLEARFLAGS((PyArrayObject *)array, NPY_ARRAY_WRITEABLE);
    return array;
}

/* The values for `op->keywords`, borrowed. Gives their number. */
static int keyword_values(const Call *call, PyObject **values)
{
    int count = 0;
    for (int i = 0; i < call->op->parameter_count; i++) {
        const Parameter *parameter = &call->op->parameters[i];
        if (parameter->role == ROLE_DTYPE)
            values[count++] = (PyObject *)dtype_descr[call->signature->dtype];
        else if (is_keyword(parameter))
            values[count++] = call->settings[parameter->index];
    }
    return count;
}

static PyObject *call_function(const Call *call)
{
    Op *op = call->op;
    if (!op->function) {
        PyObject *function = call_back("external_function", "(O)", op->definition);
        if (!function)
            return NULL;
        if (op->function) /* another thread was first, and may be running that one */
            Py_DECREF(function);
        else
            op->function = function;
    }
    PyObject *arguments[MAX_ARGUMENTS];
    if (regroup_operands(call, operand_as_array, false, arguments) < 0)
        return NULL;
    int keywords = keyword_values(call, arguments + op->operand_count);
    PyObject *answer = is_foreign(call->signature->dtype)
                           ? call_back("call_widened", "(OONN)", op->definition, op->function,
                                       tuple_of(arguments, op->operand_count),
                                       tuple_of(arguments + op->operand_count, keywords))
                           : PyObject_Vectorcall(op->function, arguments, (size_t)op->operand_count,
                                                 keywords ? op->keywords : NULL);
    release_all(arguments, op->operand_count);
    return answer;
}

static bool is_fresh_array(PyObject *answer, DType dtype)
{
    PyArrayObject *array = (PyArrayObject *)answer;
    return PyArray_CheckExact(answer) && PyArray_DESCR(array) == dtype_descr[dtype] &&
           !PyArray_BASE(array) && PyArray_ISWRITEABLE(array);
}

static bool is_shape_of(const Tensor *tensor, PyObject *rule)
{
    bool is_same = PyTuple_GET_SIZE(rule) == tensor->ndim;
    for (int axis = 0; is_same && axis < tensor->ndim; axis++) {
        PyObject *length = PyTuple_GET_ITEM(rule, axis);
        int overflow;
        is_same = length == Py_None || (PyLong_CheckExact(length) &&
                                        PyLong_AsLongLongAndOverflow(length, &overflow) == tensor->shape[axis]);
    }
    return is_same;
}

/* As the answer of a half-precision op that computes in float32 is. NumPy's cast is much slower. */
static bool needs_narrowing(PyObject *answer, DType dtype)
{
    return dtype == DT_F16 && PyArray_CheckExact(answer) &&
           PyArray_DESCR((PyArrayObject *)answer) == dtype_descr[DT_F32];
}

static PyObject *wrap_answer(const Call *call, PyObject *answer, PyObject *rule, DType dtype)
{
    bool narrows = call->device < DEVICE_META && needs_narrowing(answer, dtype);
    PyObject *array = narrows || is_fresh_array(answer, dtype)
                          ? Py_NewRef(answer)
                          : call_back("fresh_array", "(OO)", answer, dtype_descr[dtype]);
    Tensor *result = array ? tensor_from_array((PyArrayObject *)array, call->device) : NULL;
    Py_XDECREF(array);
    if (result && narrows)
        Py_SETREF(result, tensor_copy(result, dtype));
    if (result && !is_shape_of(result, rule) &&
        discard(call_back("check_result_shape", "(OO)", result, rule)) < 0)
        Py_CLEAR(result);
    return (PyObject *)result;
}

static PyObject *wrap_answers(const Call *call, PyObject *given, PyObject *shapes)
{
    PyObject *answers = PySequence_Tuple(given), *results = NULL;
    Py_ssize_t count = PyTuple_GET_SIZE(shapes);
    if (answers && PyTuple_GET_SIZE(answers) != count)
        PyErr_Format(PyExc_ValueError, "the function gave %zd results, not %zd",
                     PyTuple_GET_SIZE(answers), count);
    else if (answers)
        results = PyTuple_New(count);
    for (Py_ssize_t i = 0; results && i < count; i++) {
        PyObject *result = wrap_answer(call, PyTuple_GET_ITEM(answers, i), PyTuple_GET_ITEM(shapes, i),
                                       call->signature->results[call->op->length ? 0 : i]);
        PyTuple_SET_ITEM(results, i, result);
        if (!result)
            Py_CLEAR(results);
    }
    Py_XDECREF(answers);
    return results;
}

static PyObject *run_on_host(const Call *call, PyObject *shapes)
{
    PyObject *answer = call_function(call);
    if (answer && (call->op->length || call->op->result_count > 1))
        Py_SETREF(answer, wrap_answers(call, answer, shapes));
    else if (answer)
        Py_SETREF(answer, wrap_answer(call, answer, PyTuple_GET_ITEM(shapes, 0),
                                      call->signature->results[0]));
    return answer;
}

/* A small call would gain nothing by the tensors' allocator, and setting it has a cost. */
static bool is_large_call(const Call *call, PyObject *shapes)
{
    double most = 0, size = 1;
    for (int i = 0; i < call->operand_count; i++)
        most = Py_MAX(most, (double)call->operands[i]->size);
    PyObject *shape = PyTuple_GET_SIZE(shapes) ? PyTuple_GET_ITEM(shapes, 0) : NULL;
    for (Py_ssize_t axis = 0; shape && axis < PyTuple_GET_SIZE(shape); axis++) {
        PyObject *length = PyTuple_GET_ITEM(shape, axis);
        int overflow;
        size *= PyLong_Check(length) ? (double)PyLong_AsLongLongAndOverflow(length, &overflow) : 1;
    }
    return Py_MAX(most, size) * dtype_itemsize[call->signature->dtype] >= LARGE_BLOCK_BYTES;
}

/* As under np.errstate(all="ignore"), which costs as much as a small function. It is set in a copy
   of the context, since leaving that cannot fail, as resetting a variable can. */
static PyObject *run_quietly(const Call *call, PyObject *shapes)
{
    static PyObject *quiet; /* NumPy's context variable, and its value */
    if (!quiet && !(quiet = call_back("quiet_errstate", "()")))
        return NULL;
    PyObject *context = PyContext_CopyCurrent(), *results = NULL;
    if (context && PyContext_Enter(context) == 0) {
        if (discard(PyContextVar_Set(PyTuple_GET_ITEM(quiet, 0), PyTuple_GET_ITEM(quiet, 1))) == 0 &&
            (!is_large_call(call, shapes) || allocate_arrays_from_blocks() == 0))
            results = run_on_host(call, shapes);
        if (PyContext_Exit(context) < 0)
            Py_CLEAR(results);
    }
    Py_XDECREF(context);
    return results;
}

static PyObject *operand_on_plugin(const Call *call, int index)
{
    return call_back("detached_as", "(OO)", call->operands[index],
                     dtype_descr[operand_dtype(call, index)]);
}

static PyObject *run_on_plugin(const Call *call, PyObject *shapes)
{
    const Op *op = call->op;
    PyObject *arguments[MAX_ARGUMENTS], *values[MAX_ARGUMENTS];
    if (regroup_operands(call, operand_on_plugin, false, arguments) < 0)
        return NULL;
    int count = keyword_values(call, values);
    PyObject *results = call_back("external_on_plugin", "(OOOONN)", op->definition,
                                  call->signature->definition, device_names[call->device], shapes,
                                  tuple_of(arguments, op->operand_count), tuple_of(values, count));
    release_all(arguments, op->operand_count);
    return results;
}

/* A tuple with a shape for each result. */
static PyObject *infer_shapes(const Call *call)
{
    PyObject *answer = evaluate_body(call, operand_as_given);
    return answer ? call_back("checked_shapes", "(OONN)", call->op->definition, call->signature->definition,
                              tuple_of(call->operands, call->operand_count), answer)
                  : NULL;
}

static bool depend_on_values(PyObject *shapes)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(shapes); i++) {
        PyObject *shape = PyTuple_GET_ITEM(shapes, i);
        for (Py_ssize_t axis = 0; axis < PyTuple_GET_SIZE(shape); axis++)
            if (PyTuple_GET_ITEM(shape, axis) == Py_None)
                return true;
    }
    return false;
}

int compute_external(Call *call)
{
    PyObject *shapes = cached_by_shapes(call, infer_shapes), *results;
    if (!shapes)
        return -1;
    unsigned long reads = value_reads; /* a formula learns of the function's only through shapes */
    if (call->device == DEVICE_META)
        results = call_back("empty_results", "(OOO)", call->signature->definition,
                            device_names[DEVICE_META], shapes);
    else if (is_plugin(call->device) && call->operand_count)
        results = run_on_plugin(call, shapes);
    else /* what a plug-in makes from nothing is made here too, and uploaded */
        results = run_quietly(call, shapes);
    value_reads = reads + depend_on_values(shapes);
    Py_DECREF(shapes);
    return take_results(call, results);
}
