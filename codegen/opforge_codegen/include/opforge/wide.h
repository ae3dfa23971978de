/* Floating point of any precision up to 2,304 bits, for the few inputs that need it. It is scalar
 * and slow. A result has the precision of the most precise operand, and is truncated. */
#ifndef OPFORGE_WIDE_H
#define OPFORGE_WIDE_H

#include "primitives.h"

enum {
    OF_WIDE_SPARE = 3, /* the first digit may hold one bit, and the last two take the errors */
    OF_WIDE_DIGITS = 2304 / 32 + OF_WIDE_SPARE,
    OF_WIDE_RANGE = 1 << 20,
    OF_WIDE_ZERO = -2 * OF_WIDE_RANGE, /* the place of zero */
};

/* sign * (digit[0] 2^(32 place) + digit[1] 2^(32 (place - 1)) + ...). An infinity is a NaN. */
typedef struct {
    int sign, place, size;
    bool is_nan;
    uint32_t digit[OF_WIDE_DIGITS];
} of_wide;

OF_INLINE int of_wide_larger(int a, int b) { return a > b ? a : b; }

/* Rounded down, by way of a float, since not every device can count leading zeros. */
OF_INLINE int of_wide_log2(uint32_t n)
{
    int dropped = n >> 24 ? 8 : 0;
    return (int)(of_to_bits_f32((float)(int)(n >> dropped)) >> 23) - 127 + dropped;
}

OF_INLINE uint32_t of_wide_digit(const of_wide *x, int place)
{
    int index = x->place - place;
    return index >= 0 && index < x->size ? x->digit[index] : 0;
}

/* How many digits it has before its trailing zeros, which are most of a converted float's. */
OF_INLINE int of_wide_used(const of_wide *x)
{
    int count = x->size;
    while (count && !x->digit[count - 1])
        count--;
    return count;
}

/* These three work on bare digits, of which the first is the whole part. */
OF_INLINE void of_wide_take_from(uint32_t whole, uint32_t *digits, int count)
{
    int64_t borrow = 0;
    for (int i = count - 1; i >= 0; i--, borrow >>= 32)
        digits[i] = (uint32_t)(borrow -= digits[i]);
    digits[0] += whole;
}

OF_INLINE void of_wide_divide_digits(uint32_t *digits, int count, uint32_t divisor)
{
    uint64_t rest = 0;
    for (int i = 0; i < count; i++) {
        rest = rest << 32 | digits[i];
        digits[i] = (uint32_t)(rest / divisor);
        rest %= divisor;
    }
}

/* The first `count` digits of a times b, and the carry out of them. `product` may be b. */
OF_INLINE uint32_t of_wide_multiply_digits(uint32_t *product, int count, const uint32_t *a,
                                           int a_count, const uint32_t *b, int b_count)
{
    uint64_t carry = 0;
    for (int column = count - 1; column >= 0; column--) {
        /* `all` wraps, but less the high halves it is the sum of the low ones. */
        uint64_t all = carry, high = 0;
        int end = column < a_count ? column + 1 : a_count;
        for (int i = of_wide_larger(0, column - b_count + 1); i < end; i++) {
            uint64_t term = (uint64_t)a[i] * b[column - i];
            all += term;
            high += term >> 32;
        }
        product[column] = (uint32_t)all;
        carry = ((all - (high << 32)) >> 32) + high;
    }
    return (uint32_t)carry;
}

OF_OUT_OF_LINE of_wide of_wide_from(int sign, int place, const uint32_t *digits, int count,
                                    int size, bool is_nan)
{
    for (; count && !digits[0]; digits++, count--)
        place--;
    if (is_nan || place < -OF_WIDE_RANGE || place > OF_WIDE_RANGE) {
        is_nan |= count && place > 0;
        count = 0;
    }
    of_wide x;
    x.sign = count ? sign : 0;
    x.place = count ? place : OF_WIDE_ZERO;
    x.size = size;
    x.is_nan = is_nan;
    for (int i = 0; i < size; i++)
        x.digit[i] = i < count ? digits[i] : 0;
    return x;
}

