/* Between a sequence and eight rows. The usual item sizes move as square blocks, in registers. */
#include "loops/scan.h"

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

#ifdef __x86_64__
/* Eight by eight. The halves of a vector are loaded apart, so that no shuffle crosses them. */
__attribute__((target("avx2"))) static void transpose_eights(Py_ssize_t blocks, const char *from,
                                                             Py_ssize_t from_pitch, Py_ssize_t from_step,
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

/* Gives the number of items moved. */
ALWAYS_INLINE Py_ssize_t move_blocks(Py_ssize_t count, int size, char *sequence, Py_ssize_t step,
                                     char *rows, Py_ssize_t pitch, bool into_rows)
{
    int side = (int)sizeof(Four) / size;
    Py_ssize_t columns = count / ROWS & -side;
    if (columns && step < 0) { /* each eight lie in memory in the rows' reverse order */
        sequence += (ROWS - 1) * step;
        rows += (ROWS - 1) * pitch;
        pitch = -pitch;
    }
    Py_ssize_t column = 0;
#ifdef __x86_64__
    if (size == 4 && columns >= ROWS && __builtin_cpu_supports("avx2")) {
        Py_ssize_t blocks = columns / ROWS, eight = ROWS * step;
        if (into_rows)
            transpose_eights(blocks, sequence, eight, ROWS * eight, rows, pitch, ROWS * size);
        else
            transpose_eights(blocks, rows, pitch, ROWS * size, sequence, eight, ROWS * eight);
        column = blocks * ROWS;
    }
#endif
    for (; column < columns; column += side) {
#pragma GCC unroll 4
        for (int row = 0; row < ROWS; row += side) {
            char *items = sequence + column * ROWS * step + row * size;
            char *block = rows + row * pitch + column * size;
            char *from = into_rows ? items : block, *to = into_rows ? block : items;
            Py_ssize_t from_pitch = into_rows ? ROWS * step : pitch;
            Py_ssize_t to_pitch = into_rows ? pitch : ROWS * step;
            if (size == 4)
                transpose_fours(from, from_pitch, to, to_pitch);
            else
                transpose_twos(from, from_pitch, to, to_pitch);
        }
    }
    return columns * ROWS;
}

ALWAYS_INLINE void move_sized(Py_ssize_t count, Py_ssize_t size, char *sequence, Py_ssize_t step,
                              char *rows, Py_ssize_t pitch, bool into_rows)
{
    Py_ssize_t i = size == 4 || size == 8
                       ? move_blocks(count, (int)size, sequence, step, rows, pitch, into_rows)
                       : 0;
    for (; i < count; i++) {
        char *item = sequence + i * step, *slot = rows + i % ROWS * pitch + i / ROWS * size;
        memcpy(into_rows ? slot : item, into_rows ? item : slot, (size_t)size);
    }
}

ALWAYS_INLINE void move(Py_ssize_t count, Py_ssize_t size, char *sequence, Py_ssize_t step, char *rows,
                        Py_ssize_t pitch, bool into_rows)
{
    if (size == 1)
        move_sized(count, 1, sequence, step, rows, pitch, into_rows);
    else if (size == 4)
        move_sized(count, 4, sequence, step, rows, pitch, into_rows);
    else if (size == 8)
        move_sized(count, 8, sequence, step, rows, pitch, into_rows);
    else if (size == 16)
        move_sized(count, 16, sequence, step, rows, pitch, into_rows);
    else
        move_sized(count, size, sequence, step, rows, pitch, into_rows);
}

void deal(Py_ssize_t count, Py_ssize_t size, char *sequence, Py_ssize_t step, char *rows,
          Py_ssize_t pitch)
{
    move(count, size, sequence, step, rows, pitch, true);
}

void collect(Py_ssize_t count, Py_ssize_t size, char *sequence, Py_ssize_t step, char *rows,
             Py_ssize_t pitch)
{
    move(count, size, sequence, step, rows, pitch, false);
}
