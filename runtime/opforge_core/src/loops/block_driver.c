/* Feeds a loop with core dimensions, and shares its rows among threads; or, if they are few and
   long, the passes over each.

   A gradient that rows share is summed in leaves of a fixed number of rows, and the leaves pairwise.
   The shapes alone decide those, so the sum doesn't depend on the number of threads. */
#include "loops/core_loops.h"
#include "loops/pool.h"
#include "opforge/block_context.h"

#include <stdatomic.h>

enum {
    BUFFER_BYTES = 16 << 10,            /* of the rows that are converted at a time */
    TRANSPOSED_ROWS = 16,               /* so that a cache line is read once */
    MOST_TRANSPOSED_BYTES = 16 << 20,
    ADDS_PER_LEAF = 32,                 /* to each element of a sum, on average */
    LEAST_LEAF_ELEMENTS = 2048,
    MOST_SUMMING_TASKS = 16,            /* each holds a partial sum */
    LINE = 64,
    LEAST_LANES = 16,                   /* of a group, for the loop in lanes to pay */
    LARGEST_IN_LANES = 128,             /* elements of a block */
    LARGEST_IN_FEW_LANES = 512,         /* of a transposed one, if most lanes would be idle */
    LONGEST_FETCHED = 512,              /* or the next group would push this one out of the cache */
    MOST_GROUPS = 8,                    /* of lanes, that are copied together */
    MOST_GROUPED_BYTES = 256 << 10,
    MOST_TASKS_IN_A_BLOCK = 256,
    STACK_BYTES = 4096,                 /* of buffers, and of scratch, that cost no allocation */
};

typedef struct {
    BlockCall *call;
    bool is_in_lanes;
    int block_threads; /* those that share each block, or 0 */
    Py_ssize_t capacity, leaf_rows, task_rows;
    size_t sum_bytes;
    char *sums; /* one for each task */
    atomic_bool failed, lacks_memory;
} Job;

typedef struct {
    of_context context; /* first, for `reserve` */
    Job *job;
    char *scratch, *memory, *buffers[MAX_OPERANDS];
    size_t scratch_bytes;
    char *stack; /* room for small buffers, and then for a small scratch */
    const char *held[MAX_OPERANDS]; /* the shared block that a buffer has */
    ptrdiff_t steps[MAX_OPERANDS];
} Worker;

static size_t whole_lines(size_t bytes) { return (bytes + 2 * LINE - 1) & ~(size_t)(LINE - 1); }

static size_t block_bytes(const BlockOperand *operand)
{
    return (size_t)operand->size * (size_t)dtype_itemsize[operand->wanted];
}

static Py_ssize_t row_step(const BlockCall *call, int operand)
{
    return call->batch.ndim ? call->batch.strides[0][operand] : 0;
}

static char *allocate(Job *job, size_t bytes)
{
    char *memory = bytes < PY_SSIZE_T_MAX / 2 ? aligned_alloc(LINE, whole_lines(bytes)) : NULL;
    if (!memory)
        job->lacks_memory = true;
    else
        ask_for_huge_pages(memory, (Py_ssize_t)bytes);
    return memory;
}

static void release(const Worker *worker, char *memory)
{
    if (memory != worker->stack && memory != worker->stack + STACK_BYTES)
        free(memory);
}

static char *reserve(of_blocks *context, size_t bytes)
{
    Worker *worker = (Worker *)context;
    if (bytes > worker->scratch_bytes) {
        release(worker, worker->scratch);
        worker->scratch = bytes <= STACK_BYTES ? worker->stack + STACK_BYTES : allocate(worker->job, bytes);
        worker->scratch_bytes = worker->scratch ? bytes : 0;
        if (worker->scratch) /* an index out of range reads an element that may never be set */
            memset(worker->scratch, 0, Py_MIN(bytes, (size_t)LINE));
    }
    return worker->scratch;
}

static Py_ssize_t buffered_rows(const Job *job, int index)
{
    const BlockOperand *operand = &job->call->operands[index];
    if (job->is_in_lanes)
        return row_step(job->call, index) ? job->capacity : OF_BLOCK_LANES;
    bool is_shared = !operand->is_packed && !operand->is_output && !row_step(job->call, index);
    return !operand->is_buffered ? 0 : is_shared ? 1 : job->capacity;
}

