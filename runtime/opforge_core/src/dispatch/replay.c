/* A formula that needs no Python once it has met the same shapes and settings a few times: the
   calls of ops that it made are made again from a script. _dispatch/scripts.py writes that. */
#include "autograd/graph.h"

enum { MAX_REGISTERS = 256 };
enum { SCRIPT_STEPS, SCRIPT_CONSTANTS, SCRIPT_RESULT };
enum { STEP_OP, STEP_PLACES, STEP_RESULTS, STEP_LAST_USES };

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *formula;
    Memo *scripts; /* None where the calls depend on values */
} Replayed;

/* The formula's tensors, and then the results of each step. */
typedef struct {
    PyObject *constants;
    int count;
    PyObject *values[MAX_REGISTERS];
} Registers;

/* A new reference. A place is a register's number, the complement of a constant's, or a tuple. */
static PyObject *fetch(const Registers *registers, PyObject *place)
{
    if (!PyTuple_CheckExact(place)) {
        Py_ssize_t index = PyLong_AsSsize_t(place);
        return Py_NewRef(index < 0 ? PyTuple_GET_ITEM(registers->constants, ~index) : registers->values[index]);
    }
    PyObject *items = PyTuple_New(PyTuple_GET_SIZE(place));
    for (Py_ssize_t i = 0; items && i < PyTuple_GET_SIZE(place); i++) {
        PyObject *item = fetch(registers, PyTuple_GET_ITEM(place, i));
        PyTuple_SET_ITEM(items, i, item);
        if (!item)
            Py_CLEAR(items);
    }
    return items;
}

static int store(Registers *registers, PyObject *value, Py_ssize_t expected)
{
    bool is_tuple = PyTuple_Check(value);
    Py_ssize_t count = is_tuple ? PyTuple_GET_SIZE(value) : 1;
    if (count != expected)
        return discard(PyErr_Format(PyExc_RuntimeError, "an argument was given other .data during the call"));
    for (Py_ssize_t i = 0; i < count; i++)
        registers->values[registers->count++] = Py_NewRef(is_tuple ? PyTuple_GET_ITEM(value, i) : value);
    return 0;
}

static int take_step(Registers *registers, PyObject *step)
{
    Op *op = (Op *)PyTuple_GET_ITEM(step, STEP_OP);
    PyObject *places = PyTuple_GET_ITEM(step, STEP_PLACES), *values[MAX_ARGUMENTS];
    int count = 0;
    while (count < op->parameter_count && (values[count] = fetch(registers, PyTuple_GET_ITEM(places, count))))
        count++;
    PyObject *value = count == op->parameter_count ? op_apply_each(op, values) : NULL;
    release_all(values, count);
    int status = value ? store(registers, value, PyLong_AsSsize_t(PyTuple_GET_ITEM(step, STEP_RESULTS))) : -1;
    Py_XDECREF(value);
    PyObject *last_uses = PyTuple_GET_ITEM(step, STEP_LAST_USES);
    for (Py_ssize_t i = 0; status == 0 && i < PyBytes_GET_SIZE(last_uses); i++)
        Py_CLEAR(registers->values[(uint8_t)PyBytes_AS_STRING(last_uses)[i]]);
    return status;
}

/* Not inlined, nor is `record`: a formula that runs in Python needs none of their stack. */
static Py_NO_INLINE PyObject *replay(PyObject *script, const Key *key)
{
    Registers registers;
    registers.constants = PyTuple_GET_ITEM(script, SCRIPT_CONSTANTS);
    for (registers.count = 0; registers.count < key->tensor_count; registers.count++)
        registers.values[registers.count] = Py_NewRef(key->tensors[registers.count]);
    PyObject *steps = PyTuple_GET_ITEM(script, SCRIPT_STEPS);
    int status = 0;
    for (Py_ssize_t i = 0; status == 0 && i < PyTuple_GET_SIZE(steps); i++)
        status = take_step(&registers, PyTuple_GET_ITEM(steps, i));
    PyObject *result = status == 0 ? fetch(&registers, PyTuple_GET_ITEM(script, SCRIPT_RESULT)) : NULL;
    release_all(registers.values, registers.count);
    return result;
}

