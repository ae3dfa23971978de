/* What happens to a gradient between nodes, and when it arrives in .grad. */
#include "autograd/graph.h"
#include "tensor/sharing.h"

/* The core can't import the built-in ops, which sit above it; they are found once they exist. */
static PyObject *add_op;

static Tensor *add(Tensor *a, Tensor *b, Tensor *out)
{
    if (!add_op && !(add_op = call_back("core_op", "(s)", "add")))
        return NULL;
    return (Tensor *)op_apply((Op *)add_op, (PyObject *[]){(PyObject *)a, (PyObject *)b}, 2,
                              (PyObject *)out);
}

Tensor *cast_tensor(Tensor *tensor, DType dtype, bool copy)
{
    if (tensor->dtype == dtype && !copy)
        return (Tensor *)Py_NewRef(tensor);
    if (tensor_refresh(tensor) < 0)
        return NULL;
    if (tensor->edge.node && grad_enabled())
        return (Tensor *)call_back("cast", "(OO)", tensor, dtype_descr[dtype]);
    return tensor_copy(tensor, dtype);
}

Tensor *conform_gradient(Tensor *grad, const Slot *slot, PyObject *producer)
{
    if (!slot_fits(slot, grad))
        Py_SETREF(grad, (Tensor *)call_back("conform_gradient", "(ONOOO)", grad,
                                            dims_tuple(slot->ndim, slot->shape),
                                            dtype_descr[slot->dtype], device_names[slot->device],
                                            producer));
    return grad;
}

/* Whether nobody else can see its memory, all of which it fills. */
static bool is_private(Tensor *grad)
{
    if (Py_REFCNT(grad) > 1 || grad->readonly || !fills_storage(grad))
        return false;
    history_free_sole_view(grad); /* as after a reshape */
    return Py_REFCNT(grad->storage) == 1 && storage_owns_memory(grad->storage);
}

static bool can_hold_sum(Tensor *grad) { return !grad->edge.node && is_private(grad); }

Tensor *add_gradient(Tensor *total, Tensor *grad)
{
    Tensor *out = grad_enabled() ? NULL : can_hold_sum(total) ? total : can_hold_sum(grad) ? grad : NULL;
    Py_SETREF(grad, add(total, grad, out));
    return grad;
}

Tensor *own_gradient(Tensor *grad)
{
    if (!is_private(grad) || (grad->edge.node && !grad_enabled()))
        Py_SETREF(grad, cast_tensor(grad, grad->dtype, true));
    return grad;
}

static bool is_dense(const Tensor *tensor) { return tensor->contiguous || fills_storage(tensor); }

static bool lies_as(const Tensor *grad, const Tensor *tensor)
{
    for (int axis = 0; axis < tensor->ndim; axis++)
        if (tensor->shape[axis] > 1 && grad->strides[axis] != tensor->strides[axis])
            return false;
    return true;
}

Tensor *own_gradient_for(Tensor *grad, const Tensor *tensor)
{
    if (tensor->grad || grad_enabled() || !is_dense(tensor) || !same_description(grad, tensor) || lies_as(grad, tensor))
        return own_gradient(grad);
    Tensor *copy = tensor_empty_like(tensor, grad->dtype);
    if (copy && copy_into(copy, grad) < 0)
        Py_CLEAR(copy);
    Py_DECREF(grad);
    return copy;
}

static bool can_add_in_place(Tensor *total)
{
    return !grad_enabled() && !history_root(total).node && !total->readonly && is_dense(total);
}

/* The addition may release the GIL. Taking .grad out first means that no thread's share is lost:
   whatever another thread puts there meanwhile is merged in the next round. */
static int accumulate_grad(Tensor *tensor, Tensor *grad)
{
    Tensor *total = (Tensor *)Py_NewRef(grad);
    while (tensor->grad) {
        Tensor *earlier = tensor->grad;
        tensor->grad = NULL;
        Py_SETREF(total, add(earlier, total, can_add_in_place(earlier) ? earlier : NULL));
        if (!total) {
            Py_XSETREF(tensor->grad, earlier);
            return -1;
        }
        Py_DECREF(earlier);
    }
    tensor->grad = total;
    return 0;
}

int refuse_outdated_leaf(void)
{
    return discard(PyErr_Format(PyExc_RuntimeError,
                                "a leaf of this graph has since been given .data of another "
                                "shape, dtype or device, which its gradient doesn't fit"));
}

int accumulate_grads(PyObject *const *tensors, PyObject *const *grads, Py_ssize_t count, int step)
{
    for (Py_ssize_t i = 0; i < count * step; i += step)
        if (grads[i] != Py_None && !same_description((Tensor *)tensors[i], (Tensor *)grads[i]))
            return refuse_outdated_leaf();
    for (Py_ssize_t i = 0; i < count * step; i += step)
        if (grads[i] != Py_None && accumulate_grad((Tensor *)tensors[i], (Tensor *)grads[i]) < 0)
            return -1;
    return 0;
}
