/* Feeds a contiguous loop from operands of any strides, alignment and dtype. */
#include "loops/kernel.h"
#include "loops/plane.h"
#include "loops/pool.h"

enum {
    BLOCK_BYTES = 24 << 10, /* all operands' blocks together stay in the L1 cache */
    LONG_ROW = 64,          /* from here on, a call per row is cheaper than gathering rows */
    LONG_WORK = 1 << 14,
    TILE_ROWS = 16,         /* of a transposed operand: a cache line of float32 */
    HALF_BLOCK = 512,       /* so few that the next block is fetched while this one is computed */
    SPARE_BYTES = 1 << 10,
};

void unlock_gil(Unlocked *unlocked, Py_ssize_t work, Tensor *const *tensors, int count)
{
    unlocked->thread = NULL;
    if (work < LONG_WORK)
        return;
    unlocked->count = count;
    unlocked->reads_deferred_copy = false;
    for (int i = 0; i < count; i++) {
        unlocked->held[i] = (Storage *)Py_NewRef(tensors[i]->storage);
        unlocked->reads_deferred_copy |= unlocked->held[i]->place != NULL;
    }
    if (unlocked->reads_deferred_copy)
        storage_count_copy_reader(1);
    unlocked->thread = PyEval_SaveThread();
}

void relock_gil(Unlocked *unlocked)
{
    if (unlocked->thread) {
        if (unlocked->reads_deferred_copy)
            storage_count_copy_reader(-1);
        PyEval_RestoreThread(unlocked->thread);
        release_all(unlocked->held, unlocked->count);
    }
}

/* Where each operand is converted or gathered, if it can't be used in place. */
typedef struct {
    _Alignas(64) char scratch[BLOCK_BYTES];
    char *arrays[MAX_OPERANDS];
    bool constant[MAX_OPERANDS]; /* so filled once */
    uint64_t transposed;         /* the inputs that are gathered a tile at a time */
    uint64_t singles;            /* the constants that the loop takes as one value */
    Py_ssize_t capacity;
} Blocks;

static bool is_array(Memory operand, const char *data, Py_ssize_t step, DType dtype)
{
    return step == dtype_itemsize[dtype] && operand.dtype == dtype && is_aligned((uintptr_t)data, dtype);
}

static void prepare_blocks(Blocks *blocks, const Kernel *kernel, const Walk *walk,
                           const Memory *operands, Py_ssize_t size)
{
    const DType *dtypes = kernel->dtypes;
    int element_bytes = 0, room = BLOCK_BYTES;
    bool needs_blocks = walk->ndim != 1, has_halves = false;
    blocks->singles = blocks->transposed = 0;
    for (int i = 0; i < walk->operands; i++) {
        blocks->constant[i] = i < kernel->inputs && walk_is_constant(walk, i);
        if (blocks->constant[i] && kernel->loop_with_singles) {
            blocks->singles |= (uint64_t)1 << i;
            blocks->arrays[i] = blocks->scratch + (room -= MAX_ITEMSIZE);
            casts[operands[i].dtype][dtypes[i]](1, operands[i].data, 0, blocks->arrays[i], 0);
        } else {
            element_bytes += dtype_itemsize[dtypes[i]];
            has_halves = has_halves || operands[i].dtype == DT_BF16 || operands[i].dtype == DT_F16;
            if (i < kernel->inputs && is_transposed(walk->strides[0][i], walk_pitch(walk, i)))
                blocks->transposed |= (uint64_t)1 << i;
            needs_blocks = needs_blocks ||
                           !is_array(operands[i], operands[i].data, walk->strides[0][i], dtypes[i]);
        }
    }
    /* Whole vectors, and a multiple of the widest alignment. */
    int capacity = room / element_bytes;
    capacity &= capacity >= 64 ? ~63 : ~15;
    if (capacity < TILE_ROWS * TILE_ROWS)
        blocks->transposed = 0;
    if (has_halves && !blocks->transposed)
        capacity = Py_MIN(capacity, HALF_BLOCK);
    blocks->capacity = needs_blocks ? capacity : size;

    char *unused = blocks->scratch;
    for (int i = 0; i < walk->operands; i++) {
        if (blocks->singles >> i & 1)
            continue;
        blocks->arrays[i] = unused;
        unused += capacity * dtype_itemsize[dtypes[i]];
        if (blocks->constant[i])
            casts[operands[i].dtype][dtypes[i]](Py_MIN(capacity, size), operands[i].data, 0,
                                                blocks->arrays[i], dtype_itemsize[dtypes[i]]);
    }
}

