/* Folding rows of one matrix into rows of another, which NumPy does an element at a time.

   Entry i takes row picks[i] of the source to row places[i] of the target; a negative place leaves
   it out. The entries are first grouped by place, so that each row of the target is finished at once. */
#include "tensor/blocks.h"
#include "tensor/tensor.h"

enum { ROWS_AHEAD = 8, CACHE_LINE = 64, PREFETCHED_BYTES = 512, MOST_COLUMNS = 32 };

typedef struct {
    npy_intp pick;
    double weight;
} Entry;

typedef struct {
    char *target;
    const char *source;
    npy_intp rows, width;
    npy_intp *ends; /* of each row's entries */
    Entry *entries; /* with ROWS_AHEAD more, which are only prefetched */
    void *scratch;  /* a row of doubles */
} Groups;

static inline void prefetch(const void *row, size_t bytes)
{
    for (size_t at = 0; at < bytes && at < PREFETCHED_BYTES; at += CACHE_LINE)
        __builtin_prefetch((const char *)row + at);
}

#define UNROLLED _Pragma("GCC unroll 32")

/* The totals of a few columns stay in registers while all the entries are added. Nothing here may
   fuse a product with a sum, or the bits would depend on the processor. */
#define DEFINE_SUM(name, T, attributes)                                                            \
    attributes static inline __attribute__((always_inline)) void name##_of_columns(                \
        const Groups *g, T *target, const Entry *entry, const Entry *end, npy_intp start, int count) \
    {                                                                                              \
        double totals[MOST_COLUMNS];                                                               \
        UNROLLED for (int j = 0; j < count; j++)                                                   \
            totals[j] = target[start + j];                                                         \
        for (; entry < end; entry++) {                                                             \
            const T *row = (const T *)g->source + entry->pick * g->width + start;                  \
            UNROLLED for (int j = 0; j < count; j++)                                               \
                totals[j] += entry->weight * row[j];                                               \
        }                                                                                          \
        UNROLLED for (int j = 0; j < count; j++)                                                   \
            target[start + j] = (T)totals[j];                                                      \
    }                                                                                              \
                                                                                                   \
    attributes static void name(const Groups *g, npy_intp place, npy_intp first)                   \
    {                                                                                              \
        T *target = (T *)g->target + place * g->width;                                             \
        const Entry *entry = g->entries + first, *end = g->entries + g->ends[place];               \
        npy_intp start = 0;                                                                        \
        for (const Entry *ahead = entry + ROWS_AHEAD; ahead < end + ROWS_AHEAD; ahead++)           \
            prefetch((const T *)g->source + ahead->pick * g->width, (size_t)g->width * sizeof(T)); \
        for (; g->width - start >= MOST_COLUMNS; start += MOST_COLUMNS)                            \
            name##_of_columns(g, target, entry, end, start, MOST_COLUMNS);                         \
        for (; g->width - start >= 4; start += 4)                                                  \
            name##_of_columns(g, target, entry, end, start, 4);                                    \
        if (g->width - start == 3)                                                                 \
            name##_of_columns(g, target, entry, end, start, 3);                                    \
        else if (g->width - start == 2)                                                            \
            name##_of_columns(g, target, entry, end, start, 2);                                    \
        else if (g->width - start == 1)                                                            \
            name##_of_columns(g, target, entry, end, start, 1);                                    \
    }

DEFINE_SUM(sum_float, float, )
DEFINE_SUM(sum_double, double, )
#ifdef __x86_64__
DEFINE_SUM(sum_float_avx2, float, __attribute__((target("avx2"))))
DEFINE_SUM(sum_double_avx2, double, __attribute__((target("avx2"))))
#endif

#define DEFINE_LEAD(T)                                                                             \
    static inline const T *row_of_##T(const Groups *g, npy_intp entry)                             \
    {                                                                                              \
        const T *source = (const T *)g->source;                                                    \
        prefetch(source + g->entries[entry + ROWS_AHEAD].pick * g->width,                          \
                 (size_t)g->width * sizeof(T));                                                    \
        return source + g->entries[entry].pick * g->width;                                         \
    }                                                                                              \
                                                                                                   \
    static void lead_##T(const Groups *g, npy_intp place, npy_intp entry)                          \
    {                                                                                              \
        npy_intp width = g->width;                                                                 \
        int64_t *restrict leaders = (int64_t *)g->target + place * width;                          \
        T *restrict best = g->scratch;                                                             \
        for (npy_intp j = 0; j < width; j++) {                                                     \
            best[j] = -(T)INFINITY;                                                                \
            leaders[j] = g->entries[entry].pick;                                                   \
        }                                                                                          \
        for (; entry < g->ends[place]; entry++) {                                                  \
            const T *restrict row = row_of_##T(g, entry);                                          \
            int64_t pick = g->entries[entry].pick;                                                 \
            for (npy_intp j = 0; j < width; j++) {                                                 \
                int wins = !(row[j] <= best[j]) & (best[j] == best[j]);                            \
                leaders[j] ^= (leaders[j] ^ pick) & -(int64_t)wins;                                \
                best[j] = wins ? row[j] : best[j];                                                 \
            }                                                                                      \
        }                                                                                          \
    }

