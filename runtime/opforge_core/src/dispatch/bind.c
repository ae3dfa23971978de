/* From a call's arguments to a value for each parameter, and to the flat sequence of its operands. */
#include "dispatch/op.h"

enum { MOST_OPERANDS = INT_MAX / 4 }; /* so that a node can number each one's value and shape */

static int find_parameter(const Op *op, PyObject *name)
{
    /* Both are interned, unless the caller has built the name. */
    for (int i = 0; i < op->parameter_count; i++)
        if (name == op->parameters[i].name)
            return i;
    for (int i = 0; i < op->parameter_count; i++)
        if (PyUnicode_Compare(name, op->parameters[i].name) == 0)
            return i;
    for (int i = 0; i < op->parameter_count; i++)
        for (Py_ssize_t j = 0; j < PyTuple_GET_SIZE(op->parameters[i].aliases); j++)
            if (PyUnicode_Compare(name, PyTuple_GET_ITEM(op->parameters[i].aliases, j)) == 0)
                return i;
    return -1;
}

static int bind_keyword(Call *call, PyObject *name, PyObject *value)
{
    const Op *op = call->op;
    if (op->has_out && PyUnicode_GET_LENGTH(name) == 3 &&
        PyUnicode_CompareWithASCIIString(name, "out") == 0) {
        call->out = value == Py_None ? NULL : value;
        return 0;
    }
    int i = find_parameter(op, name);
    if (i < 0 || i == op->variadic)
        return discard(call_back("refuse_keyword", "(OO)", op, name));
    if (call->values[i] && PyTuple_GET_SIZE(op->parameters[i].aliases))
        return discard(PyErr_Format(PyExc_TypeError,
                                    "%U() got multiple values for argument %R, which has the aliases %R",
                                    op->name, op->parameters[i].name, op->parameters[i].aliases));
    if (call->values[i])
        return discard(PyErr_Format(PyExc_TypeError, "%U() got multiple values for argument %R",
                                    op->name, name));
    call->values[i] = value;
    return 0;
}

/* Takes over `tuple`. A list is held as one, since Python code may run and change it meanwhile. */
static int hold_list(Call *call, int position, PyObject *tuple)
{
    if (!tuple)
        return -1;
    call->values[position] = call->lists[call->list_count++] = tuple;
    return 0;
}

static int bind_values(Call *call, PyObject *const *args, Py_ssize_t count, PyObject *keywords)
{
    const Op *op = call->op;
    Py_ssize_t named = op->variadic < 0 ? count : Py_MIN(count, op->variadic);
    if (named > op->public_count)
        return discard(PyErr_Format(PyExc_TypeError,
                                    "%U() takes at most %d positional arguments (%zd given)",
                                    op->name, op->public_count, count));
    for (int i = 0; i < op->parameter_count; i++)
        call->values[i] = i < named ? args[i] : NULL;
    if (op->variadic >= 0 &&
        hold_list(call, op->variadic, count > named ? tuple_of((void *)(args + named), count - named)
                                                    : PyTuple_New(0)) < 0)
        return -1;
    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++)
        if (bind_keyword(call, PyTuple_GET_ITEM(keywords, i), args[count + i]) < 0)
            return -1;
    for (int i = (int)named; i < op->parameter_count; i++)
        if (!call->values[i] && !(call->values[i] = op->parameters[i].fallback))
            return discard(PyErr_Format(PyExc_TypeError, "%U() missing required argument %R",
                                        op->name, op->parameters[i].name));
    return 0;
}

static PyObject *items_of(const Op *op, const Parameter *parameter, PyObject *value)
{
    if (PyList_CheckExact(value)) {
        /* Not PyList_AsTuple, which reads the list's items after a finalizer may have freed them. */
        Py_ssize_t count = PyList_GET_SIZE(value);
        PyObject *items = PyTuple_New(count);
        if (!items)
            return NULL;
        if (count == PyList_GET_SIZE(value)) {
            for (Py_ssize_t i = 0; i < count; i++)
                PyTuple_SET_ITEM(items, i, Py_NewRef(PyList_GET_ITEM(value, i)));
            return items;
        }
        Py_DECREF(items);
    }
    return PyTuple_CheckExact(value)
               ? Py_NewRef(value)
               : call_back("list_items", "(OOO)", op->name, parameter->name, value);
}

