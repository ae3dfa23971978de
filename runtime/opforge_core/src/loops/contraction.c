/* _C.contract: sorts the axes into those of a batched matrix product, and shares it among threads. */
#include "loops/contraction.h"

#include "loops/pool.h"
#include "loops/transpose.h"

enum { LEFT, RIGHT, OUT, START, OPERANDS };

enum {
    STRIP_ROWS = 8 * TILE_ROWS,   /* are stored while they are still in the first cache */
    BLOCK_ROWS = 21 * STRIP_ROWS, /* share a copy of a panel; their sums stay in the second */
    PASSES_PER_SUM = 256,         /* then it is added to the result, so no one sum grows too long */
    MOST_COLUMNS = PANEL_BYTES / sizeof(float),
    FEWEST_IN_LANES = 16, /* fill the widest vector */
    MOST_REREAD = 4,      /* the columns for which a factor is sooner read again than copied */
    LINE = 64,            /* the bytes in one of a cache's */
    PRODUCTS_PER_ELEMENT = 32, /* take as long as one element of an elementwise loop */
};

typedef struct {
    Py_ssize_t length, strides[OPERANDS];
} Axis;

/* Axes that count as one, in C order. */
typedef struct {
    int count;
    Py_ssize_t size;
    Axis axes[MAX_DIMS];
} Axes;

typedef struct {
    const PanelLoops *loops;
    char *data[OPERANDS];
    int itemsize;
    Axes batch, rows, columns, inner;
    bool adds, in_lanes;
    Py_ssize_t block_rows, blocks, panels, depth, parts_per_task;
    char *scratch;
    size_t scratch_bytes; /* for each thread */
} Contraction;

static void append(Axes *group, const Axis *axis)
{
    Axis *last = group->count ? &group->axes[group->count - 1] : NULL;
    bool merges = last;
    for (int i = 0; merges && i < OPERANDS; i++)
        merges = last->strides[i] == axis->length * axis->strides[i];
    Py_ssize_t length = axis->length * (merges ? last->length : 1);
    group->count += !merges;
    group->axes[group->count - 1] = *axis;
    group->axes[group->count - 1].length = length;
    group->size *= axis->length;
}

static Axis take_out(Axes *group, int index)
{
    Axis axis = group->axes[index];
    memmove(&group->axes[index], &group->axes[index + 1], (size_t)(--group->count - index) * sizeof axis);
    group->size /= axis.length;
    return axis;
}

/* Where an operand has `count` of the group's elements, from `first` on. */
static void find_offsets(const Axes *group, int operand, Py_ssize_t first, int count, Py_ssize_t *offsets)
{
    Py_ssize_t index[MAX_DIMS], offset = 0;
    const Axis *axes = group->axes;
    int last = group->count - 1;
    for (int i = last; i >= 0; i--) {
        Py_ssize_t outer = first < axes[i].length ? 0 : first / axes[i].length;
        index[i] = first - outer * axes[i].length;
        first = outer;
        offset += index[i] * axes[i].strides[operand];
    }
    *offsets = offset;
    while (last >= 0 && count) {
        int run = (int)Py_MIN(count, axes[last].length - index[last]);
        Py_ssize_t step = axes[last].strides[operand];
        for (int i = 0; i < run; i++, offset += step)
            *offsets++ = offset;
        count -= run;
        index[last] += run;
        for (int i = last; i > 0 && index[i] == axes[i].length; i--) {
            offset += axes[i - 1].strides[operand] - index[i] * axes[i].strides[operand];
            index[i] = 0;
            index[i - 1]++;
        }
    }
}

/* A strip of the result lies in too many places for the CPU to foresee. So the work on the rows
   from `first` to `end` fetches as large a share of its columns. */
