/* Computing a call's results. Each kind infers the shapes first; kernels infer nothing. */
#include "dispatch/op.h"
#include "loops/range.h"
#include "tensor/sharing.h"

static int elementwise_shape(const Call *call, Shape *shape)
{
    PyObject *given = call_setting(call, ROLE_SHAPE);
    if (!given)
        return broadcast_shapes(call->op->name, call->operands, call->op->tensor_count, shape);
    if (!shape_converter(given, shape))
        return -1;
    for (int i = 0; i < call->op->tensor_count; i++) {
        Tensor *operand = call->operands[i];
        if (!broadcasts_to(operand, shape->ndim, shape->dims))
            return discard(call_back("refuse_broadcast", "(OOO)", call->op->name, operand, given));
    }
    return 0;
}

/* A result is laid out as the first full-size operand is, so that one order suits both. */
static Tensor *allocate_result(const Call *call, const Shape *shape, DType dtype)
{
    for (int i = 0; i < call->op->tensor_count; i++)
        if (has_shape(call->operands[i], shape->ndim, shape->dims))
            return tensor_empty_like(call->operands[i], dtype);
    return tensor_empty(shape->ndim, shape->dims, dtype, call->device);
}

static int compute_elementwise(Call *call)
{
    const Op *op = call->op;
    const Signature *signature = call->signature;
    Kernel *kernel = signature->kernels[STAGE_MAIN];
    Shape shape;
    if (elementwise_shape(call, &shape) < 0)
        return -1;
    if (!kernel && call_setting(call, ROLE_COPY) == Py_False &&
        call->operands[0]->dtype == signature->results[0] && !call->operands[0]->from_scalar) {
        call->results[0] = (Tensor *)Py_NewRef(call->operands[0]);
        return check_out_shapes(call, 0, shape.ndim, shape.dims);
    }
    if ((call->computes_last = can_compute_last(call))) {
        if (check_out_shapes(call, 0, shape.ndim, shape.dims) < 0)
            return -1;
        return (call->results[0] = tensor_deferred_copy(call->outs[0])) ? 0 : -1;
    }
    Tensor *operands[MAX_OPERANDS];
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = call->operands[i];
    for (int i = 0; i < op->result_count; i++) {
        if (call->out_count && check_out_shapes(call, i, shape.ndim, shape.dims) < 0)
            return -1;
        operands[op->operand_count + i] = call->results[i] =
            call->out_count && can_compute_in_place(call, i)
                ? (Tensor *)Py_NewRef(call->outs[i])
                : allocate_result(call, &shape, signature->results[i]);
        if (!call->results[i])
            return -1;
    }
    return kernel ? launch(kernel, operands) : copy_into(call->results[0], operands[0]);
}

/* The converter has made the axes a tuple of distinct, non-negative ints. */
static uint64_t axes_mask(PyObject *axes)
{
    uint64_t mask = axes ? 0 : UINT64_MAX;
    for (Py_ssize_t i = 0; axes && i < PyTuple_GET_SIZE(axes); i++)
        mask |= UINT64_C(1) << PyLong_AsLong(PyTuple_GET_ITEM(axes, i));
    return mask;
}

/* What a reduction's call folds. */
typedef struct {
    Shape shape, reduced;
    uint64_t axes;
    Py_ssize_t count;
} Extent;

static int fill_states(Call *call, Kernel *const *kernels, const Extent *extent, Tensor **states)
{
    const Shape *shape = &extent->shape;
    uint64_t axes = extent->axes;
    Py_ssize_t count = extent->count;
    if (!count && !kernels[STAGE_START])
        return discard(PyErr_Format(PyExc_ValueError,
                                    "%U: cannot reduce an axis of length 0, as the op has no "
                                    "value for no elements", call->op->name));
    if (!count)
        return launch(kernels[STAGE_START], states);
    if (call->device == DEVICE_META || !states[0]->size)
        return 0;
    /* Python code has run since these were read, and may have assigned .data. */
    for (int i = 0; i < call->op->tensor_count; i++)
        if (device_of(call->operands[i]) != call->device ||
            !broadcasts_to(call->operands[i], shape->ndim, shape->dims))
            return discard(PyErr_Format(PyExc_RuntimeError,
                                        "%U: an argument was given other .data during the call",
                                        call->op->name));
    const Kernel *element = kernels[STAGE_ELEMENT];
    int inputs = element ? Py_MIN(element->inputs, call->op->operand_count) : call->op->tensor_count;
    if (call->device == DEVICE_CPU && kernels[STAGE_COMBINE]->loop)
        return reduce_on_cpu(element, kernels[STAGE_COMBINE], call->operands, inputs, shape, axes,
                             states);
    return discard(call_back("reduce_by_halves", "(ONNKN)", call->signature->definition,
                             tuple_of(call->operands, inputs),
                             dims_tuple(shape->ndim, shape->dims), (unsigned long long)axes,
                             tuple_of(states, kernels[STAGE_COMBINE]->outputs)));
}

