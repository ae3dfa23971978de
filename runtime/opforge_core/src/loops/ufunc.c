/* An op's kernels as the loops of a numpy.ufunc. _faces/ufunc_loops.py chooses among them. */
#include "loops/ufunc.h"

#include <fenv.h>

enum {
    REPORTED_FLAGS = FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW | FE_UNDERFLOW,
    SIGN_BLOCK = 1024,
};

typedef struct {
    Kernel *kernel; /* NULL if the op only copies its first operand */
    int inputs, count;
    bool by_order; /* the kernel gets the sign of an int64 and a uint64's difference, and zero */
    /* For each of the kernel's operands: its dtype, and its place among the ufunc's. */
    DType dtypes[MAX_OPERANDS];
    int places[MAX_OPERANDS];
} Loop;

/* Without C, the kernel is Python code; NumPy may have released the GIL, and checks for an error
   only once it has run every stretch. */
static void run_in_python(Kernel *kernel, npy_intp n, const Memory *memory, const npy_intp *steps)
{
    PyGILState_STATE state = PyGILState_Ensure();
    Tensor *tensors[MAX_OPERANDS];
    int made = 0;
    for (; made < kernel->inputs + kernel->outputs && !PyErr_Occurred(); made++) {
        PyObject *array = PyArray_NewFromDescr(
            &PyArray_Type, (PyArray_Descr *)Py_NewRef(dtype_descr[memory[made].dtype]), 1, &n,
            &steps[made], memory[made].data, made < kernel->inputs ? 0 : NPY_ARRAY_WRITEABLE, NULL);
        tensors[made] = array ? tensor_from_array((PyArrayObject *)array, DEVICE_CPU) : NULL;
        Py_XDECREF(array);
    }
    if (!PyErr_Occurred())
        launch(kernel, tensors);
    release_all(tensors, made);
    PyGILState_Release(state);
}

static void run_kernel(const Loop *loop, npy_intp n, const Memory *memory, const npy_intp *steps)
{
    int last = loop->count - 1;
    if (!loop->kernel) {
        casts[memory[0].dtype][memory[last].dtype](n, memory[0].data, steps[0], memory[last].data,
                                                   steps[last]);
    } else if (!loop->kernel->loop) {
        run_in_python(loop->kernel, n, memory, steps);
    } else {
        Walk walk;
        walk_start(&walk, loop->count);
        walk_add_axis(&walk, n, steps);
        run_loop(loop->kernel, &walk, memory);
    }
}

/* NumPy aligns the operands. */
static void run_by_order(const Loop *loop, npy_intp n, const Memory *memory, const npy_intp *steps)
{
    int8_t signs[SIGN_BLOCK], zero = 0;
    Memory block[MAX_OPERANDS] = {{(char *)signs, DT_I8}, {(char *)&zero, DT_I8}};
    npy_intp block_steps[MAX_OPERANDS] = {1, 0};
    int signed_side = memory[1].dtype == DT_I64;
    for (npy_intp start = 0; start < n; start += SIGN_BLOCK) {
        npy_intp length = Py_MIN(n - start, SIGN_BLOCK);
        for (npy_intp i = 0; i < length; i++) {
            uint64_t a = *(uint64_t *)(memory[0].data + (start + i) * steps[0]);
            uint64_t b = *(uint64_t *)(memory[1].data + (start + i) * steps[1]);
            bool is_negative = (signed_side ? b : a) >> 63;
            signs[i] = (int8_t)(is_negative ? 2 * signed_side - 1 : (a > b) - (a < b));
        }
        for (int i = 2; i < loop->count; i++) {
            block[i] = (Memory){memory[i].data + start * steps[i], memory[i].dtype};
            block_steps[i] = steps[i];
        }
        run_kernel(loop, length, block, block_steps);
    }
}

static void run_apart(const Loop *loop, npy_intp n, const Memory *memory, const npy_intp *steps)
{
    (loop->by_order ? run_by_order : run_kernel)(loop, n, memory, steps);
}

static bool apart_or_same(npy_intp n, Memory a, npy_intp a_step, Memory b, npy_intp b_step)
{
    if (a.data == b.data && a.dtype == b.dtype && a_step == b_step && (a_step || n == 1))
        return true;
    char *a_last = a.data + (n - 1) * a_step, *b_last = b.data + (n - 1) * b_step;
    return Py_MAX(a.data, a_last) + dtype_itemsize[a.dtype] <= Py_MIN(b.data, b_last) ||
           Py_MAX(b.data, b_last) + dtype_itemsize[b.dtype] <= Py_MIN(a.data, a_last);
}

static bool can_run_in_blocks(const Loop *loop, npy_intp n, const Memory *memory,
                              const npy_intp *steps)
{
    for (int input = 0; input < loop->inputs; input++)
        for (int output = loop->inputs; output < loop->count; output++)
            if (!apart_or_same(n, memory[input], steps[input], memory[output], steps[output]))
                return false;
    return true;
}