/* There is room for one more pointer before `pointers`. */
static void run_block(const Kernel *kernel, const Blocks *blocks, Py_ssize_t n, char **pointers)
{
    if (blocks->singles) {
        pointers[-1] = (char *)&blocks->singles;
        kernel->loop_with_singles(n, pointers - 1);
    } else {
        kernel->loop(n, pointers);
    }
}

/* Runs a row at a time. An operand whose rows aren't arrays goes through its block. */
static void run_rows(const Kernel *kernel, const Blocks *blocks, Rectangle size, const Plane *planes)
{
    const DType *dtypes = kernel->dtypes;
    int count = kernel->inputs + kernel->outputs, staged[MAX_OPERANDS], read = 0, all = 0;
    char *list[1 + MAX_OPERANDS], **pointers = list + 1;
    Py_ssize_t pitches[MAX_OPERANDS];
    for (int i = 0; i < count; i++) {
        Plane plane = planes[i];
        bool is_ready = plane.step == dtype_itemsize[dtypes[i]] && plane.dtype == dtypes[i] &&
                        is_aligned((uintptr_t)plane.data | (uintptr_t)plane.pitch, dtypes[i]);
        pointers[i] = is_ready ? plane.data : blocks->arrays[i];
        pitches[i] = is_ready ? plane.pitch : 0;
        if (!is_ready && !blocks->constant[i]) {
            staged[all++] = i;
            read += i < kernel->inputs;
        }
    }
    for (Py_ssize_t row = 0;;) {
        for (int k = 0; k < read; k++) {
            int i = staged[k];
            if (!row || planes[i].pitch)
                casts[planes[i].dtype][dtypes[i]](size.columns, planes[i].data + row * planes[i].pitch,
                                                  planes[i].step, pointers[i], dtype_itemsize[dtypes[i]]);
        }
        run_block(kernel, blocks, size.columns, pointers);
        for (int k = read; k < all; k++) {
            int i = staged[k];
            casts[dtypes[i]][planes[i].dtype](size.columns, pointers[i], dtype_itemsize[dtypes[i]],
                                              planes[i].data + row * planes[i].pitch, planes[i].step);
        }
        if (++row == size.rows)
            return;
        for (int i = 0; i < count; i++)
            pointers[i] += pitches[i];
    }
}

static void run_tile(const Kernel *kernel, const Blocks *blocks, Rectangle size, Plane *planes)
{
    for (int i = 0; i < kernel->inputs; i++) {
        if (blocks->transposed >> i & 1) {
            Py_ssize_t itemsize = dtype_itemsize[kernel->dtypes[i]];
            Plane packed = {blocks->arrays[i], kernel->dtypes[i], itemsize, size.columns * itemsize};
            cast_plane(size.rows, size.columns, planes[i], packed);
            planes[i] = packed;
        }
    }
    run_rows(kernel, blocks, size, planes);
}

static void run_within_rows(const Kernel *kernel, const Walk *walk, const Memory *operands,
                            Py_ssize_t first, Py_ssize_t end, const Blocks *blocks)
{
    Plane planes[MAX_OPERANDS];
    Cursor cursor;
    walk_seek(walk, first, &cursor);
    for (Py_ssize_t left = end - first; left;) {
        Rectangle next = walk_rectangle(walk, cursor.index, left);
        Py_ssize_t longest = blocks->capacity;
        bool is_folded = !blocks->transposed && next.columns > longest;
        if (blocks->transposed) {
            next.rows = Py_MIN(next.rows, TILE_ROWS);
            longest = longest / next.rows & -TILE_ROWS;
        }
        /* The whole blocks of a long row are taken as the rows of a tile. */
        Rectangle tile = is_folded ? (Rectangle){next.columns / longest, longest} : next;
        if (is_folded)
            next = (Rectangle){1, tile.rows * longest};
        for (Py_ssize_t column = 0; column < tile.columns; column += longest) {
            for (int i = 0; i < walk->operands; i++) {
                Py_ssize_t step = walk->strides[0][i];
                planes[i] = (Plane){operands[i].data + cursor.offsets[i] + column * step, operands[i].dtype,
                                    step, is_folded ? longest * step : walk_pitch(walk, i)};
            }
            run_tile(kernel, blocks, (Rectangle){tile.rows, Py_MIN(longest, tile.columns - column)}, planes);
        }
        walk_pass(walk, next, &cursor);
        left -= next.rows * next.columns;
    }
}

