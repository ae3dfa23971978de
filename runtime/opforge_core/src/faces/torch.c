/* Running on PyTorch's memory and with its number of threads, and the whole of a call that needs
   nothing of its dispatcher. Nothing here is compiled against PyTorch. */
#include "faces/torch.h"

#include "dispatch/op.h"
#include "loops/pool.h"

/* DLPack 1's description of a tensor, and the table that a type's __dlpack_c_exchange_api__ holds. */
typedef struct {
    char *data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides; /* in elements */
    uint64_t byte_offset;
} Description;

typedef struct {
    uint32_t major, minor;
    void *older, *unused[3];
    int (*describe)(void *tensor, Description *description); /* may be NULL */
} Exchange;

enum { DLPACK_CPU = 1, MOST_SHARED = 32 };

typedef struct {
    PyObject_HEAD
    const Exchange *exchange; /* NULL if PyTorch has none that we know */
    PyObject *types, *dtypes, *obstacles;
    PyObject *count_threads, *is_grad_enabled, *is_inference_mode, *empty_like;
    PyObject *lend, *export, *note_writes;
} Host;

static PyObject *requires_grad, *is_neg, *is_conj, *is_inference, *new_empty, *dtype_keyword;

/* Takes over the answer of a call: 1, 0, or -1 if it raised. */
static int truth(PyObject *answer)
{
    int found = answer ? PyObject_IsTrue(answer) : -1;
    Py_XDECREF(answer);
    return found;
}

static DType dtype_of(const Description *description)
{
    /* By DLPack's type code, then for 8, 16, 32, 64 and 128 bits. */
    static const DType dtypes[][5] = {
        {DT_I8, DT_I16, DT_I32, DT_I64, DT_NONE},
        {DT_U8, DT_U16, DT_U32, DT_U64, DT_NONE},
        {DT_NONE, DT_F16, DT_F32, DT_F64, DT_NONE},
        {DT_NONE, DT_NONE, DT_NONE, DT_NONE, DT_NONE},
        {DT_NONE, DT_BF16, DT_NONE, DT_NONE, DT_NONE},
        {DT_NONE, DT_NONE, DT_NONE, DT_C64, DT_C128},
        {DT_BOOL, DT_NONE, DT_NONE, DT_NONE, DT_NONE},
    };
    bool is_listed = description->code < sizeof dtypes / sizeof *dtypes && description->lanes == 1;
    for (int i = 0; is_listed && i < 5; i++)
        if (description->bits == 8 << i)
            return dtypes[description->code][i];
    return DT_NONE;
}

/* Into a storage that was resized to nothing, a view's address is its mere offset. No offset is as
   large as a terabyte, and most addresses are. */
static bool may_be_freed(PyObject *theirs, const Description *found)
{
    uint64_t address = (uintptr_t)found->data;
    if (!address || address >> 40)
        return !address;
    PyObject *offset = PyObject_CallMethod(theirs, "storage_offset", NULL);
    bool is_offset = !offset || PyLong_AsUnsignedLongLongMask(offset) * (found->bits / 8) == address;
    Py_XDECREF(offset);
    return is_offset;
}

/* A tensor on the same memory. NULL with no error set if this way can't give one. */
static Tensor *share(const Host *host, PyObject *theirs)
{
    Description found;
    if (!host->exchange)
        return NULL;
    if (host->exchange->describe(theirs, &found) != 0) {
        PyErr_Clear();
        return NULL;
    }
    DType dtype = dtype_of(&found);
    if (dtype == DT_NONE || !dtype_descr[dtype] || found.device_type != DLPACK_CPU ||
        found.ndim > MAX_DIMS || (found.ndim && !found.strides) || may_be_freed(theirs, &found))
        return NULL;
    Py_ssize_t shape[MAX_DIMS], strides[MAX_DIMS], low, high;
    shape[0] = strides[0] = 0; /* or GCC fears that a shape of no axes is read */
    for (int axis = 0; axis < found.ndim; axis++) {
        shape[axis] = found.shape[axis];
        if (__builtin_mul_overflow(found.strides[axis], dtype_itemsize[dtype], &strides[axis]))
            return NULL;
    }
    if (!layout_extent(found.ndim, shape, strides, dtype_itemsize[dtype], &low, &high))
        return NULL;
    Storage *storage = storage_borrow(found.data + found.byte_offset + low, high - low, DEVICE_CPU, theirs);
    Tensor *tensor = storage ? tensor_view(storage, dtype, found.ndim, shape, strides, -low) : NULL;
    Py_XDECREF(storage);
    return tensor;
}

