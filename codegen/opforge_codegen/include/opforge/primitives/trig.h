/* sin, cos and tan within 1.5 ulp: x = k pi/2 + r with |r| about pi/4 at most. */

/* Whether x is too large for of_sin, of_cos and of_tan, which then return a meaningless value. */
OF_INLINE bool T(is_rare_angle)(real x)
{
    real size = T(abs)(x);
    return (size > BY_TYPE(0x1p20f, 0x1p40)) & (size < T(inf));
}

/* pi/2 has three parts, since r can cancel to 2^-28 in float and 2^-61 in double. */
OF_INLINE T(pair) T(reduce_angle)(real x, real k)
{
    T(pair) middle = T(product_pair)(-k, T(half_pi_mid));
    T(pair) r = T(sum_pair)(T(fma)(-k, T(half_pi_hi), x), middle.hi);
    r.lo += T(fma)(-k, T(half_pi_lo), middle.lo);
    return r;
}

/* r, and the quadrant in the low two bits. */
typedef struct {
    T(pair) r;
    word quadrant;
} T(direction);

OF_INLINE T(direction) T(direction_of)(real x)
{
    real shifted = T(fma)(x, T(two_over_pi), T(shifter));
    return (T(direction)){T(reduce_angle)(x, shifted - T(shifter)), T(to_bits)(shifted)};
}

/* For a rare x = m 2^e (Payne and Hanek). The bits of 2/pi down to 2^(2 - e) only add whole turns,
 * so m times the next 192, modulo 2^192, is two bits of quadrant and then the fraction. */
OF_OUT_OF_LINE T(direction) T(direction_of_rare)(real x)
{
    word bits = T(to_bits)(T(abs)(x));
    uint64_t m = (bits & T(fraction_mask)) | (T(fraction_mask) + 1);
    int start = (int)(bits >> T(fraction_bits)) - T(bias) - T(fraction_bits) - 2 + 32;
    uint32_t window[6], product[6];
    for (int i = 0; i < 6; i++) {
        int first = start / 32 + i;
        uint64_t both = (uint64_t)of_two_over_pi_bits[first] << 32 | of_two_over_pi_bits[first + 1];
        window[i] = (uint32_t)(both >> (32 - start % 32));
    }
    uint64_t carry = 0;
    for (int i = 5; i >= 0; i--) {
        uint64_t low = (m & 0xffffffff) * window[i] + (carry & 0xffffffff);
        product[i] = (uint32_t)low;
        carry = (carry >> 32) + (low >> 32) + (m >> 32) * window[i];
    }

    /* A fraction over a half counts back from the next quadrant. Sixteen bits at a time are exact. */
    uint32_t backward = product[0] >> 29 & 1, quadrant = (product[0] >> 30) + backward;
    T(pair) sum = {0, 0};
    real weight = 0x1p-14f;
    for (int i = 0; i < BY_TYPE(6, 9); i++, weight *= 0x1p-16f) {
        uint32_t chunk = (product[i / 2] ^ -backward) >> (i % 2 ? 0 : 16) & (i ? 0xffff : 0x3fff);
        T(pair) next = T(sum_pair)(sum.hi, (real)chunk * weight);
        sum = (T(pair)){next.hi, next.lo + sum.lo};
    }
    T(pair) r = T(product_pair)(sum.hi, T(half_pi_hi));
    r = T(sum_pair)(r.hi, T(fma)(sum.lo, T(half_pi_hi), T(fma)(sum.hi, T(half_pi_mid), r.lo)));
    real side = backward == (x < 0) ? 1 : -1;
    return (T(direction)){{side * r.hi, side * r.lo}, x < 0 ? -quadrant : quadrant};
}

/* sin(x + quarter_turns pi/2). Only the last steps depend on the turns, so sin and cos of one x
 * share the rest. */
OF_INLINE real T(sin_turned)(T(direction) d, word quarter_turns)
{
    real r = d.r.hi, z = r * r;
    T(pair) head = T(fma_pair)(-0.5f * r, r, 1);
    real sine = r + T(fma)(r, z * T(sin_poly)(z), d.r.lo * head.hi);
    real cosine = head.hi + T(fma)(z, z * T(cos_poly)(z), T(fma)(-r, d.r.lo, head.lo));
    word quadrant = d.quadrant + quarter_turns;
    real y = T(select)((signed_word)(quadrant << (T(width) - 1)) < 0, cosine, sine);
    return T(from_bits)(T(to_bits)(y) ^ (quadrant & 2) << (T(width) - 2));
}

/* tan(r), or in an odd quadrant -1 / tan(r), from the value before its rounding. */
OF_INLINE real T(slope)(T(direction) d)
{
    real r = d.r.hi, z = r * r;
    real tail = T(fma)(r * z, T(tan_poly)(z), d.r.lo * T(fma)(z, 1.5f, 1));
    T(pair) y = T(sum_pair)(r, tail);
    real inverse = -1 / y.hi, rest = T(fma)(inverse, y.lo, T(fma)(inverse, y.hi, 1));
    bool odd = (signed_word)(d.quadrant << (T(width) - 1)) < 0;
    return T(select)(odd, T(fma)(inverse, rest, inverse), y.hi);
}

OF_INLINE real T(sin)(real x) { return T(select)(x == 0, x, T(sin_turned)(T(direction_of)(x), 0)); }
OF_INLINE real T(cos)(real x) { return T(sin_turned)(T(direction_of)(x), 1); }
OF_INLINE real T(tan)(real x) { return T(select)(x == 0, x, T(slope)(T(direction_of)(x))); }

/* Right for every x, but not vectorisable. */
OF_INLINE real T(sin_slow)(real x)
{
    return T(is_rare_angle)(x) ? T(sin_turned)(T(direction_of_rare)(x), 0) : T(sin)(x);
}

OF_INLINE real T(cos_slow)(real x)
{
    return T(is_rare_angle)(x) ? T(sin_turned)(T(direction_of_rare)(x), 1) : T(cos)(x);
}

OF_INLINE real T(tan_slow)(real x)
{
    return T(is_rare_angle)(x) ? T(slope)(T(direction_of_rare)(x)) : T(tan)(x);
}