static void run_across_rows(const Kernel *kernel, const Walk *walk, const Memory *operands,
                            Py_ssize_t first, Py_ssize_t end, const Blocks *blocks)
{
    const DType *dtypes = kernel->dtypes;
    char *list[1 + MAX_OPERANDS], **pointers = list + 1;
    for (Py_ssize_t start = first, n; start < end; start += n) {
        n = Py_MIN(blocks->capacity, end - start);
        for (int i = 0; i < walk->operands; i++) {
            if (!blocks->constant[i] &&
                (pointers[i] = walk_in_place(walk, i, operands[i], dtypes[i], start, n)))
                continue;
            pointers[i] = blocks->arrays[i];
            if (i < kernel->inputs && !blocks->constant[i])
                walk_gather(walk, i, operands[i], dtypes[i], start, n, pointers[i]);
        }
        run_block(kernel, blocks, n, pointers);
        for (int i = kernel->inputs; i < walk->operands; i++)
            if (pointers[i] == blocks->arrays[i])
                walk_scatter(walk, i, operands[i], dtypes[i], start, n, pointers[i]);
    }
}

static void run_range(const Kernel *kernel, const Walk *walk, const Memory *operands,
                      Py_ssize_t first, Py_ssize_t end)
{
    Blocks blocks;
    if (first == end)
        return;
    prepare_blocks(&blocks, kernel, walk, operands, end - first);
    if (walk->ndim == 1 || walk->shape[0] >= LONG_ROW)
        run_within_rows(kernel, walk, operands, first, end, &blocks);
    else
        run_across_rows(kernel, walk, operands, first, end, &blocks);
}

void run_loop(const Kernel *kernel, const Walk *walk, const Memory *operands)
{
    run_range(kernel, walk, operands, 0, walk->size);
}

/* Elements to share among threads. With no walk, the operands are arrays of the kernel's dtypes;
   with no kernel, the first is converted into the second. */
typedef struct {
    const Kernel *kernel;
    const Walk *walk;
    const Memory *memory;
    Py_ssize_t size, step;
} Work;

static void run_share(void *job, ptrdiff_t task, int Py_UNUSED(thread))
{
    const Work *work = job;
    const Memory *memory = work->memory;
    Py_ssize_t first = task * work->step, n = Py_MIN(work->step, work->size - first);
    char *arrays[MAX_OPERANDS];
    if (!work->kernel) {
        walk_copy(work->walk, memory, first, n);
    } else if (work->walk) {
        run_range(work->kernel, work->walk, memory, first, first + n);
    } else {
        for (int i = 0; i < work->kernel->inputs + work->kernel->outputs; i++)
            arrays[i] = memory[i].data + first * dtype_itemsize[memory[i].dtype];
        work->kernel->loop(n, arrays);
    }
}

static void run_shared(const Kernel *kernel, const Walk *walk, const Memory *memory, Py_ssize_t size)
{
    /* Few, long shares: two threads in one huge page would wait for each other's page faults. */
    int threads = pool_threads_for(size);
    Py_ssize_t step = threads == 1 ? size : (size / (4 * threads) | 63) + 1;
    Work work = {kernel, walk, memory, size, step};
    if (threads == 1)
        run_share(&work, 0, 0);
    else
        pool_run(run_share, &work, (size + step - 1) / step, threads);
}

void run_loop_on_threads(const Kernel *kernel, const Walk *walk, const Memory *operands)
{
    run_shared(kernel, walk, operands, walk->size);
}

/* Walks in the memory order of the last operand, an output. */
static void plan_walk(Walk *walk, Memory *memory, Tensor *const *operands, int count)
{
    const Tensor *output = operands[count - 1];
    int axes[MAX_DIMS];
    Py_ssize_t strides[MAX_OPERANDS];
    axes_by_stride(output, axes);
    walk_start(walk, count);
    for (int position = 0; position < output->ndim; position++) {
        for (int i = 0; i < count; i++)
            strides[i] = broadcast_stride(operands[i], output->ndim, axes[position]);
        walk_add_axis(walk, output->shape[axes[position]], strides);
    }
    for (int i = 0; i < count; i++)
        memory[i] = (Memory){data_of(operands[i]), operands[i]->dtype};
}