ALWAYS_INLINE void prefetch_share(const Scattered *out, int first, int end, int itemsize)
{
    int count = out->row_count, step = LINE / itemsize;
    if (count < 2 || out->rows[1] - out->rows[0] != itemsize)
        return;
    for (int j = out->column_count * first / count; j < out->column_count * end / count; j++)
        for (int i = 0; i < count; i += step)
            __builtin_prefetch(out->data + out->columns[j] + out->rows[Py_MIN(i + step, count) - 1], 1, 2);
}

/* One block of rows, by one panel of columns, of one matrix of the batch. */
static void run_part(const Contraction *job, Py_ssize_t part, char *scratch)
{
    const PanelLoops *loops = job->loops;
    Py_ssize_t width = PANEL_BYTES / job->itemsize, total = job->columns.size;
    Py_ssize_t first_column = part % job->panels * width;
    Py_ssize_t first_row = part / job->panels % job->blocks * job->block_rows;
    /* In lanes the left factor is read in whole vectors, so a last panel steps back to fit one. */
    Py_ssize_t end = job->in_lanes ? total - total % loops->lanes : total;
    int columns = (int)Py_MIN(width, end - first_column), repeated = 0;
    if (columns <= 0) {
        columns = loops->lanes;
        first_column = total - columns;
        repeated = (int)(end - first_column);
    }
    int rows = (int)Py_MIN(job->block_rows, job->rows.size - first_row);
    int vectors = (columns + loops->lanes - 1) / loops->lanes;

    char *data[OPERANDS] = {0}, *panel = scratch, *sums = panel + job->depth * PANEL_BYTES;
    Py_ssize_t *row_at[OPERANDS], column_at[OPERANDS][MOST_COLUMNS], inner_at[RIGHT + 1][PANEL_DEPTH];
    for (int i = 0; i < OPERANDS && job->data[i]; i++) {
        Py_ssize_t offset;
        find_offsets(&job->batch, i, part / job->panels / job->blocks, 1, &offset);
        data[i] = job->data[i] + offset;
        row_at[i] = (Py_ssize_t *)(sums + job->block_rows * PANEL_BYTES) + i * job->block_rows;
        if (i != RIGHT)
            find_offsets(&job->rows, i, first_row, rows, row_at[i]);
        find_offsets(&job->columns, i, first_column, i == LEFT ? 1 : columns, column_at[i]);
    }
    /* Spare lanes are never stored, but what an earlier part left there might be slow to multiply. */
    if (columns % loops->lanes)
        memset(panel, 0, (size_t)job->depth * PANEL_BYTES);

    for (Py_ssize_t pass = 0, done = 0; done < job->inner.size; pass++, done += job->depth) {
        int depth = (int)Py_MIN(job->depth, job->inner.size - done);
        bool loads_start = !pass && data[START], continues_sum = loads_start || pass % PASSES_PER_SUM;
        bool ends_sum = done + depth == job->inner.size || (pass + 1) % PASSES_PER_SUM == 0;
        bool adds = job->adds || pass >= PASSES_PER_SUM;
        for (int i = LEFT; i <= RIGHT; i++)
            find_offsets(&job->inner, i, done, depth, inner_at[i]);
        loops->load(&(Scattered){data[RIGHT], inner_at[RIGHT], column_at[RIGHT], depth, columns}, panel);
        for (int row = 0; row < rows; row += STRIP_ROWS) {
            int count = Py_MIN(STRIP_ROWS, rows - row);
            char *strip = sums + (depth < job->inner.size ? row * PANEL_BYTES : 0);
            if (loads_start)
                loops->load(&(Scattered){data[START], row_at[START] + row, column_at[START], count, columns},
                            strip);
            Scattered left = {data[LEFT] + *column_at[LEFT], row_at[LEFT] + row, inner_at[LEFT], count,
                              depth};
            Scattered out = {data[OUT], row_at[OUT] + row, column_at[OUT] + repeated, count,
                             columns - repeated};
            if (!ends_sum) {
                loops->multiply(&left, panel, strip, vectors, continues_sum, job->in_lanes);
                continue;
            }
            for (int i = 0; i < count; i += TILE_ROWS, left.rows += TILE_ROWS) {
                left.row_count = Py_MIN(TILE_ROWS, count - i);
                prefetch_share(&out, i, i + left.row_count, job->itemsize);
                loops->multiply(&left, panel, strip + i * PANEL_BYTES, vectors, continues_sum, job->in_lanes);
            }
            (adds ? loops->add : loops->store)(&out, strip + repeated * job->itemsize);
        }
    }
}

