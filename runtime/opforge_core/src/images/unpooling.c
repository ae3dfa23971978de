/* The adjoint of max pooling: it adds each element to its place in an image of zeros. */
#include "images/images.h"

#include <stdatomic.h>

typedef struct {
    char *small, *large;
    const int64_t *places;
    npy_intp count, plane, inner;
    atomic_bool *failed;
} Unpooling;

#define DEFINE_LOOP(name, ITEM)                                                               \
    static void name(const void *opaque, npy_intp start, npy_intp end, int Py_UNUSED(thread)) \
    {                                                                                         \
        const Unpooling job = *(const Unpooling *)opaque;                                     \
        npy_intp size = job.count * job.inner;                                                \
        for (npy_intp image = start; image < end; image++) {                                  \
            ITEM *large = (ITEM *)job.large + image * job.plane * job.inner;                  \
            ITEM *small = (ITEM *)job.small + image * size;                                   \
            const int64_t *places = job.places + image * size;                                \
            memset(large, 0, (size_t)(job.plane * job.inner) * sizeof(ITEM));                 \
            for (npy_intp i = 0, channel = 0; i < size; i++) {                                \
                int64_t place = places[i];                                                    \
                if ((uint64_t)place >= (uint64_t)job.plane)                                   \
                    *job.failed = true;                                                       \
                else                                                                          \
                    large[place * job.inner + channel] += small[i];                           \
                channel = channel + 1 < job.inner ? channel + 1 : 0;                          \
            }                                                                                 \
        }                                                                                     \
    }
DEFINE_LOOP(add_f32, float)
DEFINE_LOOP(add_f64, double)

PyObject *py_unpool(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyArrayObject *x, *indices, *made = NULL;
    Lengths lengths;
    Image places, values = {0};
    if (!PyArg_ParseTuple(args, "O!O!O&", &PyArray_Type, &x, &PyArray_Type, &indices, lengths_converter, &lengths))
        return NULL;
    int type = PyArray_TYPE(x);
    if ((type != NPY_FLOAT && type != NPY_DOUBLE) || !PyArray_ISSIGNED(indices) || PyArray_ITEMSIZE(indices) != 8)
        return PyErr_Format(PyExc_TypeError, "unpool takes float32 or float64, and int64");
    if (image_of(indices, lengths.rank, &places) < 0)
        return NULL;
    if (image_beside(&places, x, &values) == 0 && (made = new_image(&places, lengths.of, type))) {
        atomic_bool failed = false;
        Unpooling job = {PyArray_BYTES(values.array), PyArray_BYTES(made), PyArray_DATA(places.array),
                         places.places, PyArray_MultiplyList(lengths.of, lengths.rank), places.inner, &failed};
        double work = (double)PyArray_SIZE(made);
        share_out(type == NPY_FLOAT ? add_f32 : add_f64, &job, places.outer, work,
                  threads_for_items(places.outer, work));
        if (failed)
            Py_SETREF(made, (PyArrayObject *)PyErr_Format(PyExc_IndexError, "an index is out of range"));
    }
    release_all((void *[]){places.array, values.array}, 2);
    return (PyObject *)made;
}
