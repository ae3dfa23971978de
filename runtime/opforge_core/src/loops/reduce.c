/* Planning a reduction, and sharing it among threads. They take whole results, or whole subtrees,
   so their number never changes the tree. */
#include "loops/reduce.h"

#include "loops/pool.h"
#include "opforge/fold_abi.h"

enum {
    STATE_BYTES = 4 << 10,     /* of a block of states */
    ROW_LEAF_BYTES = 32 << 10, /* of a leaf's elements, which the loop of rows reads once */
    RUN = 8,                   /* the vectors that it takes at a time */
    LONG_RUN = 32,             /* reduced elements that are worth a pass of their own */
    SUBTREES = 16,             /* that threads share, where there are too few results to */
    FEW_RESULTS = 16,          /* too few to fill the lanes */
    MOST_INTERLEAVED = 64,
    VECTOR_BYTES = 64, /* the widest; the same for every CPU, as it shapes the tree */
};

/* Each row of `states` has a lane for each of the results. */
static void store(const Reduction *r, States *states, Piece results, char *const *outputs)
{
    if (r->is_by_rows && r->layout == ALONG)
        fold_vectors(r, states);
    fold_rows(r, states, states->lanes / results.length, results.length, 1, 0);
    for (int part = 0; part < r->parts; part++)
        memcpy(outputs[part] + results.start * part_size(r, part), states->parts[part],
               (size_t)(results.length * part_size(r, part)));
}

/* Each thread has its own scratch. */
typedef struct {
    Reduction shared;
    char *const *outputs;
    Cut groups; /* of the results that are computed together */
    Py_ssize_t groups_per_task, scratch_bytes;
    int levels; /* of scratch that a tree needs; a batch, or each subtree, has one more */
    States subtrees[SUBTREES];
} Job;

static Reduction for_thread(const Job *job, int thread)
{
    Reduction r = job->shared;
    r.scratch += thread * job->scratch_bytes;
    return r;
}

/* Folding one vector is scalar work, so each result's becomes a column, and the rows are folded. */
static void run_batch(const Job *job, Reduction *r)
{
    Piece batch = r->results;
    States columns, found;
    columns.lanes = 0;
    for (int part = 0; part < r->parts; part++)
        columns.parts[part] = state_block(r, job->levels, part);
    for (Py_ssize_t i = 0; i < batch.length; i++) {
        r->results = (Piece){batch.start + i, 1};
        combine_leaves(r, 0, r->leaves.count, 0, &found);
        columns.lanes += found.lanes;
        for (int part = 0; part < r->parts; part++) {
            DType dtype = r->combine->dtypes[part];
            Py_ssize_t itemsize = dtype_itemsize[dtype];
            casts[dtype][dtype](found.lanes, found.parts[part], itemsize,
                                columns.parts[part] + i * itemsize, batch.length * itemsize);
        }
    }
    store(r, &columns, batch, job->outputs);
}

static void run_groups(void *argument, ptrdiff_t task, int thread)
{
    const Job *job = argument;
    Reduction r = for_thread(job, thread);
    Py_ssize_t first = task * job->groups_per_task;
    Py_ssize_t end = Py_MIN(job->groups.count, first + job->groups_per_task);
    for (Py_ssize_t group = first; group < end; group++) {
        r.results = piece_of(&job->groups, group);
        if (r.layout == ALONG && !r.is_by_rows && r.results.length > 1) {
            run_batch(job, &r);
        } else {
            States found;
            combine_leaves(&r, 0, r.leaves.count, 0, &found);
            store(&r, &found, r.results, job->outputs);
        }
    }
}

static void run_subtree(void *argument, ptrdiff_t task, int thread)
{
    Job *job = argument;
    Reduction r = for_thread(job, thread);
    Py_ssize_t first = 0, count = r.leaves.count;
    for (int bit = SUBTREES / 2; bit; bit /= 2) { /* the halves that combine_leaves would take */
        Py_ssize_t half = left_share(count);
        first += task & bit ? half : 0;
        count = task & bit ? count - half : half;
    }
    States *found = &job->subtrees[task];
    combine_leaves(&r, first, count, 0, found);
    for (int part = 0; part < r.parts; part++)
        found->parts[part] = memcpy(state_block(&job->shared, job->levels + (int)task, part),
                                    found->parts[part], (size_t)(found->lanes * part_size(&r, part)));
}

static void run_by_subtrees(Job *job, int threads)
{
    Reduction *r = &job->shared;
    States *subtrees = job->subtrees;
    for (Py_ssize_t group = 0; group < job->groups.count; group++) {
        r->results = piece_of(&job->groups, group);
        pool_run(run_subtree, job, SUBTREES, threads);
        for (int width = 1; width < SUBTREES; width *= 2)
            for (int i = 0; i < SUBTREES; i += 2 * width)
                combine_states(r, &subtrees[i], &subtrees[i + width], job->levels + i);
        store(r, &subtrees[0], r->results, job->outputs);
    }
}

