/* The loops that run a function on single elements over arrays. Each macro is one schedule:
 *
 *     OF_LOOP(add_f32, OF_TAKES(f32, f32), OF_RETURNS(f32))
 *
 * defines the of_loop `loop_add_f32`. operands.h has the other forms of the two lists. */
#ifndef OPFORGE_LOOPS_H
#define OPFORGE_LOOPS_H

#include "abi.h"
#include "groups.h"
#include "kernel.h"
#include "operands.h"
#include "split_complex.h"
#include "whole_vectors.h"

/* A file is compiled once for each instruction set, with OF_TARGET set to its name. */
#define OF_JOIN_(op, target) of_loops_##target##_##op
#define OF_JOIN(op, target) OF_JOIN_(op, target)
#define OF_LOOPS(suffixed_op) OF_JOIN(suffixed_op, OF_TARGET)

#define OF_VECTORIZED(function, takes, gives, start, end)                                          \
    OF_VECTORIZE                                                                                   \
    for (ptrdiff_t i = start; i < end; i++) {                                                      \
        OF_STEP(function, gives, OF_INPUTS(OF_LOAD, i, takes))                                     \
    }

/* A short function. */
#define OF_LOOP(function, takes, gives)                                                            \
    static void loop_##function(ptrdiff_t n, char *const *operands)                                \
    {                                                                                              \
        OF_DECLARE_INPUTS(takes)                                                                   \
        OF_DECLARE_OUTPUTS(gives)                                                                  \
        OF_VECTORIZED(function, takes, gives, 0, n)                                                \
    }

/* A short function on complex numbers of one dtype alone; see split_complex.h. */
#ifdef OF_SPLITS_COMPLEX
#define OF_DECLARE_PARTS(with, array, dtype) of_parts_##dtype array##_parts;
#define OF_SPLIT(index, array, dtype) of_split_##dtype(&array##_parts, array, index);
#define OF_GET(lane, array, dtype) , of_get_##dtype(&array##_parts, lane)
#define OF_PUT(call, array, dtype) of_put_##dtype(&array##_parts, lane, call);
#define OF_JOIN_PARTS(index, array, dtype) of_join_##dtype(&array##_parts, array, index);
#define OF_LANES(with, array, dtype) of_lanes_##dtype
#define OF_COMPLEX_LOOP(function, takes, gives)                                                    \
    static void loop_##function(ptrdiff_t n, char *const *operands)                                \
    {                                                                                              \
        enum { lanes = OF_OUTPUTS(OF_LANES, , gives) };                                            \
        OF_DECLARE_INPUTS(takes)                                                                   \
        OF_DECLARE_OUTPUTS(gives)                                                                  \
        ptrdiff_t done = 0;                                                                        \
        for (; done + lanes <= n; done += lanes) {                                                 \
            OF_INPUTS(OF_DECLARE_PARTS, , takes)                                                   \
            OF_OUTPUTS(OF_DECLARE_PARTS, , gives)                                                  \
            OF_INPUTS(OF_SPLIT, done, takes)                                                       \
            OF_VECTORIZE OF_KEEP_ROLLED                                                            \
            for (int lane = 0; lane < lanes; lane++) {                                             \
                OF_OUTPUTS(OF_PUT, OF_CALL(function, OF_INPUTS(OF_GET, lane, takes)), gives)       \
            }                                                                                      \
            OF_OUTPUTS(OF_JOIN_PARTS, done, gives)                                                 \
        }                                                                                          \
        OF_VECTORIZED(function, takes, gives, done, n)                                             \
    }
#else
#define OF_COMPLEX_LOOP OF_LOOP
#endif

