/* A numpy.ufunc, generalized or not, whose loops hand their operands to Python as arrays. They are
   ArrayMethods, since the older kind of loop has no way to stop a call with an error. */
#include "loops/ufunc.h"

#include <fenv.h>

enum { HELD_SIGNATURE = HELD_OWN, HELD_RUN, HELD_COMPLETE };

/* NumPy 2.1 appended a field, which its headers hide from a module that also runs on 2.0. */
enum { API_WITH_CORE_DIMENSION_HOOK = 0x13 };
_Static_assert(NPY_FEATURE_VERSION < API_WITH_CORE_DIMENSION_HOOK, "use NumPy's own field");
typedef struct {
    PyUFuncObject base;
    int (*process_core_dims)(PyUFuncObject *, npy_intp *);
} UfuncWithHook;

/* An error's frames hold arrays on memory that NumPy is about to free, and a debugger or a test
   report would read them. */
static void drop_frames(void)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    Py_XDECREF(traceback);
    PyException_SetTraceback(error, Py_None);
    PyException_SetContext(error, NULL);
    PyException_SetCause(error, NULL);
    PyErr_Restore(type, error, NULL);
}

/* One axis of the batch, and then the operand's core dimensions. */
static PyObject *stretch_of(const PyUFuncObject *ufunc, int operand, PyArray_Descr *descr, char *data,
                            const npy_intp *dimensions, const npy_intp *strides)
{
    npy_intp shape[MAX_DIMS + 1] = {dimensions[0]}, steps[MAX_DIMS + 1] = {strides[operand]};
    int rank = ufunc->core_enabled ? ufunc->core_num_dims[operand] : 0;
    for (int axis = 0; axis < rank; axis++) {
        int place = ufunc->core_offsets[operand] + axis;
        shape[1 + axis] = dimensions[1 + ufunc->core_dim_ixs[place]];
        steps[1 + axis] = strides[ufunc->nargs + place];
    }
    return PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)Py_NewRef(descr), 1 + rank, shape,
                                steps, data, operand < ufunc->nin ? 0 : NPY_ARRAY_WRITEABLE, NULL);
}

static int callback_loop(PyArrayMethod_Context *context, char *const *data,
                         const npy_intp *dimensions, const npy_intp *strides,
                         NpyAuxData *Py_UNUSED(extra))
{
    const PyUFuncObject *ufunc = (PyUFuncObject *)context->caller;
    if (!dimensions[0])
        return 0;
    PyObject *arrays[MAX_OPERANDS];
    int made = 0;
    while (made < ufunc->nargs && (arrays[made] = stretch_of(ufunc, made, context->descriptors[made],
                                                             data[made], dimensions, strides)))
        made++;
    PyObject *run = PyTuple_GET_ITEM(ufunc->obj, HELD_RUN);
    /* As in ufunc.c, the op's flags mean nothing. NumPy may read them whatever the loop declares. */
    fexcept_t earlier;
    fegetexceptflag(&earlier, FE_ALL_EXCEPT);
    int status = made < ufunc->nargs ? -1 : discard(PyObject_Vectorcall(run, arrays, (size_t)made, NULL));
    fesetexceptflag(&earlier, FE_ALL_EXCEPT);
    if (status < 0)
        drop_frames();
    release_all(arrays, made);
    return status;
}

static int complete_dimensions(PyUFuncObject *ufunc, npy_intp *lengths)
{
    int count = ufunc->core_num_dim_ix;
    PyObject *given = PyArray_IntTupleFromIntp(count, lengths);
    PyObject *answer =
        given ? PyObject_CallObject(PyTuple_GET_ITEM(ufunc->obj, HELD_COMPLETE), given) : NULL;
    for (int i = 0; answer && i < count && !PyErr_Occurred(); i++) {
        PyObject *length = PyTuple_GetItem(answer, i);
        if (length && lengths[i] < 0)
            lengths[i] = PyNumber_AsSsize_t(length, PyExc_ValueError);
    }
    Py_XDECREF(given);
    Py_XDECREF(answer);
    return PyErr_Occurred() ? -1 : 0;
}

