/* What a function on single elements may call, on any device: the primitives on every dtype. */
#ifndef OPFORGE_KERNEL_H
#define OPFORGE_KERNEL_H

#include "complex.h"
#include "integer.h"
#include "primitives.h"
#include "slow_path.h"
#include "tape.h"
#include "wide.h"

/* Before a short loop, which once unrolled is vectorised with the rest of its kernel. */
#define OF_PRAGMA(words) _Pragma(#words)
#ifdef OF_DEVICE
#define OF_UNROLL(steps)
#else
#define OF_UNROLL(steps) OF_PRAGMA(GCC unroll steps)
#endif

/* The branch of a prim.rarely. It is a long row of calls into wide.h, in which optimising finds
   nothing to gain, and takes GCC seconds to find it. */
#if defined(__GNUC__) && !defined(__clang__) && !defined(OF_DEVICE) && defined(__OPTIMIZE__)
#define OF_FALLBACK \
    OF_OUT_OF_LINE __attribute__((optimize("O1", "no-schedule-insns", "fp-contract=off")))
#else
#define OF_FALLBACK OF_OUT_OF_LINE
#endif

#endif
