/* The Op type: a public function, whose tables are read from Python on first use. */
#include "dispatch/op.h"

#include <structmember.h>

static PyObject *or_null(PyObject *object) { return object == Py_None ? NULL : object; }

static int require(bool condition)
{
    if (!condition)
        PyErr_SetString(PyExc_ValueError, "malformed op definition");
    return condition;
}

static int read_kernel(PyObject *object, void *kernel)
{
    *(PyObject **)kernel = or_null(object);
    return require(object == Py_None || Py_IS_TYPE(object, &KernelType));
}

static int read_stages(PyObject *tuple, Kernel **kernels)
{
    int valid = require(PyTuple_GET_SIZE(tuple) <= STAGE_COUNT);
    for (int i = 0; valid && i < PyTuple_GET_SIZE(tuple); i++)
        valid = read_kernel(PyTuple_GET_ITEM(tuple, i), &kernels[i]);
    return valid;
}

static int read_dtypes(PyObject *tuple, DType *dtypes, int count)
{
    int valid = require(PyTuple_GET_SIZE(tuple) == count);
    for (int i = 0; i < count && valid; i++)
        valid = dtype_converter(PyTuple_GET_ITEM(tuple, i), &dtypes[i]);
    return valid;
}

static int read_gradient(PyObject *object, Gradient *gradient)
{
    const char *sources;
    Py_ssize_t count;
    if (object == Py_None)
        return 1;
    if (!PyArg_ParseTuple(object, "Iy#O&O", &gradient->targets, &sources, &count, read_kernel,
                          &gradient->kernel, &gradient->formula) ||
        !require(count <= MAX_OPERANDS))
        return 0;
    gradient->formula = or_null(gradient->formula);
    gradient->source_count = (int)count;
    memcpy(gradient->sources, sources, (size_t)count);
    return 1;
}

static int read_signature(Op *op, PyObject *object)
{
    DType dtype;
    PyObject *operands, *results, *kernels, *gradients, *joint, *quick;
    if (!PyArg_ParseTuple(object, "O&O!O!O!O!OO!", dtype_converter, &dtype, &PyTuple_Type, &operands,
                          &PyTuple_Type, &results, &PyTuple_Type, &kernels, &PyTuple_Type,
                          &gradients, &joint, &PyTuple_Type, &quick))
        return 0;
    Signature *signature =
        PyMem_Calloc(1, sizeof(Signature) + (size_t)op->operand_count * sizeof(Gradient));
    if (!signature)
        return PyErr_NoMemory() != NULL;
    signature->definition = object;
    signature->dtype = dtype;
    int valid = read_dtypes(operands, signature->operands, op->operand_count) &&
                read_dtypes(results, signature->results, op->result_count) &&
                read_gradient(joint, &signature->joint) &&
                read_stages(kernels, signature->kernels) && read_stages(quick, signature->quick) &&
                require(PyTuple_GET_SIZE(gradients) <= op->operand_count);
    for (int i = 0; valid && i < PyTuple_GET_SIZE(gradients); i++)
        valid = read_gradient(PyTuple_GET_ITEM(gradients, i), &signature->gradients[i]);
    if (valid && !op->signatures[dtype]) /* another thread may have been first */
        op->signatures[dtype] = signature;
    else
        PyMem_Free(signature);
    return valid;
}

int op_load_signature(Op *op, DType dtype)
{
    PyObject *object = PyObject_CallMethod(op->assembler, "find", "s", dtype_names[dtype]);
    int valid = object && (object == Py_None || read_signature(op, object));
    Py_XDECREF(object);
    return valid ? 0 : -1;
}

static int read_form(PyObject *name, void *form)
{
    static const char *const names[FORM_COUNT] = FORM_NAMES;
    int found = PyUnicode_Check(name) ? 0 : FORM_COUNT;
    while (found < FORM_COUNT && PyUnicode_CompareWithASCIIString(name, names[found]) != 0)
        found++;
    *(Form *)form = (Form)found;
    return require(found < FORM_COUNT);
}

