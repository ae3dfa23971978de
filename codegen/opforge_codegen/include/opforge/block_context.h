/* The first operand of a loop with core dimensions, in full.
 *
 * To share one long block among threads, the driver calls the loop again and again, each time for
 * one of its passes. The loop skips the passes before that one, does its task's part of it, and
 * returns. The first call for each pass is a scout, which does none of it; a scout that reaches the
 * end finishes the block. */
#ifndef OPFORGE_BLOCK_CONTEXT_H
#define OPFORGE_BLOCK_CONTEXT_H

#include "abi.h"

enum { OF_SCOUT = -1, OF_LONGEST_IN_LANES = 1 << 16, OF_MOST_AHEAD = 4 };

/* A costly pass fetches a run after this many elements, but no row of more bytes than this. */
enum { OF_BURST = 128, OF_MOST_FETCHED = 128 << 10 };

/* Memory that the driver will copy after the loop: runs of `bytes`, `pitch` apart. */
typedef struct {
    const char *next;
    ptrdiff_t bytes, pitch, left;
} of_runs;

typedef struct {
    of_blocks call;
    of_runs ahead[OF_MOST_AHEAD];
    bool can_share;  /* set by a loop that can, even for no rows */
    ptrdiff_t tasks; /* 0 if the loop is to do all the work; at most OF_CHUNK */
    ptrdiff_t task;
    int pass, reached; /* the pass to do, and the number of those that have ended */
    void **trees;      /* of each fold so far, with the state of each task */
    size_t tree_bytes; /* what the scout found that this pass needs there */
} of_context;

#endif
