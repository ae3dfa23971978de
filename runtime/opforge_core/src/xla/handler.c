/* Running a routine on XLA's buffers. */
#include "xla/xla.h"

#include <fenv.h>
#include <stdatomic.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum { LARGE_OUTPUT_BYTES = 1 << 20, LARGEST_ADAPTIVE_BYTES = (32 << 20) - (128 << 10) };

/* XLA's threads flush subnormal numbers to zero. */
#ifdef __x86_64__
typedef unsigned FloatMode;
enum { FLUSH_RESULTS = 1 << 15, FLUSH_OPERANDS = 1 << 6 };

static FloatMode keep_subnormals(void)
{
    FloatMode before = _mm_getcsr();
    _mm_setcsr(before & ~(FloatMode)(FLUSH_RESULTS | FLUSH_OPERANDS));
    return before;
}

static void restore_mode(FloatMode mode) { _mm_setcsr(mode); }
#else
typedef fenv_t FloatMode;

static FloatMode keep_subnormals(void)
{
    FloatMode before;
    fegetenv(&before);
    fesetenv(FE_DFL_ENV);
    return before;
}

static void restore_mode(FloatMode mode) { fesetenv(&mode); }
#endif

static FfiError *fail(const FfiFrame *frame, const char *message)
{
    FfiErrorRequest request = {{offsetof(FfiErrorRequest, code) + sizeof(int), NULL}, message,
                               FFI_UNKNOWN_ERROR};
    return frame->api->make_error(&request);
}

static FfiError *pass_on_exception(const FfiFrame *frame)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyObject *text = PyUnicode_FromFormat("%s: %S", ((PyTypeObject *)type)->tp_name, value);
    const char *message = text ? PyUnicode_AsUTF8(text) : NULL;
    FfiError *error = fail(frame, message ? message : ((PyTypeObject *)type)->tp_name);
    PyErr_Clear();
    release_all((PyObject *[]){text, type, value, traceback}, 4);
    return error;
}

static DType dtype_of(const FfiBuffer *buffer)
{
    static const DType by_element_type[] = {
        DT_NONE, DT_BOOL, DT_I8,  DT_I16,  DT_I32,  DT_I64, DT_U8,   DT_U16,  DT_U32,  DT_U64,
        DT_F16,  DT_F32,  DT_F64, DT_NONE, DT_NONE, DT_C64, DT_BF16, DT_NONE, DT_C128,
    };
    size_t type = (size_t)buffer->element_type;
    return type < sizeof by_element_type / sizeof(DType) ? by_element_type[type] : DT_NONE;
}

static Py_ssize_t size_of(const FfiBuffer *buffer)
{
    Py_ssize_t size = 1;
    for (int64_t axis = 0; axis < buffer->rank; axis++)
        size *= buffer->dims[axis];
    return size;
}

/* XLA takes each output fresh from malloc, and glibc gives freed memory back to the system beyond
   twice the largest block that it has seen freed, up to 32 MiB. Showing it one of that size makes
   it keep as much as the runtime does for its own tensors. A user's MALLOC_ settings overrule it. */
static void prepare_output(char *data, Py_ssize_t nbytes)
{
#ifdef __GLIBC__
    static atomic_flag has_shown = ATOMIC_FLAG_INIT;
    if (nbytes >= LARGE_OUTPUT_BYTES && !atomic_flag_test_and_set(&has_shown)) {
        void *volatile block = malloc(LARGEST_ADAPTIVE_BYTES);
        free(block);
    }
#endif
    ask_for_huge_pages(data, nbytes);
}

static int count_buffers(const FfiFrame *frame) { return (int)(frame->inputs.count + frame->outputs.count); }

/* The inputs, then the outputs. */
static const FfiBuffer *buffer_at(const FfiFrame *frame, int index)
{
    int64_t inputs = frame->inputs.count;
    return index < inputs ? frame->inputs.items[index] : frame->outputs.items[index - inputs];
}

/* An input with too few axes is one element, and a boxed one with no bytes is zeros. */
static FfiError *run_kernel(const FfiFrame *frame, const Routine *routine)
{
    static _Alignas(MAX_ITEMSIZE) char zero[MAX_ITEMSIZE];
    const Kernel *kernel = routine->kernel;
    const FfiBuffer *buffers[MAX_OPERANDS], *output = frame->outputs.items[0];
    if (frame->inputs.count != kernel->inputs || frame->outputs.count != kernel->outputs ||
        output->rank > MAX_DIMS)
        return fail(frame, "opforge: a call's buffers don't suit its loop");
    int count = count_buffers(frame);
    Memory memory[MAX_OPERANDS];
    Py_ssize_t steps[MAX_OPERANDS], strides[MAX_OPERANDS];
    for (int i = 0; i < count; i++) {
        const FfiBuffer *buffer = buffers[i] = buffer_at(frame, i);
        DType dtype = routine->boxed[i] == DT_NONE ? dtype_of(buffer) : routine->boxed[i];
        bool is_empty = !size_of(buffer);
        memory[i] = (Memory){is_empty ? zero : buffer->data, dtype};
        steps[i] = is_empty || buffer->rank < output->rank ? 0 : dtype_itemsize[dtype];
    }
    Walk walk;
    walk_start(&walk, count);
    for (int64_t axis = output->rank; axis-- > 0;) {
        for (int i = 0; i < count; i++) {
            Py_ssize_t length = steps[i] ? buffers[i]->dims[axis] : 1;
            strides[i] = length == 1 ? 0 : steps[i];
            steps[i] *= length;
        }
        walk_add_axis(&walk, output->dims[axis], strides);
    }
    if (walk.size)
        run_loop_on_threads(kernel, &walk, memory);
    return NULL;
}

