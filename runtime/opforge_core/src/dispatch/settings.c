/* A call's other arguments. Python converts them, unless they are usual, or were met lately. */
#include "dispatch/op.h"
#include "tensor/sharing.h"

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

static bool is_plain_end(PyObject *end) { return end == Py_None || PyLong_CheckExact(end); }

static bool is_basic_index(PyObject *item)
{
    const PySliceObject *slice = (PySliceObject *)item;
    return PySlice_Check(item)
               ? is_plain_end(slice->start) && is_plain_end(slice->stop) && is_plain_end(slice->step)
               : is_plain_end(item) || item == Py_Ellipsis;
}

static bool is_index_array(PyObject *item)
{
    if (PyArray_CheckExact(item)) {
        const PyArray_Descr *descr = PyArray_DESCR((PyArrayObject *)item);
        return PyArray_NDIM((PyArrayObject *)item) && (descr == dtype_descr[DT_I64] || descr == dtype_descr[DT_BOOL]);
    }
    const Tensor *tensor = (Tensor *)item;
    return is_tensor(item) && tensor->ndim && (tensor->dtype == DT_I64 || tensor->dtype == DT_BOOL) &&
           device_of(tensor) < DEVICE_META;
}

/* A copy, since backward keeps it. */
static PyObject *frozen_indices(PyObject *item)
{
    value_reads++;
    PyObject *array = is_tensor(item) ? tensor_read_as_array((Tensor *)item) : Py_NewRef(item);
    if (array)
        Py_SETREF(array, PyArray_NewCopy((PyArrayObject *)array, NPY_KEEPORDER));
    return array;
}

/* The usual keys, as the converter would give them. NULL with no error set for any other. */
static PyObject *usual_key(PyObject *value)
{
    bool is_tuple = PyTuple_CheckExact(value);
    PyObject *const *items = is_tuple ? PySequence_Fast_ITEMS(value) : &value;
    Py_ssize_t count = is_tuple ? PyTuple_GET_SIZE(value) : 1, basic = 0;
    while (basic < count && is_basic_index(items[basic]))
        basic++;
    if (is_tuple && basic == count)
        return Py_NewRef(value);
    PyObject *key = PyTuple_New(count);
    for (Py_ssize_t i = 0; key && i < count; i++) {
        PyObject *item = is_basic_index(items[i])   ? Py_NewRef(items[i])
                         : is_index_array(items[i]) ? frozen_indices(items[i])
                                                    : NULL;
        PyTuple_SET_ITEM(key, i, item);
        if (!item)
            Py_CLEAR(key);
    }
    return key;
}

static void describe_value(const Parameter *parameter, PyObject *value, int ndim, Key *key)
{
    key_start(key, (int64_t)ndim << 8 | parameter->position);
    key_add_setting(key, value);
}

static PyObject *run_converter(Op *op, const Parameter *parameter, PyObject *value, int ndim)
{
    Key key, now;
    describe_value(parameter, value, ndim, &key);
    PyObject *converted = memo_find(op->memo, &key);
    if (converted || !(converted = PyObject_CallFunction(parameter->convert, "Oi", value, ndim)))
        return converted;
    describe_value(parameter, converted, ndim, &now);
    if (!key_is_valid(&now)) /* it may be an array, which calls must not share */
        return converted;
    describe_value(parameter, value, ndim, &now); /* a list may have changed meanwhile */
    if (keys_are_equal(&key, &now))
        memo_keep(&op->memo, &key, converted);
    return converted;
}

PyObject *convert_value(const Call *call, const Parameter *parameter)
{
    PyObject *value = call->values[parameter->position];
    if (needs_no_converter(parameter, value))
        return Py_NewRef(value);
    PyObject *key = parameter->is_index ? usual_key(value) : NULL;
    if (key || (parameter->is_index && PyErr_Occurred()))
        return key;
    /* Axes are checked against the operands' rank after broadcasting. Indices don't broadcast. */
    bool folds = call->op->kind == KIND_REDUCTION || call->op->kind == KIND_SCAN;
    int ndim = 0;
    for (int i = 0; i < call->tensor_count; i++)
        if (call->operands[i] && (call->given[i].parameter->role != ROLE_INT || folds))
            ndim = Py_MAX(ndim, call->operands[i]->ndim);
    return run_converter(call->op, parameter, value, ndim);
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
