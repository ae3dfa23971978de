/* Resizing one axis: each of its new elements is a weighted sum of some old ones, which a table lists. */
#include "images/images.h"

/* An image is slabs of `length` or `count` rows, each of `inner` elements. */
typedef struct {
    const void *x, *weight;
    void *out;
    const int64_t *index;
    npy_intp taps, length, count, inner;
    bool is_adjoint;
} Resampling;

#define ITEM float
#define NAMED(name) name##_f32
#include "images/resampling_loops.h"
#define ITEM double
#define NAMED(name) name##_f64
#include "images/resampling_loops.h"

static int read_tables(Resampling *job, PyArrayObject *index, PyArrayObject *weight)
{
    bool fits = PyArray_NDIM(index) == 2 &&
                (weight ? PyArray_SAMESHAPE(index, weight) && PyArray_DIM(index, 0) : PyArray_DIM(index, 0) == 1);
    if (!fits || (job->is_adjoint && PyArray_DIM(index, 1) != job->count))
        return discard(PyErr_Format(PyExc_ValueError, "the tables need a row for each tap, and a column for "
                                                      "each sample"));
    job->index = PyArray_DATA(index);
    job->weight = weight ? PyArray_DATA(weight) : NULL;
    job->taps = PyArray_DIM(index, 0);
    job->count = PyArray_DIM(index, 1);
    for (npy_intp i = 0; i < job->taps * job->count; i++)
        if ((uint64_t)job->index[i] >= (uint64_t)job->length)
            return discard(PyErr_Format(PyExc_IndexError, "an index is out of range"));
    return 0;
}

static PyArrayObject *resampled(Resampling *job, const Image *image, int axis)
{
    npy_intp lengths[MAX_DIMS], slabs = image->outer;
    job->inner = image->inner;
    for (int i = 0; i < image->rank; i++) {
        lengths[i] = i != axis ? image->lengths[i] : job->is_adjoint ? job->length : job->count;
        if (i != axis)
            *(i < axis ? &slabs : &job->inner) *= lengths[i];
    }
    PyArrayObject *made = new_image(image, lengths, PyArray_TYPE(image->array));
    if (!made || !PyArray_SIZE(made))
        return made;
    job->x = PyArray_DATA(image->array);
    job->out = PyArray_DATA(made);
    npy_intp items = job->is_adjoint ? slabs : slabs * job->count;
    double work = (double)slabs * (double)job->count * (double)job->inner * (double)job->taps;
    share_out(PyArray_TYPE(made) == NPY_FLOAT ? resample_f32 : resample_f64, job, items, work,
              threads_for_items(items, work));
    return made;
}

PyObject *py_resample(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyArrayObject *x, *index = NULL, *weight = NULL, *made = NULL;
    PyObject *given_index, *given_weight;
    int axis;
    npy_intp length = -1;
    Image image;
    if (!PyArg_ParseTuple(args, "O!OOi|n", &PyArray_Type, &x, &given_index, &given_weight, &axis, &length))
        return NULL;
    int type = PyArray_TYPE(x);
    if ((type != NPY_FLOAT && type != NPY_DOUBLE) || axis < 2 || axis >= PyArray_NDIM(x))
        return PyErr_Format(PyExc_ValueError, "resample takes float32 or float64, and an axis after the channels");
    if (image_of(x, PyArray_NDIM(x) - 2, &image) < 0)
        return NULL;
    npy_intp own = image.lengths[axis - 2];
    Resampling job = {.length = length < 0 ? own : length, .count = own, .is_adjoint = length >= 0};
    if ((index = (PyArrayObject *)PyArray_FROM_OTF(given_index, NPY_INT64, NPY_ARRAY_IN_ARRAY)) &&
        (given_weight == Py_None ||
         (weight = (PyArrayObject *)PyArray_FROM_OTF(given_weight, type, NPY_ARRAY_IN_ARRAY))) &&
        read_tables(&job, index, weight) == 0)
        made = resampled(&job, &image, axis - 2);
    release_all((void *[]){image.array, index, weight}, 3);
    return (PyObject *)made;
}
