/* Planning a scan, joining its tiles, and sharing it among threads. They take whole groups of lanes;
   or, where those are too few, segments of the axis, whose totals a first pass finds. */
#include "loops/scan.h"

#include "loops/pool.h"

enum {
    TILE_BYTES = 16 << 10, /* of the widest part */
    LONG_AXIS = 512,       /* positions that fill the rows without other lanes */
    INNER_SPAN = 128,      /* of a shorter one in a tile, which leaves room for a vector of lanes */
    SEGMENTS = 32,
    CACHE_LINE = 64,
};

typedef struct {
    Scan shared;
    Py_ssize_t width, groups, groups_per_task, scratch_bytes;
    Py_ssize_t tiles, segment; /* tiles in all, and in a segment: a power of two */
    /* Places in a plane. For each bit of the number of tiles so far, the total of those that the
       bit stands for, and the state at their end; then the same two for each segment. */
    Py_ssize_t totals, ends, segment_totals, segment_ends;
} Job;

static void copy_state(const Scan *from, Py_ssize_t source, const Scan *to, Py_ssize_t target)
{
    for (int part = 0; part < from->parts; part++)
        memcpy(state_at(to, part, target), state_at(from, part, source),
               (size_t)(from->lanes * dtype_itemsize[from->combine->dtypes[part]]));
}

/* The place of the state after `done` leaves, while they are the latest; after none, `carry`. */
static Py_ssize_t end_of(const Job *job, Py_ssize_t done, Py_ssize_t carry)
{
    return done ? job->ends + __builtin_ctzll((unsigned long long)done) * job->width : carry;
}

/* Adds a leaf's total to the tree. The total becomes that of the largest subtree that it completes. */
static void add_leaf(const Job *job, const Scan *s, Py_ssize_t index, Py_ssize_t total)
{
    Py_ssize_t subtree = job->totals;
    for (; index & 1; index /= 2, subtree += job->width)
        combine_at(s, subtree, total, total, s->lanes);
    copy_state(s, total, s, subtree);
}

/* Then it becomes the state at the leaf's end. */
static void close_leaf(const Job *job, const Scan *s, Py_ssize_t index, Py_ssize_t total,
                       Py_ssize_t carry)
{
    Py_ssize_t before = end_of(job, index & (index + 1), carry);
    if (before != NOWHERE)
        combine_at(s, before, total, total, s->lanes);
    copy_state(s, total, s, end_of(job, index + 1, NOWHERE));
}

/* `end` has the state after a whole segment, if that is known. */
static void scan_tiles(const Job *job, const Scan *s, Py_ssize_t first, Py_ssize_t tiles,
                       Py_ssize_t carry, Py_ssize_t end)
{
    for (Py_ssize_t i = 0; i < tiles; i++) {
        Py_ssize_t start = (first + i) * s->span, count = Py_MIN(s->span, s->length - start);
        Py_ssize_t total = sweep_up(s, start, count);
        if (end != NOWHERE && i == tiles - 1) {
            copy_state(&job->shared, end, s, total);
        } else if (count == s->span && job->tiles > 1) {
            add_leaf(job, s, i, total);
            close_leaf(job, s, i, total, carry);
        }
        sweep_down(s, start, count, end_of(job, i, carry));
    }
}

static Scan for_thread(const Job *job, int thread)
{
    Scan s = job->shared;
    s.planes += thread * job->scratch_bytes;
    s.buffers += thread * job->scratch_bytes;
    s.staging += thread * job->scratch_bytes;
    fill_scalars(&s);
    return s;
}

static void choose_group(const Job *job, Scan *s, Py_ssize_t group)
{
    s->lane = group * job->width;
    s->lanes = Py_MIN(job->width, s->batch->size - s->lane);
}

