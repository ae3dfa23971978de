/* One tile of a scan: from its operands in any layout to its states, up the tree and down again. */
#include "loops/scan.h"

#include "loops/transpose.h"

/* The scalars have the first buffers. The tensors have the rest, and after them the results do. */
static char *scalar_row(const Scan *s, int operand)
{
    return s->buffers + (operand - s->tensors) * s->buffer_bytes;
}

static char *buffer_row(const Scan *s, int index, DType dtype, int row)
{
    return scalar_row(s, s->operands + index) + row * s->levels[0].pitch * dtype_itemsize[dtype];
}

void fill_scalars(const Scan *s)
{
    for (int i = s->tensors; i < s->operands; i++) {
        if (!s->finish && (!s->element || i >= s->element->inputs))
            return;
        DType dtype = s->finish ? s->finish->dtypes[s->parts + i - s->tensors] : s->element->dtypes[i];
        casts[s->memory[i].dtype][dtype](s->levels[0].pitch, s->memory[i].data, 0, scalar_row(s, i),
                                         dtype_itemsize[dtype]);
    }
}

static inline void convert(Py_ssize_t n, Memory memory, Py_ssize_t step, DType dtype, char *array,
                           bool reads)
{
    if (reads)
        casts[memory.dtype][dtype](n, memory.data, step, array, dtype_itemsize[dtype]);
    else
        casts[dtype][memory.dtype](n, array, dtype_itemsize[dtype], memory.data, step);
}

/* Eight neighbouring positions of each lane, which lie `stride` apart, and a slot in each row. */
ALWAYS_INLINE void transpose_lanes(Py_ssize_t lanes, int size, char *items, Py_ssize_t stride, char *slots,
                                   Py_ssize_t pitch, bool reads)
{
    Py_ssize_t lane = 0, side = (int)sizeof(Four) / size;
#ifdef __x86_64__
    if (size == 4 && __builtin_cpu_supports("avx2")) {
        if (reads)
            transpose_eights(lanes / ROWS, items, stride, ROWS * stride, slots, pitch, ROWS * size);
        else
            transpose_eights(lanes / ROWS, slots, pitch, ROWS * size, items, stride, ROWS * stride);
        lane = lanes & -ROWS;
    }
#endif
    for (; lane + side <= lanes; lane += side) {
        for (Py_ssize_t row = 0; row < ROWS; row += side) {
            char *item = items + lane * stride + row * size, *slot = slots + row * pitch + lane * size;
            char *from = reads ? item : slot, *to = reads ? slot : item;
            if (size == 4)
                transpose_fours(from, reads ? stride : pitch, to, reads ? pitch : stride);
            else
                transpose_twos(from, reads ? stride : pitch, to, reads ? pitch : stride);
        }
    }
    for (; lane < lanes; lane++) {
        for (int row = 0; row < ROWS; row++) {
            char *item = items + lane * stride + row * size, *slot = slots + row * pitch + lane * size;
            memcpy(reads ? slot : item, reads ? item : slot, (size_t)size);
        }
    }
}

/* Between an operand or a result, and the rows of level 0. */
static inline void transfer(const Scan *s, int index, Py_ssize_t start, Py_ssize_t count, DType dtype,
                            char *rows, bool reads)
{
    Py_ssize_t size = dtype_itemsize[dtype], pitch = s->levels[0].pitch * size, step = s->steps[index];
    Memory memory = s->memory[index];
    memory.data += start * step;
    bool is_straight = s->lanes == 1 || s->batch->ndim == 1;
    if (is_straight)
        memory.data += walk_offset(s->batch, index, s->lane);
    if (s->lanes > 1) {
        Py_ssize_t i = 0, stride = s->batch->strides[0][index];
        bool is_along_memory = is_straight && memory.dtype == dtype && Py_ABS(step) == size;
        for (; is_along_memory && (size == 4 || size == 8) && i + ROWS <= count; i += ROWS) {
            Py_ssize_t lowest = step < 0 ? ROWS - 1 : 0; /* the row of the first in memory */
            char *items = memory.data + (i + lowest) * step;
            char *slots = rows + lowest * pitch + i / ROWS * s->lanes * size;
            if (size == 4)
                transpose_lanes(s->lanes, 4, items, stride, slots, lowest ? -pitch : pitch, reads);
            else
                transpose_lanes(s->lanes, 8, items, stride, slots, lowest ? -pitch : pitch, reads);
        }
        for (; i < count; i++) {
            Memory lanes = {memory.data + i * step, memory.dtype};
            char *slot = rows + i % ROWS * pitch + i / ROWS * s->lanes * size;
            if (is_straight)
                convert(s->lanes, lanes, stride, dtype, slot, reads);
            else
                (reads ? walk_gather : walk_scatter)(s->batch, index, lanes, dtype, s->lane, s->lanes, slot);
        }
    } else if (memory.dtype == dtype && Py_ABS(step) == size) {
        (reads ? deal : collect)(count, size, memory.data, step, rows, pitch);
    } else if (reads) {
        convert(count, memory, step, dtype, s->staging, true);
        deal(count, size, s->staging, size, rows, pitch);
    } else {
        collect(count, size, s->staging, size, rows, pitch);
        convert(count, memory, step, dtype, s->staging, false);
    }
}