/* Python code runs between inference and the launch, so memory safety is checked here. */
static int check_operands(Tensor *const *operands, int inputs, int count)
{
    const Tensor *output = operands[count - 1];
    for (int i = inputs; i < count; i++)
        if (operands[i]->readonly)
            return discard(PyErr_Format(PyExc_ValueError, "a kernel's output is read-only"));
    for (int i = 0; i < count - 1; i++) {
        if (device_of(operands[i]) != device_of(output) ||
            !broadcasts_to(operands[i], output->ndim, output->shape)) {
            PyErr_SetString(PyExc_ValueError, "a kernel's operands differ in shape or device");
            return -1;
        }
    }
    return 0;
}

/* Beside short arrays, one scalar is repeated in `spare`, since a walk would cost more than the loop. */
static bool find_arrays(const Kernel *kernel, Tensor *const *operands, int count, char **arrays,
                        char *spare)
{
    Py_ssize_t size = operands[count - 1]->size;
    for (int i = 0; i < count; i++) {
        const Tensor *operand = operands[i];
        DType dtype = kernel->dtypes[i];
        arrays[i] = data_of(operand);
        if (operand->contiguous && operand->size == size && operand->dtype == dtype &&
            is_aligned((uintptr_t)arrays[i], dtype))
            continue;
        if (!spare || i >= kernel->inputs || operand->size > 1 || size > SPARE_BYTES / MAX_ITEMSIZE)
            return false;
        casts[operand->dtype][dtype](size, arrays[i], 0, spare, dtype_itemsize[dtype]);
        arrays[i] = spare;
        spare = NULL;
    }
    return true;
}

int launch(Kernel *kernel, Tensor *const *operands)
{
    int count = kernel->inputs + kernel->outputs;
    if (check_operands(operands, kernel->inputs, count) < 0)
        return -1;
    Py_ssize_t size = operands[count - 1]->size;
    Device device = device_of(operands[0]);
    if (device == DEVICE_META || !size)
        return 0;
    if (device != DEVICE_CPU || !kernel->loop)
        return discard(call_back(is_plugin(device) ? "launch_on_plugin" : "run_python_kernel", "(ON)",
                                 kernel, tuple_of((void *)operands, count)));

    Unlocked unlocked;
    char *arrays[MAX_OPERANDS];
    Walk walk;
    Memory memory[MAX_OPERANDS];
    _Alignas(64) char spare[SPARE_BYTES];
    bool are_arrays = find_arrays(kernel, operands, count, arrays, spare);
    if (are_arrays && size < LONG_WORK) {
        kernel->loop(size, arrays);
        return 0;
    }
    plan_walk(&walk, memory, operands, count);
    walk_pair_axes(&walk);
    unlock_gil(&unlocked, size, operands, count);
    run_shared(kernel, are_arrays ? NULL : &walk, memory, size);
    relock_gil(&unlocked);
    return 0;
}

static void copy_apart(Tensor *target, Tensor *source)
{
    Tensor *operands[] = {source, target};
    Walk walk;
    Memory memory[2];
    Unlocked unlocked;
    plan_walk(&walk, memory, operands, 2);
    unlock_gil(&unlocked, walk.size, operands, 2);
    /* Any other target might hold an element twice, which threads would race to write. */
    bool is_dense = walk_in_place(&walk, 1, memory[1], memory[1].dtype, 0, walk.size);
    walk_pair_axes(&walk);
    if (is_dense)
        run_shared(NULL, &walk, memory, walk.size);
    else
        walk_copy(&walk, memory, 0, walk.size);
    relock_gil(&unlocked);
}

int check_copy(Tensor *target, Tensor *source)
{
    return check_operands((Tensor *[]){source, target}, 1, 2);
}

int copy_into(Tensor *target, Tensor *source)
{
    if (same_elements(target, source))
        return 0;
    if (check_copy(target, source) < 0)
        return -1;
    if (device_of(target) == DEVICE_META || !target->size)
        return 0;
    if (!may_overlap(target, source)) {
        if (is_plugin(device_of(target)))
            return discard(call_back("copy_on_plugin", "(OO)", target, source));
        copy_apart(target, source);
        return 0;
    }
    Tensor *snapshot = tensor_copy(source, source->dtype);
    int status = snapshot ? copy_into(target, snapshot) : -1;
    Py_XDECREF(snapshot);
    return status;
}

Tensor *tensor_copy(Tensor *source, DType dtype)
{
    Tensor *copy = tensor_empty_like(source, dtype);
    if (copy && copy_into(copy, source) < 0)
        Py_CLEAR(copy);
    return copy;
}
