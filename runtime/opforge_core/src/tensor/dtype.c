#include "tensor/dtype.h"

const int dtype_itemsize[DT_COUNT] = DTYPE_ITEMSIZES;
const bool dtype_casts_same_kind[DT_COUNT][DT_COUNT] = CASTS_SAME_KIND;
PyArray_Descr *dtype_descr[DT_COUNT];

static const char *const names[DT_COUNT] = DTYPE_NAMES;

static bool load_descr(DType dtype)
{
    PyObject *name = PyUnicode_FromString(names[dtype]);
    bool loaded = name && PyArray_DescrConverter(name, &dtype_descr[dtype]);
    Py_XDECREF(name);
    return loaded;
}

int dtypes_init(void)
{
    for (DType dtype = 0; dtype < DT_COUNT; dtype++)
        if (!load_descr(dtype))
            return -1;
    return 0;
}

DType dtype_from_descr(PyArray_Descr *descr)
{
    for (int i = DT_COUNT - 1; i >= 0; i--) /* most are NumPy's own instances */
        if (descr == dtype_descr[i])
            return (DType)i;
    if (!PyTypeNum_ISNUMBER(descr->type_num))
        return DT_NONE;
    for (int i = 0; i < DT_COUNT; i++)
        if (descr->kind == dtype_descr[i]->kind && PyDataType_ELSIZE(descr) == dtype_itemsize[i])
            return (DType)i;
    return DT_NONE;
}

int dtype_converter(PyObject *object, void *dtype)
{
    PyArray_Descr *descr;
    if (!PyArray_DescrConverter(object, &descr))
        return 0;
    DType found = *(DType *)dtype = dtype_from_descr(descr);
    if (found == DT_NONE)
        PyErr_Format(PyExc_TypeError,
                     "dtype %S is not supported: tensors hold bool, int8 to int64, uint8 to "
                     "uint64, float16, float32, float64, complex64 or complex128",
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

PyMethodDef dtype_functions[] = {
    {"result_type", (PyCFunction)(void (*)(void))py_result_type, METH_FASTCALL, NULL},
    {"casts_same_kind", py_casts_same_kind, METH_VARARGS, NULL},
    {"working_dtype", py_working_dtype, METH_O, NULL},
    {0},
};
