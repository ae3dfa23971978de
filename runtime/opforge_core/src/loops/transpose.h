/* Transposing square blocks of items of up to eight bytes, in registers. */
#ifndef OPFORGE_TRANSPOSE_H
#define OPFORGE_TRANSPOSE_H

#include "core.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

typedef uint32_t Four __attribute__((vector_size(16)));
typedef uint64_t Two __attribute__((vector_size(16)));

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (__typeof__(a)){__VA_ARGS__})
#endif
#define ALWAYS_INLINE static inline __attribute__((always_inline))

ALWAYS_INLINE void transpose_fours(const char *from, Py_ssize_t from_pitch, char *to, Py_ssize_t to_pitch)
{
    Four a, b, c, d;
    memcpy(&a, from, sizeof a);
    memcpy(&b, from + from_pitch, sizeof b);
    memcpy(&c, from + 2 * from_pitch, sizeof c);
    memcpy(&d, from + 3 * from_pitch, sizeof d);
    Four low_ab = SHUFFLE(a, b, 0, 4, 1, 5), high_ab = SHUFFLE(a, b, 2, 6, 3, 7);
    Four low_cd = SHUFFLE(c, d, 0, 4, 1, 5), high_cd = SHUFFLE(c, d, 2, 6, 3, 7);
    a = SHUFFLE(low_ab, low_cd, 0, 1, 4, 5);
    b = SHUFFLE(low_ab, low_cd, 2, 3, 6, 7);
    c = SHUFFLE(high_ab, high_cd, 0, 1, 4, 5);
    d = SHUFFLE(high_ab, high_cd, 2, 3, 6, 7);
    memcpy(to, &a, sizeof a);
    memcpy(to + to_pitch, &b, sizeof b);
    memcpy(to + 2 * to_pitch, &c, sizeof c);
    memcpy(to + 3 * to_pitch, &d, sizeof d);
}

ALWAYS_INLINE void transpose_twos(const char *from, Py_ssize_t from_pitch, char *to, Py_ssize_t to_pitch)
{
    Two a, b;
    memcpy(&a, from, sizeof a);
    memcpy(&b, from + from_pitch, sizeof b);
    Two low = SHUFFLE(a, b, 0, 2), high = SHUFFLE(a, b, 1, 3);
    memcpy(to, &low, sizeof low);
    memcpy(to + to_pitch, &high, sizeof high);
}

typedef uint16_t Eight __attribute__((vector_size(16)));
typedef uint8_t Sixteen __attribute__((vector_size(16)));

/* Interleaving the first half of the rows with the second, once for each bit of their number. */
#define DEFINE_TRANSPOSE(name, Row, side, low, high)                                              \
    ALWAYS_INLINE void name(const char *from, Py_ssize_t from_pitch, char *to, Py_ssize_t to_pitch) \
    {                                                                                             \
        Row rows[side], mixed[side];                                                              \
        _Pragma("GCC unroll 16") for (int i = 0; i < side; i++)                                   \
            memcpy(&rows[i], from + i * from_pitch, sizeof(Row));                                 \
        _Pragma("GCC unroll 4") for (int bit = 1; bit < side; bit *= 2) {                         \
            _Pragma("GCC unroll 8") for (int i = 0; i < side / 2; i++) {                          \
                mixed[2 * i] = SHUFFLE(rows[i], rows[i + side / 2], low);                         \
                mixed[2 * i + 1] = SHUFFLE(rows[i], rows[i + side / 2], high);                    \
            }                                                                                     \
            _Pragma("GCC unroll 16") for (int i = 0; i < side; i++) rows[i] = mixed[i];           \
        }                                                                                         \
        _Pragma("GCC unroll 16") for (int i = 0; i < side; i++)                                   \
            memcpy(to + i * to_pitch, &rows[i], sizeof(Row));                                     \
    }
#define ZIP_FOUR(a, b) a, b, a + 1, b + 1, a + 2, b + 2, a + 3, b + 3
#define ZIP_EIGHT(a, b) ZIP_FOUR(a, b), ZIP_FOUR(a + 4, b + 4)
DEFINE_TRANSPOSE(transpose_shorts, Eight, 8, ZIP_FOUR(0, 8), ZIP_FOUR(4, 12))
DEFINE_TRANSPOSE(transpose_bytes, Sixteen, 16, ZIP_EIGHT(0, 16), ZIP_EIGHT(8, 24))

/* As many rows as 16 bytes hold items. */
ALWAYS_INLINE void transpose_square(int size, const char *from, Py_ssize_t from_pitch, char *to,
                                    Py_ssize_t to_pitch)
{
    if (size == 1)
        transpose_bytes(from, from_pitch, to, to_pitch);
    else if (size == 2)
        transpose_shorts(from, from_pitch, to, to_pitch);
    else if (size == 4)
        transpose_fours(from, from_pitch, to, to_pitch);
    else
        transpose_twos(from, from_pitch, to, to_pitch);
}

#ifdef __x86_64__
/* Eight by eight. The halves of a vector are loaded apart, so that no shuffle crosses them. */
__attribute__((target("avx2"))) static inline void
transpose_eights(Py_ssize_t blocks, const char *from, Py_ssize_t from_pitch, Py_ssize_t from_step,
                 char *to, Py_ssize_t to_pitch, Py_ssize_t to_step)
{
    for (Py_ssize_t block = 0; block < blocks; block++) {
#pragma GCC unroll 2
        for (int half = 0; half < 2; half++) {
            const char *source = from + block * from_step + half * (int)sizeof(Four);
            char *target = to + block * to_step + 4 * half * to_pitch;
            __m256 v[4];
#pragma GCC unroll 4
            for (int i = 0; i < 4; i++)
                v[i] = _mm256_castsi256_ps(_mm256_loadu2_m128i((const void *)(source + (i + 4) * from_pitch),
                                                               (const void *)(source + i * from_pitch)));
            __m256 low_ab = _mm256_unpacklo_ps(v[0], v[1]), high_ab = _mm256_unpackhi_ps(v[0], v[1]);
            __m256 low_cd = _mm256_unpacklo_ps(v[2], v[3]), high_cd = _mm256_unpackhi_ps(v[2], v[3]);
            _mm256_storeu_ps((void *)target, _mm256_shuffle_ps(low_ab, low_cd, 0x44));
            _mm256_storeu_ps((void *)(target + to_pitch), _mm256_shuffle_ps(low_ab, low_cd, 0xee));
            _mm256_storeu_ps((void *)(target + 2 * to_pitch), _mm256_shuffle_ps(high_ab, high_cd, 0x44));
            _mm256_storeu_ps((void *)(target + 3 * to_pitch), _mm256_shuffle_ps(high_ab, high_cd, 0xee));
        }
    }
}
#endif

#endif