static bool start_worker(Worker *worker, Job *job, char *stack)
{
    const BlockCall *call = job->call;
    *worker = (Worker){{.call = {worker->steps, call->integers, call->reals, reserve, false}}, .job = job,
                       .stack = stack};
    size_t starts[MAX_OPERANDS], bytes = 0;
    for (int i = 0; i < call->count; i++) {
        starts[i] = bytes;
        bytes += whole_lines((size_t)buffered_rows(job, i) * block_bytes(&call->operands[i]));
    }
    if (!(worker->memory = bytes <= STACK_BYTES ? stack : allocate(job, bytes)))
        return false;
    for (int i = 0; i < call->count; i++)
        memset(worker->buffers[i] = worker->memory + starts[i], 0, LINE);
    return true;
}

static void add_into(char *total, const char *term, size_t bytes, DType dtype)
{
    if (dtype == DT_F32 || dtype == DT_C64)
        for (size_t i = 0; i < bytes / sizeof(float); i++)
            ((float *)total)[i] += ((const float *)term)[i];
    else
        for (size_t i = 0; i < bytes / sizeof(double); i++)
            ((double *)total)[i] += ((const double *)term)[i];
}

static void add_sums(const BlockCall *call, char *total, const char *term)
{
    for (const BlockOperand *each = call->operands; each < call->operands + call->count; each++)
        if (each->is_summed)
            add_into(total + each->sum_offset, term + each->sum_offset, each->sum_bytes, each->wanted);
}

/* Where the loop finds an operand's next rows. */
static char *present(Worker *worker, int index, char *first, Py_ssize_t rows)
{
    const BlockOperand *operand = &worker->job->call->operands[index];
    Py_ssize_t step = row_step(worker->job->call, index);
    worker->steps[index] = Py_MAX(operand->size, 1);
    if (!operand->is_buffered) {
        if (operand->is_summed || step || !operand->is_output)
            worker->steps[index] = operand->is_summed ? 0 : step / dtype_itemsize[operand->wanted];
        return first;
    }
    if (operand->is_output)
        return worker->buffers[index];
    if (!step) {
        worker->steps[index] = 0;
        rows = buffered_rows(worker->job, index);
    }
    if (step || worker->held[index] != first)
        copy_blocks(operand, first, step, rows, worker->buffers[index]);
    worker->held[index] = first;
    return worker->buffers[index];
}

static void deliver(Worker *worker, int index, char *first, Py_ssize_t rows)
{
    const BlockOperand *operand = &worker->job->call->operands[index];
    Py_ssize_t step = row_step(worker->job->call, index);
    size_t bytes = block_bytes(operand);
    if (!operand->is_summed)
        copy_blocks(operand, first, step, rows, worker->buffers[index]);
    for (Py_ssize_t row = 0; operand->is_summed && row < rows; row++)
        add_into(first + row * step, worker->buffers[index] + (size_t)row * bytes, bytes,
                 operand->wanted);
}

typedef struct {
    const Worker *scout;
    char *const *arrays;
} SharedPass;

/* A copy of the scout finds its scratch memory large enough, and so shares it. */
static void run_part_of_pass(void *opaque, ptrdiff_t task, int Py_UNUSED(thread))
{
    const SharedPass *pass = opaque;
    const BlockCall *call = pass->scout->job->call;
    Worker worker = *pass->scout;
    char *arrays[1 + MAX_OPERANDS] = {(char *)&worker.context};
    memcpy(arrays + 1, pass->arrays + 1, (size_t)call->count * sizeof *arrays);
    worker.context.task = task;
    worker.context.reached = 0;
    call->loop(1, arrays);
}

