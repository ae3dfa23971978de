/* Quicker forms of the commonest conversions, for elements that lie side by side. */
#include "tensor/dtype.h"
#include "tensor/half.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum { BLOCK = 1024, AHEAD = 1024 };

static Cast general[DT_COUNT][DT_COUNT];

#ifdef __x86_64__
/* The next block, which then arrives while the kernel works on this one. */
static inline void prefetch_ahead(const char *data)
{
    __builtin_prefetch((const void *)((uintptr_t)data + AHEAD));
}

/* The instruction marks a value that doesn't fit with the least int32, so a block with one is redone. */
#define DEFINE_AVX2_TO_INT32(name, type, dtype, eight)                                            \
    __attribute__((target("avx2"))) static void name(Py_ssize_t n, const char *from,              \
                                                     Py_ssize_t from_step, char *to,              \
                                                     Py_ssize_t to_step)                          \
    {                                                                                             \
        bool is_dense = from_step == sizeof(type) && to_step == sizeof(int32_t);                  \
        for (int count; is_dense && n >= 8; n -= count) {                                         \
            __m256i least = _mm256_setzero_si256();                                               \
            count = (int)Py_MIN(n, BLOCK) & -8;                                                   \
            for (int i = 0; i < count; i += 8) {                                                  \
                const type *values = (const void *)(from + i * sizeof(type));                     \
                __m256i whole = eight;                                                            \
                _mm256_storeu_si256((void *)(to + i * sizeof(int32_t)), whole);                   \
                least = _mm256_min_epi32(least, whole);                                           \
            }                                                                                     \
            if (_mm256_movemask_epi8(_mm256_cmpeq_epi32(least, _mm256_set1_epi32(INT32_MIN))))    \
                general[dtype][DT_I32](count, from, from_step, to, to_step);                      \
            from += count * from_step;                                                            \
            to += count * to_step;                                                                \
        }                                                                                         \
        _mm256_zeroupper();                                                                       \
        general[dtype][DT_I32](n, from, from_step, to, to_step);                                  \
    }

DEFINE_AVX2_TO_INT32(float_to_int32, float, DT_F32, _mm256_cvttps_epi32(_mm256_loadu_ps(values)))
DEFINE_AVX2_TO_INT32(double_to_int32, double, DT_F64,
                     _mm256_set_m128i(_mm256_cvttpd_epi32(_mm256_loadu_pd(values + 4)),
                                      _mm256_cvttpd_epi32(_mm256_loadu_pd(values))))

/* A column is broadcast along a row by filling a block with its value. */
#define DEFINE_COPY(name, set, width, type, dtype, splat)                                         \
    __attribute__((target(set))) static void name(Py_ssize_t n, const char *from,                 \
                                                  Py_ssize_t from_step, char *to,                 \
                                                  Py_ssize_t to_step)                             \
    {                                                                                             \
        enum { LANES = width / 8 / sizeof(type) };                                                \
        if (from_step || to_step != sizeof(type) || n < LANES) {                                  \
            general[dtype][dtype](n, from, from_step, to, to_step);                               \
            return;                                                                               \
        }                                                                                         \
        type bits;                                                                                \
        memcpy(&bits, from, sizeof bits);                                                         \
        _Pragma("GCC unroll 4") for (Py_ssize_t i = 0; i < n - LANES; i += LANES)                 \
            _mm##width##_storeu_si##width((void *)(to + i * sizeof bits), splat(bits));           \
        _mm##width##_storeu_si##width((void *)(to + (n - LANES) * sizeof bits), splat(bits));     \
    }

DEFINE_COPY(copy_32_bits, "avx2", 256, int32_t, DT_F32, _mm256_set1_epi32)
DEFINE_COPY(copy_64_bits, "avx2", 256, int64_t, DT_F64, _mm256_set1_epi64x)
DEFINE_COPY(copy_32_bits_avx512, "avx512f", 512, int32_t, DT_F32, _mm512_set1_epi32)
DEFINE_COPY(copy_64_bits_avx512, "avx512f", 512, int64_t, DT_F64, _mm512_set1_epi64)

__attribute__((target("avx,f16c"))) static void
floats_to_half(Py_ssize_t n, const char *from, Py_ssize_t from_step, char *to, Py_ssize_t to_step)
{
    for (; n >= 8 && from_step == 4 && to_step == 2; n -= 8, from += 32, to += 16)
        _mm_storeu_si128((__m128i *)to, _mm256_cvtps_ph(_mm256_loadu_ps((const float *)from),
                                                        _MM_FROUND_TO_NEAREST_INT));
    _mm256_zeroupper();
    general[DT_F32][DT_F16](n, from, from_step, to, to_step);
}

__attribute__((target("avx,f16c"))) static void
halves_to_float(Py_ssize_t n, const char *from, Py_ssize_t from_step, char *to, Py_ssize_t to_step)
{
    for (; n >= 8 && from_step == 2 && to_step == 4; n -= 8, from += 16, to += 32)
        _mm256_storeu_ps((float *)to, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from)));
    _mm256_zeroupper();
    general[DT_F16][DT_F32](n, from, from_step, to, to_step);
}

