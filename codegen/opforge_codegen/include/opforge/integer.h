/* The primitives on integers and bools. Arithmetic wraps: it is done unsigned, where C says so. */
#ifndef OPFORGE_INTEGER_H
#define OPFORGE_INTEGER_H

#include "primitives.h"

enum { OF_POWER_BITS = 6 }; /* any larger power of 2 overflows */

#define OF_DEFINE_ORDERED(suffix, type)                                                    \
    OF_INLINE bool of_less_##suffix(type a, type b) { return a < b; }                      \
    OF_INLINE bool of_less_equal_##suffix(type a, type b) { return a <= b; }               \
    OF_INLINE bool of_equal_##suffix(type a, type b) { return a == b; }                    \
    OF_INLINE bool of_not_equal_##suffix(type a, type b) { return a != b; }                \
    OF_INLINE type of_bit_and_##suffix(type a, type b) { return a & b; }                   \
    OF_INLINE type of_bit_or_##suffix(type a, type b) { return a | b; }

/* `wide` is unsigned and at least an int, so that promotion can't make it signed again.
   A negative power is the exact one truncated: 0, unless the base is 1 or -1.
   A shift by a negative count, or by the width or more, moves every bit out.
   Division by 0 gives 0, and the minimum over -1 wraps; both would trap. */
