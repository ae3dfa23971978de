/* From a call's values to its device, its dtypes and its operand tensors. */
#include "dispatch/op.h"

bool can_be_operand(PyObject *object)
{
    return is_tensor(object) || PyFloat_Check(object) || PyLong_Check(object) ||
           PyComplex_Check(object) || PyArray_Check(object) || PyArray_IsScalar(object, Generic) ||
           PyList_Check(object) || PyTuple_Check(object);
}

const Signature *find_signature(Op *op, unsigned strong, DType weak, DType forced)
{
    DType given = forced != DT_NONE ? forced : promote(strong, weak);
    DType compute = forced != DT_NONE ? given : op->compute_dtype[given];
    if (!op->signatures[compute] && op_load_signature(op, compute) < 0)
        return NULL;
    const Signature *signature = op->signatures[compute];
    if (!signature)
        discard(call_back("refuse_dtype", "(OOO)", op, dtype_descr[given],
                          forced != DT_NONE ? Py_True : Py_False));
    return signature;
}

static int find_device(Call *call)
{
    const Op *op = call->op;
    bool found = false;
    call->device = DEVICE_CPU;
    for (int i = 0; i < call->tensor_count; i++) {
        if (!is_tensor(call->given[i].value))
            continue;
        Tensor *tensor = call->operands[i] = (Tensor *)Py_NewRef(call->given[i].value);
        if (found && device_of(tensor) != call->device)
            return discard(PyErr_Format(
                PyExc_ValueError, "%U: got tensors on devices %R and %R; move one with to_device",
                op->name, device_names[call->device], device_names[device_of(tensor)]));
        call->device = device_of(tensor);
        found = true;
    }
    for (int i = 0; op->setting_with[ROLE_DEVICE] >= 0 && i < op->parameter_count; i++)
        if (op->parameters[i].role == ROLE_DEVICE && call->values[i] != Py_None &&
            !device_converter(call->values[i], &call->device))
            return -1;
    return 0;
}

/* A tensor that needn't move, or a Python scalar that will get the call's dtype. A scalar has a
   dtype of its own as a model, and in an op with a length, which converts nothing. */
static bool can_stay(const Call *call, int index)
{
    const Given *given = &call->given[index];
    if (call->operands[index])
        return device_of(call->operands[index]) == call->device || given->parameter->role == ROLE_LIKE;
    return scalar_dtype(given->value) != DT_NONE && given->parameter->role != ROLE_LIKE &&
           !call->op->length;
}

/* Makes a tensor on the call's device of every other tensor argument. */
static int gather_tensors(Call *call)
{
    for (int i = 0; i < call->tensor_count; i++) {
        if (can_stay(call, i))
            continue;
        const Given *given = &call->given[i];
        Py_XSETREF(call->operands[i], (Tensor *)call_back("make_operand", "(OOOO)", call->op->name,
                                                          given->parameter->name, given->value,
                                                          device_names[call->device]));
        if (!call->operands[i])
            return -1;
    }
    return 0;
}

static int refuse_argument(const Call *call, const Parameter *parameter, DType dtype,
                           const char *expected)
{
    return discard(PyErr_Format(PyExc_TypeError, "%U: argument %R must be %s, not %S",
                                call->op->name, parameter->name, expected, dtype_descr[dtype]));
}

static int check_integers(Call *call, int index, DType dtype)
{
    Tensor **operand = &call->operands[index];
    if (!is_integer(dtype))
        return refuse_argument(call, call->given[index].parameter, dtype, "of an integer dtype");
    if (dtype == DT_U64 && !call->given[index].parameter->is_key)
        Py_SETREF(*operand, (Tensor *)call_back("saturated_int64", "(O)", *operand));
    return dtype == DT_U64 && !*operand ? -1 : 0;
}

/* The dtypes that take part in a call's promotion; see `promote`. */
typedef struct {
    unsigned strong, models;
    DType weak, any_complex; /* DT_NONE if there is no such one */
    bool all_integers;
} Inputs;

static void add_input(Inputs *inputs, DType dtype, bool is_strong)
{
    inputs->all_integers &= !is_inexact(dtype);
    if (is_complex(dtype))
        inputs->any_complex = dtype;
    if (is_strong)
        inputs->strong |= 1u << dtype;
    else if (inputs->weak == DT_NONE || dtype > inputs->weak)
        inputs->weak = dtype;
}

