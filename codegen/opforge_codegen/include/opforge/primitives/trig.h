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

/* The word of 2/pi that starts `shift` bits into the one at `index`. */
OF_INLINE word T(two_over_pi_window)(signed_word index, word shift)
{
    word first = BY_TYPE(of_two_over_pi_bits, of_two_over_pi_long_bits)[index];
    word second = BY_TYPE(of_two_over_pi_bits, of_two_over_pi_long_bits)[index + 1];
    return first << shift | second >> 1 >> (T(width) - 1 - shift);
}

/* The top bits of a word, as many as a fraction holds, as a number in [0, 1). */
OF_INLINE real T(leading_fraction)(word bits)
{
    return T(from_bits)(bits >> (T(width) - T(fraction_bits)) | T(to_bits)(1)) - 1;
}

/* For a rare x = m 2^e (Payne and Hanek). The bits of 2/pi down to
 * 2^(2 - e) only add whole turns. So m times the next word, wrapping around, is the angle in units
 * of which a word holds one turn. The two words after it are multiplied as floats, which spares a
 * vector the carries. No float comes within a unit of a quadrant's edge. */
OF_INLINE_IF_VECTORISED T(direction) T(direction_of_rare)(real x)
{
    enum { digits = T(fraction_bits), half = T(width) / 2 };
    const real eps = BY_TYPE(0x1p-23f, 0x1p-52), half_word = BY_TYPE(0x1p16f, 0x1p32);
    const real unit = 4 / (half_word * half_word); /* in quadrants */
    word bits = T(to_bits)(T(abs)(x)), fraction = bits & T(fraction_mask);
    word start = (bits >> digits) - T(bias) - digits - 2 + T(width);
    signed_word index = (signed_word)(start / T(width));
    word shift = start % T(width);
    word second = T(two_over_pi_window)(index + 1, shift), third = T(two_over_pi_window)(index + 2, shift);

    /* m times the first digits is an even integer, which joins the units, and an exact rest. */
    real m = T(from_bits)(fraction | T(to_bits)(1 / eps)), leading = T(leading_fraction)(second);
    real shifted = T(fma)(m, leading, 2 / eps), rest = T(fma)(m, leading, 2 / eps - shifted);
    word units = (fraction + T(fraction_mask) + 1) * T(two_over_pi_window)(index, shift) +
                 2 * (T(to_bits)(shifted) - T(to_bits)(2 / eps)) + ((word)1 << (T(width) - 3));
    real middle = T(leading_fraction)(second << digits | third >> (T(width) - digits));
    real last = T(leading_fraction)(third << (2 * digits - T(width)));
    T(pair) small = T(product_pair)(m * eps, middle);

    /* The units from the nearest quadrant, in two halves that a float holds. */
    real upper = T(from_bits)(units << 2 >> (half + 2) | T(to_bits)(T(shifter)));
    real lower = T(from_bits)(units << half >> half | T(to_bits)(T(shifter)));
    T(pair) whole = T(sum_pair)((upper - (T(shifter) + half_word / 8)) * half_word, lower - T(shifter));
    T(pair) most = T(sum_pair)(whole.hi, rest), all = T(sum_pair)(most.hi, small.hi);
    real lo = (whole.lo + most.lo) + (all.lo + T(fma)(m * (eps * eps), last, small.lo));

    real side = T(copysign)(unit, x), scale = side * T(half_pi_hi);
    T(pair) r = T(product_pair)(all.hi, scale);
    r = T(sum_pair)(r.hi, T(fma)(lo, scale, T(fma)(all.hi, side * T(half_pi_mid), r.lo)));
    word is_negative = T(to_bits)(x) >> (T(width) - 1);
    return (T(direction)){r, ((units >> (T(width) - 2)) ^ -is_negative) + is_negative};
}

OF_INLINE T(direction) T(direction_of_any)(real x)
{
    T(direction) usual = T(direction_of)(x);
    bool is_rare = T(is_rare_angle)(x);
    if (!OF_UNLESS_VECTORISED(is_rare))
        return usual;
    T(direction) rare = T(direction_of_rare)(T(select)(is_rare, x, 0x1p50f));
    T(pair) r = {T(select)(is_rare, rare.r.hi, usual.r.hi), T(select)(is_rare, rare.r.lo, usual.r.lo)};
    return (T(direction)){r, usual.quadrant ^ ((usual.quadrant ^ rare.quadrant) & -(word)is_rare)};
}

/* sin(x + quarter_turns pi/2). Only the last steps depend on the turns, so sin and cos of one x
 * share the rest. */
OF_INLINE real T(sin_turned)(T(direction) d, word quarter_turns)
{
    real r = d.r.hi, z = T(padded_square)(r);
    T(pair) head = T(fma_pair)(-T(padded_half)(r), r, 1);
    real sine = r + T(fma)(r, z * T(sin_poly)(z), d.r.lo * head.hi);
    real cosine = head.hi + T(fma)(z, z * T(cos_poly)(z), T(fma)(-r, d.r.lo, head.lo));
    word quadrant = d.quadrant + quarter_turns;
    real y = T(select)((signed_word)(quadrant << (T(width) - 1)) < 0, cosine, sine);
    return T(from_bits)(T(to_bits)(y) ^ (quadrant & 2) << (T(width) - 2));
}

/* tan(r), or in an odd quadrant -1 / tan(r), from the value before its rounding. */
OF_INLINE real T(slope)(T(direction) d)
{
    real r = d.r.hi, z = T(padded_square)(r);
    real tail = T(fma)(r * z, T(tan_poly)(z), d.r.lo * T(fma)(z, 1.5f, 1));
    T(pair) y = T(sum_pair)(r, tail);
    real inverse = -1 / y.hi, rest = T(fma)(inverse, y.lo, T(fma)(inverse, y.hi, 1));
    bool odd = (signed_word)(d.quadrant << (T(width) - 1)) < 0;
    return T(select)(odd, T(fma)(inverse, rest, inverse), y.hi);
}

OF_INLINE real T(sin)(real x) { return T(select)(x == 0, x, T(sin_turned)(T(direction_of)(x), 0)); }
OF_INLINE real T(cos)(real x) { return T(sin_turned)(T(direction_of)(x), 1); }
OF_INLINE real T(tan)(real x) { return T(select)(x == 0, x, T(slope)(T(direction_of)(x))); }

/* Right for every x. */
OF_INLINE real T(sin_slow)(real x)
{
    return T(select)(x == 0, x, T(sin_turned)(T(direction_of_any)(x), 0));
}

OF_INLINE real T(cos_slow)(real x) { return T(sin_turned)(T(direction_of_any)(x), 1); }
OF_INLINE real T(tan_slow)(real x) { return T(select)(x == 0, x, T(slope)(T(direction_of_any)(x))); }
