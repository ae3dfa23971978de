/* The lowest three levels of a scan's tree, in registers.
 *
 *     OF_SWEEPS(f_combine_f32, OF_WRITES(f32, f32), f_finish_f32, OF_RETURNS(f32))
 *
 * defines two of_loops on n columns of eight rows. Their operands are an of_sweep, the first row of
 * each part of the state, and for the second loop that of each result.
 *
 * `loop_f_combine_f32_up` replaces the last row by the total of each column. `loop_f_combine_f32_down`
 * finds there the state at the column's end, and finishes every row. */
#ifndef OPFORGE_SWEEPS_H
#define OPFORGE_SWEEPS_H

#include "abi.h"
#include "kernel.h"
#include "operands.h"

/* The `finish` of a scan that has none. */
#define of_same_state(state) (state)

#define OF_AS_INPUTS(gives) OF_AS_INPUTS_EXPANDED(OF_SECOND gives)
#define OF_AS_INPUTS_EXPANDED(list) OF_RENAMED list
#define OF_RENAMED(walker, stem, ...) (walker, part, __VA_ARGS__)

#define OF_DECLARE_FIELD(with, name, dtype) of_##dtype name;
#define OF_FIELD(state, name, dtype) , state.name
#define OF_FIELD_ADDRESS(state, name, dtype) , &state.name
#define OF_LOAD_FIELD(index, name, dtype) .name = of_load_##dtype(name, index),
#define OF_STORE_FIELD(index, name, dtype) of_store_##dtype(name, index, total.name);
#define OF_STATE_AT(type, parts, index) (type){OF_INPUTS(OF_LOAD_FIELD, index, parts)}

/* Calls the function so that `merged` gets its results. */
#define OF_MERGE(form, ...) OF_MERGE_EXPANDED(form, __VA_ARGS__)
#define OF_MERGE_EXPANDED(form, ...) form##_MERGED(__VA_ARGS__)
#define OF_CALL_AND_STORE_MERGED(function, parts, ...) merged.part1 = OF_CALL(function, __VA_ARGS__)
#define OF_CALL_WITH_POINTERS_MERGED(function, parts, ...)                                         \
    OF_CALL(function, __VA_ARGS__ OF_INPUTS(OF_FIELD_ADDRESS, merged, parts))

#define OF_COLUMN(type, join, parts)                                                               \
    const type s0 = OF_STATE_AT(type, parts, lane);                                                \
    const type s01 = join(s0, OF_STATE_AT(type, parts, lane + pitch));                             \
    const type s2 = OF_STATE_AT(type, parts, lane + 2 * pitch);                                    \
    const type s03 = join(s01, join(s2, OF_STATE_AT(type, parts, lane + 3 * pitch)));              \
    const type s4 = OF_STATE_AT(type, parts, lane + 4 * pitch);                                    \
    const type s45 = join(s4, OF_STATE_AT(type, parts, lane + 5 * pitch));                         \
    const type s6 = OF_STATE_AT(type, parts, lane + 6 * pitch);                                    \
    const type s7 = OF_STATE_AT(type, parts, lane + 7 * pitch);

#define OF_FINISH_ROW(row, value, type, parts, finish, results)                                    \
    {                                                                                              \
        const ptrdiff_t i = lane + row * pitch;                                                    \
        const type state = value;                                                                  \
        OF_STEP(finish, results, OF_INPUTS(OF_FIELD, state, parts))                                \
    }

/* From the states at rows 0, 1 and 3. */
#define OF_FINISH_COLUMN(at0, at1, at3, join, type, ...)                                           \
    const type first = at0, second = at1, fourth = at3, sixth = join(fourth, s45);                 \
    OF_FINISH_ROW(0, first, type, __VA_ARGS__)                                                     \
    OF_FINISH_ROW(1, second, type, __VA_ARGS__)                                                    \
    OF_FINISH_ROW(2, join(second, s2), type, __VA_ARGS__)                                          \
    OF_FINISH_ROW(3, fourth, type, __VA_ARGS__)                                                    \
    OF_FINISH_ROW(4, join(fourth, s4), type, __VA_ARGS__)                                          \
    OF_FINISH_ROW(5, sixth, type, __VA_ARGS__)                                                     \
    OF_FINISH_ROW(6, join(sixth, s6), type, __VA_ARGS__)                                           \
    OF_FINISH_ROW(7, s7, type, __VA_ARGS__)

#define OF_SWEEPS(combine, gives, finish, results)                                                 \
    OF_SWEEPS_OF(combine, gives, finish, results, OF_AS_INPUTS(gives), of_state_##combine,         \
                 of_join_##combine)

#define OF_SWEEPS_OF(combine, gives, finish, results, parts, type, join)                           \
    typedef struct {                                                                               \
        OF_INPUTS(OF_DECLARE_FIELD, , parts)                                                       \
    } type;                                                                                        \
    OF_INLINE type join(type left, type right)                                                     \
    {                                                                                              \
        type merged;                                                                               \
        OF_MERGE(OF_FIRST gives, combine, parts,                                                   \
                 OF_INPUTS(OF_FIELD, left, parts) OF_INPUTS(OF_FIELD, right, parts));              \
        return merged;                                                                             \
    }                                                                                              \
    static void loop_##combine##_up(ptrdiff_t n, char *const *operands)                            \
    {                                                                                              \
        const ptrdiff_t pitch = ((const of_sweep *)*operands++)->pitch;                            \
        OF_INPUTS(OF_DECLARE_ARRAY, , parts)                                                       \
        OF_VECTORIZE                                                                               \
        for (ptrdiff_t lane = 0; lane < n; lane++) {                                               \
            OF_COLUMN(type, join, parts)                                                           \
            const type total = join(s03, join(s45, join(s6, s7)));                                 \
            OF_INPUTS(OF_STORE_FIELD, lane + 7 * pitch, parts)                                     \
        }                                                                                          \
    }                                                                                              \
    static void loop_##combine##_down(ptrdiff_t n, char *const *operands)                          \
    {                                                                                              \
        const of_sweep sweep = *(const of_sweep *)*operands++;                                     \
        const ptrdiff_t pitch = sweep.pitch;                                                       \
        OF_DECLARE_INPUTS(parts)                                                                   \
        OF_DECLARE_OUTPUTS(results)                                                                \
        for (ptrdiff_t lane = 0; lane < sweep.leading; lane++) {                                   \
            OF_COLUMN(type, join, parts)                                                           \
            OF_FINISH_COLUMN(s0, s01, s03, join, type, parts, finish, results)                     \
        }                                                                                          \
        OF_VECTORIZE                                                                               \
        for (ptrdiff_t lane = sweep.leading; lane < n; lane++) {                                   \
            OF_COLUMN(type, join, parts)                                                           \
            const type before = OF_STATE_AT(type, parts, lane + 7 * pitch - sweep.lag);            \
            OF_FINISH_COLUMN(join(before, s0), join(before, s01), join(before, s03), join, type,   \
                             parts, finish, results)                                               \
        }                                                                                          \
    }

#endif
