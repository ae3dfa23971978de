/* Pairwise reduction along any axes, built from the elementwise `combine` loop.

   A leaf is a block of lanes, and leaves are combined lane by lane in a balanced tree. The lanes
   are either neighbouring results, or neighbouring elements of one result, which are folded down
   to one vector. Either way the rounding error grows with the logarithm of the count.

   Threads take whole results, or whole subtrees, so their number never changes the tree. */
#include "kernel.h"
#include "pool.h"

enum {
    LEAF_BYTES = 4 << 10,
    RUN_LEAF_BYTES = 16 << 10, /* of a leaf that is cut to an eighth as it is read */
    LONG_RUN = 32,    /* reduced elements that are worth a pass of their own */
    SUBTREES = 16,    /* that threads share, where there are too few results to */
    FEW_RESULTS = 16, /* too few to fill the lanes */
    CACHE_LINE = 64,
    VECTOR_BYTES = 64, /* the widest; the same for every CPU, as it shapes the tree */
};

/* Always passed by address: copying one just after it is written stalls the CPU. */
typedef struct {
    Py_ssize_t lanes;
    char *parts[MAX_RESULTS]; /* one array for each part of the state */
} States;

typedef struct {
    const Kernel *element, *combine;
    int inputs, parts;
    int position; /* the input that counts the elements, or -1. Its strides are in elements. */
    const Walk *kept, *reduced;
    const Memory *memory;
    bool lanes_are_results;
    Py_ssize_t capacity;            /* lanes in a block */
    Py_ssize_t vector;              /* the fewest lanes that keep the loop vectorised */
    Py_ssize_t result, result_lanes; /* the results being computed */
    char *scratch;                  /* a block for each input, then `parts` for each tree level */
    Py_ssize_t block_bytes;
} Reduction;

static char *block_at(const Reduction *r, int index) { return r->scratch + index * r->block_bytes; }

static char *state_block(const Reduction *r, int level, int part)
{
    return block_at(r, r->inputs + level * r->parts + part);
}

static Py_ssize_t part_size(const Reduction *r, int part)
{
    return dtype_itemsize[r->combine->dtypes[part]];
}

/* Where a leaf's elements are: a stretch of one walk, at one position of the other. */
typedef struct {
    const Walk *along, *across;
    Py_ssize_t start, lanes, row;
} Leaf;

static Py_ssize_t left_in_row(const Walk *walk, Py_ssize_t start)
{
    return walk->shape[0] - (walk->ndim == 1 ? start : start % walk->shape[0]);
}

static void count_positions(const Reduction *r, const Leaf *leaf, int64_t *positions)
{
    const Walk *walk = leaf->along;
    Py_ssize_t base = walk_offset(leaf->across, r->position, leaf->row);
    for (Py_ssize_t done = 0, n; done < leaf->lanes; done += n) {
        Py_ssize_t start = leaf->start + done, step = walk->strides[0][r->position];
        int64_t position = base + walk_offset(walk, r->position, start);
        n = Py_MIN(leaf->lanes - done, left_in_row(walk, start));
        if (!step)
            casts[DT_I64][DT_I64](n, (char *)&position, 0, (char *)(positions + done), sizeof position);
        for (Py_ssize_t i = 0; step && i < n; i++, position += step)
            positions[done + i] = position;
    }
}

/* The next leaf lies a row further on, which the CPU can't foresee. */
static void prefetch(const char *leaf, Py_ssize_t step, Py_ssize_t bytes)
{
    for (Py_ssize_t offset = 0; step && offset < bytes; offset += CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)leaf + (uintptr_t)(step + offset)));
}

static char *read_input(const Reduction *r, const Leaf *leaf, int input, char *block)
{
    if (input == r->position) {
        count_positions(r, leaf, (int64_t *)block);
        return block;
    }
    Memory memory = r->memory[input];
    memory.data += walk_offset(leaf->across, input, leaf->row);
    DType dtype = (r->element ? r->element : r->combine)->dtypes[input];
    char *array = walk_in_place(leaf->along, input, memory, dtype, leaf->start, leaf->lanes);
    if (!array)
        walk_gather(leaf->along, input, memory, dtype, leaf->start, leaf->lanes, block);
    else if (r->lanes_are_results && r->element)
        prefetch(array, leaf->across->strides[0][input], leaf->lanes * dtype_itemsize[dtype]);
    return array ? array : block;
}

/* The states of a leaf's elements. Where they must be written, they go to `states->parts`. */
static void read_elements(const Reduction *r, const Leaf *leaf, States *states)
{
    char *pointers[MAX_OPERANDS];
    for (int i = 0; i < r->inputs; i++)
        pointers[i] = read_input(r, leaf, i, r->element ? block_at(r, i) : states->parts[i]);
    for (int part = 0; part < r->parts; part++) {
        if (r->element)
            pointers[r->inputs + part] = states->parts[part];
        else
            states->parts[part] = pointers[part];
    }
    if (r->element)
        r->element->loop(leaf->lanes, pointers);
    states->lanes = leaf->lanes;
}

static bool can_read_runs(const Reduction *r, const Leaf *leaf)
{
    const Walk *walk = r->reduced;
    if (r->lanes_are_results || !r->combine->loop_of_run || leaf->lanes < 8 * r->vector)
        return false;
    return r->position < 0 ||
           (walk->strides[0][r->position] == 1 && leaf->lanes <= left_in_row(walk, leaf->start));
}

