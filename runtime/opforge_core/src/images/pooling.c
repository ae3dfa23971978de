/* Pooling: a walk over the windows, which hands alike ones to a loop together. */
#include "images/images.h"

enum {
    GROUP_VECTORS = 4, /* are in flight at once, since each step waits for the last */
    FEWEST_LANES = 4,  /* fill a vector */
    LONG_WINDOW = 32,
    MOST_ADDED = 64, /* one after another */
    HALVED_LANES = 128,
};

/* As axes_for_routines in _shapes/pooling.py gives it. With a size of 0, the windows share it out. */
typedef struct {
    npy_intp length, count, size, step, before, gap, margin;
} Axis;

/* Alike windows along an axis. Only their taps that aren't padding are listed. */
typedef struct {
    npy_intp number, first, taps, counted;
} Run;

/* Windows of one shape, each in a lane: the channels of one place, or a run of one channel. A window has
   `taps` places `gap` apart in each of its lines. Places count from `x`, which is at the place `first`. */
typedef struct {
    void *x, *out;
    int64_t *places;
    const npy_intp *lines;
    npy_intp line_count, taps, gap, inner, first;
    npy_intp lanes, step, out_step, place_step; /* the steps are from lane to lane */
    double divisor;
    bool is_vast; /* a place may not fit 32 bits */
} Span;

#define IS_NAN(value) ((value) != (value))
#define IS_FLOATING 1
#define STRIDED(x, step) ((Vector){x[0], x[step], x[2 * step], x[3 * step]})
#define EVERY_OTHER(low, high) ((Vector){low[0], low[2], high[1], high[3]})
#define ITEM float
#define MARK int32_t
#define NAMED(name) name##_f32
#include "images/pooling_loops.h"
#undef STRIDED
#undef EVERY_OTHER
#define STRIDED(x, step) ((Vector){x[0], x[step]})
#define EVERY_OTHER(low, high) ((Vector){low[0], high[1]})
#define ITEM double
#define MARK int64_t
#define NAMED(name) name##_f64
#include "images/pooling_loops.h"
#undef IS_NAN
#undef IS_FLOATING
#define IS_NAN(value) ((value) & 0)
#define IS_FLOATING 0
#define ITEM int64_t
#define MARK int64_t
#define NAMED(name) name##_i64
#include "images/pooling_loops.h"

typedef enum { PEAKS, MEANS, SPREAD } Task;

typedef struct {
    void (*loop)(const Span *);
    int rank;
    Axis axes[MAX_DIMS];
    char *x, *out;
    int64_t *places;
    npy_intp itemsize, inner, plane, rows, rows_per_item; /* a row is the windows along the last axis */
    double divisor;
    bool clears;
    Run *runs; /* along the last axis */
    npy_intp run_count, most_lines, *lines;
} Pooling;

static Run run_at(const Axis *axis, npy_intp index)
{
    if (!axis->size) {
        npy_intp first = (npy_intp)((__int128)index * axis->length / axis->count);
        npy_intp end = (npy_intp)(((__int128)(index + 1) * axis->length - 1) / axis->count) + 1;
        return (Run){1, first, end - first, end - first};
    }
    npy_intp start = index * axis->step - axis->before;
    npy_intp spare = axis->length - 1 - (axis->size - 1) * axis->gap - start;
    if (start >= 0 && spare >= 0)
        return (Run){Py_MIN(spare / axis->step + 1, axis->count - index), start, axis->size, axis->size};
    npy_intp early = start < 0 ? (-start - 1) / axis->gap + 1 : 0;
    npy_intp late = spare < 0 ? (-spare - 1) / axis->gap + 1 : 0;
    npy_intp counted = Py_MIN(start + axis->size, axis->length + axis->margin) - Py_MAX(start, -axis->margin);
    return (Run){1, start + early * axis->gap, axis->size - early - late, counted};
}

/* The places at which the lines of a row's windows start, in C order. Gives what a mean counts of them. */
static double find_lines(const Pooling *job, npy_intp row, npy_intp *lines, npy_intp *count)
{
    npy_intp pitch = job->axes[job->rank - 1].length;
    double counted = 1;
    *lines = 0;
    *count = 1;
    for (const Axis *axis = job->axes + job->rank - 1; axis > job->axes; pitch *= axis->length) {
        axis--;
        Run run = run_at(axis, row % axis->count);
        row /= axis->count;
        for (npy_intp tap = run.taps - 1; tap >= 0; tap--)
            for (npy_intp i = 0; i < *count; i++)
                lines[tap * *count + i] = lines[i] + (run.first + tap * axis->gap) * pitch;
        *count *= run.taps;
        counted *= (double)run.counted;
    }
    return counted;
}

