/* Planning a reduction, and sharing it among threads. They take whole results, or whole subtrees,
   so their number never changes the tree. */
#include "loops/reduce.h"

#include "loops/pool.h"

enum {
    LEAF_BYTES = 4 << 10,
    RUN_LEAF_BYTES = 16 << 10, /* of a leaf that is cut to an eighth as it is read */
    LONG_RUN = 32,    /* reduced elements that are worth a pass of their own */
    SUBTREES = 16,    /* that threads share, where there are too few results to */
    FEW_RESULTS = 16, /* too few to fill the lanes */
    VECTOR_BYTES = 64, /* the widest; the same for every CPU, as it shapes the tree */
};

/* Each row of `states` has a lane for each of `width` results, from `first` on. */
static void store(const Reduction *r, States *states, Py_ssize_t first, Py_ssize_t width,
                  char *const *outputs)
{
    fold_rows(r, states, states->lanes / width, width, 1, 0);
    for (int part = 0; part < r->parts; part++)
        memcpy(outputs[part] + first * part_size(r, part), states->parts[part],
               (size_t)(width * part_size(r, part)));
}

/* A group is the results that one tree computes. Each thread has its own scratch. */
typedef struct {
    Reduction shared;
    char *const *outputs;
    Py_ssize_t leaves, groups, groups_per_task, scratch_bytes;
    Py_ssize_t batch; /* groups of one result, whose last vectors are folded together */
    int levels;       /* of scratch that a tree needs; a batch, or each subtree, has one more */
    States subtrees[SUBTREES];
} Job;

static void choose_group(Reduction *r, Py_ssize_t group)
{
    r->result = r->lanes_are_results ? group * r->capacity : group;
    r->result_lanes = r->lanes_are_results ? Py_MIN(r->capacity, r->kept->size - r->result) : 1;
}

static Reduction for_thread(const Job *job, int thread)
{
    Reduction r = job->shared;
    r.scratch += thread * job->scratch_bytes;
    return r;
}

/* Folding one vector is scalar work, so each result's becomes a column, and the rows are folded. */
static void run_batch(const Job *job, Reduction *r, Py_ssize_t first, Py_ssize_t count)
{
    States columns, found;
    columns.lanes = 0;
    for (int part = 0; part < r->parts; part++)
        columns.parts[part] = state_block(r, job->levels, part);
    for (Py_ssize_t i = 0; i < count; i++) {
        choose_group(r, first + i);
        combine_leaves(r, 0, job->leaves, 0, &found);
        columns.lanes += found.lanes;
        for (int part = 0; part < r->parts; part++) {
            DType dtype = r->combine->dtypes[part];
            Py_ssize_t itemsize = dtype_itemsize[dtype];
            casts[dtype][dtype](found.lanes, found.parts[part], itemsize,
                                columns.parts[part] + i * itemsize, count * itemsize);
        }
    }
    store(r, &columns, first, count, job->outputs);
}

static void run_groups(void *argument, ptrdiff_t task, int thread)
{
    const Job *job = argument;
    Reduction r = for_thread(job, thread);
    Py_ssize_t first = task * job->groups_per_task;
    Py_ssize_t end = Py_MIN(job->groups, first + job->groups_per_task);
    for (Py_ssize_t group = first; group < end; group += job->batch) {
        if (job->batch > 1) {
            run_batch(job, &r, group, Py_MIN(job->batch, end - group));
        } else {
            States found;
            choose_group(&r, group);
            combine_leaves(&r, 0, job->leaves, 0, &found);
            store(&r, &found, r.result, r.result_lanes, job->outputs);
        }
    }
}

