/* _C.BlockLauncher: from tensors to the call of a loop with core dimensions. */
#include "loops/core_loops.h"

static int refuse(void)
{
    return discard(PyErr_Format(PyExc_RuntimeError, "an argument was given other .data during the call"));
}

/* How the loop wants one operand's blocks. */
typedef struct {
    DType dtype;
    int is_packed, core_axis;
    Shape core;
} Format;

typedef struct {
    PyObject_VAR_HEAD /* the size is the number of operands */
    of_loop loop, loop_in_lanes;
    int64_t *integers;
    double *reals;
    int inputs;
    Shape batch;
    Format formats[];
} Launcher;

/* The tensor's axis that would be this one, if its core axes were last. */
static int own_axis(const Tensor *tensor, const BlockOperand *operand, int axis)
{
    if (operand->core_axis < 0 || axis < operand->core_axis)
        return axis;
    return axis == tensor->ndim - 1 ? operand->core_axis : axis + 1;
}

static Py_ssize_t batch_length(const Tensor *tensor, const BlockOperand *operand, int from_end)
{
    int axis = tensor->ndim - operand->ndim - 1 - from_end;
    return axis < 0 ? 1 : tensor->shape[own_axis(tensor, operand, axis)];
}

static Py_ssize_t batch_stride(const Tensor *tensor, const BlockOperand *operand, int from_end)
{
    if (!operand->size || batch_length(tensor, operand, from_end) == 1)
        return 0;
    return tensor->strides[own_axis(tensor, operand, tensor->ndim - operand->ndim - 1 - from_end)];
}

static int locate(const Tensor *tensor, const Shape *batch, BlockOperand *operand)
{
    int first = tensor->ndim - operand->ndim;
    if (device_of(tensor) != DEVICE_CPU || first < 0 || first > batch->ndim ||
        operand->core_axis >= tensor->ndim)
        return refuse();
    operand->data = data_of(tensor);
    operand->stored = tensor->dtype;
    operand->size = 1;
    for (int axis = 0; axis < operand->ndim; axis++) {
        int own = own_axis(tensor, operand, first + axis);
        if (tensor->shape[own] != operand->shape[axis])
            return refuse();
        operand->strides[axis] = tensor->strides[own];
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

/* The batch's axes, counted from its end, as the first output has them in memory. But only the
   shapes may decide the order of a sum. */
static void order_axes(const BlockCall *call, Tensor *const *tensors, int ndim, int *order)
{
    int model = -1;
    bool has_sums = false;
    for (int i = call->count - 1; i >= 0 && call->operands[i].is_output; model = i--)
        has_sums |= call->operands[i].is_summed;
    Py_ssize_t steps[MAX_DIMS];
    for (int from_end = 0; from_end < ndim; from_end++) {
        int place = from_end;
        steps[from_end] = has_sums || model < 0 ? 0 : batch_stride(tensors[model], &call->operands[model], from_end);
        for (; place && Py_ABS(steps[order[place - 1]]) > Py_ABS(steps[from_end]); place--)
            order[place] = order[place - 1];
        order[place] = from_end;
    }
}

/* The axes that a gradient is summed over go outermost, so that a leaf of the sum adds to each of
   its elements about equally often. */
static void walk_batch(BlockCall *call, Tensor *const *tensors, const Shape *batch)
{
    int order[MAX_DIMS];
    order_axes(call, tensors, batch->ndim, order);
    walk_start(&call->batch, call->count);
    for (int summing = 0; summing < 2; summing++) {
        for (int place = 0; place < batch->ndim; place++) {
            int from_end = order[place];
            Py_ssize_t strides[MAX_OPERANDS], length = batch->dims[batch->ndim - 1 - from_end];
            bool is_summed = false;
            for (int i = 0; i < call->count; i++) {
                const BlockOperand *operand = &call->operands[i];
                strides[i] = batch_stride(tensors[i], operand, from_end);
                is_summed |= operand->is_summed && batch_length(tensors[i], operand, from_end) == 1;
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

static int carry_out(BlockCall *call, const Launcher *launcher, Tensor *const *tensors)
{
    Py_ssize_t work = 0;
    call->loop = launcher->loop;
    call->loop_in_lanes = launcher->loop_in_lanes;
    call->integers = launcher->integers;
    call->reals = launcher->reals;
    call->count = (int)Py_SIZE(launcher);
    /* No Python code runs from here on, so no tensor changes. */
    for (int i = 0; i < call->count; i++) {
        const Format *format = &launcher->formats[i];
        BlockOperand *operand = &call->operands[i];
        operand->wanted = format->dtype;
        operand->is_packed = format->is_packed;
        operand->core_axis = format->core_axis;
        operand->is_output = i >= launcher->inputs;
        operand->ndim = format->core.ndim;
        for (int axis = 0; axis < operand->ndim; axis++)
            operand->shape[axis] = format->core.dims[axis];
        if (locate(tensors[i], &launcher->batch, operand) < 0)
            return -1;
        work = Py_MAX(work, tensors[i]->size);
    }
    walk_batch(call, tensors, &launcher->batch);
    if (!call->batch.size)
        return discard(PyErr_Format(PyExc_ValueError, "a loop takes at least one block"));
    Unlocked unlocked;
    unlock_gil(&unlocked, work, tensors, call->count);
    BlockStatus status = run_blocks(call);
    relock_gil(&unlocked);
    return status == BLOCKS_NO_MEMORY ? discard(PyErr_NoMemory()) : status == BLOCKS_BAD_INDEX;
}

int launch_blocks(PyObject *launcher, Tensor *const *tensors, Py_ssize_t count)
{
    static BlockCall *spare; /* one is too large for a thread's stack, and slow to allocate */
    if (!Py_IS_TYPE(launcher, &BlockLauncherType) || count != Py_SIZE(launcher))
        return discard(PyErr_Format(PyExc_TypeError, "expected a launcher of %zd operands", count));
    BlockCall *call = spare ? spare : PyMem_New(BlockCall, 1);
    if (!call)
        return discard(PyErr_NoMemory());
    spare = NULL;
    int status = carry_out(call, (Launcher *)launcher, tensors);
    PyMem_Free(spare);
    spare = call;
    return status;
}

static PyObject *launcher_call(PyObject *launcher, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *tensors;
    if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &tensors))
        return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tensors); i++)
        if (!is_tensor(PyTuple_GET_ITEM(tensors, i)))
            return PyErr_Format(PyExc_TypeError, "a loop takes tensors");
    int status = launch_blocks(launcher, (Tensor **)PySequence_Fast_ITEMS(tensors), PyTuple_GET_SIZE(tensors));
    return status < 0 ? NULL : PyBool_FromLong(status);
}

static int read_formats(Launcher *launcher, PyObject *formats)
{
    for (Py_ssize_t i = 0; i < Py_SIZE(launcher); i++) {
        Format *format = &launcher->formats[i];
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(formats, i), "O&O&pi", dtype_converter, &format->dtype,
                              shape_converter, &format->core, &format->is_packed, &format->core_axis))
            return -1;
    }
    return 0;
}

