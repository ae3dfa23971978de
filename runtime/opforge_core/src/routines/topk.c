/* The k largest or smallest elements of each lane: those with the least keys, and then the first. */
#include "routines/keys.h"
#include "routines/lanes.h"
#include "routines/routines.h"

enum { BLOCK = 256, MOST_INSERTED = 8, LEAST_POOL = 128 };

/* The elements that may yet be chosen. Those with equal keys are in the lane's order. */
typedef struct {
    npy_intp k, count, limit; /* past `limit`, all but the best k are dropped */
    uint64_t *keys, *places, *order, *spare;
} Pool;

static void keep_best(Pool *pool)
{
    order_keys(pool->keys, pool->count, pool->order);
    pool->count = pool->k;
    for (npy_intp i = 0; i < pool->k; i++) {
        pool->spare[i] = pool->keys[pool->order[i]];
        pool->order[i] = pool->places[pool->order[i]];
    }
    for (npy_intp i = 0; i < pool->k; i++) {
        pool->keys[i] = pool->spare[i];
        pool->places[i] = pool->order[i];
    }
}

/* For a small k: the pool is always in order, and has at most k. */
static void insert_block(Pool *pool, const uint64_t *block, npy_intp start, npy_intp n)
{
    uint64_t *restrict keys = pool->keys, *restrict places = pool->places;
    npy_intp k = pool->k, count = pool->count;
    for (npy_intp i = 0; i < n; i++) {
        if (count == k) {
            for (uint64_t worst = keys[k - 1]; i < n && block[i] >= worst;)
                i++;
            if (i == n)
                break;
        }
        npy_intp at = count < k ? count++ : k - 1;
        for (; at > 0 && block[i] < keys[at - 1]; at--) {
            keys[at] = keys[at - 1];
            places[at] = places[at - 1];
        }
        keys[at] = block[i];
        places[at] = (uint64_t)(start + i);
    }
    pool->count = count;
}

static void append_block(Pool *pool, const uint64_t *block, npy_intp start, npy_intp n, uint64_t bound)
{
    uint64_t *restrict keys = pool->keys, *restrict places = pool->places;
    npy_intp count = pool->count;
    for (npy_intp i = 0; i < n; i++) {
        keys[count] = block[i];
        places[count] = (uint64_t)(start + i);
        count += block[i] <= bound;
    }
    pool->count = count;
}

/* Leaves the chosen places in the pool, the best first. */
static void choose(Pool *pool, DType dtype, const char *lane, npy_intp length, bool largest)
{
    bool inserts = pool->k <= MOST_INSERTED && length > FEW_KEYS;
    uint64_t block[BLOCK], bound = UINT64_MAX;
    pool->count = 0;
    for (npy_intp start = 0; start < length; start += BLOCK) {
        npy_intp n = Py_MIN(BLOCK, length - start);
        read_keys(dtype, lane + start * dtype_itemsize[dtype], n, largest, block);
        if (inserts) {
            insert_block(pool, block, start, n);
            continue;
        }
        append_block(pool, block, start, n, bound);
        if (pool->count >= pool->limit || start + n == length) {
            keep_best(pool);
            if (!pool->keys[pool->k - 1]) /* nothing can beat it */
                return;
            bound = pool->keys[pool->k - 1] - 1;
        }
    }
}

static int choose_in_lanes(Lanes *lanes, npy_intp k, bool largest, bool sorted)
{
    Pool pool = {.k = k, .limit = Py_MAX(2 * k, LEAST_POOL)};
    size_t room = (size_t)Py_MIN(pool.limit + BLOCK, lanes->length);
    if (lanes_reserve_tile(lanes) < 0)
        return -1;
    if (!(pool.keys = PyMem_New(uint64_t, 3 * room + (size_t)k)))
        return discard(PyErr_NoMemory());
    pool.places = pool.keys + room;
    pool.order = pool.places + room;
    pool.spare = pool.order + room;
    PyThreadState *state = release_gil_for(lanes->walk.size * lanes->length);
    for (npy_intp i = 0; i < lanes->walk.size; i++, lanes_advance(lanes)) {
        const char *lane = lanes_read(lanes);
        choose(&pool, lanes->dtype, lane, lanes->length, largest);
        if (!sorted)
            sort_words(pool.places, k);
        lanes_write_chosen(lanes, lane, pool.places, k);
        for (npy_intp j = 0; j < k; j++)
            *(uint64_t *)(lane_of(lanes, 2) + j * lanes->steps[2]) = pool.places[j];
    }
    restore_gil(state);
    PyMem_Free(pool.keys);
    return 0;
}

PyObject *py_topk(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyArrayObject *x;
    Py_ssize_t k;
    int axis, largest, sorted;
    Lanes lanes;
    if (!PyArg_ParseTuple(args, "O!nipp", &PyArray_Type, &x, &k, &axis, &largest, &sorted) ||
        lanes_check(&lanes, x, axis) < 0)
        return NULL;
    if (k < 0 || k > lanes.length)
        return PyErr_Format(PyExc_ValueError, "k must be from 0 to %zd, but is %zd", lanes.length, k);
    PyArrayObject *values = lanes_result(&lanes, x, k, PyArray_TYPE(x));
    PyArrayObject *indices = values ? lanes_result(&lanes, x, k, NPY_INT64) : NULL;
    PyObject *results = NULL;
    if (indices) {
        lanes_start(&lanes, x, values, indices);
        if (!PyArray_SIZE(values) || choose_in_lanes(&lanes, k, largest, sorted) == 0)
            results = PyTuple_Pack(2, values, indices);
    }
    Py_XDECREF(values);
    Py_XDECREF(indices);
    PyMem_Free(lanes.tile);
    return results;
}
