/* Combining values into the elements that they are scattered to, in C order.

   A loop keeps its totals in one dtype. A table of a narrower one is converted for it: a block at a
   time; or, where little of it is touched or its rows are long, a row at a time, once the values
   are sorted by the row that they go to. */
#include "indexing/selection.h"
#include "tensor/blocks.h"

enum {
    BLOCK_BYTES = 8 << 10,    /* of the table */
    CACHED_BYTES = 128 << 10, /* likewise: a longer block isn't worth converting for long rows */
    LONG_ROW = 16,
    SPARSE = 16, /* elements of the table for each value, from which sorting costs less */
    DIGIT_BITS = 8,
};

typedef struct {
    float real, imag;
} Complex64;

typedef struct {
    double real, imag;
} Complex128;

#define DEFINE_LOOP(name, Total, Term, ...)                                                        \
    static inline void name##_one(char *restrict to, const char *restrict from)                    \
    {                                                                                              \
        typedef Total UnalignedTotal __attribute__((aligned(1)));                                  \
        typedef Term UnalignedTerm __attribute__((aligned(1)));                                    \
        Total total = *(UnalignedTotal *)to;                                                       \
        Term term = *(const UnalignedTerm *)from;                                                  \
        *(UnalignedTotal *)to = __VA_ARGS__;                                                       \
    }                                                                                              \
    static bool name(const Origin *origin, const Axis *axes, int64_t *refused)                     \
    {                                                                                              \
        if (!has_rows(axes, sizeof(Total), sizeof(Term))) {                                        \
            FOR_EACH_SELECTED(name##_one(table + offset, value));                                  \
        }                                                                                          \
        size_t width = (size_t)axes->length;                                                       \
        axes = (Axis[]){axes[1], {.length = 1}};                                                   \
        FOR_EACH_SELECTED(for (size_t i = 0; i < width; i++)                                       \
                              name##_one(table + offset + i * sizeof(Total), value + i * sizeof(Term))); \
    }

/* Whether one index serves a contiguous row, which can then be vectorised. */
static inline bool has_rows(const Axis *axes, Py_ssize_t total_size, Py_ssize_t term_size)
{
    return axes->length >= 8 && !axes->strides[INDEX] && axes->strides[TABLE] == total_size &&
           axes->strides[VALUES] == term_size;
}

/* The order of random values can't be predicted, so that choice must compile to one instruction.
   It keeps a total that is NaN. A term that is NaN is doubled, so that the two choices stay apart. */
#define DEFINE_EXTREMES(name, T, is_nan)                                                           \
    DEFINE_LOOP(amax_##name, T, T, __builtin_expect(is_nan, 0) ? term + term : term > total ? term : total) \
    DEFINE_LOOP(amin_##name, T, T, __builtin_expect(is_nan, 0) ? term + term : term < total ? term : total)

/* Signed sums and products wrap as unsigned ones do. */
#define DEFINE_INTEGERS(bits)                                                                      \
    DEFINE_LOOP(sum_##bits, uint##bits##_t, uint##bits##_t, total + term)                          \
    DEFINE_LOOP(prod_##bits, uint##bits##_t, uint##bits##_t, 1u * total * term)                    \
    DEFINE_EXTREMES(i##bits, int##bits##_t, false)                                                 \
    DEFINE_EXTREMES(u##bits, uint##bits##_t, false)

#define DEFINE_FLOATS(T, Complex)                                                                  \
    DEFINE_LOOP(sum_##T, double, T, total + term)                                                  \
    DEFINE_LOOP(prod_##T, double, T, total * term)                                                 \
    DEFINE_EXTREMES(T, T, (term != term))                                                          \
    DEFINE_LOOP(sum_##Complex, Complex128, Complex,                                                \
                (Complex128){total.real + term.real, total.imag + term.imag})                      \
    DEFINE_LOOP(prod_##Complex, Complex128, Complex,                                               \
                (Complex128){total.real * term.real - total.imag * term.imag,                      \
                             total.real * term.imag + total.imag * term.real})

DEFINE_LOOP(either, uint8_t, uint8_t, (total != 0) | (term != 0))
DEFINE_LOOP(both, uint8_t, uint8_t, (total != 0) & (term != 0))
DEFINE_INTEGERS(8)
DEFINE_INTEGERS(16)
DEFINE_INTEGERS(32)
DEFINE_INTEGERS(64)
DEFINE_FLOATS(float, Complex64)
DEFINE_FLOATS(double, Complex128)

#define INTEGER_LOOPS(bits)                                                                        \
    [DT_I##bits] = {sum_##bits, prod_##bits, amax_i##bits, amin_i##bits},                          \
    [DT_U##bits] = {sum_##bits, prod_##bits, amax_u##bits, amin_u##bits}

/* By the values' dtype. */
static PlaneLoop *const LOOPS[DT_COUNT][COMBINE_COUNT] = {
    [DT_BOOL] = {either, both, either, both},
    INTEGER_LOOPS(8),
    INTEGER_LOOPS(16),
    INTEGER_LOOPS(32),
    INTEGER_LOOPS(64),
    [DT_F32] = {sum_float, prod_float, amax_float, amin_float},
    [DT_F64] = {sum_double, prod_double, amax_double, amin_double},
    [DT_C64] = {sum_Complex64, prod_Complex64},
    [DT_C128] = {sum_Complex128, prod_Complex128},
};

/* A selection whose table is narrower than the totals. */
typedef struct {
    Selection *selection;
    PlaneLoop *loop;
    Cast widen, narrow;
    Py_ssize_t size, total_size;
    char *scratch;
} Job;

/* The bytes of the table that the first `ndim` axes can reach, from `low` on. */
static Py_ssize_t reach(const Selection *selection, int ndim, Py_ssize_t *low)
{
    Py_ssize_t indexed = (selection->origin.length - 1) * selection->origin.step, span = Py_ABS(indexed);
    *low = Py_MIN(0, indexed);
    for (const Axis *axis = selection->axes; axis < selection->axes + ndim; axis++) {
        *low += Py_MIN(0, (axis->length - 1) * axis->strides[TABLE]);
        span += Py_ABS((axis->length - 1) * axis->strides[TABLE]);
    }
    return span + selection->origin.itemsize;
}

/* How many positions of the outermost axis make a block. All, unless each has its own part of the table. */
static Py_ssize_t block_length(const Selection *selection, int outermost)
{
    const Axis *axis = &selection->axes[outermost];
    Py_ssize_t low, stride = axis->strides[TABLE];
    return stride < reach(selection, outermost, &low) ? axis->length
                                                      : Py_MIN(axis->length, 1 + BLOCK_BYTES / stride);
}

static bool combine_blocks(const Job *job, int outermost, Py_ssize_t positions)
{
    Selection *selection = job->selection;
    Axis axes[MAX_DIMS + 2], *outer = &selection->axes[outermost];
    Py_ssize_t ratio = job->total_size / job->size, length = outer->length;
    for (int i = 0; i < selection->ndim; i++) {
        axes[i] = selection->axes[i];
        axes[i].strides[TABLE] *= ratio;
    }
    for (Py_ssize_t start = 0; start < length; start += positions) {
        outer->length = axes[outermost].length = Py_MIN(positions, length - start);
        Py_ssize_t low, count = reach(selection, selection->ndim, &low) / job->size;
        Origin origin = selection->origin;
        for (int stream = 0; stream < STREAMS; stream++)
            origin.data[stream] += start * outer->strides[stream];
        char *block = origin.data[TABLE] + low;
        origin.data[TABLE] = job->scratch - low * ratio;
        origin.step *= ratio;
        job->widen(count, block, job->size, job->scratch, job->total_size);
        if (!run_planes(job->loop, origin, axes, selection->ndim, &selection->refused))
            return false;
        job->narrow(count, job->scratch, job->total_size, block, job->size);
    }
    return true;
}

typedef struct {
    char *row, *values;
} Entry;

/* What list_entries gets in place of `refused`, which is its first member. */
typedef struct {
    int64_t refused;
    Entry *next;
} Listing;

static bool list_entries(const Origin *origin, const Axis *axes, int64_t *refused)
{
    Listing *listing = (Listing *)refused;
    FOR_EACH_SELECTED(*listing->next++ = (Entry){table + offset, value});
}

/* A stable radix sort by address, on only the bits that differ. Gives the array that has the result. */
static Entry *sort_entries(Entry *entries, Entry *spare, Py_ssize_t count, const char *lowest)
{
#define DIGIT(entry) ((size_t)((entry).row - lowest) >> shift & ((1 << DIGIT_BITS) - 1))
    size_t bits = 0;
    for (Py_ssize_t i = 0; i < count; i++)
        bits |= (size_t)(entries[i].row - lowest) ^ (size_t)(entries->row - lowest);
    while (bits) {
        int shift = __builtin_ctzll(bits);
        Py_ssize_t starts[(1 << DIGIT_BITS) + 1] = {0};
        for (Py_ssize_t i = 0; i < count; i++)
            starts[DIGIT(entries[i]) + 1]++;
        for (int digit = 1; digit < 1 << DIGIT_BITS; digit++)
            starts[digit] += starts[digit - 1];
        for (Py_ssize_t i = 0; i < count; i++)
            spare[starts[DIGIT(entries[i])]++] = entries[i];
        Entry *sorted = spare;
        spare = entries;
        entries = sorted;
        bits &= ~((((size_t)1 << DIGIT_BITS) - 1) << shift);
    }
    return entries;
}

/* `row` is the innermost axis, which has been given length 1; or else one element. */
static bool combine_sorted(const Job *job, Axis row, Py_ssize_t count, const char *lowest)
{
    Selection *selection = job->selection;
    Entry *entries = (Entry *)job->scratch;
    Listing listing = {0, entries};
    bool is_listed = run_planes(list_entries, selection->origin, selection->axes, selection->ndim, &listing.refused);
    selection->refused = listing.refused;
    if (!is_listed)
        return false;
    char *totals = (char *)(entries + 2 * count);
    entries = sort_entries(entries, entries + count, count, lowest);
    int64_t zero = 0;
    const Axis axes[] = {{row.length, {job->total_size, 0, row.strides[VALUES]}}, {.length = 1}};
    for (Py_ssize_t i = 0; i < count;) {
        char *target = entries[i].row;
        job->widen(row.length, target, row.strides[TABLE], totals, job->total_size);
        for (; i < count && entries[i].row == target; i++)
            job->loop(&(Origin){.data = {totals, (char *)&zero, entries[i].values}, .length = 1}, axes, &zero);
        job->narrow(row.length, totals, job->total_size, target, row.strides[TABLE]);
    }
    return true;
}

/* The table is dense, so the elements between those selected are its own, and may be converted too. */
static int combine_converted(Job *job, Py_ssize_t count)
{
    Selection *selection = job->selection;
    Axis *axes = selection->axes, row = {1, {job->size}};
    int outermost = selection->ndim - 1 - (axes[selection->ndim - 1].length == 1);
    Py_ssize_t low, span = reach(selection, selection->ndim, &low), positions = block_length(selection, outermost);
    Py_ssize_t block = span - (axes[outermost].length - positions) * axes[outermost].strides[TABLE];
    /* With no indices, rows could overlap in part, as windows do. */
    bool is_by_rows = selection->indexed_axis >= 0 && !axes->strides[INDEX] && axes->strides[TABLE];
    bool sorts = span / job->size / SPARSE > count || (is_by_rows && axes->length >= LONG_ROW && block > CACHED_BYTES);
    if (sorts && is_by_rows) {
        row = *axes;
        axes->length = 1;
        count /= row.length;
    }
    size_t bytes = sorts ? 2 * (size_t)count * sizeof(Entry) + (size_t)(row.length * job->total_size)
                         : (size_t)(block / job->size * job->total_size);
    if (!(job->scratch = block_acquire(bytes, false)))
        return discard(PyErr_NoMemory());
    PyThreadState *thread = unlock_for(count * row.length);
    bool finished = sorts ? combine_sorted(job, row, count, selection->origin.data[TABLE] + low)
                          : combine_blocks(job, outermost, positions);
    int status = finish_loops(selection, thread, finished);
    block_release(job->scratch, bytes);
    return status;
}

int combine_values(Selection *selection, DType values, Combiner combiner)
{
    DType table = selection->dtype, total = values;
    if (is_inexact(values) && combiner <= COMBINE_PROD)
        total = is_complex(values) ? DT_C128 : DT_F64;
    PlaneLoop *loop = LOOPS[values][combiner];
    if (!loop || (table != total && working_dtype(table) != values))
        return discard(PyErr_Format(PyExc_TypeError, "cannot combine %s values into %s ones in this way",
                                    dtype_names[values], dtype_names[table]));
    Py_ssize_t count = simplify_axes(selection);
    if (!count)
        return 0;
    if (table != total && selection->origin.length) {
        Job job = {selection, loop, casts[table][total], casts[total][table],
                   dtype_itemsize[table], dtype_itemsize[total], NULL};
        return combine_converted(&job, count);
    }
    PyThreadState *thread = unlock_for(count);
    bool finished = run_planes(loop, selection->origin, selection->axes, selection->ndim, &selection->refused);
    return finish_loops(selection, thread, finished);
}