/* Results are walked in C order, as they are stored; reduced axes in the order of memory. */
static void plan_walks(Reduction *r, Walk walks[2], Tensor *const *inputs, const Shape *shape,
                       uint64_t axes)
{
    r->kept = &walks[0];
    r->reduced = &walks[1];
    int order[MAX_DIMS];
    Py_ssize_t strides[MAX_OPERANDS], position_steps[MAX_DIMS], step = 1;
    for (int i = 0; i < shape->ndim; i++) {
        int axis = order[i] = shape->ndim - 1 - i;
        position_steps[axis] = axes >> axis & 1 ? step : 0;
        step *= axes >> axis & 1 ? shape->dims[axis] : 1;
    }
    for (int reduced = 0; reduced < 2; reduced++) {
        Walk *walk = &walks[reduced];
        walk_start(walk, r->inputs);
        if (reduced && inputs[0]->ndim == shape->ndim)
            axes_by_stride(inputs[0], order);
        for (int position = 0; position < shape->ndim; position++) {
            int axis = order[position];
            if ((int)(axes >> axis & 1) != reduced)
                continue;
            for (int i = 0; i < r->inputs; i++)
                strides[i] = i == r->position ? position_steps[axis]
                                              : broadcast_stride(inputs[i], shape->ndim, axis);
            walk_add_axis(walk, shape->dims[axis], strides);
        }
    }
}

/* Whether each input's results follow one another, as do the channels of a picture's pixels. */
static bool is_interleaved(const Reduction *r)
{
    Py_ssize_t width = r->kept->shape[0];
    bool is_so = 1 < width && width <= MOST_INTERLEAVED && r->reduced->shape[0] >= RUN * r->vector;
    for (int i = 0; i < r->inputs && is_so; i++)
        is_so = i == r->position || r->reduced->strides[0][i] == width * r->kept->strides[0][i];
    return is_so && r->kept->strides[0][0];
}

/* The loop of rows keeps a run's positions as offsets, of 16 bits beside lanes that narrow. */
static bool positions_fit(const Reduction *r)
{
    Py_ssize_t most = r->vector >= VECTOR_BYTES / 2 ? INT16_MAX : INT32_MAX;
    return r->position < 0 || r->reduced->strides[0][r->position] <= most / (RUN * r->vector);
}

/* This and the cut of the leaves shape the tree, so the number of threads has no say in them. */
static void choose_layout(Reduction *r)
{
    const Walk *kept = r->kept, *reduced = r->reduced;
    bool has_loop = r->combine->loop_of_rows && positions_fit(r);
    bool is_inner = Py_ABS(reduced->strides[0][0]) < Py_ABS(kept->strides[0][0]);
    bool fills_vector = has_loop && (r->position < 0 ? reduced->size : reduced->shape[0]) >= r->vector;
    bool is_long = fills_vector || reduced->size >= (has_loop ? Py_MAX(LONG_RUN, r->vector) : LONG_RUN);
    if (has_loop && is_interleaved(r))
        r->layout = INTERLEAVED;
    else if (is_long ? !is_inner && kept->size >= FEW_RESULTS : kept->size > 1)
        r->layout = ACROSS;
    else
        r->layout = ALONG;
    r->is_by_rows = r->layout == ALONG ? fills_vector
                  : r->layout == INTERLEAVED ||
                        (has_loop && kept->size >= r->vector && reduced->shape[0] >= RUN);
}

/* No piece is shorter than `least`, which a row isn't either. */
static Cut cut(const Walk *walk, bool by_rows, Py_ssize_t piece, Py_ssize_t least)
{
    Py_ssize_t row = by_rows ? walk->shape[0] : walk->size;
    Py_ssize_t per_row = row <= piece ? 1 : (row - least) / piece + 1;
    return (Cut){row, piece, per_row, row == walk->size ? per_row : per_row * (walk->size / row)};
}

static Py_ssize_t longest(const Cut *cut)
{
    return cut->per_row == 1 ? cut->row : Py_MAX(cut->piece, cut->row - (cut->per_row - 1) * cut->piece);
}

/* The widest dtype of each kind, in bytes. */
typedef struct {
    Py_ssize_t input, state;
} Widths;

/* These two cut the results and the leaves, and size the blocks. */
static void plan_for_stages(Job *job, Widths widths, Py_ssize_t most_results)
{
    Reduction *r = &job->shared;
    Py_ssize_t itemsize = Py_MAX(Py_MAX(widths.input, widths.state), r->position < 0 ? 0 : 8);
    Py_ssize_t lanes = STATE_BYTES / itemsize;
    if (r->layout == ACROSS) {
        job->groups = cut(r->kept, false, lanes, 1);
        r->leaves = cut(r->reduced, false, 1, 1);
        lanes = longest(&job->groups);
    } else {
        job->groups = cut(r->kept, false, Py_MIN(lanes / r->vector, most_results), 1);
        r->leaves = cut(r->reduced, false, lanes, 1);
        lanes = Py_MAX(longest(&r->leaves), longest(&job->groups) * r->vector);
    }
    r->input_bytes = r->state_bytes = lanes * itemsize;
}

