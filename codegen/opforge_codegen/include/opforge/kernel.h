/* What a generated kernel file includes: the primitives on every dtype, and its table's name. */
#ifndef OPFORGE_GENERATED_KERNEL_H
#define OPFORGE_GENERATED_KERNEL_H

#include "abi.h"
#include "complex.h"
#include "integer.h"
#include "primitives.h"

/* A file is compiled once for each instruction set, with OF_TARGET set to its name. */
#define OF_JOIN_(op, target) of_loops_##target##_##op
#define OF_JOIN(op, target) OF_JOIN_(op, target)
#define OF_LOOPS(suffixed_op) OF_JOIN(suffixed_op, OF_TARGET)

/* A huge angle or quotient needs a slow reduction that can't be vectorised. A loop first runs a
   block for `rare` alone, the compiler dropping the rest, and then computes it, carefully if need
   be. */
typedef struct {
    bool careful;
    int rare;
} of_care;

enum { OF_CARE_BLOCK = 512 };

#define OF_DEFINE_WITH_CARE(name, suffix, type)                                            \
    OF_INLINE type of_##name##_with_care_##suffix(type x, of_care *care)                   \
    {                                                                                      \
        care->rare |= of_is_rare_angle_##suffix(x);                                        \
        return care->careful ? of_##name##_careful_##suffix(x) : of_##name##_##suffix(x);  \
    }

#define OF_DEFINE_FMOD_WITH_CARE(suffix, type)                                             \
    OF_INLINE type of_fmod_with_care_##suffix(type x, type y, of_care *care)               \
    {                                                                                      \
        care->rare |= of_is_rare_quotient_##suffix(x, y);                                  \
        return care->careful ? of_fmod_careful_##suffix(x, y) : of_fmod_##suffix(x, y);    \
    }

OF_DEFINE_WITH_CARE(sin, f32, float)
OF_DEFINE_WITH_CARE(cos, f32, float)
OF_DEFINE_WITH_CARE(tan, f32, float)
OF_DEFINE_FMOD_WITH_CARE(f32, float)

#ifdef OF_HAS_DOUBLE
OF_DEFINE_WITH_CARE(sin, f64, double)
OF_DEFINE_WITH_CARE(cos, f64, double)
OF_DEFINE_WITH_CARE(tan, f64, double)
OF_DEFINE_FMOD_WITH_CARE(f64, double)
#endif

#endif
