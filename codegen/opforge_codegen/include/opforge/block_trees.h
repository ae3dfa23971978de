/* The trees in which the reductions of a block combine their states.
 *
 * A chunk is halved three times if its length is a multiple of 8. Each further level leaves a power
 * of two, so that the next one loads whole vectors just as they were stored. A level that drops the
 * last k states merges them into the k before. */
#ifndef OPFORGE_BLOCK_TREES_H
#define OPFORGE_BLOCK_TREES_H

#include "block_passes.h"

/* In lanes, a reduction goes depth first through the same tree, so it gives the same bits and holds
   only a stack of states. That has room to count OF_LANE_CHUNKS chunks, and for the total of earlier
   such groups. */
enum { OF_LANE_LEVELS = OF_TREE / OF_BLOCK_LANES - OF_CHUNK_LEVELS - 2, OF_LANE_CHUNKS = 1 << OF_LANE_LEVELS };

typedef struct {
    ptrdiff_t index, top; /* the next element, and where its states go */
    of_chunk chunk;
    int eighth; /* the distance between the eight that it takes at once, if it can; or else 0 */
    int levels;
    unsigned on_right; /* a bit for each level */
    int counts[OF_CHUNK_LEVELS + 1];
} of_descent;

/* Eight states at a time need this much more room, beside the three levels that they save. */
enum { OF_TREE_ROOM = OF_TREE + 4 * OF_BLOCK_LANES };

_Static_assert(OF_LONGEST_IN_LANES <= 2 * OF_LANE_CHUNKS * OF_CHUNK, "the order would differ");

/* For a count of 2 or more. */
OF_INLINE int of_power_below(int count) { return 1 << (31 - __builtin_clz((unsigned)count - 1)); }

OF_INLINE void of_enter_chunk(of_descent *descent, of_chunk chunk)
{
    descent->eighth = chunk.count % 8 == 0 ? (int)chunk.count / 8 : 0;
    int level = 0, count = descent->counts[0] = descent->eighth ? descent->eighth : (int)chunk.count;
    while (count > 1)
        descent->counts[++level] = count = of_power_below(count);
    descent->levels = level;
    descent->chunk = chunk;
    descent->index = chunk.start;
}

OF_OUT_OF_LINE of_descent of_start_descent(ptrdiff_t length)
{
    of_descent descent = {0};
    of_enter_chunk(&descent, of_chunk_at(0, length));
    return descent;
}

/* Goes on to the next element, and says how many merges come before it. */
OF_OUT_OF_LINE int of_advance(of_descent *descent)
{
    int merges = 0;
    for (int level = 0; level < descent->levels; level++) {
        const unsigned bit = 1u << level;
        const int kept = descent->counts[level + 1], dropped = descent->counts[level] - kept;
        if (descent->on_right & bit) {
            descent->on_right ^= bit;
            descent->index -= dropped;
            merges++;
        } else if (descent->index - descent->chunk.start >= kept - dropped) {
            descent->on_right ^= bit;
            descent->index += dropped;
            return merges;
        }
    }
    const ptrdiff_t chunks = descent->chunk.start / OF_CHUNK;
    const unsigned counter = (unsigned)(chunks % OF_LANE_CHUNKS);
    of_enter_chunk(descent, of_next_chunk(descent->chunk));
    if (descent->chunk.count > 0 && counter + 1 < OF_LANE_CHUNKS)
        return merges + __builtin_ctz(~counter);
    return merges + __builtin_popcount(counter) + (chunks >= OF_LANE_CHUNKS);
}

/* After the last of a group of eight, or of one, it goes back to the first and gives false. */
OF_INLINE bool of_is_in_group(of_descent *descent, int taken)
{
    if (taken < (descent->eighth ? 8 : 1))
        return true;
    descent->index -= taken * descent->eighth;
    descent->top -= taken * OF_BLOCK_LANES;
    return false;
}