static void run_task(void *argument, ptrdiff_t task, int thread)
{
    const Contraction *job = argument;
    for (Py_ssize_t i = 0; i < job->parts_per_task; i++)
        run_part(job, task * job->parts_per_task + i, job->scratch + (size_t)thread * job->scratch_bytes);
}

static Py_ssize_t pieces(Py_ssize_t length, Py_ssize_t piece) { return (length - 1) / piece + 1; }

/* The length of the runs in which the group's elements lie side by side. */
static double run_length(const Contraction *job, const Axes *group, int operand)
{
    double length = 1;
    for (int i = group->count; i-- > 0 && group->axes[i].strides[operand] == length * job->itemsize;)
        length *= (double)group->axes[i].length;
    return length;
}

/* Roughly the cycles for moving one element to or from a panel. */
static double move_cost(const Contraction *job, const Axes *rows, const Axes *columns, int operand)
{
    double across = run_length(job, columns, operand), down = run_length(job, rows, operand);
    return across >= 4 ? 1.5 / job->loops->lanes + 2 / across : down >= 4 ? 0.4 : 1.2;
}

/* And for a whole matrix, if the operand `copied` has the columns. */
static double cost(const Contraction *job, const Axes *rows, const Axes *columns, int copied)
{
    double m = (double)rows->size, n = (double)columns->size, k = (double)job->inner.size;
    double vectors = (double)pieces(columns->size, job->loops->lanes);
    double tiles = (double)pieces(rows->size, TILE_ROWS) * k * Py_MAX(3 * vectors, 5);
    double copies = (double)pieces(rows->size, BLOCK_ROWS) * k * n;
    return tiles + copies * move_cost(job, &job->inner, columns, copied) +
           m * n * move_cost(job, rows, columns, OUT);
}

static void swap_factors(Contraction *job)
{
    Axes rows = job->rows, *groups[] = {&job->batch, &job->rows, &job->columns, &job->inner};
    char *left = job->data[LEFT];
    job->rows = job->columns;
    job->columns = rows;
    job->data[LEFT] = job->data[RIGHT];
    job->data[RIGHT] = left;
    for (int i = 0; i < 4; i++) {
        for (Axis *axis = groups[i]->axes; axis < groups[i]->axes + groups[i]->count; axis++) {
            Py_ssize_t stride = axis->strides[LEFT];
            axis->strides[LEFT] = axis->strides[RIGHT];
            axis->strides[RIGHT] = stride;
        }
    }
}

/* Whether the left factor has whole vectors along the group's last axis. */
static bool has_lanes(const Contraction *job, const Axes *group)
{
    const Axis *last = group->count ? &group->axes[group->count - 1] : NULL;
    return last && last->strides[LEFT] == job->itemsize && last->length >= FEWEST_IN_LANES;
}

/* The group that vectors can run along with no copy of the left factor, if that is quicker. */
static Axes *group_with_lanes(Contraction *job)
{
    if (has_lanes(job, &job->batch) && job->columns.size < FEWEST_IN_LANES)
        return &job->batch;
    if (!has_lanes(job, &job->rows) || job->columns.size > MOST_REREAD || job->adds)
        return NULL;
    /* The other rows share a panel, in which each of the right factor's elements is repeated. */
    return job->rows.size / job->rows.axes[job->rows.count - 1].length >= STRIP_ROWS ? &job->rows : NULL;
}

/* Vectors run along the batch or the rows, if the left factor is contiguous there; or else along the
   columns of the product or of its transpose, whichever is quicker. Each sum has the same order in all. */
