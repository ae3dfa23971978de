/* A leaf of a cheap reduction: from its elements in any layout to the operands of the loop of rows. */
#include "loops/reduce.h"

#include "opforge/fold_abi.h"

enum { AHEAD = 96 }; /* vectors, so that the next page is on its way. Across rows it only slows. */

/* A call of the loop. */
typedef struct {
    of_rows rows;
    ptrdiff_t pitches[MAX_OPERANDS], steps[MAX_OPERANDS];
    char *pointers[1 + MAX_OPERANDS];
} Launch;

/* An input's elements, with the distances between them counted in elements. */
typedef struct {
    char *first;
    Py_ssize_t pitch; /* from a line to the next */
    Py_ssize_t step;  /* within a line: 1, or 0 if one vector stands for all of it */
} Matrix;

/* Its lines are a piece of `along`, at each place in a piece of one row of `across`. */
static Matrix read_matrix(const Reduction *r, int input, const Walk *along, Piece line,
                          const Walk *across, Piece places)
{
    DType dtype = r->dtypes[input];
    Py_ssize_t itemsize = dtype_itemsize[dtype], stride = across->strides[0][input];
    Memory memory = r->memory[input];
    memory.data += walk_offset(across, input, places.start);
    char *first = walk_in_place(along, input, memory, dtype, line.start, line.length);
    if (first && !(stride & (itemsize - 1)))
        return (Matrix){first, stride / itemsize, 1};
    bool is_constant = walk_is_constant(along, input);
    Py_ssize_t length = is_constant ? r->vector : line.length;
    first = input_block(r, input);
    for (Py_ssize_t i = 0; i < (stride ? places.length : 1); i++)
        walk_gather(along, input, (Memory){memory.data + i * stride, memory.dtype}, dtype, line.start,
                    length, first + i * length * itemsize);
    return (Matrix){first, stride ? length : 0, !is_constant};
}

static void set_input(Launch *launch, int input, char *first, Py_ssize_t pitch, Py_ssize_t step)
{
    launch->pointers[1 + input] = first;
    launch->pitches[input] = pitch;
    launch->steps[input] = step;
}

/* `count` positions from that of a reduced element on, each `repeats` times. */
static char *count_positions(const Reduction *r, Py_ssize_t start, Py_ssize_t count, Py_ssize_t repeats)
{
    int64_t *positions = (int64_t *)input_block(r, r->position);
    int64_t position = walk_offset(r->reduced, r->position, start);
    for (Py_ssize_t i = 0; i < count; i++, position += r->reduced->strides[0][r->position])
        for (Py_ssize_t j = 0; j < repeats; j++)
            positions[i * repeats + j] = position;
    return (char *)positions;
}

/* The states go to the lanes from `lane` on. */
static void run(const Reduction *r, Launch *launch, Py_ssize_t rows, const States *states, Py_ssize_t lane)
{
    launch->rows.pitches = launch->pitches;
    launch->rows.steps = launch->steps;
    launch->pointers[0] = (char *)&launch->rows;
    for (int part = 0; part < r->parts; part++)
        launch->pointers[1 + r->inputs + part] = states->parts[part] + lane * part_size(r, part);
    r->combine->loop_of_rows(rows, launch->pointers);
}

static int arrays(const Reduction *r) { return r->inputs - (r->position >= 0); }

/* A row for each result, as many at a time as could be gathered. */
static void read_along(const Reduction *r, Launch *launch, Piece reduced, States *states)
{
    Py_ssize_t vector = r->vector, most = r->results.length;
    for (int i = 0; i < arrays(r); i++)
        most = Py_MIN(most, r->input_bytes / (reduced.length * dtype_itemsize[r->dtypes[i]]));
    if (r->position >= 0)
        set_input(launch, r->position, count_positions(r, reduced.start, vector, 1),
                  vector * r->reduced->strides[0][r->position], 0);
    for (Py_ssize_t done = 0; done < r->results.length; done += most) {
        Piece results = {r->results.start + done, Py_MIN(most, r->results.length - done)};
        for (int i = 0; i < arrays(r); i++) {
            Matrix matrix = read_matrix(r, i, r->reduced, reduced, r->kept, results);
            set_input(launch, i, matrix.first, vector * matrix.step, matrix.pitch);
        }
        run(r, launch, results.length, states, done * vector);
    }
    states->lanes = r->results.length * vector;
}

/* A row for each vector of results. The last may overlap the one before, and finds the same there. */
static void read_across(const Reduction *r, Launch *launch, Piece reduced, States *states)
{
    Py_ssize_t vector = r->vector, last = r->results.length - vector;
    launch->rows = (of_rows){.vectors = reduced.length};
    for (int i = 0; i < arrays(r); i++) {
        Matrix matrix = read_matrix(r, i, r->kept, r->results, r->reduced, reduced);
        set_input(launch, i, matrix.first, matrix.pitch, vector * matrix.step);
    }
    if (r->position >= 0)
        set_input(launch, r->position, count_positions(r, reduced.start, 1, vector),
                  r->reduced->strides[0][r->position], 0);
    run(r, launch, r->results.length / vector, states, 0);
    if (last & (vector - 1)) {
        for (int i = 0; i < arrays(r); i++)
            launch->pointers[1 + i] += launch->steps[i] ? last * dtype_itemsize[r->dtypes[i]] : 0;
        run(r, launch, 1, states, last);
    }
    states->lanes = r->results.length;
}

/* With three results, every third vector has the same ones in its lanes, and those are a row. */
static void read_interleaved(const Reduction *r, Launch *launch, Piece reduced, States *states)
{
    Py_ssize_t vector = r->vector, width = r->results.length;
    launch->rows.are_interleaved = true;
    launch->rows.ahead /= width;
    for (int i = 0; i < arrays(r); i++) {
        DType dtype = r->dtypes[i];
        Memory memory = r->memory[i];
        Py_ssize_t stride = r->kept->strides[0][i], itemsize = dtype_itemsize[dtype];
        char *first = memory.data + walk_offset(r->kept, i, r->results.start) +
                      walk_offset(r->reduced, i, reduced.start);
        if (memory.dtype != dtype || stride != itemsize || !is_aligned((uintptr_t)first, dtype)) {
            casts[memory.dtype][dtype](stride ? width * reduced.length : vector, first, stride,
                                       input_block(r, i), itemsize);
            first = input_block(r, i);
        }
        set_input(launch, i, first, stride ? width * vector : 0, stride ? vector : 0);
    }
    if (r->position >= 0)
        set_input(launch, r->position, count_positions(r, reduced.start, vector, width),
                  vector * r->reduced->strides[0][r->position], vector);
    run(r, launch, width, states, 0);
    states->lanes = width * vector;
}

void read_leaf_by_rows(const Reduction *r, Piece reduced, States *states)
{
    Launch launch;
    launch.rows = (of_rows){.vectors = reduced.length / r->vector, .rest = reduced.length % r->vector,
                            .ahead = AHEAD};
    if (r->layout == ALONG)
        read_along(r, &launch, reduced, states);
    else if (r->layout == ACROSS)
        read_across(r, &launch, reduced, states);
    else
        read_interleaved(r, &launch, reduced, states);
}