/* As block_context.h describes. */
static void share_block(Worker *scout, char *const *arrays)
{
    Job *job = scout->job;
    of_context *sharing = &scout->context;
    sharing->tasks = Py_MIN(4 * job->block_threads, MOST_TASKS_IN_A_BLOCK);
    sharing->task = OF_SCOUT;
    sharing->trees = NULL;
    for (sharing->pass = 0; !job->lacks_memory; sharing->pass++) {
        sharing->reached = 0;
        sharing->tree_bytes = 0;
        job->call->loop(1, arrays);
        if (sharing->reached <= sharing->pass)
            break;
        void **trees = realloc(sharing->trees, (size_t)sharing->reached * sizeof *trees);
        if (!trees) {
            job->lacks_memory = true;
            break;
        }
        sharing->trees = trees;
        if ((trees[sharing->pass] = allocate(job, sharing->tree_bytes)))
            pool_run(run_part_of_pass, &(SharedPass){scout, arrays}, sharing->tasks, job->block_threads);
    }
    while (sharing->pass--)
        free(sharing->trees[sharing->pass]);
    free(sharing->trees);
}

static void run_blockwise(Worker *worker, char *const *firsts, Py_ssize_t rows)
{
    const BlockCall *call = worker->job->call;
    char *arrays[1 + MAX_OPERANDS] = {(char *)&worker->context};
    for (int i = 0; i < call->count; i++)
        arrays[1 + i] = present(worker, i, firsts[i], rows);
    if (!worker->job->block_threads)
        call->loop(rows, arrays);
    for (Py_ssize_t row = 0; worker->job->block_threads && row < rows; row++) {
        share_block(worker, arrays);
        for (int i = 0; i < call->count; i++) {
            const BlockOperand *operand = &call->operands[i];
            Py_ssize_t step = operand->is_packed ? operand->size : worker->steps[i];
            arrays[1 + i] += row + 1 < rows ? step * dtype_itemsize[operand->wanted] : 0;
        }
    }
    for (int i = 0; i < call->count && !worker->job->lacks_memory; i++)
        if (call->operands[i].is_output && call->operands[i].is_buffered)
            deliver(worker, i, firsts[i], rows);
}

/* Adds each lane to its row's block, or all of them pairwise to one that they share. */
static void add_lanes(const BlockOperand *operand, char *first, Py_ssize_t step, Py_ssize_t rows,
                      char *lanes)
{
    size_t size = (size_t)dtype_itemsize[operand->wanted];
    for (Py_ssize_t i = 0; i < operand->size; i++, first += size, lanes += OF_BLOCK_LANES * size) {
        size_t count = (size_t)rows;
        for (; !step && count > 1; count -= count / 2)
            add_into(lanes, lanes + (count - count / 2) * size, count / 2 * size, operand->wanted);
        for (size_t row = 0; row < count; row++)
            add_into(first + (Py_ssize_t)row * step, lanes + row * size, size, operand->wanted);
    }
}

/* Of interleaved rows: this group's outputs, and the next one's inputs. */
static void look_ahead_in_lanes(Worker *worker, char *const *firsts, Py_ssize_t rows, bool has_next)
{
    const BlockCall *call = worker->job->call;
    of_runs *runs = memset(worker->context.ahead, 0, sizeof worker->context.ahead);
    for (int i = 0; i < call->count && runs < worker->context.ahead + OF_MOST_AHEAD; i++) {
        const BlockOperand *operand = &call->operands[i];
        Py_ssize_t bytes = rows * dtype_itemsize[operand->stored];
        bool is_run = row_step(call, i) == dtype_itemsize[operand->stored] && operand->ndim == 1;
        if (is_run && operand->size <= LONGEST_FETCHED && (operand->is_output || has_next))
            *runs++ = (of_runs){firsts[i] + (operand->is_output ? 0 : bytes), bytes, operand->strides[0],
                                operand->size};
    }
}

/* Of rows that are converted: these ones' outputs, and the next ones' inputs. */
static void look_ahead_in_rows(Worker *worker, char *const *firsts, Py_ssize_t rows, bool has_next)
{
    const BlockCall *call = worker->job->call;
    of_runs *runs = memset(worker->context.ahead, 0, sizeof worker->context.ahead);
    for (int i = 0; i < call->count && runs < worker->context.ahead + OF_MOST_AHEAD; i++) {
        const BlockOperand *operand = &call->operands[i];
        Py_ssize_t size = dtype_itemsize[operand->stored], step = row_step(call, i);
        bool is_run = operand->is_buffered && operand->size >= OF_BURST && step == operand->size * size &&
                      has_contiguous_blocks(operand);
        if (is_run && step <= OF_MOST_FETCHED && (operand->is_output || has_next))
            *runs++ = (of_runs){firsts[i] + (operand->is_output ? 0 : rows * step), OF_BURST * size,
                                OF_BURST * size, rows * operand->size / OF_BURST};
    }
}

