/* The loops that run all the stages of a cheap reduction or scan in registers. fold_abi.h has
 * their operands. */
#ifndef OPFORGE_FOLDS_H
#define OPFORGE_FOLDS_H

#include "fold_abi.h"
#include "operands.h"
#include "sweeps.h"

#define OF_EACH_OF_VECTOR(lanes) OF_VECTORIZE OF_KEEP_ROLLED for (int lane = 0; lane < lanes; lane++)

/* The state at an index of the outputs, as arguments. */
#define OF_STATE(index, gives) OF_OUTPUTS(OF_LOAD, index, gives)

/* A reduction's `combine` on states 2i and 2i + 1. */
#define OF_NEIGHBOURS_LOOP(name, combine, gives)                                                   \
    static void loop_##name(ptrdiff_t n, char *const *operands)                                    \
    {                                                                                              \
        OF_DECLARE_INPUTS(OF_AS_INPUTS(gives))                                                     \
        OF_DECLARE_OUTPUTS(gives)                                                                  \
        OF_VECTORIZE                                                                               \
        for (ptrdiff_t i = 0; i < n; i++) {                                                        \
            OF_STEP(combine, gives, OF_INPUTS(OF_LOAD, 2 * i, OF_AS_INPUTS(gives))                 \
                                    OF_INPUTS(OF_LOAD, 2 * i + 1, OF_AS_INPUTS(gives)))            \
        }                                                                                          \
    }

#define OF_DECLARE_ROW(with, array, dtype)                                                         \
    const ptrdiff_t array##_pitch = *pitches++, array##_step = *steps++;
#define OF_ROW_INDEX(array, vector) (row * array##_step + (vector) * array##_pitch)
#define OF_LOAD_VECTOR(vector, array, dtype) , of_load_##dtype(array, OF_ROW_INDEX(array, vector) + lane)
#define OF_LOAD_PAIR_OF(takes, vector)                                                             \
    OF_INPUTS(OF_LOAD_VECTOR, vector, takes) OF_INPUTS(OF_LOAD_VECTOR, vector + 1, takes)
#define OF_LOAD_RUN(takes, vector)                                                                 \
    OF_LOAD_PAIR_OF(takes, vector) OF_LOAD_PAIR_OF(takes, vector + 2)                              \
    OF_LOAD_PAIR_OF(takes, vector + 4) OF_LOAD_PAIR_OF(takes, vector + 6)
