/* Gathers and scatters for Python, on ndarrays and host tensors alike. See _C.pyi.

   `where` is a key, or with an axis, the indices along it. */
#include "autograd/graph.h"
#include "indexing/repeats.h"
#include "indexing/selection.h"

static int check_count(Py_ssize_t count, Py_ssize_t least)
{
    return count == least || count == least + 1
               ? 0
               : discard(PyErr_Format(PyExc_TypeError, "expected %zd arguments, or an axis too", least));
}

static int prepare_write(PyObject *target)
{
    if (is_tensor(target) ? ((Tensor *)target)->readonly
                          : !PyArray_Check(target) || !PyArray_ISWRITEABLE((PyArrayObject *)target))
        return discard(PyErr_Format(PyExc_ValueError, "the target is read-only"));
    return is_tensor(target) ? storage_unshare(((Tensor *)target)->storage) : 0;
}

/* If it fails, there is nothing to free. */
static int select_from(Selection *selection, PyObject *x, PyObject *where, PyObject *axis, bool covers_table)
{
    Strided table, indices;
    long along = axis ? PyLong_AsLong(axis) : 0;
    if ((along == -1 && PyErr_Occurred()) || read_strided(x, &table) < 0 ||
        (axis && read_strided(where, &indices) < 0))
        return -1;
    int status = axis ? select_along(selection, &table, &indices, (int)Py_MIN(along, MAX_DIMS), covers_table)
                      : select_by_key(selection, &table, where);
    if (status < 0)
        selection_free(selection);
    return status;
}

static PyObject *empty_for(const Selection *selection, PyObject *model)
{
    Py_ssize_t shape[MAX_DIMS];
    shape[0] = 0; /* or GCC fears that a shape of no axes is read */
    for (int axis = 0; axis < selection->ndim; axis++)
        shape[axis] = selection->axes[axis].length;
    if (is_tensor(model))
        return (PyObject *)tensor_empty(selection->ndim, shape, selection->dtype, device_of((Tensor *)model));
    return PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)Py_NewRef(dtype_descr[selection->dtype]),
                                selection->ndim, shape, NULL, NULL, 0, NULL);
}

static PyObject *collect(PyObject *x, PyObject *where, PyObject *axis, bool extracts)
{
    Selection selection;
    Strided values;
    if ((extracts && prepare_write(x) < 0) || select_from(&selection, x, where, axis, !extracts) < 0)
        return NULL;
    PyObject *result = empty_for(&selection, x);
    if (result && (read_strided(result, &values) < 0 || attach_values(&selection, &values, false) < 0 ||
                   (extracts ? extract_values : gather_values)(&selection) < 0))
        Py_CLEAR(result);
    selection_free(&selection);
    return result;
}

PyObject *gather_by_key(PyObject *x, PyObject *key) { return collect(x, key, NULL, false); }

static PyObject *py_gather(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    return check_count(count, 2) < 0 ? NULL : collect(args[0], args[1], count > 2 ? args[2] : NULL, false);
}

static PyObject *py_extract(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    return check_count(count, 2) < 0 ? NULL : collect(args[0], args[1], count > 2 ? args[2] : NULL, true);
}

static PyObject *py_selected_shape(PyObject *Py_UNUSED(module), PyObject *args)
{
    static const Py_ssize_t no_strides[MAX_DIMS];
    Shape shape;
    PyObject *key, *result = NULL;
    if (!PyArg_ParseTuple(args, "O&O", shape_converter, &shape, &key))
        return NULL;
    Selection selection;
    if (select_by_key(&selection, &(Strided){(char *)&shape, DT_BOOL, shape.ndim, shape.dims, no_strides, NULL}, key) == 0) {
        for (int axis = 0; axis < selection.ndim; axis++)
            shape.dims[axis] = selection.axes[axis].length;
        result = dims_tuple(selection.ndim, shape.dims);
    }
    selection_free(&selection);
    return result;
}

static int deposit(Selection *selection, DType values, PyObject *how)
{
    static const char *const combiners[COMBINE_COUNT] = {"sum", "prod", "amax", "amin"};
    const char *name = PyUnicode_AsUTF8(how);
    if (!name)
        return -1;
    if (strcmp(name, "set") == 0 && values == selection->dtype)
        return scatter_values(selection);
    for (Combiner combiner = 0; combiner < COMBINE_COUNT; combiner++)
        if (strcmp(name, combiners[combiner]) == 0)
            return combine_values(selection, values, combiner);
    return discard(PyErr_Format(PyExc_ValueError, "cannot scatter %s values by %R", dtype_names[values], how));
}

/* scatter(how, target, values, where[, axis]) */
static PyObject *py_scatter(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    Selection selection;
    Strided values;
    if (check_count(count, 4) < 0 || prepare_write(args[1]) < 0 ||
        select_from(&selection, args[1], args[3], count > 4 ? args[4] : NULL, false) < 0)
        return NULL;
    bool failed = read_strided(args[2], &values) < 0 || attach_values(&selection, &values, count > 4) < 0 ||
                  deposit(&selection, values.dtype, args[0]) < 0;
    selection_free(&selection);
    return failed ? NULL : Py_NewRef(args[1]);
}

/* record_scatter(name, backward, target, values, key). In one call, so that Ctrl-C can't come between
   the history and the values. False, with nothing done, for a view, whose history is its base's. */
static PyObject *py_record_scatter(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *name, *backward, *target, *values, *key;
    if (!PyArg_ParseTuple(args, "UOO!O!O", &name, &backward, TensorType, &target, TensorType, &values, &key))
        return NULL;
    if (((Tensor *)target)->is_view)
        Py_RETURN_FALSE;
    Selection selection;
    Strided given;
    if (prepare_write(target) < 0 || select_from(&selection, target, key, NULL, false) < 0)
        return NULL;
    PyObject *lists = NULL;
    if (read_strided(values, &given) == 0 && attach_values(&selection, &given, false) == 0)
        lists = given.dtype == selection.dtype ? Py_BuildValue("(OO)(O)()", values, target, target)
                                               : PyErr_Format(PyExc_TypeError, "the dtypes differ");
    bool failed = !lists ||
                  discard(record_function(name, backward, PyTuple_GET_ITEM(lists, 0), PyTuple_GET_ITEM(lists, 1),
                                          PyTuple_GET_ITEM(lists, 2))) < 0 ||
                  scatter_values(&selection) < 0;
    Py_XDECREF(lists);
    selection_free(&selection);
    return failed ? NULL : Py_NewRef(Py_True);
}

PyMethodDef indexing_functions[] = {
    {"gather", (PyCFunction)(void (*)(void))py_gather, METH_FASTCALL, NULL},
    {"extract", (PyCFunction)(void (*)(void))py_extract, METH_FASTCALL, NULL},
    {"scatter", (PyCFunction)(void (*)(void))py_scatter, METH_FASTCALL, NULL},
    {"selected_shape", py_selected_shape, METH_VARARGS, NULL},
    {"record_scatter", py_record_scatter, METH_VARARGS, NULL},
    {"total_count", py_total_count, METH_O, NULL},
    {"repeated_indices", py_repeated_indices, METH_O, NULL},
    {0},
};