/* The rows may be several groups, unless a gradient is summed. */
static void run_in_lanes(Worker *worker, char *const *firsts, Py_ssize_t rows)
{
    const BlockCall *call = worker->job->call;
    char *arrays[1 + MAX_OPERANDS] = {(char *)&worker->context};
    for (int i = 0; i < call->count; i++) {
        Py_ssize_t step = row_step(call, i);
        if (!call->operands[i].is_output && (step || worker->held[i] != firsts[i]))
            copy_lanes(&call->operands[i], firsts[i], step, step ? rows : OF_BLOCK_LANES, worker->buffers[i]);
        worker->held[i] = firsts[i];
    }
    for (Py_ssize_t done = 0; done < rows; done += OF_BLOCK_LANES) {
        for (int i = 0; i < call->count; i++)
            arrays[1 + i] = worker->buffers[i] + (row_step(call, i) ? done : 0) * block_bytes(&call->operands[i]);
        call->loop_in_lanes(Py_MIN(rows - done, OF_BLOCK_LANES), arrays);
    }
    for (int i = 0; i < call->count && !worker->job->lacks_memory; i++) {
        const BlockOperand *operand = &call->operands[i];
        if (operand->is_output)
            (operand->is_summed ? add_lanes : copy_lanes)(operand, firsts[i], row_step(call, i), rows,
                                                          worker->buffers[i]);
    }
}

static void run_rows(Worker *worker, Py_ssize_t start, Py_ssize_t end, char *sums)
{
    Job *job = worker->job;
    const BlockCall *call = job->call;
    const Walk *batch = &call->batch;
    Cursor cursor;
    walk_seek(batch, start, &cursor);
    while (start < end && !job->lacks_memory) {
        Py_ssize_t left = batch->ndim ? batch->shape[0] - cursor.index[0] : 1;
        Py_ssize_t rows = Py_MIN(Py_MIN(left, end - start), job->capacity);
        char *firsts[MAX_OPERANDS];
        for (int i = 0; i < call->count; i++) {
            const BlockOperand *operand = &call->operands[i];
            char *data = operand->is_summed ? sums + operand->sum_offset : operand->data;
            firsts[i] = operand->size ? data + cursor.offsets[i] : worker->buffers[i];
        }
        (job->is_in_lanes ? look_ahead_in_lanes : look_ahead_in_rows)(worker, firsts, rows, rows < left);
        (job->is_in_lanes ? run_in_lanes : run_blockwise)(worker, firsts, rows);
        if ((start += rows) < end)
            walk_advance(batch, rows, &cursor);
    }
}

/* The partial sums are a binary counter of the leaves. */
static void sum_rows(Worker *worker, Py_ssize_t start, Py_ssize_t end, char *total)
{
    Job *job = worker->job;
    size_t bytes = job->sum_bytes;
    int depth = 0, deepest = 64 - __builtin_clzll((uint64_t)((end - start - 1) / job->leaf_rows + 1));
    char *stack = allocate(job, (size_t)deepest * bytes);
    for (uint64_t leaves = 1; stack && start < end; start += job->leaf_rows, leaves++) {
        char *top = memset(stack + (size_t)depth++ * bytes, 0, bytes);
        run_rows(worker, start, Py_MIN(start + job->leaf_rows, end), top);
        bool is_last = start + job->leaf_rows >= end;
        for (uint64_t bits = leaves; depth > 1 && (is_last || !(bits & 1)); bits >>= 1, depth--) {
            add_sums(job->call, top - bytes, top);
            top -= bytes;
        }
    }
    if (stack)
        memcpy(total, stack, bytes);
    free(stack);
}

static void run_task(void *opaque, ptrdiff_t task, int Py_UNUSED(thread))
{
    Job *job = opaque;
    Py_ssize_t start = task * job->task_rows;
    Py_ssize_t end = Py_MIN(start + job->task_rows, job->call->batch.size);
    Worker worker;
    _Alignas(LINE) char stack[2 * STACK_BYTES];
    if (!start_worker(&worker, job, stack))
        return;
    if (job->sums)
        sum_rows(&worker, start, end, job->sums + (size_t)task * job->sum_bytes);
    else
        run_rows(&worker, start, end, NULL);
    if (worker.context.call.failed)
        job->failed = true;
    release(&worker, worker.scratch);
    release(&worker, worker.memory);
}

