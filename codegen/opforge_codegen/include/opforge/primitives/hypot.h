/* hypot within 1 ulp, with no overflow or underflow on the way. */

OF_INLINE real T(hypot)(real x, real y)
{
    real a = T(abs)(x), b = T(abs)(y);
    real large = T(select)(a < b, b, a), small = T(select)(a < b, a, b);

    /* Clearing the exponent's top two bits leaves a quarter of its range, which can be squared. */
    word quarter = T(to_bits)(large) & (word)3 << (T(width) - 3);
    real factor = T(from_bits)(((word)(2 * T(bias) - 2) << T(fraction_bits)) - quarter);
    real undo = T(from_bits)(((word)2 << T(fraction_bits)) + quarter);
    large *= factor;
    small *= factor;

    /* Rounded once, the sum of squares costs the root at most 0.36 ulp. */
    T(pair) square = T(product_pair)(large, large);
    T(pair) sum = T(fma_pair)(small, small, square.hi);
    real root = T(sqrt)(sum.hi + (sum.lo + square.lo)) * undo;
    return T(select)((a == T(inf)) | (b == T(inf)), T(inf), root);
}