static int read_parameters(Op *op, PyObject *parameters)
{
    if (!require(PyTuple_GET_SIZE(parameters) <= MAX_ARGUMENTS))
        return 0;
    op->parameter_count = (int)PyTuple_GET_SIZE(parameters);
    op->tensor_count = op->setting_count = op->public_count = 0;
    op->variadic = -1;
    for (int role = 0; role < ROLE_COUNT; role++)
        op->setting_with[role] = -1;
    for (int i = 0; i < op->parameter_count; i++) {
        Parameter *parameter = &op->parameters[i];
        int role, required;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(parameters, i), "UipOOO&O!O!iOpp", &parameter->name, &role,
                              &required, &parameter->fallback, &parameter->convert, read_form,
                              &parameter->form, &PyTuple_Type, &parameter->unchanged,
                              &PyTuple_Type, &parameter->aliases, &parameter->flag_of,
                              &parameter->stand_in, &parameter->is_key, &parameter->is_index) ||
            !require(role >= 0 && role < ROLE_COUNT && parameter->flag_of < i) ||
            !require(parameter->flag_of >= 0 || op->public_count == i))
            return 0;
        op->public_count += parameter->flag_of < 0;
        op->count_varies |= parameter->form != FORM_SINGLE;
        if (parameter->form == FORM_VARIADIC)
            op->variadic = i;
        parameter->position = i;
        parameter->role = (Role)role;
        parameter->convert = or_null(parameter->convert);
        if (required)
            parameter->fallback = NULL;
        if (role < ROLE_SCALAR)
            op->operands[parameter->index = op->tensor_count++] = parameter;
        else if (role > ROLE_SCALAR)
            parameter->index = op->setting_with[role] = op->setting_count++;
    }
    op->operand_count = op->tensor_count;
    for (int i = 0; i < op->parameter_count; i++)
        if (op->parameters[i].role == ROLE_SCALAR)
            op->operands[op->parameters[i].index = op->operand_count++] = &op->parameters[i];
    return 1;
}

static int read_definition(Op *op, PyObject *definition)
{
    int kind, has_out, compares_order, fills_settings, keeps_halves;
    PyObject *parameters, *promotion, *facts, *from, *to;
    if (!PyArg_ParseTuple(definition, "iO!ippO!OOOOOOO!pOp", &kind, &PyTuple_Type, &parameters,
                          &op->result_count, &has_out, &compares_order, &PyDict_Type, &promotion,
                          &op->assembler, &op->run, &op->result_tuple, &facts,
                          &op->body, &op->length, &PyTuple_Type, &op->keywords, &fills_settings,
                          &op->requires, &keeps_halves) ||
        !require(op->result_count > 0 && op->result_count <= MAX_RESULTS) ||
        !read_parameters(op, parameters))
        return 0;
    op->kind = (Kind)kind;
    op->has_out = has_out;
    op->compares_order = compares_order;
    op->fills_settings = fills_settings;
    op->keeps_halves = keeps_halves;
    op->length = or_null(op->length);
    op->requires = or_null(op->requires);
    op->is_plain = kind == KIND_ELEMENTWISE && op->result_count == 1 && op->parameter_count && !op->requires;
    for (int i = 0; i < op->parameter_count; i++)
        op->is_plain &= op->parameters[i].role <= ROLE_REAL && op->parameters[i].form == FORM_SINGLE;
    int keywords = 0;
    for (int i = 0; i < op->parameter_count; i++)
        keywords += is_keyword(&op->parameters[i]);
    bool may_vary = kind == KIND_COMPOSITE || kind == KIND_EXTERNAL;
    if (!require(may_vary || !(op->count_varies || op->length)) ||
        !require(!compares_order || !op->count_varies) || !require(!has_out || !op->length) ||
        !require(kind != KIND_EXTERNAL || PyTuple_GET_SIZE(op->keywords) == keywords))
        return 0;
    for (int dtype = 0; dtype < DT_COUNT; dtype++)
        op->compute_dtype[dtype] = (DType)dtype;
    for (Py_ssize_t position = 0; PyDict_Next(promotion, &position, &from, &to);) {
        DType input;
        if (!dtype_converter(from, &input) || !dtype_converter(to, &op->compute_dtype[input]))
            return 0;
    }
    return 1;
}

