/* The threads that large loops share. Nothing here needs the GIL, or touches Python. */
#ifndef OPFORGE_POOL_H
#define OPFORGE_POOL_H

#include <stddef.h>

enum {
    MAX_THREADS = 256,
    TASK_ELEMENTS = 1 << 16, /* enough work to repay waking a thread */
};

/* `thread` is below the job's `threads`, and no two tasks run with the same one at once. */
typedef void (*PoolTask)(void *job, ptrdiff_t task, int thread);

/* Runs every task once, on at most `threads` threads, of which the caller is one. A caller that
   finds the pool busy runs them all itself. */
void pool_run(PoolTask run, void *job, ptrdiff_t tasks, int threads);

/* How many threads suit this many elements. */
int pool_threads_for(ptrdiff_t elements);

int pool_limit(void);
void pool_set_limit(int threads);
/* For the calls of this thread alone; 0 ends it. Returns the one before. */
int pool_override_limit(int threads);

#endif