/* Each run of eight vectors becomes one, and the elements left over follow as they are. */
static void read_runs(const Reduction *r, Leaf *leaf, States *states)
{
    char *pointers[MAX_OPERANDS];
    Py_ssize_t whole = leaf->lanes & -8 * r->vector, left = leaf->lanes - whole;
    for (int i = 0; i < r->inputs; i++) {
        leaf->lanes = i == r->position ? 1 : whole;
        pointers[i] = read_input(r, leaf, i, block_at(r, i));
    }
    for (int part = 0; part < r->parts; part++)
        pointers[r->inputs + part] = states->parts[part];
    r->combine->loop_of_run(states->lanes = whole / 8, pointers);
    if (!left)
        return;
    leaf->start += whole;
    leaf->lanes = left;
    States others;
    for (int part = 0; part < r->parts; part++)
        pointers[part] = others.parts[part] = states->parts[part] + states->lanes * part_size(r, part);
    read_elements(r, leaf, &others);
    for (int part = 0; part < r->parts; part++)
        if (others.parts[part] != pointers[part])
            memcpy(pointers[part], others.parts[part], (size_t)(left * part_size(r, part)));
    states->lanes += left;
}

static void read_leaf(const Reduction *r, Py_ssize_t index, int level, States *states)
{
    Py_ssize_t start = index * r->capacity;
    Leaf leaf = {r->reduced, r->kept, start, Py_MIN(r->capacity, r->reduced->size - start), r->result};
    if (r->lanes_are_results)
        leaf = (Leaf){r->kept, r->reduced, r->result, r->result_lanes, index};
    for (int part = 0; part < r->parts; part++)
        states->parts[part] = state_block(r, level, part);
    if (can_read_runs(r, &leaf))
        read_runs(r, &leaf, states);
    else
        read_elements(r, &leaf, states);
}

/* Combines `right` into `left`, which has at least as many lanes; the rest pass through. */
static void combine(const Reduction *r, States *left, const States *right, int level)
{
    char *pointers[3 * MAX_RESULTS];
    for (int part = 0; part < r->parts; part++) {
        char *merged = state_block(r, level, part);
        Py_ssize_t paired = right->lanes * part_size(r, part);
        if (left->lanes > right->lanes && merged != left->parts[part])
            memcpy(merged + paired, left->parts[part] + paired,
                   (size_t)(left->lanes * part_size(r, part) - paired));
        pointers[part] = left->parts[part];
        pointers[r->parts + part] = right->parts[part];
        pointers[2 * r->parts + part] = left->parts[part] = merged;
    }
    r->combine->loop(right->lanes, pointers);
}

/* `pointers` starts with the parts of eight states, each with as many lanes as `merged`. */
static void combine_eight(const Reduction *r, char **pointers, int level, States *merged)
{
    for (int part = 0; part < r->parts; part++)
        pointers[8 * r->parts + part] = merged->parts[part] = state_block(r, level, part);
    r->combine->loop_of_eight(merged->lanes, pointers);
}

/* Folds `rows` rows, each `width` lanes long, until at most `wanted` are left, a power of two. */
static void fold(const Reduction *r, States *states, Py_ssize_t rows, Py_ssize_t width,
                 Py_ssize_t wanted, int level)
{
    while (rows > wanted) {
        if (r->combine->loop_of_eight && (rows & (8 * wanted - 1)) == 0) {
            char *pointers[9 * MAX_RESULTS];
            rows /= 8;
            states->lanes = rows * width;
            for (int part = 0; part < r->parts; part++)
                for (int i = 0; i < 8; i++)
                    pointers[i * r->parts + part] =
                        states->parts[part] + i * states->lanes * part_size(r, part);
            combine_eight(r, pointers, level, states);
            continue;
        }
        /* A power of two stays, so that only the first step can end in a partial vector. */
        Py_ssize_t lower = (Py_ssize_t)1 << (63 - __builtin_clzll((unsigned long long)rows - 1));
        States upper;
        upper.lanes = (rows - lower) * width;
        states->lanes = lower * width;
        for (int part = 0; part < r->parts; part++)
            upper.parts[part] = states->parts[part] + states->lanes * part_size(r, part);
        combine(r, states, &upper, level);
        rows = lower;
    }
}

/* Leaves stay in whole eights as long as they can. */
static Py_ssize_t left_share(Py_ssize_t count)
{
    return count > 8 ? (count + 15) / 16 * 8 : (count + 1) / 2;
}

static void combine_leaves(const Reduction *r, Py_ssize_t first, Py_ssize_t count, int level,
                           States *states)
{
    if (count == 1) {
        read_leaf(r, first, level, states);
        if (!r->lanes_are_results)
            fold(r, states, states->lanes, 1, r->vector, level);
    } else if (count == 8 && r->lanes_are_results && r->combine->loop_of_eight) {
        char *pointers[9 * MAX_RESULTS];
        for (int i = 0; i < 8; i++) {
            read_leaf(r, first + i, level + i, states);
            for (int part = 0; part < r->parts; part++)
                pointers[i * r->parts + part] = states->parts[part];
        }
        combine_eight(r, pointers, level, states);
    } else {
        Py_ssize_t half = left_share(count);
        States right;
        combine_leaves(r, first, half, level, states);
        combine_leaves(r, first + half, count - half, level + 1, &right);
        combine(r, states, &right, level);
    }
}

/* Each row of `states` has a lane for each of `width` results, from `first` on. */
static void store(const Reduction *r, States *states, Py_ssize_t first, Py_ssize_t width,
                  char *const *outputs)
{
    fold(r, states, states->lanes / width, width, 1, 0);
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
                combine(r, &subtrees[i], &subtrees[i + width], job->levels + i);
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
