/* What the built-in ops on images do in C: pooling and resampling. Each takes and gives ndarrays.
 *
 * An image has any batch axes and then `rank` spatial ones. The loops see it as (outer, *spatial,
 * inner) in C order, where `inner` is the channels if those lie last in memory, and else 1. A resulting
 * image lies as its argument does, so nothing is transposed. */
#ifndef OPFORGE_IMAGES_H
#define OPFORGE_IMAGES_H

#include "loops/pool.h"
#include "loops/transpose.h"
#include "routines/routines.h"

#define UNROLLED _Pragma("GCC unroll 8")

enum { COLOURS = 3 }; /* too few channels for a vector, and common enough for loops of their own */

typedef struct {
    PyArrayObject *array; /* owned */
    int rank;
    const npy_intp *lengths; /* of the spatial axes */
    npy_intp outer, places, inner;
} Image;

/* Copies the array, unless it lies as the loops need. -1 on error. */
int image_of(PyArrayObject *array, int rank, Image *image);

/* The same for an array of the model's batch, which is to lie as the model does. */
int image_beside(const Image *model, PyArrayObject *array, Image *image);

/* A new array with the model's batch and layout, and these spatial lengths. */
PyArrayObject *new_image(const Image *model, const npy_intp *lengths, int type);

/* An "O&" converter from a tuple of lengths. */
typedef struct {
    int rank;
    npy_intp of[MAX_DIMS];
} Lengths;
int lengths_converter(PyObject *given, Lengths *lengths);

/* How many threads `share_out` uses. `work` is roughly the elements that are read. */
int threads_for_items(npy_intp items, double work);

/* Calls `run` for ranges that make up the items, perhaps without the GIL. */
typedef void (*RangeTask)(const void *job, npy_intp start, npy_intp end, int thread);
void share_out(RangeTask run, const void *job, npy_intp items, double work, int threads);

PyObject *py_window_peaks(PyObject *module, PyObject *args);
PyObject *py_window_means(PyObject *module, PyObject *args);
PyObject *py_spread_means(PyObject *module, PyObject *args);
PyObject *py_unpool(PyObject *module, PyObject *args);
PyObject *py_resample(PyObject *module, PyObject *args);
PyObject *py_sample_points(PyObject *module, PyObject *args);

#endif