static PyObject *as_array(const FfiBuffer *buffer, bool is_output)
{
    npy_intp dims[MAX_DIMS];
    DType dtype = dtype_of(buffer);
    if (buffer->rank > MAX_DIMS)
        return PyErr_Format(PyExc_ValueError, "an array has too many axes");
    PyObject *name = PyUnicode_FromString(dtype_names[dtype]);
    bool is_loaded = name && (dtype_descr[dtype] || dtype_converter(name, &dtype));
    Py_XDECREF(name);
    if (!is_loaded)
        return NULL;
    for (int64_t axis = 0; axis < buffer->rank; axis++)
        dims[axis] = buffer->dims[axis];
    /* Given no memory, as for an empty buffer, NumPy would read the flags as an order. */
    int flags = is_output && buffer->data ? NPY_ARRAY_WRITEABLE : 0;
    return PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)Py_NewRef(dtype_descr[dtype]),
                                (int)buffer->rank, dims, NULL, buffer->data, flags, NULL);
}

static int call_function(const FfiFrame *frame, const Routine *routine)
{
    PyObject *arrays = PyTuple_New(count_buffers(frame));
    for (int i = 0; arrays && i < count_buffers(frame); i++) {
        PyObject *array = as_array(buffer_at(frame, i), i >= frame->inputs.count);
        if (!array || PyTuple_SetItem(arrays, i, array) < 0)
            Py_CLEAR(arrays);
    }
    int status = arrays ? discard(PyObject_CallObject(routine->function, arrays)) : -1;
    Py_XDECREF(arrays);
    return status;
}

static FfiError *run(const FfiFrame *frame, FfiText text)
{
    const Routine *routine = find_routine(text);
    if (!routine || !routine->kernel) {
        PyGILState_STATE state;
        if (!enter_python(&state))
            return fail(frame, "opforge: Python is exiting");
        routine = routine ? routine : add_routine(text);
        bool has_failed = !routine || (!routine->kernel && call_function(frame, routine) < 0);
        FfiError *error = has_failed ? pass_on_exception(frame) : NULL;
        leave_python(state);
        if (has_failed || !routine->kernel)
            return error;
    }
    return run_kernel(frame, routine);
}

/* XLA refuses the handler if it no longer serves this version. */
static FfiError *state_version(const FfiQuery *query)
{
    query->answer->version = (FfiVersion){{sizeof(FfiVersion), NULL}, FFI_MAJOR, FFI_MINOR};
    query->answer->traits = 0;
    return NULL;
}

static FfiError *handle(FfiFrame *frame)
{
    const FfiExtension *extension = frame->header.extensions;
    if (extension && extension->kind == FFI_METADATA_EXTENSION)
        return state_version((const FfiQuery *)extension);
    if (frame->api->version.major != FFI_MAJOR || frame->header.size < sizeof *frame)
        return fail(frame, "opforge: this JAX has another version of XLA's FFI; update opforge");
    const FfiAttributes *attributes = &frame->attributes;
    bool is_valid = attributes->count == 1 && attributes->kinds[0] == FFI_STRING_ATTRIBUTE &&
                    frame->outputs.count;
    for (int i = 0; is_valid && i < count_buffers(frame); i++) {
        const FfiBuffer *buffer = buffer_at(frame, i);
        DType dtype = dtype_of(buffer);
        if ((is_valid = dtype != DT_NONE) && i >= frame->inputs.count)
            prepare_output(buffer->data, size_of(buffer) * dtype_itemsize[dtype]);
    }
    if (!is_valid)
        return fail(frame, "opforge: this call wasn't made by a pack's jax module");
    FloatMode mode = keep_subnormals();
    FfiError *error = run(frame, *(const FfiText *)attributes->values[0]);
    restore_mode(mode);
    return error;
}

PyObject *py_xla_handler(PyObject *Py_UNUSED(module), PyObject *planner)
{
    if (watch_for_exit() < 0)
        return NULL;
    set_planner(planner);
    return PyCapsule_New((void *)handle, NULL, NULL);
}
