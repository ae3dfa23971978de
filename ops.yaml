# Every built-in op. docs/spec.md describes the format; `make generate` turns it into generated/.
format: 1
pack: opforge_ops

helpers:
  ln_2: 0.6931471805599453
  ln_2_error: 2.3190468138462996e-17 if eps < 1e-10 else -1.9046542e-09
  log2_e: 1.4426950408889634
  two_over_root_pi: 1.1283791670955126
  log10_e: 0.4342944819032518
  log10_2: 0.3010299956639812

  # A sum or a product, and its exact rounding error.
  two_sum(a, b): |
    total = a + b
    b_part = total - a
    total, (a - (total - b_part)) + (b - b_part)
  ordered_sum(larger, smaller): larger + smaller, (larger - (larger + smaller)) + smaller
  two_product(a, b): |
    product = a * b
    product, prim.fma(a, b, -product)

  # a*b + c*d to two ulp, however much cancels (Kahan). The error of an infinity is NaN.
  sum_of_products(a, b, c, d): |
    cd, cd_error = two_product(c, d)
    prim.fma(a, b, cd) + (cd_error if cd_error == cd_error else 0)
  finite_sum_of_products(a, b, c, d): prim.fma(a, b, c * d) + two_product(c, d)[1]

  larger_part(z): abs(z.real) if abs(z.real) > abs(z.imag) else abs(z.imag)
  scaled(z, power): complex(prim.scale(z.real, power), prim.scale(z.imag, power))
  # Both are scaled to near 1 first, so that no product overflows or underflows. An infinite
  # divisor keeps only its direction.
  scaled_quotient(x1, x2): |
    top_power = prim.exponent(larger_part(x1))
    bottom_power = prim.exponent(larger_part(x2))
    top = scaled(x1, -top_power)
    bottom = scaled(x2, -bottom_power)
    infinite = abs(x2.real) == inf or abs(x2.imag) == inf
    c = prim.copysign(abs(x2.real) == inf, x2.real) if infinite else bottom.real
    d = prim.copysign(abs(x2.imag) == inf, x2.imag) if infinite else bottom.imag
    norm = inf if infinite else sum_of_products(c, c, d, d)
    real_part = sum_of_products(top.real, c, top.imag, d)
    imag_part = sum_of_products(top.imag, c, -top.real, d)
    scaled(complex(real_part, imag_part) / norm, top_power - bottom_power)

  # a*a + b*b + c in twice the precision. Where the large terms cancel they do so exactly, and
  # the rounding errors that are left are the answer.
  norm_plus(a, b, c): |
    aa, aa_error = two_product(a, a)
    bb, bb_error = two_product(b, b)
    norm, norm_error = two_sum(aa, bb)
    shifted, shifted_error = two_sum(norm, c)
    upper, upper_error = two_sum(shifted, norm_error)
    lower, lower_error = two_sum(aa_error, bb_error)
    leading, leading_error = two_sum(upper, lower)
    two_sum(leading, leading_error + (upper_error + lower_error + shifted_error))

  # z = unit * 2^power, where the sum of the squares of unit's parts is in the normal range.
  safe_to_square(z): |
    top = prim.exponent(huge)
    limit, down, up = prim.floor(0.48 * top), prim.floor(0.52 * top), prim.floor(0.7 * top)
    large, small = larger_part(z) > prim.scale(1, limit), larger_part(z) < prim.scale(1, -limit)
    factor = prim.scale(1, -down) if large else prim.scale(1, up) if small else 1
    z * factor, down if large else -up if small else 0
  rough_norm(z): prim.fma(z.real, z.real, z.imag * z.imag)

  # Splits ln|w| into ln(square) / 2 + rest + power * ln(2), for logarithms of any base.
  # `excess` is |w|^2 - 1 from norm_plus: near the unit circle, |w| itself has lost the answer.
  split_log_modulus(w, excess): |
    t, t_error = excess
    near = -0.999 < t < 1000
    square, square_error = two_sum(1, t)
    on_circle = abs(t) < 64 * eps
    near_rest = t + (t_error - 0.5 * t * t) if on_circle else (square_error + t_error) / square
    unit, power = safe_to_square(w)
    far = inf if abs(w.real) == inf or abs(w.imag) == inf else rough_norm(unit)
    (1 if on_circle else square) if near else far, 0.5 * near_rest if near else 0, power
  split_log(z): split_log_modulus(z, norm_plus(z.real, z.imag, -1))
  phase(z): prim.atan2(z.imag, z.real)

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
    product, prim.fma(a, 1.2246467991473532e-16 if eps < 1e-10 else -8.742278e-08, error)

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
  clamped(a, limit): limit if a > limit else -limit if a < -limit else a
  # A step of 5/8 to 5/4 of the gap rounds to the next number, also just below a power of two.
  neighbour(x, toward, gap, smallest, largest): |
    is_inward = (toward < x and x > 0) or (toward > x and x < 0)
    size = prim.fma(-0.625 * gap if is_inward else 0.625 * gap, maximum(abs(x), smallest), abs(x))
    moved = prim.copysign(largest if abs(x) == inf else size, toward if x == 0 else x)
    toward if x == toward or toward != toward else moved
  swapped(z): complex(z.imag, z.real)

  # 1 + z with the sign of a zero imaginary part kept, also on whole tensors.
  one_plus(z): z - -1
  times_i(z): complex(-imag(z), real(z))

  # For asin(x) = u + iv: |cos(u)| cosh(v), the partner of x.real in atan2, and |v|. With r and s the
  # distances from -1 and 1, cosh(v) = (r + s) / 2, and the differences from it that are needed
  # are sums of positive terms (Hull, Fairgrieve and Tang).
  inverse_sine(x): |
    a, b = abs(x.real), abs(x.imag)
    r, s = hypot(a + 1, b), hypot(a - 1, b)
    half_cosh = 0.25 * (r + s)
    p, q = r + (a + 1), s + abs(a - 1)
    near, far = 1 / p + 1 / q, prim.fma(b, b / p, q)
    adjacent = sqrt((near if a > 1 else far) * (half_cosh + 0.5 * a)) * (b if a > 1 else 1)
    odd = sqrt((near if a < 1 else far) * (half_cosh + 0.5)) * (b if a < 1 else 1)
    large = a > 1 / eps or b > 1 / eps
    b if large else adjacent, asinh(hypot(0.5 * a, 0.5 * b) if large else odd) + (ln_2 if large else 0)

  horner(x, a, b, c, rest): prim.fma(prim.fma(prim.fma(rest, x, c), x, b), x, a)
  # Fitted by tools/fit_coefficients.py, down to the next empty line.
  # erf(a) = a + a P(a^2), within 2^-29.6 and 2^-56.2.
  erf_series(x): |
    single = horner(x, -0.0268551242, 0.0051907259, -0.000803065428, 7.91990169e-05)
    single = horner(x, 0.128379166, -0.376126289, 0.112836182, single)
    double = horner(x, -1.6372371891698225e-07, 1.4798357234369911e-08, -1.1876555591839105e-09, 6.7628016388325013e-11)
    double = horner(x, 0.00012055338161400656, -1.4925748180206354e-05, 1.6463247307130268e-06, double)
    double = horner(x, -0.026866170645631897, 0.0052239776292456498, -0.00085483271993582724, double)
    double = horner(x, 0.12837916709551259, -0.37612638903183876, 0.11283791670958783, double)
    double if eps < 1e-10 else single
  # erf(1 + t) = 1 - 2^P(t), within 2^-27.7 and 2^-57.0.
  erf_tail_series(x): |
    single = horner(x, -0.0598470308, 0.0142327854, -0.00261107623, 0.00026227592)
    single = horner(x, -2.66841674, -3.80722332, -1.21637082, single)
    double = horner(x, 8.2394582971596524e-08, -4.7682078716231924e-08, 1.2160506642883173e-08, prim.fma(prim.fma(-6.9124524710980896e-12, x, 1.698371671306461e-10), x, -1.8805559860392707e-09))
    double = horner(x, 1.3956254379816587e-05, -3.079128169384231e-06, 2.979413425339984e-07, double)
    double = horner(x, 0.0003423747701244745, 3.7938878507412238e-05, -3.924230869705559e-05, double)
    double = horner(x, -0.059959990013084073, 0.014475749809066598, -0.0028535081593581853, double)
    double = horner(x, -2.6684166967815997, -3.8072253458535852, -1.2163466576872919, double)
    double if eps < 1e-10 else single
  # 2^r = P(r), within 2^-28.1 and 2^-57.3.
  exp2_series(x): |
    single = horner(x, 0.0555035919, 0.00961884111, 0.00133911369, 0.00015238006)
    single = horner(x, 1, 0.693147182, 0.240226448, single)
    double = horner(x, 0.00015403530457765014, 1.5252733805508415e-05, 1.3215435001110848e-06, prim.fma(prim.fma(4.4499554775395611e-10, x, 7.0738260463033581e-09), x, 1.0178086773687693e-07))
    double = horner(x, 0.055504108664822263, 0.0096181291075934979, 0.0013333558146380658, double)
    double = horner(x, 1, 0.69314718055994529, 0.24022650695910133, double)
    double if eps < 1e-10 else single
  # (1 + 2a) exp(a^2) erfc(a) = 1 + t P(t - 3/8) with t = a / (a + 3), within 2^-27.6 and 2^-55.6.
  erfc_series(x): |
    single = horner(x, -0.624712527, 0.749521971, 0.0490583517, -0.275126725)
    single = horner(x, -5.09007883, 3.85729384, -1.30104017, single)
    single = horner(x, 0.750337183, -2.42009997, 4.30291176, single)
    double = horner(x, -0.037417802130886385, -0.0018475542976616373, 0.026381270983870723, prim.fma(-0.0087993298614425682, x, 0.0017369998205258301))
    double = horner(x, 0.049113967935315202, 0.04183922641805661, -0.015448781753540603, double)
    double = horner(x, 0.021251484170071489, -0.09969604882129865, -0.037023522193364022, double)
    double = horner(x, -0.35775128392998651, -0.0035828706601966085, 0.18384210629801334, double)
    double = horner(x, -0.62582027090589121, 0.76228751339025647, 0.054884242448330491, double)
    double = horner(x, -5.0900625933939274, 3.8573512338885965, -1.3018160538583083, double)
    double = horner(x, 0.75033717314031279, -2.4201000218563262, 4.3029113580626603, double)
    double if eps < 1e-10 else single
  # (2 + 2.5a) exp(a^2 / 2) ncdf(-a) = 1 + t P(t - 3/8) with t = a / (a + 4), within 2^-27.7 and 2^-56.4.
  normal_series(x): |
    single = horner(x, -0.714057207, 0.315131426, 0.239890829, -0.186645553)
    single = horner(x, -3.50461626, 2.17047191, -0.223148525, single)
    single = horner(x, 0.448707074, -1.81420219, 3.215873, single)
    double = horner(x, -0.0054167000523369056, -0.041100124276132098, -0.0031696444304626717, prim.fma(-0.016518492183930457, x, 0.038294895860056688))
    double = horner(x, -0.018555147057689517, 0.033783071567356278, 0.033796833303292098, double)
    double = horner(x, 0.098925464614766201, -0.013720557464212461, -0.06557912392714145, double)
    double = horner(x, -0.16442725920051576, -0.14779003249528533, 0.070169896585326907, double)
    double = horner(x, -0.71664202483523542, 0.30648639548427448, 0.27287583911243157, double)
    double = horner(x, -3.5046408483974627, 2.1705497611570514, -0.22235598690763309, double)
    double = horner(x, 0.44870707968939338, -1.8142019950134327, 3.2158721087513507, double)
    double if eps < 1e-10 else single
  # expm1(r) = r + r^2 / 2 + r^3 P(r), within 2^-31.0 and 2^-61.7.
  exp_series(x): |
    single = horner(x, 0.166666672, 0.0416664779, 0.00833319221, prim.fma(0.000199584465, x, 0.00139337149))
    double = horner(x, 2.7557243661925588e-06, 2.7557259117012546e-07, 2.5109231494365722e-08, 2.0919536841426014e-09)
    double = horner(x, 0.0013888888888877427, 0.00019841269886661521, 2.4801587340687264e-05, double)
    double = horner(x, 0.16666666666666677, 0.041666666666666678, 0.0083333333333214209, double)
    double if eps < 1e-10 else single
  # 2 atanh(t / 2) = t + t^3 P(t^2), within 2^-33.0 and 2^-64.5.
  log_series(x): |
    single = horner(x, 0.0833333433, 0.0124996724, 0.00223555369, prim.fma(0.000118351854, x, 0.000418857875))
    double = horner(x, 4.0700114847786136e-06, 8.9400817254928957e-07, 2.0903888487591494e-07, prim.fma(1.9540794927607247e-08, x, 3.3577474024266755e-08))
    double = horner(x, 0.00043402777612917251, 8.8778431242443552e-05, 1.8779863183150917e-05, double)
    double = horner(x, 0.083333333333333343, 0.012499999999998571, 0.0022321428572128236, double)
    double if eps < 1e-10 else single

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

  # Complex numbers as tuples of their parts, which may be doubled or widened.
  doubled_parts(z): prim.doubled(z.real), prim.doubled(z.imag)
  widened_parts(z, bits): prim.widened(z.real, bits), prim.widened(z.imag, bits)
  rounded_parts(p): complex(prim.rounded(p[0]), prim.rounded(p[1]))
  parts_product(p, q): p[0] * q[0] - p[1] * q[1], p[0] * q[1] + p[1] * q[0]
  extended_pi(one): one * pi + 1.2246467991473532e-16 - 2.9947698097183397e-33
  within_range(a): prim.copysign(2000, prim.rounded(a)) if abs(prim.rounded(a)) > 2000 else a

  rough_log(z): |
    unit, power = safe_to_square(z)
    complex(prim.fma(power, ln_2, 0.5 * log(rough_norm(unit))), phase(z))
  # A step toward log(unit * 2^power) that triples the correct digits.
  refined_log(guess, unit, power): |
    shrink = prim.scaled_exp(-guess[0], power)
    ratio, v = parts_product(unit, (shrink * cos(guess[1]), -shrink * sin(guess[1])))
    u = ratio - 1
    guess[0] + (u - 0.5 * (u * u - v * v)), guess[1] + (v - u * v)
  # z = i^quarters * turned, with turned about the positive real axis.
  quarter_turns(z): |
    side = prim.copysign(1, z.imag)
    is_steep = abs(z.imag) > abs(z.real)
    turned = complex(abs(z.imag), -side * z.real) if is_steep else -z if z.real < 0 else z
    side if is_steep else 2 * side if z.real < 0 else 0, turned
  # w log(z) from log(turned), less a whole number of quarter turns. These are exact, so a power
  # that lies on an axis comes out on it.
  power_exponent(w, quarters, logarithm, one): |
    half_pi = 0.5 * extended_pi(one)
    turns = quarters * (w.real - 4 * prim.rint(0.25 * w.real))
    size = w.real * logarithm[0] - w.imag * (logarithm[1] + quarters * half_pi)
    angle = w.real * logarithm[1] + w.imag * logarithm[0] + (turns - prim.rint(turns)) * half_pi
    size, angle, prim.rint(turns)
  turned_by(z, quarters): |
    left = quarters - 4 * prim.floor(0.25 * quarters)
    y = times_i(z) if left == 1 or left == 3 else z
    -y if left >= 2 else y
  widened_log(guess, z, bits): |
    refined_log((prim.widened(guess[0], bits), prim.widened(guess[1], bits)), (z.real, z.imag), 0)
  # The angle of z ** w is as large as w, and every one of its digits counts.
  widened_power(z, w): |
    quarters, turned = quarter_turns(z)
    slightness = -2 * prim.exponent(turned.imag) if turned.real == 1 else 0  # of log|z|
    bits = 128 + maximum(prim.exponent(larger_part(w)), slightness)
    first = widened_log((rough_log(turned).real, phase(turned)), turned, 128)
    logarithm = widened_log(widened_log(first, turned, minimum(bits, 400)), turned, bits)
    size, angle, whole = power_exponent(w, quarters, logarithm, prim.widened(1, bits))
    turned_by(rounded_parts((exp(size) * cos(angle), exp(size) * sin(angle))), whole)

  below(z, top): complex(0 if z.real == top else z.real - top, z.imag)
  # log(exp(m) + exp(n)) - shift for m.real >= n.real, and whether too much cancelled for a doubled
  # number. With expm1 and half angles, the sum less 1 is as exact as its terms are small.
  log_of_sum(m, n, shift, is_alone): |
    rise, gap = m[0] - shift, -2000 if is_alone else n[0] - shift
    m_sine, n_sine = sin(0.5 * m[1]), sin(0.5 * n[1])
    m_chord, n_chord = 2 * exp(rise) * m_sine, 2 * exp(gap) * n_sine
    u = (expm1(rise) + exp(gap)) - (m_chord * m_sine + n_chord * n_sine)
    v = m_chord * cos(0.5 * m[1]) + n_chord * cos(0.5 * n[1])
    total, excess = rounded_parts((1 + u, v)), u * (2 + u) + v * v
    rough = prim.rounded(excess)
    square, rest, power = split_log_modulus(total, (rough, prim.rounded(excess - rough)))
    terms = abs(prim.rounded(expm1(rise))) + abs(prim.rounded(m[1])) * prim.rounded(exp(rise))
    terms = terms + (1 + abs(prim.rounded(gap)) + abs(prim.rounded(n[1]))) * prim.rounded(exp(gap))
    is_sure = minimum(larger_part(total), larger_part(rounded_parts((u, v)))) >= 32 * eps * terms
    complex(0.5 * log(square) + (rest + power * ln_2), phase(total)), is_sure

  # erfc(z) = (2z / pi) exp(-z^2) times the integral of exp(-t^2) / (z^2 + t^2) over t > 0. The
  # trapezoidal rule with step h, plus the residue of the pole, is within exp(-pi^2 / h^2) of it
  # (Matta and Reichel). These add its terms; the weights exp(-t^2) follow from their ratios.
  node(state, grid): |
    total, shares, weight, ratio, t = state
    u, v_squared, h, ratio_step = grid
    gap = u + t * t
    share = weight / (gap * gap + v_squared)
    total + share * gap, shares + share, weight * ratio, ratio * ratio_step, t + h
  four_nodes(state, grid): node(node(node(node(state, grid), grid), grid), grid)
  eight_nodes(state, grid): four_nodes(four_nodes(state, grid), grid)
  some_nodes(state, grid): eight_nodes(state, grid) if eps < 1e-10 else four_nodes(state, grid)
  # The later terms are so small that plain numbers will do for them.
  doubled_nodes(state, grid): |
    total, shares, weight, ratio, t = some_nodes(state, grid)
    plain = prim.rounded(grid[0]), prim.rounded(grid[1]), grid[2], prim.rounded(grid[3])
    later = some_nodes((0, 0, prim.rounded(weight), prim.rounded(ratio), t), plain)
    total + later[0], shares + later[1]
  widened_nodes(state, grid): eight_nodes(eight_nodes(eight_nodes(eight_nodes(state, grid), grid), grid), grid)
  # erfc(z) - offset as parts and a power of two, for z.real >= 0 and z^2 = u + iv. The nodes are the
  # steps' ends or their midpoints, whichever are further from the pole.
  erfc_less(offset, z, u, v, precise_v, one, is_wide): |
    h = 0.3125 if is_wide else 0.46875 if eps < 1e-10 else 0.625
    frequency = 2 * extended_pi(one) / h
    has_pole = prim.rounded(z[0]) < pi / h and abs(prim.rounded(z[1])) < 30
    turn, damping = frequency * (z[1] if has_pole else 0), exp(-frequency * z[0]) if has_pole else 0
    at_midpoints = prim.rounded(cos(turn)) >= 0
    side = damping if at_midpoints else -damping
    q, q_imag = side * cos(turn), -side * sin(turn)
    q_squared = damping * damping
    pole_factor = 2 / (1 + (q + q) + q_squared)
    first, second = exp(one * (-0.25 * h * h)), exp(one * (-h * h))
    grid = u, v * v, h, second * second
    start = (first, grid[3], 0.5 * h) if at_midpoints else (0.5, second, 0)
    total, shares, _, _, t = node((0, 0, start[0], start[1], start[2]), grid)
    state = total, shares, (first * grid[3] if at_midpoints else second), start[1] * grid[3], t
    sums = widened_nodes(state, grid) if is_wide else doubled_nodes(state, grid)
    size = -within_range(u)
    is_scaled = prim.rounded(size) > 30 or (prim.rounded(size) < -30 and offset == 0)
    power = prim.rint(prim.rounded(size) * log2_e) if is_scaled else 0
    decay = prim.scaled_exp(size, -power) * (4 / frequency)
    tail = parts_product(parts_product(z, (sums[0], -v * sums[1])), (decay * cos(precise_v), -decay * sin(precise_v)))
    pole = pole_factor * (q + q_squared) - offset, pole_factor * q_imag
    tail[0] + prim.scale(pole[0], -power), tail[1] + prim.scale(pole[1], -power), power
  # erfc(w) - offset, or in the normal form -w/2 (erfc(w / sqrt(2)) - offset); and the difference's size.
  error_form(offset, w, product, one, is_wide, is_normal): |
    root_half = one * 0.7071067811865476 - 4.833646656726457e-17 + 2.0693376543497068e-33
    z = (root_half * w[0], root_half * w[1]) if is_normal else w
    difference, twice = (w[0] - w[1]) * (w[0] + w[1]), 1 if is_normal else 2
    u, v = 0.5 * twice * difference, twice * (w[0] * w[1])
    a, b, power = erfc_less(offset, z, u, v, twice * product, one, is_wide)
    value = parts_product((a, b), (-0.5 * w[0], -0.5 * w[1])) if is_normal else (a, b)
    scaled(rounded_parts(value), power), larger_part(rounded_parts((a, b))) if power == 0 else 1
  erfc_vanishes(x): (abs(x.real) - abs(x.imag)) * (abs(x.real) + abs(x.imag)) > 4000
  # error_form of x or -x, whichever has the positive real part. Doubled numbers fall short beside
  # a zero, and for a phase too large to reduce.
  error_function(offset, x, is_normal): |
    w = 100 if erfc_vanishes(x) else -x if x.real < 0 else x
    pair = doubled_parts(w)
    usual, size = error_form(offset, pair, pair[0] * pair[1], prim.doubled(1), False, is_normal)
    product = prim.widened(w.real, 160 + 2 * relu(prim.exponent(larger_part(w)))) * w.imag
    careful, _ = error_form(offset, widened_parts(w, 160), product, prim.widened(1, 160), True, is_normal)
    cancels = offset != 0 and larger_part(w) > 1 and size < 0.004 + 32 * eps * rough_norm(w)
    is_far = (5e5 if eps < 1e-10 else 256) < larger_part(w) and isfinite(w)
    careful if prim.rarely(cancels or is_far) else usual

  # top / (base + slope * a) * (1 + excess) * exp(-rate * a * a), rounded once, for a small excess.
  gaussian_tail(a, rate, excess, top, base, slope): |
    square, square_error = two_product(-rate * a, a)
    power = prim.rint(square * log2_e)
    r = prim.fma(-power, ln_2, square) + prim.fma(-power, ln_2_error, square_error)
    growth = prim.fma(r * r, prim.fma(r, exp_series(r), 0.5), r)
    bottom = prim.fma(slope, a, base)
    inverse = 1 / bottom
    ratio = top * inverse
    rest = prim.fma(-ratio, prim.fma(slope, a, base - bottom), prim.fma(-ratio, bottom, top)) * inverse
    factor = prim.fma(ratio, excess, ratio)
    error = prim.fma(ratio, excess, ratio - factor) + prim.fma(rest, excess, rest)
    (factor + prim.fma(factor, growth, prim.fma(error, growth, error))) * prim.power_of_two(power + 64) * 2.0 ** -64

  # Two states of logsumexp in order, and the factor from the smaller one's scale to the larger's.
  by_scale(left, right): |
    larger, smaller = (left, right) if left[0] >= right[0] else (right, left)
    larger, smaller, 1 if left[0] == right[0] else exp(smaller[0] - larger[0])
  merged_exponentials(left, right): |
    larger, smaller, ratio = by_scale(left, right)
    larger[0], larger[1] + (1 + smaller[1]) * ratio

  # Whether a weight, relative to the largest, is the only one that _split_sum counts as leading.
  leads_alone(weight, leading): real(weight) > 0.5 and real(leading) < real(weight) + 0.25
  # The weights of a row whose peak is infinite are NaN, but its derivatives are bounded.
  is_unused(grad, rest): grad == 0 and rest != rest
  share_slope(grad, top, leading, rest): |
    inverse = 1 / (leading + rest)
    0 if is_unused(grad, rest) else grad * conj(top * inverse * inverse)
  # exp(x) over its largest value, and the two parts of its sum.
  exponentials(x, axis): |
    weights = _exp_below(x, _peak(x, axis, True))
    sums = _split_sum(weights, axis, True)
    weights, sums.leading, sums.rest

  # A sum with a spare, 2^44 times smaller, which is needed only if the sum overflows.
  spare: 2.0 ** -44
  mean_from(total, spare_total, count): total / count if isfinite(total) else spare_total / count / spare
  # Rounding could take the mean of finite numbers past the largest.
  finite_mean(total, spare_total, count): |
    value = mean_from(total, spare_total, count)
    clamped(value, huge) if abs(spare_total / count) <= huge * spare * (1 + 8 * eps) else value
  deviation(x, centre, scale): x * scale - centre * scale if scale < 1 else (x - centre) * scale
  squared_size(z): z.real * z.real + z.imag * z.imag
  # Without the test for NaN, for where a sum beside them shows it.
  higher(a, b): a if a > b else b
  lower(a, b): a if a < b else b
  # A parameter in x's precision. Work on parameters alone is done in float64, which a device may lack.
  beside(x, parameter): parameter if x == x else x
  # Times 2 to one of these powers, or to none, any deviations have squares that sum within the range.
  spread_step_down: -600.0 if eps < 1e-10 else -88.0
  spread_step_up: 700.0 if eps < 1e-10 else 100.0
  spread_terms(x, centre): |
    lowered = x * prim.power_of_two(spread_step_down) - centre * prim.power_of_two(spread_step_down)
    lowered, x - centre, (x - centre) * prim.power_of_two(spread_step_up)
  # Of the three pairs of sums, the one that is in range, and its power.
  spread_in_range(state): |
    is_large, is_small = not state[3] < huge, state[3] < tiny * 2.0 ** 36
    first = state[0] if is_large else state[4] if is_small else state[2]
    second = state[1] if is_large else state[5] if is_small else state[3]
    first, second, spread_step_down if is_large else spread_step_up if is_small else 0.0
  # The sum of squares about the mean. What rounding alone leaves of equal elements counts as 0.
  about_mean(second, explained): 0 if second - explained <= 2 * eps * second else second - explained
  # The power of two that brings the root of `squares` within `reach` octaves of 1.
  power_for(squares, given, reach, low, high): |
    octave = prim.floor(prim.exponent(squares) * 0.5) - given if squares > 0 else 0
    least, most = beside(octave, low), lower(beside(octave, high), 1 / tiny)
    power = higher(clamped(octave, prim.floor(beside(octave, reach))) - octave, prim.exponent(least) if least > 0 else -inf)
    lower(power, prim.exponent(most))
  # The results of _moments, from sums of deviations that were scaled by 2 to the power `given`.
  real_moments(sums, count, freedom, reach, low, high): |
    first, second, given = sums
    squares = about_mean(second, first * (first / count))
    power = power_for(squares, given, reach, low, high)
    rise = power - given
    prim.scale(first / count, rise), prim.scale(squares, 2 * rise) / freedom, prim.scale(1, power)
  complex_moments(sums, count, freedom, reach, low, high): |
    first, second, given = sums
    shift = first / count
    squares = about_mean(second, first.real * shift.real + first.imag * shift.imag)
    power = power_for(squares, given, reach, low, high)
    _ldexp(shift, power - given), prim.scale(squares, 2 * (power - given)) / freedom, prim.scale(1, power)
  # The variance times the square of a scale, and that scale. At this reach the root's cube is in range.
  scaled_variance(x, axis, correction, keepdims, low, high): |
    count = shapes.count(x.shape, axis)
    centre = _centre(x, axis=axis, divisor=count, keepdims=True)
    freedom = count - correction if count > correction else nan
    _, variance, scale = _moments(x, centre, axis=axis, size=count if count > 0 else 1, freedom=freedom, reach=21.0, low=low, high=high, keepdims=keepdims)
    variance, scale
  # Halved, the distance from a large centre can't overflow.
  room_beside(centre): 0.5 if larger_part(centre) > 2.0 ** 64 else 1.0

  # A number as (value, power), for value * 2^power. The product of two such values is in range.
  in_window(value, power): |
    size, step = abs(value.real) + abs(value.imag), 720 if eps < 1e-10 else 100
    is_large, is_small = size > window, size < 1 / window
    factor = 1 / (window * window) if is_large else window * window if is_small else 1
    value * factor, power + (step if is_large else -step if is_small else 0)
  window: prim.power_of_two(360.0 if eps < 1e-10 else 50.0)
  window_product(p, q): in_window(p[0] * q[0], p[1] + q[1])
  window_sum(p, q): |
    power = q[1] if p[0] == 0 else p[1] if q[0] == 0 else higher(p[1], q[1])
    in_window(_ldexp(p[0], p[1] - power) + _ldexp(q[0], q[1] - power), power)
  # Powers of two near the product before each factor and near that of all; and the factors scaled so
  # that their running products stay near 1.
  balanced(factors, axis): |
    levels = round(cumulative_sum(_octaves(factors), axis, include_initial=True))
    before = levels[shapes.slicing(axis, None, -1)]
    steps = before - levels[shapes.slicing(axis, 1, None)]
    _ldexp(factors, steps), steps, before, levels[shapes.slicing(axis, -1, None)]
  products_before(x, axis): cumulative_prod(x, axis, include_initial=True)[shapes.slicing(axis, None, -1)]
  # The formula of a fold gets float16 as it is, which holds neither a count nor a part of a product.
  past_half(x): astype(x, "float32") if x.dtype == "float16" else x

  # x moved one place along the axis, with a zero first.
  delayed(x, axis): _embed(x[shapes.slicing(axis, None, -1)], x.shape, shapes.slicing(axis, 1, None))
  # x cut short or padded with zeros at the end of each axis.
  resized(x, shape): |
    common = shapes.leading(shapes.overlap(x.shape, shape), None)
    x if x.shape == shape else _embed(x[common], shape, common)
  # The adjoint of take.
  added_at(values, indices, shape, axis): |
    lanes = reshape(values, shapes.with_length(shape, axis, indices.size))
    places = broadcast_to(reshape(indices, shapes.line(lanes.shape, axis)), lanes.shape)
    scatter_add(zeros(shape, values.dtype), axis, places, lanes)
  positions(shape, axis): |
    reshape(arange(shapes.count(shapes.line(shape, axis), None)), shapes.line(shape, axis))
  # The sign of a NaN differs between CPUs, so it must not reach a result.
  signed_zero(x): prim.copysign(0, x) if x == x else 0
  # A column's number less its row's, for each element of a matrix.
  diagonal_numbers(shape): arange(shapes.matrix(shape)[-1]) - arange(shapes.matrix(shape)[-2])[:, None]
  as_edge(edge, x, axis): |
    broadcast_to(edge, shapes.with_length(x.shape, axis, 1) if edge.ndim == 0 else edge.shape)
  # Solves h[i] = a[i + 1] * h[i + 1] + b[i] from the far end. The powers come reversed.
  recurrence_from_end(a, b, powers, axis): |
    flip(_recurrence(delayed(flip(a, axis), axis), flip(b, axis), powers, axis), axis)

  # conj would copy a real tensor.
  conjugated(x): conj(x) if shapes.is_complex(x.dtype) else x
  adjoint(x): conjugated(x.mT)
  as_rows(x): x if x.ndim == 2 else reshape(x, shapes.merged_last(x.shape[:-1], None) + x.shape[-1:])
  hermitian_part(x): 0.5 * (x + adjoint(x))
  skew_part(x): 0.5 * (x - adjoint(x))
  on_diagonal(x): diagonal_numbers(x.shape) == 0
  # Each entry is values[column] - values[row].
  gaps(values): values[..., None, :] - values[..., :, None]
  rounding_noise: 8 * eps + 2.0 ** -47
  # `top` is made from gradients of size `terms`. If it and the gap are both lost in rounding, their
  # quotient is 0/0 in all but name.
  over_gap(top, gap, values, terms): |
    is_tied = abs(gap) <= rounding_noise * _peak(abs(values), -1, True)[..., None]
    top / (nan if is_tied and abs(top) < rounding_noise * terms else gap)
  column_sizes(x): _euclidean_norm(x, -2, True)
  pair_sizes(x): column_sizes(x) + column_sizes(x).mT
  # NaN for a suspect matrix whose columns, of about unit size, are dependent to within rounding.
  trusted_inverse(x, is_suspect): |
    inverse = _inverse_or_nan(x)
    inverse * (nan if is_suspect and not rounding_noise * _peak(abs(inverse), (-2, -1), True) < 1 else 1)
  # A complex vector's phase is fixed by making its largest element real. This moves `turn`, the
  # gradient for that phase, onto the element, and leaves a gradient that no phase changes.
  pinned(grad, vectors, turn): |
    is_pivot = positions(vectors.shape, vectors.ndim - 2) == argmax(abs(vectors), -2, True)
    shift = complex(0, turn)[..., None, :] / conj(vectors) if is_pivot else 0
    grad - shift if shapes.is_complex(vectors.dtype) and vectors.size > 0 else grad
  turn_of(grad, vectors): imag(vecdot(vectors, grad, -2))
  # The gradient for the first `count` columns of a unitary matrix, whose others follow them.
  leading_gradient(grad, columns, count): |
    following = columns[..., count:] @ (adjoint(grad[..., count:]) @ columns[..., :count])
    grad if columns.shape[-1] == count else grad[..., :count] - following
  # The part of the gradient outside the columns' span, over their singular values.
  off_span_over(grad, columns, values): |
    outside = grad - columns @ (adjoint(columns) @ grad)
    is_tied = values[..., None, :] <= rounding_noise * values[..., None, :1]
    outside / (nan if is_tied and column_sizes(outside) < rounding_noise * column_sizes(grad) else values[..., None, :])
  as_columns(x, is_vector): x[..., None] if is_vector else x
  # The default rtol: the longer side, in rounding errors.
  rank_tolerance(x, rtol): shapes.longer_side(x.shape) * eps if rtol is None else rtol

  # A transform's adjoint is the transform in the other direction, with this norm.
  adjoint_norm(norm): ("forward" if norm == "backward" else "backward" if norm == "forward" else norm)
  fft_axes(x, s, axes): shapes.transform_axes(x.ndim, s, axes)
  fft_lengths(x, s, axes, is_half): shapes.transform_lengths(x.shape, s, fft_axes(x, s, axes), is_half)

  gelu_logit(x): x * (1.5957691216057308 + 0.07135481627260025 * square(x))
  # A running mean's step. 1 - rate would lose a small rate's digits.
  moved(mean, term, rate): mean - rate * mean + term
  held_root(square): -square if square < 0 else sqrt(square)
  moved_square(square, gradient, rate, low, high): |
    usual = moved(square, rate * gradient * gradient, rate)
    root = hypot(sqrt(1 - beside(gradient, rate)) * held_root(square), sqrt(beside(gradient, rate)) * gradient)
    is_usual = square >= 0 and usual <= high and (usual >= low or (square == 0 and gradient == 0))
    (root * root if low <= root * root <= high or root == 0 else -root) if prim.rarely(not is_usual) else usual

