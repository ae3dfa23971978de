/* Tensors from ndarrays and Python numbers, and ndarrays from tensors. */
#include "tensor/sharing.h"

/* The storage behind an array that came from a tensor, so that a round trip keeps one version. */
static Storage *storage_behind(PyArrayObject *array)
{
    PyObject *base = PyArray_BASE(array);
    while (base && PyArray_Check(base))
        base = PyArray_BASE((PyArrayObject *)base);
    return base && Py_IS_TYPE(base, &StorageType) ? (Storage *)base : NULL;
}

Tensor *tensor_from_array(PyArrayObject *array, Device device)
{
    DType dtype;
    if (!dtype_converter((PyObject *)PyArray_DESCR(array), &dtype))
        return NULL;
    int ndim = PyArray_NDIM(array);
    const Py_ssize_t *shape = (Py_ssize_t *)PyArray_DIMS(array);
    const Py_ssize_t *strides = (Py_ssize_t *)PyArray_STRIDES(array);
    if (device == DEVICE_META)
        return tensor_empty(ndim, shape, dtype, device);
    if (is_plugin(device))
        return (Tensor *)call_back("upload_to_plugin", "(OO)", array, device_names[device]);
    Py_ssize_t low, high;
    if (!PyArray_ISNOTSWAPPED(array) ||
        !layout_extent(ndim, shape, strides, dtype_itemsize[dtype], &low, &high)) {
        PyErr_SetString(PyExc_ValueError, "a tensor cannot share this array's memory layout");
        return NULL;
    }
    char *first = PyArray_BYTES(array);
    Storage *storage = storage_behind(array);
    if (storage && storage->device == device)
        Py_INCREF(storage);
    else if (!(storage = storage_borrow(first + low, high - low, device, (PyObject *)array)))
        return NULL;
    Tensor *tensor = tensor_view(storage, dtype, ndim, shape, strides, first - storage->data);
    Py_DECREF(storage);
    if (tensor)
        tensor->readonly = !PyArray_ISWRITEABLE(array);
    return tensor;
}

static PyObject *array_with_flags(Tensor *tensor, int flags)
{
    if (device_of(tensor) == DEVICE_META) {
        PyErr_SetString(PyExc_TypeError, "a tensor on the meta device has no values");
        return NULL;
    }
    if (is_plugin(device_of(tensor)))
        return call_back("download_from_plugin", "(O)", tensor);
    PyObject *array = PyArray_NewFromDescr(
        &PyArray_Type, (PyArray_Descr *)Py_NewRef(dtype_descr[tensor->dtype]), tensor->ndim,
        (npy_intp *)tensor->shape, (npy_intp *)tensor->strides, data_of(tensor), flags, NULL);
    /* A deferred copy may move, and the array can't follow it. */
    PyObject *base = tensor->storage->place ? tensor->storage->owner : (PyObject *)tensor->storage;
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(base)) < 0)
        Py_CLEAR(array);
    return array;
}

PyObject *tensor_to_array(Tensor *tensor)
{
    if (storage_unshare(tensor->storage) < 0)
        return NULL;
    tensor->storage->exported = true;
    value_reads++;
    return array_with_flags(tensor, tensor->readonly ? 0 : NPY_ARRAY_WRITEABLE);
}

PyObject *tensor_read_as_array(Tensor *tensor) { return array_with_flags(tensor, 0); }

static int read_integer(PyObject *integer, DType dtype, uint64_t *bits)
{
    int width = 8 * dtype_itemsize[dtype];
    bool fits;
    if (is_signed(dtype)) {
        int64_t value = PyLong_AsLongLong(integer);
        fits = value >> (width - 1) == (value < 0 ? -1 : 0);
        *bits = (uint64_t)value;
    } else {
        *bits = PyLong_AsUnsignedLongLong(integer);
        fits = *bits >> (width - 1) <= 1;
    }
    if (fits && !PyErr_Occurred())
        return 0;
    PyErr_Clear();
    PyErr_Format(PyExc_OverflowError, "Python integer %S is out of bounds for %S", integer,
                 dtype_descr[dtype]);
    return -1;
}

static bool read_int64(PyObject *integer, uint64_t *bits)
{
    int overflow;
    *bits = (uint64_t)PyLong_AsLongLongAndOverflow(integer, &overflow);
    return !overflow;
}

Tensor *tensor_from_scalar(PyObject *scalar, DType dtype, Device device)
{
    union {
        uint64_t bits;
        Py_complex number;
    } value = {.number = {0, 0}};
    DType source = DT_C128;
    if (PyFloat_CheckExact(scalar)) {
        value.number.real = PyFloat_AS_DOUBLE(scalar);
    } else if (PyLong_Check(scalar) && is_integer(dtype)) {
        source = DT_U64;
        if (read_integer(scalar, dtype, &value.bits) < 0)
            return NULL;
    } else if (PyLong_Check(scalar) && is_foreign(dtype) && read_int64(scalar, &value.bits)) {
        source = DT_I64; /* NumPy's own floats go through a double, as in NumPy */
    } else {
        if (PyLong_Check(scalar))
            value.number.real = PyLong_AsDouble(scalar);
        else
            value.number = PyComplex_AsCComplex(scalar);
        if (value.number.real == -1 && PyErr_Occurred())
            return NULL;
    }
    Tensor *tensor = tensor_empty(0, NULL, dtype, is_plugin(device) ? DEVICE_CPU : device);
    if (tensor && device != DEVICE_META)
        casts[source][dtype](1, (char *)&value, 0, data_of(tensor), 0);
    if (tensor && is_plugin(device))
        Py_SETREF(tensor, (Tensor *)call_back("upload_to_plugin", "(NO)", tensor_to_array(tensor),
                                              device_names[device]));
    if (tensor)
        tensor->from_scalar = true;
    return tensor;
}