#define OF_DEFINE_INTEGER(suffix, type, wide)                                              \
    OF_DEFINE_ORDERED(suffix, type)                                                        \
    OF_INLINE type of_select_##suffix(bool condition, type a, type b)                      \
    {                                                                                      \
        if (sizeof a == 8) /* widening a narrower comparison to such a mask is slow */     \
            return condition ? a : b;                                                      \
        return (type)(b ^ ((a ^ b) & -(wide)condition));                                   \
    }                                                                                      \
    OF_INLINE type of_bit_not_##suffix(type a) { return (type)~a; }                        \
    OF_INLINE type of_negate_##suffix(type a) { return (type)-(wide)a; }                   \
    OF_INLINE type of_add_##suffix(type a, type b) { return (type)((wide)a + (wide)b); }   \
    OF_INLINE type of_subtract_##suffix(type a, type b) { return (type)((wide)a - (wide)b); } \
    OF_INLINE type of_multiply_##suffix(type a, type b) { return (type)((wide)a * (wide)b); } \
    OF_INLINE type of_shift_left_##suffix(type a, type count)                              \
    {                                                                                      \
        const wide last = 8 * sizeof(type) - 1;                                            \
        const wide shifted = (wide)a << (count & (8 * sizeof(wide) - 1));                  \
        return (type)(shifted & -(wide)((wide)count <= last));                             \
    }                                                                                      \
    OF_INLINE type of_shift_right_##suffix(type a, type count)                             \
    {                                                                                      \
        const wide last = 8 * sizeof(type) - 1;                                            \
        const type sign = (type)-(wide)of_less_##suffix(a, 0);                             \
        return of_select_##suffix((wide)count > last, sign, (type)(a >> (count & last)));  \
    }                                                                                      \
    OF_INLINE type of_floor_divide_slow_##suffix(type a, type b)                           \
    {                                                                                      \
        const bool negative = of_less_##suffix(b, 0);                                      \
        if (b == 0 || (negative && b == (type)-1))                                         \
            return of_multiply_##suffix(a, b);                                             \
        return (type)(a / b - (a % b != 0 && of_less_##suffix(a, 0) != negative));         \
    }                                                                                      \
    OF_INLINE bool of_is_rare_power_##suffix(type base, type power)                        \
    {                                                                                      \
        return (void)base, (wide)power >= 1 << OF_POWER_BITS;                              \
    }                                                                                      \
    OF_INLINE type of_pow_##suffix(type base, type power)                                  \
    {                                                                                      \
        type result = 1;                                                                   \
        _Pragma("GCC unroll 8") for (int bit = 0; bit < OF_POWER_BITS; bit++) {            \
            type factor = of_select_##suffix((type)(power & 1 << bit) != 0, base, 1);      \
            result = of_multiply_##suffix(result, factor);                                 \
            base = of_multiply_##suffix(base, base);                                       \
        }                                                                                  \
        return result;                                                                     \
    }                                                                                      \
    OF_INLINE type of_pow_slow_##suffix(type base, type power)                             \
    {                                                                                      \
        if (of_less_##suffix(power, 0) && base != 1 && base != (type)-1)                   \
            return 0;                                                                      \
        wide result = 1, factor = (wide)base;                                              \
        for (wide bits = (wide)power; bits; bits >>= 1, factor *= factor)                  \
            result *= bits & 1 ? factor : 1;                                               \
        return (type)result;                                                               \
    }

OF_DEFINE_INTEGER(i8, int8_t, uint32_t)
OF_DEFINE_INTEGER(i16, int16_t, uint32_t)
OF_DEFINE_INTEGER(i32, int32_t, uint32_t)
OF_DEFINE_INTEGER(i64, int64_t, uint64_t)
OF_DEFINE_INTEGER(u8, uint8_t, uint32_t)
OF_DEFINE_INTEGER(u16, uint16_t, uint32_t)
OF_DEFINE_INTEGER(u32, uint32_t, uint32_t)
OF_DEFINE_INTEGER(u64, uint64_t, uint64_t)

#ifdef OF_HAS_DOUBLE
/* AVX2 has no such conversion. Each half is exact as a double's low bits, so the sum rounds once. */
OF_INLINE double of_i64_to_f64(int64_t n)
{
#if defined(__AVX2__) && !defined(__AVX512DQ__) && !defined(OF_DEVICE)
    const uint64_t biased = (uint64_t)n ^ (uint64_t)1 << 63;
    const double high = of_from_bits_f64(of_to_bits_f64(0x1p84) | biased >> 32);
    const double low = of_from_bits_f64(of_to_bits_f64(0x1p52) | (biased & 0xffffffff));
    return (high - (0x1p84 + 0x1p63 + 0x1p52)) + low;
#else
    return (double)n;
#endif
}

/* Of a number that fits. Both halves of its whole part are exact, and the shifter reads them. */
OF_INLINE int64_t of_f64_to_i64(double x)
{
#if defined(__AVX2__) && !defined(__AVX512DQ__) && !defined(OF_DEVICE)
    const double whole = of_trunc_f64(x), high = of_fma_f64(whole, 0x1p-32, of_shifter_f64);
    const double low = of_fma_f64(of_shifter_f64 - high, 0x1p32, whole) + of_shifter_f64;
    return (int64_t)((of_to_bits_f64(high) << 32) + of_to_bits_f64(low) - of_to_bits_f64(of_shifter_f64));
#else
    return (int64_t)x;
#endif
}
#endif

OF_INLINE int64_t of_f32_to_i64(float x)
{
#ifdef OF_DEVICE
    return (int64_t)x;
#else
    return of_f64_to_i64(x);
#endif
}

/* What a double can't hold is first rounded to odd, so that the two roundings act as one. */
OF_INLINE float of_i64_to_f32(int64_t n)
{
#if defined(__AVX2__) && !defined(__AVX512DQ__) && !defined(OF_DEVICE)
    const uint64_t bits = (uint64_t)n, low = 0x7ff & -(uint64_t)((bits + ((uint64_t)1 << 53)) >> 54 != 0);
    return (float)of_i64_to_f64((int64_t)((bits | ((bits & low) + low)) & ~low));
#else
    return (float)n;
#endif
}

/* CPUs have no vector division of integers. Below 2^(fraction_bits - 1) a quotient of floats has
   the right floor, and the shifter converts both ways. A device divides each element itself. */
#ifdef OF_DEVICE
#define OF_DEFINE_DIVISION(suffix, type, real)                                             \
    OF_INLINE bool of_is_rare_quotient_##suffix(type a, type b) { return true; }           \
    OF_INLINE type of_floor_divide_##suffix(type a, type b) { return 0; }
#else
#define OF_AS_REAL(real, n)                                                                \
    (of_from_bits_##real(of_to_bits_##real(of_shifter_##real) + (n)) - of_shifter_##real)

#define OF_DEFINE_DIVISION(suffix, type, real)                                             \
    OF_INLINE bool of_is_rare_quotient_##suffix(type a, type b)                            \
    {                                                                                      \
        const uint64_t bias = (uint64_t)of_less_##suffix((type)-1, 0) << 50;               \
        return sizeof a == 8 && (((uint64_t)a + bias) | ((uint64_t)b + bias)) >> 51 != 0;  \
    }                                                                                      \
    OF_INLINE type of_floor_divide_##suffix(type a, type b)                                \
    {                                                                                      \
        return of_select_##suffix(                                                         \
            b == 0, 0,                                                                     \
            (type)(of_to_bits_##real(of_floor_##real(OF_AS_REAL(real, a) / OF_AS_REAL(real, b)) + \
                                     of_shifter_##real) -                                  \
                   of_to_bits_##real(of_shifter_##real)));                                 \
    }
#endif

OF_DEFINE_DIVISION(i8, int8_t, f32)
OF_DEFINE_DIVISION(i16, int16_t, f32)
OF_DEFINE_DIVISION(i32, int32_t, f64)
OF_DEFINE_DIVISION(i64, int64_t, f64)
OF_DEFINE_DIVISION(u8, uint8_t, f32)
OF_DEFINE_DIVISION(u16, uint16_t, f32)
OF_DEFINE_DIVISION(u32, uint32_t, f64)
OF_DEFINE_DIVISION(u64, uint64_t, f64)

OF_DEFINE_ORDERED(b, bool)
OF_INLINE bool of_bit_not_b(bool a) { return !a; }
OF_INLINE bool of_select_b(bool condition, bool a, bool b) { return b ^ ((a ^ b) & condition); }

#endif
