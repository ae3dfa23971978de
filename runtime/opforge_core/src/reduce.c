/* Pairwise reduction along any axes, built from the elementwise `combine` loop.

   A leaf is a block of lanes, and leaves are combined lane by lane in a balanced tree. The lanes
   are either neighbouring results, or neighbouring elements of one result, which are then folded
   in halves. Either way the rounding error grows with the logarithm of the count.

   Threads take whole results, or whole subtrees, so their number never changes the tree. */
#include "kernel.h"
#include "pool.h"

enum {
    LEAF_BYTES = 4 << 10,
    LONG_RUN = 32,    /* reduced elements that are worth a pass of their own */
    SUBTREES = 16,    /* that threads share, where there are too few results to */
    FEW_RESULTS = 16, /* too few to fill the lanes */
};

typedef struct {
    Py_ssize_t lanes;
    char *parts[MAX_RESULTS]; /* one array for each part of the state */
} States;

typedef struct {
    const Kernel *element, *combine;
    int inputs, parts;
    const Walk *kept, *reduced;
    const Memory *memory;
    bool lanes_are_results;
    Py_ssize_t capacity;            /* lanes in a block */
    Py_ssize_t result, result_lanes; /* the results being computed */
    char *scratch;                  /* a block for each input, then `parts` for each tree level */
    Py_ssize_t block_bytes;
} Reduction;

static char *block_at(const Reduction *r, int index) { return r->scratch + index * r->block_bytes; }

static States level_blocks(const Reduction *r, int level, Py_ssize_t lanes)
{
    States states;
    states.lanes = lanes;
    for (int part = 0; part < r->parts; part++)
        states.parts[part] = block_at(r, r->inputs + level * r->parts + part);
    return states;
}

static States read_leaf(const Reduction *r, Py_ssize_t leaf, int level)
{
    const Walk *along = r->lanes_are_results ? r->kept : r->reduced;
    Py_ssize_t start = r->lanes_are_results ? r->result : leaf * r->capacity;
    Py_ssize_t lanes =
        r->lanes_are_results ? r->result_lanes : Py_MIN(r->capacity, r->reduced->size - start);
    States states = level_blocks(r, level, lanes);
    char *pointers[MAX_OPERANDS];
    for (int i = 0; i < r->inputs; i++) {
        Memory memory = r->memory[i];
        memory.data += r->lanes_are_results ? walk_offset(r->reduced, i, leaf)
                                            : walk_offset(r->kept, i, r->result);
        DType dtype = (r->element ? r->element : r->combine)->dtypes[i];
        if (!(pointers[i] = walk_in_place(along, i, memory, dtype, start, lanes))) {
            pointers[i] = r->element ? block_at(r, i) : states.parts[i];
            walk_gather(along, i, memory, dtype, start, lanes, pointers[i]);
        }
    }
    for (int part = 0; part < r->parts; part++) {
        if (r->element)
            pointers[r->inputs + part] = states.parts[part];
        else
            states.parts[part] = pointers[part];
    }
    if (r->element)
        r->element->loop(lanes, pointers);
    return states;
}

/* `left` has at least as many lanes as `right`; those without a partner pass through. */
static States combine(const Reduction *r, const States *left, const States *right, int level)
{
    States merged = level_blocks(r, level, left->lanes);
    char *pointers[3 * MAX_RESULTS];
    for (int part = 0; part < r->parts; part++) {
        pointers[part] = left->parts[part];
        pointers[r->parts + part] = right->parts[part];
        pointers[2 * r->parts + part] = merged.parts[part];
        Py_ssize_t itemsize = dtype_itemsize[r->combine->dtypes[part]];
        if (left->lanes > right->lanes && merged.parts[part] != left->parts[part])
            memcpy(merged.parts[part] + right->lanes * itemsize,
                   left->parts[part] + right->lanes * itemsize,
                   (size_t)((left->lanes - right->lanes) * itemsize));
    }
    r->combine->loop(right->lanes, pointers);
    return merged;
}

static States combine_leaves(const Reduction *r, Py_ssize_t first, Py_ssize_t count, int level)
{
    if (count == 1)
        return read_leaf(r, first, level);
    Py_ssize_t half = (count + 1) / 2;
    States left = combine_leaves(r, first, half, level);
    States right = combine_leaves(r, first + half, count - half, level + 1);
    return combine(r, &left, &right, level);
}

static States fold_lanes(const Reduction *r, States states)
{
    while (states.lanes > 1) {
        States upper;
        upper.lanes = states.lanes / 2;
        states.lanes -= upper.lanes;
        for (int part = 0; part < r->parts; part++)
            upper.parts[part] =
                states.parts[part] + states.lanes * dtype_itemsize[r->combine->dtypes[part]];
        states = combine(r, &states, &upper, 0);
    }
    return states;
}

static void store(const Reduction *r, States states, char *const *outputs)
{
    if (!r->lanes_are_results)
        states = fold_lanes(r, states);
    for (int part = 0; part < r->parts; part++) {
        Py_ssize_t itemsize = dtype_itemsize[r->combine->dtypes[part]];
        memcpy(outputs[part] + r->result * itemsize, states.parts[part],
               (size_t)(states.lanes * itemsize));
    }
}