DEFINE_LEAD(float)
DEFINE_LEAD(double)

typedef void Fold(const Groups *, npy_intp place, npy_intp entry);

static Fold *fold_named(const char *name, bool is_single)
{
    if (strcmp(name, "sum") != 0)
        return strcmp(name, "lead") != 0 ? NULL : is_single ? lead_float : lead_double;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return is_single ? sum_float_avx2 : sum_double_avx2;
#endif
    return is_single ? sum_float : sum_double;
}

static bool is_plain(PyObject *object, int ndim, int type)
{
    PyArrayObject *array = (PyArrayObject *)object;
    return PyArray_Check(object) && PyArray_NDIM(array) == ndim && PyArray_ISCARRAY_RO(array) &&
           PyArray_EquivTypenums(PyArray_TYPE(array), type);
}

static npy_intp length_of(PyObject *array, int axis) { return PyArray_DIM((PyArrayObject *)array, axis); }

static void *memory_of(PyObject *array) { return PyArray_DATA((PyArrayObject *)array); }

static int refuse_row(int64_t index, npy_intp rows)
{
    return discard(PyErr_Format(PyExc_IndexError, "index %lld is out of bounds for %zd rows", (long long)index, rows));
}

/* A stable counting sort. It trusts no index that it reads twice, as another thread may write it. */
static int group(Groups *g, const int64_t *places, const int64_t *picks, const double *weights,
                 npy_intp count, npy_intp source_rows)
{
    for (npy_intp i = 0, end; i < count; i = end) { /* a bag is a run of one place */
        int64_t place = places[i];
        for (end = i + 1; end < count && places[end] == place;)
            end++;
        if (place >= 0 && place < g->rows)
            g->ends[place + 1] += end - i;
    }
    for (npy_intp row = 0; row < g->rows; row++)
        g->ends[row + 1] += g->ends[row];
    for (npy_intp i = 0; i < count;) {
        int64_t place = places[i];
        if (place >= g->rows)
            return refuse_row(place, g->rows);
        npy_intp next = place < 0 ? 0 : g->ends[place];
        do {
            int64_t pick = picks[i];
            if (place < 0)
                continue;
            if (pick < 0 || pick >= source_rows || next >= count)
                return refuse_row(pick, source_rows);
            g->entries[next++] = (Entry){pick, weights ? weights[i] : 1};
        } while (++i < count && places[i] == place);
        if (place >= 0)
            g->ends[place] = next;
    }
    return 0;
}

PyObject *py_fold_rows(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *how;
    PyObject *target, *places, *source, *picks, *weights = Py_None;
    if (!PyArg_ParseTuple(args, "sOOOO|O", &how, &target, &places, &source, &picks, &weights))
        return NULL;
    bool is_single = is_plain(source, 2, NPY_FLOAT32);
    int type = is_single ? NPY_FLOAT32 : NPY_FLOAT64;
    Fold *fold = fold_named(how, is_single);
    if (!fold)
        return PyErr_Format(PyExc_ValueError, "no fold is named %s", how);
    if (!is_plain(source, 2, type) || !is_plain(target, 2, strcmp(how, "lead") ? type : NPY_INT64) ||
        !PyArray_ISWRITEABLE((PyArrayObject *)target) || length_of(source, 1) != length_of(target, 1) ||
        !is_plain(places, 1, NPY_INT64) || !is_plain(picks, 1, NPY_INT64) ||
        length_of(places, 0) != length_of(picks, 0) ||
        (weights != Py_None &&
         !(is_plain(weights, 1, NPY_FLOAT64) && length_of(weights, 0) == length_of(picks, 0))))
        return PyErr_Format(PyExc_TypeError, "needs contiguous arrays that fit each other");
    npy_intp count = length_of(picks, 0), rows = length_of(target, 0), width = length_of(target, 1);
    size_t entry_bytes = ((size_t)count + ROWS_AHEAD) * sizeof(Entry);
    Groups g = {memory_of(target), memory_of(source), rows, width,
                PyMem_Calloc((size_t)rows + 1, sizeof(npy_intp)), block_acquire(entry_bytes, true),
                PyMem_Calloc((size_t)width + 1, sizeof(double))};
    int status = !g.ends || !g.entries || !g.scratch
                     ? discard(PyErr_NoMemory())
                     : group(&g, memory_of(places), memory_of(picks),
                             weights == Py_None ? NULL : memory_of(weights), count, length_of(source, 0));
    if (status == 0) {
        Py_BEGIN_ALLOW_THREADS
        for (npy_intp place = 0, first = 0; place < rows; first = g.ends[place++])
            if (first < g.ends[place])
                fold(&g, place, first);
        Py_END_ALLOW_THREADS
    }
    PyMem_Free(g.ends);
    if (g.entries)
        block_release(g.entries, entry_bytes);
    PyMem_Free(g.scratch);
    return status == 0 ? Py_NewRef(Py_None) : NULL;
}
