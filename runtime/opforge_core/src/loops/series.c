/* A scan that never rounds, by the generated loop that takes a row in order. Such an op has no
   scalars. Threads take whole rows. */
#include "loops/scan.h"

#include "loops/pool.h"
#include "opforge/fold_abi.h"

enum {
    STRETCH = 1024, /* positions that are converted at a time, or that interleaved rows take in turn */
    LONG_ROW = 64,  /* positions that repay a call for each conversion */
    BUFFER_BYTES = STRETCH * MAX_ITEMSIZE,
    STATE_BYTES = MAX_RESULTS * MAX_ITEMSIZE,
};

typedef struct {
    const Scan *scan;
    char *scratch; /* for each thread, a buffer for each array, and then a state for each row */
    Py_ssize_t rows_per_task;
    bool is_direct[MAX_OPERANDS], are_all_direct;
} Job;

static int arrays(const Scan *s) { return s->tensors + s->results; }

static DType dtype_in_loop(const Scan *s, int array)
{
    if (array >= s->tensors)
        return result_dtype(s, array - s->tensors);
    return (s->element ? s->element : s->combine)->dtypes[array];
}

/* Whether the loop can use the array where it lies. */
static bool is_direct(const Scan *s, int array)
{
    DType dtype = dtype_in_loop(s, array);
    Py_ssize_t strides = s->steps[array];
    for (int axis = 0; axis < s->batch->ndim; axis++)
        strides |= s->batch->strides[axis][array];
    return s->memory[array].dtype == dtype && is_aligned((uintptr_t)s->memory[array].data, dtype) &&
           !(strides & (dtype_itemsize[dtype] - 1));
}

bool suits_series(const Scan *s, int model)
{
    bool axis_is_inner = Py_ABS(s->steps[model]) < Py_ABS(s->batch->strides[0][model]);
    bool suits = s->combine->loop_in_series && (axis_is_inner || s->batch->shape[0] < FEW_LANES);
    /* A position is chosen by a branch, which the CPU can't foresee at the start of a row. */
    suits &= s->length >= ROWS || s->parts == 1;
    for (int i = 0; suits && s->length < LONG_ROW && i < arrays(s); i++)
        suits = is_direct(s, i);
    return suits;
}

Py_ssize_t series_bytes(const Scan *s) { return arrays(s) * BUFFER_BYTES + FEW_LANES * STATE_BYTES; }

/* Several rows are all direct, and lie in one row of the batch. */
static void run(const Job *job, char *buffers, char *state, Py_ssize_t row, Py_ssize_t rows,
                Py_ssize_t start, Py_ssize_t length)
{
    const Scan *s = job->scan;
    ptrdiff_t along[MAX_OPERANDS], steps[MAX_OPERANDS];
    of_series series = {start, length, along, steps};
    char *pointers[1 + MAX_OPERANDS], *homes[MAX_OPERANDS];
    pointers[0] = (char *)&series;
    for (int i = 0; i < arrays(s); i++) {
        DType dtype = dtype_in_loop(s, i);
        Py_ssize_t itemsize = dtype_itemsize[dtype];
        homes[i] = s->memory[i].data + walk_offset(s->batch, i, row) + start * s->steps[i];
        pointers[1 + i] = job->is_direct[i] ? homes[i] : buffers + i * BUFFER_BYTES;
        along[i] = job->is_direct[i] ? s->steps[i] / itemsize : 1;
        steps[i] = s->batch->strides[0][i] / itemsize;
        if (!job->is_direct[i] && i < s->tensors)
            casts[s->memory[i].dtype][dtype](length, homes[i], s->steps[i], pointers[1 + i], itemsize);
    }
    for (int part = 0; part < s->parts; part++)
        pointers[1 + arrays(s) + part] = state + part * MAX_ITEMSIZE;
    s->combine->loop_in_series(rows, pointers);
    for (int i = s->tensors; i < arrays(s); i++) {
        DType dtype = dtype_in_loop(s, i);
        if (!job->is_direct[i])
            casts[dtype][s->memory[i].dtype](length, pointers[1 + i], dtype_itemsize[dtype], homes[i],
                                             s->steps[i]);
    }
}

static void run_rows(void *argument, ptrdiff_t task, int thread)
{
    const Job *job = argument;
    const Scan *s = job->scan;
    char *buffers = job->scratch + thread * series_bytes(s);
    char *states = buffers + arrays(s) * BUFFER_BYTES;
    Py_ssize_t row = task * job->rows_per_task, end = Py_MIN(s->batch->size, row + job->rows_per_task);
    for (Py_ssize_t rows; row < end; row += rows) {
        rows = Py_MIN(end - row, s->batch->shape[0] - row % s->batch->shape[0]);
        if (job->are_all_direct && s->length <= STRETCH) {
            run(job, buffers, states, row, rows, 0, s->length);
            continue;
        }
        rows = s->batch->shape[0] < FEW_LANES ? rows : 1;
        for (Py_ssize_t start = 0; start < s->length; start += STRETCH)
            for (Py_ssize_t i = 0; i < rows; i++)
                run(job, buffers, states + i * STATE_BYTES, row + i, 1, start,
                    Py_MIN(STRETCH, s->length - start));
    }
}

void scan_in_series(const Scan *s, char *scratch, int threads)
{
    /* Interleaved rows stay with one thread, or all would write to the same cache lines. */
    Py_ssize_t rows = s->batch->size, unit = s->batch->shape[0];
    if (unit >= FEW_LANES || Py_ABS(s->steps[s->tensors]) < Py_ABS(s->batch->strides[0][s->tensors]))
        unit = 1;
    Job job = {s, scratch, ((rows / unit - 1) / (4 * threads) + 1) * unit, {false}, true};
    for (int i = 0; i < arrays(s); i++)
        job.are_all_direct &= job.is_direct[i] = is_direct(s, i);
    if (threads == 1) {
        job.rows_per_task = rows;
        run_rows(&job, 0, 0);
    } else {
        pool_run(run_rows, &job, (rows - 1) / job.rows_per_task + 1, threads);
    }
}
