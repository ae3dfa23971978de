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
    const Signature *signature = op->signatures[forced != DT_NONE ? given : op->compute_dtype[given]];
    if (!signature)
        discard(call_back("refuse_dtype", "(OOO)", op, dtype_descr[given],
                          forced != DT_NONE ? Py_True : Py_False));
    return signature;
}

static int find_device(Call *call, PyObject *const *values)
{
    const Op *op = call->op;
    bool found = false;
    call->device = DEVICE_CPU;
    for (int i = 0; i < op->parameter_count; i++) {
        const Parameter *parameter = &op->parameters[i];
        if (parameter->role >= ROLE_SCALAR || !is_tensor(values[i]))
            continue;
        Tensor *tensor = call->operands[parameter->index] = (Tensor *)Py_NewRef(values[i]);
        if (found && device_of(tensor) != call->device)
            return discard(PyErr_Format(
                PyExc_ValueError, "%U: got tensors on devices %R and %R; move one with to_device",
                op->name, device_names[call->device], device_names[device_of(tensor)]));
        call->device = device_of(tensor);
        found = true;
    }
    for (int i = 0; op->setting_with[ROLE_DEVICE] >= 0 && i < op->parameter_count; i++)
        if (op->parameters[i].role == ROLE_DEVICE && values[i] != Py_None &&
            !device_converter(values[i], &call->device))
            return -1;
    return 0;
}

/* Makes a tensor on the call's device of every operand that isn't a Python scalar. */
static int gather_tensors(Call *call, PyObject *const *values)
{
    const Op *op = call->op;
    for (int i = 0; i < op->parameter_count; i++) {
        const Parameter *parameter = &op->parameters[i];
        if (parameter->role >= ROLE_SCALAR)
            continue;
        Tensor **operand = &call->operands[parameter->index];
        if (*operand ? device_of(*operand) == call->device : scalar_dtype(values[i]) != DT_NONE)
            continue;
        Py_XSETREF(*operand, (Tensor *)call_back("make_operand", "(OOOO)", op->name,
                                                 parameter->name, values[i],
                                                 device_names[call->device]));
        if (!*operand)
            return -1;
    }
    return 0;
}

/* The usual axes, which need no converter: one int, or a tuple that is already as it would be. */
static PyObject *plain_axes(PyObject *value, int ndim)
{
    bool is_tuple = PyTuple_CheckExact(value);
    long axis = 0, previous = -1;
    for (Py_ssize_t i = 0; i < (is_tuple ? PyTuple_GET_SIZE(value) : 1); i++, previous = axis) {
        PyObject *item = is_tuple ? PyTuple_GET_ITEM(value, i) : value;
        int overflow = 1;
        axis = PyLong_CheckExact(item) ? PyLong_AsLongAndOverflow(item, &overflow) : 0;
        axis += !is_tuple && axis < 0 ? ndim : 0;
        if (overflow || axis <= previous || axis >= ndim)
            return NULL;
    }
    return is_tuple ? Py_NewRef(value) : Py_BuildValue("(l)", axis);
}

static PyObject *convert(const Call *call, const Parameter *parameter, PyObject *value)
{
    if (value == parameter->fallback && value == Py_None)
        return Py_NewRef(value);
    if (PyBool_Check(value) && (value == parameter->fallback || parameter->role == ROLE_KEEPDIMS))
        return Py_NewRef(value);
    /* Axes are checked against the operands' rank after broadcasting. Indices don't broadcast. */
    const Op *op = call->op;
    int ndim = 0;
    for (const Parameter *each = op->parameters; each < op->parameters + op->parameter_count; each++)
        if (each->role < ROLE_SCALAR && call->operands[each->index] &&
            (each->role != ROLE_INT || op->kind == KIND_REDUCTION))
            ndim = Py_MAX(ndim, call->operands[each->index]->ndim);
    PyObject *axes = parameter->role == ROLE_AXES ? plain_axes(value, ndim) : NULL;
    return axes || PyErr_Occurred() ? axes
                                    : PyObject_CallFunction(parameter->convert, "Oi", value, ndim);
}