static void run_groups(void *argument, ptrdiff_t task, int thread)
{
    const Job *job = argument;
    Scan s = for_thread(job, thread);
    Py_ssize_t first = task * job->groups_per_task;
    for (Py_ssize_t group = first; group < Py_MIN(job->groups, first + job->groups_per_task); group++) {
        choose_group(job, &s, group);
        scan_tiles(job, &s, 0, job->tiles, NOWHERE, NOWHERE);
    }
}

static void total_segment(void *argument, ptrdiff_t task, int thread)
{
    const Job *job = argument;
    Scan s = for_thread(job, thread);
    Py_ssize_t total = NOWHERE;
    for (Py_ssize_t i = 0; i < job->segment; i++)
        add_leaf(job, &s, i, total = sweep_up(&s, (task * job->segment + i) * s.span, s.span));
    copy_state(&s, total, &job->shared, job->segment_totals + task * job->width);
}

static void scan_segment(void *argument, ptrdiff_t task, int thread)
{
    const Job *job = argument;
    Scan s = for_thread(job, thread);
    Py_ssize_t first = task * job->segment, end = job->segment_ends + task * job->width;
    Py_ssize_t carry = task ? job->segment_totals : NOWHERE; /* a place that is free by now */
    if (task)
        copy_state(&job->shared, end - job->width, &s, carry);
    bool is_whole = (first + job->segment) * s.span <= s.length;
    scan_tiles(job, &s, first, Py_MIN(job->segment, job->tiles - first), carry, is_whole ? end : NOWHERE);
}

static void run_by_segments(Job *job, int threads)
{
    Scan *s = &job->shared;
    Py_ssize_t whole = s->length / s->span / job->segment;
    for (Py_ssize_t group = 0; group < job->groups; group++) {
        choose_group(job, s, group);
        pool_run(total_segment, job, whole, threads);
        for (Py_ssize_t i = 0; i < whole; i++) {
            Py_ssize_t total = job->segment_totals + i * job->width;
            add_leaf(job, s, i, total);
            close_leaf(job, s, i, total, NOWHERE);
            copy_state(s, total, s, job->segment_ends + i * job->width);
        }
        pool_run(scan_segment, job, (job->tiles - 1) / job->segment + 1, threads);
    }
}

static Py_ssize_t power_of_two_from(Py_ssize_t n)
{
    return n < 2 ? 1 : (Py_ssize_t)2 << (63 - __builtin_clzll((unsigned long long)n - 1));
}

static int widest_itemsize(const Kernel *kernel)
{
    int widest = 1;
    for (int i = 0; kernel && i < kernel->inputs + kernel->outputs; i++)
        widest = Py_MAX(widest, dtype_itemsize[kernel->dtypes[i]]);
    return widest;
}

/* `model` is the operand or result whose layout decides. */
static void choose_tiles(Job *job, int model, int itemsize)
{
    Scan *s = &job->shared;
    Py_ssize_t room = TILE_BYTES / Py_MAX(itemsize, 4) / (s->parts > 2 ? 2 : 1), lanes = s->batch->size;
    Py_ssize_t padded = power_of_two_from(s->length);
    bool axis_is_inner = Py_ABS(s->steps[model]) < Py_ABS(s->batch->strides[0][model]);
    if (lanes < FEW_LANES ? s->length >= ROWS * ROWS : axis_is_inner && s->length >= LONG_AXIS)
        job->width = 1;
    else
        job->width = Py_MIN(lanes, room / (axis_is_inner ? Py_MAX(Py_MIN(padded, INNER_SPAN), ROWS) : ROWS));
    s->span = Py_MIN(padded, room / power_of_two_from(job->width));
    job->tiles = (s->length - 1) / s->span + 1;
    job->groups = (lanes - 1) / job->width + 1;
    job->segment = power_of_two_from((job->tiles - 1) / SEGMENTS + 1);
}