__attribute__((target("avx512f"))) static void
floats_to_half_avx512(Py_ssize_t n, const char *from, Py_ssize_t from_step, char *to, Py_ssize_t to_step)
{
    for (; n >= 32 && from_step == 4 && to_step == 2; n -= 32, from += 128, to += 64) {
        prefetch_ahead(to);
#pragma GCC unroll 2
        for (int i = 0; i < 2; i++)
            _mm256_storeu_si256((__m256i *)to + i,
                                _mm512_cvtps_ph(_mm512_loadu_ps(from + 64 * i), _MM_FROUND_TO_NEAREST_INT));
    }
    if (n)
        floats_to_half(n, from, from_step, to, to_step);
}

__attribute__((target("avx512f"))) static void
halves_to_float_avx512(Py_ssize_t n, const char *from, Py_ssize_t from_step, char *to, Py_ssize_t to_step)
{
    for (; n >= 32 && from_step == 2 && to_step == 4; n -= 32, from += 64, to += 128) {
        prefetch_ahead(from);
#pragma GCC unroll 2
        for (int i = 0; i < 2; i++)
            _mm512_storeu_ps(to + 64 * i, _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)from + i)));
    }
    if (n)
        halves_to_float(n, from, from_step, to, to_step);
}

/* As float_to_bfloat for numbers, with each result in the low half of its lane. */
__attribute__((target("avx2"))) static inline __m256i eight_to_bfloat(__m256 values)
{
    __m256i bits = _mm256_castps_si256(values);
    __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    return _mm256_srli_epi32(_mm256_add_epi32(_mm256_add_epi32(bits, odd), _mm256_set1_epi32(0x7fff)), 16);
}

/* Rounding could carry a NaN into another value, so it is only made quiet. */
__attribute__((target("avx2"))) static inline __m256 with_short_nans(__m256 values)
{
    __m256i upper = _mm256_and_si256(_mm256_castps_si256(values), _mm256_set1_epi32(-0x10000));
    __m256i quiet = _mm256_or_si256(upper, _mm256_set1_epi32(0x400000));
    return _mm256_blendv_ps(values, _mm256_castsi256_ps(quiet), _mm256_cmp_ps(values, values, _CMP_UNORD_Q));
}

/* As double_to_odd_float. */
__attribute__((target("avx2"))) static inline __m128 four_to_odd_float(const double *values)
{
    __m256i bits = _mm256_loadu_si256((const void *)values), low = _mm256_set1_epi64x(DOUBLE_LOW_BITS);
    __m256i sticky = _mm256_or_si256(bits, _mm256_add_epi64(_mm256_and_si256(bits, low), low));
    return _mm256_cvtpd_ps(_mm256_castsi256_pd(_mm256_andnot_si256(low, sticky)));
}

__attribute__((target("avx2"))) static inline __m256 eight_to_odd_float(const double *values)
{
    return _mm256_set_m128(four_to_odd_float(values + 4), four_to_odd_float(values));
}

#define DEFINE_AVX2_TO_BFLOAT(name, type, dtype, load_eight)                                      \
    __attribute__((target("avx2"))) static void name(Py_ssize_t n, const char *from,              \
                                                     Py_ssize_t from_step, char *to,              \
                                                     Py_ssize_t to_step)                          \
    {                                                                                             \
        bool is_dense = from_step == sizeof(type) && to_step == 2;                                \
        for (; n >= 16 && is_dense; n -= 16, from += 16 * sizeof(type), to += 32) {               \
            const type *values = (const void *)from;                                              \
            __m256 low = load_eight(values), high = load_eight(values + 8);                       \
            prefetch_ahead(to);                                                                   \
            if (__builtin_expect(_mm256_movemask_ps(_mm256_cmp_ps(low, high, _CMP_UNORD_Q)), 0))  \
                low = with_short_nans(low), high = with_short_nans(high);                         \
            /* Packing interleaves the halves of its two operands. */                             \
            __m256i packed = _mm256_packus_epi32(eight_to_bfloat(low), eight_to_bfloat(high));    \
            _mm256_storeu_si256((void *)to,                                                       \
                                _mm256_permute4x64_epi64(packed, _MM_SHUFFLE(3, 1, 2, 0)));       \
        }                                                                                         \
        _mm256_zeroupper();                                                                       \
        general[dtype][DT_BF16](n, from, from_step, to, to_step);                                 \
    }

DEFINE_AVX2_TO_BFLOAT(floats_to_bfloat, float, DT_F32, _mm256_loadu_ps)
DEFINE_AVX2_TO_BFLOAT(doubles_to_bfloat, double, DT_F64, eight_to_odd_float)