/* What this thread had before it took on PyTorch's settings. */
typedef struct {
    int threads;
    PyObject *lender;
} Outer;

static int enter(const Host *host, Outer *outer)
{
    PyObject *count = PyObject_CallNoArgs(host->count_threads);
    long threads = count ? PyLong_AsLong(count) : -1;
    Py_XDECREF(count);
    if (threads == -1 && PyErr_Occurred())
        return -1;
    outer->threads = pool_override_limit((int)Py_MIN(Py_MAX(threads, 1), MAX_THREADS));
    outer->lender = storage_set_lender(host->lend);
    return 0;
}

static void leave(const Outer *outer)
{
    pool_override_limit(outer->threads);
    storage_set_lender(outer->lender);
}

/* The tensors of one call. Ours are owned, and each one's storage owns PyTorch's. */
typedef struct {
    const Host *host;
    int count;
    Tensor *tensors[MOST_SHARED];
} Shared;

static PyObject *original(const Tensor *tensor) { return tensor->storage->owner; }

/* Borrowed. NULL with no error set if PyTorch's dispatcher has a say about this object. */
static PyObject *share_if_plain(Shared *shared, PyObject *theirs)
{
    const Host *host = shared->host;
    bool is_plain = false;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(host->types); i++)
        is_plain |= (PyObject *)Py_TYPE(theirs) == PyTuple_GET_ITEM(host->types, i);
    if (!is_plain || shared->count == MOST_SHARED)
        return NULL;
    int needs_grad = truth(PyObject_GetAttr(theirs, requires_grad));
    if (needs_grad < 0 || (needs_grad && truth(PyObject_CallNoArgs(host->is_grad_enabled))) ||
        truth(PyObject_CallMethodNoArgs(theirs, is_neg)))
        return NULL;
    Tensor *ours = share(host, theirs);
    if (!ours)
        return NULL;
    shared->tensors[shared->count++] = ours;
    bool is_lazy = is_complex(ours->dtype) && truth(PyObject_CallMethodNoArgs(theirs, is_conj));
    return is_lazy ? NULL : (PyObject *)ours;
}

static bool is_number(PyObject *value)
{
    return PyFloat_CheckExact(value) || PyLong_CheckExact(value) || PyBool_Check(value) ||
           PyComplex_CheckExact(value);
}

static bool is_plain_setting(const Parameter *parameter, PyObject *value)
{
    if (value == Py_None || parameter->role == ROLE_DEVICE)
        return value == Py_None;
    if (!PyTuple_CheckExact(value))
        return is_number(value) || PyUnicode_CheckExact(value);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(value); i++)
        if (!is_number(PyTuple_GET_ITEM(value, i)))
            return false;
    return true;
}

static bool share_arguments(Shared *shared, Call *call)
{
    const Op *op = call->op;
    for (int i = 0; i < op->parameter_count; i++)
        if (op->parameters[i].convert && !is_plain_setting(&op->parameters[i], call->values[i]))
            return false;
    for (int i = 0; i < call->tensor_count; i++) {
        PyObject **value = &call->given[i].value;
        if (!is_number(*value) && !(*value = share_if_plain(shared, *value)))
            return false;
    }
    return shared->count;
}

/* A tuple of ours for a tuple of PyTorch's. NULL as for share_if_plain. */
static PyObject *share_outs(Shared *shared, PyObject *outs)
{
    int first = shared->count;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(outs); i++) {
        PyObject *out = PyTuple_GET_ITEM(outs, i);
        if (!share_if_plain(shared, out))
            return NULL;
        int is_frozen = truth(PyObject_CallMethodNoArgs(out, is_inference));
        if (is_frozen < 0 || (is_frozen && truth(PyObject_CallNoArgs(shared->host->is_inference_mode)) < 1))
            return NULL;
    }
    return tuple_of(shared->tensors + first, shared->count - first);
}

/* Whether its elements are all of its storage, and run forwards. */
static bool fills_storage(const Tensor *tensor)
{
    for (int axis = 0; axis < tensor->ndim; axis++)
        if (tensor->strides[axis] <= 0)
            return false;
    return tensor->storage->nbytes == tensor->size * dtype_itemsize[tensor->dtype];
}

static bool same_layout(const Tensor *a, const Tensor *b)
{
    if (!has_shape(a, b->ndim, b->shape))
        return false;
    for (int axis = 0; axis < a->ndim; axis++)
        if (a->shape[axis] > 1 && a->strides[axis] * dtype_itemsize[b->dtype] !=
                                      b->strides[axis] * dtype_itemsize[a->dtype])
            return false;
    return true;
}

