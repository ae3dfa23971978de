# The incomplete gamma and beta functions, as a weight times a series, a continued fraction, an expansion
# or an integral.
# Each finds the tail on the side away from the mean, so that the other follows from it without loss.
helpers:
  # Below this x, or (a + b) x, the continued fractions of the upper tails are too slow.
  incomplete_cut: 0.75
  # From these shapes on, series and continued fractions are too long near the mean.
  gammainc_large: 30
  betainc_large: 400
  # Below this exponent of the weight, the tail underflows.
  incomplete_is_negligible(exponent): gamma_rounded(exponent) < -900

  # 1 / gamma(1 + a) = factor exp(-correction), times (e / a)^a if a > 2.5.
  incomplete_shape(a): |
    whole = prim.rint(a)
    inverse = prim.fma(a - whole, gamma_reciprocal_series(a - whole), 1)
    top = 0.3989422804014327 if a > 2.5 else inverse
    top / (prim.sqrt(a) if a > 2.5 else 1 if whole == 0 else a if whole == 1 else a * (a - 1)), gamma_correction(a) if a > 2.5 else 0

  # x^a exp(-x) / gamma(1 + a), as the exponential of a pair and a factor.
  gammainc_weight(a, x): |
    base = a if a > 2.5 else 1
    gap = two_sum(x, -base)
    factor, correction = incomplete_shape(a)
    power = gamma_times(gamma_log_ratio((x, 0), (base, 0), gap), a)
    gamma_plus(gamma_less(power, gap if a > 2.5 else (x, 0)), -correction), factor

  # x^a (1 - x)^b gamma(1 + a + b) / (gamma(1 + a) gamma(1 + b)) likewise, for x <= 1/2.
  betainc_weight(a, b, x): |
    total = two_sum(a, b)
    scale = total if total[0] > 2.5 else (1, 0)
    base_a, base_b = a if a > 2.5 else 1, b if b > 2.5 else 1
    share = gamma_times(scale, x)
    gap_a, gap_b = gamma_plus(share, -base_a), gamma_less((a, 0) if b > 2.5 else gamma_plus(scale, -1), share)
    lift, lifted = (128, 2.0 ** 128) if share[0] < 1e-200 else (0, 1)
    log_a = gamma_log_ratio(gamma_times(scale, x * lifted), (base_a, 0), two_sum(gap_a[0], gap_a[1]))
    log_a = gamma_less(log_a, (lift * ln_2, lift * ln_2_error))
    log_b = gamma_log_ratio(pair_product(scale, ordered_sum(1, -x)), (base_b, 0), two_sum(gap_b[0], gap_b[1]))
    larger, smaller, both = incomplete_shape(maximum(a, b)), incomplete_shape(minimum(a, b)), incomplete_shape(total[0])
    shift = two_sum(0 if a > 2.5 else a, 0 if b > 2.5 else b) if total[0] > 2.5 else (0, 0)
    exponent = gamma_less(pair_sum(gamma_times(log_a, a), gamma_times(log_b, b)), shift)
    gamma_plus(exponent, (both[1] - larger[1]) - smaller[1]), smaller[0] * (larger[0] / both[0])
  # a - (a + b) x: how far x is below the mean.
  betainc_lead(a, b, x): -gamma_rounded(gamma_plus(gamma_times(two_sum(a, b), x), -a))
  # The same problem with x <= 1/2 (DLMF 8.17.4), and with a sum that doesn't overflow.
  betainc_reduced(a, b, x): |
    factor = 0.5 if a + b == inf else 1
    p, q = (factor * b, factor * a) if x > 0.5 else (factor * a, factor * b)
    # two_sum may overflow on the very largest number.
    (1 - eps) * huge if p == huge else p, (1 - eps) * huge if q == huge else q, 1 - x if x > 0.5 else x

  # A step of v in log(t), or in logit(t), multiplies the density by exp(-rate |v| - size * bend(v)), where
  # the bend is convex. A `curve` is (side, rate, size, x, is_beta); for the gamma function its x is 0.
  incomplete_exp_rest(z): |
    k = prim.rint(z * log2_e)
    r = prim.fma(-k, ln_2_error, prim.fma(-k, ln_2, z))
    power = prim.power_of_two(k)
    prim.fma(power * (r * r), prim.fma(r, exp_series(r), 0.5), prim.fma(power, r, (power - 1) - z))
  incomplete_bend(v, x, is_beta): |
    if is_beta:
        return prim.log1p(prim.fma(1 - x, incomplete_exp_rest(-x * v), x * incomplete_exp_rest((1 - x) * v)))
    incomplete_exp_rest(v)
  # The |v| at which the density has fallen by exp(-depth), by Newton's method on logarithmic scales.
  incomplete_reach(curve, depth): |
    side, rate, size, x, is_beta = curve
    curvature = size * x * (1 - x) if is_beta else size
    reach = depth / (0.5 * rate + 0.5 * prim.sqrt(0.5 * depth) * prim.sqrt(curvature)) * 0.5
    for _ in range(3):
        fall = rate * reach + size * incomplete_bend(side * reach, x, is_beta)
        growth = prim.expm1(side * reach)
        steepness = reach * rate + reach * curvature * abs(growth) / (1 + x * growth)
        reach *= prim.exp(prim.log(depth / fall) * fall / steepness)
    reach
  incomplete_pick(index, items): |
    chosen, place = items[0], 0
    for item in items:
        chosen, place = item if index == place else chosen, place + 1
    chosen
  # The i-th of 32 nodes from the far end: its v, its bend, and its term of the integral over the reach.
  # Where the reach is long, the density changes most near 0, so a Moebius map draws the nodes there.
  incomplete_node(i, curve, reach): |
    side, rate, size, x, is_beta = curve
    index = i if i < 16 else 31 - i
    node = incomplete_pick(index, incomplete_nodes)
    place, rest = (1 - node, node) if i < 16 else (node, 1 - node)
    squeeze = 1 / prim.fma(0.125 * reach, rest, 1)
    v = reach * place * squeeze
    bend = incomplete_bend(side * v, x, is_beta)
    weight = incomplete_pick(index, incomplete_weights) * (squeeze * prim.fma(0.125 * reach, squeeze, squeeze))
    side * v, bend, weight * prim.exp(-prim.fma(rate, v, size * bend))
  incomplete_integral(curve): |
    reach, total = incomplete_reach(curve, 38), 0.0
    for i in range(32):
        total += incomplete_node(i, curve, reach)[2]
    total * reach

  # Continued fractions and series are summed from their far end, as a numerator and a denominator.
  # This power of two keeps those in range.
  incomplete_unit(size): prim.power_of_two(-minimum(prim.exponent(size), 1022))
  incomplete_count(steps): astype(steps, "int64")

  # gammainc(a, x) over its weight, for x < max(a, 1), or 0.31 a if a is large (DLMF 8.7.1).
  gammainc_series(a, x): |
    count, unit = prim.floor(13 + 9 * prim.sqrt(x)) if a < gammainc_large else 34, incomplete_unit(a + 1)
    top, bottom, k = 1.0, 1.0, count
    for _ in range(incomplete_count(count)):
        bottom *= (a + k) * unit
        top, k = prim.fma(x * unit, top, bottom), k - 1
    top / bottom
  # gammaincc(a, x) over its weight, for x >= a, or 2.3 a if a is large: Legendre's fraction, the even
  # part of DLMF 8.9.2.
  gammainc_fraction(a, x): |
    count = prim.floor(10 + 100 / x + 3.3 * prim.sqrt(a)) if a < gammainc_large else 16
    unit = incomplete_unit(x - a + count)
    top, bottom, k = 1.0, 0.0, count
    for _ in range(incomplete_count(count)):
        partial = prim.fma(k, 2 * unit, (x - a - 1) * unit)
        top, bottom, k = prim.fma(partial, top, (k * unit * unit) * (a - k) * bottom), top, k - 1
    a * (bottom / top * unit)
  # The tail on one side over the weight, for a large a and |eta| < 1, from depth = a eta^2 / 2. This is
  # DLMF 8.12.3, summed in powers of eta as by Gil, Segura and Temme (2012).
  gammainc_uniform(a, depth, side): |
    eta, inverse = side * prim.sqrt(2 * (depth / a)), 1 / a
    total, term, above, m = 0.0, 0.0, 0.0, 30
    for coefficient in gammainc_temme[::-1]:
        term, above, m = prim.fma((m + 1) * inverse, above, coefficient), term, m - 1
        total = prim.fma(total, eta, term)
    root = 2 * prim.sqrt(0.125 * pi * a)
    prim.fma(prim.fma(above * inverse, root, root), erfcx(prim.sqrt(depth)), side * total)
  # gammaincc(a, x) for a small a and x, from the part of DLMF 8.7.3 that isn't 1.
  gammainc_complement(a, x): |
    f = a - prim.rint(a)
    fit = gamma_reciprocal_series(f)
    excess, growth = f * (fit if a <= 0.5 else (fit - 1) / a), prim.expm1(a * prim.log(x))
    total = 0.0
    for n in range(18, 0, -1):
        total = (1 / (a + n) + total) * (-x / n)
    both = growth + prim.fma(growth, excess, excess)
    -prim.fma(prim.fma(both, total, total), a, both)

  gammainc_tail(a, x, is_upper): |
    if not (a >= 0 and x >= 0) or a == x == 0 or a == x == inf:
        return nan
    if a == 0 or x == inf or x == 0 or a == inf:
        return 1.0 if (a == 0 or x == inf) != is_upper else 0.0
    if is_upper and x < incomplete_cut and a < 1:
        return gammainc_complement(a, x)
    is_below = x < a or x < incomplete_cut
    exponent, factor = gammainc_weight(a, x)
    if incomplete_is_negligible(exponent):
        ratio = 0.0
    elif a >= gammainc_large and 0.31 * a < x < 2.3 * a:
        depth = abs(gamma_rounded(gamma_plus(exponent, gamma_correction(a))))
        ratio = gammainc_uniform(a, depth, -1.0 if is_below else 1.0)
    elif is_below:
        ratio = gammainc_series(a, x)
    else:
        ratio = gammainc_fraction(a, x)
    tail = minimum(gamma_exp(exponent, factor * ratio), 1)
    1 - tail if is_below == is_upper else tail

  # betainc(a, b, x) over x^a y^b / (a beta(a, b)), for lead > -1: the even part of DLMF 8.17.22, in
  # the form of DiDonato and Morris, in which an x near 1 loses nothing.
  betainc_fraction(a, b, x, y, lead, count): |
    unit = incomplete_unit(abs(lead) + count)
    top, bottom, n = 1.0, 0.0, count
    later = 1 / (a + (2 * n + 1))
    for _ in range(incomplete_count(count)):
        earlier, ratio = 1 / (a + (2 * n - 1)), (a + n) * later
        partial = prim.fma(ratio, prim.fma(n, 1 + y, lead + 1), prim.fma(n * earlier, (b - n) * x, n)) * unit
        numerator = ratio * ((a + b + n) * x * later * unit) * ((b - (n + 1)) * x * unit) * (n + 1)
        top, bottom, later, n = prim.fma(partial, top, numerator * bottom), top, earlier, n - 1
    (a + 1) / prim.fma((a + b) * x * later * ((b - 1) * x * unit), bottom / top, lead + 1)
  # 1 - betainc(a, b, x) for a small a and (a + b) x, from the part of DLMF 8.17.7 that isn't 1. That has
  # gammaln(a + b) - gammaln(b), which must keep its digits for a tiny a, so it is found eight steps on.
  betainc_complement(a, b, x): |
    high, low = 0.0, 0.0
    for k in range(8):
        step = gamma_over((a, 0), two_sum(b, gamma_double(k)))
        high, low = pair_sum(pair_sum((high, low), step), pair_product((high, low), step))
    near = a if a <= 0.5 else 0
    steps = gamma_log_ratio(gamma_plus((high, low), 1), ordered_sum(1, near), gamma_plus((high, low), -near))
    base = two_sum(b, 8)
    logarithm = gamma_less(gamma_log(gamma_times(gamma_plus(base, a), x * 2.0 ** 64)), (64 * ln_2, 64 * ln_2_error))
    u, w = 1 / base[0], 1 / (base[0] + a)
    series, quotient = 0.0, 0.0
    for coefficient in loggamma_stirling[::-1]:
        series, quotient = series * u * u + coefficient, quotient * w * w + series
    rise = gamma_plus(beta_rise(base, a, logarithm), -a * u * w * (series + w * (u + w) * quotient))
    growth = prim.expm1(gamma_rounded(gamma_less(rise, pair_sum(steps, gammaln_near_two(a - prim.rint(a))))))
    total = 0.0
    for n in range(incomplete_count(20 + 70 * x), 0, -1):
        total = (1 / (a + n) + total) * ((n - b) * x / n)
    -prim.fma(prim.fma(growth, total, total), a, growth)

  # The value at the ends of the arguments' ranges, NaN beyond them, and -1 within.
  betainc_limit(a, b, x): |
    if not (a >= 0 and b >= 0 and 0 <= x <= 1) or a == b == 0 or a == b == inf:
        return nan
    abs(x) if x == 0 or x == 1 else 1.0 if a == 0 or b == inf else 0.0 if b == 0 or a == inf else -1.0
  betainc_value(given_a, given_b, given_x): |
    limit = betainc_limit(given_a, given_b, given_x)
    if limit != -1:
        return limit
    a, b, x = betainc_reduced(given_a, given_b, given_x)
    lead, size, smaller = betainc_lead(a, b, x), (a + b) * x, minimum(a, b)
    is_below = lead > 0 or size < incomplete_cut
    exponent, factor = betainc_weight(a, b, x)
    deviations = abs(lead) / prim.sqrt(size * (1 - x))
    if incomplete_is_negligible(exponent):
        ratio = 0.0
    elif smaller >= betainc_large and deviations < 3:
        ratio = a * (b / (a + b)) * incomplete_integral((-1 if is_below else 1, abs(lead), a + b, x, True))
    else:
        count = 12 + 4 * prim.sqrt(smaller) + (0 if is_below else 100 / size)
        count = prim.floor(count if smaller < betainc_large else 16 + 450 / deviations / deviations)
        p, q, z, rest = (a, b, x, 1 - x) if is_below else (b, a, 1 - x, x)
        ratio = q / (a + b) * betainc_fraction(p, q, z, rest, lead if is_below else -lead, count)
    tail = minimum(gamma_exp(exponent, factor * ratio), 1)
    if is_below != (given_x > 0.5):
        return tail
    betainc_complement(a, b, x) if size < incomplete_cut and tail > 0.6 else 1 - tail