static void pool_row(const Pooling *job, npy_intp row, npy_intp *lines)
{
    const Axis *last = &job->axes[job->rank - 1];
    npy_intp inner = job->inner, image = row / job->rows, done = row * last->count * inner;
    char *x = job->x + image * job->plane * inner * job->itemsize;
    Span span = {.lines = lines, .gap = last->gap, .inner = inner, .is_vast = job->plane > INT32_MAX};
    double counted = find_lines(job, row % job->rows, lines, &span.line_count);
    if (job->clears && row % job->rows == 0)
        memset(x, 0, (size_t)(job->plane * inner * job->itemsize));
    for (const Run *run = job->runs; run < job->runs + job->run_count; done += run++->number * inner) {
        bool is_along = inner < FEWEST_LANES && run->number >= FEWEST_LANES && run->taps <= MOST_ADDED;
        span.taps = run->taps;
        span.divisor = job->divisor ? job->divisor : counted * (double)run->counted;
        span.lanes = is_along ? run->number : inner;
        span.place_step = is_along ? last->step : 0;
        span.step = is_along ? last->step * inner : 1;
        span.out_step = is_along ? inner : 1;
        for (npy_intp i = 0; i < (is_along ? inner : run->number); i++) {
            npy_intp at = done + (is_along ? i : i * inner);
            span.first = run->first + (is_along ? 0 : i * last->step);
            span.x = x + (span.first * inner + (is_along ? i : 0)) * job->itemsize;
            span.out = job->out + at * job->itemsize;
            span.places = job->places ? job->places + at : NULL;
            job->loop(&span);
        }
    }
}

static void pool_items(const void *opaque, npy_intp start, npy_intp end, int thread)
{
    const Pooling *job = opaque;
    for (npy_intp row = start * job->rows_per_item; row < end * job->rows_per_item; row++)
        pool_row(job, row, job->lines + thread * job->most_lines);
}

/* Lists the last axis's runs, and checks every axis's. Gives the taps of the longest window, or -1. */
static double find_runs(Pooling *job)
{
    double taps = 1;
    job->rows = job->most_lines = job->plane = 1;
    for (const Axis *axis = job->axes; axis < job->axes + job->rank; axis++) {
        bool is_last = axis == job->axes + job->rank - 1;
        npy_intp most = 0;
        Run run;
        for (npy_intp index = 0; index < axis->count; index += run.number) {
            if ((run = run_at(axis, index)).taps < 1)
                return discard(PyErr_Format(PyExc_ValueError, "a window holds nothing but padding"));
            most = Py_MAX(most, run.taps);
            if (is_last)
                job->runs[job->run_count++] = run;
        }
        job->rows *= is_last ? 1 : axis->count;
        job->most_lines *= is_last ? 1 : most;
        job->plane *= axis->length;
        taps *= (double)most;
    }
    return taps;
}

static bool is_one_window(const Axis *axis)
{
    return axis->count == 1 && axis->size == axis->length && !axis->before && axis->gap == 1;
}

/* Global pooling sees a plane as one line. The means of short ones are then windows along the batch. */
static npy_intp merge_axes(Pooling *job, npy_intp images)
{
    Axis *last = &job->axes[job->rank - 1];
    for (; job->rank > 1 && is_one_window(last) && is_one_window(last - 1); job->rank--, last--)
        last[-1].size = last[-1].length *= last->length;
    if (job->rank > 1 || !is_one_window(last) || job->places || job->inner > 1 || last->length > MOST_ADDED)
        return images;
    *last = (Axis){images * last->length, images, last->length, last->length, 0, 1, 0};
    return 1;
}