/* `operands` starts with the states. The kernel also takes the count and the scalar parameters. */
static int finish_reduction(Call *call, Kernel *finish, Tensor **operands, int parts,
                            Py_ssize_t count)
{
    const Op *op = call->op;
    const DType *dtypes = call->signature->results;
    if (!finish) {
        call->results[0] = operands[0]->dtype == dtypes[0] ? (Tensor *)Py_NewRef(operands[0])
                                                           : tensor_copy(operands[0], dtypes[0]);
        return call->results[0] ? 0 : -1;
    }
    PyObject *number = PyLong_FromSsize_t(count);
    Tensor *counted = number ? tensor_from_scalar(number, DT_I64, call->device) : NULL;
    Py_XDECREF(number);
    int next = parts, status = counted ? 0 : -1;
    operands[next++] = counted;
    for (int i = op->tensor_count; i < op->operand_count; i++)
        operands[next++] = call->operands[i];
    for (int i = 0; i < op->result_count && status == 0; i++)
        if (!(operands[next++] = call->results[i] = tensor_empty_like(operands[0], dtypes[i])))
            status = -1;
    status = status == 0 ? launch(finish, operands) : -1;
    Py_XDECREF(counted);
    return status;
}

static int find_extent(const Call *call, Extent *extent)
{
    Shape *shape = &extent->shape, *reduced = &extent->reduced;
    if (broadcast_shapes(call->op->name, call->operands, call->op->tensor_count, shape) < 0)
        return -1;
    bool keepdims = call_setting(call, ROLE_KEEPDIMS) == Py_True;
    extent->axes = axes_mask(call_setting(call, ROLE_AXES));
    extent->count = 1;
    reduced->ndim = 0;
    for (int axis = 0; axis < shape->ndim; axis++) {
        bool folds = extent->axes >> axis & 1;
        if (folds && __builtin_mul_overflow(extent->count, shape->dims[axis], &extent->count))
            return discard(PyErr_Format(PyExc_ValueError, "%U: too many elements", call->op->name));
        if (!folds || keepdims)
            reduced->dims[reduced->ndim++] = folds ? 1 : shape->dims[axis];
    }
    return 0;
}

static int run_stages(Call *call, Kernel *const *kernels, const Extent *extent)
{
    const Kernel *combine = kernels[STAGE_COMBINE];
    const Shape *reduced = &extent->reduced;
    Tensor *states[MAX_OPERANDS];
    int made = 0;
    while (made < combine->outputs && (states[made] = tensor_empty(reduced->ndim, reduced->dims,
                                                                   combine->dtypes[made],
                                                                   call->device)))
        made++;
    int status = made == combine->outputs && fill_states(call, kernels, extent, states) == 0
                     ? finish_reduction(call, kernels[STAGE_FINISH], states, made, extent->count)
                     : -1;
    release_all(states, made);
    return status;
}

/* A GPU runs all the stages at once. Gives 1 if it has, 0 if they must run one by one, or -1. */
static int reduce_at_once(Call *call, const Extent *extent)
{
    const Shape *shape = &extent->shape, *reduced = &extent->reduced;
    PyObject *results = call_back("reduce_on_plugin", "(ONNKN)", call->signature->definition,
                                  tuple_of(call->operands, call->op->operand_count),
                                  dims_tuple(shape->ndim, shape->dims),
                                  (unsigned long long)extent->axes,
                                  dims_tuple(reduced->ndim, reduced->dims));
    if (results == Py_None)
        return discard(results);
    return take_results(call, results) < 0 ? -1 : 1;
}

static int compute_reduction(Call *call)
{
    const Signature *signature = call->signature;
    Extent extent;
    if (find_extent(call, &extent) < 0)
        return -1;
    int is_done = is_plugin(call->device) ? reduce_at_once(call, &extent) : 0;
    if (is_done)
        return is_done < 0 ? -1 : 0;
    if (signature->quick[STAGE_COMBINE] && call->device == DEVICE_CPU && extent.count) {
        watch_range();
        int status = run_stages(call, signature->quick, &extent);
        if (status < 0 || !has_left_range())
            return status;
        for (int i = 0; i < call->op->result_count; i++)
            Py_CLEAR(call->results[i]);
    }
    return run_stages(call, signature->kernels, &extent);
}

/* A shape rule, a layout or NumPy raises errors that don't say whose call it was. */
static int name_error(const Op *op)
{
    if (!PyErr_ExceptionMatches(PyExc_ValueError) && !PyErr_ExceptionMatches(PyExc_TypeError) &&
        !PyErr_ExceptionMatches(PyExc_IndexError))
        return -1;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (discard(call_back("name_error", "(OO)", op->name, error)) == 0)
        PyErr_Restore(type, error, traceback);
    else
        release_all((PyObject *[]){type, error, traceback}, 3);
    return -1;
}

int compute_results(Call *call)
{
    int status;
    switch (call->op->kind) {
    case KIND_ELEMENTWISE:
        return compute_elementwise(call);
    case KIND_REDUCTION:
        return compute_reduction(call);
    case KIND_VIEW:
        status = compute_view(call);
        break;
    case KIND_COMPOSITE:
        status = compute_composite(call);
        break;
    case KIND_FUSED:
        status = compute_fused(call);
        break;
    case KIND_SCAN:
        status = compute_scan(call);
        break;
    default:
        status = compute_external(call);
    }
    return status == 0 ? 0 : name_error(call->op);
}
