/* Complex numbers as pairs. Their arithmetic is written in the spec, on the real primitives. */
#ifndef OPFORGE_COMPLEX_H
#define OPFORGE_COMPLEX_H

#include "primitives.h"

/* Despite -ffp-contract=off, GCC 12.2 vectorises (a*b - c, d*e + f) as a fused multiply-add, so
 * that a complex product would round one way in a loop's body and another in its tail. */
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 12
#define of_unfused(product) __builtin_assoc_barrier(product)
#else
#define of_unfused(product) (product)
#endif

/* Loads and stores go part by part: GCC doesn't vectorise a copy of the whole struct. */
#define OF_DEFINE_COMPLEX(suffix, part_suffix, part)                                       \
    typedef struct {                                                                       \
        part re, im;                                                                       \
    } of_##suffix;                                                                         \
    OF_INLINE of_##suffix of_complex_##part_suffix(part re, part im)                       \
    {                                                                                      \
        return (of_##suffix){re, im};                                                      \
    }                                                                                      \
    OF_INLINE of_##suffix of_select_##suffix(bool condition, of_##suffix a, of_##suffix b) \
    {                                                                                      \
        return (of_##suffix){of_select_##part_suffix(condition, a.re, b.re),               \
                             of_select_##part_suffix(condition, a.im, b.im)};              \
    }                                                                                      \
    OF_INLINE of_##suffix of_load_##suffix(const part *array, ptrdiff_t i)                 \
    {                                                                                      \
        return (of_##suffix){array[2 * i], array[2 * i + 1]};                              \
    }                                                                                      \
    OF_INLINE void of_store_##suffix(part *array, ptrdiff_t i, of_##suffix z)              \
    {                                                                                      \
        array[2 * i] = z.re;                                                               \
        array[2 * i + 1] = z.im;                                                           \
    }

OF_DEFINE_COMPLEX(c64, f32, float)
#ifdef OF_HAS_DOUBLE
OF_DEFINE_COMPLEX(c128, f64, double)
#endif

#endif