static int run(Pooling *job, npy_intp images, npy_intp results)
{
    images = merge_axes(job, images);
    if (!(job->runs = PyMem_New(Run, job->axes[job->rank - 1].count)))
        return discard(PyErr_NoMemory());
    double work = find_runs(job) * (double)results;
    if (work > 0) {
        job->rows_per_item = job->clears ? job->rows : 1; /* windows may overlap */
        npy_intp items = images * job->rows / job->rows_per_item;
        int threads = threads_for_items(items, work);
        job->most_lines += threads > 1 ? 16 : 0; /* so that threads share no cache line */
        if ((job->lines = PyMem_New(npy_intp, threads * job->most_lines)))
            share_out(pool_items, job, items, work, threads);
        else
            work = discard(PyErr_NoMemory());
        PyMem_Free(job->lines);
    }
    PyMem_Free(job->runs);
    return work < 0 ? -1 : 0;
}

static int read_axes(PyObject *axes, Pooling *job)
{
    job->rank = (int)Py_MIN(PyTuple_GET_SIZE(axes), MAX_DIMS);
    for (int i = 0; i < job->rank; i++) {
        Lengths fields;
        Axis *axis = &job->axes[i];
        if (!lengths_converter(PyTuple_GET_ITEM(axes, i), &fields))
            return -1;
        if (fields.rank != sizeof *axis / sizeof(npy_intp))
            return discard(PyErr_Format(PyExc_TypeError, "an axis has the wrong number of fields"));
        memcpy(axis, fields.of, sizeof *axis);
        double reach = (double)axis->count * (double)axis->step + (double)axis->size * (double)axis->gap +
                       (double)axis->length + (double)axis->before + (double)axis->margin;
        if (!axis->length || !axis->count || !axis->step || !axis->gap || reach > (double)(NPY_MAX_INTP / 2))
            return discard(PyErr_Format(PyExc_ValueError, "the windows are out of range"));
    }
    return 0;
}

static PyObject *pool(Task task, PyObject *args)
{
    static void (*const loops[][3])(const Span *) = {
        {peaks_f32, means_f32, spread_f32}, {peaks_f64, means_f64, spread_f64}, {peaks_i64}};
    PyArrayObject *given, *made = NULL, *places = NULL;
    PyObject *axes;
    Image image;
    Pooling job;
    job.divisor = 0;
    job.run_count = 0;
    if (!PyArg_ParseTuple(args, "O!O!|d", &PyArray_Type, &given, &PyTuple_Type, &axes, &job.divisor) ||
        read_axes(axes, &job) < 0)
        return NULL;
    int type = PyArray_TYPE(given);
    bool is_int64 = PyArray_ISSIGNED(given) && PyArray_ITEMSIZE(given) == 8;
    job.loop = type == NPY_FLOAT ? loops[0][task] : type == NPY_DOUBLE ? loops[1][task] : is_int64 ? loops[2][task] : NULL;
    if (!job.loop)
        return PyErr_Format(PyExc_TypeError, "pooling has no loop for %S", PyArray_DESCR(given));
    if (image_of(given, job.rank, &image) < 0)
        return NULL;
    npy_intp lengths[MAX_DIMS];
    int status = 0;
    for (int i = 0; i < job.rank && !status; i++) {
        lengths[i] = task == SPREAD ? job.axes[i].length : job.axes[i].count;
        if (image.lengths[i] != (task == SPREAD ? job.axes[i].count : job.axes[i].length))
            status = discard(PyErr_Format(PyExc_ValueError, "the windows are for another shape"));
    }
    if (status || !(made = new_image(&image, lengths, type)) ||
        (task == PEAKS && !(places = new_image(&image, lengths, NPY_INT64))))
        status = -1;
    if (!status && PyArray_SIZE(made)) {
        PyArrayObject *pooled = task == SPREAD ? image.array : made;
        job.x = PyArray_BYTES(task == SPREAD ? made : image.array);
        job.out = PyArray_BYTES(pooled);
        job.places = places ? PyArray_DATA(places) : NULL;
        job.itemsize = PyArray_ITEMSIZE(made);
        job.inner = image.inner;
        job.clears = task == SPREAD;
        status = run(&job, image.outer, PyArray_SIZE(pooled));
    }
    PyObject *result = status ? NULL : places ? PyTuple_Pack(2, made, places) : Py_NewRef(made);
    release_all((void *[]){image.array, made, places}, 3);
    return result;
}

PyObject *py_window_peaks(PyObject *Py_UNUSED(module), PyObject *args) { return pool(PEAKS, args); }
PyObject *py_window_means(PyObject *Py_UNUSED(module), PyObject *args) { return pool(MEANS, args); }
PyObject *py_spread_means(PyObject *Py_UNUSED(module), PyObject *args) { return pool(SPREAD, args); }
