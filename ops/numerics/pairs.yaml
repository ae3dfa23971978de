# Sums, products and elementary functions together with their rounding errors.
helpers:
  # A sum or a product, and its exact rounding error.
  two_sum(a, b): |
    total = a + b
    b_part = total - a
    total, (a - (total - b_part)) + (b - b_part)
  ordered_sum(larger, smaller): larger + smaller, (larger - (larger + smaller)) + smaller
  two_product(a, b): |
    product = a * b
    product, prim.fma(a, b, -product)

  # coefficients[0] + coefficients[1] * x + ..., by Horner's rule.
  polynomial(x, coefficients): |
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    total
  # The same with one rounding for each step, and no derivative.
  horner(x, coefficients): |
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = prim.fma(total, x, coefficient)
    total

  # a*b + c*d to two ulp, however much cancels (Kahan). The error of an infinity is NaN.
  sum_of_products(a, b, c, d): |
    cd, cd_error = two_product(c, d)
    prim.fma(a, b, cd) + (cd_error if cd_error == cd_error else 0)
  finite_sum_of_products(a, b, c, d): prim.fma(a, b, c * d) + two_product(c, d)[1]

  # Arithmetic on pairs (value, error), which hold twice the precision. Finite values only.
  pair_sum(p, q): |
    total, error = two_sum(p[0], q[0])
    total, error + (p[1] + q[1])
  pair_product(p, q): |
    product, error = two_product(p[0], q[0])
    product, prim.fma(p[0], q[1], prim.fma(p[1], q[0], error))
  rounded_product(p, factor): prim.fma(p[0], factor, p[1] * factor)
  rounded_quotient(p, q): |
    inverse = 1 / q[0]
    quotient = p[0] * inverse
    rest = prim.fma(-quotient, q[1], prim.fma(-quotient, q[0], p[0]) + p[1])
    prim.fma(rest, inverse, quotient)
  times_pi(a): |
    product, error = two_product(a, pi)
    product, prim.fma(a, 1.2246467991473532e-16 if is_double else -8.742278e-08, error)

  # sin(pi a) and cos(pi a) as pairs. Whole turns go exactly, before pi is rounded.
  half_turns(a): |
    whole = prim.rint(a)
    parity = 1.0 if 2 * prim.rint(0.5 * whole) == whole else -1.0
    angle, error = times_pi(a - whole)
    sine, cosine = parity * prim.sin(angle), parity * prim.cos(angle)
    (sine, error * cosine), (cosine, -error * sine)

  # sinh(a) and cosh(a), each as two terms, from t = expm1(a) >= 0. Neither sum cancels.
  hyperbolic_terms(t): |
    half_ratio = 0.5 * (t / (t + 1))
    small = (t, -t * half_ratio), (1, t * half_ratio)
    small if t < 1 else ((0.5 * t, half_ratio), (0.5 * t, 1 - half_ratio))

  # sinh and cosh of a pair, as pairs over 2**power: a small factor may bring either back in range.
  # ln(2) is split so that its first part's multiples are exact. Past 3000, no factor is that small.
  scaled_hyperbolic(p): |
    side = prim.copysign(1, p[0])
    size, size_error = (3000, 0) if abs(p[0]) > 3000 else (abs(p[0]), side * p[1])
    power = prim.floor((size - 30) * log2_e) if size > 40 else 0
    rest = size_error - power * 1.4286068203094173e-06
    reduced, error = two_sum(prim.fma(-power, 0.693145751953125, size), rest)
    odd, even = hyperbolic_terms(expm1(reduced))
    s, s_error = two_sum(odd[0], odd[1])
    c, c_error = two_sum(even[0], even[1])
    (side * s, side * prim.fma(error, c, s_error)), (c, prim.fma(error, s, c_error)), power

  # log(1 + exp(p)) as a pair, to a sixth of an ulp, for a pair p <= 0.
  log1p_exp(p): |
    a, a_error = (-800, 0) if p[0] < -800 else p
    power = prim.rint(a * log2_e)
    r = prim.fma(-power, ln_2, a)
    head = prim.fma(0.5 * r, r, r)
    tail = prim.fma(r * r * r, exp_series(r), prim.fma(0.5 * r, r, r - head))
    rough, rough_error = ordered_sum(1, head)
    tail = prim.fma(prim.fma(-power, ln_2_error, a_error), rough + tail, rough_error + tail)
    growth, growth_error = ordered_sum(rough, tail)
    factor = prim.power_of_two(power + 64) * 2.0 ** -64
    share, error = growth * factor, growth_error * factor
    bottom, bottom_error = ordered_sum(1, 0.5 * share)
    inverse = 1 / bottom
    t = share * inverse
    rest = prim.fma(-t, prim.fma(0.5, error, bottom_error), prim.fma(-t, bottom, share) + error)
    z = t * t
    t, prim.fma(t * z, log_series(z), rest * inverse * prim.fma(0.28, z, 1))