/* By PyTorch's quickest ways. NULL with no error set if none of them gives the result's layout. */
static PyObject *allocate_small(const Shared *shared, const Tensor *result)
{
    if (!result->size || result->storage->nbytes >= LENT_BYTES || !fills_storage(result))
        return NULL;
    const Tensor *model = shared->tensors[0];
    bool is_alike = false;
    for (int i = 0; i < shared->count && !is_alike; i++)
        if ((is_alike = same_layout(shared->tensors[i], result)))
            model = shared->tensors[i];
    PyObject *dtype = PyTuple_GET_ITEM(shared->host->dtypes, result->dtype);
    PyObject *keywords = model->dtype == result->dtype ? NULL : dtype_keyword;
    if (is_alike)
        return PyObject_Vectorcall(shared->host->empty_like, (PyObject *[]){original(model), dtype}, 1,
                                   keywords);
    PyObject *shape = result->contiguous ? dims_tuple(result->ndim, result->shape) : NULL;
    PyObject *arguments[] = {original(model), shape, dtype};
    PyObject *made = shape ? PyObject_VectorcallMethod(new_empty, arguments, 2, keywords) : NULL;
    Py_XDECREF(shape);
    return made;
}

/* A tuple of PyTorch's tensors, for one of ours or a tuple of them. */
static PyObject *export(const Shared *shared, PyObject *value)
{
    const Host *host = shared->host;
    if (!is_tensor(value))
        return PyObject_CallOneArg(host->export, value);
    const Tensor *result = (Tensor *)value;
    PyObject *made = allocate_small(shared, result);
    if (!made)
        return PyErr_Occurred() ? NULL : PyObject_CallFunction(host->export, "((O))", value);
    Description found;
    PyObject *results = NULL;
    if (host->exchange->describe(made, &found) == 0) {
        memcpy(found.data + found.byte_offset, data_of(result),
               (size_t)(result->size * dtype_itemsize[result->dtype]));
        results = PyTuple_Pack(1, made);
    }
    Py_DECREF(made);
    return results;
}

static PyObject *carry_out_hosted(Shared *shared, Call *call)
{
    const Host *host = shared->host;
    PyObject *outs = NULL, *our_outs = NULL, *value = NULL, *results = NULL;
    if (call->out) {
        outs = PyTuple_Check(call->out) ? Py_NewRef(call->out) : PyTuple_Pack(1, call->out);
        call->out = our_outs = outs ? share_outs(shared, outs) : NULL;
    }
    Outer outer;
    if (!PyErr_Occurred() && (!outs || our_outs) && enter(host, &outer) == 0) {
        value = carry_out(call);
        leave(&outer);
    }
    if (value && !outs)
        results = export(shared, value);
    else if (value && discard(PyObject_CallOneArg(host->note_writes, outs)) == 0)
        results = Py_NewRef(outs);
    else if (!value && PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_TypeError))
        PyErr_Clear(); /* autocast may yet make the dtypes fit */
    release_all((PyObject *[]){outs, our_outs, value}, 3);
    return results;
}

static bool has_obstacle(const Host *host)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(host->obstacles); i++)
        if (truth(PyObject_CallNoArgs(PyTuple_GET_ITEM(host->obstacles, i))))
            return true;
    return false;
}

static PyObject *call_if_plain(const Host *host, Op *op, PyObject *const *args, Py_ssize_t count,
                               PyObject *keywords)
{
    PyObject *results = NULL;
    Call call;
    Shared shared;
    shared.host = host;
    shared.count = 0;
    start_call(&call, op, NULL);
    if (bind_call(&call, args, count, keywords) == 0 && share_arguments(&shared, &call))
        results = carry_out_hosted(&shared, &call);
    end_call(&call);
    release_all(shared.tensors, shared.count);
    return results;
}

static PyObject *call_with_keywords(const Host *host, Op *op, PyObject *positional, PyObject *keywords)
{
    Py_ssize_t count = PyTuple_GET_SIZE(positional), named = PyDict_GET_SIZE(keywords), place = 0;
    PyObject *values[MOST_SHARED], *names[MOST_SHARED];
    if (count + named > MOST_SHARED)
        return NULL;
    memcpy(values, PySequence_Fast_ITEMS(positional), (size_t)count * sizeof *values);
    for (Py_ssize_t i = 0; i < named; i++)
        if (!PyDict_Next(keywords, &place, &names[i], &values[count + i]) || !PyUnicode_Check(names[i]))
            return NULL;
    PyObject *tuple = tuple_of(names, named);
    PyObject *results = tuple ? call_if_plain(host, op, values, count, tuple) : NULL;
    Py_XDECREF(tuple);
    return results;
}