/* A group is the results that one tree computes. Each thread has its own scratch. */
typedef struct {
    Reduction shared;
    char *const *outputs;
    Py_ssize_t leaves, groups, groups_per_task, scratch_bytes;
    int levels; /* of scratch that a thread needs; each subtree's result has a level beyond them */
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

static void run_groups(void *argument, ptrdiff_t task, int thread)
{
    const Job *job = argument;
    Reduction r = for_thread(job, thread);
    Py_ssize_t first = task * job->groups_per_task;
    for (Py_ssize_t group = first; group < Py_MIN(job->groups, first + job->groups_per_task); group++) {
        choose_group(&r, group);
        store(&r, combine_leaves(&r, 0, job->leaves, 0), job->outputs);
    }
}

static void run_subtree(void *argument, ptrdiff_t task, int thread)
{
    Job *job = argument;
    Reduction r = for_thread(job, thread);
    Py_ssize_t first = 0, count = job->leaves;
    for (int bit = SUBTREES / 2; bit; bit /= 2) { /* the halves that combine_leaves would take */
        Py_ssize_t half = (count + 1) / 2;
        first += task & bit ? half : 0;
        count = task & bit ? count - half : half;
    }
    States found = combine_leaves(&r, first, count, 0);
    States *kept = &job->subtrees[task];
    *kept = level_blocks(&job->shared, job->levels + (int)task, found.lanes);
    for (int part = 0; part < r.parts; part++)
        memcpy(kept->parts[part], found.parts[part],
               (size_t)(found.lanes * dtype_itemsize[r.combine->dtypes[part]]));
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
                subtrees[i] = combine(r, &subtrees[i], &subtrees[i + width], job->levels + i);
        store(r, subtrees[0], job->outputs);
    }
}

/* Results are walked in C order, as they are stored; reduced axes in the order of memory. */
static void plan_walks(Reduction *r, Walk walks[2], Tensor *const *inputs, const Shape *shape,
                       uint64_t axes)
{
    r->kept = &walks[0];
    r->reduced = &walks[1];
    int order[MAX_DIMS];
    Py_ssize_t strides[MAX_ARGUMENTS];
    for (int i = 0; i < shape->ndim; i++)
        order[i] = shape->ndim - 1 - i;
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
                strides[i] = broadcast_stride(inputs[i], shape->ndim, axis);
            walk_add_axis(walk, shape->dims[axis], strides);
        }
    }
    bool reduced_is_inner = Py_ABS(r->reduced->strides[0][0]) < Py_ABS(r->kept->strides[0][0]);
    r->lanes_are_results =
        r->reduced->size < LONG_RUN ? r->kept->size > 1
                                   : !reduced_is_inner && r->kept->size >= FEW_RESULTS;
}

int reduce_on_cpu(const Kernel *element, const Kernel *combine_kernel, Tensor *const *inputs,
                  const Shape *shape, uint64_t axes, Tensor *const *states)
{
    Reduction r;
    Walk walks[2];
    Memory memory[MAX_ARGUMENTS];
    r.memory = memory;
    r.element = element;
    r.combine = combine_kernel;
    r.parts = combine_kernel->outputs;
    r.inputs = element ? element->inputs : r.parts;
    plan_walks(&r, walks, inputs, shape, axes);

    int itemsize = 1;
    char *outputs[MAX_RESULTS];
    for (int i = 0; i < r.inputs; i++) {
        memory[i] = (Memory){data_of(inputs[i]), inputs[i]->dtype};
        if (element)
            itemsize = Py_MAX(itemsize, dtype_itemsize[element->dtypes[i]]);
    }
    for (int part = 0; part < r.parts; part++) {
        outputs[part] = data_of(states[part]);
        itemsize = Py_MAX(itemsize, dtype_itemsize[combine_kernel->dtypes[part]]);
    }
    r.capacity = Py_MIN(LEAF_BYTES / itemsize, r.lanes_are_results ? r.kept->size : r.reduced->size);
    r.block_bytes = (r.capacity * itemsize + 63) & ~(Py_ssize_t)63;
    Py_ssize_t leaves =
        r.lanes_are_results ? r.reduced->size : (r.reduced->size + r.capacity - 1) / r.capacity;
    int levels = 64 - __builtin_clzll((unsigned long long)leaves);
    Py_ssize_t work = r.kept->size * r.reduced->size;
    Py_ssize_t groups = r.lanes_are_results ? (r.kept->size + r.capacity - 1) / r.capacity : r.kept->size;
    int threads = pool_threads_for(work);
    bool by_subtrees = threads > 1 && groups < 4 * threads && leaves >= SUBTREES;
    Py_ssize_t bytes = (r.inputs + (levels + by_subtrees * SUBTREES) * r.parts) * r.block_bytes;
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
    job.levels = levels;
    Unlocked unlocked;
    unlock_gil(&unlocked, work, inputs, r.inputs);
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