static int convert_settings(Call *call, PyObject *const *values)
{
    for (int i = 0; call->op->setting_count && i < call->op->parameter_count; i++) {
        const Parameter *parameter = &call->op->parameters[i];
        if (parameter->role > ROLE_SCALAR &&
            !(call->settings[parameter->index] = convert(call, parameter, values[i])))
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

static int check_integers(Call *call, const Parameter *parameter, DType dtype)
{
    Tensor **operand = &call->operands[parameter->index];
    if (!is_integer(dtype))
        return refuse_argument(call, parameter, dtype, "of an integer dtype");
    if (dtype == DT_U64)
        Py_SETREF(*operand, (Tensor *)call_back("saturated_int64", "(O)", *operand));
    return dtype == DT_U64 && !*operand ? -1 : 0;
}

static int promote_operands(Call *call, PyObject *const *values, bool *all_integers)
{
    Op *op = call->op;
    unsigned strong = 0;
    DType weak = DT_NONE, forced = DT_NONE;
    PyObject *dtype_setting = call_setting(call, ROLE_DTYPE);
    if (dtype_setting && !dtype_converter(dtype_setting, &forced))
        return -1;
    *all_integers = true;
    for (int i = 0; i < op->parameter_count; i++) {
        const Parameter *parameter = &op->parameters[i];
        bool is_number = parameter->role == ROLE_NUMBER;
        if (parameter->role >= ROLE_SCALAR && !is_number)
            continue;
        Tensor *tensor = is_number ? NULL : call->operands[parameter->index];
        DType dtype = tensor ? tensor->dtype
                             : scalar_dtype(is_number ? call->settings[parameter->index] : values[i]);
        if (parameter->role == ROLE_MASK && dtype != DT_BOOL)
            return refuse_argument(call, parameter, dtype, "bool");
        if (parameter->role == ROLE_INT && check_integers(call, parameter, dtype) < 0)
            return -1;
        if (parameter->role == ROLE_MASK || parameter->role == ROLE_INT || dtype == DT_NONE)
            continue;
        if (is_complex(dtype) && parameter->role == ROLE_REAL)
            return refuse_argument(call, parameter, dtype, "real");
        if (is_complex(dtype) && forced != DT_NONE && forced != DT_BOOL && !is_complex(forced))
            return discard(PyErr_Format(
                PyExc_TypeError, "%U: casting %S to %S would drop the imaginary part; take real() "
                "or abs() first", op->name, dtype_descr[dtype], dtype_descr[forced]));
        *all_integers &= !is_inexact(dtype);
        if (tensor)
            strong |= 1u << dtype;
        else if (weak == DT_NONE || dtype > weak)
            weak = dtype;
    }
    return (call->signature = find_signature(op, strong, weak, forced)) ? 0 : -1;
}

static int wrap_scalars(Call *call, PyObject *const *values)
{
    for (int i = 0; i < call->op->parameter_count; i++) {
        const Parameter *parameter = &call->op->parameters[i];
        int index = parameter->index;
        if (parameter->role > ROLE_SCALAR || call->operands[index])
            continue;
        bool is_ready = parameter->role != ROLE_SCALAR ||
                        (PyFloat_CheckExact(values[i]) && is_inexact(call->signature->operands[index]));
        PyObject *scalar = is_ready ? Py_NewRef(values[i]) : convert(call, parameter, values[i]);
        if (scalar)
            call->operands[index] =
                tensor_from_scalar(scalar, call->signature->operands[index], call->device);
        Py_XDECREF(scalar);
        if (!call->operands[index])
            return -1;
    }
    return 0;
}

/* No dtype holds both int64 and uint64, or uint8 and -1. An op that only compares its two
   operands can take the sign of their difference, and zero, instead. */
static int replace_by_order(Call *call, PyObject *const *values)
{
    PyObject *given[2];
    for (int i = 0; i < 2; i++)
        given[i] = scalar_dtype(values[i]) != DT_NONE ? values[i] : (PyObject *)call->operands[i];
    Tensor *sign = (Tensor *)call_back("sign_of_difference", "(OOOO)", call->op->name, given[0],
                                       given[1], device_names[call->device]);
    if (!sign)
        return -1;
    Py_XSETREF(call->operands[0], sign);
    Py_XSETREF(call->operands[1], tensor_zeros(0, NULL, DT_I8, call->device));
    call->signature = call->operands[1] ? find_signature(call->op, 1u << DT_I8, DT_NONE, DT_NONE) : NULL;
    return call->signature ? 0 : -1;
}

int resolve_call(Call *call, PyObject *const *values)
{
    bool all_integers;
    if (find_device(call, values) < 0 || gather_tensors(call, values) < 0 ||
        convert_settings(call, values) < 0 || promote_operands(call, values, &all_integers) < 0)
        return -1;
    bool by_order = call->op->compares_order && all_integers;
    if (by_order && is_inexact(call->signature->operands[0]))
        return replace_by_order(call, values);
    if (wrap_scalars(call, values) == 0)
        return 0;
    if (!by_order || !PyErr_ExceptionMatches(PyExc_OverflowError))
        return -1;
    PyErr_Clear();
    return replace_by_order(call, values);
}
