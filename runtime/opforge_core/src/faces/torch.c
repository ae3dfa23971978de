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
    PyObject *count_threads, *is_grad_enabled, *is_inference_mode, *note_writes;
    PyObject *empty_strided, *lend, *on_storage;
    PyTypeObject *storage_type; /* of what `lend` gives */
} Host;

/* Members of PyTorch's tensors, looked up once. */
enum { REQUIRES_GRAD, IS_NEG, IS_CONJ, IS_INFERENCE, STORAGE_OFFSET, DATA_PTR, MEMBER_COUNT };
static PyObject *members[MEMBER_COUNT];

static PyObject *ask(PyObject *theirs, int member)
{
    PyObject *found = members[member];
    return member == REQUIRES_GRAD ? Py_TYPE(found)->tp_descr_get(found, theirs, NULL)
                                   : PyObject_Vectorcall(found, &theirs, 1, NULL);
}

/* Takes over the answer of a call: 1, 0, or -1 if it raised. */
static int truth(PyObject *answer)
{
    int found = answer == Py_False ? 0 : answer ? PyObject_IsTrue(answer) : -1;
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
    PyObject *offset = ask(theirs, STORAGE_OFFSET);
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

/* Borrowed. NULL with no error set if PyTorch's dispatcher has a say about this object. */
static PyObject *share_if_plain(Shared *shared, PyObject *theirs)
{
    const Host *host = shared->host;
    bool is_plain = false;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(host->types); i++)
        is_plain |= (PyObject *)Py_TYPE(theirs) == PyTuple_GET_ITEM(host->types, i);
    if (!is_plain || shared->count == MOST_SHARED)
        return NULL;
    int needs_grad = truth(ask(theirs, REQUIRES_GRAD));
    if (needs_grad < 0 || (needs_grad && truth(PyObject_CallNoArgs(host->is_grad_enabled))) ||
        truth(ask(theirs, IS_NEG)))
        return NULL;
    Tensor *ours = share(host, theirs);
    if (!ours)
        return NULL;
    shared->tensors[shared->count++] = ours;
    bool is_lazy = is_complex(ours->dtype) && truth(ask(theirs, IS_CONJ));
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
        int is_frozen = truth(ask(out, IS_INFERENCE));
        if (is_frozen < 0 || (is_frozen && truth(PyObject_CallNoArgs(shared->host->is_inference_mode)) < 1))
            return NULL;
    }
    return tuple_of(shared->tensors + first, shared->count - first);
}

/* In elements, as PyTorch would give them. False unless its own run forwards and leave no gap. */
static bool dense_strides(const Tensor *tensor, Py_ssize_t *strides)
{
    int axes[MAX_DIMS];
    Py_ssize_t step = 1;
    strides[0] = 0; /* or GCC fears that those of no axes are read */
    if (!tensor->contiguous)
        axes_by_stride(tensor, axes);
    for (int i = 0; i < tensor->ndim; i++) {
        int axis = tensor->contiguous ? tensor->ndim - 1 - i : axes[i];
        Py_ssize_t length = tensor->shape[axis];
        if (tensor->size && length > 1 && tensor->strides[axis] != step * dtype_itemsize[tensor->dtype])
            return false;
        strides[axis] = step;
        step *= Py_MAX(length, 1);
    }
    return true;
}

static Py_ssize_t bytes_of(const Tensor *tensor) { return tensor->size * dtype_itemsize[tensor->dtype]; }

static bool fills_lent_block(const Host *host, const Tensor *tensor)
{
    PyObject *owner = tensor->storage->owner;
    return owner && Py_IS_TYPE(owner, host->storage_type) && tensor->storage->nbytes == bytes_of(tensor);
}

/* PyTorch's tensor for a dense one: on the same block if it `keeps_block`, and else a copy. */
static PyObject *export_dense(const Host *host, const Tensor *ours, const Py_ssize_t *strides,
                              bool keeps_block)
{
    PyObject *arguments[] = {dims_tuple(ours->ndim, ours->shape), NULL,
                             PyTuple_GET_ITEM(host->dtypes, ours->dtype), ours->storage->owner};
    PyObject *made = NULL;
    if (arguments[0] && (arguments[1] = dims_tuple(ours->ndim, strides)))
        made = keeps_block ? PyObject_Vectorcall(host->on_storage, arguments, 4, NULL)
                           : PyObject_Vectorcall(host->empty_strided, arguments, 3, NULL);
    release_all(arguments, 2);
    if (!made || keeps_block || !ours->size)
        return made;
    PyObject *address = ask(made, DATA_PTR);
    void *data = address ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(address);
    if (data)
        memcpy(data, data_of(ours), (size_t)bytes_of(ours));
    else if (!PyErr_Occurred())
        PyErr_SetString(PyExc_RuntimeError, "PyTorch gave a tensor without memory for a result");
    if (!data)
        Py_CLEAR(made);
    return made;
}

/* A large result keeps its block, unless another `is_on_it` already. */
static PyObject *export_one(const Host *host, Tensor *result, bool is_on_it)
{
    Py_ssize_t strides[MAX_DIMS];
    if (device_of(result) >= DEVICE_META)
        return PyErr_Format(PyExc_RuntimeError, "a result is on %U, not cpu", device_names[device_of(result)]);
    bool is_large = bytes_of(result) >= LENT_BYTES;
    if (dense_strides(result, strides) && (!is_large || (!is_on_it && fills_lent_block(host, result))))
        return export_dense(host, result, strides, is_large);
    Tensor *copy = tensor_copy(result, result->dtype);
    PyObject *made = NULL;
    if (copy && dense_strides(copy, strides))
        made = export_dense(host, copy, strides, fills_lent_block(host, copy));
    Py_XDECREF(copy);
    return made;
}

