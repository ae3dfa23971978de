#include "routines/keys.h"

enum { COUNTED_RANGE = 1 << 11 };

void read_keys(DType dtype, const void *elements, npy_intp n, bool descending, uint64_t *keys)
{
    uint64_t flip = descending ? UINT64_MAX : 0;
#define READ(dtype, T, key)                         \
    case dtype:                                     \
        for (npy_intp i = 0; i < n; i++) {          \
            T element = ((const T *)elements)[i];   \
            keys[i] = (uint64_t)(key) ^ flip;       \
        }                                           \
        break;
#define READ_INTEGERS(bits)                         \
    READ(DT_U##bits, uint##bits##_t, element)       \
    READ(DT_I##bits, uint##bits##_t, element ^ (uint##bits##_t)1 << (bits - 1))
#define READ_FLOATS(dtype, Bits, SIGN, INFINITE) READ(dtype, Bits, key_of_##dtype(element))
    switch (dtype) {
        READ(DT_BOOL, uint8_t, element != 0)
        READ_INTEGERS(8) READ_INTEGERS(16) READ_INTEGERS(32) READ_INTEGERS(64)
        EACH_FLOAT_FORMAT(READ_FLOATS)
    default:
        break;
    }
}

static int compare_words(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

void sort_words(uint64_t *words, npy_intp n)
{
    PyArray_SortFunc *sort = PyDataType_GetArrFuncs(dtype_descr[DT_U64])->sort[NPY_QUICKSORT];
    if (sort) /* NumPy doesn't promise to fill this table */
        sort(words, n, NULL);
    else
        qsort(words, (size_t)n, sizeof *words, compare_words);
}

/* Each key's rank is the number that go before it, which takes no branch to count. */
static void order_few(const uint64_t *keys, uint64_t *places, npy_intp n)
{
    uint64_t given[FEW_KEYS], own[FEW_KEYS];
    for (npy_intp i = 0; i < n; i++) {
        given[i] = places[i];
        own[i] = keys[given[i]];
    }
    for (npy_intp i = 0; i < n; i++) {
        npy_intp rank = 0;
        for (npy_intp j = 0; j < n; j++)
            rank += (own[j] < own[i]) | ((own[j] == own[i]) & (j < i));
        places[rank] = given[i];
    }
}

/* For places that are still 0 to n - 1. */
static void order_by_counting(const uint64_t *keys, uint64_t *places, npy_intp n, uint64_t least,
                              uint64_t range)
{
    npy_intp starts[COUNTED_RANGE + 1];
    memset(starts, 0, (range + 2) * sizeof *starts);
    for (npy_intp i = 0; i < n; i++)
        starts[keys[i] - least + 1]++;
    for (uint64_t key = 0; key < range; key++)
        starts[key + 1] += starts[key];
    for (npy_intp i = 0; i < n; i++)
        places[starts[keys[i] - least]++] = (uint64_t)i;
}

/* Reorders ascending places, of `width` bits, by their keys. A plain sort is many times quicker
   than a stable one, so each place rides below its key in one word. If the key must lose its low
   bits to make room, the places that then tie are ordered again among themselves. */
static void order_places(const uint64_t *keys, uint64_t *places, npy_intp n, int width)
{
    if (n <= FEW_KEYS) {
        order_few(keys, places, n);
        return;
    }
    uint64_t least = keys[places[0]], most = least, last = least;
    npy_intp falls = 0;
    for (npy_intp i = 1; i < n; i++) {
        uint64_t key = keys[places[i]];
        least = Py_MIN(least, key);
        most = Py_MAX(most, key);
        falls += key < last;
        last = key;
    }
    if (!falls)
        return;
    if (falls == n - 1) {
        for (npy_intp i = 0, j = n - 1; i < j; i++, j--) {
            uint64_t place = places[i];
            places[i] = places[j];
            places[j] = place;
        }
        return;
    }
    uint64_t range = most - least, mask = ((uint64_t)1 << width) - 1;
    if (places[n - 1] == (uint64_t)n - 1 && range < (uint64_t)Py_MIN(COUNTED_RANGE, 2 * n)) {
        order_by_counting(keys, places, n, least, range);
        return;
    }
    int dropped = Py_MAX(0, width - __builtin_clzll(range));
    for (npy_intp i = 0; i < n; i++)
        places[i] |= (keys[places[i]] - least) >> dropped << width;
    sort_words(places, n);
    for (npy_intp start = 0, end; dropped && start < n; start = end) {
        for (end = start + 1; end < n && (places[end] ^ places[start]) <= mask; end++)
            places[end] &= mask;
        places[start] &= mask;
        if (end - start > 1)
            order_places(keys, places + start, end - start, width);
    }
    for (npy_intp i = 0; !dropped && i < n; i++)
        places[i] &= mask;
}

void order_keys(const uint64_t *keys, npy_intp n, uint64_t *order)
{
    for (npy_intp i = 0; i < n; i++)
        order[i] = (uint64_t)i;
    if (n > 1)
        order_places(keys, order, n, 64 - __builtin_clzll((uint64_t)n - 1));
}