static void plan_for_rows(Job *job, Widths widths, Py_ssize_t most_results)
{
    Reduction *r = &job->shared;
    const Walk *kept = r->kept, *reduced = r->reduced;
    Py_ssize_t vector = r->vector, run = RUN * vector, lanes = STATE_BYTES / widths.state, gathered;
    Py_ssize_t room = Py_MAX(run, ROW_LEAF_BYTES / widths.input);
    Py_ssize_t longest_row = OF_LONGEST_ROW * vector;
    if (r->layout == ACROSS) {
        lanes = 2 * STATE_BYTES / Py_MAX(widths.input, widths.state);
        job->groups = cut(kept, kept->shape[0] >= vector, lanes, vector);
        lanes = longest(&job->groups);
        r->leaves = cut(reduced, true, Py_MIN(Py_MAX(room / lanes & -RUN, RUN), OF_LONGEST_ROW), 1);
        gathered = lanes * longest(&r->leaves);
    } else if (r->layout == INTERLEAVED) {
        job->groups = cut(kept, true, kept->shape[0], 1);
        room = Py_MAX(room / kept->shape[0] & -run, run);
        r->leaves = cut(reduced, true, Py_MIN(room, longest_row), vector);
        lanes = kept->shape[0] * vector;
        gathered = kept->shape[0] * longest(&r->leaves);
    } else {
        /* Shorter rows are gathered, unless their positions must go up evenly. */
        bool by_rows = r->position >= 0 || reduced->shape[0] >= run / 2;
        job->groups = cut(kept, true, Py_MIN(lanes / vector, most_results), 1);
        r->leaves = cut(reduced, by_rows, Py_MIN(room, longest_row), vector);
        lanes = longest(&job->groups) * vector;
        gathered = Py_MIN(room + vector, longest(&job->groups) * longest(&r->leaves));
    }
    r->input_bytes = Py_MAX(gathered * widths.input, r->position < 0 ? 0 : lanes * 8);
    r->state_bytes = (lanes + OF_ROW_LEVELS * vector) * widths.state;
}

int reduce_on_cpu(const Kernel *element, const Kernel *combine, Tensor *const *inputs, int count,
                  const Shape *shape, uint64_t axes, Tensor *const *states)
{
    Job job;
    Reduction *r = &job.shared;
    Walk walks[2];
    Memory memory[MAX_ARGUMENTS];
    char *outputs[MAX_RESULTS];
    r->memory = memory;
    r->element = element;
    r->combine = combine;
    r->dtypes = (element ? element : combine)->dtypes;
    r->parts = combine->outputs;
    r->inputs = element ? element->inputs : r->parts;
    r->position = r->inputs > count ? count : -1;
    plan_walks(r, walks, inputs, shape, axes);

    Widths widths = {1, 1};
    Py_ssize_t narrowest = 8; /* a complex lane is two real ones */
    for (int i = 0; i < r->inputs && i != r->position; i++) {
        memory[i] = (Memory){data_of(inputs[i]), inputs[i]->dtype};
        widths.input = Py_MAX(widths.input, dtype_itemsize[r->dtypes[i]]);
        narrowest = Py_MIN(narrowest, dtype_itemsize[r->dtypes[i]]);
    }
    for (int part = 0; part < r->parts; part++) {
        outputs[part] = data_of(states[part]);
        widths.state = Py_MAX(widths.state, part_size(r, part));
        narrowest = Py_MIN(narrowest, part_size(r, part));
    }
    r->vector = VECTOR_BYTES / narrowest;
    choose_layout(r);
    Py_ssize_t work = r->kept->size * r->reduced->size;
    int threads = pool_threads_for(work);
    Py_ssize_t share = threads == 1 ? r->kept->size : Py_MAX(r->kept->size / (4 * threads), 1);
    (r->is_by_rows ? plan_for_rows : plan_for_stages)(&job, widths, share);

    Py_ssize_t groups = job.groups.count;
    bool by_subtrees = threads > 1 && groups < 4 * threads && r->leaves.count >= 2 * SUBTREES;
    job.outputs = outputs;
    job.groups_per_task = threads == 1 ? groups : (groups - 1) / (4 * threads) + 1;
    job.levels = 65 - __builtin_clzll((unsigned long long)r->leaves.count);
    r->input_bytes = (r->input_bytes + 63) & -64;
    r->state_bytes = (r->state_bytes + 63) & -64;
    job.scratch_bytes = r->inputs * r->input_bytes +
                        (job.levels + (by_subtrees ? SUBTREES : 1)) * r->parts * r->state_bytes;
    char *allocation = PyMem_Malloc((size_t)(threads * job.scratch_bytes + 64));
    if (!allocation)
        return discard(PyErr_NoMemory());
    r->scratch = allocation + (-(uintptr_t)allocation & 63);

    Unlocked unlocked;
    unlock_gil(&unlocked, work, inputs, count);
    if (by_subtrees)
        run_by_subtrees(&job, threads);
    else if (threads == 1)
        run_groups(&job, 0, 0);
    else
        pool_run(run_groups, &job, (groups - 1) / job.groups_per_task + 1, threads);
    relock_gil(&unlocked);
    PyMem_Free(allocation);
    return 0;
}
