/* What a compiled pack and the runtime agree on. */
#ifndef OPFORGE_ABI_H
#define OPFORGE_ABI_H

#include <stddef.h>

/* Runs n elements. `operands` holds the inputs, then the outputs, each contiguous and aligned.
   An output may be exactly an input; nothing else overlaps. */
typedef void (*of_loop)(ptrdiff_t n, char *const *operands);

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
