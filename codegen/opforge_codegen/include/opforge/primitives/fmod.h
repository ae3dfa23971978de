/* The exact remainder of a truncated division, with the sign of x. */

/* Whether the quotient is too large for of_fmod, which then returns a meaningless value. */
OF_INLINE bool T(is_rare_quotient)(real x, real y)
{
    return (T(abs)(x) > T(abs)(y) * BY_TYPE(0x1p23f, 0x1p52)) & (y != 0);
}

/* The rounded quotient is at most one too large. Either way the remainder is representable. */
OF_INLINE real T(fmod)(real x, real y)
{
    real a = T(abs)(x), b = T(abs)(y);
    real rest = T(fma)(-T(trunc)(a / b), b, a);
    rest += T(select)(rest < 0, b, 0);
    return T(select)(a < b, x, T(select)(a == T(inf), T(nan), T(copysign)(rest, x)));
}

/* Right for every x and y, but not vectorisable. */
OF_INLINE real T(fmod_slow)(real x, real y)
{
    return T(is_rare_quotient)(x, y) ? BUILTIN(fmod)(x, y) : T(fmod)(x, y);
}
