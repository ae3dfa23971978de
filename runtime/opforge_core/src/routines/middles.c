/* The two middle values of each row, by a quickselect that takes no branch on an element.
   Each round drops all that equal its pivot, so ties make it quicker, where they slow NumPy's. */
#include <math.h>

#include "routines/lanes.h"
#include "routines/routines.h"

enum { FEW = 8, BLOCK = 256, LEAST_FOR_NINE = 128 };

/* Pivots come from places at random, so that no ordinary pattern makes the time quadratic. */
static inline npy_intp any_below(uint64_t *state, npy_intp n)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    uint64_t high = *state >> 32;
    return (npy_intp)(n >> 32 ? (*state >> 1) % (uint64_t)n : high * (uint64_t)n >> 32);
}

/* `Count` is as wide as T, so that counting is vectorised. */
#define DEFINE_MIDDLES(T, Count)                                                                   \
    static inline T middle_of_##T(T a, T b, T c)                                                   \
    {                                                                                              \
        T low = a < b ? a : b, high = a > b ? a : b;                                               \
        high = high < c ? high : c;                                                                \
        return low > high ? low : high;                                                            \
    }                                                                                              \
                                                                                                   \
    static inline T sample_##T(const T *row, npy_intp n, uint64_t *state)                          \
    {                                                                                              \
        T a = row[any_below(state, n)], b = row[any_below(state, n)];                              \
        return middle_of_##T(a, b, row[any_below(state, n)]);                                      \
    }                                                                                              \
                                                                                                   \
    /* False if there is a NaN. */                                                                 \
    static bool copy_numbers_##T(const T *restrict row, npy_intp n, T *restrict copy)              \
    {                                                                                              \
        for (npy_intp start = 0; start < n; start += BLOCK) {                                      \
            Count nans = 0;                                                                        \
            for (npy_intp i = start; i < Py_MIN(n, start + BLOCK); i++) {                          \
                T value = copy[i] = row[i];                                                        \
                nans += value != value;                                                            \
            }                                                                                      \
            if (nans)                                                                              \
                return false;                                                                      \
        }                                                                                          \
        return true;                                                                               \
    }                                                                                              \
                                                                                                   \
    /* The elements of this rank and the next, which is `beyond` if there is no other. */          \
    static void select_among_few_##T(const T *row, npy_intp n, npy_intp rank, T beyond, T *pair)   \
    {                                                                                              \
        T sorted[FEW + 1];                                                                         \
        for (npy_intp i = 0; i < n; i++) {                                                         \
            T carried = row[i];                                                                    \
            for (npy_intp j = 0; j < i; j++) {                                                     \
                T held = sorted[j];                                                                \
                sorted[j] = held < carried ? held : carried;                                       \
                carried = held > carried ? held : carried;                                         \
            }                                                                                      \
            sorted[i] = carried;                                                                   \
        }                                                                                          \
        sorted[n] = beyond;                                                                        \
        pair[0] = sorted[rank];                                                                    \
        pair[1] = sorted[rank + 1];                                                                \
    }                                                                                              \
                                                                                                   \
    static void select_##T(T *row, npy_intp n, npy_intp rank, T *pair)                             \
    {                                                                                              \
        T beyond = INFINITY; /* the least that was dropped for being too large */                  \
        for (uint64_t state = 1; n > FEW;) {                                                       \
            T pivot = sample_##T(row, n, &state);                                                  \
            if (n >= LEAST_FOR_NINE) {                                                             \
                T second = sample_##T(row, n, &state);                                             \
                pivot = middle_of_##T(pivot, second, sample_##T(row, n, &state));                  \
            }                                                                                      \
            npy_intp below = 0, up_to = 0, kept = 0;                                               \
            for (npy_intp start = 0; start < n; start += BLOCK) {                                  \
                Count less = 0, no_more = 0;                                                       \
                for (npy_intp i = start; i < Py_MIN(n, start + BLOCK); i++) {                      \
                    less += row[i] < pivot;                                                        \
                    no_more += row[i] <= pivot;                                                    \
                }                                                                                  \
                below += less;                                                                     \
                up_to += no_more;                                                                  \
            }                                                                                      \
            if (rank < below) {                                                                    \
                KEEP(T, value < pivot)                                                             \
                beyond = pivot;                                                                    \
            }                                                                                      \
            else if (rank >= up_to) {                                                              \
                KEEP(T, value > pivot)                                                             \
                rank -= up_to;                                                                     \
            }                                                                                      \
            else {                                                                                 \
                if (rank + 1 < up_to)                                                              \
                    beyond = pivot;                                                                \
                else                                                                               \
                    KEEP(T, value > pivot)                                                         \
                for (npy_intp i = 0; i < kept; i++)                                                \
                    beyond = row[i] < beyond ? row[i] : beyond;                                    \
                pair[0] = pivot;                                                                   \
                pair[1] = beyond;                                                                  \
                return;                                                                            \
            }                                                                                      \
            n = kept;                                                                              \
        }                                                                                          \
        select_among_few_##T(row, n, rank, beyond, pair);                                          \
    }                                                                                              \
                                                                                                   \
    static void middles_##T(Lanes *lanes, T *scratch)                                              \
    {                                                                                              \
        npy_intp n = lanes->length;                                                                \
        for (npy_intp i = 0; i < lanes->walk.size; i++, lanes_advance(lanes)) {                    \
            T pair[2] = {NAN, NAN};                                                                \
            if (n && copy_numbers_##T(lanes_read(lanes), n, scratch))                              \
                select_##T(scratch, n, (n - 1) / 2, pair);                                         \
            *(T *)lane_of(lanes, 1) = pair[0];                                                     \
            *(T *)lane_of(lanes, 2) = pair[n % 2 == 0];                                            \
        }                                                                                          \
    }

#define KEEP(T, condition)              \
    for (npy_intp i = 0; i < n; i++) {  \
        T value = row[kept] = row[i];   \
        kept += condition;              \
    }

DEFINE_MIDDLES(float, int32_t)
DEFINE_MIDDLES(double, int64_t)

PyObject *py_middles(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyArrayObject *x;
    Lanes lanes;
    if (!PyArg_ParseTuple(args, "O!", &PyArray_Type, &x) || lanes_check(&lanes, x, -1) < 0)
        return NULL;
    if (lanes.dtype != DT_F32 && lanes.dtype != DT_F64)
        return PyErr_Format(PyExc_TypeError, "needs float32 or float64, not %R", PyArray_DESCR(x));
    int type = PyArray_TYPE(x);
    PyArrayObject *low = lanes_result(&lanes, x, -1, type);
    PyArrayObject *high = low ? lanes_result(&lanes, x, -1, type) : NULL;
    npy_intp room = Py_MIN(lanes.length, PyArray_SIZE(x));
    PyArrayObject *scratch = high ? (PyArrayObject *)PyArray_SimpleNew(1, &room, type) : NULL;
    PyObject *results = NULL;
    if (scratch)
        lanes_start(&lanes, x, low, high);
    if (scratch && lanes_reserve_tile(&lanes) == 0) {
        PyThreadState *state = release_gil_for(PyArray_SIZE(x));
        if (lanes.dtype == DT_F32)
            middles_float(&lanes, PyArray_DATA(scratch));
        else
            middles_double(&lanes, PyArray_DATA(scratch));
        restore_gil(state);
        results = PyTuple_Pack(2, low, high);
    }
    Py_XDECREF(low);
    Py_XDECREF(high);
    Py_XDECREF(scratch);
    PyMem_Free(lanes.tile);
    return results;
}
