/* The format's constants, and the operations that are about one instruction. */

enum {
    T(width) = BY_TYPE(32, 64),
    T(fraction_bits) = BY_TYPE(23, 52),
    T(bias) = BY_TYPE(127, 1023),
};

OF_CONSTANT real T(inf) = BUILTIN(inf)();
OF_CONSTANT real T(nan) = BUILTIN(nan)("");
OF_CONSTANT real T(tiny) = BY_TYPE(0x1p-126f, 0x1p-1022);
OF_CONSTANT word T(fraction_mask) = ((word)1 << T(fraction_bits)) - 1;

/* Adding this rounds to an integer and leaves it in the low bits. It stands in for casts, which
 * are undefined out of range and which AVX2 lacks for 64 bits. */
OF_CONSTANT real T(shifter) = BY_TYPE(0x1.8p23f, 0x1.8p52);

typedef union {
    real value;
    word bits;
} T(pun);

/* An unevaluated sum, for more precision than one value holds. */
typedef struct {
    real hi, lo;
} T(pair);

OF_INLINE word T(to_bits)(real x) { return (T(pun)){.value = x}.bits; }
OF_INLINE real T(from_bits)(word bits) { return (T(pun)){.bits = bits}.value; }

/* Not ?:, whose branches GCC threads and merges in a large kernel until it cannot vectorise it. */
OF_INLINE real T(select)(bool condition, real a, real b)
{
    word mask = -(word)condition;
    return T(from_bits)((T(to_bits)(a) & mask) | (T(to_bits)(b) & ~mask));
}

OF_INLINE real T(abs)(real x) { return BUILTIN(fabs)(x); }
OF_INLINE real T(copysign)(real x, real sign) { return BUILTIN(copysign)(x, sign); }
OF_INLINE bool T(signbit)(real x) { return (signed_word)T(to_bits)(x) < 0; }
OF_INLINE real T(sqrt)(real x) { return BUILTIN(sqrt)(x); }
OF_INLINE real T(fma)(real a, real b, real c) { return BUILTIN(fma)(a, b, c); }
OF_INLINE real T(floor)(real x) { return BUILTIN(floor)(x); }
OF_INLINE real T(ceil)(real x) { return BUILTIN(ceil)(x); }
OF_INLINE real T(trunc)(real x) { return BUILTIN(trunc)(x); }
OF_INLINE real T(rint)(real x) { return BUILTIN(rint)(x); }

/* Keeps a NaN. Neither comparison waits for the other. */
OF_INLINE real T(clamp)(real x, real low, real high)
{
    return T(select)(x > high, high, T(select)(x < low, low, x));
}

/* x^2 and x / 2, plus far less than an eps, for the terms of a series that only correct its first.
 * A tiny x then gives no subnormal product, on which x86 stalls for up to 150 cycles. */
OF_CONSTANT real T(padding) = BY_TYPE(0x1p-40f, 0x1p-80);
OF_INLINE real T(padded_square)(real x) { return T(fma)(x, x, T(padding)); }
OF_INLINE real T(padded_half)(real x) { return T(fma)(x, 0.5f, T(padding)); }

/* a * b + c and its rounding error. c must be zero, or within a factor of two of the result. */
OF_INLINE T(pair) T(fma_pair)(real a, real b, real c)
{
    real hi = T(fma)(a, b, c);
    return (T(pair)){hi, T(fma)(a, b, c - hi)};
}

/* a + b and its rounding error. a must be a multiple of b's ulp, as it is when the larger. */
OF_INLINE T(pair) T(sum_pair)(real a, real b)
{
    real hi = a + b;
    return (T(pair)){hi, (a - hi) + b};
}

/* a * b and its rounding error. */
OF_INLINE T(pair) T(product_pair)(real a, real b)
{
    real hi = a * b;
    return (T(pair)){hi, T(fma)(a, b, -hi)};
}
