/* Stable sorting, at the speed of NumPy's vectorised sort, which is not stable. */
#include "routines/keys.h"
#include "routines/lanes.h"
#include "routines/routines.h"

#define UNROLLED _Pragma("GCC unroll 4")

enum { BLOCK = 256, LEAST_FOR_RADIX_SORT = 64 };

/* Only the two zeros, and NaNs, can show whether a sort was stable. So after a plain sort, each
   of those two runs is written again from the lane as it was. */
#define DEFINE_RESTORING(dtype, Bits, SIGN, INFINITE)                                              \
    static bool shows_order_##dtype(const Bits *elements, npy_intp n)                              \
    {                                                                                              \
        Bits signs = 0;                                                                            \
        for (npy_intp i = 0; i < n; i++) {                                                         \
            Bits size = elements[i] & (SIGN - 1);                                                  \
            signs |= (INFINITE - size) | (elements[i] & (size - 1)); /* of NaN, and of -0 */       \
        }                                                                                          \
        return signs & SIGN;                                                                       \
    }                                                                                              \
                                                                                                   \
    static npy_intp count_below_##dtype(const Bits *sorted, npy_intp step, npy_intp n, Bits key)   \
    {                                                                                              \
        npy_intp low = 0;                                                                          \
        while (low < n) {                                                                          \
            npy_intp middle = low + (n - low) / 2;                                                 \
            if (key_of_##dtype(sorted[middle * step]) < key)                                       \
                low = middle + 1;                                                                  \
            else                                                                                   \
                n = middle;                                                                        \
        }                                                                                          \
        return low;                                                                                \
    }                                                                                              \
                                                                                                   \
    static void restore_##dtype(const char *given, npy_intp given_step, Bits *sorted,              \
                                npy_intp step, npy_intp n)                                         \
    {                                                                                              \
        UNROLLED for (int of_nans = 0; of_nans < 2; of_nans++) {                                   \
            npy_intp at = count_below_##dtype(sorted, step, n, of_nans ? (Bits)-1 : SIGN);         \
            npy_intp end = of_nans ? n : count_below_##dtype(sorted, step, n, SIGN + 1);           \
            Bits least = of_nans ? INFINITE + 1 : 0, span = of_nans ? SIGN - 1 - least : 0;        \
            for (npy_intp start = 0; start < n && at < end; start += BLOCK) {                      \
                Bits found[BLOCK], bits;                                                           \
                npy_intp count = 0, size = Py_MIN(BLOCK, n - start);                               \
                const char *from = given + start * given_step;                                     \
                UNROLLED for (npy_intp i = 0; i < size; i++, from += given_step) {                 \
                    memcpy(&bits, from, sizeof bits);                                              \
                    found[count] = bits;                                                           \
                    count += (Bits)((bits & (SIGN - 1)) - least) <= span;                          \
                }                                                                                  \
                for (npy_intp i = 0; i < count && at < end; i++)                                   \
                    sorted[at++ * step] = found[i];                                                \
            }                                                                                      \
        }                                                                                          \
    }
EACH_FLOAT_FORMAT(DEFINE_RESTORING)

static bool shows_order(DType dtype, const void *elements, npy_intp n)
{
#define SHOWS_ORDER(each, ...) dtype == each ? shows_order_##each(elements, n) :
    return EACH_FLOAT_FORMAT(SHOWS_ORDER) false;
}

/* A lane that will be reversed is read from its end, so that it ends up in order. */
static void restore_lane(const Lanes *lanes, bool from_end)
{
    npy_intp n = lanes->length, step = from_end ? -lanes->steps[0] : lanes->steps[0];
    const char *given = lane_of(lanes, 0) - (from_end ? (n - 1) * step : 0);
#define RESTORE(each, Bits, ...) \
    if (lanes->dtype == each)    \
        restore_##each(given, step, (Bits *)lane_of(lanes, 1), lanes->steps[1] / (npy_intp)sizeof(Bits), n);
    EACH_FLOAT_FORMAT(RESTORE)
}

static inline void reverse(char *first, npy_intp step, npy_intp n, size_t itemsize)
{
    char *last = first + (n - 1) * step, held[sizeof(uint64_t)];
    for (npy_intp i = 0; i < n / 2; i++, first += step, last -= step) {
        memcpy(held, first, itemsize);
        memcpy(first, last, itemsize);
        memcpy(last, held, itemsize);
    }
}

static void reverse_lane(const Lanes *lanes)
{
    char *first = lane_of(lanes, 1);
    switch (dtype_itemsize[lanes->dtype]) {
    case 1: reverse(first, lanes->steps[1], lanes->length, 1); break;
    case 2: reverse(first, lanes->steps[1], lanes->length, 2); break;
    case 4: reverse(first, lanes->steps[1], lanes->length, 4); break;
    default: reverse(first, lanes->steps[1], lanes->length, 8);
    }
}