__attribute__((target("avx2"))) static void
bfloats_to_float(Py_ssize_t n, const char *from, Py_ssize_t from_step, char *to, Py_ssize_t to_step)
{
    bool is_dense = from_step == 2 && to_step == 4;
    for (; n >= 32 && is_dense; n -= 32, from += 64, to += 128) {
        prefetch_ahead(from);
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++) {
            __m256i widened = _mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)from + i));
            _mm256_storeu_si256((__m256i *)to + i, _mm256_slli_epi32(widened, 16));
        }
    }
    _mm256_zeroupper();
    general[DT_BF16][DT_F32](n, from, from_step, to, to_step);
}

/* As float_to_bfloat, with each result in the high half of its lane. The CPU's own instruction
   would flush subnormals. */
__attribute__((target("avx512bw"))) static inline __m512i sixteen_to_bfloat(const char *from)
{
    __m512 values = _mm512_loadu_ps(from);
    __m512i bits = _mm512_castps_si512(values);
    __m512i odd = _mm512_and_si512(_mm512_srli_epi32(bits, 16), _mm512_set1_epi32(1));
    __m512i rounded = _mm512_add_epi32(_mm512_add_epi32(bits, _mm512_set1_epi32(0x7fff)), odd);
    return _mm512_mask_or_epi32(rounded, _mm512_cmp_ps_mask(values, values, _CMP_UNORD_Q), bits,
                                _mm512_set1_epi32(0x400000));
}

/* Lane i holds `first + i * step` in both its halves. */
__attribute__((target("avx512bw"))) static inline __m512i counting_halves(int first, int step)
{
    __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    return _mm512_add_epi32(_mm512_mullo_epi32(lanes, _mm512_set1_epi32(step * 0x10001)),
                            _mm512_set1_epi32(first * 0x10001));
}

__attribute__((target("avx512bw"))) static void
floats_to_bfloat_avx512(Py_ssize_t n, const char *from, Py_ssize_t from_step, char *to, Py_ssize_t to_step)
{
    __m512i odd_halves = _mm512_add_epi32(counting_halves(1, 4), _mm512_set1_epi32(2 << 16));
    for (; n >= 32 && from_step == 4 && to_step == 2; n -= 32, from += 128, to += 64) {
        prefetch_ahead(to);
        _mm512_storeu_si512(to, _mm512_permutex2var_epi16(sixteen_to_bfloat(from), odd_halves,
                                                          sixteen_to_bfloat(from + 64)));
    }
    _mm256_zeroupper();
    if (n)
        floats_to_bfloat(n, from, from_step, to, to_step);
}

__attribute__((target("avx512bw"))) static void
bfloats_to_float_avx512(Py_ssize_t n, const char *from, Py_ssize_t from_step, char *to, Py_ssize_t to_step)
{
    const __mmask32 high_halves = 0xaaaaaaaa;
    __m512i first = counting_halves(0, 1), second = counting_halves(16, 1);
    for (; n >= 32 && from_step == 2 && to_step == 4; n -= 32, from += 64, to += 128) {
        __m512i bfloats = _mm512_loadu_si512(from);
        prefetch_ahead(from);
        _mm512_storeu_si512(to, _mm512_maskz_permutexvar_epi16(high_halves, first, bfloats));
        _mm512_storeu_si512(to + 64, _mm512_maskz_permutexvar_epi16(high_halves, second, bfloats));
    }
    _mm256_zeroupper();
    if (n)
        general[DT_BF16][DT_F32](n, from, from_step, to, to_step);
}
#endif

void choose_fast_casts(void)
{
    if (general[0][0])
        return;
    memcpy(general, casts, sizeof general);
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) { /* every CPU with AVX2 has F16C */
        casts[DT_F32][DT_F32] = casts[DT_I32][DT_I32] = copy_32_bits;
        casts[DT_F64][DT_F64] = casts[DT_I64][DT_I64] = copy_64_bits;
        casts[DT_F32][DT_I32] = float_to_int32;
        casts[DT_F64][DT_I32] = double_to_int32;
        casts[DT_F32][DT_F16] = floats_to_half;
        casts[DT_F16][DT_F32] = halves_to_float;
        casts[DT_F32][DT_BF16] = floats_to_bfloat;
        casts[DT_F64][DT_BF16] = doubles_to_bfloat;
        casts[DT_BF16][DT_F32] = bfloats_to_float;
    }
    if (__builtin_cpu_supports("avx512bw")) {
        casts[DT_F32][DT_F32] = casts[DT_I32][DT_I32] = copy_32_bits_avx512;
        casts[DT_F64][DT_F64] = casts[DT_I64][DT_I64] = copy_64_bits_avx512;
        casts[DT_F32][DT_F16] = floats_to_half_avx512;
        casts[DT_F16][DT_F32] = halves_to_float_avx512;
        casts[DT_F32][DT_BF16] = floats_to_bfloat_avx512;
        casts[DT_BF16][DT_F32] = bfloats_to_float_avx512;
    }
#endif
}
