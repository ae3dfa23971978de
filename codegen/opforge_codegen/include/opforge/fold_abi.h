/* What the loops of folds.h and the runtime agree on. Each struct is its loop's first operand, and
   counts in elements. The arrays in it have an entry for each of the operands that follow. */
#ifndef OPFORGE_FOLD_ABI_H
#define OPFORGE_FOLD_ABI_H

#include <stdbool.h>
#include <stddef.h>

/* A reduction's loop "of rows" folds each of n rows to one vector of states. A vector has 64 bytes
   of the narrowest input or part, and at least 8 lanes. The outputs are also its stack, so they
   need room for OF_ROW_LEVELS more vectors. Positions come as the first vector's. */
typedef struct {
    ptrdiff_t vectors;        /* whole ones in a row: from 1 to OF_LONGEST_ROW */
    ptrdiff_t rest;           /* elements after those, if a row's vectors follow each other */
    bool are_interleaved;     /* or the rows' vectors take turns, and n times `rest` follow */
    ptrdiff_t ahead;          /* how many vectors on it should prefetch */
    const ptrdiff_t *pitches; /* from a vector to the next; what a position gains */
    const ptrdiff_t *steps;   /* from a row to the next */
} of_rows;

enum { OF_ROW_LEVELS = 10, OF_LONGEST_ROW = 1 << OF_ROW_LEVELS };

/* A scan's loop "in series" takes n rows, one element after another. After the inputs come the
   results, and then the parts of one state: the last of the last row. */
typedef struct {
    ptrdiff_t start, length; /* If `start` isn't 0, the one row goes on from that state. */
    const ptrdiff_t *along;  /* from an element to the next */
    const ptrdiff_t *steps;  /* from a row to the next */
} of_series;

#endif