static PyObject *sort_short_lanes(Lanes *lanes, PyArrayObject *x, bool descending)
{
    PyArrayObject *result = (PyArrayObject *)PyArray_NewLikeArray(x, NPY_KEEPORDER, NULL, false);
    if (!result)
        return NULL;
    lanes_start(lanes, x, result, NULL);
    if (lanes_reserve_tile(lanes) < 0) {
        Py_DECREF(result);
        return NULL;
    }
    PyThreadState *state = release_gil_for(PyArray_SIZE(x));
    for (npy_intp i = 0; i < lanes->walk.size; i++, lanes_advance(lanes)) {
        uint64_t keys[FEW_KEYS], order[FEW_KEYS];
        const char *lane = lanes_read(lanes);
        read_keys(lanes->dtype, lane, lanes->length, descending, keys);
        order_keys(keys, lanes->length, order);
        lanes_write_chosen(lanes, lane, order, lanes->length);
    }
    restore_gil(state);
    PyMem_Free(lanes->tile);
    return (PyObject *)result;
}

PyObject *py_sort(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyArrayObject *x, *result;
    int axis, descending, stable;
    Lanes lanes;
    if (!PyArg_ParseTuple(args, "O!ipp", &PyArray_Type, &x, &axis, &descending, &stable) ||
        lanes_check(&lanes, x, axis) < 0)
        return NULL;
    if (lanes.length > 1 && lanes.length <= FEW_KEYS)
        return sort_short_lanes(&lanes, x, descending);
    if (!(result = (PyArrayObject *)PyArray_NewCopy(x, NPY_KEEPORDER)))
        return NULL;
    bool restores = stable && shows_order(lanes.dtype, PyArray_DATA(result), PyArray_SIZE(result));
    /* NumPy has no vectorised sort for single bytes, and its stable one is a radix sort. */
    bool by_radix = PyArray_ITEMSIZE(x) == 1 && lanes.length >= LEAST_FOR_RADIX_SORT;
    if (PyArray_Sort(result, lanes.axis, by_radix ? NPY_STABLESORT : NPY_QUICKSORT) < 0) {
        Py_DECREF(result);
        return NULL;
    }
    if ((restores || descending) && lanes.length > 1) {
        lanes_start(&lanes, x, result, NULL);
        PyThreadState *state = release_gil_for(PyArray_SIZE(x));
        for (npy_intp lane = 0; lane < lanes.walk.size; lane++, lanes_advance(&lanes)) {
            if (restores)
                restore_lane(&lanes, descending);
            if (descending)
                reverse_lane(&lanes);
        }
        restore_gil(state);
    }
    return (PyObject *)result;
}

PyObject *py_argsort(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyArrayObject *x, *result;
    int axis, descending;
    Lanes lanes;
    if (!PyArg_ParseTuple(args, "O!ip", &PyArray_Type, &x, &axis, &descending) ||
        lanes_check(&lanes, x, axis) < 0 || !(result = lanes_result(&lanes, x, lanes.length, NPY_INT64)))
        return NULL;
    if (!PyArray_SIZE(x) || lanes.length == 1) {
        memset(PyArray_DATA(result), 0, (size_t)PyArray_NBYTES(result));
        return (PyObject *)result;
    }
    lanes_start(&lanes, x, result, NULL);
    npy_intp n = lanes.length, step = lanes.steps[1] / (npy_intp)sizeof(uint64_t);
    /* An array, since a large one then comes from the tensors' cache of blocks. */
    PyArrayObject *scratch = (PyArrayObject *)PyArray_SimpleNew(1, &(npy_intp){step == 1 ? n : 2 * n}, NPY_UINT64);
    if (scratch && lanes_reserve_tile(&lanes) == 0) {
        uint64_t *keys = PyArray_DATA(scratch);
        PyThreadState *state = release_gil_for(PyArray_SIZE(x));
        for (npy_intp lane = 0; lane < lanes.walk.size; lane++, lanes_advance(&lanes)) {
            uint64_t *order = (uint64_t *)lane_of(&lanes, 1);
            read_keys(lanes.dtype, lanes_read(&lanes), n, descending, keys);
            order_keys(keys, n, step == 1 ? order : keys + n);
            for (npy_intp i = 0; step != 1 && i < n; i++)
                order[i * step] = keys[n + i];
        }
        restore_gil(state);
    }
    else
        Py_CLEAR(result);
    Py_XDECREF(scratch);
    PyMem_Free(lanes.tile);
    return (PyObject *)result;
}
