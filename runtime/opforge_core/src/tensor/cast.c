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
#define READ_REAL(parts) parts[0], 0
#define READ_HALF(parts) half_to_float(parts[0]), 0
#define READ_COMPLEX(parts) parts[0], parts[1]

#define WRITE_BOOL(re, im) {(re) != 0 || (im) != 0}
#define WRITE_INTEGER(re, im) \
    {_Generic((re), float: float_to_integer(re), double: float_to_integer(re), default: (re))}
#define WRITE_HALF(re, im) {_Generic((re), float: float_to_half, default: double_to_half)(re)}
#define WRITE_FLOAT(re, im) {(re)}
#define WRITE_COMPLEX(re, im) {(re), (im)}
#define APPLY(macro, ...) macro(__VA_ARGS__)

/* Name, C type of a part, number of parts, how to read. */
#define EACH_SOURCE(X)                                                                            \
    X(BOOL, uint8_t, 1, READ_BOOL)                                                                \
    X(I8, int8_t, 1, READ_REAL) X(I16, int16_t, 1, READ_REAL)                                     \
    X(I32, int32_t, 1, READ_REAL) X(I64, int64_t, 1, READ_REAL)                                   \
    X(U8, uint8_t, 1, READ_REAL) X(U16, uint16_t, 1, READ_REAL)                                   \
    X(U32, uint32_t, 1, READ_REAL) X(U64, uint64_t, 1, READ_REAL)                                 \
    X(F16, uint16_t, 1, READ_HALF) X(F32, float, 1, READ_REAL) X(F64, double, 1, READ_REAL)       \
    X(C64, float, 2, READ_COMPLEX) X(C128, double, 2, READ_COMPLEX)

/* Name, C type of a part, number of parts, how to write; then the source's row. */
#define EACH_TARGET(X, ...)                                                                       \
    X(BOOL, uint8_t, 1, WRITE_BOOL, __VA_ARGS__)                                                  \
    X(I8, int8_t, 1, WRITE_INTEGER, __VA_ARGS__) X(I16, int16_t, 1, WRITE_INTEGER, __VA_ARGS__)   \
    X(I32, int32_t, 1, WRITE_INTEGER, __VA_ARGS__) X(I64, int64_t, 1, WRITE_INTEGER, __VA_ARGS__) \
    X(U8, uint8_t, 1, WRITE_INTEGER, __VA_ARGS__) X(U16, uint16_t, 1, WRITE_INTEGER, __VA_ARGS__) \
    X(U32, uint32_t, 1, WRITE_INTEGER, __VA_ARGS__)                                               \
    X(U64, uint64_t, 1, WRITE_INTEGER, __VA_ARGS__) X(F16, uint16_t, 1, WRITE_HALF, __VA_ARGS__)  \
    X(F32, float, 1, WRITE_FLOAT, __VA_ARGS__) X(F64, double, 1, WRITE_FLOAT, __VA_ARGS__)        \
    X(C64, float, 2, WRITE_COMPLEX, __VA_ARGS__) X(C128, double, 2, WRITE_COMPLEX, __VA_ARGS__)

/* Constant steps in all but the last branch let the compiler vectorise them. */
#define DEFINE_CAST(TO, to_type, to_parts, write, FROM, from_type, from_parts, read)              \
    static inline void convert_##FROM##_##TO(Py_ssize_t n, const char *restrict from,             \
                                             Py_ssize_t from_step, char *restrict to,             \
                                             Py_ssize_t to_step)                                  \
    {                                                                                             \
        for (Py_ssize_t i = 0; i < n; i++) {                                                      \
            from_type source[from_parts];                                                         \
            memcpy(source, from + i * from_step, sizeof source);                                  \
            const to_type target[to_parts] = APPLY(write, read(source));                          \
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
        else                                                                                      \
            convert_##FROM##_##TO(n, from, from_step, to, to_step);                               \
    }

#define DEFINE_CASTS_FROM(...) EACH_TARGET(DEFINE_CAST, __VA_ARGS__)
EACH_SOURCE(DEFINE_CASTS_FROM)

#define TABLE_CELL(TO, to_type, to_parts, write, FROM) [DT_##TO] = cast_##FROM##_##TO,
#define TABLE_ROW(FROM, ...) [DT_##FROM] = {EACH_TARGET(TABLE_CELL, FROM)},
Cast casts[DT_COUNT][DT_COUNT] = {EACH_SOURCE(TABLE_ROW)};
