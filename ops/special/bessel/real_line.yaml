# K of any order, and its derivatives: the integral of exp(-x cosh(t)) cosh(v t) over t > 0 (DLMF
# 10.32.9), by the trapezoidal rule. Every term has one sign, and each sum runs from the peak outward.
helpers:
  # For the value alone, at t = c + d and c - d together. Recurrences give cosh(d) - 1, sinh(d) - d
  # and the echoes exp(-2 v t) of the negative half of the axis.
  bessel_k_plain(v, c, step, p, q, slope): |
    even_step, odd_step = bessel_rests(step, step * step)
    right, rate = exp(-2 * v * c), minimum(2 * v * step, 100)
    left, fading, growth = right, exp(-rate), exp(rate)
    total, d, even, odd, highest = (1 + right) * (0.5 if c == 0 else 1), 0, 0, 0, 0
    while highest > bessel_cutoff(0, 0) + 2.5:  # The next term is that much smaller.
        even, odd = (even + prim.fma(d + odd, step + odd_step, prim.fma(even, even_step, even_step)),
                     odd + prim.fma(d + odd, even_step, prim.fma(even, step + odd_step, odd_step)))
        d, right, left = d + step, right * fading, left * growth
        skew = prim.fma(q, odd, slope * d)
        after, before = prim.fma(-p, even, -skew), prim.fma(-p, even, skew)
        share = 1 + left if d < c else 1 if d == c else 0
        total += prim.fma(bessel_term(after), 1 + right, share * bessel_term(minimum(before, 1)))
        highest = before if d < c and before > after else after
    total

  # For I, where hypot(v, x) > 25: the same integrand across the axis, at t = c + i theta (DLMF 10.32.12).
  bessel_i_plain(step, p, q, slope): |
    total, theta, power = 0.5, 0, 0
    while power > bessel_cutoff(0, 0) + 3:
        theta += step
        even, odd = bessel_rests(theta, -theta * theta)
        power = p * even
        total = prim.fma(bessel_term(power), bessel_cos_sin(prim.fma(q, odd, slope * theta))[0], total)
    total

  # With weights, on t = s + stretch * tanh(s / 2), which hurries across the level part of a tiny x.
  bessel_k_weighted(v, m, n, middle, stretch, step, centre, far, unit): |
    total, index, direction, is_odd = 0, 0, 1.0, bessel_is_odd(m)
    for _ in range(1000):
        s = prim.fma(index, step, middle)
        growth = expm1(minimum(s, 100))
        inverse = 1 / (growth + 2)
        t, d = prim.fma(stretch * growth, inverse, s), prim.fma(-2 * stretch, inverse, index * step)
        weight, power, _, _, _ = bessel_along_axis(-d, centre, far, False)
        echo = expm1(-2 * v * t)
        term = bessel_term(power) * prim.fma(2 * stretch * inverse, 1 - inverse, 1) * (-echo if is_odd else 2 + echo)
        for _ in range(n):
            term *= unit * weight
        for _ in range(m):
            term *= t
        total += 0.5 * term if s == 0 else term
        index += direction
        if not (power > bessel_cutoff(m, n) and (direction > 0 or s > 0)):
            if direction < 0 or middle == 0:
                break
            index, direction = -1, -1.0
    total

  # The step, the centre c, x (cosh(c) - 1), x cosh(c), x sinh(c), the latter less v, and the exponent
  # of the scaled K. A step of few bits has exact multiples, so the nodes include both 0 and c.
  bessel_grid(v, x, fineness): |
    lifted = maximum(v, 1 - 0.25 * x)
    step = 0.5 / (sqrt(0.53 * bessel_hypot(lifted, x) + 4.7) * fineness)
    step = prim.floor(step * prim.power_of_two(8 - prim.exponent(step))) * prim.power_of_two(prim.exponent(step) - 8)
    c = step * prim.rint(bessel_distance(bessel_sinh_top(lifted, x), x) / step)
    excess, across = bessel_real_point(c, x)
    exponent = c * prim.doubled(v) - excess
    slope = prim.rounded(across - v)
    slope = slope if abs(slope) * step < 2 else 0  # Rounding moves it further only for a result far out of range.
    step, c, prim.rounded(excess), prim.rounded(excess + x), prim.rounded(across), slope, exponent

  bessel_k_derivative(v, x, m, n, is_scaled): |
    v, x = bessel_tamed(v, x)
    is_level = v < 8 and x < 0.002
    step, c, excess, p, q, slope, exponent = bessel_grid(v, x, sqrt((1.5 if is_level else 1) + 0.1 * m + 0.15 * n))
    middle = step * prim.rint((1.5 + prim.exponent(c)) / step) if is_level else c
    level, log_big = -excess if is_scaled else -p, log(0.5 * p + 0.5 * q)
    unit, octaves = bessel_weight_unit(1 - level, x)
    far = -1, log_big, log_big - 2 * c, -1, 1, 0, -x if is_scaled else 0
    total = bessel_k_weighted(v, m, n, middle, c - middle, step, (-p, 0, q, slope, level), far, unit)
    bessel_raised(0.5 * step * total, exponent - (0 if is_scaled else x), n * octaves)