static void choose_columns(Contraction *job)
{
    Axes *group = group_with_lanes(job);
    job->in_lanes = group;
    if (group) {
        Axis lanes = take_out(group, group->count - 1);
        while (job->columns.count) {
            Axis axis = take_out(&job->columns, 0);
            append(&job->batch, &axis);
        }
        append(&job->columns, &lanes);
    } else if (cost(job, &job->columns, &job->rows, LEFT) < cost(job, &job->rows, &job->columns, RIGHT)) {
        swap_factors(job);
    }
}

/* Whether a step along the axis clears all that the result's axes with shorter steps reach. */
static bool clears_shorter(const Contraction *job, const Axis *axis)
{
    const Axes *groups[] = {&job->batch, &job->rows, &job->columns};
    Py_ssize_t step = Py_ABS(axis->strides[OUT]), reach = job->itemsize;
    for (int i = 0; i < 3; i++)
        for (const Axis *other = groups[i]->axes; other < groups[i]->axes + groups[i]->count; other++)
            if (other != axis && Py_ABS(other->strides[OUT]) <= step)
                reach += Py_ABS(other->strides[OUT]) * (other->length - 1);
    return step >= reach;
}

/* Elements of the result may coincide only if they differ along axes with steps of at most this.
   It is -1 if none can. */
static Py_ssize_t longest_overlapping_step(const Contraction *job)
{
    const Axes *groups[] = {&job->batch, &job->rows, &job->columns};
    Py_ssize_t longest = -1;
    for (int i = 0; i < 3; i++)
        for (const Axis *axis = groups[i]->axes; axis < groups[i]->axes + groups[i]->count; axis++)
            if (!clears_shorter(job, axis))
                longest = Py_MAX(longest, Py_ABS(axis->strides[OUT]));
    return longest;
}

/* Gives the number of tasks. Parts that may add to one element are one task, so their order is fixed. */
static Py_ssize_t divide(Contraction *job, int threads)
{
    Py_ssize_t overlap = longest_overlapping_step(job), width = PANEL_BYTES / job->itemsize;
    const Axis *outer = job->rows.axes;
    if (overlap >= 0 && job->rows.count && Py_ABS(outer->strides[OUT]) > overlap &&
        job->rows.size / outer->length >= 4 * STRIP_ROWS) {
        Axis axis = take_out(&job->rows, 0);
        append(&job->batch, &axis);
    }
    Py_ssize_t spare = job->in_lanes ? job->columns.size % job->loops->lanes : 0;
    job->panels = pieces(job->columns.size - spare, width) + (spare > 0);
    job->depth = pieces(job->inner.size, pieces(job->inner.size, PANEL_DEPTH));
    Py_ssize_t blocks = pieces(job->rows.size, BLOCK_ROWS), others = job->batch.size * job->panels;
    if (overlap < 0 && threads > 1)
        blocks = pieces(pieces(blocks * others, threads) * threads, others);
    job->block_rows = pieces(pieces(job->rows.size, blocks), TILE_ROWS) * TILE_ROWS;
    job->blocks = pieces(job->rows.size, job->block_rows);
    job->parts_per_task = overlap < 0 ? 1 : job->blocks * job->panels;
    for (int i = 0; i < job->batch.count; i++)
        if (Py_ABS(job->batch.axes[i].strides[OUT]) <= overlap)
            job->parts_per_task = job->blocks * others;
    return job->blocks * others / job->parts_per_task;
}

