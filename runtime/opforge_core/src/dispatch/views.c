/* A view's kernel is Python, but the layout that it gives depends only on its argument's layout and
   on the settings. So a repeated call needs no Python. */
#include "dispatch/op.h"

typedef struct {
    int ndim;
    bool readonly, is_empty;
    bool is_of_copy;   /* the argument is first copied in C order */
    Py_ssize_t shift;  /* from the argument's first element, in bytes */
    Py_ssize_t dims[]; /* the shape, then the strides */
} Layout;

/* Only then does the layout fit in the storage of any tensor that is laid out as `base` is. */
static bool lies_within(const Tensor *view, const Tensor *base)
{
    Py_ssize_t low, high, base_low, base_high, shift = view->offset - base->offset;
    int itemsize = dtype_itemsize[base->dtype];
    if (view == base || view->dtype != base->dtype)
        return false;
    if (!view->size)
        return !view->offset;
    return layout_extent(view->ndim, view->shape, view->strides, itemsize, &low, &high) &&
           layout_extent(base->ndim, base->shape, base->strides, itemsize, &base_low, &base_high) &&
           shift + low >= base_low && shift + high <= base_high;
}

/* Whether a copy has its argument's elements in C order, which no layout can show. -1 on error. */
static int is_reshaped_copy(const Call *call)
{
    PyObject *answer = call_back("only_reshapes", "(OON)", call->op, call->operands[0],
                                 tuple_of((void *)call->settings, call->op->setting_count));
    bool is_so = answer == Py_True;
    return discard(answer) < 0 ? -1 : is_so;
}

/* As bytes, whose allocation runs no Python code. */
static PyObject *layout_of(const Tensor *view, const Tensor *base)
{
    size_t bytes = 2 * (size_t)view->ndim * sizeof(Py_ssize_t);
    PyObject *kept = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(sizeof(Layout) + bytes));
    if (kept) {
        Layout *layout = (Layout *)PyBytes_AS_STRING(kept);
        bool is_of_copy = view->storage != base->storage;
        *layout = (Layout){view->ndim, view->readonly, !view->size, is_of_copy,
                           is_of_copy ? 0 : view->offset - base->offset};
        memcpy(layout->dims, view->shape, bytes);
    }
    return kept;
}

static Tensor *laid_out(const Tensor *base, const Layout *layout)
{
    Tensor *view = tensor_view(base->storage, base->dtype, layout->ndim, layout->dims,
                               layout->dims + layout->ndim, layout->is_empty ? 0 : base->offset + layout->shift);
    if (view)
        view->readonly = layout->readonly;
    return view;
}

static Tensor *copied_and_laid_out(Tensor *base, const Layout *layout)
{
    Tensor *copy = tensor_empty(base->ndim, base->shape, base->dtype, device_of(base));
    Tensor *view = copy && copy_into(copy, base) == 0 ? laid_out(copy, layout) : NULL;
    Py_XDECREF(copy);
    return view;
}

int compute_view(Call *call)
{
    Memo **memo = &call->op->memo;
    Key key;
    describe_call(call, &key);
    PyObject *kept = memo_find(*memo, &key);
    if (kept) {
        const Layout *layout = (Layout *)PyBytes_AS_STRING(kept);
        call->results[0] = layout->is_of_copy ? copied_and_laid_out(call->operands[0], layout)
                                              : laid_out(call->operands[0], layout);
        Py_DECREF(kept);
        return call->results[0] ? 0 : -1;
    }
    if (take_results(call, evaluate_body(call, operand_as_given)) < 0)
        return -1;
    const Tensor *result = call->results[0], *base = call->operands[0];
    if (memo_count_miss(memo, &key) != 2 || !still_describes(call, &key)) /* a refusal is final */
        return 0;
    if (!(kept = layout_of(result, base)))
        return -1;
    int is_repeatable = result->storage == base->storage ? lies_within(result, base) : is_reshaped_copy(call);
    if (is_repeatable > 0)
        memo_keep(memo, &key, kept);
    Py_DECREF(kept);
    return is_repeatable < 0 ? -1 : 0;
}
