/* The passes over the elements of a block. */
#ifndef OPFORGE_BLOCK_PASSES_H
#define OPFORGE_BLOCK_PASSES_H

#include "block_context.h"
#include "loops.h"

#define OF_UNUSED __attribute__((unused))

/* A pass takes this many elements at a time, so that a reduction's states stay in the first cache. */
enum { OF_CHUNK_LEVELS = 10, OF_CHUNK = 1 << OF_CHUNK_LEVELS, OF_TREE = OF_CHUNK + 64 };

OF_INLINE ptrdiff_t of_fewer(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

typedef struct {
    ptrdiff_t start, count, end;
} of_chunk;

OF_INLINE of_chunk of_chunk_at(ptrdiff_t start, ptrdiff_t end)
{
    return (of_chunk){start, of_fewer(end - start, OF_CHUNK), end};
}

OF_INLINE of_chunk of_next_chunk(of_chunk chunk) { return of_chunk_at(chunk.start + OF_CHUNK, chunk.end); }

#define OF_FOR(index, count) OF_VECTORIZE for (ptrdiff_t index = 0; index < (count); index++)
#define OF_FOR_LANES OF_VECTORIZE OF_KEEP_ROLLED for (ptrdiff_t lane = 0; lane < OF_BLOCK_LANES; lane++)

/* A costly pass leaves memory idle, so these two fetch what will be needed next: the driver's runs, if
   it has any; or else the matching part of the next row, if rows fit in the cache. */
enum { OF_LINE = 64 };

OF_INLINE bool of_fetch(uintptr_t first, ptrdiff_t bytes)
{
    for (ptrdiff_t at = 0; at < bytes; at += OF_LINE)
        __builtin_prefetch((const void *)(first + (uintptr_t)at), 0, 2);
    return true;
}

OF_OUT_OF_LINE void of_fetch_runs(of_blocks *call)
{
    of_runs *const ahead = ((of_context *)call)->ahead;
    for (of_runs *runs = ahead; runs < ahead + OF_MOST_AHEAD && runs->left; runs++) {
        of_fetch((uintptr_t)runs->next, runs->bytes);
        runs->next += --runs->left ? runs->pitch : 0;
    }
}

OF_INLINE bool of_fetch_row(of_blocks *call, const void *row, ptrdiff_t step, ptrdiff_t size, of_chunk part,
                            ptrdiff_t done)
{
    if (((of_context *)call)->ahead[0].left)
        of_fetch_runs(call);
    else if (part.end * size <= OF_MOST_FETCHED)
        of_fetch((uintptr_t)row + (uintptr_t)((step + part.start + done) * size), OF_BURST * size);
    return true;
}

OF_INLINE of_chunk of_whole(ptrdiff_t length) { return (of_chunk){0, length, length}; }

/* The elements to take after `done` of `count`. Those that don't fill `lanes` come last, with some
   of the ones before them again, since a costly function takes as long for one as for a vector. */
OF_INLINE of_chunk of_burst_after(ptrdiff_t done, ptrdiff_t count, ptrdiff_t lanes)
{
    const ptrdiff_t whole = count < lanes ? count : count & -lanes;
    const ptrdiff_t start = done < whole || done == count ? done : count - lanes;
    const ptrdiff_t end = done < whole ? of_fewer(done + OF_BURST, whole) : count;
    return (of_chunk){start, end - start, end};
}

enum { OF_ONLY_ONCE = 1, OF_REPEATABLE = OF_HAS_VECTORS ? 16 : 1 };

#define OF_FOR_AHEAD(index, part, array, step, lanes)                                              \
    for (of_chunk of_burst = of_burst_after(0, (part).count, lanes);                               \
         of_burst.count > 0 &&                                                                     \
         of_fetch_row(call, array + row * step, step, sizeof *array, part, of_burst.start);        \
         of_burst = of_burst_after(of_burst.end, (part).count, lanes))                             \
        OF_VECTORIZE for (ptrdiff_t index = of_burst.start; index < of_burst.end; index++)
#define OF_FOR_LANES_AHEAD                                                                         \
    for (bool of_once = (of_fetch_runs(call), true); of_once; of_once = false) OF_FOR_LANES

/* For a loop whose passes are all OF_PASS or OF_FOLD_PASS, and stand in no other loop. */
OF_INLINE of_blocks *of_shareable(char *operand)
{
    ((of_context *)operand)->can_share = true;
    return (of_blocks *)operand;
}

/* A task takes a power of two of chunks, which is a whole branch of a reduction's tree. */
OF_INLINE ptrdiff_t of_task_length(const of_context *context, ptrdiff_t length)
{
    ptrdiff_t each = OF_CHUNK;
    while (each * context->tasks < length)
        each *= 2;
    return each;
}

OF_INLINE of_chunk of_begin_pass(const of_context *context, ptrdiff_t length)
{
    if (!context->tasks)
        return of_chunk_at(0, length);
    if (context->reached < context->pass || context->task == OF_SCOUT)
        return of_chunk_at(0, 0);
    const ptrdiff_t each = of_task_length(context, length), start = context->task * each;
    return of_chunk_at(start, of_fewer(start + each, length));
}

/* Whether the loop is to return. */
OF_INLINE bool of_end_pass(of_context *context)
{
    return context->tasks && context->reached++ == context->pass;
}

#define OF_RETURN_IF(condition) __extension__({ if (condition) return; false; })

/* These three repeat the next statement for each `chunk`. A fold's puts its states at the start of
   the tree. After OF_FOLD_PASS, or `finish` after OF_FOLD, the whole state is at OF_CHUNK. */
#define OF_PASS(length)                                                                            \
    for (of_chunk chunk = of_begin_pass((of_context *)call, length);                               \
         chunk.count > 0 || OF_RETURN_IF(of_end_pass((of_context *)call));                         \
         chunk = of_next_chunk(chunk))

#define OF_FOLD_PASS(name, tree, length)                                                           \
    for (of_chunk chunk = (tree.pushed = 0, of_begin_pass((of_context *)call, length));            \
         chunk.count > 0 || OF_RETURN_IF(end_pass_##name(&tree, (of_context *)call, length));      \
         push_##name(&tree, chunk.count), chunk = of_next_chunk(chunk))

#define OF_FOLD(name, tree, length)                                                                \
    for (of_chunk chunk = of_chunk_at(0, length); chunk.count > 0;                                 \
         push_##name(&tree, chunk.count), chunk = of_next_chunk(chunk))

#endif