/* A primitive that has a form for whole arrays. There need be no `function`. */
#define OF_ARRAY_LOOP(function, primitive, dtype)                                                  \
    static void loop_##function(ptrdiff_t n, char *const *operands)                                \
    {                                                                                              \
        primitive(n, (const of_##dtype *)operands[0], (of_##dtype *)operands[1]);                  \
    }

/* The loop that hands whole vectors to `block_function`; see whole_vectors.h. */
#define OF_LOOP_ON_BLOCKS(function, takes, gives, lanes, has_slow_path)                            \
    static void loop_##function(ptrdiff_t n, char *const *operands)                                \
    {                                                                                              \
        enum {                                                                                     \
            inputs = 0 OF_INPUTS(OF_PLUS_ONE, , takes),                                            \
            outputs = 0 OF_OUTPUTS(OF_PLUS_ONE, , gives),                                          \
            read = 0 OF_INPUTS(OF_PLUS_ITEMSIZE, , takes),                                         \
            written = 0 OF_OUTPUTS(OF_PLUS_ITEMSIZE, , gives),                                     \
            copied = has_slow_path ? OF_SLOW_PATH_BLOCK * written : 0,                             \
        };                                                                                         \
        static const of_block block = {                                                            \
            block_##function, lanes, inputs, inputs + outputs, has_slow_path,                      \
            {OF_INPUTS(OF_ITEMSIZE, , takes) OF_OUTPUTS(OF_ITEMSIZE, , gives)},                    \
        };                                                                                         \
        _Alignas(64) char spare[lanes * (read + written) + copied];                                \
        of_run_in_blocks(&block, n, operands, spare);                                              \
    }

/* A long function, which gets a multiple of `lanes` elements. */
#define OF_LONG_LOOP(function, takes, gives, lanes)                                                \
    static void block_##function(ptrdiff_t n, char *const *operands)                               \
    {                                                                                              \
        OF_DECLARE_INPUTS(takes)                                                                   \
        OF_DECLARE_OUTPUTS(gives)                                                                  \
        OF_VECTORIZED(function, takes, gives, 0, OF_PADDED(n, lanes))                              \
    }                                                                                              \
    OF_LOOP_ON_BLOCKS(function, takes, gives, lanes, false)

/* The same for a function that is one chain of operations, each waiting for the last. It takes
   several vectors at a time and stores none until all are loaded, so that they are interleaved. */
#define OF_DECLARE_KEPT(ways, array, dtype) of_##dtype array##_kept[ways];
#define OF_KEEP(call, array, dtype) array##_kept[way] = call;
#define OF_STORE_KEPT(index, array, dtype) of_store_##dtype(array, index, array##_kept[way]);
#define OF_INTERLEAVED_LOOP(function, takes, gives, lanes, ways)                                   \
    static void block_##function(ptrdiff_t n, char *const *operands)                               \
    {                                                                                              \
        enum { width = OF_OWN_LANES(lanes) };                                                      \
        OF_DECLARE_INPUTS(takes)                                                                   \
        OF_DECLARE_OUTPUTS(gives)                                                                  \
        if (!OF_HAS_VECTORS) {                                                                     \
            OF_VECTORIZED(function, takes, gives, 0, n)                                            \
            return;                                                                                \
        }                                                                                          \
        for (ptrdiff_t start = 0; start < n; start += ways * width) {                              \
            OF_VECTORIZE OF_KEEP_ROLLED                                                            \
            for (int lane = 0; lane < width; lane++) {                                             \
                OF_OUTPUTS(OF_DECLARE_KEPT, ways, gives)                                           \
                OF_UNROLL(ways)                                                                    \
                for (int way = 0; way < ways; way++) {                                             \
                    const ptrdiff_t i = start + lane + way * width;                                \
                    OF_STEP_WITH(OF_KEEP, function, gives, OF_INPUTS(OF_LOAD, i, takes))           \
                }                                                                                  \
                OF_UNROLL(ways)                                                                    \
                for (int way = 0; way < ways; way++) {                                             \
                    OF_OUTPUTS(OF_STORE_KEPT, start + lane + way * width, gives)                   \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    OF_LOOP_ON_BLOCKS(function, takes, gives, (ways * OF_OWN_LANES(lanes)), false)

/* `redo_function` computes the elements that an array of `flag` marks again, with the slow path. */
#define OF_DEFINE_REDO(function, takes, gives, flag)                                               \
    OF_OUT_OF_LINE void redo_##function(ptrdiff_t n, char *const *operands, const of_##flag *rare) \
    {                                                                                              \
        OF_DECLARE_INPUTS(takes)                                                                   \
        OF_DECLARE_OUTPUTS(gives)                                                                  \
        for (ptrdiff_t i = 0; i < n; i++) {                                                        \
            if (!OF_HAS_VECTORS || rare[i]) {                                                      \
                of_slow_path slow_path = {.enabled = true};                                        \
                OF_STEP(function, gives, OF_INPUTS(OF_LOAD, i, takes), &slow_path)                 \
            }                                                                                      \
        }                                                                                          \
    }

/* The same for a slow path that can be vectorised, which takes each vector with a marked element. */
#define OF_DEFINE_VECTOR_REDO(function, takes, gives, lanes, flag)                                 \
    OF_OUT_OF_LINE void redo_##function(ptrdiff_t n, char *const *operands, const of_##flag *rare) \
    {                                                                                              \
        enum { width = OF_HAS_VECTORS ? OF_OWN_LANES(lanes < 16 ? lanes : 16) : 1 };               \
        OF_DECLARE_INPUTS(takes)                                                                   \
        OF_DECLARE_OUTPUTS(gives)                                                                  \
        for (ptrdiff_t start = 0; start < n; start += width) {                                     \
            if (OF_HAS_VECTORS && !of_has_ones(rare + start, width * sizeof *rare))                \
                continue;                                                                          \
            OF_VECTORIZE OF_KEEP_ROLLED                                                            \
            for (int lane = 0; lane < width; lane++) {                                             \
                const ptrdiff_t i = start + lane;                                                  \
                of_slow_path slow_path = {.enabled = true};                                        \
                OF_STEP_WITH(OF_STORE_APART, function, gives, OF_INPUTS(OF_LOAD, i, takes),        \
                             &slow_path)                                                           \
            }                                                                                      \
        }                                                                                          \
    }

/* A function with a slow path; see slow_path.h. */
#define OF_SLOW_PATH_LOOP(function, takes, gives, lanes, flag)                                     \
    OF_DEFINE_REDO(function, takes, gives, flag)                                                   \
    OF_LOOP_WITH_REDO(function, takes, gives, lanes, flag)
#define OF_VECTOR_SLOW_PATH_LOOP(function, takes, gives, lanes, flag)                              \
    OF_DEFINE_VECTOR_REDO(function, takes, gives, lanes, flag)                                     \
    OF_LOOP_WITH_REDO(function, takes, gives, lanes, flag)
#define OF_LOOP_WITH_REDO(function, takes, gives, lanes, flag)                                     \
    static void block_##function(ptrdiff_t n, char *const *operands)                               \
    {                                                                                              \
        char *const *const all_operands = operands;                                                \
        OF_DECLARE_INPUTS(takes)                                                                   \
        OF_DECLARE_OUTPUTS(gives)                                                                  \
        of_##flag rare[OF_SLOW_PATH_BLOCK], any_rare = !OF_HAS_VECTORS;                            \
        OF_VECTORIZE                                                                               \
        for (ptrdiff_t i = 0; i < OF_HAS_VECTORS * OF_PADDED(n, lanes); i++) {                     \
            of_slow_path slow_path = {.enabled = false};                                           \
            OF_STEP_WITH(OF_STORE_APART, function, gives, OF_INPUTS(OF_LOAD, i, takes),            \
                         &slow_path)                                                               \
            any_rare |= rare[i] = of_select_##flag(slow_path.needed, 1, 0);                        \
        }                                                                                          \
        if (any_rare)                                                                              \
            redo_##function(n, all_operands, OF_HAS_VECTORS ? rare : NULL);                        \
    }                                                                                              \
    OF_LOOP_ON_BLOCKS(function, takes, gives, lanes, true)

/* A tail is padded with zeros, for which a loop might never end. This repeats its first element. */
#define OF_FILL_TAIL(n, array, dtype)                                                              \
    for (ptrdiff_t i = n; i < OF_GROUP; i++)                                                       \
        of_store_##dtype((of_stored_##dtype *)array, i, of_load_##dtype(array, 0));

/* A function with long loops; see groups.h. `of_run_group_function` computes the group at `start`. */
#define OF_GROUP_LOOP(function, takes, gives)                                                      \
    static void block_##function(ptrdiff_t n, char *const *operands)                               \
    {                                                                                              \
        char *const *const all_operands = operands;                                                \
        OF_DECLARE_INPUTS(takes)                                                                   \
        OF_DECLARE_OUTPUTS(gives)                                                                  \
        if (!OF_HAS_VECTORS) {                                                                     \
            OF_VECTORIZED(function, takes, gives, 0, n)                                            \
            return;                                                                                \
        }                                                                                          \
        OF_INPUTS(OF_FILL_TAIL, n, takes)                                                          \
        for (ptrdiff_t start = 0; start < n; start += OF_GROUP)                                    \
            of_run_group_##function(all_operands, start);                                          \
    }                                                                                              \
    OF_LOOP_ON_BLOCKS(function, takes, gives, OF_GROUP, false)

/* The same with a slow path. The group's function also sets `rare` for the elements that need it. */
#define OF_SLOW_PATH_GROUP_LOOP(function, takes, gives)                                            \
    OF_DEFINE_REDO(function, takes, gives, u32)                                                    \
    static void block_##function(ptrdiff_t n, char *const *operands)                               \
    {                                                                                              \
        char *const *const all_operands = operands;                                                \
        uint32_t rare[OF_SLOW_PATH_BLOCK] = {0}, any_rare = !OF_HAS_VECTORS;                       \
        if (OF_HAS_VECTORS) {                                                                      \
            OF_DECLARE_INPUTS(takes)                                                               \
            OF_INPUTS(OF_FILL_TAIL, n, takes)                                                      \
            for (ptrdiff_t start = 0; start < n; start += OF_GROUP) {                              \
                of_run_group_##function(all_operands, start, rare + start);                        \
                OF_EACH_LANE any_rare |= rare[start + lane];                                       \
            }                                                                                      \
        }                                                                                          \
        if (any_rare)                                                                              \
            redo_##function(n, all_operands, rare);                                                \
    }                                                                                              \
    OF_LOOP_ON_BLOCKS(function, takes, gives, OF_GROUP, true)

#endif