/* Repeats the next statement for each `descent.index`. The whole states are then the tree's first.
   No merge comes between the elements of a group, so that the processor overlaps their work. */
#define OF_FOLD_IN_LANES(name, tree, length)                                                       \
    OF_DESCEND(name, &tree, length, descent.eighth ? 4 * OF_BLOCK_LANES : 0)                       \
        for (int of_taken = 0; of_is_in_group(&descent, of_taken);                                 \
             of_taken++, descent.index += descent.eighth, descent.top += OF_BLOCK_LANES)
#define OF_DESCEND(name, tree, length, half)                                                       \
    for (of_descent descent = of_start_descent(length); descent.chunk.count > 0;                   \
         climb_##name(tree, &descent, half))

/* Three levels of halving, on elements that are `step` apart. */
#define OF_EIGHT(name, a, step)                                                                    \
    name(name(name((a)[0], (a)[4 * step]), name((a)[2 * step], (a)[6 * step])),                    \
         name(name((a)[step], (a)[5 * step]), name((a)[3 * step], (a)[7 * step])))

#define OF_HALVE(name, to, from, half)                                                             \
    OF_VECTORIZE OF_KEEP_ROLLED for (int i = 0; i < half; i++) to[i] = name(from[i], from[half + i]);

/* Runs the statement for each `i` below `count`. A loop of unknown length leaves its last few to
   scalar code, and a tree's upper levels are all that short, so those go in fixed numbers. */
#define OF_FOR_SOME(count, width, statement)                                                       \
    if ((count) & width) {                                                                         \
        const ptrdiff_t of_first = (count) & -2 * width;                                           \
        OF_VECTORIZE OF_KEEP_ROLLED for (int of_lane = 0; of_lane < width; of_lane++) {            \
            const ptrdiff_t i = of_first + of_lane;                                                \
            statement;                                                                             \
        }                                                                                          \
    }
#define OF_FOR_FEW(count, statement)                                                               \
    OF_FOR(i, (count) & -16) statement;                                                            \
    OF_FOR_SOME(count, 8, statement)                                                               \
    OF_FOR_SOME(count, 4, statement)                                                               \
    OF_KEEP_ROLLED for (ptrdiff_t i = (count) & -4; i < (count); i++) statement;

/* A tree has an array for each part of the state, from part_N for the first down to part_1. */
#define OF_PART_ARRAY(with, part, type) _Alignas(64) type part[OF_TREE_ROOM];
#define OF_PART_LOCAL(with, part, type) type part;
#define OF_PART_AT(index, part, type) , tree->part[index]
#define OF_PART_ADDRESS(with, part, type) , &part
#define OF_PART_STORED(with, part, type) tree->part[to] = part;
#define OF_PART_MOVED(with, part, type) tree->part[to] = source->part[from];
#define OF_PARTS(X, with, ...) OF_EACH(X, with, part_, __VA_ARGS__)
#define OF_SIDES(...) OF_PARTS(OF_PART_AT, left, __VA_ARGS__) OF_PARTS(OF_PART_AT, right, __VA_ARGS__)
#define OF_COMBINE(name, ...) name(OF_REST(__VA_ARGS__))

/* What the function `name` takes after the two states. */
#define OF_NO_SLOW_PATH()
#define OF_WITH_SLOW_PATH() , &(of_slow_path){.enabled = true}

/* How it gives the merged state: one part is returned, and several are stored. */
#define OF_ONE_PART(name, path, type) const type part_1 = OF_COMBINE(name, OF_SIDES(type) path());
#define OF_SEVERAL_PARTS(name, path, ...)                                                          \
    OF_PARTS(OF_PART_LOCAL, , __VA_ARGS__)                                                         \
    OF_COMBINE(name, OF_SIDES(__VA_ARGS__) path() OF_PARTS(OF_PART_ADDRESS, , __VA_ARGS__));

/* The pairwise sum of a chunk's states, and of the chunks, given the types of a state's parts.
   `pushed` starts at 0. The chunks' own states are a binary counter, above the chunk. */
#define OF_DEFINE_TREE(name, form, path, ...) OF_DEFINE_TREE_AFTER(count, name, form, path, __VA_ARGS__)
#define OF_DEFINE_TREE_AFTER(shortened, name, form, path, ...)                                     \
    typedef struct {                                                                               \
        OF_PARTS(OF_PART_ARRAY, , __VA_ARGS__)                                                     \
        uint64_t pushed;                                                                           \
    } tree_##name;                                                                                 \
    OF_INLINE void merge_##name(tree_##name *tree, ptrdiff_t to, ptrdiff_t left, ptrdiff_t right)  \
    {                                                                                              \
        form(name, path, __VA_ARGS__)                                                              \
        OF_PARTS(OF_PART_STORED, , __VA_ARGS__)                                                    \
    }                                                                                              \
    OF_INLINE void move_##name(tree_##name *tree, ptrdiff_t to, const tree_##name *source,         \
                               ptrdiff_t from)                                                     \
    {                                                                                              \
        OF_PARTS(OF_PART_MOVED, , __VA_ARGS__)                                                     \
    }                                                                                              \
    OF_OUT_OF_LINE void push_##name(tree_##name *tree, ptrdiff_t count)                            \
    {                                                                                              \
        count = shortened;                                                                         \
        for (int halvings = count % 8 ? 0 : 3; count > 1; halvings--) {                            \
            if (count == 16) { /* as a power of two comes to */                                    \
                OF_FOR_SOME(8, 8, merge_##name(tree, i, i, 8 + i))                                 \
                OF_FOR_SOME(4, 4, merge_##name(tree, i, i, 4 + i))                                 \
                OF_FOR_SOME(2, 2, merge_##name(tree, i, i, 2 + i))                                 \
                count = 2;                                                                         \
            }                                                                                      \
            const ptrdiff_t kept = halvings > 0 ? count / 2 : of_power_below((int)count);          \
            const ptrdiff_t first = 2 * kept - count;                                              \
            OF_FOR_FEW(count - kept, merge_##name(tree, first + i, first + i, kept + i))           \
            count = kept;                                                                          \
        }                                                                                          \
        ptrdiff_t top = OF_CHUNK + __builtin_popcountll(tree->pushed);                             \
        move_##name(tree, top, tree, 0);                                                           \
        for (uint64_t bits = ++tree->pushed; !(bits & 1); bits >>= 1, top--)                       \
            merge_##name(tree, top - 1, top - 1, top);                                             \
    }                                                                                              \
    OF_INLINE void finish_##name(tree_##name *tree)                                                \
    {                                                                                              \
        for (ptrdiff_t top = OF_CHUNK + __builtin_popcountll(tree->pushed) - 1; top > OF_CHUNK;    \
             top--)                                                                                \
            merge_##name(tree, top - 1, top - 1, top);                                             \
    }                                                                                              \
    OF_OUT_OF_LINE bool end_pass_##name(tree_##name *tree, of_context *context, ptrdiff_t length)  \
    {                                                                                              \
        if (context->tasks && context->reached < context->pass) {                                  \
            for (ptrdiff_t task = 0; task * of_task_length(context, length) < length; task++) {    \
                move_##name(tree, 0, context->trees[context->reached], task);                      \
                push_##name(tree, 1);                                                              \
            }                                                                                      \
        }                                                                                          \
        finish_##name(tree);                                                                       \
        if (!of_end_pass(context))                                                                 \
            return false;                                                                          \
        context->tree_bytes = sizeof *tree;                                                        \
        if (tree->pushed)                                                                          \
            move_##name(context->trees[context->pass], context->task, tree, OF_CHUNK);             \
        return true;                                                                               \
    }                                                                                              \
    OF_OUT_OF_LINE void climb_##name(tree_##name *tree, of_descent *descent, ptrdiff_t half)       \
    {                                                                                              \
        ptrdiff_t top = descent->top;                                                              \
        for (int merges = of_advance(descent); half >= OF_BLOCK_LANES || merges; half /= 2) {      \
            if (half < OF_BLOCK_LANES) { /* the group is one state, and joins those before it */   \
                top -= half = OF_BLOCK_LANES;                                                      \
                merges--;                                                                          \
            }                                                                                      \
            for (ptrdiff_t at = top; at < top + half; at += OF_BLOCK_LANES)                        \
                OF_FOR_LANES merge_##name(tree, at + lane, at + lane, at + half + lane);           \
        }                                                                                          \
        descent->top = top + OF_BLOCK_LANES;                                                       \
    }

#define OF_SELECT_REAL(type) _Generic((type)0, float: of_select_f32, double: of_select_f64)

/* All of that, for a state of one real number and a cheap `name`. shorten_NAME folds a chunk to one
   state, straight from any array and mostly in registers, and gives that count.
   fold_lanes_NAME is all of OF_FOLD_IN_LANES for an array. */
#define OF_DEFINE_PLAIN_TREE(name, type)                                                           \
    OF_OUT_OF_LINE ptrdiff_t shorten_##name(type *to, const type *from, ptrdiff_t count)           \
    {                                                                                              \
        for (; count > 32 || count & (count - 1); from = to) {                                     \
            if (count % 8 == 0) {                                                                  \
                count /= 8;                                                                        \
                OF_FOR_FEW(count, to[i] = OF_EIGHT(name, from + i, count))                         \
                from = to;                                                                         \
            }                                                                                      \
            if (count & (count - 1)) {                                                             \
                const int kept = of_power_below((int)count), dropped = (int)count - kept;          \
                OF_FOR_FEW(kept, to[i] = OF_SELECT_REAL(type)((int)i >= kept - dropped,            \
                                                              name(from[i], from[i + dropped]), from[i]))\
                count = kept;                                                                      \
            }                                                                                      \
        }                                                                                          \
        if (count == 32) {                                                                         \
            OF_HALVE(name, to, from, 16)                                                           \
            from = to, count = 16;                                                                 \
        }                                                                                          \
        if (count == 16) { /* as every whole chunk leaves */                                       \
            OF_HALVE(name, to, from, 8) OF_HALVE(name, to, to, 4) OF_HALVE(name, to, to, 2)        \
            to[0] = name(to[0], to[1]);                                                            \
        } else {                                                                                   \
            to[0] = count == 8   ? OF_EIGHT(name, from, 1)                                         \
                    : count == 4 ? name(name(from[0], from[2]), name(from[1], from[3]))            \
                    : count == 2 ? name(from[0], from[1])                                          \
                                 : from[0];                                                        \
        }                                                                                          \
        return 1;                                                                                  \
    }                                                                                              \
    OF_DEFINE_TREE_AFTER(((void)(count > 1 && shorten_##name(tree->part_1, tree->part_1, count)), 1),\
                         name, OF_ONE_PART, OF_NO_SLOW_PATH, type)                                 \
    OF_OUT_OF_LINE void fold_lanes_##name(tree_##name *tree, const type *source, ptrdiff_t length) \
    {                                                                                              \
        OF_DESCEND(name, tree, length, 0) {                                                        \
            const type *const from = source + descent.index * OF_BLOCK_LANES;                      \
            type *const to = tree->part_1 + descent.top;                                           \
            const ptrdiff_t step = descent.eighth * OF_BLOCK_LANES;                                \
            if (step)                                                                              \
                OF_FOR_LANES to[lane] = OF_EIGHT(name, from + lane, step);                         \
            else                                                                                   \
                __builtin_memcpy(to, from, OF_BLOCK_LANES * sizeof *to);                           \
        }                                                                                          \
    }

#endif
