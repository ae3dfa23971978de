/* A scan's call. Its loops run in C on cpu; elsewhere _dispatch/folds.py launches its kernels. */
#include "dispatch/op.h"
#include "loops/range.h"

typedef struct {
    Shape shape; /* of the operands */
    int axis;
    bool includes_initial;
} Extent;

/* NULL if the op has no such setting. */
static PyObject *setting_named(const Call *call, const char *name)
{
    for (int i = 0; i < call->op->parameter_count; i++) {
        const Parameter *parameter = &call->op->parameters[i];
        if (parameter->role == ROLE_PLAIN && PyUnicode_CompareWithASCIIString(parameter->name, name) == 0)
            return call->settings[parameter->index];
    }
    return NULL;
}

static int find_extent(const Call *call, Extent *extent)
{
    if (broadcast_shapes(call->op->name, call->operands, call->op->tensor_count, &extent->shape) < 0)
        return -1;
    PyObject *axis = setting_named(call, "axis");
    int ndim = extent->shape.ndim;
    extent->axis = axis == Py_None ? 0 : (int)PyLong_AsLong(axis);
    extent->includes_initial = setting_named(call, "include_initial") == Py_True;
    if (axis == Py_None ? ndim != 1 : extent->axis >= ndim)
        return discard(PyErr_Format(PyExc_ValueError, "needs an axis for a tensor with %d axes", ndim));
    return 0;
}

/* Some positions of each result. */
static int view_results(const Call *call, int axis, Py_ssize_t first, Py_ssize_t count, Tensor **views)
{
    for (int i = 0; i < call->op->result_count; i++) {
        Tensor *result = call->results[i];
        Py_ssize_t dims[MAX_DIMS];
        memcpy(dims, result->shape, (size_t)result->ndim * sizeof *dims);
        dims[axis] = count;
        views[i] = count == result->shape[axis]
                       ? (Tensor *)Py_NewRef(result)
                       : tensor_view(result->storage, result->dtype, result->ndim, dims,
                                     result->strides, result->offset + first * result->strides[axis]);
        if (!views[i]) {
            release_all(views, i);
            return -1;
        }
    }
    return 0;
}

static int write_initial(const Call *call, Kernel *const *kernels, int axis)
{
    const Op *op = call->op;
    Kernel *start = kernels[STAGE_START], *finish = kernels[STAGE_FINISH];
    Tensor *operands[MAX_OPERANDS];
    int made = 0, next = start->outputs, status = -1;
    while (made < next && (operands[made] = tensor_empty(0, NULL, start->dtypes[made], DEVICE_CPU)))
        made++;
    for (int i = op->tensor_count; finish && i < op->operand_count; i++)
        operands[next++] = call->operands[i];
    if (made == start->outputs && view_results(call, axis, 0, 1, operands + next) == 0) {
        if (launch(start, operands) == 0)
            status = finish ? launch(finish, operands) : copy_into(operands[next], operands[0]);
        release_all(operands + next, op->result_count);
    }
    release_all(operands, made);
    return status;
}

/* Python code has run since the shapes were read, and may have assigned .data. */
static bool operands_fit(const Call *call, const Shape *shape)
{
    for (int i = 0; i < call->op->tensor_count; i++) {
        const Tensor *operand = call->operands[i];
        if (device_of(operand) != DEVICE_CPU || !broadcasts_to(operand, shape->ndim, shape->dims)) {
            PyErr_Format(PyExc_RuntimeError, "%U: an argument was given other .data during the call",
                         call->op->name);
            return false;
        }
    }
    return true;
}

static int run_stages(const Call *call, Kernel *const *kernels, const Extent *extent)
{
    const Op *op = call->op;
    Py_ssize_t length = extent->shape.dims[extent->axis];
    if (extent->includes_initial && write_initial(call, kernels, extent->axis) < 0)
        return -1;
    if (!length)
        return 0;
    Tensor *operands[MAX_OPERANDS], **results = operands + op->operand_count;
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = call->operands[i];
    if (view_results(call, extent->axis, extent->includes_initial, length, results) < 0)
        return -1;
    int status = operands_fit(call, &extent->shape)
                     ? scan_on_cpu(kernels[STAGE_ELEMENT], kernels[STAGE_COMBINE], kernels[STAGE_FINISH],
                                   operands, op->tensor_count, op->operand_count, extent->axis)
                     : -1;
    release_all(results, op->result_count);
    return status;
}

/* A gradient runs a private scan between two flips. If its result is laid out backwards as well,
   what follows reads it in order. A user gets no such strides, which some libraries refuse. */
static bool runs_backwards(const Call *call, const Extent *extent)
{
    bool any = false;
    for (int i = 0; i < call->op->tensor_count; i++) {
        if (call->operands[i]->ndim > extent->shape.ndim)
            return false;
        Py_ssize_t step = broadcast_stride(call->operands[i], extent->shape.ndim, extent->axis);
        if (step > 0)
            return false;
        any |= step < 0;
    }
    return any && PyUnicode_READ_CHAR(call->op->name, 0) == '_';
}

static Tensor *allocate_result(const Call *call, const Extent *extent, const Py_ssize_t *dims, DType dtype)
{
    Tensor *result = tensor_empty(extent->shape.ndim, dims, dtype, DEVICE_CPU);
    if (result && result->size && dims[extent->axis] > 1 && runs_backwards(call, extent)) {
        result->offset = (dims[extent->axis] - 1) * result->strides[extent->axis];
        result->strides[extent->axis] *= -1;
        result->contiguous = false;
    }
    return result;
}

static bool can_fill_outs(const Call *call, int ndim, const Py_ssize_t *dims)
{
    for (int i = 0; i < call->out_count; i++)
        if (!call->outs[i]->contiguous || !has_shape(call->outs[i], ndim, dims) || !can_fill(call, i))
            return false;
    return call->out_count;
}

int compute_scan(Call *call)
{
    const Signature *signature = call->signature;
    Extent extent;
    if (find_extent(call, &extent) < 0)
        return -1;
    if (call->device != DEVICE_CPU || !signature->kernels[STAGE_COMBINE]->loop)
        return take_results(call, PyObject_CallFunction(
            call->op->run, "OONN", signature->definition, device_names[call->device],
            tuple_of(call->operands, call->operand_count),
            tuple_of(call->settings, call->op->setting_count)));
    Py_ssize_t dims[MAX_DIMS];
    memcpy(dims, extent.shape.dims, (size_t)extent.shape.ndim * sizeof *dims);
    if (__builtin_add_overflow(dims[extent.axis], extent.includes_initial ? 1 : 0, &dims[extent.axis]))
        return discard(PyErr_Format(PyExc_ValueError, "too many elements"));
    bool fills_outs = can_fill_outs(call, extent.shape.ndim, dims);
    for (int i = 0; i < call->op->result_count; i++) {
        call->results[i] = fills_outs ? (Tensor *)Py_NewRef(call->outs[i])
                                      : allocate_result(call, &extent, dims, signature->results[i]);
        if (!call->results[i])
            return -1;
    }
    if (!call->results[0]->size)
        return 0;
    if (signature->quick[extent.includes_initial ? STAGE_START : STAGE_COMBINE]) {
        watch_range();
        int status = run_stages(call, signature->quick, &extent);
        if (status < 0 || !has_left_range())
            return status;
    }
    return run_stages(call, signature->kernels, &extent);
}
