/* Linear interpolation of images or volumes at scattered points, with zeros around them. */
#include "images/images.h"

enum {
    MOST_RANK = 3,
    MOST_CORNERS = 1 << MOST_RANK,
    CHUNK = 512, /* points, whose weights all the channels share */
    MOST_APART = 8, /* channels of a channels-last image, whose samples go straight to planes */
};

typedef struct {
    void *image, *values;
    const void *positions;
    const npy_intp *lengths;
    int rank, orders[MOST_RANK];            /* of the derivative along x, y and z */
    npy_intp planes, places, inner, points; /* for each image of the batch */
    npy_intp point_step;                    /* among the values: `inner` if they lie channels-last, or 1 */
    npy_intp corners[MOST_CORNERS];         /* their offsets from the first */
    double last[MOST_RANK];                 /* the last pixel's x, y and z */
    npy_intp chunks, chunks_per_item;
    bool is_adjoint;
} Sampling;

#define ITEM float
#define NAMED(name) name##_f32
#include "images/points_loops.h"
#define ITEM double
#define NAMED(name) name##_f64
#include "images/points_loops.h"

static void run(Sampling *job, const Image *given, PyArrayObject *made)
{
    PyArrayObject *image = job->is_adjoint ? made : given->array, *values = job->is_adjoint ? given->array : made;
    npy_intp batch = PyArray_DIM(image, 0);
    job->image = PyArray_DATA(image);
    job->values = PyArray_DATA(values);
    job->lengths = PyArray_DIMS(image) + 2;
    job->inner = given->inner;
    job->planes = given->outer / batch;
    job->places = PyArray_MultiplyList(job->lengths, job->rank);
    job->points = PyArray_MultiplyList(PyArray_DIMS(values) + 2, job->rank);
    *job->corners = 0;
    npy_intp pitch = job->inner;
    for (int k = 0; k < job->rank; pitch *= job->lengths[job->rank - ++k]) {
        job->last[k] = (double)(job->lengths[job->rank - 1 - k] - 1);
        for (int i = 0; i < 1 << k; i++)
            job->corners[(1 << k) + i] = job->corners[i] + pitch;
    }
    job->chunks = (job->points + CHUNK - 1) / CHUNK;
    job->chunks_per_item = job->is_adjoint ? job->chunks : 1; /* any two points may add to one pixel */
    if (job->is_adjoint)
        memset(job->image, 0, (size_t)PyArray_NBYTES(image));
    npy_intp items = job->is_adjoint ? batch : batch * job->chunks;
    double work = (double)PyArray_SIZE(values) * (1 << job->rank);
    share_out(PyArray_TYPE(made) == NPY_FLOAT ? sample_f32 : sample_f64, job, items, work,
              threads_for_items(items, work));
}

static bool fit_together(PyArrayObject *x, PyArrayObject *positions, const Lengths *lengths)
{
    int rank = PyArray_NDIM(x) - 2;
    if (rank < 2 || rank > MOST_RANK || PyArray_NDIM(positions) != rank + 2 ||
        PyArray_DIM(positions, 0) != PyArray_DIM(x, 0) || PyArray_DIM(positions, rank + 1) != rank)
        return false;
    return !lengths->rank ||
           (lengths->rank == rank && PyArray_CompareLists(PyArray_DIMS(x) + 2, PyArray_DIMS(positions) + 1, rank));
}

PyObject *py_sample_points(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyArrayObject *x, *given, *positions, *made = NULL;
    Sampling job;
    Lengths lengths;
    Image image;
    lengths.rank = 0;
    if (!PyArg_ParseTuple(args, "O!O!iii|O&", &PyArray_Type, &x, &PyArray_Type, &given, &job.orders[0],
                          &job.orders[1], &job.orders[2], lengths_converter, &lengths))
        return NULL;
    int type = PyArray_TYPE(x);
    if ((type != NPY_FLOAT && type != NPY_DOUBLE) || !fit_together(x, given, &lengths))
        return PyErr_Format(PyExc_ValueError, "sample_points takes float32 or float64 images of two or three "
                                              "axes, and positions for each");
    job.rank = PyArray_NDIM(x) - 2;
    job.is_adjoint = lengths.rank;
    if (!PyArray_MultiplyList(job.is_adjoint ? lengths.of : PyArray_DIMS(x) + 2, job.rank))
        return PyErr_Format(PyExc_ValueError, "an image needs at least one pixel");
    if (image_of(x, job.rank, &image) < 0)
        return NULL;
    Image model = image;
    job.point_step = model.inner = job.is_adjoint || image.inner > MOST_APART ? image.inner : 1;
    if ((positions = (PyArrayObject *)PyArray_FROM_OTF((PyObject *)given, type, NPY_ARRAY_IN_ARRAY)) &&
        (made = new_image(&model, job.is_adjoint ? lengths.of : PyArray_DIMS(positions) + 1, type)) &&
        PyArray_SIZE(made)) {
        job.positions = PyArray_DATA(positions);
        run(&job, &image, made);
    }
    release_all((void *[]){image.array, positions}, 2);
    return (PyObject *)made;
}