#define OF_FETCH_RUN(lanes, array, dtype)                                                          \
    of_fetch_run((uintptr_t)array + (uintptr_t)OF_ROW_INDEX(array, done + rows.ahead) * sizeof(of_##dtype),\
                 (uintptr_t)array##_pitch * sizeof(of_##dtype), lanes * sizeof(of_##dtype));

OF_INLINE void of_fetch_run(uintptr_t first, uintptr_t pitch, size_t bytes)
{
    for (int vector = 0; vector < 8; vector++, first += pitch)
        for (size_t line = 0; line < bytes; line += 64)
            __builtin_prefetch((const void *)(first + line));
}

/* The last vector of a row with a rest overlaps the one before. */
#define OF_LOAD_LAST(lanes, array, dtype)                                                          \
    , of_load_##dtype(array, row * array##_step + last * (array##_pitch / lanes) + lane)
#define OF_DECLARE_LAST(with, array, dtype) of_##dtype array##_last;
#define OF_KEEP_LAST(call, array, dtype) array##_last = call;
#define OF_LAST(with, array, dtype) , array##_last
#define OF_STORE_IF_NEW(call, array, dtype)                                                        \
    of_store_##dtype(array, i, of_select_##dtype(lane >= seen, call, of_load_##dtype(array, i)));

/* The last arguments of the functions that read elements. */
#define OF_WITHOUT_POSITIONS(...)
#define OF_WITH_POSITIONS(...) __VA_ARGS__
#define OF_POSITION(gained) , positions[row * position_step + lane] + (gained)

/* Merges the vector of states at `top` into the one below it. */
#define OF_JOIN_TOP(join, gives, lanes)                                                            \
    {                                                                                              \
        top -= lanes;                                                                              \
        OF_EACH_OF_VECTOR(lanes) {                                                                 \
            const ptrdiff_t i = top + lane;                                                        \
            OF_STEP(join, gives, OF_STATE(i, gives) OF_STATE(i + lanes, gives))                    \
        }                                                                                          \
    }

/* `one` gives an element's state, and `run` that of the elements at one lane of eight vectors.
   `join` merges a state with a later one. They pair up as the bits of a counter do. */
#define OF_ROWS_LOOP(name, one, run, join, takes, gives, lanes, counting)                          \
    static void loop_##name(ptrdiff_t n, char *const *operands)                                    \
    {                                                                                              \
        const of_rows rows = *(const of_rows *)*operands++;                                        \
        const ptrdiff_t *pitches = rows.pitches, *steps = rows.steps;                              \
        OF_DECLARE_INPUTS(takes)                                                                   \
        OF_INPUTS(OF_DECLARE_ROW, , takes)                                                         \
        counting(const int64_t *const positions = (const int64_t *)*operands++;                    \
                 OF_DECLARE_ROW(, position, i64))                                                  \
        OF_DECLARE_OUTPUTS(gives)                                                                  \
        const ptrdiff_t last = (rows.vectors - 1) * lanes + rows.rest;                             \
        for (ptrdiff_t row = 0; row < n; row++) {                                                  \
            ptrdiff_t top = row * lanes, done = 0;                                                 \
            for (; done + 8 <= rows.vectors; top += lanes) {                                       \
                OF_INPUTS(OF_FETCH_RUN, lanes, takes)                                              \
                OF_EACH_OF_VECTOR(lanes) {                                                         \
                    const ptrdiff_t i = top + lane;                                                \
                    OF_STEP(run, gives, OF_LOAD_RUN(takes, done)                                   \
                            counting(OF_POSITION(done * position_pitch), position_pitch))          \
                }                                                                                  \
                for (ptrdiff_t bit = (done += 8, 8); !(done & bit); bit *= 2)                      \
                    OF_JOIN_TOP(join, gives, lanes)                                                \
            }                                                                                      \
            for (; done < rows.vectors; top += lanes) {                                            \
                OF_EACH_OF_VECTOR(lanes) {                                                         \
                    const ptrdiff_t i = top + lane;                                                \
                    OF_STEP(one, gives, OF_INPUTS(OF_LOAD_VECTOR, done, takes)                     \
                            counting(OF_POSITION(done * position_pitch)))                          \
                }                                                                                  \
                for (ptrdiff_t bit = (done++, 1); !(done & bit); bit *= 2)                         \
                    OF_JOIN_TOP(join, gives, lanes)                                                \
            }                                                                                      \
            for (top -= lanes; top > row * lanes;)                                                 \
                OF_JOIN_TOP(join, gives, lanes)                                                    \
            if (!rows.rest)                                                                        \
                continue;                                                                          \
            const ptrdiff_t overlap = lanes - rows.rest;                                           \
            const int seen = (int)(rows.are_interleaved ? n * overlap - row * lanes : overlap);    \
            OF_EACH_OF_VECTOR(lanes) {                                                             \
                const ptrdiff_t i = row * lanes + lane;                                            \
                OF_OUTPUTS(OF_DECLARE_LAST, , gives)                                               \
                { OF_STEP_WITH(OF_KEEP_LAST, one, gives, OF_INPUTS(OF_LOAD_LAST, lanes, takes)     \
                               counting(OF_POSITION(last * (position_pitch / lanes)))) }           \
                OF_STEP_WITH(OF_STORE_IF_NEW, join, gives,                                         \
                             OF_STATE(i, gives) OF_OUTPUTS(OF_LAST, , gives))                      \
            }                                                                                      \
        }                                                                                          \
    }

#define OF_DECLARE_SERIES(with, array, dtype)                                                      \
    const ptrdiff_t array##_along = *along++, array##_step = *steps++;
#define OF_SERIES_INDEX(array) (row * array##_step + i * array##_along)
#define OF_LOAD_IN_SERIES(with, array, dtype) , of_load_##dtype(array, OF_SERIES_INDEX(array))
#define OF_STORE_IN_SERIES(with, array, dtype)                                                     \
    of_store_##dtype(array, OF_SERIES_INDEX(array), array##_value);
#define OF_VALUE(with, array, dtype) , array##_value
#define OF_RESUME(with, array, dtype) array##_value = of_load_##dtype(array, 0);
#define OF_SUSPEND(with, array, dtype) of_store_##dtype(array, 0, array##_value);
#define OF_SERIES_STEP(function, takes, parts, results, ...)                                       \
    OF_OUTPUTS(OF_DECLARE_VALUE, , results)                                                        \
    OF_CALL(function, __VA_ARGS__ OF_INPUTS(OF_LOAD_IN_SERIES, , takes), series.start + i          \
            OF_INPUTS(OF_ADDRESS_OF_VALUE, , parts) OF_OUTPUTS(OF_ADDRESS_OF_VALUE, , results));   \
    OF_OUTPUTS(OF_STORE_IN_SERIES, , results)

/* A scan whose `combine` never rounds, so that its order can't show. `first` and `next` take an
   element and its position, and give the state and the results; `next` takes a state before them. */
#define OF_SERIES_LOOP(name, first, next, takes, gives, results)                                   \
    OF_SERIES_LOOP_OF(name, first, next, takes, OF_AS_INPUTS(gives), results)
#define OF_SERIES_LOOP_OF(name, first, next, takes, parts, results)                                \
    static void loop_##name(ptrdiff_t n, char *const *operands)                                    \
    {                                                                                              \
        const of_series series = *(const of_series *)*operands++;                                  \
        const ptrdiff_t *along = series.along, *steps = series.steps;                              \
        OF_DECLARE_INPUTS(takes)                                                                   \
        OF_INPUTS(OF_DECLARE_SERIES, , takes)                                                      \
        OF_DECLARE_OUTPUTS(results)                                                                \
        OF_OUTPUTS(OF_DECLARE_SERIES, , results)                                                   \
        OF_INPUTS(OF_DECLARE_ARRAY, , parts)                                                       \
        for (ptrdiff_t row = 0; row < n; row++) {                                                  \
            OF_INPUTS(OF_DECLARE_VALUE, , parts)                                                   \
            ptrdiff_t i = 0;                                                                       \
            if (series.start) {                                                                    \
                OF_INPUTS(OF_RESUME, , parts)                                                      \
            } else {                                                                               \
                OF_SERIES_STEP(first, takes, parts, results, )                                     \
                i++;                                                                               \
            }                                                                                      \
            for (; i < series.length; i++) {                                                       \
                OF_SERIES_STEP(next, takes, parts, results, OF_INPUTS(OF_VALUE, , parts))          \
            }                                                                                      \
            OF_INPUTS(OF_SUSPEND, , parts)                                                         \
        }                                                                                          \
    }

#endif