static PyObject *launcher_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *capsule, *in_lanes, *formats, *integers, *reals;
    Shape batch;
    int inputs;
    if (!PyArg_ParseTuple(args, "(OO)O&O!iO!O!", &capsule, &in_lanes, shape_converter, &batch,
                          &PyTuple_Type, &formats, &inputs, &PyTuple_Type, &integers, &PyTuple_Type, &reals))
        return NULL;
    if (PyTuple_GET_SIZE(formats) > MAX_OPERANDS)
        return PyErr_Format(PyExc_ValueError, "a loop cannot have %zd operands", PyTuple_GET_SIZE(formats));
    Launcher *launcher = (Launcher *)type->tp_alloc(type, PyTuple_GET_SIZE(formats));
    if (!launcher)
        return NULL;
    launcher->batch = batch;
    launcher->inputs = inputs;
    launcher->integers = PyMem_New(int64_t, PyTuple_GET_SIZE(integers));
    launcher->reals = PyMem_New(double, PyTuple_GET_SIZE(reals));
    if (!launcher->integers || !launcher->reals)
        PyErr_NoMemory();
    else if ((launcher->loop = (of_loop)PyCapsule_GetPointer(capsule, OF_LOOP_CAPSULE)) &&
             loop_from_capsule(in_lanes, &launcher->loop_in_lanes) &&
             read_numbers(integers, reals, launcher->integers, launcher->reals) == 0 &&
             read_formats(launcher, formats) == 0)
        return (PyObject *)launcher;
    Py_DECREF(launcher);
    return NULL;
}

static void launcher_dealloc(Launcher *launcher)
{
    PyMem_Free(launcher->integers);
    PyMem_Free(launcher->reals);
    Py_TYPE(launcher)->tp_free(launcher);
}

PyTypeObject BlockLauncherType = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "opforge_core._C.BlockLauncher",
    .tp_basicsize = sizeof(Launcher),
    .tp_itemsize = sizeof(Format),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = launcher_new,
    .tp_dealloc = (destructor)launcher_dealloc,
    .tp_call = launcher_call,
};