static int read_inputs(Call *call, Inputs *inputs)
{
    const Op *op = call->op;
    *inputs = (Inputs){.weak = DT_NONE, .any_complex = DT_NONE, .all_integers = true};
    for (int i = 0; i < call->tensor_count; i++) {
        const Parameter *parameter = call->given[i].parameter;
        const Tensor *tensor = call->operands[i];
        DType dtype = tensor ? tensor->dtype : scalar_dtype(call->given[i].value);
        if (parameter->role == ROLE_REAL && is_complex(dtype))
            return refuse_argument(call, parameter, dtype, "real");
        if (parameter->role <= ROLE_REAL)
            add_input(inputs, dtype, tensor != NULL);
        else if (parameter->role == ROLE_LIKE)
            inputs->models |= 1u << dtype;
        else if (parameter->role == ROLE_MASK && dtype != DT_BOOL)
            return refuse_argument(call, parameter, dtype, "bool");
        else if (parameter->role == ROLE_INT && check_integers(call, i, dtype) < 0)
            return -1;
    }
    for (int i = 0; op->setting_with[ROLE_NUMBER] >= 0 && i < op->parameter_count; i++) {
        const Parameter *parameter = &op->parameters[i];
        DType dtype = parameter->role == ROLE_NUMBER ? scalar_dtype(call->settings[parameter->index])
                                                     : DT_NONE;
        if (dtype != DT_NONE)
            add_input(inputs, dtype, false);
    }
    return 0;
}

static int choose_signature(Call *call, const Inputs *inputs)
{
    Op *op = call->op;
    DType forced = DT_NONE;
    PyObject *dtype_setting = call_setting(call, ROLE_DTYPE);
    if (dtype_setting && !dtype_converter(dtype_setting, &forced))
        return -1;
    DType imposed = forced == DT_NONE && inputs->models
                        ? op->compute_dtype[promote(inputs->models, DT_NONE)]
                        : forced;
    bool is_real = imposed != DT_NONE && imposed != DT_BOOL && !is_complex(imposed);
    if (is_real && inputs->any_complex != DT_NONE)
        return discard(PyErr_Format(
            PyExc_TypeError, "%U: casting %S to %S would drop the imaginary part; take real() or "
            "abs() first", op->name, dtype_descr[inputs->any_complex], dtype_descr[imposed]));
    call->signature = inputs->models ? find_signature(op, inputs->models, DT_NONE, forced)
                                     : find_signature(op, inputs->strong, inputs->weak, forced);
    return call->signature ? 0 : -1;
}

/* A formula passes a parameter on as a tensor, which on meta has no value to read. */
static bool is_unknown_number(const Call *call, PyObject *value, DType dtype)
{
    if (call->device != DEVICE_META || !is_tensor(value))
        return false;
    const Tensor *tensor = (const Tensor *)value;
    return device_of(tensor) == DEVICE_META && !tensor->ndim && tensor->dtype == dtype;
}

static int wrap_scalars(Call *call)
{
    for (int i = 0; i < call->operand_count; i++) {
        if (call->operands[i])
            continue;
        const Given *given = &call->given[i];
        DType dtype = operand_dtype(call, i);
        if (i >= call->tensor_count && is_unknown_number(call, given->value, dtype)) {
            call->operands[i] = (Tensor *)Py_NewRef(given->value);
            continue;
        }
        bool is_ready = i < call->tensor_count ||
                        (PyFloat_CheckExact(given->value) && is_inexact(dtype));
        PyObject *scalar = is_ready ? Py_NewRef(given->value) : convert_value(call, given->parameter);
        if (scalar)
            call->operands[i] = tensor_from_scalar(scalar, dtype, call->device);
        Py_XDECREF(scalar);
        if (!call->operands[i])
            return -1;
    }
    return 0;
}

/* No dtype holds both int64 and uint64, or uint8 and -1. An op that only compares its two
   operands can take the sign of their difference, and zero, instead. */
static int replace_by_order(Call *call)
{
    PyObject *given[2], *const *values = call->values;
    for (int i = 0; i < 2; i++)
        given[i] = scalar_dtype(values[i]) != DT_NONE ? values[i] : (PyObject *)call->operands[i];
    Tensor *sign = (Tensor *)call_back("sign_of_difference", "(OOOO)", call->op->name, given[0],
                                       given[1], device_names[call->device]);
    if (!sign)
        return -1;
    Py_XSETREF(call->operands[0], sign);
    Py_XSETREF(call->operands[1], tensor_zeros(0, NULL, DT_I8, call->device));
    call->signature =
        call->operands[1] ? find_signature(call->op, 1u << DT_I8, DT_NONE, DT_NONE) : NULL;
    return call->signature ? 0 : -1;
}

int resolve_call(Call *call)
{
    const Op *op = call->op;
    Inputs inputs;
    if (find_device(call) < 0 || gather_tensors(call) < 0 ||
        (op->setting_count && convert_settings(call) < 0) || read_inputs(call, &inputs) < 0 ||
        choose_signature(call, &inputs) < 0)
        return -1;
    if (op->fills_settings)
        fill_settings(call);
    bool by_order = op->compares_order && inputs.all_integers;
    if (by_order && is_inexact(call->signature->operands[0]))
        return replace_by_order(call);
    if (wrap_scalars(call) == 0)
        return 0;
    if (!by_order || !PyErr_ExceptionMatches(PyExc_OverflowError))
        return -1;
    PyErr_Clear();
    return replace_by_order(call);
}
