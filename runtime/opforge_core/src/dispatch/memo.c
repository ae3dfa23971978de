#include "dispatch/memo.h"

/* The first word of a value. A tuple's is its length, and a small int's is below all of these. */
enum { TAG_NONE = -1, TAG_INT = -2, TAG_FLOAT = -3, TAG_SLICE = -4, TAG_TEXT = -5, TAG_LIST = -6,
       TAG_LASTING = -7, TAG_TENSOR = -8 };

static void spoil(Key *key) { key->length = KEY_WORDS + 1; }

static void add_pair(Key *key, int64_t tag, int64_t word)
{
    key_add_word(key, tag);
    key_add_word(key, word);
}

void key_add_tensor(Key *key, Tensor *tensor)
{
    if (key->tensor_count == KEY_TENSORS) {
        spoil(key);
        return;
    }
    int first = 0; /* of those that are this very tensor */
    for (key->tensors[key->tensor_count++] = tensor; key->tensors[first] != tensor;)
        first++;
    int flags = tensor->readonly | tensor->from_scalar << 1 | (tensor->edge.node != NULL) << 2;
    key_add_word(key, (int64_t)first << 32 | flags << 24 | device_of(tensor) << 16 | tensor->dtype << 8 |
                          tensor->ndim);
    for (int axis = 0; axis < tensor->ndim; axis++)
        add_pair(key, tensor->shape[axis], tensor->strides[axis]);
}

static void add_text(Key *key, PyObject *text)
{
    Py_ssize_t length = PyUnicode_GET_LENGTH(text);
    if (!PyUnicode_IS_COMPACT_ASCII(text))
        spoil(key);
    add_pair(key, TAG_TEXT, length);
    for (Py_ssize_t at = 0; at < length && key_is_valid(key); at += 8) {
        uint64_t word = 0;
        for (Py_ssize_t i = at; i < Py_MIN(at + 8, length); i++)
            word = word << 8 | PyUnicode_1BYTE_DATA(text)[i];
        key_add_word(key, (int64_t)word);
    }
}

/* Such an object is never freed, so its address describes it. */
static bool is_lasting(PyObject *value)
{
    if (value == Py_Ellipsis || PyBool_Check(value))
        return true;
    for (int dtype = 0; dtype < DT_COUNT; dtype++)
        if (value == (PyObject *)dtype_descr[dtype])
            return true;
    return false;
}

static inline void add_item(Key *key, PyObject *value)
{
    if (value == Py_None)
        key_add_word(key, TAG_NONE);
    else if (key_is_valid(key)) /* which bounds the depth */
        key_add_value(key, value);
}

static void add_items(Key *key, PyObject *sequence)
{
    key_add_word(key, Py_SIZE(sequence));
    for (Py_ssize_t i = 0; i < Py_SIZE(sequence) && key_is_valid(key); i++)
        add_item(key, PySequence_Fast_ITEMS(sequence)[i]);
}

static void add_integer(Key *key, PyObject *integer)
{
    int overflow;
    int64_t number = PyLong_AsLongLongAndOverflow(integer, &overflow);
    if (overflow)
        spoil(key);
    else if (number == (int32_t)number)
        key_add_word(key, INT64_MIN + (uint32_t)number);
    else
        add_pair(key, TAG_INT, number);
}

void key_add_value(Key *key, PyObject *value)
{
    if (value == Py_None) {
        key_add_word(key, TAG_NONE);
    } else if (PyLong_CheckExact(value)) {
        add_integer(key, value);
    } else if (PyTuple_Check(value)) {
        add_items(key, value);
    } else if (PySlice_Check(value)) {
        const PySliceObject *slice = (PySliceObject *)value;
        key_add_word(key, TAG_SLICE);
        add_item(key, slice->start);
        add_item(key, slice->stop);
        add_item(key, slice->step);
    } else if (PyFloat_CheckExact(value)) {
        int64_t bits;
        memcpy(&bits, &((PyFloatObject *)value)->ob_fval, sizeof bits);
        add_pair(key, TAG_FLOAT, bits);
    } else if (PyUnicode_CheckExact(value)) {
        add_text(key, value);
    } else if (PyList_CheckExact(value)) {
        key_add_word(key, TAG_LIST);
        add_items(key, value);
    } else if (!Py_IS_TYPE(value, TensorType) && is_lasting(value)) {
        add_pair(key, TAG_LASTING, (intptr_t)value);
    } else if (is_tensor(value)) {
        add_pair(key, TAG_TENSOR, (intptr_t)Py_TYPE(value)); /* an absent gradient has its own */
        key_add_tensor(key, (Tensor *)value);
    } else {
        spoil(key);
    }
}

