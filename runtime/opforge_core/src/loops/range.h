/* Whether a loop has overflowed or underflowed, by the CPU's own flags. */
#ifndef OPFORGE_RANGE_H
#define OPFORGE_RANGE_H

#include <fenv.h>
#include <stdbool.h>

enum { RANGE_FLAGS = FE_OVERFLOW | FE_UNDERFLOW };

static inline bool has_left_range(void) { return fetestexcept(RANGE_FLAGS); }

/* Testing is far cheaper than clearing. */
static inline void watch_range(void)
{
    if (has_left_range())
        feclearexcept(RANGE_FLAGS);
}

#endif
