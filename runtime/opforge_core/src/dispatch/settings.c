/* A call's other arguments. Python converts them, but the usual values need no converting. */
#include "dispatch/op.h"

/* -1 if it is no plain int, or out of range. */
static long plain_axis(PyObject *item, int ndim)
{
    int overflow = 1;
    long axis = PyLong_CheckExact(item) ? PyLong_AsLongAndOverflow(item, &overflow) : 0;
    return overflow || axis < -ndim || axis >= ndim ? -1 : axis < 0 ? axis + ndim : axis;
}

/* The usual axes, which need no converter: one int, or a tuple of them in the axes' order. */
static PyObject *plain_axes(PyObject *value, int ndim)
{
    bool is_tuple = PyTuple_CheckExact(value);
    Py_ssize_t axes[MAX_DIMS], count = is_tuple ? PyTuple_GET_SIZE(value) : 1;
    for (Py_ssize_t i = 0; i < count; i++) {
        long axis = plain_axis(is_tuple ? PyTuple_GET_ITEM(value, i) : value, ndim);
        if (axis <= (i ? axes[i - 1] : -1) || i == MAX_DIMS)
            return NULL;
        axes[i] = axis;
    }
    return dims_tuple((int)count, axes);
}

static bool holds_only_ints(PyObject *tuple)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuple); i++)
        if (!PyLong_CheckExact(PyTuple_GET_ITEM(tuple, i)))
            return false;
    return true;
}

static bool needs_no_converter(const Parameter *parameter, PyObject *value)
{
    if (value == parameter->fallback && (value == Py_None || PyBool_Check(value)))
        return true;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(parameter->unchanged); i++)
        if ((PyObject *)Py_TYPE(value) == PyTuple_GET_ITEM(parameter->unchanged, i))
            return !PyTuple_CheckExact(value) || holds_only_ints(value);
    return false;
}

PyObject *convert_value(const Call *call, const Parameter *parameter)
{
    PyObject *value = call->values[parameter->position];
    if (needs_no_converter(parameter, value))
        return Py_NewRef(value);
    /* Axes are checked against the operands' rank after broadcasting. Indices don't broadcast. */
    bool folds = call->op->kind == KIND_REDUCTION || call->op->kind == KIND_SCAN;
    int ndim = 0;
    for (int i = 0; i < call->tensor_count; i++)
        if (call->operands[i] && (call->given[i].parameter->role != ROLE_INT || folds))
            ndim = Py_MAX(ndim, call->operands[i]->ndim);
    PyObject *axes = parameter->role == ROLE_AXES ? plain_axes(value, ndim) : NULL;
    return axes || PyErr_Occurred() ? axes
                                    : PyObject_CallFunction(parameter->convert, "Oi", value, ndim);
}

int convert_settings(Call *call)
{
    for (int i = 0; i < call->op->parameter_count; i++) {
        const Parameter *parameter = &call->op->parameters[i];
        if (parameter->role > ROLE_SCALAR &&
            !(call->settings[parameter->index] = convert_value(call, parameter)))
            return -1;
    }
    return 0;
}

void fill_settings(Call *call)
{
    for (int i = 0; i < call->op->parameter_count; i++) {
        const Parameter *parameter = &call->op->parameters[i];
        PyObject **setting = &call->settings[parameter->index];
        if (parameter->role == ROLE_DTYPE)
            Py_SETREF(*setting, Py_NewRef(dtype_descr[call->signature->dtype]));
        else if (parameter->role == ROLE_DEVICE)
            Py_SETREF(*setting, Py_NewRef(device_names[call->device]));
    }
}
