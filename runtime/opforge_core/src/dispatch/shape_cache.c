/* What Python works out from a call's shapes and settings: an external op's shapes, or the launch
   of an op with a signature. On small input that costs more than the op does. But it depends on no
   values, so the answers for recent calls can be kept. */
#include "dispatch/op.h"

enum { KEY_WORDS = 128 };
enum { ENTRY_KEY, ENTRY_SETTINGS, ENTRY_ANSWER };
enum { TAG_OBJECT = -1, TAG_INT = -2, TAG_FLOAT = -3, TAG_SLICE = -4 }; /* a tuple's tag is its length */

/* All that a rule can read, as numbers. */
typedef struct {
    int length;
    int64_t words[KEY_WORDS];
} Key;

static bool add_word(Key *key, int64_t word)
{
    if (key->length == KEY_WORDS)
        return false;
    key->words[key->length++] = word;
    return true;
}

static bool add_setting(Key *key, PyObject *value)
{
    if (PyLong_CheckExact(value)) {
        int overflow;
        int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
        return !overflow && add_word(key, TAG_INT) && add_word(key, number);
    }
    if (PyFloat_CheckExact(value)) {
        union {
            double number;
            int64_t bits;
        } real = {PyFloat_AS_DOUBLE(value)};
        return add_word(key, TAG_FLOAT) && add_word(key, real.bits);
    }
    if (PyTuple_CheckExact(value)) {
        bool fits = add_word(key, PyTuple_GET_SIZE(value));
        for (Py_ssize_t i = 0; fits && i < PyTuple_GET_SIZE(value); i++)
            fits = add_setting(key, PyTuple_GET_ITEM(value, i));
        return fits;
    }
    if (PySlice_Check(value)) {
        const PySliceObject *slice = (PySliceObject *)value;
        return add_word(key, TAG_SLICE) && add_setting(key, slice->start) && add_setting(key, slice->stop) &&
               add_setting(key, slice->step);
    }
    /* An entry holds its settings, so no other object can come to have one's address. */
    bool is_immutable = value == Py_None || PyBool_Check(value) || PyUnicode_CheckExact(value) ||
                        PyArray_DescrCheck(value);
    return is_immutable && add_word(key, TAG_OBJECT) && add_word(key, (intptr_t)value);
}

/* False if the call is too large to describe, or has a setting such as an array of indices. */
static bool describe_call(const Call *call, Key *key)
{
    key->length = 0;
    bool fits = add_word(key, call->signature->dtype);
    for (int i = 0; fits && i < call->operand_count; i++) {
        const Tensor *operand = call->operands[i];
        fits = add_word(key, (int64_t)call->given[i].parameter->index << 32 |
                                 device_of(operand) << 16 | operand->dtype << 8 | operand->ndim);
        for (int axis = 0; fits && axis < operand->ndim; axis++)
            fits = add_word(key, operand->shape[axis]);
    }
    fits = fits && add_word(key, TAG_OBJECT); /* where the operands end */
    for (int i = 0; fits && i < call->op->setting_count; i++)
        fits = add_setting(key, call->settings[i]);
    return fits;
}

static Py_ssize_t key_bytes(const Key *key) { return key->length * (Py_ssize_t)sizeof(int64_t); }

static bool is_entry_for(PyObject *entry, const Key *key)
{
    PyObject *bytes = PyTuple_GET_ITEM(entry, ENTRY_KEY);
    return PyBytes_GET_SIZE(bytes) == key_bytes(key) &&
           memcmp(PyBytes_AS_STRING(bytes), key->words, (size_t)key_bytes(key)) == 0;
}

/* In place of the oldest entry. */
static int remember(const Call *call, const Key *key, PyObject *answer)
{
    Op *op = call->op;
    PyObject *entry = Py_BuildValue("(y#NO)", (const char *)key->words, key_bytes(key),
                                    tuple_of((void *)call->settings, op->setting_count), answer);
    if (!entry)
        return -1;
    Key now; /* Python code has run, and may have assigned .data before the rule read it */
    if (!describe_call(call, &now) || !is_entry_for(entry, &now))
        return discard(entry);
    int oldest = op->oldest_shapes;
    op->oldest_shapes = (oldest + 1) % CACHED_SHAPES;
    Py_XSETREF(op->cached_shapes[oldest], entry);
    return 0;
}

PyObject *cached_by_shapes(const Call *call, PyObject *(*work_out)(const Call *))
{
    const Op *op = call->op;
    Key key;
    bool has_key = describe_call(call, &key);
    for (int i = 0; has_key && i < CACHED_SHAPES && op->cached_shapes[i]; i++)
        if (is_entry_for(op->cached_shapes[i], &key))
            return Py_NewRef(PyTuple_GET_ITEM(op->cached_shapes[i], ENTRY_ANSWER));
    PyObject *answer = work_out(call);
    if (answer && has_key && remember(call, &key, answer) < 0)
        Py_CLEAR(answer);
    return answer;
}