/* A tuple of PyTorch's tensors, for a sequence of ours. None shares memory with another. */
static PyObject *export(const Host *host, PyObject *sequence)
{
    PyObject *given = PySequence_Tuple(sequence);
    if (!given)
        return NULL;
    Tensor *const *ours = (Tensor **)PySequence_Fast_ITEMS(given);
    Py_ssize_t count = PyTuple_GET_SIZE(given);
    PyObject *results = PyTuple_New(count);
    for (Py_ssize_t i = 0; results && i < count; i++) {
        PyObject *made = NULL;
        if (!is_tensor((PyObject *)ours[i])) {
            PyErr_SetString(PyExc_TypeError, "a result must be a tensor");
        } else {
            bool is_on_it = false, may_keep_block = fills_lent_block(host, ours[i]);
            for (Py_ssize_t earlier = 0; may_keep_block && earlier < i; earlier++)
                is_on_it |= ours[earlier]->storage == ours[i]->storage;
            made = export_one(host, ours[i], is_on_it);
        }
        PyTuple_SET_ITEM(results, i, made);
        if (!made)
            Py_CLEAR(results);
    }
    Py_DECREF(given);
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
        if (value && !outs)
            results = is_tensor(value) ? export_one(host, (Tensor *)value, false) : export(host, value);
        leave(&outer);
    }
    if (value && outs && discard(PyObject_CallOneArg(host->note_writes, outs)) == 0)
        results = Py_NewRef(is_tensor(value) ? PyTuple_GET_ITEM(outs, 0) : outs);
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

static PyObject *run_hosted(Host *host, PyObject *const *args, Py_ssize_t count, bool exports)
{
    Outer outer;
    if (!count)
        return PyErr_Format(PyExc_TypeError, "expected a function, and then its arguments");
    if (enter(host, &outer) < 0)
        return NULL;
    PyObject *value = PyObject_Vectorcall(args[0], args + 1, (size_t)count - 1, NULL);
    if (value && exports)
        Py_SETREF(value, export(host, value));
    leave(&outer);
    return value;
}

static PyObject *host_run(Host *host, PyObject *const *args, Py_ssize_t count)
{
    return run_hosted(host, args, count, false);
}

static PyObject *host_compute(Host *host, PyObject *const *args, Py_ssize_t count)
{
    return run_hosted(host, args, count, true);
}

static PyObject *host_share(Host *host, PyObject *theirs)
{
    bool is_theirs = PyObject_TypeCheck(theirs, (PyTypeObject *)PyTuple_GET_ITEM(host->types, 0));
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

static int find_members(PyObject *type)
{
    static const char *names[MEMBER_COUNT] = {"requires_grad", "is_neg",         "is_conj",
                                              "is_inference",  "storage_offset", "data_ptr"};
    for (int i = 0; i < MEMBER_COUNT; i++) {
        PyObject *member = PyObject_GetAttrString(type, names[i]);
        if (!member || !Py_TYPE(member)->tp_descr_get) {
            Py_XDECREF(member);
            return -1;
        }
        Py_XSETREF(members[i], member);
    }
    return 0;
}

/* The one host lives as long as PyTorch does, so it never gives its references back. */
static PyObject *host_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"exchange", "types", "dtypes", "obstacles", "count_threads",
                            "is_grad_enabled", "is_inference_mode", "note_writes", "empty_strided",
                            "lend", "on_storage", "storage_type", NULL};
    PyObject *capsule;
    Host *host = (Host *)type->tp_alloc(type, 0);
    if (host && !PyArg_ParseTupleAndKeywords(
                    args, keywords, "OO!O!O!OOOOOOOO!", names, &capsule, &PyTuple_Type, &host->types,
                    &PyTuple_Type, &host->dtypes, &PyTuple_Type, &host->obstacles,
                    &host->count_threads, &host->is_grad_enabled, &host->is_inference_mode,
                    &host->note_writes, &host->empty_strided, &host->lend, &host->on_storage,
                    &PyType_Type, &host->storage_type))
        Py_CLEAR(host);
    if (host && PyTuple_GET_SIZE(host->dtypes) != DT_COUNT)
        Py_SETREF(host, (Host *)PyErr_Format(PyExc_ValueError, "expected %d dtypes", DT_COUNT));
    if (host && (!PyTuple_GET_SIZE(host->types) || find_members(PyTuple_GET_ITEM(host->types, 0)) < 0))
        Py_SETREF(host, (Host *)PyErr_Format(PyExc_TypeError, "expected PyTorch's tensor type first"));
    if (!host)
        return NULL;
    host->exchange = read_exchange(capsule);
    PyObject *held[] = {host->types, host->dtypes, host->obstacles, host->count_threads,
                        host->is_grad_enabled, host->is_inference_mode, host->note_writes,
                        host->empty_strided, host->lend, host->on_storage,
                        (PyObject *)host->storage_type};
    for (size_t i = 0; i < sizeof held / sizeof *held; i++)
        Py_INCREF(held[i]);
    return (PyObject *)host;
}

static PyMethodDef host_methods[] = {
    {"call", (PyCFunction)(void (*)(void))host_call, METH_FASTCALL, NULL},
    {"run", (PyCFunction)(void (*)(void))host_run, METH_FASTCALL, NULL},
    {"compute", (PyCFunction)(void (*)(void))host_compute, METH_FASTCALL, NULL},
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