OF_OUT_OF_LINE of_wide of_wide_sized(of_wide x, int size)
{
    return of_wide_from(x.sign, x.place, x.digit, x.size, size, x.is_nan);
}

OF_OUT_OF_LINE of_wide of_wide_whole(uint32_t n)
{
    return of_wide_from(1, 0, &n, 1, OF_WIDE_SPARE + 1, false);
}

/* x as an int, kept within 2^24. */
OF_OUT_OF_LINE int of_wide_count(of_wide x)
{
    uint32_t whole = of_wide_digit(&x, 0);
    return x.sign * (int)(x.place > 0 || whole > 1 << 24 ? 1 << 24 : whole);
}

OF_OUT_OF_LINE of_wide of_wide_shifted(of_wide x, int bits)
{
    uint32_t digits[OF_WIDE_DIGITS + 1];
    for (int i = 0; i <= x.size; i++) {
        uint64_t both = (uint64_t)(i ? x.digit[i - 1] : 0) << 32 | (i < x.size ? x.digit[i] : 0);
        digits[i] = (uint32_t)(both >> (32 - (bits & 31)));
    }
    int place = x.place + 1 + (bits - (bits & 31)) / 32;
    return of_wide_from(x.sign, place, digits, x.size + 1, x.size, x.is_nan);
}

#define OF_DEFINE_WIDE_CONVERSIONS(suffix, type)                                           \
    OF_OUT_OF_LINE of_wide of_##suffix##_to_wide(type x)                                   \
    {                                                                                      \
        bool is_finite = of_abs_##suffix(x) < of_inf_##suffix;                             \
        type power = of_exponent_##suffix(x) - 62;                                         \
        uint64_t whole = is_finite ? (uint64_t)of_scale_##suffix(of_abs_##suffix(x), -power) : 0; \
        uint32_t digits[2] = {(uint32_t)(whole >> 32), (uint32_t)whole};                   \
        of_wide y = of_wide_from(x < 0 ? -1 : 1, 1, digits, 2, OF_WIDE_SPARE + 1, !is_finite); \
        return of_wide_shifted(y, (int)power);                                             \
    }                                                                                      \
    OF_OUT_OF_LINE type of_wide_to_##suffix(of_wide x)                                     \
    {                                                                                      \
        if (!x.sign)                                                                       \
            return x.is_nan ? of_nan_##suffix : 0;                                         \
        int shift = 31 - of_wide_log2(x.digit[0]);                                         \
        of_wide y = of_wide_shifted(x, shift);                                             \
        type size = (type)((uint64_t)y.digit[0] << 32 | y.digit[1] | 1); /* no false tie */ \
        type power = (type)(32 * (y.place - 1) - shift);                                   \
        return (type)x.sign * of_scale_##suffix(size, power);                              \
    }

OF_DEFINE_WIDE_CONVERSIONS(f32, float)
#ifdef OF_HAS_DOUBLE
OF_DEFINE_WIDE_CONVERSIONS(f64, double)
#endif

OF_OUT_OF_LINE of_wide of_widened_wide(of_wide x, of_wide bits)
{
    int size = (of_wide_count(bits) + 31) / 32 + OF_WIDE_SPARE;
    x.is_nan |= size > OF_WIDE_DIGITS || bits.is_nan;
    return of_wide_sized(x, x.is_nan ? x.size : of_wide_larger(size, x.size));
}

OF_OUT_OF_LINE of_wide of_select_wide(bool condition, of_wide a, of_wide b)
{
    return of_wide_sized(condition ? a : b, of_wide_larger(a.size, b.size));
}

OF_INLINE of_wide of_negate_wide(of_wide x)
{
    x.sign = -x.sign;
    return x;
}