int op_load(Op *op)
{
    PyObject *definition = load_callbacks() == 0 ? PyObject_CallNoArgs(op->loader) : NULL;
    if (!definition)
        return -1;
    /* Another thread may have loaded it while the loader ran. */
    if (!op->definition && read_definition(op, definition))
        op->definition = Py_NewRef(definition);
    Py_DECREF(definition);
    return op->definition ? 0 : -1;
}

static PyObject *op_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *name, *loader;
    if (!PyArg_ParseTuple(args, "UO", &name, &loader))
        return NULL;
    Op *op = (Op *)type->tp_alloc(type, 0);
    if (op) {
        op->vectorcall = op_vectorcall;
        op->name = Py_NewRef(name);
        op->loader = Py_NewRef(loader);
    }
    return (PyObject *)op;
}

static int op_traverse(Op *op, visitproc visit, void *arg)
{
    Py_VISIT(op->dict);
    Py_VISIT(op->loader);
    Py_VISIT(op->definition);
    Py_VISIT(op->function);
    return memo_traverse(op->memo, visit, arg);
}

static void op_dealloc(Op *op)
{
    PyObject_GC_UnTrack(op);
    for (int dtype = 0; dtype < DT_COUNT; dtype++)
        PyMem_Free(op->signatures[dtype]);
    release_all((PyObject *[]){op->dict, op->name, op->loader, op->definition, op->function}, 5);
    memo_clear(&op->memo);
    Py_TYPE(op)->tp_free(op);
}

static PyObject *op_repr(Op *op) { return PyUnicode_FromFormat("<opforge op %U>", op->name); }

static PyObject *op_reduce(Op *op, PyObject *Py_UNUSED(ignored)) { return Py_NewRef(op->name); }

/* Not binding: having __get__ at all is what makes `inspect` and `help` see a function. */
static PyObject *op_get(PyObject *op, PyObject *Py_UNUSED(instance), PyObject *Py_UNUSED(type))
{
    return Py_NewRef(op);
}

static PyObject *op_definition(Op *op, void *Py_UNUSED(closure))
{
    return op_ready(op) < 0 ? NULL : Py_NewRef(op->definition);
}

static PyObject *op_signature(Op *op, void *Py_UNUSED(closure))
{
    return call_back("python_signature", "(O)", op);
}

/* A copy is made read-only, or `z.real[0] = 1` would be lost without a word. */
static PyObject *op_as_property(Op *op, PyObject *tensor)
{
    PyObject *result = op_apply(op, &tensor, 1, NULL);
    if (result && is_tensor(result) && is_tensor(tensor) &&
        ((Tensor *)result)->storage != ((Tensor *)tensor)->storage)
        ((Tensor *)result)->readonly = true;
    return result;
}

static PyMethodDef op_methods[] = {
    {"__reduce__", (PyCFunction)op_reduce, METH_NOARGS, NULL},
    {"_bind", (PyCFunction)(void (*)(void))op_bind, METH_FASTCALL | METH_KEYWORDS, NULL},
    {"_resolve", (PyCFunction)op_resolve, METH_O, NULL},
    {"_apply", (PyCFunction)op_apply_values, METH_VARARGS, NULL},
    {"_as_property", (PyCFunction)op_as_property, METH_O, NULL},
    {"_trace_body", (PyCFunction)(void (*)(void))op_trace_body, METH_FASTCALL, NULL},
    {0},
};

static PyGetSetDef op_properties[] = {
    {.name = "_definition", .get = (getter)op_definition},
    {.name = "__signature__", .get = (getter)op_signature},
    {.name = "__dict__", .get = PyObject_GenericGetDict},
    {0},
};

static PyMemberDef op_members[] = {
    {"__name__", T_OBJECT, offsetof(Op, name), READONLY, NULL},
    {0},
};

PyTypeObject OpType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "opforge_core._C.Op",
    .tp_basicsize = sizeof(Op),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_new = op_new,
    .tp_dealloc = (destructor)op_dealloc,
    .tp_traverse = (traverseproc)op_traverse,
    .tp_repr = (reprfunc)op_repr,
    .tp_call = PyVectorcall_Call,
    .tp_vectorcall_offset = offsetof(Op, vectorcall),
    .tp_dictoffset = offsetof(Op, dict),
    .tp_descr_get = op_get,
    .tp_methods = op_methods,
    .tp_getset = op_properties,
    .tp_members = op_members,
};
