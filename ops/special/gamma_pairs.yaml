# Logarithms and exponentials in pairs (value, error). The gamma family's functions are exponentials
# of sums whose terms are far larger than 1, so those need digits to spare.
helpers:
  gamma_double(x): astype(x, "float64")
  gamma_negated(p): -p[0], -p[1]
  gamma_less(p, q): pair_sum(p, gamma_negated(q))
  gamma_plus(p, a): |
    total, error = two_sum(p[0], a)
    total, error + p[1]
  gamma_times(p, a): |
    product, error = two_product(p[0], a)
    product, prim.fma(p[1], a, error)
  gamma_over(p, q): |
    quotient = p[0] / q[0]
    quotient, prim.fma(-quotient, q[1], prim.fma(-quotient, q[0], p[0]) + p[1]) / q[0]
  gamma_rounded(p): p[0] + p[1] if abs(p[0]) < inf else p[0]
  # (-1)^n for a whole n.
  gamma_parity(n): 1.0 if 2 * prim.rint(0.5 * n) == n else -1.0

  # A positive pair as (1 + f) 2^k, for a pair f from -0.3 to 0.42.
  gamma_octaves(p): |
    lift, lifted = (64, 2.0 ** 64) if p[0] < 1 else (-4, 0.0625)
    power = prim.exponent(p[0] * lifted * 1.4142135623730951)
    factor = prim.power_of_two(-power)
    (p[0] * lifted * factor - 1, p[1] * lifted * factor), power - lift
  # log((1 + f) 2^k), to 12 bits more than a number holds.
  gamma_log_of_octaves(f, k): |
    mean, mean_error = ordered_sum(1, 0.5 * f[0])
    inverse = 1 / mean
    t = f[0] * inverse
    t_error = prim.fma(-t, prim.fma(0.5, f[1], mean_error), prim.fma(-t, mean, f[0]) + f[1]) * inverse
    z = two_product(t, t)
    cube, cube_error = gamma_times(z, t)
    twelfth = cube * (1 / 12)
    small = prim.fma(prim.fma(-12, twelfth, cube) + cube_error, 1 / 12, prim.fma(0.25 * z[0], t_error, t_error))
    head, head_error = ordered_sum(t, twelfth)
    octaves, octaves_error = gamma_times((ln_2, ln_2_error), k)
    total, error = ordered_sum(octaves, head)
    ordered_sum(total, prim.fma(cube * z[0], gamma_log_series(z[0]), small) + (head_error + (error + octaves_error)))
  # The logarithm of a positive finite pair.
  gamma_log(p): |
    f, k = gamma_octaves(p)
    gamma_log_of_octaves(f, k)
  # log(top / bottom) of pairs. Near 1 it takes its digits from gap = top - bottom.
  gamma_log_ratio(top, bottom, gap): |
    is_near = abs(gap[0]) < 0.29 * bottom[0]
    quotient = gamma_over(gap if is_near else top, bottom)
    f, k = gamma_octaves(quotient if quotient[0] > 0 else (tiny * eps, 0))
    gamma_log_of_octaves(quotient if is_near else f, 0 if is_near else k)

  # exp(p) as (head + tail) 2^power. Beyond the limit no factor brings it back in range.
  gamma_exp_parts(p): |
    limit = 2200 if is_double else 280
    a, a_error = two_sum(p[0], p[1])
    a, a_error = (a, a_error) if abs(a) < limit else (clamped((a if a == a else p[0]) * limit, limit), 0)
    power = prim.rint(a * log2_e)
    r = prim.fma(-power, ln_2, a)
    head, head_error = ordered_sum(1, r)
    tail = prim.fma(r * r, prim.fma(r, exp_series(r), 0.5), head_error)
    head, prim.fma(prim.fma(-power, ln_2_error, a_error), head + tail, tail), power
  # exp(p) times a factor, in range wherever the product is.
  gamma_exp(p, factor): |
    head, tail, power = gamma_exp_parts(p)
    prim.scale(prim.fma(head, factor, tail * factor), power)

  # sin(pi f) / pi and pi cot(pi f) as pairs, for f from -1/2 to 1/2.
  gamma_sine(f): |
    square = two_product(f, f)
    rest = gamma_times(gamma_times(square, gamma_sine_series(square[0])), f)
    total, error = ordered_sum(f, rest[0])
    total, error + rest[1]
  gamma_cotangent(f): |
    z = f * f
    zeros = pair_product(ordered_sum(1, -2 * f), ordered_sum(1, 2 * f))
    gamma_over(pair_product(zeros, ordered_sum(1, z * gamma_cotangent_series(z))), (f, 0))

  # The angle of the point (x, y) of pairs, from -pi to pi. It is reduced by atan(1/2) or atan(1).
  gamma_angle(x, y): |
    a, b = gamma_negated(x) if x[0] < 0 else x, gamma_negated(y) if y[0] < 0 else y
    is_steep = b[0] > a[0]
    t = gamma_over(a if is_steep else b, b if is_steep else a)
    knot = 1.0 if t[0] > 0.72 else 0.5 if t[0] > 0.24 else 0.0
    u = gamma_over(gamma_plus(t, -knot), gamma_plus((knot * t[0], knot * t[1]), 1))
    z = u[0] * u[0]
    start = times_pi(0.25) if knot == 1 else gamma_atan_half if knot == 0.5 else (0, 0)
    angle = pair_sum(start, (u[0], prim.fma(u[0] * z, gamma_atan_series(z), prim.fma(-z, u[1], u[1]))))
    turned = 0.5 if is_steep else 1.0 if x[0] < 0 else 0.0
    angle = pair_sum(times_pi(turned), gamma_negated(angle) if is_steep != (x[0] < 0) else angle)
    angle = ordered_sum(angle[0], angle[1])
    gamma_negated(angle) if y[0] < 0 else angle