static vectorcallfunc numpy_call;

/* NumPy would compute a block from its hidden elements too, and then mask only those. */
static PyObject *call_unless_masked(PyObject *ufunc, PyObject *const *args, size_t flags, PyObject *names)
{
    for (Py_ssize_t i = 0; i < PyVectorcall_NARGS(flags); i++) {
        if (PyArray_Check(args[i]) && !PyArray_CheckExact(args[i]) && PyObject_HasAttrString(args[i], "mask"))
            return PyErr_Format(PyExc_TypeError, "%s: a masked array would lose its mask; use its filled() first",
                                ((PyUFuncObject *)ufunc)->name);
    }
    return numpy_call(ufunc, args, flags, names);
}

PyObject *py_make_callback_ufunc(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *name, *doc, *order, *signature;
    Py_ssize_t inputs;
    int outputs;
    PyObject *chooser, *run, *complete;
    if (!PyArg_ParseTuple(args, "ssy#iOzOO", &name, &doc, &order, &inputs, &outputs, &chooser,
                          &signature, &run, &complete))
        return NULL;
    if (inputs < 1 || outputs < 1 || inputs + outputs > MAX_OPERANDS)
        return PyErr_Format(PyExc_ValueError, "%s has too many operands for a ufunc", name);
    PyUFuncObject *ufunc = (PyUFuncObject *)PyUFunc_FromFuncAndDataAndSignature(
        NULL, NULL, NULL, 0, (int)inputs, outputs, PyUFunc_None, name, doc, 0, signature);
    if (!ufunc)
        return NULL;
    ufunc->obj = Py_NewRef(args);
    if (ufunc->core_enabled) {
        numpy_call = ufunc->vectorcall;
        ufunc->vectorcall = call_unless_masked;
    }
    /* NumPy's own flags, less the one that lets an output be the very array that an input is. */
    for (int i = ufunc->nin; ufunc->core_enabled && i < ufunc->nargs; i++)
        ufunc->op_flags[i] = NPY_ITER_WRITEONLY | NPY_ITER_UPDATEIFCOPY | NPY_ITER_ALIGNED |
                             NPY_ITER_ALLOCATE | NPY_ITER_NO_BROADCAST | NPY_ITER_NO_SUBTYPE;
    if (complete != Py_None && PyArray_RUNTIME_VERSION >= API_WITH_CORE_DIMENSION_HOOK)
        ((UfuncWithHook *)ufunc)->process_core_dims = complete_dimensions;
    if (add_promoter(ufunc) < 0)
        Py_CLEAR(ufunc);
    return (PyObject *)ufunc;
}

PyObject *py_add_callback_loop(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyUFuncObject *ufunc;
    PyObject *dtypes;
    if (!PyArg_ParseTuple(args, "O!O!", &PyUFunc_Type, &ufunc, &PyTuple_Type, &dtypes))
        return NULL;
    PyArray_DTypeMeta *classes[MAX_OPERANDS];
    for (int i = 0; i < ufunc->nargs; i++) {
        DType dtype;
        PyObject *given = PyTuple_GetItem(dtypes, i);
        if (!given || !dtype_converter(given, &dtype))
            return NULL;
        classes[i] = NPY_DTYPE(dtype_descr[dtype]);
    }
    PyType_Slot slots[] = {{NPY_METH_strided_loop, (void *)callback_loop}, {0, NULL}};
    PyArrayMethod_Spec spec = {
        .name = ufunc->name,
        .nin = ufunc->nin,
        .nout = ufunc->nout,
        .casting = NPY_NO_CASTING,
        .flags = NPY_METH_REQUIRES_PYAPI | NPY_METH_NO_FLOATINGPOINT_ERRORS,
        .dtypes = classes,
        .slots = slots,
    };
    if (PyUFunc_AddLoopFromSpec((PyObject *)ufunc, &spec) < 0)
        return NULL;
    Py_RETURN_NONE;
}