OF_OUT_OF_LINE of_wide of_add_wide(of_wide a, of_wide b)
{
    const of_wide *first = a.place >= b.place ? &a : &b, *second = a.place >= b.place ? &b : &a;
    int size = of_wide_larger(a.size, b.size), lag = first->place - second->place + 1;
    int sign = first->sign, side = sign * second->sign;
    uint32_t digits[OF_WIDE_DIGITS + 2];
    int64_t carry = 0;
    for (int i = size + 1; i >= 0; i--, carry >>= 32) {
        if ((unsigned)(i - 1) < (unsigned)first->size)
            carry += first->digit[i - 1];
        if ((unsigned)(i - lag) < (unsigned)second->size)
            carry += side * (int64_t)second->digit[i - lag];
        digits[i] = (uint32_t)carry;
    }
    if (carry) { /* a borrow out of the first digit: the second was the larger */
        sign = -sign;
        of_wide_take_from(0, digits, size + 2);
    }
    return of_wide_from(sign, first->place + 1, digits, size + 2, size, a.is_nan || b.is_nan);
}

OF_INLINE of_wide of_subtract_wide(of_wide a, of_wide b) { return of_add_wide(a, of_negate_wide(b)); }

OF_OUT_OF_LINE of_wide of_multiply_wide(of_wide a, of_wide b)
{
    int size = of_wide_larger(a.size, b.size);
    uint32_t digits[OF_WIDE_DIGITS + 2];
    digits[0] = of_wide_multiply_digits(digits + 1, size + 1, a.digit, of_wide_used(&a), b.digit,
                                        of_wide_used(&b));
    return of_wide_from(a.sign * b.sign, a.place + b.place + 1, digits, size + 2, size,
                        a.is_nan || b.is_nan);
}

/* A divisor of one digit divides directly. For any other, Newton's iteration doubles the bits of a
   float's estimate of the reciprocal. */
OF_OUT_OF_LINE of_wide of_divide_wide(of_wide a, of_wide b)
{
    int size = of_wide_larger(a.size, b.size), shift = -32 * b.place;
    if (of_wide_used(&b) == 1) {
        uint32_t digits[OF_WIDE_DIGITS + 1];
        for (int i = 0; i <= size; i++)
            digits[i] = i < a.size ? a.digit[i] : 0;
        of_wide_divide_digits(digits, size + 1, b.digit[0]);
        return of_wide_from(a.sign * b.sign, a.place - b.place, digits, size + 1, size, a.is_nan);
    }
    b = of_wide_shifted(b, shift);
    of_wide y = of_f32_to_wide(1 / of_wide_to_f32(b)), one = of_wide_whole(1);
    for (int bits = 22; bits < 32 * (size - 1); bits *= 2) {
        int needed = bits / 16 + OF_WIDE_SPARE < size ? bits / 16 + OF_WIDE_SPARE : size;
        of_wide rest = of_subtract_wide(one, of_multiply_wide(of_wide_sized(b, needed), y));
        y = of_add_wide(y, of_multiply_wide(y, rest));
    }
    return of_multiply_wide(a, of_wide_shifted(y, shift));
}

OF_OUT_OF_LINE of_wide of_scale_wide(of_wide x, of_wide k)
{
    x.is_nan |= k.is_nan;
    return of_wide_shifted(x, of_wide_count(k));
}

/* 1 + z/((first + 1)...(first + step)) + ... for |z| < 1: a Taylor series over its term of degree
   `first`. Horner's rule keeps the sum over a one-digit denominator, and so seldom divides. A
   late term needs only as many digits as reach the result. */
OF_OUT_OF_LINE of_wide of_wide_taylor(of_wide z, uint32_t first, uint32_t step)
{
    const int size = z.size;
    const int z_zeros = z.sign ? -32 * z.place - 1 - of_wide_log2(z.digit[0]) : 32 * size;
    uint32_t fraction[OF_WIDE_DIGITS + 1], sum[OF_WIDE_DIGITS + 1] = {1};
    uint32_t denominator = 1, n = first;
    for (int i = 0; i <= size; i++)
        fraction[i] = of_wide_digit(&z, -i);
    int zeros = 0; /* the leading bits that are 0 in the term of degree n */
    while (zeros < 32 * (size - 1))
        n += step, zeros += z_zeros + of_wide_log2(step == 2 ? n * (n - 1) : n);
    for (; n > first; n -= step) {
        const uint32_t divisor = step == 2 ? n * (n - 1) : n;
        zeros -= z_zeros + of_wide_log2(divisor);
        const int count = size + 1 - zeros / 32;
        if ((uint64_t)denominator * divisor >> 30) {
            of_wide_divide_digits(sum, count, denominator);
            denominator = 1;
        }
        denominator *= divisor;
        of_wide_multiply_digits(sum, count, fraction, count, sum, count);
        if (z.sign < 0)
            of_wide_take_from(denominator, sum, count);
        else
            sum[0] += denominator;
    }
    of_wide_divide_digits(sum, size + 1, denominator);
    return of_wide_from(1, 0, sum, size + 1, size, z.is_nan);
}

