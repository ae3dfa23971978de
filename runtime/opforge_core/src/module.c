/* opforge_core._C: the functions that the Python half of the core builds on. See _C.pyi. */
#define CORE_IMPORTS_NUMPY
#include "autograd/graph.h"
#include "faces/torch.h"
#include "indexing/selection.h"
#include "loops/contraction.h"
#include "loops/core_loops.h"
#include "loops/fma.h"
#include "loops/pool.h"
#include "loops/ufunc.h"
#include "tensor/blocks.h"
#include "tensor/sharing.h"
#include "xla/xla.h"

static PyObject *py_empty(PyObject *Py_UNUSED(module), PyObject *args)
{
    Shape shape;
    DType dtype;
    Device device;
    int zeroed = 0;
    if (!PyArg_ParseTuple(args, "O&O&O&|p", shape_converter, &shape, dtype_converter, &dtype,
                          device_converter, &device, &zeroed))
        return NULL;
    return (PyObject *)(zeroed ? tensor_zeros : tensor_empty)(shape.ndim, shape.dims, dtype, device);
}

static PyObject *py_from_array(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyArrayObject *array;
    Device device;
    if (!PyArg_ParseTuple(args, "O!O&", &PyArray_Type, &array, device_converter, &device))
        return NULL;
    return (PyObject *)tensor_from_array(array, device);
}

static PyObject *py_to_array(PyObject *Py_UNUSED(module), PyObject *args)
{
    Tensor *tensor;
    return PyArg_ParseTuple(args, "O!", TensorType, &tensor) ? tensor_to_array(tensor) : NULL;
}

static PyObject *py_strided(PyObject *Py_UNUSED(module), PyObject *args)
{
    Tensor *tensor;
    Shape shape, strides;
    Py_ssize_t offset, low, high;
    if (!PyArg_ParseTuple(args, "O!O&O&n", TensorType, &tensor, shape_converter, &shape,
                          shape_converter, &strides, &offset))
        return NULL;
    Py_ssize_t nbytes = tensor->storage->nbytes;
    bool valid = shape.ndim == strides.ndim && layout_extent(shape.ndim, shape.dims, strides.dims,
                                                             dtype_itemsize[tensor->dtype], &low, &high);
    if (valid && !high)
        offset = 0; /* an empty view may start anywhere, even outside */
    if (!valid || offset < 0 || offset > nbytes || offset + low < 0 || high > nbytes - offset)
        return PyErr_Format(PyExc_ValueError, "the view does not lie within its storage");
    bool readonly = tensor->readonly;
    Tensor *view =
        tensor_view(tensor->storage, tensor->dtype, shape.ndim, shape.dims, strides.dims, offset);
    if (view)
        view->readonly = readonly;
    return (PyObject *)view;
}

static PyObject *py_index(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 2 || !is_tensor(args[0]) || !PyTuple_Check(args[1]))
        return PyErr_Format(PyExc_TypeError, "expected a tensor and a tuple");
    bool has_arrays = false, on_host = device_of((Tensor *)args[0]) < DEVICE_META;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(args[1]); i++) {
        PyObject *item = PyTuple_GET_ITEM(args[1], i);
        if (!PyArray_CheckExact(item))
            continue;
        has_arrays = true;
        on_host &= !PyDataType_METADATA(PyArray_DESCR((PyArrayObject *)item)); /* the mark of meta */
    }
    if (!has_arrays)
        return (PyObject *)tensor_index((Tensor *)args[0], args[1]);
    return on_host ? gather_by_key(args[0], args[1]) : Py_NewRef(Py_NotImplemented);
}

static PyObject *py_copy_into(PyObject *Py_UNUSED(module), PyObject *args)
{
    Tensor *target, *source;
    if (!PyArg_ParseTuple(args, "O!O!", TensorType, &target, TensorType, &source) ||
        storage_unshare(target->storage) < 0 || copy_into(target, source) < 0)
        return NULL;
    return Py_NewRef(target);
}

static PyObject *py_deferred_copy(PyObject *Py_UNUSED(module), PyObject *args)
{
    Tensor *tensor;
    if (!PyArg_ParseTuple(args, "O!", TensorType, &tensor))
        return NULL;
    return can_defer_copy(tensor) ? (PyObject *)tensor_deferred_copy(tensor) : Py_NewRef(Py_None);
}

