/* Twice the precision, as an unevaluated sum: the dtypes f32x2 and f64x2. Finite values only.
 * An operation's error is a few eps^2 of its operands' size. */

#define D(name) BY_TYPE(of_##name##_f32x2, of_##name##_f64x2)

typedef T(pair) BY_TYPE(of_f32x2, of_f64x2);

OF_INLINE T(pair) BY_TYPE(of_f32_to_f32x2, of_f64_to_f64x2)(real x) { return (T(pair)){x, 0}; }
OF_INLINE real BY_TYPE(of_f32x2_to_f32, of_f64x2_to_f64)(T(pair) x) { return x.hi + x.lo; }

OF_INLINE T(pair) D(select)(bool condition, T(pair) a, T(pair) b)
{
    return (T(pair)){T(select)(condition, a.hi, b.hi), T(select)(condition, a.lo, b.lo)};
}

OF_INLINE T(pair) D(negate)(T(pair) a) { return (T(pair)){-a.hi, -a.lo}; }

OF_INLINE T(pair) D(add)(T(pair) a, T(pair) b)
{
    real sum = a.hi + b.hi, b_part = sum - a.hi;
    return T(sum_pair)(sum, ((a.hi - (sum - b_part)) + (b.hi - b_part)) + (a.lo + b.lo));
}

OF_INLINE T(pair) D(subtract)(T(pair) a, T(pair) b) { return D(add)(a, D(negate)(b)); }

OF_INLINE T(pair) D(multiply)(T(pair) a, T(pair) b)
{
    T(pair) product = T(product_pair)(a.hi, b.hi);
    return (T(pair)){product.hi, T(fma)(a.hi, b.lo, T(fma)(a.lo, b.hi, product.lo))};
}

OF_INLINE T(pair) D(divide)(T(pair) a, T(pair) b)
{
    real quotient = a.hi / b.hi;
    real rest = T(fma)(-quotient, b.lo, T(fma)(-quotient, b.hi, a.hi) + a.lo);
    return (T(pair)){quotient, rest / b.hi};
}

OF_INLINE T(pair) D(scale)(T(pair) a, T(pair) k)
{
    return (T(pair)){T(scale)(a.hi, k.hi), T(scale)(a.lo, k.hi)};
}

/* 1/first! + z/(first + step)! + ... up to 1/last!. Terms past `exact` are below eps. */
OF_INLINE T(pair) D(taylor)(T(pair) z, int first, int step, int exact, int last)
{
    T(pair) sum = {T(inverse_factorial_hi)[last], 0};
#pragma GCC unroll 32
    for (int n = last - step; n > exact; n -= step)
        sum.hi = T(fma)(sum.hi, z.hi, T(inverse_factorial_hi)[n]);
#pragma GCC unroll 32
    for (int n = exact; n >= first; n -= step) {
        T(pair) next = T(fma_pair)(sum.hi, z.hi, T(inverse_factorial_hi)[n]);
        next.lo = T(fma)(sum.hi, z.lo, next.lo + T(inverse_factorial_lo)[n]);
        sum = (T(pair)){next.hi, T(fma)(sum.lo, z.hi, next.lo)};
    }
    return sum;
}

/* exp(x) = 2^k (1 + excess). */
typedef struct {
    T(pair) k, excess;
} D(growth);

OF_INLINE D(growth) D(growth_of)(T(pair) x)
{
    x = D(select)(T(abs)(x.hi) > 0x1p20f, (T(pair)){T(copysign)(0x1p20f, x.hi), 0}, x);
    T(octaves) reduced = T(reduce_octaves)(x.hi);
    T(pair) r = D(add)((T(pair)){reduced.r.hi, x.lo}, T(product_pair)(-reduced.k, T(ln2_lo)));
    T(pair) ratio = D(taylor)(r, 1, 1, BY_TYPE(7, 13), BY_TYPE(12, 22));
    return (D(growth)){{reduced.k, 0}, D(multiply)(r, ratio)};
}

OF_INLINE T(pair) D(scaled_exp)(T(pair) x, T(pair) k)
{
    D(growth) growth = D(growth_of)(x);
    return D(scale)(D(add)((T(pair)){1, 0}, growth.excess), (T(pair)){growth.k.hi + k.hi, 0});
}

OF_INLINE T(pair) D(exp)(T(pair) x) { return D(scaled_exp)(x, (T(pair)){0, 0}); }

OF_INLINE T(pair) D(expm1)(T(pair) x)
{
    D(growth) growth = D(growth_of)(x);
    /* 2^k may overflow where the result doesn't. By then the 1 is lost anyway. */
    real last = T(select)(growth.k.hi > 120, 2, 1);
    T(pair) one = {1, 0}, k = {growth.k.hi - (last - 1), 0};
    T(pair) y = D(add)(D(subtract)(D(scale)(one, k), one), D(scale)(growth.excess, k));
    return (T(pair)){last * y.hi, last * y.lo};
}

/* sin(x + quarter_turns pi/2), or NaN for an angle too large to reduce. */
OF_INLINE T(pair) D(sin_turned)(T(pair) x, word quarter_turns)
{
    real shifted = T(fma)(x.hi, T(two_over_pi), T(shifter));
    real lo = T(select)(T(is_rare_angle)(x.hi), T(nan), x.lo);
    T(pair) r = D(add)(T(reduce_angle)(x.hi, shifted - T(shifter)), (T(pair)){lo, 0});
    T(pair) z = D(multiply)(D(negate)(r), r);
    T(pair) sine = D(multiply)(r, D(taylor)(z, 1, 2, BY_TYPE(9, 15), BY_TYPE(15, 27)));
    T(pair) cosine = D(taylor)(z, 0, 2, BY_TYPE(8, 16), BY_TYPE(16, 26));
    word quadrant = T(to_bits)(shifted) + quarter_turns, sign = (quadrant & 2) << (T(width) - 2);
    T(pair) y = D(select)((quadrant & 1) == 0, sine, cosine);
    return (T(pair)){T(from_bits)(T(to_bits)(y.hi) ^ sign), T(from_bits)(T(to_bits)(y.lo) ^ sign)};
}

OF_INLINE T(pair) D(sin)(T(pair) x) { return D(sin_turned)(x, 0); }
OF_INLINE T(pair) D(cos)(T(pair) x) { return D(sin_turned)(x, 1); }

#undef D
