#include "images/images.h"

/* The strides in C order, but for an axis that lies last in memory, unless that is -1. */
static void fill_strides(int ndim, const npy_intp *shape, int last, npy_intp itemsize, npy_intp *strides)
{
    size_t stride = (size_t)itemsize; /* NumPy refuses a shape for which it wraps */
    if (last >= 0) {
        strides[last] = itemsize;
        stride *= (size_t)shape[last];
    }
    for (int axis = ndim - 1; axis >= 0; axis--) {
        if (axis != last) {
            strides[axis] = (npy_intp)stride;
            stride *= (size_t)shape[axis];
        }
    }
}

static PyArrayObject *new_array(int ndim, const npy_intp *shape, int last, int type)
{
    npy_intp strides[MAX_DIMS];
    PyArray_Descr *descr = PyArray_DescrFromType(type);
    fill_strides(ndim, shape, last, PyDataType_ELSIZE(descr), strides);
    return (PyArrayObject *)PyArray_NewFromDescr(&PyArray_Type, descr, ndim, shape, last < 0 ? NULL : strides,
                                                 NULL, 0, NULL);
}

static int channel_axis(PyArrayObject *array, int rank) { return PyArray_NDIM(array) - rank - 1; }

static bool has_channels_last(PyArrayObject *array, int rank)
{
    int channels = channel_axis(array, rank);
    if (channels < 0 || PyArray_IS_C_CONTIGUOUS(array) || PyArray_DIM(array, channels) < 2)
        return false;
    npy_intp step = Py_ABS(PyArray_STRIDE(array, channels));
    if (!step)
        return false;
    for (int axis = PyArray_NDIM(array) - 1; axis >= 0; axis--) { /* the others must be in C order */
        if (axis == channels || PyArray_DIM(array, axis) < 2)
            continue;
        if (Py_ABS(PyArray_STRIDE(array, axis)) <= step)
            return false;
        step = Py_ABS(PyArray_STRIDE(array, axis));
    }
    return true;
}

static int laid_out(PyArrayObject *array, int rank, bool is_channels_last, Image *image)
{
    int ndim = PyArray_NDIM(array), last = is_channels_last ? channel_axis(array, rank) : -1;
    npy_intp *shape = PyArray_DIMS(array), strides[MAX_DIMS];
    fill_strides(ndim, shape, last, PyArray_ITEMSIZE(array), strides);
    bool is_ready = PyArray_ISBEHAVED_RO(array);
    for (int axis = 0; axis < ndim; axis++)
        is_ready &= shape[axis] == 1 || strides[axis] == PyArray_STRIDE(array, axis);
    PyArrayObject *own =
        is_ready ? (PyArrayObject *)Py_NewRef(array) : new_array(ndim, shape, last, PyArray_TYPE(array));
    if (!own || (!is_ready && PyArray_CopyInto(own, array) < 0)) {
        Py_XDECREF(own);
        return -1;
    }
    *image = (Image){own, rank, PyArray_DIMS(own) + ndim - rank, 1, 1, 1};
    for (int axis = 0; axis < ndim; axis++)
        *(axis == last ? &image->inner : axis < ndim - rank ? &image->outer : &image->places) *= shape[axis];
    return 0;
}

int image_of(PyArrayObject *array, int rank, Image *image)
{
    if (rank < 1 || rank > PyArray_NDIM(array))
        return discard(PyErr_Format(PyExc_ValueError, "the image lacks %d spatial axes", rank));
    return laid_out(array, rank, has_channels_last(array, rank), image);
}

int image_beside(const Image *model, PyArrayObject *array, Image *image)
{
    if (!PyArray_SAMESHAPE(model->array, array))
        return discard(PyErr_Format(PyExc_ValueError, "the images differ in shape"));
    return laid_out(array, model->rank, model->inner > 1, image);
}

PyArrayObject *new_image(const Image *model, const npy_intp *lengths, int type)
{
    int ndim = PyArray_NDIM(model->array), batch = ndim - model->rank;
    npy_intp shape[MAX_DIMS];
    for (int axis = 0; axis < ndim; axis++)
        shape[axis] = axis < batch ? PyArray_DIM(model->array, axis) : lengths[axis - batch];
    return new_array(ndim, shape, model->inner > 1 ? batch - 1 : -1, type);
}

int lengths_converter(PyObject *given, Lengths *lengths)
{
    if (!PyTuple_Check(given) || PyTuple_GET_SIZE(given) > MAX_DIMS)
        return !!PyErr_Format(PyExc_TypeError, "expected a tuple of lengths");
    lengths->rank = (int)PyTuple_GET_SIZE(given);
    for (int axis = 0; axis < lengths->rank; axis++)
        if ((lengths->of[axis] = PyNumber_AsSsize_t(PyTuple_GET_ITEM(given, axis), PyExc_ValueError)) < 0)
            return !PyErr_Occurred() && PyErr_Format(PyExc_ValueError, "a length can't be negative");
    return 1;
}

typedef struct {
    RangeTask run;
    const void *job;
    npy_intp items, each;
} Sharing;

static void run_range(void *opaque, ptrdiff_t task, int thread)
{
    const Sharing *sharing = opaque;
    npy_intp start = task * sharing->each;
    sharing->run(sharing->job, start, Py_MIN(start + sharing->each, sharing->items), thread);
}

static npy_intp bounded(double work) { return (npy_intp)Py_MIN(work, 1e9); }

int threads_for_items(npy_intp items, double work)
{
    npy_intp threads = pool_threads_for(bounded(work));
    return (int)Py_MAX(Py_MIN(threads, items), 1);
}

void share_out(RangeTask run, const void *job, npy_intp items, double work, int threads)
{
    if (!items)
        return;
    Sharing sharing = {run, job, items, threads > 1 ? (items - 1) / (4 * threads) + 1 : items};
    PyThreadState *state = release_gil_for(bounded(work));
    pool_run(run_range, &sharing, (items - 1) / sharing.each + 1, threads);
    restore_gil(state);
}
