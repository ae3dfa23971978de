/* hypot within 1 ulp, with no overflow or underflow on the way. */

OF_INLINE real T(hypot)(real x, real y)
{
    real a = T(abs)(x), b = T(abs)(y);
    real large = T(select)(a < b, b, a), small = T(select)(a < b, a, b);

    const real up = BY_TYPE(0x1p90f, 0x1p600), down = BY_TYPE(0x1p-70f, 0x1p-600);
    bool too_large = large > BY_TYPE(0x1p50f, 0x1p500);
    bool too_small = large < BY_TYPE(0x1p-30f, 0x1p-400);
    real factor = T(select)(too_large, down, T(select)(too_small, up, 1));
    real undo = T(select)(too_large, 1 / down, T(select)(too_small, 1 / up, 1));
    large *= factor;
    small *= factor;

    /* Rounded once, the sum of squares costs the root at most 0.36 ulp. */
    T(pair) square = T(product_pair)(large, large);
    T(pair) sum = T(fma_pair)(small, small, square.hi);
    real root = T(sqrt)(sum.hi + (sum.lo + square.lo)) * undo;
    return T(select)((a == T(inf)) | (b == T(inf)), T(inf), root);
}
