/* Allocating can run Python code, through the collector or a plug-in, which can assign .data to the
   tensor that a shape or strides belong to. So each function here copies them first. */
#include "tensor/sharing.h"

PyTypeObject *TensorType;

static bool is_contiguous(const Tensor *tensor)
{
    Py_ssize_t expected = dtype_itemsize[tensor->dtype];
    for (int axis = tensor->ndim - 1; axis >= 0 && tensor->size; axis--) {
        if (tensor->shape[axis] != 1 && tensor->strides[axis] != expected)
            return false;
        expected *= tensor->shape[axis];
    }
    return true;
}

/* Gives the size. Refuses a shape whose bytes can't be counted, lest a later product overflow. */
static Py_ssize_t read_shape(int ndim, const Py_ssize_t *shape, DType dtype, Py_ssize_t *copy)
{
    Py_ssize_t bytes = dtype_itemsize[dtype], size = 1;
    copy[0] = 0; /* or GCC fears that a shape of no axes is read */
    for (int axis = 0; axis < ndim; axis++) {
        if (shape[axis] < 0) {
            PyErr_SetString(PyExc_ValueError, "a shape cannot have a negative length");
            return -1;
        }
        if (shape[axis] && __builtin_mul_overflow(bytes, shape[axis], &bytes)) {
            PyErr_SetString(PyExc_ValueError, "the shape is too large: its size overflows");
            return -1;
        }
        size *= copy[axis] = shape[axis];
    }
    return size;
}

void tensor_free_dims(Tensor *tensor)
{
    if (tensor->shape != tensor->inline_dims)
        PyMem_Free(tensor->shape);
}

static int set_shape(Tensor *tensor, int ndim, const Py_ssize_t *shape)
{
    Py_ssize_t *dims = tensor->inline_dims;
    if (ndim > INLINE_DIMS && !(dims = PyMem_New(Py_ssize_t, 2 * ndim))) {
        PyErr_NoMemory();
        return -1;
    }
    tensor_free_dims(tensor);
    tensor->ndim = ndim;
    tensor->shape = dims;
    tensor->strides = dims + ndim;
    for (int axis = 0; axis < ndim; axis++)
        dims[axis] = shape[axis];
    return 0;
}

/* Steals `storage`. The caller sets the strides. */
static Tensor *tensor_new(Storage *storage, DType dtype, int ndim, const Py_ssize_t *shape,
                          Py_ssize_t size)
{
    Tensor *tensor = storage ? PyObject_GC_New(Tensor, TensorType) : NULL;
    if (!tensor) {
        Py_XDECREF(storage);
        return NULL;
    }
    tensor->storage = storage;
    tensor->offset = 0;
    tensor->size = size;
    tensor->shape = tensor->inline_dims;
    tensor->dtype = dtype;
    tensor->readonly = tensor->from_scalar = tensor->is_view = tensor->untracked_view = false;
    tensor->edge = (Edge){0};
    tensor->accumulator = NULL;
    tensor->family = NULL;
    tensor->generation = 0;
    tensor->grad = NULL;
    tensor->weak_references = NULL;
    PyObject_GC_Track(tensor);
    if (set_shape(tensor, ndim, shape) < 0)
        Py_CLEAR(tensor);
    return tensor;
}

Tensor *tensor_view(Storage *storage, DType dtype, int ndim, const Py_ssize_t *given_shape,
                    const Py_ssize_t *given_strides, Py_ssize_t offset)
{
    Py_ssize_t shape[MAX_DIMS], strides[MAX_DIMS], size = read_shape(ndim, given_shape, dtype, shape);
    if (size < 0)
        return NULL;
    for (int axis = 0; axis < ndim; axis++)
        strides[axis] = given_strides[axis];
    Tensor *tensor = tensor_new((Storage *)Py_NewRef(storage), dtype, ndim, shape, size);
    if (!tensor)
        return NULL;
    for (int axis = 0; axis < ndim; axis++)
        tensor->strides[axis] = strides[axis];
    tensor->offset = offset;
    tensor->contiguous = is_contiguous(tensor);
    return tensor;
}