static PyObject *py_free_kept_blocks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    free_kept_blocks();
    Py_RETURN_NONE;
}

static PyObject *py_assign(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *name, *value;
    Tensor *target;
    if (!PyArg_ParseTuple(args, "UO!O", &name, TensorType, &target, &value) ||
        assign(name, target, value) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *py_check_write(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *name;
    Tensor *target, *value;
    if (!PyArg_ParseTuple(args, "UO!O!", &name, TensorType, &target, TensorType, &value) ||
        check_write(name, target, value) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static int tensors_converter(PyObject *object, void *tuple)
{
    bool valid = PyTuple_Check(object);
    for (Py_ssize_t i = 0; valid && i < PyTuple_GET_SIZE(object); i++)
        valid = is_tensor(PyTuple_GET_ITEM(object, i));
    if (!valid)
        PyErr_Format(PyExc_TypeError, "expected a tuple of tensors, not %R", object);
    *(PyObject **)tuple = object;
    return valid;
}

static PyObject *py_record(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *name, *backward, *inputs, *outputs, *saved;
    if (!PyArg_ParseTuple(args, "UOO&O&O&", &name, &backward, tensors_converter, &inputs,
                          tensors_converter, &outputs, tensors_converter, &saved))
        return NULL;
    return record_function(name, backward, inputs, outputs, saved);
}

static PyObject *py_run_backward(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *outputs, *grads, *inputs;
    int retain_graph;
    if (!PyArg_ParseTuple(args, "O&O&Op", tensors_converter, &outputs, tensors_converter, &grads,
                          &inputs, &retain_graph) ||
        (inputs != Py_None && !tensors_converter(inputs, &inputs)))
        return NULL;
    if (PyTuple_GET_SIZE(outputs) != PyTuple_GET_SIZE(grads))
        return PyErr_Format(PyExc_ValueError, "each output needs one gradient");
    return run_backward(outputs, grads, inputs, retain_graph);
}

static PyObject *py_accumulate_grads(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *tensors, *grads;
    if (!PyArg_ParseTuple(args, "O&O!", tensors_converter, &tensors, &PyTuple_Type, &grads))
        return NULL;
    Py_ssize_t count = PyTuple_GET_SIZE(grads);
    PyObject **items = PySequence_Fast_ITEMS(grads);
    bool valid = count == PyTuple_GET_SIZE(tensors);
    for (Py_ssize_t i = 0; valid && i < count; i++)
        valid = items[i] == Py_None || is_tensor(items[i]);
    if (!valid)
        return PyErr_Format(PyExc_TypeError, "each tensor needs one gradient, or None");
    if (accumulate_grads(PySequence_Fast_ITEMS(tensors), items, count, 1) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *py_instruction_sets(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
#ifdef __x86_64__
#define ROW(name, runs) {name, runs},
    const struct {
        const char *name;
        bool runs;
    } sets[] = {EACH_X86_64_INSTRUCTION_SET(ROW)};
    Py_ssize_t count = 0;
    while (count < (Py_ssize_t)(sizeof sets / sizeof *sets) && sets[count].runs)
        count++;
    PyObject *names = PyTuple_New(count);
    for (Py_ssize_t i = 0; names && i < count; i++) {
        PyObject *name = PyUnicode_FromString(sets[i].name);
        if (!name || PyTuple_SetItem(names, i, name) < 0)
            Py_CLEAR(names);
    }
    return names;
#else
    return Py_BuildValue("(s)", "baseline");
#endif
}

static PyObject *py_thread_limit(PyObject *Py_UNUSED(module), PyObject *args)
{
    int threads = 0;
    if (!PyArg_ParseTuple(args, "|i", &threads))
        return NULL;
    if (threads > 0)
        pool_set_limit(Py_MIN(threads, MAX_THREADS));
    return PyLong_FromLong(pool_limit());
}

extern PyMethodDef indexing_functions[], routines_functions[], images_functions[];

static PyMethodDef functions[] = {
    {"empty", py_empty, METH_VARARGS, NULL},
    {"from_array", py_from_array, METH_VARARGS, NULL},
    {"to_array", py_to_array, METH_VARARGS, NULL},
    {"strided", py_strided, METH_VARARGS, NULL},
    {"index", (PyCFunction)(void (*)(void))py_index, METH_FASTCALL, NULL},
    {"intercepted", (PyCFunction)(void (*)(void))py_intercepted, METH_FASTCALL, NULL},
    {"forget_calls", py_forget_calls, METH_NOARGS, NULL},
    {"copy_into", py_copy_into, METH_VARARGS, NULL},
    {"deferred_copy", py_deferred_copy, METH_VARARGS, NULL},
    {"free_kept_blocks", py_free_kept_blocks, METH_NOARGS, NULL},
    {"fold_rows", py_fold_rows, METH_VARARGS, NULL},
    {"concatenate", (PyCFunction)(void (*)(void))py_concatenate, METH_FASTCALL | METH_KEYWORDS, NULL},
    {"contract", py_contract, METH_VARARGS, NULL},
    {"recode_capsule", py_recode_capsule, METH_VARARGS, NULL},
    {"relocate_capsule", py_relocate_capsule, METH_VARARGS, NULL},
    {"assign", py_assign, METH_VARARGS, NULL},
    {"check_write", py_check_write, METH_VARARGS, NULL},
    {"record", py_record, METH_VARARGS, NULL},
    {"run_backward", py_run_backward, METH_VARARGS, NULL},
    {"accumulate_grads", py_accumulate_grads, METH_VARARGS, NULL},
    {"thread_limit", py_thread_limit, METH_VARARGS, NULL},
    {"explain_keywords", py_explain_keywords, METH_VARARGS, NULL},
    {"make_ufunc", py_make_ufunc, METH_VARARGS, NULL},
    {"add_ufunc_loop", py_add_ufunc_loop, METH_VARARGS, NULL},
    {"make_callback_ufunc", py_make_callback_ufunc, METH_VARARGS, NULL},
    {"add_callback_loop", py_add_callback_loop, METH_VARARGS, NULL},
    {"xla_handler", py_xla_handler, METH_O, NULL},
    {"instruction_sets", py_instruction_sets, METH_NOARGS, NULL},
    {0},
};

static int add_variable(PyObject *module, const char *name, PyObject *fallback, PyObject **variable)
{
    *variable = PyObject_CallFunction((PyObject *)&SwitchType, "sO", name, fallback);
    return PyModule_AddObjectRef(module, name, *variable);
}

static int fill_module(PyObject *module)
{
    const char *devices[DEVICE_PLUGIN] = {"cpu", "numpy", "meta"};
    for (int i = 0; i < DEVICE_PLUGIN; i++)
        if (!(device_names[i] = PyUnicode_InternFromString(devices[i])))
            return -1;
    choose_fast_casts();
    if (dtypes_init() < 0 || PyModule_AddFunctions(module, dtype_functions) < 0 ||
        PyModule_AddFunctions(module, indexing_functions) < 0 ||
        PyModule_AddFunctions(module, routines_functions) < 0 ||
        PyModule_AddFunctions(module, images_functions) < 0 ||
        PyModule_AddIntMacro(module, CALLS_BEFORE_SCRIPT) < 0 ||
        tensor_type_init() < 0 || add_fma(module) < 0)
        return -1;
    PyTypeObject *types[] = {TensorType, &StorageType,  &KernelType, &OpType,
                             &NodeType,  &OperatorType, &FamilyType, &SwitchType,
                             &TorchHostType, &BlockLauncherType, &ReplayedType};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (PyModule_AddType(module, types[i]) < 0)
            return -1;
    if (add_variable(module, "grad_mode", Py_True, &grad_mode_var) < 0 ||
        add_variable(module, "saved_hooks", Py_None, &saved_hooks_var) < 0 ||
        add_variable(module, "tape", Py_None, &tape_var) < 0)
        return -1;
    return add_variable(module, "anomaly_mode", Py_False, &anomaly_mode_var);
}

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "opforge_core._C",
    .m_size = -1,
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__C(void)
{
    if (PyArray_ImportNumPyAPI() < 0 || PyUFunc_ImportUFuncAPI() < 0)
        return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && fill_module(module) < 0)
        Py_CLEAR(module);
    return module;
}
