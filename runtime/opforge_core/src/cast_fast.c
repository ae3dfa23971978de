/* Quicker forms of the commonest conversions, for elements that lie side by side. */
#include "dtype.h"

#include <math.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum { BLOCK = 1024 };

static Cast general[DT_COUNT][DT_COUNT];

/* A block whose values all fit needs no wrapping, and vectorises. Any other is done again. */
#define DEFINE_TO_INT32(name, type, dtype, magnitude)                                             \
    static void name(Py_ssize_t n, const char *from, Py_ssize_t from_step, char *to,              \
                     Py_ssize_t to_step)                                                          \
    {                                                                                             \
        bool is_dense = from_step == sizeof(type) && to_step == sizeof(int32_t);                  \
        for (; n > 0; n -= BLOCK, from += BLOCK * from_step, to += BLOCK * to_step) {             \
            int fit = 0, count = (int)Py_MIN(n, BLOCK);                                           \
            for (int i = 0; i < (is_dense ? count : 0); i++) {                                    \
                type value;                                                                       \
                memcpy(&value, from + i * sizeof value, sizeof value);                            \
                bool fits = magnitude(value) < 0x1p31f;                                           \
                int32_t whole = (int32_t)(fits ? value : 0);                                      \
                memcpy(to + i * sizeof whole, &whole, sizeof whole);                              \
                fit += fits;                                                                      \
            }                                                                                     \
            if (fit < count)                                                                      \
                general[dtype][DT_I32](count, from, from_step, to, to_step);                      \
        }                                                                                         \
    }

DEFINE_TO_INT32(float_to_int32, float, DT_F32, fabsf)
DEFINE_TO_INT32(double_to_int32, double, DT_F64, fabs)

#ifdef __x86_64__
__attribute__((target("avx,f16c"))) static void
float_to_half(Py_ssize_t n, const char *from, Py_ssize_t from_step, char *to, Py_ssize_t to_step)
{
    for (; n >= 8 && from_step == 4 && to_step == 2; n -= 8, from += 32, to += 16)
        _mm_storeu_si128((__m128i *)to, _mm256_cvtps_ph(_mm256_loadu_ps((const float *)from),
                                                        _MM_FROUND_TO_NEAREST_INT));
    _mm256_zeroupper();
    general[DT_F32][DT_F16](n, from, from_step, to, to_step);
}

__attribute__((target("avx,f16c"))) static void
half_to_float(Py_ssize_t n, const char *from, Py_ssize_t from_step, char *to, Py_ssize_t to_step)
{
    for (; n >= 8 && from_step == 2 && to_step == 4; n -= 8, from += 16, to += 32)
        _mm256_storeu_ps((float *)to, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from)));
    _mm256_zeroupper();
    general[DT_F16][DT_F32](n, from, from_step, to, to_step);
}
#endif

void choose_fast_casts(void)
{
    if (general[0][0])
        return;
    memcpy(general, casts, sizeof general);
    casts[DT_F32][DT_I32] = float_to_int32;
    casts[DT_F64][DT_I32] = double_to_int32;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) { /* every CPU with AVX2 has F16C */
        casts[DT_F32][DT_F16] = float_to_half;
        casts[DT_F16][DT_F32] = half_to_float;
    }
#endif
}