/* How many operands the parameter gives in this call, or -1. */
static Py_ssize_t count_items(Call *call, const Parameter *parameter)
{
    const Op *op = call->op;
    PyObject **value = &call->values[parameter->position];
    if (!is_list(parameter))
        return parameter->form == FORM_SINGLE || *value != Py_None;
    if (parameter->form == FORM_LIST &&
        hold_list(call, parameter->position, items_of(op, parameter, *value)) < 0)
        return -1;
    if (PyTuple_GET_SIZE(*value) || (op->length && op->tensor_count == 1))
        return PyTuple_GET_SIZE(*value);
    return discard(PyErr_Format(PyExc_ValueError, "%U: argument %R needs at least one tensor",
                                op->name, parameter->name));
}

static int flatten_operands(Call *call)
{
    const Op *op = call->op;
    int total = call->starts[0] = 0;
    for (int i = 0; i < op->operand_count; i++) {
        Py_ssize_t count = count_items(call, op->operands[i]);
        if (count < 0)
            return -1;
        if (count > MOST_OPERANDS - total)
            return discard(PyErr_Format(PyExc_ValueError, "%U: too many tensors", op->name));
        call->starts[i + 1] = total += (int)count;
    }
    if (total > MAX_ARGUMENTS) {
        Given *block = PyMem_Malloc((size_t)total * (sizeof(Given) + sizeof(Tensor *)));
        if (!block)
            return discard(PyErr_NoMemory());
        call->given = block;
        call->operands = (Tensor **)(block + total);
    }
    for (int i = 0; i < op->operand_count; i++) {
        const Parameter *parameter = op->operands[i];
        PyObject *value = call->values[parameter->position];
        for (int at = call->starts[i]; at < call->starts[i + 1]; at++) {
            PyObject *item = is_list(parameter) ? PyTuple_GET_ITEM(value, at - call->starts[i]) : value;
            call->given[at] = (Given){parameter, item};
            call->operands[at] = NULL;
        }
    }
    call->tensor_count = call->starts[op->tensor_count];
    call->operand_count = total;
    return 0;
}

static inline int find_operands(Call *call)
{
    const Op *op = call->op;
    for (int i = op->public_count; i < op->parameter_count; i++) {
        const Parameter *flag = &op->parameters[i];
        if (call->values[flag->flag_of] == Py_None) {
            call->values[flag->flag_of] = flag->stand_in;
            call->values[i] = Py_False;
        }
    }
    if (op->count_varies)
        return flatten_operands(call);
    for (int i = 0; i < op->operand_count; i++) {
        call->given[i] = (Given){op->operands[i], call->values[op->operands[i]->position]};
        call->operands[i] = NULL;
    }
    call->tensor_count = op->tensor_count;
    call->operand_count = op->operand_count;
    return 0;
}

int bind_call(Call *call, PyObject *const *args, Py_ssize_t count, PyObject *keywords)
{
    return bind_values(call, args, count, keywords) < 0 ? -1 : find_operands(call);
}

int bind_each(Call *call, PyObject *values)
{
    const Op *op = call->op;
    if (!PyTuple_Check(values) || PyTuple_GET_SIZE(values) != op->parameter_count)
        return discard(PyErr_Format(PyExc_TypeError, "%U: expected a tuple of %d values", op->name,
                                    op->parameter_count));
    return bind_items(call, PySequence_Fast_ITEMS(values));
}

int bind_items(Call *call, PyObject *const *values)
{
    const Op *op = call->op;
    for (int i = 0; i < op->parameter_count; i++)
        call->values[i] = values[i];
    if (op->variadic >= 0 &&
        hold_list(call, op->variadic, PySequence_Tuple(call->values[op->variadic])) < 0)
        return -1;
    return find_operands(call);
}

static PyObject *argument_at(const Call *call, int index, Presenter present)
{
    const Parameter *parameter = call->op->operands[index];
    int first = first_operand(call, index), count = first_operand(call, index + 1) - first;
    if (!is_list(parameter))
        return count ? present(call, first) : Py_NewRef(Py_None);
    PyObject *items = PyTuple_New(count);
    for (int i = 0; items && i < count; i++) {
        PyObject *item = present(call, first + i);
        PyTuple_SET_ITEM(items, i, item);
        if (!item)
            Py_CLEAR(items);
    }
    return items;
}

int regroup_operands(const Call *call, Presenter present, bool for_expression, PyObject **arguments)
{
    for (int i = 0; i < call->op->operand_count; i++) {
        arguments[i] = argument_at(call, i, present);
        if (arguments[i] && for_expression && is_list(call->op->operands[i]))
            arguments[i] = call_back("TensorList", "(N)", arguments[i]);
        if (!arguments[i]) {
            release_all(arguments, i);
            return -1;
        }
    }
    return 0;
}