static bool needs_buffer(const BlockCall *call, int index)
{
    const BlockOperand *operand = &call->operands[index];
    if (operand->is_summed)
        return operand->is_packed;
    bool is_ready = operand->stored == operand->wanted && has_contiguous_blocks(operand) &&
                    is_aligned((uintptr_t)operand->data, operand->wanted);
    for (int axis = 0; axis < call->batch.ndim; axis++)
        is_ready &= call->batch.strides[axis][index] % dtype_itemsize[operand->wanted] == 0;
    bool lies_apart = call->batch.size > 1 && row_step(call, index) != (Py_ssize_t)block_bytes(operand);
    return !is_ready || (operand->is_packed && lies_apart);
}

static bool has_transposed(const BlockCall *call)
{
    for (int i = 0; i < call->count; i++)
        if (is_transposed(&call->operands[i], row_step(call, i)))
            return true;
    return false;
}

/* How many rows the loop takes at a time. */
static Py_ssize_t find_capacity(BlockCall *call)
{
    size_t bytes = 0;
    bool gathers_transposed = false, goes_singly = false;
    for (int i = 0; i < call->count; i++) {
        BlockOperand *operand = &call->operands[i];
        Py_ssize_t step = row_step(call, i);
        operand->is_buffered = needs_buffer(call, i);
        if (operand->is_buffered && (step || operand->is_packed))
            bytes += block_bytes(operand);
        gathers_transposed |= operand->is_buffered && is_transposed(operand, step);
        goes_singly |= operand->is_summed && !operand->is_packed && step; /* it adds at step 0 */
    }
    if (goes_singly || !bytes)
        return goes_singly ? 1 : call->batch.size;
    size_t rows = BUFFER_BYTES / bytes;
    if (gathers_transposed)
        rows = Py_MAX(rows, Py_MIN((size_t)TRANSPOSED_ROWS, MOST_TRANSPOSED_BYTES / bytes));
    rows &= rows >= 64 ? ~(size_t)63 : ~(size_t)0; /* whole vectors */
    return Py_MIN(Py_MAX((Py_ssize_t)rows, 1), call->batch.size);
}

static Py_ssize_t largest_block(const BlockCall *call)
{
    Py_ssize_t largest = 0;
    for (int i = 0; i < call->count; i++)
        largest = Py_MAX(largest, call->operands[i].size);
    return largest;
}

/* Longer blocks qualify if they lie interleaved already. The shapes alone decide if a gradient is
   summed, since the order of that sum differs. */
static bool suits_lanes(const BlockCall *call)
{
    if (!call->loop_in_lanes || !call->batch.ndim || call->batch.shape[0] < LEAST_LANES)
        return false;
    Py_ssize_t largest = largest_block(call);
    bool has_sums = false;
    for (int i = 0; i < call->count; i++) {
        const BlockOperand *operand = &call->operands[i];
        if (!operand->size)
            return false;
        has_sums |= operand->is_summed;
    }
    if (!has_transposed(call) || has_sums)
        return largest <= LARGEST_IN_LANES;
    return largest <= (call->batch.shape[0] > OF_BLOCK_LANES / 2 ? OF_LONGEST_IN_LANES : LARGEST_IN_FEW_LANES);
}

/* Memory is quicker in longer runs, so short interleaved blocks are copied several groups at a time. */
static Py_ssize_t lane_capacity(const BlockCall *call)
{
    size_t bytes = 0;
    for (int i = 0; i < call->count; i++) {
        if (call->operands[i].is_summed)
            return OF_BLOCK_LANES;
        bytes += OF_BLOCK_LANES * block_bytes(&call->operands[i]);
    }
    size_t groups = has_transposed(call) ? Py_MIN(MOST_GROUPED_BYTES / bytes, (size_t)MOST_GROUPS) : 1;
    return OF_BLOCK_LANES * (Py_ssize_t)Py_MAX(groups, 1);
}