/* The arguments come as the tuple and the dict that a Python function has, which is quickest. */
static PyObject *host_call(Host *host, PyObject *const *args, Py_ssize_t count)
{
    if (count != 3 || !Py_IS_TYPE(args[0], &OpType) || !PyTuple_Check(args[1]) || !PyDict_Check(args[2]))
        return PyErr_Format(PyExc_TypeError, "expected an op, a tuple and a dict");
    Op *op = (Op *)args[0];
    PyObject *results = NULL;
    if (op_ready(op) == 0 && op->kind != KIND_VIEW && !has_obstacle(host))
        results = PyDict_GET_SIZE(args[2])
                      ? call_with_keywords(host, op, args[1], args[2])
                      : call_if_plain(host, op, PySequence_Fast_ITEMS(args[1]),
                                      PyTuple_GET_SIZE(args[1]), NULL);
    return results || PyErr_Occurred() ? results : Py_NewRef(Py_None);
}

static PyObject *host_run(Host *host, PyObject *const *args, Py_ssize_t count)
{
    Outer outer;
    if (!count)
        return PyErr_Format(PyExc_TypeError, "expected a function, and then its arguments");
    if (enter(host, &outer) < 0)
        return NULL;
    PyObject *value = PyObject_Vectorcall(args[0], args + 1, (size_t)count - 1, NULL);
    leave(&outer);
    return value;
}

static PyObject *host_share(Host *host, PyObject *theirs)
{
    bool is_theirs = PyTuple_GET_SIZE(host->types) &&
                     PyObject_TypeCheck(theirs, (PyTypeObject *)PyTuple_GET_ITEM(host->types, 0));
    PyObject *ours = is_theirs ? (PyObject *)share(host, theirs) : NULL;
    return ours || PyErr_Occurred() ? ours : Py_NewRef(Py_None);
}

static const Exchange *read_exchange(PyObject *capsule)
{
    const char *name = "dlpack_exchange_api";
    const Exchange *exchange = PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
    while (exchange && exchange->major != 1)
        exchange = exchange->older;
    return exchange && exchange->describe ? exchange : NULL;
}

/* The one host lives as long as PyTorch does, so it never gives its references back. */
static PyObject *host_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"exchange", "types", "dtypes", "obstacles", "count_threads",
                            "is_grad_enabled", "is_inference_mode", "empty_like", "lend", "export",
                            "note_writes", NULL};
    PyObject *capsule;
    if (!(requires_grad = PyUnicode_InternFromString("requires_grad")) ||
        !(is_neg = PyUnicode_InternFromString("is_neg")) ||
        !(is_conj = PyUnicode_InternFromString("is_conj")) ||
        !(is_inference = PyUnicode_InternFromString("is_inference")) ||
        !(new_empty = PyUnicode_InternFromString("new_empty")) ||
        !(dtype_keyword = Py_BuildValue("(N)", PyUnicode_InternFromString("dtype"))))
        return NULL;
    Host *host = (Host *)type->tp_alloc(type, 0);
    if (host && !PyArg_ParseTupleAndKeywords(
                    args, keywords, "OO!O!O!OOOOOOO", names, &capsule, &PyTuple_Type, &host->types,
                    &PyTuple_Type, &host->dtypes, &PyTuple_Type, &host->obstacles,
                    &host->count_threads, &host->is_grad_enabled, &host->is_inference_mode,
                    &host->empty_like, &host->lend, &host->export, &host->note_writes))
        Py_CLEAR(host);
    if (host && PyTuple_GET_SIZE(host->dtypes) != DT_COUNT)
        Py_SETREF(host, (Host *)PyErr_Format(PyExc_ValueError, "expected %d dtypes", DT_COUNT));
    if (!host)
        return NULL;
    host->exchange = read_exchange(capsule);
    PyObject *held[] = {host->types, host->dtypes, host->obstacles, host->count_threads,
                        host->is_grad_enabled, host->is_inference_mode, host->empty_like,
                        host->lend, host->export, host->note_writes};
    for (size_t i = 0; i < sizeof held / sizeof *held; i++)
        Py_INCREF(held[i]);
    return (PyObject *)host;
}

static PyMethodDef host_methods[] = {
    {"call", (PyCFunction)(void (*)(void))host_call, METH_FASTCALL, NULL},
    {"run", (PyCFunction)(void (*)(void))host_run, METH_FASTCALL, NULL},
    {"share", (PyCFunction)host_share, METH_O, NULL},
    {0},
};

PyTypeObject TorchHostType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "opforge_core._C.TorchHost",
    .tp_basicsize = sizeof(Host),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = host_new,
    .tp_methods = host_methods,
};
