/* Which tensors share memory. */
#include "tensor/tensor.h"

bool layout_extent(int ndim, const Py_ssize_t *shape, const Py_ssize_t *strides, int itemsize,
                   Py_ssize_t *low, Py_ssize_t *high)
{
    *low = *high = 0;
    for (int axis = 0; axis < ndim; axis++)
        if (shape[axis] <= 0)
            return true;
    *high = itemsize;
    for (int axis = 0; axis < ndim; axis++) {
        Py_ssize_t reach, *end = strides[axis] < 0 ? low : high;
        if (__builtin_mul_overflow(strides[axis], shape[axis] - 1, &reach) ||
            __builtin_add_overflow(*end, reach, end))
            return false;
    }
    return true;
}

/* Addresses, not storages: two storages can borrow the same memory, on the host or a GPU. */
static uintptr_t first_address(const Tensor *tensor)
{
    const Storage *storage = tensor->storage;
    return (uintptr_t)storage->data + (uintptr_t)storage->gpu_address + (uintptr_t)tensor->offset;
}

static void address_range(const Tensor *tensor, uintptr_t *begin, uintptr_t *end)
{
    Py_ssize_t low = 0, high = tensor->size * dtype_itemsize[tensor->dtype];
    if (!tensor->contiguous)
        layout_extent(tensor->ndim, tensor->shape, tensor->strides, dtype_itemsize[tensor->dtype],
                      &low, &high);
    *begin = first_address(tensor) + (uintptr_t)low;
    *end = first_address(tensor) + (uintptr_t)high;
}

static bool same_address_space(const Tensor *a, const Tensor *b)
{
    return a->storage == b->storage || (a->storage->data && b->storage->data) ||
           (a->storage->gpu_address && b->storage->gpu_address);
}

bool may_overlap(const Tensor *a, const Tensor *b)
{
    if (!a->size || !b->size || !same_address_space(a, b))
        return false;
    uintptr_t a_begin, a_end, b_begin, b_end;
    address_range(a, &a_begin, &a_end);
    address_range(b, &b_begin, &b_end);
    return a_begin < b_end && b_begin < a_end;
}

bool same_elements(const Tensor *a, const Tensor *b)
{
    if (!same_address_space(a, b) || first_address(a) != first_address(b) || a->dtype != b->dtype ||
        device_of(a) != device_of(b) || !has_shape(a, b->ndim, b->shape))
        return false;
    for (int axis = 0; axis < a->ndim; axis++)
        if (a->shape[axis] != 1 && a->strides[axis] != b->strides[axis])
            return false;
    return true;
}

int overlaps_itself(Tensor *tensor)
{
    if (tensor->contiguous)
        return 0;
    int axes[MAX_DIMS];
    axes_by_stride(tensor, axes);
    Py_ssize_t covered = dtype_itemsize[tensor->dtype];
    for (int i = 0; i < tensor->ndim; i++) {
        Py_ssize_t length = tensor->shape[axes[i]], stride = Py_ABS(tensor->strides[axes[i]]);
        if (length > 1 && stride == 0)
            return 1;
        if (length > 1 && stride < covered) {
            /* Interleaved axes may still miss each other; only listing the elements tells. */
            PyObject *answer = call_back("elements_collide", "(O)", tensor);
            int collide = answer == Py_True;
            return discard(answer) < 0 ? -1 : collide;
        }
        covered += stride * (length - 1);
    }
    return 0;
}