static char *reserve_nothing(of_blocks *Py_UNUSED(context), size_t Py_UNUSED(bytes)) { return NULL; }

static bool can_share_blocks(const BlockCall *call)
{
    const ptrdiff_t steps[MAX_OPERANDS] = {0};
    of_context sharing = {.call = {steps, call->integers, call->reals, reserve_nothing, false}};
    call->loop(0, (char *[1 + MAX_OPERANDS]){(char *)&sharing});
    return sharing.can_share;
}

static Py_ssize_t ceiling(Py_ssize_t a, Py_ssize_t b) { return (a - 1) / b + 1; }

static void gather_sums(const Job *job, Py_ssize_t tasks)
{
    const BlockCall *call = job->call;
    for (Py_ssize_t width = 1; width < tasks; width *= 2)
        for (Py_ssize_t task = 0; task + width < tasks; task += 2 * width)
            add_sums(call, job->sums + (size_t)task * job->sum_bytes,
                     job->sums + (size_t)(task + width) * job->sum_bytes);
    for (const BlockOperand *each = call->operands; each < call->operands + call->count; each++)
        if (each->is_summed && each->sum_bytes)
            memcpy(each->data, job->sums + each->sum_offset, each->sum_bytes);
}

BlockStatus run_blocks(BlockCall *call)
{
    Job job = {.call = call, .is_in_lanes = suits_lanes(call)};
    job.capacity = job.is_in_lanes ? lane_capacity(call) : find_capacity(call);
    Py_ssize_t rows = call->batch.size, row_work = 1, summed = 0;
    for (int i = 0; i < call->count; i++) {
        BlockOperand *operand = &call->operands[i];
        if (operand->is_summed) {
            operand->sum_offset = job.sum_bytes;
            job.sum_bytes += whole_lines(operand->sum_bytes);
            summed += (Py_ssize_t)operand->sum_bytes / dtype_itemsize[operand->wanted];
        } else if (!walk_is_constant(&call->batch, i)) {
            row_work = Py_MIN(row_work + operand->size, PY_SSIZE_T_MAX / 2);
        }
    }
    Py_ssize_t work = rows > PY_SSIZE_T_MAX / row_work ? PY_SSIZE_T_MAX : rows * row_work;
    int threads = pool_threads_for(work);
    job.task_rows = threads > 1 ? ceiling(rows, 4 * threads) : rows;
    if (job.is_in_lanes) /* an idle lane costs as much as a busy one */
        job.task_rows = ceiling(job.task_rows, OF_BLOCK_LANES) * OF_BLOCK_LANES;
    else if (has_transposed(call)) /* or several tasks would fetch each cache line */
        job.task_rows = Py_MAX(job.task_rows, Py_MIN(ceiling(rows, threads), TRANSPOSED_ROWS));
    if (job.sum_bytes) {
        job.leaf_rows = ceiling(Py_MAX(ADDS_PER_LEAF * summed, LEAST_LEAF_ELEMENTS), row_work);
        job.leaf_rows = Py_MAX(job.leaf_rows, ADDS_PER_LEAF * (job.is_in_lanes ? OF_BLOCK_LANES : 1));
        Py_ssize_t tasks = Py_MIN(ceiling(work, TASK_ELEMENTS), MOST_SUMMING_TASKS);
        job.task_rows = ceiling(ceiling(rows, job.leaf_rows), tasks) * job.leaf_rows;
    }
    Py_ssize_t tasks = ceiling(rows, job.task_rows);
    int block_threads = job.is_in_lanes ? 1 : pool_threads_for(largest_block(call));
    if (tasks < block_threads && can_share_blocks(call)) {
        job.block_threads = block_threads;
        threads = 1;
    }
    if (job.sum_bytes && !(job.sums = allocate(&job, (size_t)tasks * job.sum_bytes)))
        return BLOCKS_NO_MEMORY;
    pool_run(run_task, &job, tasks, threads);
    if (job.sums && !job.lacks_memory)
        gather_sums(&job, tasks);
    free(job.sums);
    return job.lacks_memory ? BLOCKS_NO_MEMORY : job.failed ? BLOCKS_BAD_INDEX : BLOCKS_DONE;
}