void key_add_setting(Key *key, PyObject *value)
{
    int tensors = key->tensor_count;
    key_add_value(key, value);
    if (key->tensor_count != tensors)
        spoil(key);
}

static bool has_words(const Key *key, int length, const int64_t *words)
{
    bool is_same = key->length == length;
    for (int i = 0; is_same && i < length; i++)
        is_same = key->words[i] == words[i];
    return is_same;
}

bool keys_are_equal(const Key *a, const Key *b) { return key_is_valid(b) && has_words(a, b->length, b->words); }

enum { SET_BITS = 6, WAYS = 4 };

typedef struct {
    uint64_t hash;
    PyObject *answer;
    int length;
    int64_t words[];
} Entry;

typedef struct {
    uint32_t hash;
    int count;
} Miss;

/* Both are in order of age, the newest first. */
typedef struct {
    Entry *entries[WAYS];
    Miss misses[WAYS];
} Set;

struct Memo {
    Set sets[1 << SET_BITS];
};

static uint64_t salt; /* under another, no entry is found, and each gives way to new ones */

PyObject *py_forget_calls(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    salt++;
    Py_RETURN_NONE;
}

static uint64_t hash_of(const Key *key)
{
    uint64_t hash = salt;
    for (int i = 0; i < key->length; i++)
        hash = (hash << 7 | hash >> 57) + (uint64_t)key->words[i] * 0x9E3779B97F4A7C15u;
    return (hash ^ hash >> 29) * 0xBF58476D1CE4E5B9u;
}

static size_t set_of(uint64_t hash) { return (size_t)(hash >> (64 - SET_BITS)); }

PyObject *memo_find(const Memo *memo, const Key *key)
{
    if (!memo || !key_is_valid(key))
        return NULL;
    uint64_t hash = hash_of(key);
    Entry *const *entries = memo->sets[set_of(hash)].entries;
    for (int i = 0; i < WAYS && entries[i]; i++)
        if (entries[i]->hash == hash && has_words(key, entries[i]->length, entries[i]->words))
            return Py_NewRef(entries[i]->answer);
    return NULL;
}

static Set *writable_set(Memo **memo, const Key *key, uint64_t *hash)
{
    if (!key_is_valid(key) || (!*memo && !(*memo = PyMem_Calloc(1, sizeof(Memo)))))
        return NULL;
    return &(*memo)->sets[set_of(*hash = hash_of(key))];
}

int memo_count_miss(Memo **memo, const Key *key)
{
    uint64_t hash = 0;
    Set *set = writable_set(memo, key, &hash);
    if (!set)
        return 0;
    int found = 0;
    while (found < WAYS - 1 && set->misses[found].hash != (uint32_t)hash)
        found++;
    int before = set->misses[found].hash == (uint32_t)hash ? set->misses[found].count : 0;
    for (; found; found--)
        set->misses[found] = set->misses[found - 1];
    set->misses[0] = (Miss){(uint32_t)hash, before + (before < INT_MAX)};
    return set->misses[0].count;
}

static void free_entry(Entry *entry)
{
    if (entry)
        Py_DECREF(entry->answer);
    PyMem_Free(entry);
}

void memo_keep(Memo **memo, const Key *key, PyObject *answer)
{
    uint64_t hash = 0;
    Set *set = writable_set(memo, key, &hash);
    size_t bytes = (size_t)key->length * sizeof *key->words;
    Entry *entry = set ? PyMem_Malloc(sizeof(Entry) + bytes) : NULL;
    if (!entry)
        return;
    entry->hash = hash;
    entry->answer = Py_NewRef(answer);
    entry->length = key->length;
    memcpy(entry->words, key->words, bytes);
    for (int i = 0; i < WAYS; i++)
        if (set->misses[i].hash == (uint32_t)hash)
            set->misses[i].count = 0;
    Entry *oldest = set->entries[WAYS - 1];
    memmove(set->entries + 1, set->entries, (WAYS - 1) * sizeof *set->entries);
    set->entries[0] = entry;
    free_entry(oldest); /* last, as it may run Python code */
}

int memo_traverse(const Memo *memo, visitproc visit, void *arg)
{
    for (int set = 0; memo && set < 1 << SET_BITS; set++)
        for (int i = 0; i < WAYS && memo->sets[set].entries[i]; i++)
            Py_VISIT(memo->sets[set].entries[i]->answer);
    return 0;
}

void memo_clear(Memo **place)
{
    Memo *memo = *place;
    *place = NULL;
    for (int set = 0; memo && set < 1 << SET_BITS; set++)
        for (int i = 0; i < WAYS; i++)
            free_entry(memo->sets[set].entries[i]);
    PyMem_Free(memo);
}