static int run(Contraction *job)
{
    choose_columns(job);
    double products = (double)job->batch.size * (double)job->rows.size * (double)job->columns.size *
                      (double)job->inner.size;
    int threads = pool_threads_for((ptrdiff_t)Py_MIN(products / PRODUCTS_PER_ELEMENT, 1e9));
    Py_ssize_t tasks = divide(job, threads);
    threads = (int)Py_MIN(threads, tasks);
    job->scratch_bytes = (size_t)((job->depth + job->block_rows) * PANEL_BYTES) +
                         (size_t)job->block_rows * OPERANDS * sizeof(Py_ssize_t);
    char *memory = PyMem_RawCalloc(1, (size_t)threads * job->scratch_bytes + LINE);
    if (!memory) {
        PyErr_NoMemory();
        return -1;
    }
    job->scratch = memory + -(uintptr_t)memory % LINE;
    Py_BEGIN_ALLOW_THREADS
    pool_run(run_task, job, tasks, threads);
    Py_END_ALLOW_THREADS
    PyMem_RawFree(memory);
    return 0;
}

/* An axis's group follows from the operands that have it, as opposed to a length of 1. */
static bool sort_axes(Contraction *job, PyArrayObject *const *arrays)
{
    Axes *groups[1 << START] = {
        [1 << LEFT | 1 << RIGHT | 1 << OUT] = &job->batch,
        [1 << LEFT | 1 << OUT] = &job->rows,
        [1 << RIGHT | 1 << OUT] = &job->columns,
        [1 << LEFT | 1 << RIGHT] = &job->inner,
    };
    for (int at = 0; at < PyArray_NDIM(arrays[OUT]); at++) {
        Axis axis = {.length = 1};
        int owners = 0;
        for (int i = 0; i < OPERANDS && arrays[i]; i++) {
            Py_ssize_t length = PyArray_DIM(arrays[i], at);
            if (length == 1)
                continue;
            if (!length || (owners && length != axis.length) || (i == START && !(owners >> OUT)))
                return false;
            owners |= i == START ? 0 : 1 << i;
            axis.length = length;
            axis.strides[i] = PyArray_STRIDE(arrays[i], at);
        }
        if (owners && !groups[owners])
            return false;
        if (owners)
            append(groups[owners], &axis);
    }
    return true;
}

PyObject *py_contract(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyArrayObject *arrays[OPERANDS];
    const char *instruction_set;
    int adds;
    if (!PyArg_ParseTuple(args, "O!O!O!Ops", &PyArray_Type, &arrays[LEFT], &PyArray_Type, &arrays[RIGHT],
                          &PyArray_Type, &arrays[OUT], &arrays[START], &adds, &instruction_set))
        return NULL;
    if ((PyObject *)arrays[START] == Py_None)
        arrays[START] = NULL;
    int type = PyArray_TYPE(arrays[OUT]);
    Contraction job = {
        .loops = panel_loops(instruction_set, type == NPY_DOUBLE),
        .itemsize = (int)PyArray_ITEMSIZE(arrays[OUT]),
        .adds = adds,
        .batch.size = 1,
        .rows.size = 1,
        .columns.size = 1,
        .inner.size = 1,
    };
    if (!job.loops)
        return PyErr_Format(PyExc_ValueError, "contract: this CPU can't run %s", instruction_set);
    bool valid = (type == NPY_FLOAT || type == NPY_DOUBLE) && PyArray_ISWRITEABLE(arrays[OUT]);
    for (int i = 0; valid && i < OPERANDS && arrays[i]; i++) {
        valid = PyArray_Check(arrays[i]) && PyArray_TYPE(arrays[i]) == type &&
                PyArray_ISBEHAVED_RO(arrays[i]) && PyArray_NDIM(arrays[i]) == PyArray_NDIM(arrays[OUT]);
        job.data[i] = valid ? PyArray_BYTES(arrays[i]) : NULL;
    }
    if (!valid)
        return PyErr_Format(PyExc_TypeError, "contract takes aligned arrays of one rank, all float32 or "
                                             "all float64, and writes to the third");
    if (!sort_axes(&job, arrays))
        return PyErr_Format(PyExc_ValueError, "contract: each axis needs one positive length, in two or "
                                              "more of the first three arrays; and 1 in the rest");
    return run(&job) < 0 ? NULL : Py_NewRef(Py_None);
}