static char *count_positions(const Scan *s, Py_ssize_t first, Py_ssize_t count)
{
    int64_t *positions = (int64_t *)s->staging;
    for (Py_ssize_t i = 0; s->lanes == 1 && i < count; i++)
        positions[i] = first + i * ROWS;
    for (Py_ssize_t i = 0; s->lanes > 1 && i < count; i++)
        for (Py_ssize_t lane = 0; lane < s->lanes; lane++)
            positions[i * s->lanes + lane] = first + i * ROWS;
    return s->staging;
}

static void read_tile(const Scan *s, Py_ssize_t start, Py_ssize_t count)
{
    const Kernel *element = s->element;
    for (int part = 0; !element && part < s->parts; part++)
        transfer(s, part, start, count, s->combine->dtypes[part], state_at(s, part, row_at(s, 0, 0)), true);
    for (int i = 0; element && i < s->tensors; i++)
        transfer(s, i, start, count, element->dtypes[i], buffer_row(s, i, element->dtypes[i], 0), true);
    for (int row = 0; element && row < Py_MIN(ROWS, count); row++) {
        char *pointers[MAX_OPERANDS];
        for (int i = 0; i < element->inputs; i++)
            pointers[i] = i < s->tensors    ? buffer_row(s, i, element->dtypes[i], row)
                          : i < s->operands ? scalar_row(s, i)
                                            : count_positions(s, start + row, row_length(count, row));
        for (int part = 0; part < s->parts; part++)
            pointers[element->inputs + part] = state_at(s, part, row_at(s, 0, row));
        element->loop(row_length(count, row) * s->lanes, pointers);
    }
}

/* Whether generated loops take the place of level 0's steps, and of `finish`. */
static bool has_sweeps(const Scan *s, Py_ssize_t count)
{
    return s->combine->loop_up && count % ROWS == 0 && (count > ROWS || count == s->span);
}

static void run_sweep(const Scan *s, of_loop loop, Py_ssize_t count, Py_ssize_t leading)
{
    of_sweep sweep = {s->levels[0].pitch, s->lanes, leading};
    char *pointers[1 + 2 * MAX_RESULTS];
    pointers[0] = (char *)&sweep;
    for (int part = 0; part < s->parts; part++)
        pointers[1 + part] = state_at(s, part, row_at(s, 0, 0));
    for (int i = 0; i < s->results; i++)
        pointers[1 + s->parts + i] = buffer_row(s, i, result_dtype(s, i), 0);
    loop(count / ROWS * s->lanes, pointers);
}