/* All that a formula can read but values. False if it is to have no script. */
static bool describe_arguments(PyObject *const *args, Py_ssize_t count, Key *key)
{
    if (context_value(saved_hooks_var) != Py_None) /* a hook would get the constants that replays share */
        return false;
    key_start(key, grad_enabled() | (context_value(tape_var) == Py_None) << 1);
    for (Py_ssize_t i = 0; i < count; i++)
        key_add_value(key, args[i]);
    for (int i = 0; i < key->tensor_count; i++) {
        const Tensor *tensor = key->tensors[i];
        bool is_current = !tensor->family || tensor->generation == tensor->family->generation;
        /* After its gradient, backward gets what was saved for its shape alone, on meta. */
        bool is_shape = i && device_of(tensor) == DEVICE_META;
        if (!is_current || (device_of(tensor) != DEVICE_CPU && !is_shape))
            return false;
    }
    return key_is_valid(key);
}

/* Writing a script takes several Python frames. If each level of a deep composite did so at once,
   a call that has worked so far would pass the recursion limit. So the inner ones wait. */
static _Thread_local bool is_recording;

static Py_NO_INLINE PyObject *record(Replayed *self, PyObject *const *args, Py_ssize_t count, const Key *key)
{
    unsigned long reads = value_reads;
    PyObject *tensors = tuple_of((void *)key->tensors, key->tensor_count);
    is_recording = true;
    PyObject *pair = call_back("record_script", "(ONNi)", self->formula, tuple_of((void *)args, count), tensors,
                               MAX_REGISTERS);
    is_recording = false;
    if (!pair)
        return NULL;
    Key now; /* Python code has run, and may have assigned .data */
    if (describe_arguments(args, count, &now) && keys_are_equal(key, &now))
        memo_keep(&self->scripts, key, value_reads == reads ? PyTuple_GET_ITEM(pair, 1) : Py_None);
    Py_SETREF(pair, Py_NewRef(PyTuple_GET_ITEM(pair, 0)));
    return pair;
}

static PyObject *replayed_call(PyObject *object, PyObject *const *args, size_t nargsf, PyObject *keywords)
{
    Replayed *self = (Replayed *)object;
    Py_ssize_t count = PyVectorcall_NARGS(nargsf);
    Key key;
    if (keywords || is_intercepting() || !describe_arguments(args, count, &key))
        return PyObject_Vectorcall(self->formula, args, nargsf, keywords);
    PyObject *script = memo_find(self->scripts, &key), *result;
    if (!script && memo_count_miss(&self->scripts, &key) >= CALLS_BEFORE_SCRIPT && !is_recording)
        return record(self, args, count, &key);
    if (script && script != Py_None)
        result = replay(script, &key);
    else
        result = PyObject_Vectorcall(self->formula, args, nargsf, NULL);
    Py_XDECREF(script);
    return result;
}

static PyObject *replayed_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *formula;
    Replayed *self = PyArg_ParseTuple(args, "O", &formula) ? (Replayed *)type->tp_alloc(type, 0) : NULL;
    if (self) {
        self->vectorcall = replayed_call;
        self->formula = Py_NewRef(formula);
    }
    return (PyObject *)self;
}

static int replayed_traverse(Replayed *self, visitproc visit, void *arg)
{
    Py_VISIT(self->formula);
    return memo_traverse(self->scripts, visit, arg);
}

static int replayed_clear(Replayed *self)
{
    memo_clear(&self->scripts);
    return 0;
}

static void replayed_dealloc(Replayed *self)
{
    PyObject_GC_UnTrack(self);
    replayed_clear(self);
    Py_XDECREF(self->formula);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject ReplayedType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "opforge_core._C.Replayed",
    .tp_basicsize = sizeof(Replayed),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_new = replayed_new,
    .tp_dealloc = (destructor)replayed_dealloc,
    .tp_traverse = (traverseproc)replayed_traverse,
    .tp_clear = (inquiry)replayed_clear,
    .tp_call = PyVectorcall_Call,
    .tp_vectorcall_offset = offsetof(Replayed, vectorcall),
};
