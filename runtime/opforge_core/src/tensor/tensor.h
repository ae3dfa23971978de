/* The tensor: a layout over a storage, and a place in the autograd graph. */
#ifndef OPFORGE_TENSOR_H
#define OPFORGE_TENSOR_H

#include "tensor/dtype.h"
#include "tensor/storage.h"

typedef struct Node Node;
typedef struct Family Family;

/* Where a tensor's gradient goes: one output slot of a node. No node, no gradient. */
typedef struct {
    Node *node;
    int slot;
} Edge;

enum { INLINE_DIMS = 4 };

typedef struct Tensor {
    PyObject_HEAD
    Storage *storage;
    Py_ssize_t offset, size;     /* in bytes; in elements */
    Py_ssize_t *shape, *strides; /* one block; strides in bytes */
    int ndim;
    DType dtype;
    bool contiguous, readonly;
    bool from_scalar; /* stands for a Python number within one call */

    /* The rest of the autograd state is history.c's. Read `edge` through tensor_refresh. */
    bool is_view, untracked_view;
    Edge edge;
    Node *accumulator; /* the edge while a leaf; kept when requires_grad is switched off */
    Family *family;
    uint64_t generation;
    struct Tensor *grad;

    PyObject *weak_references;
    Py_ssize_t inline_dims[2 * INLINE_DIMS];
} Tensor;

typedef struct {
    int ndim;
    Py_ssize_t dims[MAX_DIMS];
} Shape;

extern PyTypeObject *TensorType;

static inline bool is_tensor(PyObject *object) { return PyObject_TypeCheck(object, TensorType); }
static inline Device device_of(const Tensor *tensor) { return tensor->storage->device; }

/* Host devices only. */
static inline char *data_of(const Tensor *tensor) { return tensor->storage->data + tensor->offset; }

static inline bool has_shape(const Tensor *tensor, int ndim, const Py_ssize_t *shape)
{
    if (tensor->ndim != ndim)
        return false;
    for (int axis = 0; axis < ndim; axis++)
        if (tensor->shape[axis] != shape[axis])
            return false;
    return true;
}

static inline bool same_description(const Tensor *a, const Tensor *b)
{
    return a->dtype == b->dtype && device_of(a) == device_of(b) && has_shape(a, b->ndim, b->shape);
}

/* tensor.c: making tensors. None of these records history. */
Tensor *tensor_view(Storage *storage, DType dtype, int ndim, const Py_ssize_t *shape,
                    const Py_ssize_t *strides, Py_ssize_t offset);
Tensor *tensor_empty(int ndim, const Py_ssize_t *shape, DType dtype, Device device);
/* Dense, with its axes ordered in memory as those of `model`, which has the same shape. */
Tensor *tensor_empty_like(const Tensor *model, DType dtype);
Tensor *tensor_zeros(int ndim, const Py_ssize_t *shape, DType dtype, Device device);
Tensor *tensor_alias(const Tensor *tensor);
/* The same, as an instance of a subclass. */
Tensor *tensor_alias_as(PyTypeObject *type, const Tensor *tensor);
/* Points `tensor` at the memory of `source`. */
int tensor_rebind(Tensor *tensor, const Tensor *source);
void tensor_free_dims(Tensor *tensor);

/* shape.c */
PyObject *dims_tuple(int ndim, const Py_ssize_t *dims);
int shape_converter(PyObject *object, void *shape);
/* A view, for a tuple of ints, slices, None and ... */
Tensor *tensor_index(Tensor *tensor, PyObject *key);
/* ValueError, naming `op_name`, if the shapes don't broadcast. */
int broadcast_shapes(PyObject *op_name, Tensor *const *tensors, int count, Shape *shape);
bool broadcasts_to(const Tensor *tensor, int ndim, const Py_ssize_t *shape);
/* The stride of `tensor` along `axis` of an `ndim`-dimensional shape that it broadcasts to. */
static inline Py_ssize_t broadcast_stride(const Tensor *tensor, int ndim, int axis)
{
    axis -= ndim - tensor->ndim;
    return axis < 0 || tensor->shape[axis] == 1 ? 0 : tensor->strides[axis];
}
/* Axes from the smallest stride to the largest; of equal ones, the last first. */
void axes_by_stride(const Tensor *tensor, int *axes);

/* overlap.c */
/* The bytes that a layout touches, from its first element. False if that overflows. */
bool layout_extent(int ndim, const Py_ssize_t *shape, const Py_ssize_t *strides, int itemsize,
                   Py_ssize_t *low, Py_ssize_t *high);
bool may_overlap(const Tensor *a, const Tensor *b);
bool same_elements(const Tensor *a, const Tensor *b);
/* Exact: 1, 0, or -1 on error. */
int overlaps_itself(Tensor *tensor);

/* interop.c */
Tensor *tensor_from_array(PyArrayObject *array, Device device);
PyObject *tensor_to_array(Tensor *tensor);
/* NULL with OverflowError if an int doesn't fit. */
Tensor *tensor_from_scalar(PyObject *scalar, DType dtype, Device device);

/* join.c */
PyObject *py_concatenate(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *keywords);

/* rows.c */
PyObject *py_fold_rows(PyObject *module, PyObject *args);

/* tensor_type.c */
int tensor_type_init(void);

/* dlpack.c */
PyObject *py_recode_capsule(PyObject *module, PyObject *args);
PyObject *py_relocate_capsule(PyObject *module, PyObject *args);

#endif