ops:
  # ---- Arithmetic

  add:
    doc: The sum of x1 and x2.
    args: [x1, x2]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    operator: "+"
    kernel:
      bool: x1 or x2
      default: prim.add(x1, x2)
      complex: complex(x1.real + x2.real, x1.imag + x2.imag)
      complex_real: complex(x1.real + x2, x1.imag)
      real_complex: complex(x1 + x2.real, x2.imag)
    backward:
      x1: grad
      x2: grad
    reference: operator.add
    special_values: numpy.add
    ulp: 0.5

  subtract:
    doc: x1 minus x2.
    args: [x1, x2]
    dtypes: [ints, floats]
    complex: true
    out: true
    operator: "-"
    kernel:
      default: prim.subtract(x1, x2)
      complex: complex(x1.real - x2.real, x1.imag - x2.imag)
      complex_real: complex(x1.real - x2, x1.imag)
      real_complex: complex(x1 - x2.real, -x2.imag)
    backward:
      x1: grad
      x2: -grad
    reference: operator.sub
    special_values: numpy.subtract
    ulp: 0.5

  multiply:
    doc: The product of x1 and x2.
    args: [x1, x2]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    operator: "*"
    kernel:
      bool: x1 and x2
      default: prim.multiply(x1, x2)
      complex: |
        complex(x1.real * x2.real - x1.imag * x2.imag, x1.real * x2.imag + x1.imag * x2.real)
      complex_real: complex(x1.real * x2, x1.imag * x2)
      real_complex: complex(x1 * x2.real, x1 * x2.imag)
    backward:
      x1: grad * conj(x2)
      x2: grad * conj(x1)
    reference: operator.mul
    special_values: numpy.multiply
    ulp: {real: 0.5}

  divide:
    doc: x1 divided by x2.
    args: [x1, x2]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    operator: "/"
    kernel:
      real: prim.divide(x1, x2)
      complex_real: complex(x1.real / x2, x1.imag / x2)
      # A real divisor divides each part directly.
      complex: |
        norm = finite_sum_of_products(x2.real, x2.real, x2.imag, x2.imag)
        real_part = finite_sum_of_products(x1.real, x2.real, x1.imag, x2.imag)
        imag_part = finite_sum_of_products(x1.imag, x2.real, -x1.real, x2.imag)
        is_real, size = x2.imag == 0, abs(real_part) + abs(imag_part)
        in_range = tiny / eps < norm < huge and (tiny / eps < size < huge or x1 == 0)
        usual = (x1 if is_real else complex(real_part, imag_part)) / (x2.real if is_real else norm)
        scaled_quotient(x1, x2) if prim.rarely(not (is_real or in_range)) else usual
    backward:
      x1: grad / conj(x2)
      x2: -grad * conj(x1 / x2 / x2)
    reference: operator.truediv
    special_values: opforge_testing.references.special_values.divide
    ulp: {real: 0.5, magnitude: 4}
    examples:
      - {x1: 1.2e308+1.2e308j, x2: 1.2e308+1.2e308j, result: 1}
      - {x1: 1+2j, x2: "complex(inf, inf)", result: 0}
      - {x1: 1-2j, x2: 0j, result: "complex(inf, -inf)"}

  floor_divide:
    doc: |
      The largest whole number that is at most x1 / x2. Integer division by zero gives 0.

      With an infinite operand the result is x1 / x2.
    args: [x1, x2]
    dtypes: [ints, floats]
    out: true
    operator: "//"
    kernel:
      int: prim.floor_divide(x1, x2)
      # The quotient may have been rounded up to a whole number; the exact remainder shows it.
      real: |
        whole = prim.floor(x1 / x2)
        rest = prim.fma(-whole, x2, x1)
        too_large = (rest < 0 and x2 > 0) or (rest > 0 and x2 < 0)
        whole - 1 if too_large and abs(whole) <= 2 / eps else whole
    backward:
      x1: 0
      x2: 0
    reference: opforge_testing.references.scalars.floor_divide
    special_values: opforge_testing.references.special_values.floor_divide
    ulp: 0.5
    examples:
      - {x1: -9223372036854775808, x2: -1, result: -9223372036854775808, in: int64}
      - {x1: [7, -7, 7], x2: [0, 2, -2], result: [0, -4, -4], in: int64}
      - {x1: 1.0, x2: 0.1, result: 9}

  remainder:
    doc: What x1 // x2 leaves over, with the sign of x2. Integer division by zero gives 0.
    args: [x1, x2]
    dtypes: [ints, floats]
    out: true
    operator: "%"
    kernel:
      int: x1 - x1 // x2 * x2 if x2 != 0 else 0
      real: |
        rest = prim.fmod(x1, x2)
        wrong_side = (rest < 0 and x2 > 0) or (rest > 0 and x2 < 0)
        prim.copysign(rest + x2 if wrong_side else rest, x2)
    backward:
      x1: grad
      x2: -grad * (x1 // x2)
    reference: opforge_testing.references.scalars.remainder
    special_values: numpy.remainder
    ulp: 0.5
    examples:
      - {x1: -9223372036854775808, x2: -1, result: 0, in: int64}
      - {x1: [7, -7, 7], x2: [0, 2, -2], result: [0, 1, -1], in: int64}
      - {x1: 1e22, x2: 7.0, result: 4}

  reciprocal:
    doc: 1 divided by x.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: 1 / x
      complex: |
        norm = rough_norm(x)
        scaled = complex(prim.copysign(real(1 / x), x.real), prim.copysign(imag(1 / x), -x.imag))
        scaled if prim.rarely(not tiny / eps < norm < huge) else conj(x) / norm
    backward:
      x: -grad * conj(result) * conj(result)
    reference: opforge_testing.references.scalars.reciprocal
    special_values: opforge_testing.references.special_values.reciprocal
    ulp: {real: 0.5, magnitude: 4}
    examples:
      - {x: ["complex(-1, -0.0)", "complex(-1e200, -0.0)"], result: ["complex(-1, 0)", "complex(-1e-200, 0)"]}

  square:
    doc: x times itself.
    args: [x]
    dtypes: [ints, floats]
    complex: true
    out: true
    method: true
    kernel:
      default: x * x
      # Factored, since a*a - b*b cancels, and is NaN where both squares overflow.
      complex: |
        gap = abs(x.real) - abs(x.imag)
        complex(gap * (abs(x.real) + abs(x.imag)) if gap != 0 else 0, 2 * (x.real * x.imag))
    backward:
      x: 2 * grad * conj(x)
    reference: opforge_testing.references.scalars.square
    special_values: numpy.square
    ulp: {real: 0.5, magnitude: 4}

  negative:
    doc: x with its sign changed.
    args: [x]
    dtypes: [ints, floats]
    complex: true
    out: true
    operator: "-"
    kernel:
      default: prim.negate(x)
      complex: complex(-x.real, -x.imag)
    backward:
      x: -grad
    reference: operator.neg
    special_values: numpy.negative
    ulp: 0

  positive:
    doc: A copy of x.
    args: [x]
    dtypes: [ints, floats]
    complex: true
    out: true
    operator: "+"
    kernel: x
    backward:
      x: grad
    reference: operator.pos
    special_values: numpy.positive
    ulp: 0

  pow:
    doc: x1 to the power x2. A negative integer power is truncated toward zero.
    args: [x1, x2]
    dtypes: [ints, floats]
    complex: true
    out: true
    operator: "**"
    kernel:
      default: prim.pow(x1, x2)
      complex: |
        quarters, turned = quarter_turns(x1)
        guess, octaves = rough_log(turned), prim.exponent(larger_part(x1))
        logarithm = refined_log(doubled_parts(guess), doubled_parts(scaled(turned, -octaves)), octaves)
        size, angle, whole = power_exponent(x2, quarters, logarithm, prim.doubled(1))
        power = prim.rint(prim.rounded(within_range(size)) * log2_e)
        growth = prim.scaled_exp(within_range(size), -power)
        direction = rounded_parts((growth * cos(angle), growth * sin(angle)))
        usual = scaled(turned_by(direction, whole), power)
        is_ordinary = isfinite(x1) and isfinite(x2) and x1 != 0
        careful = widened_power(x1, x2) if prim.rarely(is_ordinary) else exp(x2 * log(x1))
        reach = (abs(x2.real) + abs(x2.imag)) * (4 + abs(guess.real))
        vanishes = x2.real > 0 if x1 == 0 else is_ordinary and prim.rounded(size) < -2000 - eps * reach
        # An overflow may reach a part so slight that only a widened number has it.
        is_slight = power > prim.exponent(huge) and minimum(abs(direction.real), abs(direction.imag)) < eps
        is_sure = vanishes or (reach < minimum(0.1 / eps, 1e12) and not is_slight)
        y = careful if prim.rarely(not is_sure) else usual
        on_axis = abs(x1.real) == abs(x1.imag) and is_ordinary and x2.imag == 0 and 2 * prim.rint(0.5 * x2.real) == x2.real
        is_real = y.imag == 0 or (on_axis and 4 * prim.rint(0.25 * x2.real) == x2.real)
        general = complex(0 if on_axis and not is_real else y.real + 0, signed_zero(x2.real * x1.imag) if is_real else y.imag)
        1 if x2 == 0 else x1 if x2 == 1 else square(x1) if x2 == 2 else 0 if vanishes else general
    backward:
      # Beside 0, x1 ** (x2 - 1) may overflow where its product with a small x2 doesn't.
      x1: |
        is_steep = 0 < abs(x1) < sqrt(tiny) and abs(x2) < 0.5
        slope = x2 * x1 ** (x2 if is_steep else x2 - 1)
        grad * conj(slope / x1 if is_steep else slope) if x2 != 0 or abs(x1) >= tiny else 0
      x2: grad * conj(result * log(x1)) if x1 != 0 else 0
    reference: opforge_testing.references.scalars.power
    special_values: opforge_testing.references.special_values.power
    ulp: {real: 1, magnitude: 4}
    examples:
      - {x1: [-1+0j, 4+0j, 1j], x2: [0.5+0j, 1.5+0j, 1e30+0j], result: [1j, 8, 1]}
      - {x1: [1+1j, 1+1j, -1+1e-40j], x2: [4+0j, 10+0j, 3+0j], result: [-4, 32j, -1+3e-40j]}
      - {x1: 1+1j, x2: 2+1j, result: -0.30974350492849356+0.8576580125887358j}
      - {x1: 0j, x2: 0j, result: 1}
      - {x1: [1+1j, 1+2j, 1+1j], x2: [5+0j, 7+0j, -3+0j], result: [-4-4j, 29+278j, -0.25-0.25j]}
      - {x1: 0j, x2: 2.5+1j, result: 0}
      - {x1: [0, 0, 0], x2: [0, 1, 2], result: [1, 0, 0], gradient: {x1: [0, 1, 0]}}
      - {x1: 1e-310, x2: 1e-300, gradient: {x1: 1e10}}

  abs:
    doc: The absolute value of x. Its gradient at 0 is 0.
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    result: real
    out: true
    operator: abs
    method: true
    kernel:
      bool: x
      int: -x if x < 0 else x
      real: prim.abs(x)
      complex: prim.hypot(x.real, x.imag)
    backward:
      x: grad * sign(x)
    reference: operator.abs
    special_values: numpy.abs
    ulp: 1
    examples:
      - {x: 3e30+4e30j, result: 5e30, in: complex64}
      - {x: "complex(inf, nan)", result: inf}
      - {x: 3e-310+4e-310j, gradient: {x: 0.6+0.8j}}
      - {x: 0, gradient: {x: 0}}
      - {x: 0j, gradient: {x: 0}}

  sign:
    doc: x divided by its absolute value, and 0 at 0.
    args: [x]
    dtypes: [ints, floats]
    complex: true
    out: true
    kernel:
      int: 1 * (x > 0) - 1 * (x < 0)
      real: prim.copysign(1, x) if abs(x) > 0 else abs(x)
      complex: |
        unit, _ = safe_to_square(x)
        unit / prim.sqrt(rough_norm(unit)) if x != 0 else 0
    backward:
      x: (grad - result * real(conj(result) * grad)) / abs(x) if x != 0 else 0
    reference: mpmath.sign
    special_values: opforge_testing.references.special_values.sign
    ulp: {real: 0, magnitude: 4}

  copysign:
    doc: The magnitude of x1 with the sign of x2.
    args: [x1, x2]
    dtypes: floats
    promote: int_to_float
    out: true
    kernel: prim.copysign(x1, x2)
    backward:
      x1: grad * (-sign(x1) if signbit(x2) else sign(x1))
      x2: 0
    reference: opforge_testing.references.scalars.copysign
    special_values: numpy.copysign
    ulp: 0

  nextafter:
    doc: The number next to x1 in the direction of x2.
    args: [x1, x2]
    dtypes: floats
    promote: int_to_float
    out: true
    kernel:
      real: neighbour(x1, x2, eps, tiny, huge)
      float16: neighbour(x1, x2, 2 ** -10, 2 ** -14, 65504)
    backward:
      x1: grad
      x2: 0
    reference: opforge_testing.references.scalars.first
    special_values: opforge_testing.references.special_values.nextafter
    ulp: 1
    examples:
      - {x1: [2048, 2048], x2: [4096, 0], result: [2050, 2047], in: float16}

  hypot:
    doc: sqrt(x1**2 + x2**2), without overflow or underflow. Its gradient at the origin is 0.
    args: [x1, x2]
    dtypes: floats
    promote: int_to_float
    out: true
    kernel: prim.hypot(x1, x2)
    # The direction is right even where the result is subnormal or overflows.
    backward:
      x1: _weighted(grad, real(sign(complex(x1, x2))))
      x2: _weighted(grad, imag(sign(complex(x1, x2))))
    reference: mpmath.hypot
    special_values: numpy.hypot
    ulp: 1
    examples:
      - {x1: 0.0, x2: 0.0, gradient: {x1: 0, x2: 0}}
      - {x1: 3e-310, x2: 4e-310, gradient: {x1: 0.6, x2: 0.8}}
      - {x1: inf, x2: 1.0, grad: 0, gradient: {x1: 0, x2: 0}}

  maximum:
    doc: The larger of x1 and x2, or NaN if either is. A tie shares the gradient evenly.
    args: [x1, x2]
    dtypes: [bool, ints, floats]
    out: true
    kernel:
      default: x1 if x1 > x2 else x2
      real: x1 if x1 > x2 or x1 != x1 else x2
    backward:
      x1: 0 if x1 < x2 else 0.5 * grad if x1 == x2 else grad
      x2: 0 if x2 < x1 else 0.5 * grad if x1 == x2 else grad
    reference: opforge_testing.references.scalars.maximum
    ulp: 0
    examples:
      - {x1: 4.0, x2: 4.0, gradient: {x1: 0.5, x2: 0.5}}
      - {x1: [nan, 1], x2: [1, nan], result: [nan, nan]}

  minimum:
    doc: The smaller of x1 and x2, or NaN if either is. A tie shares the gradient evenly.
    args: [x1, x2]
    dtypes: [bool, ints, floats]
    out: true
    kernel:
      default: x1 if x1 < x2 else x2
      real: x1 if x1 < x2 or x1 != x1 else x2
    backward:
      x1: 0 if x1 > x2 else 0.5 * grad if x1 == x2 else grad
      x2: 0 if x2 > x1 else 0.5 * grad if x1 == x2 else grad
    reference: opforge_testing.references.scalars.minimum
    ulp: 0
    examples:
      - {x1: 4.0, x2: 4.0, gradient: {x1: 0.5, x2: 0.5}}
      - {x1: [nan, 1], x2: [1, nan], result: [nan, nan]}

  _at_least:
    doc: x, or the bound where x is below it; NaN if either is. At the bound, x has the gradient.
    args: [x, bound]
    dtypes: [bool, ints, floats]
    kernel: bound if x < bound or bound != bound else x
    backward: auto
    reference: opforge_testing.references.scalars.maximum
    ulp: 0

  _at_most:
    doc: x, or the bound where x is above it; NaN if either is. At the bound, x has the gradient.
    args: [x, bound]
    dtypes: [bool, ints, floats]
    kernel: bound if x > bound or bound != bound else x
    backward: auto
    reference: opforge_testing.references.scalars.minimum
    ulp: 0

  clip:
    doc: x brought within min and max, of which max prevails. At a bound, x has the gradient.
    kind: composite
    args: [x, min: optional, max: optional]
    dtypes: [bool, ints, floats]
    out: true
    method: true
    kernel: |
      raised = x if min is None else _at_least(x, min)
      raised if max is None else _at_most(raised, max)
    reference: opforge_testing.references.arrays.clip
    ulp: 0
    cases:
      - {x: [2, 4], min: [4], max: [2, 1]}
      - {x: [5], min: []}
      - {x: [5], max: [5]}
      - {x: [2]}
    examples:
      - {x: [0.0, 1, 2, 3], min: 1, max: 2, result: [1, 1, 2, 2], gradient: {x: [0, 1, 1, 0]}}
      - {x: [nan, 1, 1], min: [0, nan, 0], max: [2, 2, nan], result: [nan, nan, nan]}

  # ---- Rounding

  floor: &rounding
    doc: The largest whole number that is at most x.
    args: [x]
    dtypes: [bool, ints, floats]
    out: true
    method: true
    kernel:
      default: x
      real: prim.floor(x)
    backward:
      x: 0
    reference: opforge_testing.references.scalars.floor
    special_values: numpy.floor
    ulp: 0

  ceil:
    <<: *rounding
    doc: The smallest whole number that is at least x.
    kernel:
      default: x
      real: prim.ceil(x)
    reference: opforge_testing.references.scalars.ceil
    special_values: numpy.ceil

  trunc:
    <<: *rounding
    doc: x rounded toward zero to a whole number.
    kernel:
      default: x
      real: prim.trunc(x)
    reference: opforge_testing.references.scalars.trunc
    special_values: numpy.trunc

  round:
    <<: *rounding
    doc: The nearest whole number to x, or to each of its parts. A tie goes to the even one.
    complex: true
    kernel:
      default: x
      real: prim.rint(x)
      complex: complex(round(x.real), round(x.imag))
    reference: opforge_testing.references.scalars.round
    special_values: numpy.rint
    examples:
      - {x: [0.5, 1.5, 2.5, -0.5], result: [0.0, 2.0, 2.0, -0.0]}

  modf:
    doc: The fractional and the whole part of x, each with the sign of x.
    args: [x]
    results: [fraction, whole]
    dtypes: floats
    promote: int_to_float
    out: true
    kernel: |
      whole = prim.trunc(x)
      prim.copysign(0 if x == whole else x - whole, x), whole
    backward:
      x: grad.fraction
    reference: opforge_testing.references.scalars.modf
    special_values: numpy.modf
    ulp: 0

  # ---- Complex numbers

  complex:
    doc: The complex number with these real and imaginary parts.
    args: [real, imag]
    dtypes: floats
    promote: int_to_float
    result: complex
    out: true
    kernel: prim.complex(real, imag)
    backward:
      real: real(grad)
      imag: imag(grad)
    reference: mpmath.mpc
    special_values: opforge_testing.references.special_values.pair
    ulp: 0

  polar:
    doc: The complex number with this absolute value and angle.
    args: [abs, angle]
    dtypes: floats
    promote: int_to_float
    result: complex
    out: true
    kernel: complex(abs * cos(angle), prim.copysign(1, abs) * angle if angle == 0 else abs * sin(angle))
    backward:
      abs: real(grad) * cos(angle) + imag(grad) * sin(angle)
      angle: imag(grad) * real(result) - real(grad) * imag(result)
    reference: mpmath.rect
    ulp: 3
    examples:
      - {abs: inf, angle: 0.0, result: "complex(inf, 0)"}

  real:
    doc: A copy of the real part of x.
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    result: real
    out: true
    property: true
    kernel:
      default: x
      complex: prim.real(x)
    backward:
      x: grad
    reference: mpmath.re
    special_values: numpy.real
    ulp: 0

  imag:
    doc: A copy of the imaginary part of x.
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    result: real
    out: true
    property: true
    kernel:
      default: "False"
      complex: prim.imag(x)
    backward:
      x: complex(0, grad)
    reference: mpmath.im
    special_values: numpy.imag
    ulp: 0

  conj:
    doc: The complex conjugate of x.
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    method: true
    kernel:
      default: x
      complex: complex(x.real, -x.imag)
    backward:
      x: conj(grad)
    reference: mpmath.conj
    special_values: numpy.conj
    ulp: 0

  angle:
    doc: The angle of x from the positive real axis, from -pi to pi. Its gradient at 0 is 0.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    result: real
    out: true
    method: true
    kernel:
      real: x if x != x else pi if signbit(x) else 0
      complex: phase(x)
    backward:
      x: complex(0, grad) / conj(x) if x != 0 else 0
    reference: mpmath.arg
    special_values: numpy.angle
    ulp: 2

  # ---- Exponentials, logarithms and roots

  exp:
    doc: e to the power x.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.exp(x)
      # exp(a) can overflow where exp(a) * cos(b) doesn't, so a large one is applied in halves.
      complex: |
        a, b = x.real, x.imag
        in_halves = a > prim.log(huge) - 1
        first = exp(0.5 * a if in_halves else a)
        second = first if in_halves else 1
        no_direction = abs(a) == inf and not abs(b) < inf
        real_part = first if no_direction else first * prim.cos(b) * second
        vanishes = b == 0 or (no_direction and a < 0)
        imag_part = signed_zero(b) if vanishes else first * prim.sin(b) * second
        complex(real_part, imag_part)
    backward:
      x: grad * conj(result)
    reference: mpmath.exp
    special_values: numpy.exp
    ulp: {real: 1, magnitude: 4}

  exp2:
    doc: 2 to the power x.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.exp2(x)
      complex: |
        a, b = x.real, x.imag
        angle, error = pair_product((b, 0), (ln_2, ln_2_error))
        whole = prim.rint(clamped(a, 3000))
        turned = complex(prim.fma(-error, sin(angle), cos(angle)), prim.fma(error, cos(angle), sin(angle)))
        usual = scaled(exp2(clamped(a, 3000) - whole) * turned, whole)
        careful = widened_power(complex(2, 0), complex(clamped(a, 3000), b))
        y = careful if prim.rarely((3e7 if eps < 1e-10 else 2000) < abs(b) < inf) else usual
        no_direction = abs(a) == inf and not abs(b) < inf
        vanishes = b == 0 or (no_direction and a < 0)
        complex((inf if a > 0 else 0) if no_direction else y.real, signed_zero(b) if vanishes else y.imag)
    backward:
      x: grad * ln_2 * conj(result)
    reference: opforge_testing.references.scalars.exp2
    special_values: opforge_testing.references.special_values.exp2
    ulp: {real: 1, magnitude: 4}
    examples:
      - {x: [0.0, 10.0, 52.0], result: [1, 1024, 4503599627370496]}

  expm1:
    doc: exp(x) - 1, accurate near 0.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.expm1(x)
      # exp(a) cos(b) - 1 = expm1(a) cos(b) - 2 sin(b/2)^2, which doesn't cancel for small x.
      complex: |
        a, b = x.real, x.imag
        power = exp(x)
        half_sine = prim.sin(0.5 * b)
        near = sum_of_products(expm1(a), prim.cos(b), -2 * half_sine, half_sine)
        complex(near if abs(a) < 1 else power.real - 1, power.imag)
    backward:
      x: grad * conj(exp(x))
    reference: mpmath.expm1
    special_values: opforge_testing.references.special_values.expm1
    ulp: {real: 1, magnitude: 4}
    examples:
      - {x: 800+0j, result: "complex(inf, 0)"}
      - {x: -50.0, gradient: {x: 1.9287498479639178e-22}}

  log:
    doc: The natural logarithm of x. The branch cut is the negative real axis.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.log(x)
      complex: |
        square, rest, power = split_log(x)
        complex(0.5 * log(square) + (rest + power * ln_2), phase(x))
    backward:
      x: grad / conj(x)
    reference: mpmath.log
    special_values: numpy.log
    ulp: {real: 1, complex: 3}
    examples:
      - {x: 0.28+0.96j, result: -2.6645352591003756e-17+1.2870022175865687j}
      - {x: "complex(-2, -0.0)", result: "complex(0.6931471805599453, -pi)"}
      - {x: 1+2j, gradient: {x: 0.2+0.4j}}

  log2:
    doc: The logarithm of x to base 2. The branch cut is the negative real axis.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.log2(x)
      complex: |
        square, rest, power = split_log(x)
        complex(0.5 * log2(square) + (rest * log2_e + power), phase(x) * log2_e)
    backward:
      x: grad * log2_e / conj(x)
    reference: opforge_testing.references.scalars.log2
    special_values: numpy.log2
    ulp: {real: 1, complex: 3}
    examples:
      - {x: 8+0j, result: 3}

  log10:
    doc: The logarithm of x to base 10. The branch cut is the negative real axis.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.log10(x)
      complex: |
        square, rest, power = split_log(x)
        complex(0.5 * log10(square) + (rest * log10_e + power * log10_2), phase(x) * log10_e)
    backward:
      x: grad * log10_e / conj(x)
    reference: mpmath.log10
    special_values: numpy.log10
    ulp: {real: 1, complex: 3}
    examples:
      - {x: 1000+0j, result: 3}

  log1p:
    doc: log(1 + x), accurate near 0. The branch cut is the real axis below -1.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.log1p(x)
      # |1 + x|^2 - 1 = a*a + b*b + 2a, from x itself and not from the rounded 1 + x.
      complex: |
        w = 1 + x
        square, rest, power = split_log_modulus(w, norm_plus(x.real, x.imag, 2 * x.real))
        complex(0.5 * log(square) + (rest + power * ln_2), phase(w))
    backward:
      x: grad / conj(1 + x)
    reference: mpmath.log1p
    special_values: opforge_testing.references.special_values.log1p
    ulp: {real: 1, complex: 3}
    examples:
      - {x: 3e-20+2e-20j, result: 3e-20+2e-20j}
      - {x: -0.2+0.6j, result: -2.2204460492503132e-17+0.6435011087932844j}
      - {x: 3e38+3e38j, result: 88.94342+0.7853982j, in: complex64}

  logaddexp:
    doc: log(exp(x1) + exp(x2)), without overflow.
    args: [x1, x2]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    kernel:
      # Near a result of 0 the two terms cancel. There it is log1p(exp(x1) + exp(x2) - 1), with as
      # many digits as the sum needs.
      real: |
        larger, smaller = (x1, x2) if x1 > x2 else (x2, x1)
        gain, error = log1p_exp((0, 0) if x1 == x2 else two_sum(smaller, -larger))
        total, total_error = two_sum(larger, gain)
        usual = total + (total_error + error if abs(total) < inf else 0)
        doubled = prim.rounded(expm1(prim.doubled(larger)) + exp(prim.doubled(smaller)))
        widened = prim.rounded(expm1(prim.widened(larger, 192)) + exp(prim.widened(smaller, 192)))
        excess = widened if prim.rarely(abs(doubled) < tiny + 32 * eps * gain * (1 - smaller)) else doubled
        log1p(excess) if prim.rarely(abs(usual) < gain / 6) else usual
      complex: |
        m, other = (x1, x2) if x1.real > x2.real else (x2, x1)
        shift = 0 if -3 < m.real < 0.4 * prim.log(huge) else m.real
        is_alone = other.real - m.real < -2000 and (isfinite(other.imag) or other.real == -inf)
        n = 0 if is_alone else other
        usual, is_sure = log_of_sum(doubled_parts(m), doubled_parts(n), shift, is_alone)
        bits = 256 + relu(prim.exponent(maximum(abs(m.imag), abs(n.imag))))
        widened, _ = log_of_sum(widened_parts(m, bits), widened_parts(n, bits), shift, is_alone)
        top = maximum(x1.real, x2.real)
        limit = top if top == -inf else top + log(exp(below(x1, top)) + exp(below(x2, top)))
        careful = shift + widened if prim.rarely(isfinite(m) and isfinite(n)) else limit
        y = careful if prim.rarely(not is_sure) else shift + usual
        complex(y.real, m.imag + signed_zero(sin(other.imag)) if y.imag == 0 and m.imag == 0 else y.imag)
    backward:
      x1: grad * conj(0.5 if x1 == x2 and isinf(x1) else sigmoid(x1 - x2))
      x2: grad * conj(0.5 if x1 == x2 and isinf(x1) else sigmoid(x2 - x1))
    reference: opforge_testing.references.scalars.logaddexp
    special_values: opforge_testing.references.special_values.logaddexp
    ulp: {real: 2, magnitude: 4}
    examples:
      - {x1: -0.6931471805599453, x2: -0.6931471805599453, result: 2.3190468138462996e-17}
      - {x1: ["complex(inf, 1)", "complex(1, nan)"], x2: [1+0j, 3000+0j], result: ["complex(inf, 1)", "complex(nan, nan)"]}
      - {x1: 1000.0, x2: 1000.0, result: 1000.6931471805599}
      - {x1: -inf, x2: -inf, result: -inf, gradient: {x1: 0.5, x2: 0.5}}

  xlogy:
    doc: x1 * log(x2), and 0 where x1 is 0 unless x2 is NaN.
    args: [x1, x2]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    kernel: 0 if x1 == 0 and x2 == x2 else x1 * log(x2)
    backward:
      x1: grad * conj(log(x2)) if x1 != 0 or x2 != 0 else 0
      x2: grad * conj(x1 / x2) if x1 != 0 or x2 != 0 else 0
    reference: opforge_testing.references.scalars.xlogy
    special_values: opforge_testing.references.special_values.xlogy
    ulp: {real: 2}
    examples:
      - {x1: 0.0, x2: 0.0, result: 0, gradient: {x1: 0, x2: 0}}

  sqrt:
    doc: The square root of x. The branch cut is the negative real axis.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.sqrt(x)
      # The larger part comes from a sum that can't cancel, and the smaller from a division.
      complex: |
        half_power = prim.floor(0.5 * prim.exponent(larger_part(x)))
        unit = scaled(x, -2 * half_power)
        steep = abs(x.imag) == inf
        larger = inf if steep else prim.scale(sqrt(0.5 * (abs(unit.real) + abs(unit))), half_power)
        smaller = larger if steep or larger == 0 else abs(x.imag) / (2 * larger)
        real_part, imag_part = (smaller, larger) if x.real < 0 else (larger, smaller)
        complex(real_part, prim.copysign(imag_part, x.imag))
    backward:
      x: grad / conj(2 * result)
    reference: mpmath.sqrt
    special_values: numpy.sqrt
    ulp: {real: 0.5, complex: 3}
    examples:
      - {x: "complex(-9, -0.0)", result: "complex(0, -3)"}

  rsqrt:
    doc: 1 / sqrt(x). The branch cut is the negative real axis.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: 1 / sqrt(x)
      # conj(sqrt(x)) / |x| rounds less than a complex division. Scaled, so that |x| is normal.
      complex: |
        half_power = prim.floor(0.5 * prim.exponent(larger_part(x)))
        unit = scaled(x, -2 * half_power)
        size = abs(unit)
        larger = sqrt(0.5 * (abs(unit.real) + size))
        major = inf if size == 0 else 0 if size == inf else larger / size
        minor = 0 if size == 0 or size == inf else abs(unit.imag) / (2 * larger * size)
        real_part, imag_part = (minor, major) if x.real < 0 else (major, minor)
        scaled(complex(real_part, prim.copysign(imag_part, -x.imag)), -half_power)
    backward:
      x: -0.5 * grad * conj(result / x)
    reference: opforge_testing.references.scalars.rsqrt
    special_values: opforge_testing.references.special_values.rsqrt
    ulp: {real: 1.5, magnitude: 4}
    examples:
      - {x: "complex(-4, -0.0)", result: "complex(0, 0.5)"}
      - {x: 0j, result: "complex(inf, -0.0)"}
      - {x: "complex(inf, 1)", result: "complex(0, -0.0)"}

  # ---- Trigonometric and hyperbolic functions

  sin:
    doc: The sine of x, in radians.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.sin(x)
      complex: swapped(sinh(swapped(x)))
    backward:
      x: grad * conj(cos(x))
    reference: mpmath.sin
    special_values: numpy.sin
    ulp: {real: 1.5, magnitude: 4}
    examples:
      - {x: 1e22, result: -0.8522008497671888}

  cos:
    doc: The cosine of x, in radians.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.cos(x)
      complex: cosh(complex(-x.imag, x.real))
    backward:
      x: -grad * conj(sin(x))
    reference: mpmath.cos
    special_values: numpy.cos
    ulp: {real: 1.5, magnitude: 4}

  tan:
    doc: The tangent of x, in radians.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.tan(x)
      complex: swapped(tanh(swapped(x)))
    # 1 + result**2 would cancel far from the real axis.
    backward:
      x: grad * conj(_sec_squared(x))
    reference: mpmath.tan
    special_values: opforge_testing.references.special_values.tan
    ulp: {real: 1.5, magnitude: 4}

  _sec_squared:
    doc: 1 / cos(x)**2, the derivative of tan.
    args: [x]
    dtypes: floats
    complex: true
    kernel: square(1 / cos(x))
    backward:
      x: 2 * grad * conj(result * tan(x))
    reference: opforge_testing.references.scalars.sec_squared

  asin:
    doc: The inverse sine of x. The branch cuts are the real axis outside -1 to 1.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.asin(x)
      complex: |
        adjacent, height = inverse_sine(x)
        complex(x.real if x.real == 0 else prim.atan2(x.real, adjacent), prim.copysign(height, x.imag))
    backward:
      x: grad / conj(sqrt(one_plus(-x)) * sqrt(one_plus(x)))
    reference: mpmath.asin
    special_values: opforge_testing.references.special_values.asin
    ulp: {real: 2, magnitude: 4}

  acos:
    doc: The inverse cosine of x. The branch cuts are the real axis outside -1 to 1.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.acos(x)
      complex: |
        adjacent, height = inverse_sine(x)
        complex(0.5 * pi if x.real == 0 else prim.atan2(adjacent, x.real), prim.copysign(height, -x.imag))
    backward:
      x: -grad / conj(sqrt(one_plus(-x)) * sqrt(one_plus(x)))
    reference: mpmath.acos
    special_values: numpy.arccos
    ulp: {real: 2, magnitude: 4}

  atan:
    doc: The inverse tangent of x. The branch cuts are the imaginary axis outside -i to i.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.atan(x)
      complex: swapped(atanh(swapped(x)))
    backward:
      x: grad * conj(_atan_slope(x))
    reference: mpmath.atan
    special_values: numpy.arctan
    ulp: {real: 2, magnitude: 4}

  _atan_slope:
    doc: 1 / (1 + x**2), the derivative of atan.
    args: [x]
    dtypes: floats
    complex: true
    kernel:
      real: 1 / prim.fma(x, x, 1)
      complex: 1 / (1 + times_i(x)) / (1 - times_i(x))
    backward:
      x: -2 * grad * conj(x * result * result)
    reference: opforge_testing.references.scalars.atan_slope

  atan2:
    doc: The angle of the point (x2, x1), from -pi to pi. Its gradient at the origin is 0.
    args: [x1, x2]
    dtypes: floats
    promote: int_to_float
    out: true
    kernel: prim.atan2(x1, x2)
    # Divided twice, since x1**2 + x2**2 overflows and underflows long before the gradient does.
    backward:
      x1: grad * (x2 / hypot(x1, x2) / hypot(x1, x2)) if not (hypot(x1, x2) == 0 or hypot(x1, x2) == inf) else 0
      x2: -grad * (x1 / hypot(x1, x2) / hypot(x1, x2)) if not (hypot(x1, x2) == 0 or hypot(x1, x2) == inf) else 0
    reference: mpmath.atan2
    special_values: numpy.arctan2
    ulp: 1.5
    examples:
      - {x1: inf, x2: 1.0, gradient: {x1: 0, x2: 0}}

  sinc:
    doc: sin(pi x) / (pi x), and 1 at 0.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    # Computed in pairs, so that little more than the sine's own error is left. From 1 / eps up,
    # every real x is whole.
    kernel:
      real: |
        general = rounded_quotient(half_turns(x)[0], times_pi(x))
        1 if abs(x) < eps else x - x if abs(x) > 1 / eps else general
      complex: |
        sine, cosine = half_turns(x.real)
        odd, even, power = scaled_hyperbolic(times_pi(x.imag))
        top_real, top_imag = pair_product(sine, even), pair_product(cosine, odd)
        bottom_power = prim.exponent(larger_part(x))
        unit = scaled(x, -bottom_power)
        c, d = unit.real, unit.imag
        norm = pair_sum(pair_product(times_pi(c), (c, 0)), pair_product(times_pi(d), (d, 0)))
        real_part = pair_sum(pair_product(top_real, (c, 0)), pair_product(top_imag, (d, 0)))
        imag_part = pair_sum(pair_product(top_imag, (c, 0)), pair_product(top_real, (-d, 0)))
        quotient = complex(rounded_quotient(real_part, norm), rounded_quotient(imag_part, norm))
        1 - pi * pi / 6 * (x * x) if larger_part(x) < eps else scaled(quotient, power - bottom_power)
    # The closed form cancels near 0, and each of its derivatives more so. The Taylor series, whose
    # terms have the ratio -u / (2k (2k + 3)), is exact at 0 up to the 29th derivative.
    backward:
      x: |
        u = pi * pi * (x * x)
        tail = 1 - u * (1 / 460) * (1 - u * (1 / 550) * (1 - u * (1 / 648) * (1 - u * (1 / 754))))
        middle = 1 - u * (1 / 238) * (1 - u * (1 / 304) * (1 - u * (1 / 378) * tail))
        front = 1 - u * (1 / 88) * (1 - u * (1 / 130) * (1 - u * (1 / 180) * middle))
        series = 1 - u * (1 / 10) * (1 - u * (1 / 28) * (1 - u * (1 / 54) * front))
        closed = (cos(pi * (x - 2 * round(0.5 * real(x)))) - result) / x
        grad * conj(-pi * pi / 3 * x * series if abs(x) < 0.5 else closed)
    reference: opforge_testing.references.scalars.sinc
    special_values: opforge_testing.references.special_values.sinc
    ulp: {real: 2, magnitude: 4}
    examples:
      - {x: [0.0, 1.0, -3.0, 1e300], result: [1, 0, 0, 0]}
      - {x: 1e-9, gradient: {x: -3.289868133696453e-09}}

  sinh:
    doc: The hyperbolic sine of x.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.sinh(x)
      complex: |
        a, b = x.real, x.imag
        odd, even, power = scaled_hyperbolic((a, 0))
        y = scaled(complex(rounded_product(odd, cos(b)), rounded_product(even, sin(b))), power)
        on_axis = a * (prim.copysign(1, cos(b)) if abs(b) < inf else 1)
        real_part = on_axis if a == 0 else inf if abs(a) == inf and not abs(b) < inf else y.real
        complex(real_part, b if b == 0 else y.imag)
    backward:
      x: grad * conj(cosh(x))
    reference: mpmath.sinh
    special_values: numpy.sinh
    ulp: {real: 2, magnitude: 4}
    examples:
      - {x: 710.4, result: 1.6663642832806496e308}

  cosh:
    doc: The hyperbolic cosine of x.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.cosh(x)
      complex: |
        a, b = x.real, x.imag
        odd, even, power = scaled_hyperbolic((a, 0))
        y = scaled(complex(rounded_product(even, cos(b)), rounded_product(odd, sin(b))), power)
        zero = signed_zero(a) * sin(b) if abs(b) < inf else 0
        real_part = inf if abs(a) == inf and not abs(b) < inf else y.real
        complex(real_part, zero if a == 0 or b == 0 else y.imag)
    backward:
      x: grad * conj(sinh(x))
    reference: mpmath.cosh
    special_values: numpy.cosh
    ulp: {real: 2, magnitude: 4}

  tanh:
    doc: The hyperbolic tangent of x.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.tanh(x)
      # With t = expm1(2|a|) nothing cancels, even at the poles. Past 20 the real part rounds to 1.
      # (t (t + 2) + 4i (t + 1) cos(b) sin(b)) / (t^2 + 4 (t + 1) cos(b)^2)
      complex: |
        a, b = x.real, x.imag
        far = abs(a) > 20
        t = expm1(40 if far else 2 * abs(a))
        weight = pair_product(two_sum(t, 1), (4 * cos(b), 0))
        t_squared = two_product(t, t)
        norm = pair_sum(t_squared, pair_product(weight, (cos(b), 0)))
        real_part = rounded_quotient(pair_sum(t_squared, (2 * t, 0)), norm)
        near_imag = rounded_quotient(pair_product(weight, (sin(b), 0)), norm)
        imag_part = 4 * sin(b) * cos(b) * exp(-2 * abs(a)) if far else near_imag
        vanishes = b == 0 or abs(a) == inf
        size = 0 if a == 0 else 1 if abs(a) == inf else real_part
        complex(prim.copysign(size, a), signed_zero(b) if vanishes else imag_part)
    # 1 - result**2 would be 0 wherever the result rounds to 1.
    backward:
      x: grad * conj(_sech_squared(x))
    reference: mpmath.tanh
    special_values: opforge_testing.references.special_values.tanh
    ulp: {real: 2, magnitude: 4}
    examples:
      - {x: 900+2j, result: 1}
      - {x: 30.0, gradient: {x: 3.502604305078608e-26}}
      - {x: 900+2j, gradient: {x: 0}}

  _sech_squared:
    doc: 1 / cosh(x)**2, the derivative of tanh. As an op, its own derivatives can't overflow.
    args: [x]
    dtypes: floats
    complex: true
    kernel:
      real: |
        decay = exp(-2 * abs(x))
        4 * decay / square(1 + decay)
      complex: square(1 / cosh(x))
    backward:
      x: -2 * grad * conj(result * tanh(x))
    reference: opforge_testing.references.scalars.sech_squared

  asinh:
    doc: The inverse hyperbolic sine of x. The branch cuts are the imaginary axis outside -i to i.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.asinh(x)
      complex: swapped(asin(swapped(x)))
    backward:
      x: grad / conj(_hypot_one(x))
    reference: mpmath.asinh
    special_values: opforge_testing.references.special_values.asinh
    ulp: {real: 2, magnitude: 4}

  _hypot_one:
    doc: sqrt(1 + x**2) without overflow, with the branch cuts of asinh.
    args: [x]
    dtypes: floats
    complex: true
    kernel:
      real: hypot(x, 1)
      complex: sqrt(1 + times_i(x)) * sqrt(1 - times_i(x))
    backward:
      x: grad * conj(x / result)
    reference: opforge_testing.references.scalars.hypot_one

  acosh:
    doc: The inverse hyperbolic cosine of x. The branch cut is the real axis below 1.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.acosh(x)
      complex: |
        turned = acos(x)
        complex(abs(turned.imag), prim.copysign(turned.real, x.imag))
    backward:
      x: grad / conj(sqrt(x - 1) * sqrt(one_plus(x)))
    reference: mpmath.acosh
    special_values: opforge_testing.references.special_values.acosh
    ulp: {real: 2, magnitude: 4}

  atanh:
    doc: The inverse hyperbolic tangent of x. The branch cuts are the real axis outside -1 to 1.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: prim.atanh(x)
      # Beside 1, where b*b underflows, the real part is log(2 / b) / 2. Far out it is that of 1 / x.
      complex: |
        a, b = abs(x.real), abs(x.imag)
        beside = a == 1 and b < eps * eps
        ratio = sqrt(2.0) / sqrt(b) if beside else 4 * a / prim.fma(1 - a, 1 - a, b * b)
        size = abs(x)
        large = size > 1 / eps
        far = 0 if size == inf else a / size / size
        real_part = 0 if a == 0 else far if large else log1p(ratio) * (1.0 if beside else 0.25)
        angle = 0.5 * pi if large and b == b else 0.5 * prim.atan2(2 * b, 0 - norm_plus(a, b, -1)[0])
        complex(prim.copysign(real_part, x.real), prim.copysign(angle, x.imag))
    backward:
      x: grad / conj(1 - x) / conj(1 + x)
    reference: mpmath.atanh
    special_values: numpy.arctanh
    ulp: {real: 2, magnitude: 4}

  # ---- Error functions

  erf:
    doc: The error function of x.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      # From 1 up the tail is so small beside the result that plain arithmetic will do for it.
      real: |
        limit = 6 if eps < 1e-10 else 4
        a = limit if abs(x) > limit else abs(x)
        logarithm = erf_tail_series(a - 1)
        power = prim.rint(logarithm)
        tail = exp2_series(logarithm - power) * prim.power_of_two(power)
        prim.fma(x, erf_series(x * x), x) if a < 1 else prim.copysign(1 - tail, x)
      complex: |
        less_one = error_function(1, x, False)
        y = two_over_root_pi * x if larger_part(x) < sqrt(eps) / 4 else less_one if x.real < 0 else complex(0, 0) - less_one
        is_kept = x.imag == 0 or (x.real == 0 and abs(x.imag) == inf)
        complex(x.real if x.real == 0 else y.real, x.imag if is_kept else y.imag)
    backward:
      x: grad * two_over_root_pi * conj(exp(-square(x)))
    reference: opforge_testing.references.scalars.erf
    special_values: opforge_testing.references.special_values.erf
    ulp: {real: 1.5, magnitude: 4}
    examples:
      - {x: ["complex(inf, 1)", "complex(0, -inf)", "complex(-0.0, 0)"], result: [1, "complex(0, -inf)", "complex(-0.0, 0)"]}

  erfc:
    doc: 1 - erf(x), accurate where it is small.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel:
      real: |
        a = minimum(abs(x), 28 if eps < 1e-10 else 11)
        t = a / (a + 3)
        tail = gaussian_tail(a, 1, t * erfc_series(t - 0.375), 1, 1, 2)
        2 - tail if x < 0 else tail
      complex: |
        mirrored = error_function(2.0 if x.real < 0 else 0.0, x, False)
        y = complex(0, 0) - mirrored if x.real < 0 else mirrored
        is_kept = x.imag == 0 or (x.real == 0 and abs(x.imag) == inf)
        complex(1 if x.real == 0 else y.real, -x.imag if is_kept else y.imag)
    backward:
      x: grad * -two_over_root_pi * conj(exp(-square(x)))
    reference: opforge_testing.references.scalars.erfc
    special_values: opforge_testing.references.special_values.erfc
    ulp: {real: 2, magnitude: 4}
    examples:
      - {x: ["complex(inf, 1)", "complex(-inf, 1)", "complex(0, inf)"], result: [0, 2, "complex(1, -inf)"]}

  # ---- Activations

  relu:
    doc: The larger of x and 0, or NaN if x is. Its gradient at 0 is 0.
    args: [x]
    dtypes: [ints, floats]
    out: true
    method: true
    kernel: 0 if x <= 0 else x
    backward:
      x: 0 if result <= 0 else grad
    reference: opforge_testing.references.scalars.relu
    special_values: opforge_testing.references.special_values.relu
    ulp: 0
    examples:
      - {x: [-1.0, 0.0, 2.0], gradient: {x: [0, 0, 1]}}

  sigmoid:
    doc: The logistic function, 1 / (1 + exp(-x)).
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    # Written in exp(-|a|), which can't overflow.
    kernel:
      real: |
        decay = exp(-abs(x))
        top, inverse = decay if x < 0 else 1, 1 / (1 + decay)
        rough = top * inverse
        prim.fma(prim.fma(-rough, decay, top - rough), inverse, rough)
      # With gap = 1 - decay and rise = 1 + cos(b), |1 + exp(-|a| + ib)|^2 = gap^2 + 2 decay rise.
      # Near a pole both are small, so they come from expm1 and from the half angle.
      complex: |
        a, b = x.real, x.imag
        close = abs(a) < ln_2
        change, direct = expm1(-abs(a)), exp(-abs(a))
        decay = two_sum(1, change) if close else (direct, 0)
        gap = (-change, 0) if close else two_sum(1, -direct)
        rise = two_product(2 * cos(0.5 * b), cos(0.5 * b)) if cos(b) < -0.75 else two_sum(1, cos(b))
        lift = pair_product(decay, rise)
        norm = pair_sum(pair_product(gap, gap), (2 * lift[0], 2 * lift[1]))
        left = pair_product(decay, pair_sum(rise, (-gap[0], -gap[1])))
        real_part = rounded_quotient(left if a < 0 else pair_sum(gap, lift), norm)
        imag_part = rounded_quotient(pair_product(decay, (sin(b), 0)), norm)
        limit = complex(1.0 if a > 0 else 0.0, signed_zero(b))
        limit if abs(a) == inf else complex(real_part, b if b == 0 else imag_part)
    # 1 - result would be 0 wherever the result rounds to 1.
    backward:
      x: grad * conj(result * sigmoid(-x))
    reference: mpmath.sigmoid
    special_values: opforge_testing.references.special_values.sigmoid
    ulp: {real: 2, magnitude: 4}
    examples:
      - {x: 50.0, gradient: {x: 1.9287498479639178e-22}}

  softplus:
    doc: log(1 + exp(x)), without overflow.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    kernel:
      real: |
        gain, error = log1p_exp((-abs(x), 0))
        relu(x) + (gain + error)
      complex: logaddexp(x, complex(0, -0.0))
    backward:
      x: grad * conj(sigmoid(x))
    reference: opforge_testing.references.scalars.softplus
    special_values: opforge_testing.references.special_values.softplus
    ulp: {real: 2, magnitude: 4}
    examples:
      - {x: ["complex(inf, 0)", "complex(inf, 1)", "complex(-inf, -1)"], result: ["complex(inf, 0)", "complex(inf, 1)", "complex(0, -0.0)"]}

  gelu:
    doc: x times the normal distribution function of x.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    kernel:
      real: |
        limit = 40 if eps < 1e-10 else 15
        a = limit if abs(x) > limit else abs(x)
        t = a / (a + 4)
        (x if x >= 0 else -0.0) - gaussian_tail(a, 0.5, t * normal_series(t - 0.375), a, 2, 2.5)
      # Left of its minimum it falls, which turns the sign of a zero imaginary part.
      complex: |
        y = (0 if x.real < 0 else x) if erfc_vanishes(x) else error_function(0.0 if x.real < 0 else 2.0, x, True)
        complex(y.real, (-x.imag if x.real < -0.7517915246935645 else x.imag) if x.imag == 0 else y.imag)
    backward:
      x: |
        bump = 0 if real(square(x)) > 1600 else 0.3989422804014327 * x * exp(-0.5 * square(x))
        grad * conj(0.5 * erfc(-0.7071067811865476 * x) + bump)
    reference: opforge_testing.references.scalars.gelu
    special_values: opforge_testing.references.special_values.gelu
    ulp: {real: 2, magnitude: 4}
    examples:
      - {x: "complex(1, -0.0)", result: "complex(0.8413447460685429, -0.0)"}

  # ---- Comparisons and logic

  equal: &comparison
    doc: Whether x1 equals x2.
    args: [x1, x2]
    dtypes: [bool, ints, floats]
    complex: true
    promote: order
    result: bool
    out: true
    operator: "=="
    kernel:
      default: prim.equal(x1, x2)
      complex: x1.real == x2.real and x1.imag == x2.imag
    reference: operator.eq
    special_values: numpy.equal

  not_equal:
    <<: *comparison
    doc: Whether x1 differs from x2.
    operator: "!="
    kernel:
      default: prim.not_equal(x1, x2)
      complex: x1.real != x2.real or x1.imag != x2.imag
    reference: operator.ne
    special_values: numpy.not_equal

  less: &ordering
    <<: *comparison
    doc: Whether x1 is less than x2.
    complex: false
    operator: "<"
    kernel: prim.less(x1, x2)
    reference: operator.lt
    special_values: numpy.less

  less_equal:
    <<: *ordering
    doc: Whether x1 is at most x2.
    operator: "<="
    kernel: prim.less_equal(x1, x2)
    reference: operator.le
    special_values: numpy.less_equal

  greater:
    <<: *ordering
    doc: Whether x1 is greater than x2.
    operator: ">"
    kernel: x2 < x1
    reference: operator.gt
    special_values: numpy.greater

  greater_equal:
    <<: *ordering
    doc: Whether x1 is at least x2.
    operator: ">="
    kernel: x2 <= x1
    reference: operator.ge
    special_values: numpy.greater_equal

  isnan: &classification
    doc: Whether x, or either of its parts, is NaN.
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    result: bool
    out: true
    method: true
    kernel: x != x
    reference: mpmath.isnan
    special_values: numpy.isnan

  isinf:
    <<: *classification
    doc: Whether x, or either of its parts, is infinite.
    kernel:
      default: "False"
      real: abs(x) == inf
      complex: isinf(x.real) or isinf(x.imag)
    reference: mpmath.isinf
    special_values: numpy.isinf

  isfinite:
    <<: *classification
    doc: Whether x is neither infinite nor NaN, in either of its parts.
    kernel:
      default: "True"
      real: abs(x) < inf
      complex: isfinite(x.real) and isfinite(x.imag)
    reference: mpmath.isfinite
    special_values: numpy.isfinite

  signbit:
    <<: *classification
    doc: Whether the sign bit of x is set, as it is in -0.0.
    dtypes: [ints, floats]
    complex: false
    kernel:
      int: x < 0
      real: prim.signbit(x)
    reference: opforge_testing.references.scalars.signbit
    special_values: numpy.signbit

  logical_and:
    doc: Whether both x1 and x2 are true.
    args: [x1, x2]
    dtypes: bool
    out: true
    operator: and
    kernel: x1 & x2
    reference: operator.and_

  logical_or:
    doc: Whether x1 or x2 is true.
    args: [x1, x2]
    dtypes: bool
    out: true
    operator: or
    kernel: x1 | x2
    reference: operator.or_

  logical_xor:
    doc: Whether exactly one of x1 and x2 is true.
    args: [x1, x2]
    dtypes: bool
    out: true
    kernel: x1 != x2
    reference: operator.xor

  logical_not:
    doc: Whether x is false.
    args: [x]
    dtypes: bool
    out: true
    operator: not
    kernel: ~x
    reference: operator.not_

  bitwise_and:
    doc: The bits that are set in both x1 and x2.
    args: [x1, x2]
    dtypes: [bool, ints]
    out: true
    operator: "&"
    kernel: prim.bit_and(x1, x2)
    reference: operator.and_

  bitwise_or:
    doc: The bits that are set in x1 or x2.
    args: [x1, x2]
    dtypes: [bool, ints]
    out: true
    operator: "|"
    kernel: prim.bit_or(x1, x2)
    reference: operator.or_

  bitwise_xor:
    doc: The bits that are set in exactly one of x1 and x2.
    args: [x1, x2]
    dtypes: [bool, ints]
    out: true
    operator: "^"
    kernel: (x1 | x2) & ~(x1 & x2)
    reference: operator.xor

  bitwise_left_shift:
    doc: x1 shifted left by x2 bits. A negative count, or one of the width or more, gives 0.
    args: [x1, x2]
    dtypes: ints
    out: true
    operator: "<<"
    kernel: prim.shift_left(x1, x2)
    reference: opforge_testing.references.scalars.left_shift
    examples:
      - {x1: [5, 5, 5], x2: [32, 31, -1], result: [0, -2147483648, 0], in: int32}

  bitwise_right_shift:
    doc: |
      x1 shifted right by x2 bits, keeping its sign.

      A negative count, or one of the width or more, gives 0, or -1 for a negative x1.
    args: [x1, x2]
    dtypes: ints
    out: true
    operator: ">>"
    kernel: prim.shift_right(x1, x2)
    reference: opforge_testing.references.scalars.right_shift
    examples:
      - {x1: [-5, 5, -5], x2: [40, 40, 1], result: [-1, 0, -3], in: int32}

  bitwise_invert:
    doc: x with every bit flipped.
    args: [x]
    dtypes: [bool, ints]
    out: true
    operator: "~"
    kernel: prim.bit_not(x)
    reference: opforge_testing.references.scalars.invert

  where:
    doc: x1 where the condition holds, and x2 elsewhere.
    args: [condition: bool, x1, x2]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: x1 if condition else x2
    backward: auto
    reference: opforge_testing.references.scalars.where
    special_values: numpy.where
    ulp: 0

  # ---- Conversion and creation

  astype:
    doc: |
      x in another dtype. With copy=False, x itself if nothing would change.

      A float becomes an integer by truncation, and wraps; NaN and values beyond 64 bits give 0.
      Complex to real is refused: take real() or abs().
    args: [x]
    params:
      dtype: dtype
      copy: copy = True
      device: device = None
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    method: true
    kernel: x
    backward:
      x: grad
    reference: opforge_testing.references.scalars.identity
    ulp: 0
    cases:
      - {x: [5], dtype: bool}
      - {x: [5], dtype: int16}
      - {x: [5], dtype: uint64}
      - {x: [5], dtype: float16}
      - {x: [5], dtype: float64}
      - {x: [5], dtype: complex64}

  zeros: &constant
    doc: A tensor of zeros, float64 unless a dtype is given.
    args: []
    params:
      shape: shape
      dtype: dtype = None
      device: device = None
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: "False"
    reference: opforge_testing.references.scalars.zero
    ulp: 0
    cases:
      - {shape: [2, 3]}
      - {shape: []}
      - {shape: [0, 2]}

  ones:
    <<: *constant
    doc: A tensor of ones, float64 unless a dtype is given.
    kernel: "True"
    reference: opforge_testing.references.scalars.one

  empty:
    <<: *constant
    doc: A tensor to be written into. It holds zeros, so that no old memory shows.

  full:
    <<: *constant
    doc: A tensor filled with fill_value, and of its dtype unless one is given.
    args: [fill_value]
    order: [shape, fill_value]
    kernel: fill_value
    backward:
      fill_value: grad
    reference: opforge_testing.references.scalars.identity
    cases:
      - {shape: [2, 3], fill_value: []}
      - {shape: [2, 3], fill_value: [3]}
      - {shape: [0, 2], fill_value: []}

  arange:
    doc: The numbers from start up to stop, without it, in steps. With one argument, from 0 up to it.
    kind: external
    args: []
    params:
      start: number
      stop: number = None
      step: number = 1
      dtype: dtype = None
      device: device = None
    dtypes: [ints, floats]
    out: true
    function: opforge_core._externals.arrays.arange
    shape: shapes.range(start, stop, step)
    reference: opforge_testing.references.arrays.arange
    cases:
      - {start: 5}
      - {start: 2, stop: 11, step: 3}
      - {start: 9, stop: 2, step: -2}
      - {start: 3, stop: 3}
      - {start: 0.1, stop: 2, step: 0.3, dtype: float32}

  zeros_like: &constant_like
    doc: Zeros of x's shape, and of its dtype and device unless others are given.
    kind: composite
    args: [x: like]
    params:
      dtype: dtype = None
      device: device = None
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: zeros(x.shape, dtype, device)
    reference: numpy.zeros_like
    ulp: 0

  ones_like:
    <<: *constant_like
    doc: Ones of x's shape, and of its dtype and device unless others are given.
    kernel: ones(x.shape, dtype, device)
    reference: numpy.ones_like

  empty_like:
    <<: *constant_like
    doc: A tensor like x, to be written into. It holds zeros, so that no old memory shows.

  full_like:
    <<: *constant_like
    doc: fill_value in x's shape, and in its dtype and device unless others are given.
    args: [x: like, fill_value]
    kernel: full(x.shape, fill_value, dtype, device)
    reference: opforge_testing.references.arrays.full_like
    cases:
      - {x: [2, 3], fill_value: []}

  linspace:
    doc: num evenly spaced numbers from start to stop, which is left out unless endpoint is true.
    kind: external
    args: []
    params:
      start: number
      stop: number
      num: int
      dtype: dtype = None
      device: device = None
      endpoint: bool = True
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    function: opforge_core._externals.arrays.linspace
    shape: (shapes.non_negative("num", num),)
    reference: opforge_testing.references.arrays.linspace
    cases:
      - {start: 1, stop: 3, num: 7}
      - {start: 2.5, stop: 0.5, num: 4, endpoint: false}
      - {start: 1, stop: 3, num: 1}
      - {start: 1, stop: 3, num: 0}
    examples:
      - {start: -1.5e308, stop: 1.5e308, num: 3, result: [-1.5e308, 0, 1.5e308]}
      - {start: 1j, stop: 2, num: 3, result: [1j, 1+0.5j, 2], in: complex128}

  eye:
    doc: A matrix with ones on the k-th diagonal above the main one, and zeros elsewhere.
    kind: external
    args: []
    params:
      n_rows: int
      n_cols: int = None
      k: int = 0
      dtype: dtype = None
      device: device = None
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    function: opforge_core._externals.arrays.eye
    shape: |
      shapes.non_negative("n_rows", n_rows), n_rows if n_cols is None else shapes.non_negative("n_cols", n_cols)
    reference: opforge_testing.references.arrays.eye
    ulp: 0
    cases:
      - {n_rows: 3}
      - {n_rows: 2, n_cols: 4, k: 1}
      - {n_rows: 4, n_cols: 2, k: -3}
      - {n_rows: 0}

  meshgrid:
    doc: |
      Coordinate grids from vectors, as read-only views.

      With indexing "xy" the first two axes are swapped, so that the first vector runs along rows.
    kind: composite
    args: [arrays: variadic]
    params:
      indexing: one_of(xy, ij) = xy
    dtypes: [bool, ints, floats]
    complex: true
    length: arrays.size
    kernel: |
      forms = shapes.grid(arrays.shape, indexing == "xy", position)
      broadcast_to(reshape(arrays[position], forms[0]), forms[1])
    reference: numpy.meshgrid
    ulp: 0
    cases:
      - {arrays: [[3]]}
      - {arrays: [[2], [3], [2]]}
      - {arrays: [[2], [3], [1]], indexing: ij}

  tril: &triangle
    doc: x with zeros above the k-th diagonal of its last two axes.
    kind: composite
    args: [x]
    params:
      k: int = 0
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: x if diagonal_numbers(x.shape) <= k else False
    reference: numpy.tril
    ulp: 0
    cases:
      - {x: [3, 3]}
      - {x: [2, 2, 3], k: 1}
      - {x: [4, 2], k: -1}

  triu:
    <<: *triangle
    doc: x with zeros below the k-th diagonal of its last two axes.
    kernel: x if diagonal_numbers(x.shape) >= k else False
    reference: numpy.triu

  # ---- Reductions and scans

  sum:
    doc: The sum of x over the axes, added pairwise. Small integers are summed in 64 bits.
    kind: reduction
    args: [x]
    params:
      dtype: dtype = None
    dtypes: [ints, floats]
    complex: true
    promote: widen_ints
    out: true
    method: true
    start: 0
    combine: left + right
    backward:
      x: grad
    reference: opforge_testing.references.folds.sum
    cases:
      - {x: [4], dtype: complex128}

  prod:
    doc: The product of x over the axes. Small integers are multiplied in 64 bits.
    kind: reduction
    args: [x]
    params:
      dtype: dtype = None
    dtypes: [ints, floats]
    complex: true
    promote: widen_ints
    out: true
    method: true
    # A power of two is kept apart, so that only the whole product can overflow or underflow.
    <<: &multiplying
      start:
        int: 1
        default: 1.0, 0.0
      element:
        int: x
        default: in_window(x, 0.0)
      combine:
        int: left * right
        default: window_product(left, right)
      finish:
        int: state
        default: _ldexp(state[0], state[1])
      quick:
        start: 1
        combine: left * right
    # The product of the others is that of those before times that of those after. result / x
    # would fail at a zero.
    backward:
      x: |
        order, upstream = shapes.moved_last(x.ndim, axis), past_half(grad)
        moved = permute_dims(conjugated(astype(x, upstream.dtype, copy=False)), order)
        lanes = reshape(moved, shapes.merged_last(x.shape, axis))
        along = lanes.ndim - 1
        factors, steps, _, whole = balanced(lanes, along)
        others = products_before(factors, along) * flip(products_before(flip(factors, along), along), along)
        gradient = _ldexp(reshape(upstream, whole.shape) * others, whole + steps)
        permute_dims(reshape(gradient, moved.shape), shapes.inverse(order))
    reference: opforge_testing.references.folds.prod
    cases:
      - {x: [4], dtype: complex128}
    examples:
      - {x: [5.0, 0.0, 7.0], result: 0, gradient: {x: [0, 35, 0]}}
      - {x: [5.0, 0.0, 0.0], gradient: {x: [0, 0, 0]}}
      - {x: [0, 1e30, 1e30, 1e30], result: 0, gradient: {x: [inf, 0, 0, 0]}, in: float32}
      - {x: [1e-200, 1e-200, 1e200, 1e200], result: 1, gradient: {x: [1e200, 1e200, 1e-200, 1e-200]}}
      - {x: [1e-200, 1e-200], result: 0, gradient: {x: [1e-200, 1e-200]}}

  _ldexp:
    doc: x times 2 to the nearest whole power, rounded once.
    args: [x, power: real]
    dtypes: floats
    complex: true
    kernel:
      real: prim.scale(x, prim.rint(clamped(power, 3000)))
      complex: complex(_ldexp(x.real, power), _ldexp(x.imag, power))
    backward:
      x: _ldexp(grad, power)
      power: none
    reference: opforge_testing.references.scalars.ldexp
    domain: {power: [-4000, 4000]}
    ulp: {real: 0.5, complex: 0.5}

  _octaves:
    doc: log2(abs(x)) as a constant, or 0 where that isn't finite.
    args: [x]
    dtypes: floats
    complex: true
    result: real
    kernel:
      real: log2(abs(x)) if 0 < abs(x) < inf else 0
      complex: real(log2(x)) if x != 0 and isfinite(x) else 0
    backward: none
    reference: opforge_testing.references.scalars.octaves
    ulp: 3

  _weighted:
    doc: weight * x, where x may be infinite or NaN and still stand for a number, so that a weight of 0 gives 0.
    args: [weight, x]
    dtypes: floats
    complex: true
    kernel: 0 if weight == 0 and not isfinite(x) else weight * x
    backward:
      weight: _weighted(grad, conj(x))
      x: _weighted(conj(weight), grad)
    reference: operator.mul
    examples:
      - {weight: [0.0, 0.0, 2.0], x: [nan, inf, inf], result: [0, 0, inf]}

  max:
    doc: The largest element of x over the axes, or NaN if there is one. Ties share the gradient evenly.
    kind: reduction
    args: [x]
    dtypes: [bool, ints, floats]
    out: true
    method: true
    combine: maximum(left, right)
    backward:
      x: |
        is_largest = x == result or x != x
        past_half(grad) / sum(is_largest, axis, past_half(grad).dtype, True) if is_largest else 0
    reference: opforge_testing.references.folds.max
    ulp: 0
    examples:
      - {x: [4.0, 1.0, 4.0], result: 4, gradient: {x: [0.5, 0, 0.5]}}
      - {x: [[nan, 1, 2], [1, nan, 2], [1, 2, nan]], axis: 1, result: [nan, nan, nan]}

  min:
    doc: The smallest element of x over the axes, or NaN if there is one. Ties share the gradient evenly.
    kind: reduction
    args: [x]
    dtypes: [bool, ints, floats]
    out: true
    method: true
    combine: minimum(left, right)
    backward:
      x: |
        is_smallest = x == result or x != x
        past_half(grad) / sum(is_smallest, axis, past_half(grad).dtype, True) if is_smallest else 0
    reference: opforge_testing.references.folds.min
    ulp: 0
    examples:
      - {x: [1.0, 4.0, 1.0], result: 1, gradient: {x: [0.5, 0, 0.5]}}
      - {x: [[nan, 1, 2], [1, nan, 2], [1, 2, nan]], axis: 1, result: [nan, nan, nan]}

  # These folds take a divisor, since a loop that converts `count` to a float isn't vectorised.
  _sum_over: &summing_over
    doc: The sum of x over the axes, divided by the divisor. It may be finite though the sum overflows.
    kind: reduction
    args: [x]
    params:
      divisor: float = 1.0
    dtypes: [float32, float64]
    complex: true
    start: 0.0, 0.0
    element: x, x * spare
    combine: left[0] + right[0], left[1] + right[1]
    finish:
      real: finite_mean(state[0], state[1], divisor)
      complex: |
        total, spare_total = state
        complex(finite_mean(total.real, spare_total.real, divisor), finite_mean(total.imag, spare_total.imag, divisor))
    quick:
      combine: left + right
      finish: state / divisor
    backward:
      x: grad / divisor
    reference: opforge_testing.references.folds.sum_over
    domain: {divisor: [1, 1e6]}

  mean:
    doc: The mean of x over the axes, added pairwise. It is finite even if the sum overflows.
    kind: composite
    args: [x]
    params:
      axis: axes = None
      keepdims: bool = False
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel: _sum_over(x, axis=axis, divisor=shapes.count(x.shape, axis), keepdims=keepdims)
    reference: opforge_testing.references.folds.mean
    cases:
      - {x: [7]}
      - {x: [3, 4], axis: 0}
      - {x: [2, 3, 4], axis: [0, -1], keepdims: true}
      - {x: []}
      - {x: [0, 3], axis: 1}
    examples:
      - {x: [3e38, 3e38], result: 3e38, in: float32}
      - {x: [[1e308, 1e308, -1e308, -1e308], [inf, 1, 1, 1], [inf, -inf, 1, 1]], axis: 1, result: [0, inf, nan]}

  _squared_deviations:
    doc: The sum of |x - centre|**2 over the axes.
    kind: reduction
    args: [x, centre]
    dtypes: floats
    complex: true
    result: real
    start: 0.0
    element:
      real: (x - centre) ** 2
      complex: squared_size(x - centre)
    combine: left + right
    backward:
      x: 2 * grad * (x - centre)
      centre: 2 * grad * (centre - x)
    reference: opforge_testing.references.folds.squared_deviations

  _squared_deviations_over:
    doc: _squared_deviations divided by the divisor. It may be finite though a square overflows.
    kind: reduction
    args: [x, centre]
    params:
      divisor: float = 1.0
    dtypes: [float32, float64]
    complex: true
    result: real
    start: 0.0, 0.0
    element:
      real: (x - centre) ** 2, (x - centre) * spare * (x - centre)
      complex: squared_size(x - centre), squared_size((x - centre) * spare ** 0.5)
    combine: left[0] + right[0], left[1] + right[1]
    finish: mean_from(state[0], state[1], divisor)
    quick:
      element:
        real: (x - centre) ** 2
        complex: squared_size(x - centre)
      combine: left + right
      finish: state / divisor
    backward:
      x: 2 * grad / divisor * (x - centre)
      centre: 2 * grad / divisor * (centre - x)
    reference: opforge_testing.references.folds.squared_deviations_over
    domain: {divisor: [1, 1e6]}
    examples:
      - {x: [3e19, 0, 0, 0], centre: [0, 0, 0, 0], divisor: 4, result: 2.25e38, in: float32}

  _centre:
    <<: *summing_over
    doc: _sum_over as a constant.
    backward: none

  _moments:
    doc: |
      The mean and the variance of (x - centre) * scale over `size` elements, and that scale.

      The centre is a constant near the mean, and `shift` makes up for both its rounding and its
      gradient. The scale is a constant power of two, from about low to high, that brings the norm of
      the deviations from their mean within `reach` octaves of 1.
    kind: reduction
    args: [x, centre]
    params:
      size: float = 100000.0
      freedom: float = 1.0
      reach: float = 0.0
      low: float = 0.0
      high: float = 1024.0
    results: [shift, variance: real, scale: real]
    dtypes: [float32, float64]
    complex: true
    start: 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    element:
      real: |
        lowered, plain, raised = spread_terms(x, centre)
        lowered, lowered ** 2, plain, plain ** 2, raised, raised ** 2
      complex: |
        lowered, plain, raised = spread_terms(x, centre)
        lowered, squared_size(lowered), plain, squared_size(plain), raised, squared_size(raised)
    combine: left[0] + right[0], left[1] + right[1], left[2] + right[2], left[3] + right[3], left[4] + right[4], left[5] + right[5]
    finish:
      real: real_moments(spread_in_range(state), size, freedom, reach, low, high)
      complex: complex_moments(spread_in_range(state), size, freedom, reach, low, high)
    quick:
      element:
        real: x - centre, (x - centre) ** 2
        complex: x - centre, squared_size(x - centre)
      combine: left[0] + right[0], left[1] + right[1]
      finish:
        real: real_moments((state[0], state[1], 0.0), size, freedom, reach, low, high)
        complex: complex_moments((state[0], state[1], 0.0), size, freedom, reach, low, high)
    backward:
      x: |
        factor = 2 * grad.variance / freedom * result.scale
        _rescaled(x, centre, result.scale, result.shift, factor, grad.shift / size * result.scale)
      centre: none
    reference: opforge_testing.references.folds.moments
    domain: {size: [1e5, 1e6], freedom: [0.5, 1e6], reach: [0, 21], low: [0, 1], high: [1, 1e30]}

  _rescaled:
    doc: ((x - centre) * scale - shift) * factor + offset, where centre and scale are constants.
    args: [x, centre, scale: real, shift, factor: real, offset]
    dtypes: [float32, float64]
    complex: true
    # A small scale borrows a large factor's power of two, or the deviation could underflow first.
    kernel: |
      lift = prim.power_of_two(prim.exponent(factor))
      lifted = (deviation(x, centre, scale * lift) - shift * lift) * (factor / lift)
      usual = (deviation(x, centre, scale) - shift) * factor
      (lifted if prim.rarely(scale < 1 and abs(factor) > 2.0 ** 40 and larger_part(shift) < 1) else usual) + offset
    backward:
      x: grad * factor * scale
      centre: none
      scale: none
      shift: -grad * factor
      factor: grad * conj(_rescaled(x, centre, scale, shift, 1, 0))
      offset: grad
    reference: opforge_testing.references.scalars.rescaled
    domain: {scale: [0, 4]}

  _unscaled_variance:
    doc: variance / scale**2 for a constant scale.
    args: [variance, scale]
    dtypes: [float32, float64]
    kernel: variance / scale / scale
    backward:
      variance: _unscaled_variance(grad, scale)
      scale: none
    reference: opforge_testing.references.scalars.unscaled_variance
    domain: {scale: [1e-6, 1]}

  _unscaled_root:
    doc: sqrt(variance) / scale for a constant scale. Its gradient at 0 is 0.
    args: [variance, scale]
    dtypes: [float32, float64]
    kernel: sqrt(variance) / scale
    backward:
      variance: grad / (2 * sqrt(variance)) / scale if variance != 0 else 0
      scale: none
    reference: opforge_testing.references.scalars.unscaled_root
    domain: {variance: [0, inf], scale: [1e-6, 1e6]}

  var: &spread
    doc: |
      The variance of x over the axes: the squared deviations from the mean, over their count less
      the correction. NaN if that isn't positive.
    kind: composite
    args: [x]
    params:
      axis: axes = None
      correction: float = 0.0
      keepdims: bool = False
    dtypes: floats
    complex: true
    promote: int_to_float
    result: real
    out: true
    method: true
    # Squares that need a scale beyond these leave the variance itself out of range.
    kernel: |
      variance, scale = scaled_variance(x, axis, correction, keepdims, 2.0 ** -20, 1.0)
      _unscaled_variance(variance, scale)
    reference: opforge_testing.references.folds.var
    cases:
      - {x: [7]}
      - {x: [3, 4], axis: 0, correction: 1}
      - {x: [2, 2, 3], axis: [0, -1], correction: 0.5, keepdims: true}
    examples:
      - {x: [1000000001.0, 1000000002.0, 1000000003.0], correction: 1, result: 1}
      - {x: [1.0, 2.0], correction: 2, result: nan}
      - {x: [10000001, 10000002], result: 0.25, gradient: {x: [-0.5, 0.5]}, in: float32}
      - {x: [3e19, 0, 0, 0], result: 1.6875e38, in: float32}
      - {x: [3e38, 3e38, 3e38], result: 0, gradient: {x: [0, 0, 0]}, in: float32}
      - {x: [-1e300, 1e300], result: inf, gradient: {x: [-1e300, 1e300]}}

  std:
    <<: *spread
    doc: The square root of var. Its gradient is 0 where the elements are all equal.
    kernel: |
      variance, scale = scaled_variance(x, axis, correction, keepdims, 0.0, inf)
      _unscaled_root(variance, scale)
    reference: opforge_testing.references.folds.std
    examples:
      - {x: [2.0, 2.0], result: 0, gradient: {x: [0, 0]}}
      - {x: [0.1, 0.1, 0.1], result: 0, gradient: {x: [0, 0, 0]}}
      - {x: [1e-25, 3e-25], result: 1e-25, gradient: {x: [-0.5, 0.5]}, in: float32}
      - {x: [-1.5e308, 1.5e308], result: 1.5e308, gradient: {x: [-0.5, 0.5]}}

  logsumexp:
    doc: log(sum(exp(x))) over the axes, without overflow.
    kind: reduction
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    # The state is the largest real part, and the sum of exp(x) on that scale. A real sum leaves out
    # the largest element's own 1, so that a result near 0 keeps its digits.
    start: -inf, 0.0
    element:
      real: x, 0.0
      complex: x.real, polar(1.0, x.imag)
    combine:
      real: merged_exponentials(left, right)
      complex: |
        larger, smaller, ratio = by_scale(left, right)
        larger[0], larger[1] + smaller[1] * ratio
    finish:
      real: state[0] + log1p(state[1])
      complex: state[0] + log(state[1])
    backward:
      x: _weighted(grad, conjugated(softmax(x, shapes.transform_axes(x.ndim, None, axis))))
    reference: opforge_testing.references.folds.logsumexp
    examples:
      - {x: [0.0, -50.0], result: 1.9287498479639178e-22}
      - {x: [[-inf, -inf], [inf, inf], [inf, 1], [nan, inf], [1e308, 1e308]], axis: 1, result: [-inf, inf, inf, nan, 1e308]}
      - {x: [1e30, 1e30, -inf], gradient: {x: [0.5, 0.5, 0]}}
      - {x: [[0.0, 0.0], [-inf, -inf]], axis: 1, grad: [1, 0], gradient: {x: [[0.5, 0.5], [0, 0]]}}

  _peak:
    doc: The largest real part over the axes, as a constant, for a shift that cancels.
    kind: reduction
    args: [x]
    dtypes: floats
    complex: true
    result: real
    start: -inf
    element: real(x)
    combine: maximum(left, right)
    backward: none
    reference: opforge_testing.references.folds.peak
    ulp: 0

  _exp_below:
    doc: exp(x - peak) in one pass.
    args: [x, peak: real]
    dtypes: floats
    complex: true
    kernel: exp(x - peak)
    backward:
      x: _weighted(grad, conj(result))
      peak: -_weighted(grad, conj(result))
    reference: opforge_testing.references.scalars.exp_below

  # Where one weight is nearly the whole sum, the gradient through it and that through the sum would
  # cancel. So the sum is kept in two parts, and a weight that leads alone enters only as its part.
  _split_sum:
    doc: The sums over the axes of the elements whose real part is above a half, and of the rest.
    kind: reduction
    args: [x]
    results: [leading, rest]
    dtypes: floats
    complex: true
    start: 0.0, 0.0
    element: (x, 0) if real(x) > 0.5 else (0, x)
    combine: left[0] + right[0], left[1] + right[1]
    backward:
      x: grad.leading if real(x) > 0.5 else grad.rest
    reference: opforge_testing.references.folds.split_sum

  _share:
    doc: weight / (leading + rest), with leading in the place of a weight that leads alone.
    args: [weight, leading, rest]
    dtypes: [float32, float64]
    complex: true
    kernel: (leading if leads_alone(weight, leading) else weight) / (leading + rest)
    backward: &share_gradients
      weight: 0 if leads_alone(weight, leading) or is_unused(grad, rest) else grad * conj(1 / (leading + rest))
      leading: share_slope(grad, rest if leads_alone(weight, leading) else -weight, leading, rest)
      rest: share_slope(grad, -leading if leads_alone(weight, leading) else -weight, leading, rest)
    reference: opforge_testing.references.scalars.share
    domain: {weight: [-1, 1], leading: [1, 1e6], rest: [0, 1e6]}

  _split_log:
    doc: log(leading + rest) as two terms, of which the first is log(leading).
    args: [leading, rest]
    results: [lead, tail]
    dtypes: [float32, float64]
    kernel: log(leading), log1p(rest / leading)
    backward:
      leading: |
        slope = (grad.lead - grad.tail * (rest / (leading + rest))) / leading
        0 if is_unused(grad.tail, rest) and grad.lead == 0 else slope
      rest: 0 if is_unused(grad.tail, rest) else grad.tail / (leading + rest)
    reference: opforge_testing.references.scalars.split_log
    domain: {leading: [1, 1e6], rest: [0, 1e6]}
    examples:
      - {leading: 1, rest: nan, grad: 0, gradient: {leading: 0, rest: 0}}

  _log_share:
    doc: x - peak - lead - tail for a constant peak, or just -tail for an x whose weight leads alone.
    args: [x, peak, weight, lead, tail]
    dtypes: [float32, float64]
    kernel: (0 if weight > 0.5 and lead < 0.25 else x - peak - lead) - tail
    backward:
      x: 0 if weight > 0.5 and lead < 0.25 else grad
      peak: none
      weight: none
      lead: 0 if weight > 0.5 and lead < 0.25 else -grad
      tail: -grad
    reference: opforge_testing.references.scalars.log_share
    domain: {weight: [0, 1], lead: [0, 20], tail: [0, 20]}

  softmax: &normalising
    doc: exp(x) over its sum along the axes, without overflow.
    kind: composite
    args: [x]
    params:
      axis: axes = -1
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    kernel: |
      weights, leading, rest = exponentials(x, axis)
      _share(weights, leading, rest)
    reference: opforge_testing.references.folds.softmax
    cases:
      - {x: [2, 4]}
      - {x: [2, 3, 2], axis: [0, 1]}
      - {x: [2, 0]}
    examples:
      - {x: [1000.0, 1000.0, -inf], result: [0.5, 0.5, 0]}
      - {x: [50.0, 0.0], grad: [1, 0], gradient: {x: [1.9287498479639178e-22, -1.9287498479639178e-22]}}
      - {x: [[0.0, 0.0], [-inf, -inf]], grad: [[1, 0], [0, 0]], gradient: {x: [[0.25, -0.25], [0, 0]]}}

  log_softmax:
    <<: *normalising
    doc: The logarithm of softmax, accurate where that underflows or is near 1.
    kernel: |
      peak = _peak(x, axis, True)
      weights, leading, rest = exponentials(x, axis)
      lead, tail = _split_log(leading, rest)
      x - peak - logsumexp(x - peak, axis, True) if shapes.is_complex(x.dtype) else _log_share(x, peak, weights, lead, tail)
    reference: opforge_testing.references.folds.log_softmax
    examples:
      - {x: [1000.0, 950.0, -1000.0], result: [-1.9287498479639178e-22, -50, -2000]}
      - {x: [50.0, 0.0], grad: [1, 0], gradient: {x: [1.9287498479639178e-22, -1.9287498479639178e-22]}}
      - {x: [[0.0, 0.0], [-inf, -inf]], grad: [[1, 0], [0, 0]], gradient: {x: [[0.5, -0.5], [0, 0]]}}

  _argmax:
    doc: The first position of the largest element, or of a NaN.
    kind: reduction
    args: [x]
    dtypes: [bool, ints, floats]
    result: int64
    element: x, position
    combine: |
      a, b = left[0], right[0]
      left if (a >= b or a != a if left[1] < right[1] else not (b >= a or b != b)) else right
    finish: state[1]
    reference: opforge_testing.references.folds.position_of_max

  argmax:
    doc: The index of the first largest element along the axis, or in flattened x. NaN counts as largest.
    kind: composite
    args: [x]
    params:
      axis: axis = None
      keepdims: bool = False
    dtypes: [bool, ints, floats]
    result: int64
    out: true
    method: true
    kernel: _argmax(x, axis, keepdims)
    reference: numpy.argmax
    cases:
      - {x: [3, 70]}
      - {x: [3, 70], axis: 1, keepdims: true}
      - {x: [40, 17], axis: 0}
      - {x: []}
    examples:
      - {x: [1, nan, inf, nan, -inf], result: 1}

  _argmin:
    doc: The first position of the smallest element, or of a NaN.
    kind: reduction
    args: [x]
    dtypes: [bool, ints, floats]
    result: int64
    element: x, position
    combine: |
      a, b = left[0], right[0]
      left if (a <= b or a != a if left[1] < right[1] else not (b <= a or b != b)) else right
    finish: state[1]
    reference: opforge_testing.references.folds.position_of_min

  argmin:
    doc: The index of the first smallest element along the axis, or in flattened x. NaN counts as smallest.
    kind: composite
    args: [x]
    params:
      axis: axis = None
      keepdims: bool = False
    dtypes: [bool, ints, floats]
    result: int64
    out: true
    method: true
    kernel: _argmin(x, axis, keepdims)
    reference: numpy.argmin
    cases:
      - {x: [3, 70]}
      - {x: [3, 70], axis: 1, keepdims: true}
      - {x: [40, 17], axis: 0}
      - {x: []}
    examples:
      - {x: [1, nan, inf, nan, -inf], result: 1}

  all:
    doc: Whether no element of x over the axes is zero.
    kind: reduction
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    result: bool
    out: true
    method: true
    start: "True"
    element:
      bool: x
      default: x != 0
    combine: left and right
    reference: opforge_testing.references.folds.all
    examples:
      - {x: [[nan, 1], [0, 2], [0, -0.0]], axis: 1, result: [true, false, false]}

  any:
    doc: Whether some element of x over the axes isn't zero.
    kind: reduction
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    result: bool
    out: true
    method: true
    start: "False"
    element:
      bool: x
      default: x != 0
    combine: left or right
    reference: opforge_testing.references.folds.any
    examples:
      - {x: [[nan, 1], [0, 2], [0, -0.0]], axis: 1, result: [true, true, false]}

  count_nonzero:
    doc: How many elements of x over the axes aren't zero.
    kind: composite
    args: [x]
    params:
      axis: axes = None
      keepdims: bool = False
    dtypes: [bool, ints, floats]
    complex: true
    result: int64
    out: true
    kernel: sum(x != False, axis, keepdims=keepdims)
    reference: numpy.count_nonzero
    cases:
      - {x: [30]}
      - {x: [2, 3, 4], axis: [0, -1], keepdims: true}
    examples:
      - {x: [nan, -0.0, 2, 0], result: 2}

  cumulative_sum:
    doc: The running sums of x along the axis, added pairwise. Small integers are summed in 64 bits.
    kind: scan
    args: [x]
    params:
      dtype: dtype = None
    dtypes: [ints, floats]
    complex: true
    promote: widen_ints
    out: true
    start: 0
    combine: left + right
    backward:
      x: flip(cumulative_sum(flip(grad, axis), axis), axis)
    reference: opforge_testing.references.folds.cumulative_sum

  cumulative_prod:
    doc: The running products of x along the axis. Small integers are multiplied in 64 bits.
    kind: scan
    args: [x]
    params:
      dtype: dtype = None
    dtypes: [ints, floats]
    complex: true
    promote: widen_ints
    out: true
    <<: *multiplying
    # The product before each element, times the later gradients weighted by the products up to
    # them. Nothing is divided, so zeros are no special case. Either may be out of range, so the
    # first one's power of two is moved into the second.
    backward:
      x: |
        along, upstream = shapes.only_axis(axis, x.ndim), past_half(grad)
        factors = conjugated(astype(x, upstream.dtype, copy=False))
        units, _, levels, _ = balanced(factors, along)
        _weighted(products_before(units, along), recurrence_from_end(factors, upstream, flip(levels, along), along))
    reference: opforge_testing.references.folds.cumulative_prod
    examples:
      - {x: [2.0, 0.0, 3.0, 0.0], result: [2, 0, 0, 0], gradient: {x: [1, 8, 0, 0]}}
      - {x: [0, 1, 1e30, 1e30], result: [0, 0, 0, 0], gradient: {x: [inf, 0, 0, 0]}, in: float32}
      - {x: [1e-200, 1e-200, 1e200, 1e200], result: [1e-200, 0, 1e-200, 1], gradient: {x: [1e200, 1e200, 1e-200, 1e-200]}}

  _recurrence:
    doc: |
      h times 2 to a constant power, where h[i] = a[i] * h[i - 1] + b[i] along the axis, from h[0] = b[0].

      h itself may be out of range. The adjoint is the same recurrence from the other end.
    kind: scan
    args: [a, b, power: real]
    dtypes: floats
    complex: true
    # The state is the map h -> a * h + b, and two of them compose.
    element: |
      slope, term = in_window(a, 0.0), in_window(b, 0.0)
      slope[0], slope[1], term[0], term[1], power
    combine: |
      slope = window_product((left[0], left[1]), (right[0], right[1]))
      term = window_sum(window_product((left[2], left[3]), (right[0], right[1])), (right[2], right[3]))
      slope[0], slope[1], term[0], term[1], right[4]
    finish: _ldexp(state[2], state[3] + prim.rint(state[4]))
    quick:
      combine: left[0] * right[0], right[0] * left[1] + right[1], right[2]
      finish: _ldexp(state[1], state[2])
    backward:
      a: |
        along, slopes = shapes.only_axis(axis, grad.ndim), broadcast_to(a, grad.shape)
        later = recurrence_from_end(conjugated(slopes), _ldexp(grad, power), 0, along)
        _weighted(conjugated(delayed(_recurrence(slopes, b, 0, along), along)), later)
      b: recurrence_from_end(conjugated(broadcast_to(a, grad.shape)), _ldexp(grad, power), 0, shapes.only_axis(axis, grad.ndim))
      power: none
    reference: opforge_testing.references.folds.recurrence
    domain: {power: [-8, 8]}

  # ---- Views

  reshape:
    doc: |
      x with another shape, in which one length may be -1.

      A view where the strides allow one, and otherwise a copy; copy=True or False insists.
    kind: view
    args: [x]
    params:
      shape: shape
      copy: bool = None
    dtypes: [bool, ints, floats]
    complex: true
    method: true
    kernel: prim.reshape(x, shape, copy)
    backward:
      x: reshape(grad, x.shape)
    reference: opforge_testing.references.arrays.reshape
    cases:
      - {x: [2, 6], shape: [3, -1]}
      - {x: [4], shape: [2, 1, 2], copy: true}
      - {x: [], shape: [1, 1]}
      - {x: [0, 3], shape: [3, 0]}

  permute_dims:
    doc: A view of x with its axes in the given order.
    kind: view
    args: [x]
    params:
      axes: axes
    dtypes: [bool, ints, floats]
    complex: true
    kernel: prim.permute(x, axes)
    backward:
      x: permute_dims(grad, shapes.inverse(axes))
    reference: numpy.permute_dims
    cases:
      - {x: [2, 3, 4], axes: [1, -1, 0]}
      - {x: [], axes: []}

  matrix_transpose:
    doc: A view of x with its last two axes swapped.
    namespace: [main, linalg]
    kind: view
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    property: mT
    kernel: prim.permute(x, shapes.last_two_swapped(x.ndim))
    backward:
      x: grad.mT
    reference: numpy.matrix_transpose
    cases:
      - {x: [2, 3, 4]}

  broadcast_to:
    doc: A view of x repeated to the shape. It is read-only if it repeats anything.
    kind: view
    args: [x]
    params:
      shape: shape
    dtypes: [bool, ints, floats]
    complex: true
    kernel: prim.broadcast(x, shape)
    backward:
      x: grad
    reference: numpy.broadcast_to
    cases:
      - {x: [3, 1], shape: [2, 3, 4]}
      - {x: [], shape: [0, 2]}

  flip:
    doc: A view of x with its elements reversed along the axes.
    kind: view
    args: [x]
    params:
      axis: axes = None
    dtypes: [bool, ints, floats]
    complex: true
    kernel: prim.index(x, shapes.reversing(x.ndim, axis))
    backward:
      x: flip(grad, axis)
    reference: numpy.flip
    cases:
      - {x: [3, 4]}
      - {x: [2, 3, 4], axis: [0, -1]}

  _transposed:
    doc: A view of a matrix with its two axes swapped.
    kind: view
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    property: T
    kernel: prim.permute(x, (1, 0) if shapes.single_matrix(x.shape) else ())
    backward:
      x: grad.mT
    reference: numpy.transpose
    cases:
      - {x: [2, 3]}

  moveaxis:
    doc: A view of x with the source axes moved to the destinations.
    kind: view
    args: [x]
    params:
      source: axes
      destination: axes
    dtypes: [bool, ints, floats]
    complex: true
    kernel: prim.permute(x, shapes.moved(x.ndim, source, destination))
    backward:
      x: moveaxis(grad, destination, source)
    reference: numpy.moveaxis
    cases:
      - {x: [2, 3, 4], source: 0, destination: -1}
      - {x: [2, 3, 4], source: [2, 0], destination: [0, 1]}

  expand_dims:
    doc: A view of x with new axes of length 1, at these places of the result.
    kind: view
    args: [x]
    params:
      axis: ints = 0
    dtypes: [bool, ints, floats]
    complex: true
    kernel: prim.reshape(x, shapes.inserted(x.shape, axis, 1), False)
    backward:
      x: reshape(grad, x.shape)
    reference: numpy.expand_dims
    cases:
      - {x: [2, 3], axis: -1}
      - {x: [2, 3], axis: [2, 0]}
      - {x: []}

  squeeze:
    doc: A view of x without these axes, each of which must have length 1.
    kind: view
    args: [x]
    params:
      axis: axes
    dtypes: [bool, ints, floats]
    complex: true
    method: true
    kernel: prim.reshape(x, shapes.squeezed(x.shape, axis), False)
    backward:
      x: reshape(grad, x.shape)
    reference: numpy.squeeze
    cases:
      - {x: [1, 3, 1], axis: -1}
      - {x: [1, 3, 1], axis: [0, 2]}

  broadcast_arrays:
    doc: Views of the tensors in their common shape. Each keeps its dtype.
    kind: composite
    args: [arrays: variadic]
    dtypes: [bool, ints, floats]
    complex: true
    length: arrays.size
    kernel: broadcast_to(arrays[position], shapes.broadcast_all(arrays.shape))
    reference: numpy.broadcast_arrays
    ulp: 0
    cases:
      - {arrays: [[3, 1], [2], []]}

  unstack:
    doc: A view of x at each position along the axis.
    kind: composite
    args: [x]
    params:
      axis: axis = 0
    dtypes: [bool, ints, floats]
    complex: true
    length: x.shape[axis]
    kernel: x[shapes.at(axis, position)]
    reference: opforge_testing.references.arrays.unstack
    ulp: 0
    cases:
      - {x: [2, 3]}
      - {x: [3, 2, 2], axis: -2}

  _index:
    doc: "x[key]: a view for integers, slices, ... and None, and a copy with integer or bool tensors."
    kind: view
    args: [x]
    params:
      key: index
    dtypes: [bool, ints, floats]
    complex: true
    operator: "[]"
    kernel: prim.index(x, key)
    backward:
      x: _embed(grad, x.shape, key)
    reference: operator.getitem
    cases:
      - {x: [4, 3], key: -1}
      - {x: [5, 3], key: "slice(None, None, -2), None, 1"}
      - {x: [2, 3, 4], key: "..., slice(1, 3)"}
      - {x: [3], key: "slice(2, 1)"}
      - {x: [4, 3], key: "(0, 2, 0), (1, -1, 1)"}
      - {x: [2, 3], key: "..., (True, False, True)"}

  _embed:
    doc: Zeros of the shape, with x added at the key. The adjoint of indexing.
    kind: external
    args: [x]
    params:
      shape: shape
      key: index
    dtypes: floats
    complex: true
    function: opforge_core._externals.indexing.embed
    shape: shape
    backward:
      x: grad[key]
    reference: opforge_testing.references.arrays.embed
    ulp: 0
    cases:
      - {x: [3], shape: [4, 3], key: -1}
      - {x: [3, 1], shape: [5, 3], key: "slice(None, None, -2), None, 1"}
      - {x: [3], shape: [4, 3], key: "(0, 2, 0), (1, -1, 1)"}

  # ---- Gathering and scattering

  _put:
    doc: A copy of x after x[key] = values, for values of the selection's shape. The last write wins.
    kind: external
    args: [x, values]
    params:
      key: index
    dtypes: floats
    complex: true
    function: opforge_core._externals.indexing.put
    shape: x.shape
    backward:
      x: _put(grad, zeros(values.shape, grad.dtype), key)
      values: _last_written(grad, key)
    reference: opforge_testing.references.arrays.put
    ulp: 0
    cases:
      - {x: [4, 3], values: [3], key: "(0, 2, 0), (1, -1, 1)"}

  _last_written:
    doc: x[key], with zeros where a later part of the key names the same element.
    kind: external
    args: [x]
    params:
      key: index
    dtypes: floats
    complex: true
    function: opforge_core._externals.indexing.last_written
    shape: shapes.indexed(x.shape, key)
    backward:
      x: _put(zeros(x.shape, grad.dtype), grad, key)
    reference: opforge_testing.references.arrays.last_written
    ulp: 0
    cases:
      - {x: [4, 3], key: "(0, 2, 0), (1, -1, 1)"}

  take:
    doc: The elements of x at the indices along the axis, which the indices' own axes replace.
    kind: external
    args: [x, indices: int]
    params:
      axis: axis = None
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    function: opforge_core._externals.indexing.take
    shape: |
      along = shapes.only_axis(axis, x.ndim)
      x.shape[:along] + indices.shape + x.shape[along + 1:]
    backward:
      x: added_at(grad, indices, x.shape, shapes.only_axis(axis, x.ndim))
    reference: opforge_testing.references.arrays.take
    ulp: 0
    domain: {indices: [-3, 2]}
    cases:
      - {x: [3], indices: [5]}
      - {x: [2, 3, 2], indices: [2, 2], axis: 1}
      - {x: [2, 3], indices: [], axis: -1}
      - {x: [3, 2], indices: [0], axis: 0}

  take_along_axis:
    doc: For each lane of x along the axis, its elements at the matching lane of indices.
    kind: external
    args: [x, indices: int]
    params:
      axis: axis = -1
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    function: numpy.take_along_axis
    shape: shapes.gathered(x.shape, indices.shape, axis)
    backward:
      x: |
        target = zeros(shapes.with_length(grad.shape, axis, x.shape[axis]), grad.dtype)
        scatter_add(target, axis, broadcast_to(indices, grad.shape), grad)
    reference: opforge_testing.references.arrays.take_along_axis
    ulp: 0
    domain: {indices: [-3, 2]}
    cases:
      - {x: [2, 3], indices: [2, 4]}
      - {x: [3, 1, 2], indices: [4, 2, 1], axis: 0}

  scatter_add:
    doc: |
      A copy of x with each value added where its index says, as in PyTorch.

      For axis 0, result[indices[i, j], j] += values[i, j]. Repeated indices add up. The indices
      may be smaller than the values, and than x on the other axes.
    kind: external
    args: [x, indices: int, values]
    params:
      axis: axis
    order: [x, axis]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    method: true
    function: opforge_core._externals.indexing.scatter_add
    shape: shapes.scattered(x.shape, indices.shape, values.shape, axis)
    backward:
      x: grad
      values: |
        used = take_along_axis(grad[shapes.leading(indices.shape, axis)], indices, axis)
        resized(used, values.shape)
    reference: opforge_testing.references.arrays.scatter_add
    domain: {indices: [-3, 2]}
    cases:
      - {x: [3], axis: 0, indices: [6], values: [6]}
      - {x: [3, 3], axis: 1, indices: [2, 4], values: [3, 5]}
      - {x: [3, 2], axis: 0, indices: [0, 2], values: [0, 2]}

  # ---- Joining and rearranging

  concat:
    doc: The tensors joined along an axis that they have; with axis None, flattened first.
    kind: external
    args: [arrays: list]
    params:
      axis: value = 0
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    function: numpy.concatenate
    shape: shapes.concatenated(arrays.shape, axis)
    backward:
      arrays: reshape(grad[shapes.piece(arrays.shape, axis, position)], arrays.shape[position])
    reference: opforge_testing.references.arrays.concat
    ulp: 0
    cases:
      - {arrays: [[2, 3], [1, 3], [0, 3]]}
      - {arrays: [[2, 1], [2, 2], [2, 1]], axis: -1}
      - {arrays: [[2, 2], [], [3]], axis: None}

  stack:
    doc: Tensors of one shape, joined along a new axis.
    kind: external
    args: [arrays: list]
    params:
      axis: int = 0
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    function: numpy.stack
    shape: shapes.inserted(shapes.same(arrays.shape), (axis,), arrays.size)
    backward:
      arrays: grad[shapes.at(axis % grad.ndim, position)]
    reference: opforge_testing.references.arrays.stack
    ulp: 0
    cases:
      - {arrays: [[2, 3], [2, 3]], axis: -2}
      - {arrays: [[], []]}

  repeat:
    doc: Each element of x along the axis, or of flattened x, repeated. Give one count or one for each.
    kind: external
    args: [x]
    params:
      repeats: ints
      axis: axis = None
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    function: opforge_core._externals.arrays.repeat
    shape: shapes.repeated(x.shape, axis, repeats)
    backward:
      x: |
        shape, along = ((x.size,), 0) if axis is None else (x.shape, axis)
        reshape(added_at(grad, repeat(arange(shape[along]), repeats), shape, along), x.shape)
    reference: opforge_testing.references.arrays.repeat
    ulp: 0
    cases:
      - {x: [2, 2], repeats: 2}
      - {x: [2, 3], repeats: [2, 0, 1], axis: 1}

  tile:
    doc: x repeated as a block, the given number of times along each axis.
    kind: composite
    args: [x]
    params:
      repetitions: ints
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: |
      forms = shapes.tiling(x.shape, repetitions)
      reshape(broadcast_to(reshape(x, forms[0]), forms[1]), forms[2])
    reference: numpy.tile
    ulp: 0
    cases:
      - {x: [2, 3], repetitions: [2]}
      - {x: [2], repetitions: [2, 1, 2]}
      - {x: [2], repetitions: [1]}
      - {x: [2], repetitions: [0]}

  roll:
    doc: x shifted along the axes, or as if flattened. What leaves at one end returns at the other.
    kind: external
    args: [x]
    params:
      shift: ints
      axis: ints = None
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    function: opforge_core._externals.arrays.roll
    shape: shapes.rolled(x.shape, shift, axis)
    backward:
      x: roll(grad, shapes.negated(shift), axis)
    reference: opforge_testing.references.arrays.roll
    ulp: 0
    cases:
      - {x: [2, 3], shift: -8}
      - {x: [3, 4], shift: [1, -1], axis: [0, -1]}
      - {x: [3, 4], shift: 2, axis: [0, 1]}

  diff:
    doc: The n-th differences of neighbours along the axis, after any prepend and append are joined on.
    kind: composite
    args: [x, prepend: optional, append: optional]
    params:
      axis: axis = -1
      n: int = 1
    order: [x, axis, n]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: |
      first = None if prepend is None else as_edge(prepend, x, axis)
      last = None if append is None else as_edge(append, x, axis)
      _difference(x if prepend is None and append is None else concat((first, x, last), axis), n, axis)
    reference: opforge_testing.references.arrays.diff
    cases:
      - {x: [2, 4]}
      - {x: [4, 2], axis: 0, n: 2}
      - {x: [2], n: 3}
      - {x: [2, 2], prepend: [], append: [2, 2], n: 2}
      - {x: [3], prepend: [2]}
      - {x: [3], append: []}

  _difference:
    doc: The n-th differences of neighbours along the axis.
    kind: external
    args: [x]
    params:
      n: int
      axis: axis
    dtypes: [bool, ints, floats]
    complex: true
    function: opforge_core._externals.arrays.difference
    shape: |
      left = x.shape[axis] - shapes.non_negative("n", n)
      shapes.with_length(x.shape, axis, left if left > 0 else 0)
    backward:
      x: |
        shape = shapes.with_length(x.shape, axis, x.shape[axis] + n)
        padded = _embed(grad, shape, shapes.slicing(axis, n, x.shape[axis]))
        (-1) ** n * _difference(padded, n, axis)
    reference: opforge_testing.references.arrays.diff
    cases:
      - {x: [4, 2], axis: 0, n: 2}
      - {x: [3], axis: 0, n: 0}

  # ---- Sorting and searching

  argsort: &sorting
    doc: The indices that sort x along the axis. NaN counts as the largest.
    kind: external
    args: [x]
    params:
      axis: axis = -1
      descending: bool = False
      stable: bool = True
    dtypes: [bool, ints, floats]
    result: int64
    out: true
    function: opforge_core._externals.arrays.argsort
    shape: x.shape
    reference: opforge_testing.references.arrays.argsort
    ulp: 0
    cases:
      - {x: [2, 7]}
      - {x: [6, 2], axis: 0, descending: true}
      - {x: [2, 0]}

  sort:
    <<: *sorting
    doc: x sorted along the axis. NaN counts as the largest.
    result: same
    function: opforge_core._externals.arrays.sort
    backward:
      x: scatter_add(zeros(x.shape, grad.dtype), axis, argsort(x, axis, descending), grad)
    reference: opforge_testing.references.arrays.sort
    examples:
      - {x: [0.0, nan, -0.0, 1], descending: true, result: [nan, 1, 0.0, -0.0]}

  searchsorted:
    doc: |
      Where each element of x2 would go in the ascending vector x1, before or after its equals.

      sorter, if given, holds the indices that sort x1.
    kind: external
    args: [x1, x2, sorter: optional int]
    params:
      side: one_of(left, right) = left
    order: [x1, x2, side]
    dtypes: [bool, ints, floats]
    promote: order
    result: int64
    out: true
    function: opforge_core._externals.arrays.searchsorted
    shape: shapes.searched(x1.shape, x1.shape if sorter is None else sorter.shape, x2.shape)
    reference: opforge_testing.references.arrays.searchsorted
    prepare: opforge_testing.references.preparation.searchable
    ulp: 0
    cases:
      - {x1: [6], x2: [2, 3]}
      - {x1: [6], x2: [4], side: right, sorter: [6]}

  nonzero:
    doc: The indices of the elements of x that aren't zero, as a tensor for each axis.
    kind: external
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    result: int64
    length: x.ndim
    function: opforge_core._externals.arrays.nonzero
    shape: (shapes.unknown(),)
    reference: opforge_testing.references.arrays.nonzero
    ulp: 0
    cases:
      - {x: [3, 8]}
    examples:
      - {x: [[0, nan], [-0.0, 2]], result: [[0, 1], [1, 1]]}

  isin:
    doc: Whether each element of x1 is among those of x2; with invert, whether it isn't.
    kind: external
    args: [x1, x2]
    params:
      invert: bool = False
    dtypes: [bool, ints, floats]
    complex: true
    promote: order
    result: bool
    out: true
    function: numpy.isin
    shape: x1.shape
    reference: opforge_testing.references.arrays.isin
    cases:
      - {x1: [2, 4], x2: [5]}
      - {x1: [4], x2: [2, 3], invert: true}
      - {x1: [], x2: [0]}
    examples:
      - {x1: [1.5, nan, -0.0, 2], x2: [nan, 0.0, 1.5], result: [true, false, true, false]}

  unique_all:
    doc: |
      The distinct values of x, sorted; where each first occurs in flattened x; the place of each
      element of x among them; and how often each occurs.

      Every NaN is distinct. Equal elements share their value's gradient evenly.
    kind: external
    args: [x]
    results: [values, indices: int64, inverse_indices: int64, counts: int64]
    dtypes: [bool, ints, floats]
    complex: true
    function: opforge_core._externals.arrays.unique_all
    shape: (shapes.unknown(),), (shapes.unknown(),), x.shape, (shapes.unknown(),)
    backward:
      x: take(grad.values / result.counts, result.inverse_indices)
    reference: opforge_testing.references.arrays.unique_all
    ulp: 0
    cases: &unique_cases
      - {x: [2, 4]}
      - {x: []}
      - {x: [0, 2]}
    examples:
      - {x: [2.0, 1.0, 2.0], gradient: {x: [0.5, 1, 0.5]}}

  unique_values: &unique
    doc: The distinct values of x, sorted. Every NaN is distinct.
    kind: composite
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    kernel: unique_all(x).values
    reference: opforge_testing.references.arrays.unique_values
    ulp: 0
    cases: *unique_cases

  unique_counts:
    <<: *unique
    doc: The distinct values of x, sorted, and how often each occurs.
    results: [values, counts: int64]
    kernel: unique_all(x).values, unique_all(x).counts
    reference: opforge_testing.references.arrays.unique_counts

  unique_inverse:
    <<: *unique
    doc: The distinct values of x, sorted, and the place of each element of x among them.
    results: [values, inverse_indices: int64]
    kernel: unique_all(x).values, unique_all(x).inverse_indices
    reference: opforge_testing.references.arrays.unique_inverse

  # ---- Linear algebra

  matmul:
    doc: The matrix product of x1 and x2. Leading axes broadcast, and a 1-d tensor is a vector.
    namespace: [main, linalg]
    kind: external
    args: [x1, x2]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    operator: "@"
    function: numpy.matmul
    shape: shapes.matmul(x1.shape, x2.shape)
    # Vectors become matrices first. The axis that this adds in front is summed away by the
    # machinery that undoes broadcasting.
    backward:
      x1: |
        columns = grad[..., None] if x2.ndim == 1 else grad
        matrix = columns[..., None, :] if x1.ndim == 1 else columns
        matrix @ conjugated(x2[None, :] if x2.ndim == 1 else x2.mT)
      x2: |
        columns = grad[..., None] if x2.ndim == 1 else grad
        matrix = columns[..., None, :] if x1.ndim == 1 else columns
        product = conjugated(x1[:, None] if x1.ndim == 1 else x1.mT) @ matrix
        product[..., 0] if x2.ndim == 1 else product
    reference: opforge_testing.references.matrices.matmul
    cases:
      - {x1: [2, 3], x2: [3, 4]}
      - {x1: [3], x2: [3]}
      - {x1: [3], x2: [2, 3, 2]}
      - {x1: [2, 2, 3], x2: [3]}
      - {x1: [2, 1, 2, 3], x2: [3, 3, 2]}
      - {x1: [2, 0], x2: [0, 3]}

  tensordot:
    doc: The sum of products over the last `axes` axes of x1 and the first of x2, or over two lists of axes.
    namespace: [main, linalg]
    kind: composite
    args: [x1, x2]
    params:
      axes: value = 2
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: |
      plan = shapes.tensordot(x1.shape, x2.shape, axes)
      rows = reshape(permute_dims(x1, plan[0]), plan[1])
      reshape(rows @ reshape(permute_dims(x2, plan[2]), plan[3]), plan[4])
    reference: numpy.tensordot
    cases:
      - {x1: [2, 3, 2], x2: [3, 2]}
      - {x1: [2], x2: [3], axes: 0}
      - {x1: [3, 2, 2], x2: [2, 2, 3], axes: [[0, -1], [2, 0]]}

  vecdot:
    doc: The sum of conj(x1) * x2 along the axis. The other axes broadcast.
    namespace: [main, linalg]
    kind: composite
    args: [x1, x2]
    params:
      axis: int = -1
    dtypes: [ints, floats]
    complex: true
    out: true
    kernel: |
      products = conjugated(x1) * x2
      sum(products, shapes.shared_axis(x1.shape, x2.shape, axis, None), products.dtype)
    reference: numpy.linalg.vecdot
    cases:
      - {x1: [2, 3], x2: [3]}
      - {x1: [3, 1], x2: [2, 3, 2], axis: -2}

  einsum:
    doc: |
      The sum of products that the subscripts describe, such as "ij,...jk->...ik", as in NumPy.

      The result is never a view.
    kind: external
    args: [operands: variadic]
    params:
      subscripts: str
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    order: [subscripts]
    function: opforge_core._externals.matrices.einsum
    shape: shapes.contracted(subscripts, operands.shape)
    backward:
      operands: |
        plan = shapes.contraction_adjoint(subscripts, operands.shape, position)
        total = conj(einsum(plan[0], conj(grad), operands[:position], operands[position + 1:]))
        spread = broadcast_to(total[plan[1]], plan[2])
        spread if plan[3] is None else _embed(spread, operands.shape[position], plan[3])
    reference: opforge_testing.references.matrices.einsum
    cases:
      - {subscripts: "iij->j", operands: [[2, 2, 3]]}
      - {subscripts: "ba", operands: [[2, 3]]}
      - {subscripts: "...ij,...jk", operands: [[2, 1, 2, 2], [2, 2, 1]]}
      - {subscripts: "iik,ij->i", operands: [[1, 1, 2], [3, 2]]}
      - {subscripts: "i,ij,->j", operands: [[2], [2, 3], []]}

  outer:
    doc: The matrix of products of two vectors.
    namespace: linalg
    kind: composite
    args: [x1, x2]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: reshape(x1, shapes.vector(x1.shape) + (1,)) * reshape(x2, shapes.vector(x2.shape))
    reference: numpy.outer
    cases:
      - {x1: [2], x2: [3]}

  cross:
    doc: The cross product of 3-vectors along the axis. The other axes broadcast.
    namespace: linalg
    kind: composite
    args: [x1, x2]
    params:
      axis: int = -1
    dtypes: [ints, floats]
    complex: true
    out: true
    kernel: |
      along = shapes.shared_axis(x1.shape, x2.shape, axis, 3)
      roll(x1 * roll(x2, -1, along) - roll(x1, -1, along) * x2, -1, along)
    reference: numpy.linalg.cross
    cases:
      - {x1: [2, 3], x2: [3]}
      - {x1: [3, 1], x2: [3, 2], axis: -2}

  diagonal:
    doc: A view of the diagonal of the last two axes that is `offset` above the main one.
    namespace: linalg
    kind: view
    args: [x]
    params:
      offset: int = 0
    dtypes: [bool, ints, floats]
    complex: true
    kernel: prim.diagonal(x, offset)
    backward:
      x: _embed(grad, x.shape, shapes.diagonal(x.shape, offset))
    reference: numpy.linalg.diagonal
    cases:
      - {x: [2, 3, 4], offset: 2}
      - {x: [4, 3], offset: -2}
      - {x: [2, 2], offset: 5}

  trace:
    doc: The sum along a diagonal of the last two axes. Small integers are summed in 64 bits.
    namespace: linalg
    kind: composite
    args: [x]
    params:
      offset: int = 0
      dtype: dtype = None
    dtypes: [ints, floats]
    complex: true
    promote: widen_ints
    out: true
    kernel: sum(diagonal(x, offset), -1, x.dtype)
    reference: numpy.linalg.trace
    cases:
      - {x: [3, 3]}
      - {x: [2, 3, 4], offset: 1}

  matrix_power:
    doc: Each square matrix multiplied by itself n times. A negative n inverts it, and refuses integers.
    namespace: linalg
    kind: external
    args: [x]
    params:
      n: int
    dtypes: [ints, float32, float64]
    complex: true
    out: true
    function: opforge_core._externals.matrices.matrix_power
    shape: shapes.square(x.shape)
    # The corner of the n-th power of [[A, G], [0, A]] is the derivative of A**n along G.
    backward:
      x: |
        a = adjoint(x)
        block = concat((concat((a, grad), -1), concat((zeros(x.shape, x.dtype), a), -1)), -2)
        matrix_power(block, n)[..., :x.shape[-1], x.shape[-1]:]
    reference: opforge_testing.references.matrices.matrix_power
    cases:
      - {x: [2, 2, 2], n: 3}
      - {x: [2, 2], n: 0}
    examples:
      - {x: [[2.0, 1], [0, 4]], n: -2, result: [[0.25, -0.09375], [0, 0.0625]], gradient: {x: [[-0.171875, -0.09375], [-0.0078125, 0]]}}

  inv:
    doc: The inverse of each square matrix. A singular one is a LinAlgError.
    namespace: linalg
    kind: external
    args: [x]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    function: opforge_core._externals.inverses.inv
    shape: shapes.square(x.shape)
    backward:
      x: -adjoint(result) @ grad @ adjoint(result)
    reference: opforge_testing.references.matrices.inv
    prepare: opforge_testing.references.preparation.general_position
    cases:
      - {x: [3, 3]}
      - {x: [2, 2, 2]}
      - {x: [0, 0]}

  _inverse_or_nan:
    doc: inv for use in a gradient, where a singular matrix gives NaN and leaves the others alone.
    kind: external
    args: [x]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    function: opforge_core._externals.inverses.inverse_or_nan
    shape: x.shape
    backward:
      x: -adjoint(result) @ grad @ adjoint(result)
    reference: opforge_testing.references.matrices.inv
    prepare: opforge_testing.references.preparation.general_position
    cases:
      - {x: [2, 2, 2]}
    examples:
      - {x: [[[2.0]], [[0.0]]], result: [[[0.5]], [[nan]]]}

  solve:
    doc: The X with x1 @ X = x2, where a 1-d x2 is a vector. A singular x1 is a LinAlgError.
    namespace: linalg
    kind: external
    args: [x1, x2]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    function: opforge_core._externals.inverses.solve
    shape: shapes.solution(x1.shape, x2.shape)
    backward:
      x1: -solve(adjoint(x1), as_columns(grad, x2.ndim == 1)) @ adjoint(as_columns(result, x2.ndim == 1))
      x2: |
        columns = solve(adjoint(x1), as_columns(grad, x2.ndim == 1))
        columns[..., 0] if x2.ndim == 1 else columns
    reference: opforge_testing.references.matrices.solve
    prepare: opforge_testing.references.preparation.general_position
    cases:
      - {x1: [3, 3], x2: [2, 3, 1]}
      - {x1: [2, 2, 2], x2: [2]}
    examples:
      - {x1: [[1e308, 1e308], [-1e308, 1e308]], x2: [1e308, 0], result: [0.5, 0.5]}

  det:
    doc: The determinant of each square matrix. Its derivatives hold at singular ones too.
    namespace: linalg
    kind: external
    args: [x]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    function: opforge_core._externals.inverses.det
    shape: shapes.square(x.shape)[:-2]
    backward:
      x: grad[..., None, None] * conj(_cofactors(x))
    reference: opforge_testing.references.matrices.det
    cases:
      - {x: [3, 3]}
      - {x: [2, 2, 2]}
      - {x: [0, 0]}
    examples:
      - {x: [[1.0, 2], [2, 4]], gradient: {x: [[4, -2], [-2, 1]]}}
      - {x: [[3e140, 0], [0, 5e150]], result: 1.5e291}

  _cofactors:
    doc: The matrix of cofactors, which is the derivative of det.
    kind: external
    args: [x]
    dtypes: [float32, float64]
    complex: true
    function: opforge_core._externals.inverses.cofactors
    shape: x.shape
    backward:
      x: conj(_cofactor_change(x, (conj(grad),)))
    reference: opforge_testing.references.matrices.cofactors
    cases:
      - {x: [3, 3]}

  _cofactor_change:
    doc: The derivative of the cofactors of x along each step in turn. It is symmetric in steps and gradient.
    kind: external
    args: [x, steps: list]
    dtypes: [float32, float64]
    complex: true
    function: opforge_core._externals.inverses.cofactor_change
    shape: x.shape
    backward:
      x: conj(_cofactor_change(x, (steps, conj(grad))))
      steps: conj(_cofactor_change(x, (steps[:position], steps[position + 1:], conj(grad))))
    reference: opforge_testing.references.matrices.cofactor_change
    cases:
      - {x: [3, 3], steps: [[3, 3]]}
      - {x: [3, 3], steps: [[3, 3], [3, 3]]}
    examples:
      - {x: [[0.0, 0], [0, 0]], steps: [[[1, 2], [3, 4]]], result: [[4, -3], [-2, 1]]}

  slogdet:
    doc: The sign or phase of each determinant, and the logarithm of its absolute value.
    namespace: linalg
    kind: external
    args: [x]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    results: [sign, logabsdet: real]
    function: opforge_core._externals.inverses.slogdet
    shape: shapes.square(x.shape)[:-2], x.shape[:-2]
    backward:
      x: |
        turn = conj(result.sign) * grad.sign
        (grad.logabsdet + (turn - real(turn)))[..., None, None] * adjoint(_inverse_or_nan(x))
    reference: opforge_testing.references.matrices.slogdet
    prepare: opforge_testing.references.preparation.general_position
    cases:
      - {x: [3, 3]}
      - {x: [2, 2, 2]}
      - {x: [0, 0]}

  cholesky:
    doc: |
      The lower triangular L with L @ conj(L.mT) = x, or with upper its conjugate transpose.

      x stands for its Hermitian part. If that isn't positive definite, it is a LinAlgError.
    namespace: linalg
    kind: external
    args: [x]
    params:
      upper: bool = False
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    function: opforge_core._externals.matrices.cholesky
    shape: shapes.square(x.shape)
    backward:
      x: |
        factor, factor_grad = (result, adjoint(grad)) if upper else (adjoint(result), grad)
        product = tril(factor @ factor_grad)
        inner = 0.5 * product if on_diagonal(product) else product
        hermitian_part(solve(factor, adjoint(solve(factor, inner))))
    reference: opforge_testing.references.decompositions.cholesky
    prepare: opforge_testing.references.preparation.dominant_diagonal
    cases:
      - {x: [3, 3]}
      - {x: [2, 2, 2], upper: true}

  qr:
    doc: |
      Q with orthonormal columns and upper triangular R, with Q @ R = x. Mode "complete" makes Q square.

      The gradient is NaN unless the leading square block of R is invertible, beyond rounding.
    namespace: linalg
    kind: external
    args: [x]
    params:
      mode: one_of(reduced, complete) = reduced
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    results: [Q, R]
    function: opforge_core._externals.matrices.qr
    shape: |
      inner = shapes.matrix(x.shape)[-2] if mode == "complete" else shapes.shorter_side(x.shape)
      x.shape[:-1] + (inner,), x.shape[:-2] + (inner, x.shape[-1])
    # The first k columns of x decide Q. Any others are Q times the rest of R.
    backward:
      x: |
        k = shapes.shorter_side(x.shape)
        q, r, rest = result.Q[..., :k], result.R[..., :k, :k], result.R[..., :k, k:]
        rest_grad = grad.R[..., :k, k:]
        q_grad = leading_gradient(grad.Q, result.Q, k) + q @ rest @ adjoint(rest_grad)
        upper = triu(grad.R[..., :k, :k] @ adjoint(r) - adjoint(q) @ q_grad)
        mirrored = real(upper) if on_diagonal(upper) else upper + adjoint(upper)
        sizes = _peak(abs(r), -2, True)
        concat(((q @ mirrored + q_grad) @ adjoint(trusted_inverse(r / sizes, True)) / sizes, q @ rest_grad), -1)
    reference: opforge_testing.references.decompositions.qr
    prepare: opforge_testing.references.preparation.general_position
    cases:
      - {x: [3, 2]}
      - {x: [2, 2, 3], mode: complete}

  eigh:
    doc: The eigenvalues, ascending, and the eigenvectors, as columns, of each matrix's Hermitian part.
    namespace: linalg
    kind: external
    args: [x]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    results: [eigenvalues: real, eigenvectors]
    function: opforge_core._externals.matrices.eigh
    shape: shapes.square(x.shape)[:-1], x.shape
    backward:
      x: |
        vectors = result.eigenvectors
        free = pinned(grad.eigenvectors, vectors, turn_of(grad.eigenvectors, vectors))
        mixing = over_gap(skew_part(adjoint(vectors) @ free), gaps(result.eigenvalues), result.eigenvalues, pair_sizes(free))
        vectors @ (grad.eigenvalues[..., None, :] if on_diagonal(x) else mixing) @ adjoint(vectors)
    reference: opforge_testing.references.decompositions.eigh
    prepare: opforge_testing.references.preparation.general_position
    cases:
      - {x: [3, 3]}
      - {x: [2, 2, 2]}
      - {x: [0, 0]}
    examples:
      - {x: [[1.0, 0], [0, 2]], grad: [1, 0], gradient: {x: [[1, 0], [0, 1]]}}

  eigvalsh:
    doc: The eigenvalues, ascending, of each matrix's Hermitian part.
    namespace: linalg
    kind: external
    args: [x]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    result: real
    function: opforge_core._externals.matrices.eigvalsh
    shape: shapes.square(x.shape)[:-1]
    backward:
      x: |
        vectors = eigh(x).eigenvectors
        vectors * grad[..., None, :] @ adjoint(vectors)
    reference: opforge_testing.references.decompositions.eigvalsh
    cases:
      - {x: [3, 3]}

  eig:
    doc: The eigenvalues and the unit eigenvectors, as columns, of each square matrix. Both are complex.
    namespace: linalg
    kind: external
    args: [x]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    results: [eigenvalues: complex, eigenvectors: complex]
    function: opforge_core._externals.matrices.eig
    shape: shapes.square(x.shape)[:-1], x.shape
    backward:
      x: |
        vectors = result.eigenvectors
        free = pinned(grad.eigenvectors, vectors, turn_of(grad.eigenvectors, vectors))
        tangent = free - vectors * real(vecdot(vectors, free, -2))[..., None, :]
        # Through the vectors and their inverse, the gradient may have cancelled before it gets here.
        terms = column_sizes(free) + 8 * abs(grad.eigenvalues * result.eigenvalues)[..., None, :]
        mixing = over_gap(adjoint(vectors) @ tangent, conj(gaps(result.eigenvalues)), result.eigenvalues, terms)
        inner = grad.eigenvalues[..., None, :] if on_diagonal(x) else mixing
        # Distinct eigenvalues have independent vectors, however unequal the scales of the rows.
        is_tied = abs(gaps(result.eigenvalues)) <= rounding_noise * abs(result.eigenvalues)[..., None]
        adjoint(trusted_inverse(vectors, any(is_tied and not on_diagonal(x), (-2, -1), True))) @ (inner @ adjoint(vectors))
    reference: opforge_testing.references.decompositions.eig
    prepare: opforge_testing.references.preparation.general_position
    cases:
      - {x: [2, 2, 2]}
      - {x: [3, 3]}

  eigvals:
    doc: The eigenvalues of each square matrix, as complex numbers.
    namespace: linalg
    kind: composite
    args: [x]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    result: complex
    kernel: eig(x).eigenvalues
    reference: opforge_testing.references.decompositions.eigvals
    prepare: opforge_testing.references.preparation.general_position
    cases:
      - {x: [2, 2]}

  svd:
    doc: |
      U, the singular values S in descending order, and Vh, with U * S[..., None, :] @ Vh = x.

      With full_matrices, further columns and rows make U and Vh square.
    namespace: linalg
    kind: external
    args: [x]
    params:
      full_matrices: bool = True
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    results: [U, S: real, Vh]
    function: opforge_core._externals.matrices.svd
    shape: |
      k, batch = shapes.shorter_side(x.shape), x.shape[:-2]
      left, right = (x.shape[-2], x.shape[-1]) if full_matrices else (k, k)
      x.shape[:-1] + (left,), batch + (k,), batch + (right, x.shape[-1])
    backward:
      x: |
        k, s = shapes.shorter_side(x.shape), result.S
        u, v = result.U[..., :k], adjoint(result.Vh)[..., :k]
        u_grad = leading_gradient(grad.U, result.U, k)
        given = leading_gradient(adjoint(grad.Vh), adjoint(result.Vh), k)
        v_grad = pinned(given, v, turn_of(u_grad, u) + turn_of(given, v))
        left, right = skew_part(adjoint(u) @ u_grad), skew_part(adjoint(v) @ v_grad)
        terms = pair_sizes(u_grad) + pair_sizes(v_grad)
        mixing = over_gap(left + right, gaps(s), s, terms)
        # Real vectors have no phase to turn, so there the diagonal is 0 even over a singular value of 0.
        sums = s[..., None, :] + s[..., :, None]
        turning = over_gap(left - right, sums if shapes.is_complex(x.dtype) else inf if on_diagonal(left) else sums, s, terms)
        inner = u @ ((grad.S[..., None, :] if on_diagonal(left) else mixing) + turning)
        tall = inner + off_span_over(u_grad, u, s) if x.shape[-2] > k else inner
        wide = u @ adjoint(off_span_over(v_grad, v, s))
        tall @ adjoint(v) + wide if x.shape[-1] > k else tall @ adjoint(v)
    reference: opforge_testing.references.decompositions.svd
    prepare: opforge_testing.references.preparation.general_position
    cases:
      - {x: [2, 2, 2]}
      - {x: [3, 2], full_matrices: false}
      - {x: [2, 3], full_matrices: false}

  svdvals:
    doc: The singular values of each matrix, in descending order.
    namespace: linalg
    kind: external
    args: [x]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    result: real
    function: opforge_core._externals.matrices.svdvals
    shape: x.shape[:-2] + (shapes.shorter_side(x.shape),)
    backward:
      x: |
        u, s, vh = svd(x, False)
        u * grad[..., None, :] @ vh
    reference: opforge_testing.references.decompositions.svdvals
    cases:
      - {x: [3, 2]}
      - {x: [2, 0]}

  pinv:
    doc: |
      The pseudo-inverse of each matrix. Singular values up to rtol times the largest count as zero,
      in the gradient too. By default rtol is the longer side times eps.
    namespace: linalg
    kind: external
    args: [x, rtol: optional real]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    function: opforge_core._externals.inverses.pinv
    shape: shapes.matrix(x.shape)[:-2] + (x.shape[-1], x.shape[-2])
    backward:
      x: |
        left = adjoint(grad) - x @ (result @ adjoint(grad))
        right = adjoint(grad) - adjoint(grad) @ result @ x
        left @ result @ adjoint(result) + adjoint(result) @ (result @ right - grad @ adjoint(result))
      rtol: none
    reference: opforge_testing.references.matrices.pinv
    prepare: opforge_testing.references.preparation.general_position
    cases:
      - {x: [3, 2]}
      - {x: [2, 3]}
    examples:
      - {x: [[2.0, 0], [0, 0.125]], rtol: 0.25, result: [[0.5, 0], [0, 0]]}

  matrix_rank:
    doc: How many singular values exceed rtol times the largest. By default rtol is the longer side times eps.
    namespace: linalg
    kind: composite
    args: [x, rtol: optional real]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    result: int64
    kernel: |
      peak = _peak(abs(x), shapes.transform_axes(x.ndim, shapes.matrix(x.shape)[-2:], None), True)
      values = svdvals(x * (spare if peak > huge * spare else 1))
      count_nonzero(values > values[..., :1] * rank_tolerance(x, rtol)[..., None], -1)
    reference: numpy.linalg.matrix_rank
    domain: {rtol: [0.1, 0.9]}
    cases:
      - {x: [2, 3, 4]}
      - {x: [2, 3, 3], rtol: [2]}
    examples:
      - {x: [[1.0, 2, 3], [4, 5, 6], [7, 8, 9]], result: 2}
      - {x: [[1e308, 1e308], [1e308, 1e308]], result: 1}

  _euclidean_norm:
    doc: The square root of the sum of |x|**2, without overflow or underflow. Its gradient at 0 is 0.
    kind: reduction
    args: [x]
    dtypes: floats
    complex: true
    result: real
    start: 0.0
    element: abs(x)
    combine: left + right if left != left or right != right else hypot(left, right)
    backward:
      # The result gives only a scale, since it may have overflowed or lost digits to underflow.
      x: |
        size = _peak(result, ())
        unit = x / (huge if size == inf else tiny if size < tiny else size)
        total = _squared_deviations(unit, 0, axis, True)
        _weighted(_weighted(grad, rsqrt(total)) if total != 0 else 0, unit)
    reference: opforge_testing.references.folds.euclidean_norm
    examples:
      - {x: [inf, nan], result: nan}

  _ratio_power:
    doc: (x / scale)**power for a constant scale, even if the quotient is out of range.
    args: [x, scale]
    params:
      power: float
    dtypes: [float32, float64]
    kernel: |
      ratio = x / scale
      (ratio if tiny <= ratio <= huge else sqrt(x) / sqrt(scale)) ** (power if tiny <= ratio <= huge else 2 * power)
    backward:
      x: _weighted(grad / scale * power, _ratio_power(x, scale, power - 1))
      scale: none
    reference: opforge_testing.references.scalars.ratio_power
    domain: {x: [1e-30, 1e30], scale: [1e-30, 1e30], power: [-8, 8]}

  vector_norm:
    doc: |
      sum(abs(x)**ord)**(1 / ord) over the axes, without overflow.

      For inf and -inf it is the largest and smallest abs(x), and for 0 the count of non-zeros.
    namespace: linalg
    kind: composite
    args: [x]
    params:
      axis: axes = None
      keepdims: bool = False
      ord: float = 2
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    result: real
    kernel: |
      sizes = abs(x)
      largest = sum(sizes, axis, keepdims=keepdims) if x.size == 0 else max(sizes, axis, keepdims)
      extreme = _peak(sizes, axis, True) if ord > 0 else -_peak(-sizes, axis, True)
      scale = extreme if 0 < extreme < inf else 1
      at_zero = 0 if ord > 0 else inf
      total = sum(_ratio_power(sizes, scale, ord) if sizes != 0 else at_zero, axis, keepdims=keepdims)
      # The root of a small ord may be out of range where the norm isn't, so it is applied in halves.
      root = total ** ((0.5 if -1 < ord < 1 else 1) / ord) if total != 0 or ord < 0 else 0
      partial = reshape(scale, total.shape) * root
      general = partial * root if -1 < ord < 1 else partial
      counted = astype(count_nonzero(x, axis, keepdims), sizes.dtype)
      rare = min(sizes, axis, keepdims) if ord == -inf else counted if ord == 0 else general
      common = sum(sizes, axis, keepdims=keepdims) if ord == 1 else largest if ord == inf else rare
      _euclidean_norm(x, axis, keepdims) if ord == 2 else common
    reference: numpy.linalg.vector_norm
    cases:
      - {x: [2, 3]}
      - {x: [2, 3], axis: 0, ord: 1, keepdims: true}
      - {x: [2, 3], axis: 1, ord: 2.5}
      - {x: [3], ord: -1}
      - {x: [3], ord: 0}
      - {x: [3], ord: inf}
      - {x: [3], ord: -inf}
    examples:
      - {x: [3e300, 4e300], result: 5e300, gradient: {x: [0.6, 0.8]}}
      - {x: [1.2e308, 1.6e308], result: inf, gradient: {x: [0.6, 0.8]}}
      - {x: [5e-324, 5e-324], gradient: {x: [0.7071067811865476, 0.7071067811865476]}}
      - {x: [[3.0, 4.0], [inf, 1]], axis: 1, grad: [1, 0], gradient: {x: [[0.6, 0.8], [0, 0]]}}
      - {x: [3e-200, 4e-200, 5e-200], ord: 3, result: 6e-200}
      - {x: [1e-200, 1e200], ord: 0.5, result: 1e200, gradient: {x: [1e200, 1]}}
      - {x: [0.0, 4.0], ord: 0.5, result: 4, gradient: {x: [0, 1]}}
      - {x: [0.0, 4.0], ord: -2, result: 0, gradient: {x: [0, 0]}}
      - {x: [0.0, 0.0], ord: 3, result: 0, gradient: {x: [0, 0]}}

  matrix_norm:
    doc: |
      A norm of each matrix: Frobenius ("fro"), nuclear ("nuc"), or the largest column sum (1),
      singular value (2) or row sum (inf). A negative ord takes the smallest.
    namespace: linalg
    kind: composite
    args: [x]
    params:
      keepdims: bool = False
      ord: one_of(fro, nuc, 1, -1, 2, -2, inf, -inf) = fro
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    result: real
    kernel: |
      shape = shapes.matrix(x.shape)[:-2] + ((1, 1) if keepdims else ())
      parts = svdvals(x) if ord in ("nuc", 2, -2) else sum(abs(x), -2 if ord in (1, -1) else -1)
      chosen = vector_norm(parts, -1, ord=1 if ord == "nuc" else inf if ord > 0 else -inf)
      reshape(_euclidean_norm(x, (-2, -1)) if ord == "fro" else chosen, shape)
    reference: numpy.linalg.matrix_norm
    cases:
      - {x: [2, 2, 2], keepdims: true}
      - {x: [2, 3], ord: nuc}
      - {x: [2, 2], ord: -2}
      - {x: [2, 3], ord: 1}
      - {x: [2, 3], ord: -inf}

  # ---- Fourier transforms

  fftn:
    doc: |
      The discrete Fourier transform over the axes, by default all.

      s gives their lengths, to which x is cut or padded with zeros. norm says which direction is
      divided by the number of points; "ortho" divides both by its square root.
    namespace: fft
    kind: external
    args: [x]
    params:
      s: ints = None
      axes: axes = None
      norm: one_of(backward, ortho, forward) = backward
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    result: complex
    function: opforge_core._externals.transforms.fftn
    shape: shapes.transformed(x.shape, fft_lengths(x, s, axes, False), fft_axes(x, s, axes), False)
    backward:
      x: resized(ifftn(grad, None, fft_axes(x, s, axes), adjoint_norm(norm)), x.shape)
    reference: opforge_testing.references.transforms.fftn
    cases:
      - {x: [2, 3]}
      - {x: [3, 2], s: [3, 2], axes: [-1, 0], norm: ortho}
      - {x: [2, 2], s: [5], norm: forward}
      - {x: [4], s: [7]}

  ifftn:
    doc: The inverse of fftn.
    namespace: fft
    kind: external
    args: [x]
    params:
      s: ints = None
      axes: axes = None
      norm: one_of(backward, ortho, forward) = backward
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    result: complex
    function: opforge_core._externals.transforms.ifftn
    shape: shapes.transformed(x.shape, fft_lengths(x, s, axes, False), fft_axes(x, s, axes), False)
    backward:
      x: resized(fftn(grad, None, fft_axes(x, s, axes), adjoint_norm(norm)), x.shape)
    reference: opforge_testing.references.transforms.ifftn
    cases:
      - {x: [2, 3]}
      - {x: [3, 2], s: [3, 2], axes: [-1, 0], norm: ortho}
      - {x: [2, 2], s: [5], norm: forward}
      - {x: [4], s: [7]}

  rfftn:
    doc: fftn of real x, with only the frequencies from 0 up on the last of the axes.
    namespace: fft
    kind: external
    args: [x]
    params:
      s: ints = None
      axes: axes = None
      norm: one_of(backward, ortho, forward) = backward
    dtypes: floats
    promote: int_to_float
    out: true
    result: complex
    function: opforge_core._externals.transforms.rfftn
    shape: shapes.transformed(x.shape, fft_lengths(x, s, axes, False), fft_axes(x, s, axes), True)
    backward:
      x: |
        whole = ifftn(grad, fft_lengths(x, s, axes, False), fft_axes(x, s, axes), adjoint_norm(norm))
        resized(real(whole), x.shape)
    reference: opforge_testing.references.transforms.rfftn
    cases:
      - {x: [2, 3]}
      - {x: [3, 2], s: [3, 2], axes: [-1, 0], norm: ortho}
      - {x: [2, 2], s: [5], norm: forward}
      - {x: [4], s: [7]}

  irfftn:
    doc: The inverse of rfftn. s is the result's; by default its last length is even.
    namespace: fft
    kind: external
    args: [x]
    params:
      s: ints = None
      axes: axes = None
      norm: one_of(backward, ortho, forward) = backward
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    result: real
    function: opforge_core._externals.transforms.irfftn
    shape: shapes.transformed(x.shape, fft_lengths(x, s, axes, True), fft_axes(x, s, axes), False)
    backward:
      x: |
        along = fft_axes(x, s, axes)
        half = rfftn(grad, None, along, adjoint_norm(norm))
        frequency = positions(half.shape, along[-1])
        is_mirrored = 0 < 2 * frequency < grad.shape[along[-1]]
        resized(2 * half if is_mirrored else half, x.shape)
    reference: opforge_testing.references.transforms.irfftn
    cases:
      - {x: [2, 3]}
      - {x: [3, 2], s: [3, 2], axes: [-1, 0], norm: ortho}
      - {x: [2, 2], s: [5], norm: forward}
      - {x: [4], s: [7]}

  fft:
    doc: The discrete Fourier transform along the axis, which is first cut or padded to n points.
    namespace: fft
    kind: composite
    args: [x]
    params:
      n: int = None
      axis: axis = -1
      norm: one_of(backward, ortho, forward) = backward
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    result: complex
    kernel: fftn(x, shapes.points(n), axis, norm)
    reference: opforge_testing.references.transforms.fft
    cases:
      - {x: [4]}
      - {x: [3, 2], n: 5, axis: 0, norm: ortho}
      - {x: [4], n: 3, norm: forward}

  ifft:
    doc: The inverse of fft.
    namespace: fft
    kind: composite
    args: [x]
    params:
      n: int = None
      axis: axis = -1
      norm: one_of(backward, ortho, forward) = backward
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    result: complex
    kernel: ifftn(x, shapes.points(n), axis, norm)
    reference: opforge_testing.references.transforms.ifft
    examples:
      - {x: [3e38, 3e38], result: [3e38, 0], in: float32}
    cases:
      - {x: [4]}
      - {x: [3, 2], n: 5, axis: 0, norm: ortho}
      - {x: [4], n: 3, norm: forward}

  rfft:
    doc: fft of real x, with only the n // 2 + 1 frequencies from 0 up.
    namespace: fft
    kind: composite
    args: [x]
    params:
      n: int = None
      axis: axis = -1
      norm: one_of(backward, ortho, forward) = backward
    dtypes: floats
    promote: int_to_float
    out: true
    result: complex
    kernel: rfftn(x, shapes.points(n), axis, norm)
    reference: opforge_testing.references.transforms.rfft
    cases:
      - {x: [4]}
      - {x: [3, 2], n: 5, axis: 0, norm: ortho}
      - {x: [4], n: 3, norm: forward}

  irfft:
    doc: The inverse of rfft. n is the result's length, by default even.
    namespace: fft
    kind: composite
    args: [x]
    params:
      n: int = None
      axis: axis = -1
      norm: one_of(backward, ortho, forward) = backward
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    result: real
    kernel: irfftn(x, shapes.points(n), axis, norm)
    reference: opforge_testing.references.transforms.irfft
    cases:
      - {x: [4]}
      - {x: [3, 2], n: 5, axis: 0, norm: ortho}
      - {x: [4], n: 3, norm: forward}

  hfft:
    doc: fft of the Hermitian signal whose first half is x. n is the result's length, by default even.
    namespace: fft
    kind: composite
    args: [x]
    params:
      n: int = None
      axis: axis = -1
      norm: one_of(backward, ortho, forward) = backward
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    result: real
    kernel: irfftn(conj(x), shapes.points(n), axis, adjoint_norm(norm))
    reference: opforge_testing.references.transforms.hfft
    cases:
      - {x: [4]}
      - {x: [3, 2], n: 5, axis: 0, norm: ortho}
      - {x: [4], n: 3, norm: forward}

  ihfft:
    doc: The inverse of hfft.
    namespace: fft
    kind: composite
    args: [x]
    params:
      n: int = None
      axis: axis = -1
      norm: one_of(backward, ortho, forward) = backward
    dtypes: floats
    promote: int_to_float
    out: true
    result: complex
    kernel: conj(rfftn(x, shapes.points(n), axis, adjoint_norm(norm)))
    reference: opforge_testing.references.transforms.ihfft
    cases:
      - {x: [4]}
      - {x: [3, 2], n: 5, axis: 0, norm: ortho}
      - {x: [4], n: 3, norm: forward}

  fftfreq:
    doc: The frequencies of fft's n results, for samples d apart.
    namespace: fft
    kind: external
    args: []
    params:
      n: int
      d: float = 1.0
      dtype: dtype = None
      device: device = None
    dtypes: floats
    out: true
    function: opforge_core._externals.transforms.fftfreq
    shape: shapes.points(n)
    reference: opforge_testing.references.transforms.fftfreq
    cases:
      - {n: 4}
      - {n: 5, d: 0.3}

  rfftfreq:
    doc: The frequencies of rfft's results, for n samples d apart.
    namespace: fft
    kind: external
    args: []
    params:
      n: int
      d: float = 1.0
      dtype: dtype = None
      device: device = None
    dtypes: floats
    out: true
    function: opforge_core._externals.transforms.rfftfreq
    shape: (shapes.points(n)[0] // 2 + 1,)
    reference: opforge_testing.references.transforms.rfftfreq
    cases:
      - {n: 4}
      - {n: 5, d: 0.3}

  fftshift:
    doc: x rolled along the axes, so that frequency 0 is in the middle.
    namespace: fft
    kind: composite
    args: [x]
    params:
      axes: axes = None
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: |
      plan = shapes.halves(x.shape, axes)
      roll(x, plan[0], plan[1])
    reference: numpy.fft.fftshift
    ulp: 0
    cases:
      - {x: [3, 4]}
      - {x: [2, 5], axes: -1}

  ifftshift:
    doc: The inverse of fftshift.
    namespace: fft
    kind: composite
    args: [x]
    params:
      axes: axes = None
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: |
      plan = shapes.halves(x.shape, axes)
      roll(x, shapes.negated(plan[0]), plan[1])
    reference: numpy.fft.ifftshift
    ulp: 0
    cases:
      - {x: [3, 4]}
      - {x: [2, 5], axes: -1}

  # ---- Training

  _linear:
    doc: x @ weight.T along the last axis of x, as one matrix product.
    kind: external
    args: [x, weight]
    dtypes: floats
    complex: true
    function: opforge_core._externals.matrices.linear
    shape: shapes.matmul(x.shape, shapes.single_matrix(weight.shape)[::-1])
    backward:
      x: grad @ conjugated(weight)
      weight: as_rows(grad).mT @ conjugated(as_rows(x))
    reference: opforge_testing.references.training.linear
    cases:
      - {x: [2, 3], weight: [4, 3]}
      - {x: [2, 2, 3], weight: [2, 3]}
      - {x: [3], weight: [2, 3]}

  _standardised:
    doc: x less its mean over the axes, divided by the root of its variance plus epsilon.
    kind: composite
    args: [x]
    params:
      axis: axes
      epsilon: float
    dtypes: floats
    complex: true
    kernel: |
      high = inf if epsilon <= 0 else 1.0 if epsilon > 1 else epsilon ** -0.5
      count = shapes.count(x.shape, axis)
      centre = _centre(x, axis=axis, divisor=count, keepdims=True)
      # Backward keeps these and not x, which a residual connection may then add to in place.
      deviations = _centred(x, centre)
      shift, variance, scale = _moments(deviations, 0, axis=axis, size=count, freedom=count, high=high, keepdims=True)
      _normalised(deviations, scale, shift, _inverse_spread(variance, scale, centre, epsilon))
    reference: opforge_testing.references.training.standardised
    cases:
      - {x: [2, 4], axis: -1, epsilon: 0.125}
    examples:
      - {x: [1e25, 3e25], axis: -1, epsilon: 1e-5, result: [-1, 1], in: float32}
      - {x: [10000001, 10000002], axis: -1, epsilon: 0, result: [-1, 1], in: float32}
      - {x: [1e-200, 3e-200], axis: -1, epsilon: 0, result: [-1, 1]}
      - {x: [1e308, 1e308], axis: -1, epsilon: 0.25, result: [0, 0], grad: [1, 0], gradient: {x: [1, -1]}}

  _centred:
    doc: x less a constant centre, and halved if a part of that is beyond 2**64.
    args: [x, centre]
    dtypes: [float32, float64]
    complex: true
    kernel: x * room_beside(centre) - centre * room_beside(centre)
    backward:
      x: grad * room_beside(centre)
      centre: none
    reference: opforge_testing.references.training.centred

  _inverse_spread:
    doc: rsqrt(variance + epsilon), for a variance of deviations that _centred and a constant scale have scaled.
    args: [variance: real, scale: real, centre]
    params:
      epsilon: float
    dtypes: [float32, float64]
    complex: true
    result: real
    kernel: rsqrt(variance + epsilon * (scale * room_beside(centre)) * (scale * room_beside(centre)))
    backward:
      variance: -0.5 * grad * result * result * result
      scale: none
      centre: none
    reference: opforge_testing.references.training.inverse_spread
    domain: {variance: [1e-12, 1e12], scale: [0, 4], epsilon: [0, 4]}

  _normalised:
    doc: (x * scale - shift) * factor for a constant scale.
    args: [x, scale: real, shift, factor: real]
    dtypes: [float32, float64]
    complex: true
    kernel: (x * scale - shift) * factor
    backward:
      x: grad * factor * scale
      scale: none
      shift: -grad * factor
      factor: grad * conj(x * scale - shift)
    reference: opforge_testing.references.training.normalised
    domain: {scale: [0, 4], factor: [0, 1e12]}

  _tanh_gelu:
    doc: gelu with the normal distribution function approximated by a tanh.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    # (1 + tanh(u / 2)) / 2 is sigmoid(u), which doesn't cancel.
    kernel: |
      u = gelu_logit(x)
      x if real(u) > 2000 else -0.0 if real(u) < -2000 else x * sigmoid(u)
    backward:
      x: |
        u = gelu_logit(x)
        slope = sigmoid(u) * (1 + sigmoid(-u) * x * (1.5957691216057308 + 0.21406444881780073 * square(x)))
        grad if real(u) > 2000 else 0 if real(u) < -2000 else grad * conj(slope)
    reference: opforge_testing.references.training.tanh_gelu
    examples:
      - {x: [300, -300], result: [300, -0.0], gradient: {x: [1, 0]}, in: float16}
      - {x: [1e200, -1e200, inf, -inf], result: [1e200, -0.0, inf, -0.0], gradient: {x: [1, 0, 1, 0]}}

  _share_less_target:
    doc: _share, less 1 for a target. For a weight that leads alone, that is minus the share of the rest.
    args: [weight, leading, rest, is_target: bool]
    dtypes: floats
    kernel: |
      total = leading + rest
      ((-rest if is_target else leading) if leads_alone(weight, leading) else weight - total if is_target else weight) / total
    backward: *share_gradients
    reference: opforge_testing.references.training.share_less_target
    domain: {weight: [0, 1], leading: [1, 1e4], rest: [0, 1e4]}

  _class_loss:
    doc: logsumexp(x) less the sum of x where it is the target.
    kind: reduction
    args: [x, is_target: bool]
    dtypes: floats
    # The state of logsumexp, and the target's logit. The large terms cancel first, and exactly.
    element: x, 0.0, x if is_target else 0.0
    combine: |
      largest, rest = merged_exponentials(left, right)
      largest, rest, left[2] + right[2]
    finish: state[0] - state[2] + log1p(state[1])
    backward:
      x: |
        logits = x if x.shape == is_target.shape else broadcast_to(x, shapes.broadcast(x.shape, is_target.shape))
        weights, leading, rest = exponentials(past_half(logits), axis)
        _weighted(grad, _share_less_target(weights, leading, rest, is_target))
    reference: opforge_testing.references.training.class_loss
    examples:
      - {x: [60.0, 10.0, -inf], is_target: [true, false, false], result: 1.9287498479639178e-22}
      - {x: [50.0, 0.0], is_target: [true, false], gradient: {x: [-1.9287498479639178e-22, 1.9287498479639178e-22]}}

  _adam_moments:
    doc: |
      The running means of the gradient and of each part's square, moved toward them at these rates.

      A mean square that isn't from low to high is held as minus its root, unless it is 0.
    args: [gradient, mean, square]
    params:
      mean_rate: float
      square_rate: float
      low: float
      high: float
    results: [mean, square]
    dtypes: [float32, float64]
    complex: true
    out: true
    kernel:
      real: moved(mean, mean_rate * gradient, mean_rate), moved_square(square, gradient, square_rate, low, high)
      complex: |
        real_part = moved_square(square.real, gradient.real, square_rate, low, high)
        moved(mean, mean_rate * gradient, mean_rate), complex(real_part, moved_square(square.imag, gradient.imag, square_rate, low, high))
    backward: none
    reference: opforge_testing.references.training.adam_moments
    domain: {square_rate: [0, 1], low: [0, 0.25], high: [4, 1e36]}

  _adam_peak:
    doc: The larger of two mean squares as _adam_moments holds them, in each part.
    args: [peak, square]
    dtypes: [float32, float64]
    complex: true
    out: true
    kernel:
      real: |
        is_kept = held_root(peak) > held_root(square) if peak < 0 or square < 0 else peak > square
        peak if is_kept or peak != peak else square
      complex: complex(_adam_peak(peak.real, square.real), _adam_peak(peak.imag, square.imag))
    backward: none
    reference: opforge_testing.references.training.adam_peak

  _adam_step:
    doc: x - rate * mean / (sqrt(square) + epsilon) in each part, for a square as _adam_moments holds it.
    args: [x, mean, square]
    params:
      rate: float
      epsilon: float
    dtypes: [float32, float64]
    complex: true
    out: true
    kernel:
      real: x - rate * (mean / (held_root(square) + epsilon))
      complex: |
        real_part = _adam_step(x.real, mean.real, square.real, rate, epsilon)
        complex(real_part, _adam_step(x.imag, mean.imag, square.imag, rate, epsilon))
    backward: none
    reference: opforge_testing.references.training.adam_step

  _adam_update:
    doc: _adam_moments and then _adam_step, in one pass.
    args: [x, gradient, mean, square]
    params:
      mean_rate: float
      square_rate: float
      low: float
      high: float
      rate: float
      epsilon: float
    results: [x, mean, square]
    dtypes: [float32, float64]
    complex: true
    out: true
    kernel: |
      new_mean, new_square = _adam_moments(gradient, mean, square, mean_rate, square_rate, low, high)
      _adam_step(x, new_mean, new_square, rate, epsilon), new_mean, new_square
    backward: none
    reference: opforge_testing.references.training.adam_update
    domain: {square_rate: [0, 1], low: [0, 0.25], high: [4, 1e36]}

  _adam_bound:
    doc: A bound on each mean square that _adam_moments would reach. It is infinite if one is held as a root.
    kind: reduction
    args: [slope, square]
    dtypes: [float32, float64]
    start: 0.0
    element: inf if square < 0 else square + slope * slope
    combine: left + right
    backward: none
    reference: opforge_testing.references.training.adam_bound
    domain: {square: [0, inf]}
    examples:
      - {slope: [1.0, 2.0], square: [1.0, -1.0], result: inf}

  _adam_plain_update:
    doc: _adam_update in half the time, where no mean square is held as a root, before or after.
    args: [x, gradient, mean, square]
    params:
      mean_rate: float
      square_rate: float
      rate: float
      epsilon: float
    results: [x, mean, square]
    dtypes: [float32, float64]
    out: true
    kernel: |
      new_mean = moved(mean, mean_rate * gradient, mean_rate)
      new_square = moved(square, square_rate * gradient * gradient, square_rate)
      x - rate * (new_mean / (sqrt(new_square) + epsilon)), new_mean, new_square
    backward: none
    reference: opforge_testing.references.training.adam_plain_update
    domain: {gradient: [-1e18, 1e18], square: [0, 1e36], square_rate: [0, 1], epsilon: [1e-8, 1]}
