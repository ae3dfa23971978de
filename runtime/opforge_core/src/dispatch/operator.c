/* An op as a method of Tensor, or as one side of a Python operator. */
#include "dispatch/op.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    Op *op;
    OperatorForm form;
} Operator;

static PyObject *operator_call(PyObject *self, PyObject *const *args, size_t nargsf,
                               PyObject *keywords)
{
    Operator *operator = (Operator *)self;
    if (operator->form == OPERATOR_METHOD)
        return op_vectorcall((PyObject *)operator->op, args, nargsf, keywords);
    if (PyVectorcall_NARGS(nargsf) != 2 || (keywords && PyTuple_GET_SIZE(keywords)))
        return PyErr_Format(PyExc_TypeError, "%U: the operator takes exactly two operands",
                            operator->op->name);
    if (!can_be_operand(args[1]) && !is_intercepting())
        Py_RETURN_NOTIMPLEMENTED;
    if (operator->form == OPERATOR_RIGHT)
        return op_apply(operator->op, (PyObject *[]){args[1], args[0]}, 2, NULL);
    return op_apply(operator->op, args, 2, operator->form == OPERATOR_IN_PLACE ? args[0] : NULL);
}

static PyObject *operator_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *op;
    int form;
    if (!PyArg_ParseTuple(args, "O!i", &OpType, &op, &form))
        return NULL;
    Operator *operator = (Operator *)type->tp_alloc(type, 0);
    if (operator) {
        operator->vectorcall = operator_call;
        operator->op = (Op *)Py_NewRef(op);
        operator->form = (OperatorForm)form;
    }
    return (PyObject *)operator;
}

static void operator_dealloc(Operator *operator)
{
    Py_DECREF(operator->op);
    Py_TYPE(operator)->tp_free(operator);
}

static PyObject *operator_bind(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(type))
{
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

static PyObject *op_attribute(Operator *operator, void *name)
{
    return PyObject_GetAttrString((PyObject *)operator->op, name);
}

static PyGetSetDef operator_properties[] = {
    {.name = "__doc__", .get = (getter)op_attribute, .closure = "__doc__"},
    {.name = "__name__", .get = (getter)op_attribute, .closure = "__name__"},
    {.name = "__signature__", .get = (getter)op_attribute, .closure = "__signature__"},
    {0},
};

PyTypeObject OperatorType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "opforge_core._C.Operator",
    .tp_basicsize = sizeof(Operator),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR,
    .tp_new = operator_new,
    .tp_dealloc = (destructor)operator_dealloc,
    .tp_call = PyVectorcall_Call,
    .tp_vectorcall_offset = offsetof(Operator, vectorcall),
    .tp_descr_get = operator_bind,
    .tp_getset = operator_properties,
};