/* In reduce and accumulate, an element's input is the previous element's output. */
static void run_in_order(const Loop *loop, npy_intp n, const Memory *memory, const npy_intp *steps)
{
    _Alignas(MAX_ITEMSIZE) char copies[MAX_ARGUMENTS][MAX_ITEMSIZE];
    Memory element[MAX_OPERANDS];
    for (npy_intp position = 0; position < n; position++) {
        for (int i = 0; i < loop->count; i++) {
            element[i] = (Memory){memory[i].data + position * steps[i], memory[i].dtype};
            if (i < loop->inputs)
                element[i].data =
                    memcpy(copies[i], element[i].data, (size_t)dtype_itemsize[memory[i].dtype]);
        }
        run_apart(loop, 1, element, steps);
    }
}

static void ufunc_loop(char **data, const npy_intp *dimensions, const npy_intp *strides,
                       void *context)
{
    const Loop *loop = context;
    npy_intp n = dimensions[0];
    if (!n)
        return;
    Memory memory[MAX_OPERANDS];
    npy_intp steps[MAX_OPERANDS];
    for (int i = 0; i < loop->count; i++) {
        memory[i] = (Memory){data[loop->places[i]], loop->dtypes[i]};
        steps[i] = strides[loop->places[i]];
    }
    /* A loop computes both sides of a branch, so its flags say nothing about the result. Those
       raised earlier come from NumPy's casts, and stay. */
    int earlier = fetestexcept(REPORTED_FLAGS);
    (can_run_in_blocks(loop, n, memory, steps) ? run_apart : run_in_order)(loop, n, memory, steps);
    int raised = fetestexcept(REPORTED_FLAGS) & ~earlier;
    if (raised)
        feclearexcept(raised);
}

enum { HELD_LOOPS = HELD_OWN, HELD_ADDED };

/* NumPy caches the answer for each combination of DTypes. */
static int choose_loop(PyObject *object, PyArray_DTypeMeta *const given[],
                       PyArray_DTypeMeta *const *Py_UNUSED(fixed), PyArray_DTypeMeta *chosen[])
{
    PyUFuncObject *ufunc = (PyUFuncObject *)object;
    PyObject *answer = PyObject_CallFunction(PyTuple_GET_ITEM(ufunc->obj, HELD_CHOOSER), "(ON)", object,
                                             tuple_of((void *)given, ufunc->nargs));
    int valid = answer && (PyTuple_Size(answer) == ufunc->nargs ||
                           PyErr_Format(PyExc_ValueError, "malformed ufunc loop"));
    const char *order = PyBytes_AS_STRING(PyTuple_GET_ITEM(ufunc->obj, HELD_ORDER));
    for (int i = 0; valid && i < ufunc->nargs; i++) {
        DType dtype;
        if ((valid = dtype_converter(PyTuple_GET_ITEM(answer, i), &dtype)))
            chosen[i < ufunc->nin ? order[i] : i] =
                (PyArray_DTypeMeta *)Py_NewRef(NPY_DTYPE(dtype_descr[dtype]));
    }
    Py_XDECREF(answer);
    /* NumPy looks again only if the answer differs from the question, and the chooser may just have
       added this very loop. The inputs alone identify it. */
    if (valid && !memcmp(given, chosen, (size_t)ufunc->nargs * sizeof *given))
        Py_CLEAR(chosen[ufunc->nargs - 1]);
    return valid ? 0 : -1;
}

int add_promoter(PyUFuncObject *ufunc)
{
    PyObject *anything[MAX_OPERANDS] = {NULL};
    PyObject *pattern = tuple_of(anything, ufunc->nargs);
    PyObject *capsule = PyCapsule_New((void *)choose_loop, "numpy._ufunc_promoter", NULL);
    int status = pattern && capsule ? PyUFunc_AddPromoter((PyObject *)ufunc, pattern, capsule) : -1;
    Py_XDECREF(pattern);
    Py_XDECREF(capsule);
    return status;
}

static bool read_loop(PyObject *entry, const char *order, int inputs, int count, Loop *loop)
{
    PyObject *dtypes, *kernel;
    int by_order;
    if (!PyArg_ParseTuple(entry, "O!Op", &PyTuple_Type, &dtypes, &kernel, &by_order))
        return false;
    *loop = (Loop){kernel == Py_None ? NULL : (Kernel *)kernel, inputs, count, by_order, {0}, {0}};
    if (PyTuple_GET_SIZE(dtypes) != count || (by_order && inputs != 2) ||
        (loop->kernel && (!Py_IS_TYPE(kernel, &KernelType) || loop->kernel->inputs != inputs ||
                          loop->kernel->outputs != count - inputs)))
        return PyErr_Format(PyExc_ValueError, "malformed ufunc loop") != NULL;
    for (int i = 0; i < count; i++) {
        loop->places[i] = i < inputs ? order[i] : i;
        if (!dtype_converter(PyTuple_GET_ITEM(dtypes, i), &loop->dtypes[i]))
            return false;
    }
    return true;
}

