/* What a compiled pack and the runtime agree on. */
#ifndef OPFORGE_ABI_H
#define OPFORGE_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Runs n elements. `operands` holds the inputs, then the outputs, each contiguous and aligned.
   An output may be exactly an input; nothing else overlaps. */
typedef void (*of_loop)(ptrdiff_t n, char *const *operands);

/* A kernel that hoists work on its parameters also has a loop "with singles". Its first operand
   points to a uint64_t, with a bit for each input that is one value and not an array. */

/* An op with core dimensions has an of_loop too, which runs n blocks. Its first operand points to
   this, and the inputs and outputs follow. Each block is contiguous, and no output overlaps
   anything. Blocks of a fixed size of at most 16 elements lie side by side. Others have a step,
   and a gradient whose step is 0 is added to. */
typedef struct of_blocks {
    const ptrdiff_t *steps;  /* for each operand, in elements */
    const int64_t *integers; /* lengths and parameters */
    const double *reals;
    char *(*reserve)(struct of_blocks *call, size_t bytes); /* scratch memory; NULL if there is none */
    bool failed;                                            /* an index was out of range */
} of_blocks;

/* It may have a second loop, "in lanes", which runs this many blocks whatever n is. They are
   interleaved, element by element, and nothing is shared or added to. */
enum { OF_BLOCK_LANES = 64 };

/* The first operand of a scan's sweeps; see sweeps.h. All are in elements. */
typedef struct {
    ptrdiff_t pitch;   /* from a row to the next */
    ptrdiff_t lag;     /* from a column back to the one before it along the axis */
    ptrdiff_t leading; /* the columns at the start that have none before them */
} of_sweep;

/* The name of the capsules in which a pack hands its loops to the runtime. */
#define OF_LOOP_CAPSULE "opforge.loop"

typedef struct {
    const char *name;
    of_loop loop;
} of_named_loop;

/* One op's loops for one instruction set. */
typedef struct {
    const char *digest;         /* of the C source, so that a stale build is noticed */
    const of_named_loop *loops; /* ends with a null name */
} of_op_loops;

#endif
