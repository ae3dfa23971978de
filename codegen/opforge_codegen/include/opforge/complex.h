/* Complex numbers as pairs. Their arithmetic is written in the spec, on the real primitives. */
#ifndef OPFORGE_COMPLEX_H
#define OPFORGE_COMPLEX_H

#include "primitives.h"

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
OF_DEFINE_COMPLEX(c128, f64, double)

#endif
