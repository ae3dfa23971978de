#include "tensor/dtype.h"

const int dtype_itemsize[DT_COUNT] = DTYPE_ITEMSIZES;
const bool dtype_casts_same_kind[DT_COUNT][DT_COUNT] = CASTS_SAME_KIND;
PyArray_Descr *dtype_descr[DT_COUNT];
const char *const dtype_names[DT_COUNT] = DTYPE_NAMES;

static const char *const packages[DT_COUNT] = DTYPE_PACKAGES;

static bool load_descr(DType dtype)
{
    if (is_foreign(dtype) && discard(PyImport_ImportModule(packages[dtype])) < 0)
        return false;
    PyObject *name = PyUnicode_FromString(dtype_names[dtype]);
    PyArray_Descr *descr;
    bool loaded = name && PyArray_DescrConverter(name, &descr);
    Py_XDECREF(name);
    if (loaded)
        Py_XSETREF(dtype_descr[dtype], descr);
    return loaded;
}

int dtypes_init(void)
{
    for (DType dtype = 0; dtype < DT_COUNT; dtype++)
        if (!is_foreign(dtype) && !load_descr(dtype))
            return -1;
    return 0;
}

/* It imports nothing: if the package isn't imported yet, the descr can't be one of its. */
static bool is_foreign_descr(PyArray_Descr *descr, DType dtype)
{
    if (!dtype_descr[dtype] && PyDict_GetItemString(PyImport_GetModuleDict(), packages[dtype]) &&
        !load_descr(dtype))
        PyErr_Clear();
    return dtype_descr[dtype] && descr->typeobj == dtype_descr[dtype]->typeobj;
}

DType dtype_from_descr(PyArray_Descr *descr)
{
    for (int i = DT_COUNT - 1; i >= 0; i--) /* most are NumPy's own instances */
        if (descr == dtype_descr[i])
            return (DType)i;
    for (DType dtype = 0; dtype < DT_COUNT; dtype++)
        if (is_foreign(dtype) ? !PyTypeNum_ISNUMBER(descr->type_num) && is_foreign_descr(descr, dtype)
                              : PyTypeNum_ISNUMBER(descr->type_num) &&
                                    descr->kind == dtype_descr[dtype]->kind &&
                                    PyDataType_ELSIZE(descr) == dtype_itemsize[dtype])
            return dtype;
    return DT_NONE;
}

/* NumPy knows a foreign dtype's name only once its package is imported. */
static bool load_if_foreign(PyObject *name)
{
    for (DType dtype = 0; dtype < DT_COUNT; dtype++)
        if (is_foreign(dtype) && !dtype_descr[dtype] &&
            PyUnicode_CompareWithASCIIString(name, dtype_names[dtype]) == 0)
            return load_descr(dtype);
    return true;
}

static bool read_descr(PyObject *object, PyArray_Descr **descr)
{
    return (!PyUnicode_Check(object) || load_if_foreign(object)) &&
           PyArray_DescrConverter(object, descr);
}

int dtype_converter(PyObject *object, void *dtype)
{
    PyArray_Descr *descr;
    if (!read_descr(object, &descr))
        return 0;
    DType found = *(DType *)dtype = dtype_from_descr(descr);
    if (found == DT_NONE)
        PyErr_Format(PyExc_TypeError,
                     "dtype %S is not supported: tensors hold bool, int8 to int64, uint8 to "
                     "uint64, float16, bfloat16, float32, float64, complex64 or complex128",
                     descr);
    Py_DECREF(descr);
    return found != DT_NONE;
}

/* Exact types only: numpy.float64 is a float too, but not a weak one. */
DType scalar_dtype(PyObject *object)
{
    return PyFloat_CheckExact(object)     ? DT_F64
           : PyLong_CheckExact(object)    ? DT_I64
           : PyBool_Check(object)         ? DT_BOOL
           : PyComplex_CheckExact(object) ? DT_C128
                                          : DT_NONE;
}

DType promote(unsigned strong, DType weak)
{
    static const uint8_t with_tensor[DT_COUNT][DT_COUNT] = PROMOTION;
    static const uint8_t with_scalar[DT_COUNT][DT_COUNT] = PROMOTION_WITH_SCALAR;
    if (!strong)
        return weak == DT_NONE ? DT_F64 : weak;
    /* Floats first: int8 and uint8 each fit float16, though their own promotion, int16, doesn't. */
    DType result = DT_BOOL;
    while (strong) {
        int highest = 31 - __builtin_clz(strong);
        result = with_tensor[result][highest];
        strong ^= 1u << highest;
    }
    return weak == DT_NONE ? result : with_scalar[result][weak];
}

static PyObject *py_result_type(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    unsigned strong = 0;
    DType weak = DT_NONE;
    for (Py_ssize_t i = 0; i < count; i++) {
        DType dtype = scalar_dtype(args[i]);
        if (dtype != DT_NONE)
            weak = weak == DT_NONE ? dtype : Py_MAX(weak, dtype);
        else if (dtype_converter(args[i], &dtype))
            strong |= 1u << dtype;
        else
            return NULL;
    }
    return Py_NewRef(dtype_descr[promote(strong, weak)]);
}

static PyObject *py_casts_same_kind(PyObject *Py_UNUSED(module), PyObject *args)
{
    DType source, target;
    if (!PyArg_ParseTuple(args, "O&O&", dtype_converter, &source, dtype_converter, &target))
        return NULL;
    return PyBool_FromLong(dtype_casts_same_kind[source][target]);
}

static PyObject *py_working_dtype(PyObject *Py_UNUSED(module), PyObject *object)
{
    DType dtype;
    return dtype_converter(object, &dtype) ? Py_NewRef(dtype_descr[working_dtype(dtype)]) : NULL;
}

static PyObject *py_read_dtype(PyObject *Py_UNUSED(module), PyObject *object)
{
    PyArray_Descr *descr;
    return read_descr(object, &descr) ? (PyObject *)descr : NULL;
}

static bool require_descr(PyObject *object)
{
    return PyArray_DescrCheck(object) || PyErr_Format(PyExc_TypeError, "%R is not a dtype", object);
}

static PyObject *py_is_foreign(PyObject *Py_UNUSED(module), PyObject *descr)
{
    if (!require_descr(descr))
        return NULL;
    return PyBool_FromLong(is_foreign(dtype_from_descr((PyArray_Descr *)descr)));
}

static PyObject *py_kind_of(PyObject *Py_UNUSED(module), PyObject *object)
{
    if (!require_descr(object))
        return NULL;
    PyArray_Descr *descr = (PyArray_Descr *)object;
    return PyUnicode_FromOrdinal(REAL_DTYPES >> dtype_from_descr(descr) & 1 ? 'f' : descr->kind);
}

PyMethodDef dtype_functions[] = {
    {"read_dtype", py_read_dtype, METH_O, NULL},
    {"is_foreign", py_is_foreign, METH_O, NULL},
    {"kind_of", py_kind_of, METH_O, NULL},
    {"result_type", (PyCFunction)(void (*)(void))py_result_type, METH_FASTCALL, NULL},
    {"casts_same_kind", py_casts_same_kind, METH_VARARGS, NULL},
    {"working_dtype", py_working_dtype, METH_O, NULL},
    {0},
};