static void write_tile(const Scan *s, Py_ssize_t start, Py_ssize_t count)
{
    const Kernel *finish = s->finish;
    bool is_finished = has_sweeps(s, count);
    if (!finish && !is_finished) {
        transfer(s, s->operands, start, count, s->combine->dtypes[0], state_at(s, 0, row_at(s, 0, 0)), false);
        return;
    }
    for (int row = 0; !is_finished && row < Py_MIN(ROWS, count); row++) {
        char *pointers[MAX_OPERANDS];
        for (int i = 0; i < finish->inputs; i++)
            pointers[i] = i < s->parts ? state_at(s, i, row_at(s, 0, row))
                                       : scalar_row(s, s->tensors + i - s->parts);
        for (int i = 0; i < s->results; i++)
            pointers[finish->inputs + i] = buffer_row(s, i, result_dtype(s, i), row);
        finish->loop(row_length(count, row) * s->lanes, pointers);
    }
    for (int i = 0; i < s->results; i++)
        transfer(s, s->operands + i, start, count, result_dtype(s, i),
                 buffer_row(s, i, result_dtype(s, i), 0), false);
}

void combine_at(const Scan *s, Py_ssize_t left, Py_ssize_t right, Py_ssize_t merged, Py_ssize_t n)
{
    char *pointers[3 * MAX_RESULTS];
    for (int part = 0; part < s->parts; part++) {
        pointers[part] = state_at(s, part, left);
        pointers[s->parts + part] = state_at(s, part, right);
        pointers[2 * s->parts + part] = state_at(s, part, merged);
    }
    if (n)
        s->combine->loop(n, pointers);
}

/* Between the last row of a level, with its `count` states, and the rows of the next. */
static void exchange(const Scan *s, int level, Py_ssize_t count, bool upwards)
{
    for (int part = 0; part < s->parts; part++) {
        Py_ssize_t size = dtype_itemsize[s->combine->dtypes[part]];
        (upwards ? deal : collect)(count, s->lanes * size, state_at(s, part, row_at(s, level, ROWS - 1)),
                                   s->lanes * size, state_at(s, part, row_at(s, level + 1, 0)),
                                   s->levels[level + 1].pitch * size);
    }
}

Py_ssize_t sweep_up(const Scan *s, Py_ssize_t start, Py_ssize_t count)
{
    read_tile(s, start, count);
    for (int level = 0;; level++, count /= ROWS) {
        int rows = (int)Py_MIN(ROWS, count);
        bool is_swept = level == 0 && has_sweeps(s, count);
        if (is_swept)
            run_sweep(s, s->combine->loop_up, count, 0);
        for (int reach = 1; !is_swept && reach < rows; reach *= 2)
            for (int row = 2 * reach - 1; row < rows; row += 2 * reach)
                combine_at(s, row_at(s, level, row - reach), row_at(s, level, row),
                           row_at(s, level, row), row_length(count, row) * s->lanes);
        if (count <= ROWS)
            return row_at(s, level, rows - 1);
        exchange(s, level, count / ROWS, true);
    }
}

static void complete(const Scan *s, int level, Py_ssize_t count, Py_ssize_t carry, bool is_whole)
{
    /* The last row, moved on by one, has the state before each eight. */
    Py_ssize_t before = row_at(s, level, ROWS - 1) - s->lanes, skipped = carry == NOWHERE ? s->lanes : 0;
    for (int part = 0; carry != NOWHERE && part < s->parts; part++)
        memcpy(state_at(s, part, before), state_at(s, part, carry),
               (size_t)(s->lanes * dtype_itemsize[s->combine->dtypes[part]]));
    int rows = (int)Py_MIN(ROWS, count - is_whole);
    if (count > ROWS) {
        complete(s, level + 1, count / ROWS, carry, is_whole);
        exchange(s, level, count / ROWS, false);
    }
    if (level == 0 && has_sweeps(s, count)) {
        run_sweep(s, s->combine->loop_down, count, skipped);
        return;
    }
    for (int reach = count > ROWS ? ROWS / 2 : ROWS; reach; reach /= 2) {
        for (int row = reach - 1; row < rows; row += 2 * reach) {
            Py_ssize_t at = row_at(s, level, row), n = row_length(count, row) * s->lanes;
            if (row < reach)
                combine_at(s, before + skipped, at + skipped, at + skipped, n - skipped);
            else
                combine_at(s, row_at(s, level, row - reach), at, at, n);
        }
    }
}

void sweep_down(const Scan *s, Py_ssize_t start, Py_ssize_t count, Py_ssize_t carry)
{
    complete(s, 0, count, carry, count == s->span);
    write_tile(s, start, count);
}
