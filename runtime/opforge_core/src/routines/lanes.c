#include "routines/lanes.h"

/* Strided lanes are copied this many at a time, so that each cache line is fetched once. */
enum { TILE_LANES = 16, CACHE_LINE = 64 };

int lanes_check(Lanes *lanes, PyArrayObject *x, int axis)
{
    int ndim = PyArray_NDIM(x);
    DType dtype = lanes->dtype = dtype_from_descr(PyArray_DESCR(x));
    lanes->tile = NULL;
    if (dtype == DT_NONE || is_complex(dtype) || is_foreign(dtype) || !PyArray_ISNOTSWAPPED(x))
        return discard(PyErr_Format(PyExc_TypeError, "can't order %R", PyArray_DESCR(x)));
    if (axis < -ndim || axis >= ndim)
        return discard(PyErr_Format(PyExc_ValueError, "axis %d is out of bounds for %d axes", axis, ndim));
    lanes->axis = axis < 0 ? axis + ndim : axis;
    lanes->length = PyArray_DIM(x, lanes->axis);
    return 0;
}

PyArrayObject *lanes_result(const Lanes *lanes, PyArrayObject *x, npy_intp length, int type)
{
    npy_intp shape[MAX_DIMS];
    int ndim = 0;
    for (int axis = 0; axis < PyArray_NDIM(x); axis++)
        if (axis != lanes->axis || length >= 0)
            shape[ndim++] = axis == lanes->axis ? length : PyArray_DIM(x, axis);
    return (PyArrayObject *)PyArray_SimpleNew(ndim, shape, type);
}

void lanes_start(Lanes *lanes, PyArrayObject *x, PyArrayObject *first, PyArrayObject *second)
{
    PyArrayObject *arrays[] = {x, first, second};
    int count = second ? 3 : 2, ndim = PyArray_NDIM(x);
    walk_start(&lanes->walk, count);
    for (int axis = ndim - 1; axis >= 0; axis--) {
        Py_ssize_t strides[1 + MAX_LANE_RESULTS];
        for (int i = 0; i < count; i++) {
            bool lacks_axis = PyArray_NDIM(arrays[i]) < ndim;
            strides[i] = lacks_axis && axis == lanes->axis
                             ? 0
                             : PyArray_STRIDE(arrays[i], axis - (lacks_axis && axis > lanes->axis));
            if (axis == lanes->axis)
                lanes->steps[i] = strides[i];
        }
        if (axis != lanes->axis)
            walk_add_axis(&lanes->walk, PyArray_DIM(x, axis), strides);
    }
    for (int i = 0; i < count; i++)
        lanes->data[i] = PyArray_BYTES(arrays[i]);
    if (lanes->walk.size)
        walk_seek(&lanes->walk, 0, &lanes->cursor);
}

int lanes_reserve_tile(Lanes *lanes)
{
    uintptr_t addresses = (uintptr_t)lanes->data[0];
    for (int axis = 0; axis < lanes->walk.ndim; axis++)
        addresses |= (uintptr_t)lanes->walk.strides[axis][0];
    npy_intp itemsize = dtype_itemsize[lanes->dtype];
    if (!lanes->walk.size || (lanes->steps[0] == itemsize && is_aligned(addresses, lanes->dtype)))
        return 0;
    /* The extra line keeps lanes whose length is a power of two out of each other's cache sets. */
    lanes->pitch = lanes->length * itemsize + CACHE_LINE;
    lanes->tile_count = lanes->tile_next = 0;
    lanes->tile = PyMem_New(char, (size_t)lanes->pitch * (size_t)Py_MIN(TILE_LANES, lanes->walk.shape[0]));
    return lanes->tile ? 0 : discard(PyErr_NoMemory());
}

static inline void fill_tile(Lanes *lanes, size_t itemsize)
{
    npy_intp length = lanes->length, count = lanes->tile_count, pitch = lanes->pitch;
    npy_intp along = lanes->steps[0], across = lanes->walk.strides[0][0];
    const char *from = lane_of(lanes, 0);
    char *tile = lanes->tile;
    for (npy_intp start = 0; start < length; start += TILE_LANES / 2) {
        npy_intp end = Py_MIN(length, start + TILE_LANES / 2);
        for (npy_intp lane = 0; lane < count; lane++)
            for (npy_intp i = start; i < end; i++)
                memcpy(tile + lane * pitch + i * itemsize, from + lane * across + i * along, itemsize);
    }
}

const void *lanes_read(Lanes *lanes)
{
    if (!lanes->tile)
        return lane_of(lanes, 0);
    if (lanes->tile_next == lanes->tile_count) {
        lanes->tile_next = 0;
        lanes->tile_count = Py_MIN(TILE_LANES, lanes->walk.shape[0] - lanes->cursor.index[0]);
        switch (dtype_itemsize[lanes->dtype]) {
        case 1: fill_tile(lanes, 1); break;
        case 2: fill_tile(lanes, 2); break;
        case 4: fill_tile(lanes, 4); break;
        default: fill_tile(lanes, 8);
        }
    }
    return lanes->tile + lanes->tile_next++ * lanes->pitch;
}

static inline void write_chosen(const Lanes *lanes, const char *lane, const uint64_t *places, npy_intp count,
                                size_t itemsize)
{
    char *to = lane_of(lanes, 1);
    for (npy_intp i = 0, step = lanes->steps[1]; i < count; i++)
        memcpy(to + i * step, lane + places[i] * itemsize, itemsize);
}

void lanes_write_chosen(const Lanes *lanes, const char *lane, const uint64_t *places, npy_intp count)
{
    switch (dtype_itemsize[lanes->dtype]) {
    case 1: write_chosen(lanes, lane, places, count, 1); break;
    case 2: write_chosen(lanes, lane, places, count, 2); break;
    case 4: write_chosen(lanes, lane, places, count, 4); break;
    default: write_chosen(lanes, lane, places, count, 8);
    }
}