/* expm1(x / 2^halvings), for as many halvings as make its series short. */
OF_OUT_OF_LINE of_wide of_wide_halved_expm1(of_wide x, int *halvings)
{
    float rough = of_clamp_f32(of_wide_to_f32(x), -0x1p20f, 0x1p20f);
    if (of_abs_f32(rough) == 0x1p20f)
        x = of_wide_sized(of_f32_to_wide(rough), x.size);
    *halvings = rough == 0 ? 0 : of_wide_larger(0, (int)of_exponent_f32(rough) + 2 + x.size / 4);
    of_wide r = of_wide_shifted(x, -*halvings);
    return of_multiply_wide(r, of_wide_taylor(r, 1, 1));
}

/* expm1(2 r) = expm1(r) (expm1(r) + 2). */
OF_OUT_OF_LINE of_wide of_expm1_wide(of_wide x)
{
    int halvings;
    of_wide y = of_wide_halved_expm1(x, &halvings), two = of_wide_whole(2);
    for (; halvings; halvings--)
        y = of_multiply_wide(y, of_add_wide(y, two));
    return y;
}

OF_OUT_OF_LINE of_wide of_exp_wide(of_wide x)
{
    int halvings;
    of_wide y = of_add_wide(of_wide_whole(1), of_wide_halved_expm1(x, &halvings));
    for (; halvings; halvings--)
        y = of_multiply_wide(y, y);
    return y;
}

OF_INLINE of_wide of_scaled_exp_wide(of_wide x, of_wide k)
{
    return of_scale_wide(of_exp_wide(x), k);
}

/* sin(x + quarter_turns pi/2), or NaN if x is too large for its precision to say. */
OF_OUT_OF_LINE of_wide of_wide_sin_turned(of_wide x, uint32_t quarter_turns)
{
    uint32_t digits[OF_WIDE_DIGITS] = {0}; /* GCC 13 can't see that x.size is positive */
    for (int i = 0; i < x.size; i++)
        digits[i] = of_two_over_pi_bits[i + 1];
    of_wide two_over_pi = of_wide_from(1, -1, digits, x.size, x.size, false);
    of_wide turns = of_multiply_wide(x, two_over_pi), r = x;
    turns.sign *= turns.sign;
    uint32_t rounds_up = of_wide_digit(&turns, -1) >> 31;
    uint32_t quadrant = (of_wide_digit(&turns, 0) + rounds_up) * (uint32_t)x.sign + quarter_turns;
    int whole = of_wide_larger(turns.place + 1, 0), left = x.size - whole;
    if (left < OF_WIDE_SPARE)
        return of_wide_from(0, 0, digits, 0, x.size, true);
    if (whole || rounds_up) {
        r = of_wide_from(1, turns.place - whole, turns.digit + whole, left, left, false);
        r = of_subtract_wide(r, of_wide_whole(rounds_up));
        r = of_divide_wide(r, of_wide_sized(two_over_pi, r.size));
        r.sign *= x.sign;
    }
    of_wide z = of_multiply_wide(of_negate_wide(r), r);
    of_wide y = quadrant & 1 ? of_wide_taylor(z, 0, 2)
                             : of_multiply_wide(r, of_wide_taylor(z, 1, 2));
    return of_wide_sized(quadrant & 2 ? of_negate_wide(y) : y, x.size);
}

OF_INLINE of_wide of_sin_wide(of_wide x) { return of_wide_sin_turned(x, 0); }
OF_INLINE of_wide of_cos_wide(of_wide x) { return of_wide_sin_turned(x, 1); }

#endif