static void lay_out_scratch(Job *job, int itemsize, bool by_segments)
{
    Scan *s = &job->shared;
    Py_ssize_t used = 0, line = CACHE_LINE / Py_MAX(itemsize, 4), count = s->span;
    Py_ssize_t margin = (job->width + line - 1) & -line;
    for (Level *level = s->levels; count; level++, count = count > ROWS ? count / ROWS : 0) {
        level->first = used + margin;
        level->pitch = margin + ((row_length(count, 0) * job->width + line - 1) & -line);
        used += ROWS * level->pitch;
    }
    Py_ssize_t bits = 64 - __builtin_clzll((unsigned long long)job->tiles);
    Py_ssize_t segments = by_segments ? SEGMENTS : 0;
    job->totals = used;
    job->ends = used += bits * margin;
    job->segment_totals = used += bits * margin;
    job->segment_ends = used += segments * margin;
    s->plane_bytes = (used + segments * margin) * itemsize;
    s->buffer_bytes = ROWS * s->levels[0].pitch * itemsize;
}

int scan_on_cpu(const Kernel *element, const Kernel *combine, const Kernel *finish,
                Tensor *const *operands, int tensors, int count, int axis)
{
    Job job;
    Scan *s = &job.shared;
    Walk batch;
    Memory memory[MAX_OPERANDS];
    Py_ssize_t steps[MAX_OPERANDS], strides[MAX_OPERANDS];
    const Tensor *result = operands[count];
    *s = (Scan){.element = element, .combine = combine, .finish = finish, .tensors = tensors,
                .operands = count, .parts = combine->outputs, .results = finish ? finish->outputs : 1,
                .memory = memory, .steps = steps, .batch = &batch, .length = result->shape[axis]};
    int all = count + s->results, model = count;
    for (int i = all - 1; i >= 0; i--) {
        memory[i] = (Memory){data_of(operands[i]), operands[i]->dtype};
        steps[i] = broadcast_stride(operands[i], result->ndim, axis);
        if (steps[i] && operands[i]->size == result->size)
            model = i;
    }
    walk_start(&batch, all);
    for (int other = result->ndim - 1; other >= 0; other--) {
        for (int i = 0; i < all; i++)
            strides[i] = broadcast_stride(operands[i], result->ndim, other);
        walk_add_axis(&batch, other == axis ? 1 : result->shape[other], strides);
    }

    int itemsize = widest_itemsize(combine), threads = pool_threads_for(result->size);
    itemsize = Py_MAX(itemsize, Py_MAX(widest_itemsize(element), widest_itemsize(finish)));
    choose_tiles(&job, model, itemsize);
    /* Segments read everything twice. */
    bool by_segments = 2 * job.groups <= threads && job.tiles >= SEGMENTS;
    bool in_series = !by_segments && suits_series(s, model);
    lay_out_scratch(&job, itemsize, by_segments);
    int buffers = count - tensors + Py_MAX(tensors, s->results);
    job.scratch_bytes = in_series ? series_bytes(s)
                                  : s->parts * s->plane_bytes + (buffers + 1) * s->buffer_bytes;
    job.scratch_bytes |= CACHE_LINE - 1;
    char *allocation = PyMem_Malloc((size_t)(threads * ++job.scratch_bytes + CACHE_LINE));
    if (!allocation)
        return discard(PyErr_NoMemory());
    s->planes = allocation + (-(uintptr_t)allocation & (CACHE_LINE - 1));
    if (!in_series) {
        s->buffers = s->planes + s->parts * s->plane_bytes;
        s->staging = s->buffers + buffers * s->buffer_bytes;
    }
    job.groups_per_task = threads == 1 ? job.groups : (job.groups - 1) / (4 * threads) + 1;

    Unlocked unlocked;
    unlock_gil(&unlocked, result->size, operands, all);
    if (in_series)
        scan_in_series(s, s->planes, threads);
    else if (by_segments)
        run_by_segments(&job, threads);
    else if (threads == 1)
        run_groups(&job, 0, 0);
    else
        pool_run(run_groups, &job, (job.groups - 1) / job.groups_per_task + 1, threads);
    relock_gil(&unlocked);
    PyMem_Free(allocation);
    return 0;
}