Tensor *tensor_empty(int ndim, const Py_ssize_t *given_shape, DType dtype, Device device)
{
    Py_ssize_t shape[MAX_DIMS], size = read_shape(ndim, given_shape, dtype, shape);
    Py_ssize_t stride = dtype_itemsize[dtype];
    if (size < 0)
        return NULL;
    Tensor *tensor = tensor_new(storage_new(size * stride, device), dtype, ndim, shape, size);
    if (!tensor)
        return NULL;
    for (int axis = ndim - 1; axis >= 0; axis--) {
        tensor->strides[axis] = stride;
        stride *= shape[axis] ? shape[axis] : 1;
    }
    tensor->contiguous = true;
    return tensor;
}

/* A broadcast has no order to follow. */
static bool has_own_order(const Tensor *tensor)
{
    for (int axis = 0; !tensor->contiguous && axis < tensor->ndim; axis++)
        if (tensor->strides[axis] == 0 && tensor->shape[axis] > 1)
            return false;
    return !tensor->contiguous;
}

Tensor *tensor_empty_like(const Tensor *model, DType dtype)
{
    if (!has_own_order(model))
        return tensor_empty(model->ndim, model->shape, dtype, device_of(model));
    int axes[MAX_DIMS];
    axes_by_stride(model, axes);
    Tensor *tensor = tensor_empty(model->ndim, model->shape, dtype, device_of(model));
    if (!tensor)
        return NULL;
    Py_ssize_t stride = dtype_itemsize[dtype];
    for (int i = 0; i < tensor->ndim; i++) {
        tensor->strides[axes[i]] = stride;
        stride *= tensor->shape[axes[i]];
    }
    tensor->contiguous = is_contiguous(tensor);
    return tensor;
}

Tensor *tensor_zeros(int ndim, const Py_ssize_t *shape, DType dtype, Device device)
{
    Tensor *tensor = tensor_empty(ndim, shape, dtype, device);
    if (tensor && tensor->storage->data)
        memset(tensor->storage->data, 0, (size_t)tensor->storage->nbytes);
    if (tensor && is_plugin(device) && discard(call_back("clear_on_plugin", "(O)", tensor)) < 0)
        Py_CLEAR(tensor);
    return tensor;
}

Tensor *tensor_alias(const Tensor *tensor)
{
    bool readonly = tensor->readonly;
    Tensor *alias = tensor_view(tensor->storage, tensor->dtype, tensor->ndim, tensor->shape,
                                tensor->strides, tensor->offset);
    if (alias)
        alias->readonly = readonly;
    return alias;
}

bool fills_storage(const Tensor *tensor)
{
    Py_ssize_t stride = dtype_itemsize[tensor->dtype];
    bool fills = tensor->storage->nbytes == tensor->size * stride;
    if (!fills || tensor->contiguous)
        return fills;
    int axes[MAX_DIMS];
    axes_by_stride(tensor, axes);
    for (int i = 0; i < tensor->ndim; stride *= tensor->shape[axes[i++]])
        fills &= tensor->shape[axes[i]] == 1 || tensor->strides[axes[i]] == stride;
    return fills;
}

Tensor *tensor_deferred_copy(const Tensor *tensor)
{
    Storage *storage = storage_deferred_copy(tensor->storage);
    Tensor *copy = storage ? tensor_view(storage, tensor->dtype, tensor->ndim, tensor->shape,
                                         tensor->strides, tensor->offset)
                           : NULL;
    Py_XDECREF(storage);
    return copy;
}

Tensor *tensor_alias_as(PyTypeObject *type, const Tensor *tensor)
{
    Tensor *alias = (Tensor *)type->tp_alloc(type, 0);
    if (!alias)
        return NULL;
    alias->shape = alias->inline_dims;
    alias->storage = (Storage *)Py_NewRef(tensor->storage);
    if (tensor_rebind(alias, tensor) < 0)
        Py_CLEAR(alias);
    return alias;
}

int tensor_rebind(Tensor *tensor, const Tensor *source)
{
    if (set_shape(tensor, source->ndim, source->shape) < 0)
        return -1;
    for (int axis = 0; axis < source->ndim; axis++)
        tensor->strides[axis] = source->strides[axis];
    tensor->offset = source->offset;
    tensor->size = source->size;
    tensor->dtype = source->dtype;
    tensor->contiguous = source->contiguous;
    tensor->readonly = source->readonly;
    Py_SETREF(tensor->storage, (Storage *)Py_NewRef(source->storage));
    return 0;
}
