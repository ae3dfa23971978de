/* A conversion loop for every pair of dtypes. */
#include "tensor/dtype.h"
#include "tensor/half.h"

/* Truncates, then wraps. C leaves NaN and values beyond 64 bits undefined; here they give 0. */
static inline uint64_t float_to_integer(double value)
{
    if (value >= 0x1p63)
        return value < 0x1p64 ? (uint64_t)value : 0;
    return value >= -0x1p63 ? (uint64_t)(int64_t)value : 0;
}

/* Reading gives a real and an imaginary part as C numbers; writing takes them. */
#define READ_BOOL(parts) (parts[0] != 0), 0
#define READ_INT(parts) parts[0], 0
#define READ_REAL(parts) parts[0], 0
#define READ_FLOAT16(parts) half_to_float(parts[0]), 0
#define READ_BFLOAT16(parts) bfloat_to_float(parts[0]), 0
#define READ_COMPLEX(parts) parts[0], parts[1]

#define WRITE_BOOL(re, im) {(re) != 0 || (im) != 0}
#define WRITE_INT(re, im) \
    {_Generic((re), float: float_to_integer(re), double: float_to_integer(re), default: (re))}
#define WRITE_FLOAT16(re, im) {_Generic((re), float: float_to_half, default: double_to_half)(re)}
#define WRITE_BFLOAT16(re, im)                                                                    \
    {_Generic((re), float: float_to_bfloat, int64_t: int64_to_bfloat, uint64_t: uint64_to_bfloat, \
              default: double_to_bfloat)(re)}
#define WRITE_REAL(re, im) {(re)}
#define WRITE_COMPLEX(re, im) {(re), (im)}
#define APPLY(macro, ...) macro(__VA_ARGS__)

/* Constant steps in all but the last branch let the compiler vectorise them. */
#define DEFINE_CAST(TO, to_type, to_parts, TO_CODE, FROM, from_type, from_parts, FROM_CODE)       \
    static inline void convert_##FROM##_##TO(Py_ssize_t n, const char *restrict from,             \
                                             Py_ssize_t from_step, char *restrict to,             \
                                             Py_ssize_t to_step)                                  \
    {                                                                                             \
        for (Py_ssize_t i = 0; i < n; i++) {                                                      \
            from_type source[from_parts];                                                         \
            memcpy(source, from + i * from_step, sizeof source);                                  \
            const to_type target[to_parts] = APPLY(WRITE_##TO_CODE, READ_##FROM_CODE(source));    \
            if (DT_##FROM == DT_##TO)                                                             \
                memcpy(to + i * to_step, source, sizeof source);                                  \
            else                                                                                  \
                memcpy(to + i * to_step, target, sizeof target);                                  \
        }                                                                                         \
    }                                                                                             \
    static void cast_##FROM##_##TO(Py_ssize_t n, const char *from, Py_ssize_t from_step,          \
                                   char *to, Py_ssize_t to_step)                                  \
    {                                                                                             \
        enum { FROM_SIZE = sizeof(from_type[from_parts]), TO_SIZE = sizeof(to_type[to_parts]) };  \
        if (to_step == TO_SIZE && from_step == FROM_SIZE)                                         \
            convert_##FROM##_##TO(n, from, FROM_SIZE, to, TO_SIZE);                               \
        else if (to_step == TO_SIZE && from_step == 0)                                            \
            convert_##FROM##_##TO(n, from, 0, to, TO_SIZE);                                       \
        else if (DT_##FROM == DT_##TO && to_step == TO_SIZE && from_step == 2 * FROM_SIZE)        \
            convert_##FROM##_##TO(n, from, 2 * FROM_SIZE, to, TO_SIZE);                           \
        else if (DT_##FROM == DT_##TO && to_step == TO_SIZE && from_step == -FROM_SIZE)           \
            convert_##FROM##_##TO(n, from, -FROM_SIZE, to, TO_SIZE);                              \
        else                                                                                      \
            convert_##FROM##_##TO(n, from, from_step, to, to_step);                               \
    }

#define DEFINE_CASTS_FROM(...) EACH_TARGET_DTYPE(DEFINE_CAST, __VA_ARGS__)
EACH_SOURCE_DTYPE(DEFINE_CASTS_FROM)

#define TABLE_CELL(TO, to_type, to_parts, TO_CODE, FROM) [DT_##TO] = cast_##FROM##_##TO,
#define TABLE_ROW(FROM, ...) [DT_##FROM] = {EACH_TARGET_DTYPE(TABLE_CELL, FROM)},
Cast casts[DT_COUNT][DT_COUNT] = {EACH_SOURCE_DTYPE(TABLE_ROW)};