static void run_subtree(void *argument, ptrdiff_t task, int thread)
{
    Job *job = argument;
    Reduction r = for_thread(job, thread);
    Py_ssize_t first = 0, count = job->leaves;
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
    for (Py_ssize_t group = 0; group < job->groups; group++) {
        choose_group(r, group);
        pool_run(run_subtree, job, SUBTREES, threads);
        for (int width = 1; width < SUBTREES; width *= 2)
            for (int i = 0; i < SUBTREES; i += 2 * width)
                combine_states(r, &subtrees[i], &subtrees[i + width], job->levels + i);
        store(r, &subtrees[0], r->result, r->result_lanes, job->outputs);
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
    bool reduced_is_inner = Py_ABS(r->reduced->strides[0][0]) < Py_ABS(r->kept->strides[0][0]);
    r->lanes_are_results =
        r->reduced->size < LONG_RUN ? r->kept->size > 1
                                   : !reduced_is_inner && r->kept->size >= FEW_RESULTS;
}

int reduce_on_cpu(const Kernel *element, const Kernel *combine_kernel, Tensor *const *inputs,
                  int count, const Shape *shape, uint64_t axes, Tensor *const *states)
{
    Reduction r;
    Walk walks[2];
    Memory memory[MAX_ARGUMENTS];
    r.memory = memory;
    r.element = element;
    r.combine = combine_kernel;
    r.parts = combine_kernel->outputs;
    r.inputs = element ? element->inputs : r.parts;
    r.position = r.inputs > count ? count : -1;
    plan_walks(&r, walks, inputs, shape, axes);

    int itemsize = 1, narrowest = MAX_ITEMSIZE;
    char *outputs[MAX_RESULTS];
    for (int i = 0; i < r.inputs; i++) {
        if (i != r.position)
            memory[i] = (Memory){data_of(inputs[i]), inputs[i]->dtype};
        if (element)
            itemsize = Py_MAX(itemsize, dtype_itemsize[element->dtypes[i]]);
    }
    for (int part = 0; part < r.parts; part++) {
        outputs[part] = data_of(states[part]);
        itemsize = Py_MAX(itemsize, dtype_itemsize[combine_kernel->dtypes[part]]);
        narrowest = Py_MIN(narrowest, dtype_itemsize[combine_kernel->dtypes[part]]);
    }
    int leaf_bytes = !r.lanes_are_results && combine_kernel->loop_of_run ? RUN_LEAF_BYTES : LEAF_BYTES;
    if (r.lanes_are_results && r.parts > 1) /* so that eight leaves' states stay in the L1 cache */
        leaf_bytes /= r.parts > 2 ? 4 : 2;
    r.capacity = Py_MIN(leaf_bytes / itemsize, r.lanes_are_results ? r.kept->size : r.reduced->size);
    r.vector = VECTOR_BYTES / Py_MIN(narrowest, 8); /* a complex lane is two real ones */
    Py_ssize_t batch = r.lanes_are_results ? 1 : Py_MIN(LEAF_BYTES / itemsize / r.vector, r.kept->size);
    r.block_bytes = (Py_MAX(r.capacity, batch * r.vector) * itemsize + 63) & ~(Py_ssize_t)63;
    Py_ssize_t leaves =
        r.lanes_are_results ? r.reduced->size : (r.reduced->size + r.capacity - 1) / r.capacity;
    int depth = 64 - __builtin_clzll((unsigned long long)leaves);
    int levels = depth + 1 + (leaves >= 8 ? 7 : 0); /* eight leaves may be read at once */
    Py_ssize_t work = r.kept->size * r.reduced->size;
    Py_ssize_t groups = r.lanes_are_results ? (r.kept->size + r.capacity - 1) / r.capacity : r.kept->size;
    int threads = pool_threads_for(work);
    bool by_subtrees = threads > 1 && groups < 4 * threads && leaves >= 8 * SUBTREES;
    Py_ssize_t bytes = (r.inputs + (levels + (by_subtrees ? SUBTREES : 1)) * r.parts) * r.block_bytes;
    char *allocation = PyMem_Malloc((size_t)(threads * bytes + 64));
    if (!allocation)
        return discard(PyErr_NoMemory());
    r.scratch = allocation + (-(uintptr_t)allocation & 63);

    Job job;
    job.shared = r;
    job.outputs = outputs;
    job.leaves = leaves;
    job.groups = groups;
    job.groups_per_task = threads == 1 ? groups : (groups - 1) / (4 * threads) + 1;
    job.scratch_bytes = bytes;
    job.batch = batch;
    job.levels = levels;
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
