/* On AVX2, the compiler parts complex numbers with shuffles across a vector's halves, which cost
 * more than a short kernel. These stay within the halves. That leaves the lanes out of order, which
 * does no harm where every operand goes through them. */
#ifndef OPFORGE_SPLIT_COMPLEX_H
#define OPFORGE_SPLIT_COMPLEX_H

#include "complex.h"
#include "each.h"

#if defined(__AVX2__) && !defined(__AVX512F__) && (defined(__clang__) || __GNUC__ >= 12)
#define OF_SPLITS_COMPLEX

#define OF_DEFINE_SPLIT(suffix, part, reals, imaginaries, lower, upper)                          \
    enum { of_lanes_##suffix = 32 / sizeof(part) };                                              \
    typedef part of_vector_##suffix                                                              \
        __attribute__((vector_size(32), aligned(sizeof(part)), may_alias));                      \
    typedef struct {                                                                             \
        part re[of_lanes_##suffix], im[of_lanes_##suffix];                                       \
    } of_parts_##suffix;                                                                         \
    OF_INLINE void of_split_##suffix(of_parts_##suffix *parts, const part *array, ptrdiff_t i)   \
    {                                                                                            \
        const of_vector_##suffix *pair = (const of_vector_##suffix *)(array + 2 * i);            \
        of_vector_##suffix a = pair[0], b = pair[1];                                             \
        *(of_vector_##suffix *)parts->re = __builtin_shufflevector(a, b, OF_UNPACK reals);       \
        *(of_vector_##suffix *)parts->im = __builtin_shufflevector(a, b, OF_UNPACK imaginaries); \
    }                                                                                            \
    OF_INLINE void of_join_##suffix(const of_parts_##suffix *parts, part *array, ptrdiff_t i)    \
    {                                                                                            \
        of_vector_##suffix *pair = (of_vector_##suffix *)(array + 2 * i);                        \
        of_vector_##suffix re = *(const of_vector_##suffix *)parts->re;                          \
        of_vector_##suffix im = *(const of_vector_##suffix *)parts->im;                          \
        pair[0] = __builtin_shufflevector(re, im, OF_UNPACK lower);                              \
        pair[1] = __builtin_shufflevector(re, im, OF_UNPACK upper);                              \
    }                                                                                            \
    OF_INLINE of_##suffix of_get_##suffix(const of_parts_##suffix *parts, int lane)              \
    {                                                                                            \
        return (of_##suffix){parts->re[lane], parts->im[lane]};                                  \
    }                                                                                            \
    OF_INLINE void of_put_##suffix(of_parts_##suffix *parts, int lane, of_##suffix z)            \
    {                                                                                            \
        parts->re[lane] = z.re;                                                                  \
        parts->im[lane] = z.im;                                                                  \
    }

OF_DEFINE_SPLIT(c64, float, (0, 2, 8, 10, 4, 6, 12, 14), (1, 3, 9, 11, 5, 7, 13, 15),
                (0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15))
OF_DEFINE_SPLIT(c128, double, (0, 4, 2, 6), (1, 5, 3, 7), (0, 4, 2, 6), (1, 5, 3, 7))
#endif

#endif
