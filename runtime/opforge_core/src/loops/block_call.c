/* _C.run_blocks: from tensors to the call of a loop with core dimensions. */
#include "loops/core_loops.h"

static int refuse(void)
{
    return discard(PyErr_Format(PyExc_RuntimeError, "an argument was given other .data during the call"));
}

/* `format` is its dtype in the loop, its core shape, and whether its blocks are packed. */
static int read_format(PyObject *format, BlockOperand *operand)
{
    Shape core;
    int is_packed;
    if (!PyArg_ParseTuple(format, "O&O&p", dtype_converter, &operand->wanted, shape_converter, &core,
                          &is_packed))
        return -1;
    operand->ndim = core.ndim;
    operand->is_packed = is_packed;
    memcpy(operand->shape, core.dims, (size_t)core.ndim * sizeof *core.dims);
    return 0;
}

static Py_ssize_t batch_length(const Tensor *tensor, const BlockOperand *operand, int from_end)
{
    int axis = tensor->ndim - operand->ndim - 1 - from_end;
    return axis < 0 ? 1 : tensor->shape[axis];
}

static int locate(const Tensor *tensor, const Shape *batch, BlockOperand *operand)
{
    int first = tensor->ndim - operand->ndim;
    if (device_of(tensor) != DEVICE_CPU || first < 0 || first > batch->ndim)
        return refuse();
    operand->data = data_of(tensor);
    operand->stored = tensor->dtype;
    operand->size = 1;
    for (int axis = 0; axis < operand->ndim; axis++) {
        if (tensor->shape[first + axis] != operand->shape[axis])
            return refuse();
        operand->strides[axis] = tensor->strides[first + axis];
        operand->size *= operand->shape[axis];
    }
    operand->is_summed = false;
    for (int from_end = 0; from_end < batch->ndim; from_end++) {
        Py_ssize_t length = batch_length(tensor, operand, from_end);
        if (length == batch->dims[batch->ndim - 1 - from_end])
            continue;
        if (length != 1)
            return refuse();
        operand->is_summed = operand->is_output;
    }
    operand->sum_bytes = (size_t)tensor->size * (size_t)dtype_itemsize[tensor->dtype];
    bool can_be_summed = tensor->contiguous && operand->stored == operand->wanted && is_inexact(tensor->dtype);
    return operand->is_summed && !can_be_summed ? refuse() : 0;
}

/* The axes that a gradient is summed over go outermost, so that a leaf of the sum adds to each of
   its elements about equally often. */
static void walk_batch(BlockCall *call, Tensor *const *tensors, const Shape *batch)
{
    walk_start(&call->batch, call->count);
    for (int summing = 0; summing < 2; summing++) {
        for (int from_end = 0; from_end < batch->ndim; from_end++) {
            Py_ssize_t strides[MAX_OPERANDS], length = batch->dims[batch->ndim - 1 - from_end];
            bool is_summed = false;
            for (int i = 0; i < call->count; i++) {
                const BlockOperand *operand = &call->operands[i];
                bool is_shared = batch_length(tensors[i], operand, from_end) == 1;
                int axis = tensors[i]->ndim - operand->ndim - 1 - from_end;
                strides[i] = is_shared || !operand->size ? 0 : tensors[i]->strides[axis];
                is_summed |= is_shared && operand->is_summed;
            }
            if (is_summed == summing && length != 1)
                walk_add_axis(&call->batch, length, strides);
        }
    }
}

static int read_numbers(PyObject *integers, PyObject *reals, int64_t *whole, double *real)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(integers); i++)
        if ((whole[i] = PyLong_AsLongLong(PyTuple_GET_ITEM(integers, i))) == -1 && PyErr_Occurred())
            return -1;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(reals); i++)
        if ((real[i] = PyFloat_AsDouble(PyTuple_GET_ITEM(reals, i))) == -1 && PyErr_Occurred())
            return -1;
    return 0;
}

static PyObject *carry_out(BlockCall *call, PyObject *tensors, PyObject *formats, int inputs,
                           const Shape *batch)
{
    Tensor *const *operands = (Tensor **)PySequence_Fast_ITEMS(tensors);
    Py_ssize_t work = 0;
    for (int i = 0; i < call->count; i++)
        if (read_format(PyTuple_GET_ITEM(formats, i), &call->operands[i]) < 0)
            return NULL;
    /* No Python code runs from here on, so no tensor changes. */
    for (int i = 0; i < call->count; i++) {
        call->operands[i].is_output = i >= inputs;
        if (!is_tensor((PyObject *)operands[i]))
            return PyErr_Format(PyExc_TypeError, "run_blocks takes tensors");
        if (locate(operands[i], batch, &call->operands[i]) < 0)
            return NULL;
        work = Py_MAX(work, operands[i]->size);
    }
    walk_batch(call, operands, batch);
    if (!call->batch.size)
        return PyErr_Format(PyExc_ValueError, "run_blocks takes at least one block");
    Unlocked unlocked;
    unlock_gil(&unlocked, work, operands, call->count);
    BlockStatus status = run_blocks(call);
    relock_gil(&unlocked);
    return status == BLOCKS_NO_MEMORY ? PyErr_NoMemory() : PyBool_FromLong(status == BLOCKS_BAD_INDEX);
}

PyObject *py_run_blocks(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule, *in_lanes, *tensors, *formats, *integers, *reals;
    Shape batch;
    int inputs;
    if (!PyArg_ParseTuple(args, "(OO)O&O!O!iO!O!", &capsule, &in_lanes, shape_converter, &batch, &PyTuple_Type,
                          &tensors, &PyTuple_Type, &formats, &inputs, &PyTuple_Type, &integers,
                          &PyTuple_Type, &reals))
        return NULL;
    Py_ssize_t count = PyTuple_GET_SIZE(tensors), whole_count = PyTuple_GET_SIZE(integers);
    if (count > MAX_OPERANDS || count != PyTuple_GET_SIZE(formats))
        return PyErr_Format(PyExc_ValueError, "a loop cannot have %zd operands", count);
    BlockCall *call = PyMem_New(BlockCall, 1);
    int64_t *whole = PyMem_New(int64_t, whole_count);
    double *real = PyMem_New(double, PyTuple_GET_SIZE(reals));
    PyObject *result = NULL;
    if (!call || !whole || !real) {
        PyErr_NoMemory();
    } else if ((call->loop = (of_loop)PyCapsule_GetPointer(capsule, OF_LOOP_CAPSULE)) &&
               loop_from_capsule(in_lanes, &call->loop_in_lanes) &&
               read_numbers(integers, reals, whole, real) == 0) {
        call->integers = whole;
        call->reals = real;
        call->count = (int)count;
        result = carry_out(call, tensors, formats, inputs, &batch);
    }
    PyMem_Free(real);
    PyMem_Free(whole);
    PyMem_Free(call);
    return result;
}
