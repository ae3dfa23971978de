/* One loop per primitive and type, as a generated kernel would have, for calling through ctypes. */
#include <opforge/primitives.h>

#define LOOP(name, suffix, real, pragma, expression)                                               \
    void name##_##suffix(ptrdiff_t n, const real *a, const real *b, const real *c, real *out)      \
    {                                                                                              \
        (void)b, (void)c;                                                                          \
        pragma for (ptrdiff_t i = 0; i < n; i++) out[i] = expression;                              \
    }

#define KERNEL(name, pragma, ...)                                                                  \
    LOOP(name, f32, float, pragma, of_##name##_f32(__VA_ARGS__))                                   \
    LOOP(name, f64, double, pragma, of_##name##_f64(__VA_ARGS__))

#define VECTOR(name, ...) KERNEL(name, OF_VECTORIZE, __VA_ARGS__)
#define SCALAR(name, ...) KERNEL(name, , __VA_ARGS__)

#define PREDICATE(name, ...)                                                                       \
    LOOP(name, f32, float, OF_VECTORIZE, of_select_f32(of_##name##_f32(__VA_ARGS__), 1, 0))        \
    LOOP(name, f64, double, OF_VECTORIZE, of_select_f64(of_##name##_f64(__VA_ARGS__), 1, 0))

#define ARRAY_OF(name, suffix, real)                                                               \
    void name##_##suffix(ptrdiff_t n, const real *a, const real *b, const real *c, real *out)      \
    {                                                                                              \
        (void)b, (void)c;                                                                          \
        of_##name##_##suffix(n, a, out);                                                           \
    }

#define ARRAY(name) ARRAY_OF(name, f32, float) ARRAY_OF(name, f64, double)

VECTOR(select, a[i] > 0, b[i], c[i])
VECTOR(abs, a[i])
VECTOR(copysign, a[i], b[i])
PREDICATE(signbit, a[i])
VECTOR(sqrt, a[i])
VECTOR(fma, a[i], b[i], c[i])
VECTOR(floor, a[i])
VECTOR(ceil, a[i])
VECTOR(trunc, a[i])
VECTOR(rint, a[i])
VECTOR(exponent, a[i])
VECTOR(scale, a[i], b[i])
VECTOR(log, a[i])
VECTOR(log2, a[i])
VECTOR(log10, a[i])
VECTOR(log1p, a[i])
VECTOR(exp, a[i])
VECTOR(expm1, a[i])
VECTOR(exp2, a[i])
VECTOR(power_of_two, a[i])
VECTOR(asin, a[i])
VECTOR(acos, a[i])
VECTOR(atan, a[i])
VECTOR(sinh, a[i])
VECTOR(cosh, a[i])
VECTOR(tanh, a[i])
VECTOR(asinh, a[i])
VECTOR(acosh, a[i])
VECTOR(atanh, a[i])
VECTOR(hypot, a[i], b[i])
VECTOR(atan2, a[i], b[i])
VECTOR(pow, a[i], b[i])
VECTOR(sin, a[i])
VECTOR(cos, a[i])
VECTOR(tan, a[i])
VECTOR(fmod, a[i], b[i])
PREDICATE(is_rare_angle, a[i])
PREDICATE(is_rare_power, a[i], b[i])
VECTOR(sin_slow, a[i])
VECTOR(cos_slow, a[i])
VECTOR(tan_slow, a[i])
VECTOR(pow_slow, a[i], b[i])
SCALAR(fmod_slow, a[i], b[i])
ARRAY(log_array)
ARRAY(log2_array)
ARRAY(log10_array)
ARRAY(log1p_array)
