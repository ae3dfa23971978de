#include "tensor/dtype.h"

const int dtype_itemsize[DT_COUNT] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 8, 16};
PyArray_Descr *dtype_descr[DT_COUNT];
bool dtype_casts_same_kind[DT_COUNT][DT_COUNT];
static DType promoted[DT_COUNT][DT_COUNT];

int dtypes_init(void)
{
    static const int type_numbers[DT_COUNT] = {
        NPY_BOOL,   NPY_INT8,   NPY_INT16, NPY_INT32,   NPY_INT64,   NPY_UINT8,     NPY_UINT16,
        NPY_UINT32, NPY_UINT64, NPY_HALF,  NPY_FLOAT32, NPY_FLOAT64, NPY_COMPLEX64, NPY_COMPLEX128,
    };
    for (int i = 0; i < DT_COUNT; i++)
        if (!(dtype_descr[i] = PyArray_DescrFromType(type_numbers[i])))
            return -1;
    for (int i = 0; i < DT_COUNT; i++) {
        for (int j = 0; j < DT_COUNT; j++) {
            PyArray_Descr *common = PyArray_PromoteTypes(dtype_descr[i], dtype_descr[j]);
            if (!common)
                return -1;
            promoted[i][j] = dtype_from_descr(common);
            Py_DECREF(common);
            dtype_casts_same_kind[i][j] =
                PyArray_CanCastTypeTo(dtype_descr[i], dtype_descr[j], NPY_SAME_KIND_CASTING);
        }
    }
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

static int category(DType dtype)
{
    return is_complex(dtype) ? 3 : is_inexact(dtype) ? 2 : dtype != DT_BOOL;
}

DType promote(unsigned strong, DType weak)
{
    if (!strong)
        return weak == DT_NONE ? DT_F64 : weak;
    /* Floats first: int8 and uint8 each fit float16, though their own promotion, int16, doesn't. */
    DType result = DT_BOOL;
    while (strong) {
        int highest = 31 - __builtin_clz(strong);
        result = promoted[result][highest];
        strong ^= 1u << highest;
    }
    if (weak == DT_NONE || category(weak) <= category(result))
        return result;
    return is_inexact(result) ? promoted[result][DT_C64] : weak;
}