PyObject *py_make_ufunc(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *name, *doc, *order;
    Py_ssize_t order_length;
    int outputs;
    PyObject *entries, *chooser, *added;
    if (!PyArg_ParseTuple(args, "ssy#iOO!O!", &name, &doc, &order, &order_length, &outputs,
                          &chooser, &PyTuple_Type, &entries, &PyList_Type, &added))
        return NULL;
    int loop_count = (int)PyTuple_GET_SIZE(entries), inputs = (int)order_length;
    int count = inputs + outputs;
    if (inputs < 1 || inputs > MAX_ARGUMENTS || count <= inputs || count > inputs + MAX_RESULTS)
        return PyErr_Format(PyExc_ValueError, "malformed ufunc loop");

    /* One block for the four tables, since a ufunc frees only `ptr`. */
    size_t each = sizeof(Loop) + sizeof(PyUFuncGenericFunction) + sizeof(void *) + (size_t)count;
    Loop *loops = PyArray_malloc((size_t)Py_MAX(loop_count, 1) * each);
    if (!loops)
        return PyErr_NoMemory();
    PyUFuncGenericFunction *functions = (PyUFuncGenericFunction *)(loops + loop_count);
    void **contexts = (void **)(functions + loop_count);
    char *types = (char *)(contexts + loop_count);
    bool valid = true;
    for (int i = 0; i < loop_count && valid; i++) {
        valid = read_loop(PyTuple_GET_ITEM(entries, i), order, inputs, count, &loops[i]);
        functions[i] = ufunc_loop;
        contexts[i] = &loops[i];
        for (int j = 0; j < count && valid; j++)
            types[i * count + loops[i].places[j]] = (char)dtype_descr[loops[i].dtypes[j]]->type_num;
    }
    PyUFuncObject *ufunc =
        valid ? (PyUFuncObject *)PyUFunc_FromFuncAndData(functions, contexts, types, loop_count,
                                                         inputs, count - inputs, PyUFunc_None, name,
                                                         doc, 0)
              : NULL;
    if (!ufunc) {
        PyArray_free(loops);
        return NULL;
    }
    ufunc->ptr = loops;
    ufunc->obj = Py_NewRef(args);
    if (add_promoter(ufunc) < 0)
        Py_CLEAR(ufunc);
    return (PyObject *)ufunc;
}

static vectorcallfunc numpys_call;
static PyObject *explainers; /* by ufunc */

static PyObject *explained_call(PyObject *ufunc, PyObject *const *args, size_t nargsf, PyObject *keywords)
{
    if (keywords && PyVectorcall_NARGS(nargsf) < ((PyUFuncObject *)ufunc)->nin &&
        discard(PyObject_CallOneArg(PyDict_GetItem(explainers, ufunc), keywords)) < 0)
        return NULL;
    return numpys_call(ufunc, args, nargsf, keywords);
}

/* A call that has keywords and too few inputs first shows the keywords to a function, which may raise. */
PyObject *py_explain_keywords(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyUFuncObject *ufunc;
    PyObject *explainer;
    if (!PyArg_ParseTuple(args, "O!O", &PyUFunc_Type, &ufunc, &explainer) ||
        (!explainers && !(explainers = PyDict_New())) ||
        PyDict_SetItem(explainers, (PyObject *)ufunc, explainer) < 0)
        return NULL;
    if (!numpys_call)
        numpys_call = ufunc->vectorcall;
    if (ufunc->vectorcall == numpys_call)
        ufunc->vectorcall = explained_call;
    Py_RETURN_NONE;
}

/* A ufunc's own tables can hold only NumPy's dtypes. */
PyObject *py_add_ufunc_loop(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyUFuncObject *ufunc;
    PyObject *entry;
    if (!PyArg_ParseTuple(args, "O!O", &PyUFunc_Type, &ufunc, &entry))
        return NULL;
    const char *order = PyBytes_AS_STRING(PyTuple_GET_ITEM(ufunc->obj, HELD_ORDER));
    PyObject *memory = PyByteArray_FromStringAndSize(NULL, sizeof(Loop));
    PyObject *held = Py_BuildValue("(NO)", memory, entry);
    int status = held ? PyList_Append(PyTuple_GET_ITEM(ufunc->obj, HELD_ADDED), held) : -1;
    Py_XDECREF(held);
    if (status < 0)
        return NULL;
    Loop *loop = (Loop *)PyByteArray_AS_STRING(memory);
    if (!read_loop(entry, order, ufunc->nin, ufunc->nargs, loop))
        return NULL;
    int types[MAX_OPERANDS], foreign = NPY_NOTYPE;
    for (int i = 0; i < ufunc->nargs; i++) {
        types[loop->places[i]] = dtype_descr[loop->dtypes[i]]->type_num;
        if (is_foreign(loop->dtypes[i]))
            foreign = types[loop->places[i]];
    }
    if (PyUFunc_RegisterLoopForType(ufunc, foreign, ufunc_loop, types, loop) < 0)
        return NULL;
    Py_RETURN_NONE;
}
