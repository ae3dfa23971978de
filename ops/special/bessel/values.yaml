# The values alone, by methods that are quicker than a contour. An order is whole + mu, with mu
# between -1/2 and 1/2. Y and K at mu and mu + 1 lead to the others by their recurrence (DLMF 10.6.1).
helpers:
  # (x/2)^mu; log(x/2); and x/2 as a mantissa and a power of two.
  bessel_power(mu, x): |
    octaves = prim.exponent(x) - 1
    mantissa = prim.scale(x, -1 - octaves)
    logarithm = log(mantissa)
    product, error = two_product(mu, octaves)
    whole = prim.rint(product)
    power = exp(prim.fma((product - whole) + error, ln_2, mu * logarithm)) * prim.power_of_two(whole)
    power, prim.fma(octaves, ln_2, logarithm), mantissa, octaves

  # factor times J or I by the power series (DLMF 10.2.2, 10.25.2), as a fraction, which needs one division.
  bessel_series(v, whole, x, is_modified, power, factor): |
    mu = v - whole
    z, z_error = two_product(0.25 * x if is_modified else -0.25 * x, x)
    top, bottom, k = 1, 1, 4 * prim.ceil(1.7 + 0.17 * x + 0.85 * sqrt(x))
    while k > 0:
        for _ in (1, 2, 3, 4):
            bottom *= prim.fma(k, v, k * k)
            top, k = prim.fma(top, z, prim.fma(top, z_error, bottom)), k - 1
    order = v
    while order > mu:
        top, bottom, order = top * power[2], bottom * order, order - 1
    inverse_gamma = 1 + mu * prim.fma(mu, bessel_gamma_even(mu * mu), bessel_gamma_odd(mu * mu))
    prim.scale(top / bottom * inverse_gamma * power[0] * factor, whole * power[3])

  # Y or K at mu and mu + 1 for small x, by Temme's series, which stays accurate as mu nears 0.
  bessel_temme(mu, x, is_modified, power, factor): |
    even, odd = prim.fma(mu * mu, bessel_gamma_even(mu * mu), 1), bessel_gamma_odd(mu * mu)
    falling, rising, exponent = power[0], 1 / power[0], mu * power[1]
    square = exponent * exponent
    near = -prim.fma(power[1] * square, bessel_sinh_rest(square), power[1])
    spread = near if square < 4 else (rising - falling) / (2 * mu)
    f = prim.fma(even, spread, -0.5 * odd * (rising + falling)) * pi / (3 + bessel_sine(mu * mu))
    p, q = 0.5 * rising / prim.fma(mu, odd, even), 0.5 * falling / prim.fma(-mu, odd, even)
    turn = 0 if is_modified else 0.5 * mu * (3 + bessel_sine(0.25 * mu * mu)) ** 2
    first, second, z, k = prim.fma(turn, q, f), p, (0.25 * x if is_modified else -0.25 * x) * x, 0
    total, total_next = 0, 0
    for _ in range(11):
        k += 1
        ratio = z / (k * prim.fma(-mu, mu, k * k))
        f, p, q = prim.fma(k, f, p + q) * ratio, p * (ratio * (k + mu)), q * (ratio * (k - mu))
        term = prim.fma(turn, q, f)
        total, total_next = total + term, total_next + prim.fma(-k, term, p)
    factor = factor if is_modified else factor * (-2 / pi)
    factor * (first + total), 2 * factor * (second + total_next) / x

  # J at whole + mu, and Y at mu and mu + 1, by Steed's method. The backward recurrence gives J but for
  # a factor. A continued fraction for the logarithmic derivative of J + iY, and the Wronskian, fix that.
  bessel_steed(mu, whole, x): |
    inverse = 2 / x
    inverse_error = prim.fma(-inverse, x, 2) * (0.5 * inverse)
    j, j_next, wanted, k = 1, 0, 0, 4 * prim.ceil(0.25 * maximum(whole, x) + 1.5 + sqrt(x))
    while k > 0:
        for _ in (1, 2, 3, 4):
            ratio = prim.fma(k, inverse, prim.fma(k, inverse_error, mu * inverse))
            j, j_next, k = prim.fma(ratio, j, -j_next), j, k - 1
            wanted = j if k == whole else wanted
    top, top_imag, bottom, bottom_imag, k = 0, 0, 1, 0, 4 * prim.ceil(1.3 + 11.3 * inverse)
    while k > 0:
        for _ in (1, 2, 3, 4):
            a = prim.fma(-mu, mu, (k - 0.5) * (k - 0.5))
            real = prim.fma(2 * x, bottom, prim.fma(-2 * k, bottom_imag, top))
            imag = prim.fma(2 * x, bottom_imag, prim.fma(2 * k, bottom, top_imag))
            top, top_imag, bottom, bottom_imag, k = a * bottom, a * bottom_imag, real, imag, k - 1
    real, imag = bessel_times((top, top_imag), (bottom, -bottom_imag))
    size = 1 / (x * prim.fma(bottom, bottom, bottom_imag * bottom_imag))
    p, q = prim.fma(0.5 * inverse, mu + 0.5, imag * size), prim.fma(real, size, 1)
    y = prim.fma(-p, j, j_next) / q
    norm = sqrt(2 / pi / (x * q * prim.fma(j, j, y * y)))
    norm * wanted, norm * y, norm * prim.fma(p, y, -q * j)

  # Hankel's expansions (DLMF 10.17.5, 10.40.1-2) serve where the terms fall from the first on.
  bessel_is_distant(v, x): x > maximum(0.5 * v * v, 22)
  bessel_hankel_terms: (20, 19, 18, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1)
  bessel_hankel_ratio(order, k): prim.fma(order * order, 0.5 / k, -(k - 0.5) * (k - 0.5) / (2 * k))
  bessel_hankel_sum(order, inverse): |
    real, imag = 1, 0
    for k in bessel_hankel_terms:
        ratio = bessel_hankel_ratio(order, k) * inverse
        real, imag = prim.fma(-ratio, imag, 1), ratio * real
    real, imag
  # I or K, times exp(scaling * x).
  bessel_hankel_modified(v, x, is_k, scaling): |
    excess, inverse = 0, (1 if is_k else -1) / x
    for k in bessel_hankel_terms:
        ratio = bessel_hankel_ratio(v, k) * inverse
        excess = prim.fma(ratio, excess, ratio)
    size = 0.25 * sqrt((8 * pi if is_k else 8 / pi) / x)
    bessel_times_exp((size, excess), (scaling - 1 if is_k else scaling + 1) * x)
  # first * J + second * Y, at mu and mu + 1.
  bessel_hankel(mu, x, first, second): |
    turns, error = bessel_over_pi(x)
    turns, lost = two_sum(bessel_less_evens(turns), -bessel_less_evens(0.5 * mu))
    turns, more = two_sum(turns, -0.25)
    wave = bessel_times(bessel_half_turns(turns, error + (lost + more)), (first, -second))
    size = sqrt(32 / pi / x) * 0.25
    now, following = bessel_hankel_sum(mu, 1 / x), bessel_hankel_sum(mu + 1, 1 / x)
    size * bessel_times(wave, now)[0], size * bessel_times(wave, following)[1]

  # The shares of the first and second kinds (DLMF 10.4.7-8, 10.27.2), and the power of exp(x) that scales them.
  bessel_shares(order, x, kind): |
    cosine, sine = bessel_half_turns(-order if order < 0 else 0, 0)
    if kind >= bessel_i:
        first, second = (0, 1) if kind >= bessel_k else (1, 0 if x > abs(order) + 19 else sine * (2 / pi))
    else:
        first, second = (sine, cosine) if kind == bessel_y else (cosine, -sine)
    first, second, -1 if kind == bessel_ie else 1 if kind == bessel_ke else 0

  # I and K by Debye's expansions (DLMF 10.41.3-4), which as series in 1 / hypot(v, x) serve wherever that
  # is below 1/40. The exponent is stationary in c, so c may be rounded.
  bessel_debye(order, x, kind): |
    first, second, scaling = bessel_shares(order, x, kind)
    v, x = bessel_tamed(abs(order), x)
    c, radius = bessel_distance(bessel_sinh_top(v, x), x), bessel_hypot(v, x)
    exponent, shift = c * prim.doubled(v) - bessel_real_point(c, x)[0], minimum(x, 1e307)
    inverse, square = 1 / radius, (v / radius) ** 2
    odd, even = 0, 0
    for lower, upper in ((bessel_debye11, bessel_debye12), (bessel_debye9, bessel_debye10),
                         (bessel_debye7, bessel_debye8), (bessel_debye5, bessel_debye6),
                         (bessel_debye3, bessel_debye4), (bessel_debye1, bessel_debye2)):
        odd = prim.fma(odd, inverse * inverse, horner(square, lower))
        even = prim.fma(even, inverse * inverse, horner(square, upper))
    size = sqrt(0.5 / pi) / sqrt(radius)
    i, k = (bessel_joined((size, inverse * prim.fma(even, inverse, odd))),
            bessel_joined((size * pi, inverse * prim.fma(even, inverse, -odd))))
    total = 0 if first == 0 else bessel_raised(i, (1 + scaling) * shift - exponent, 0)
    total if second == 0 else total + bessel_raised(k * second, exponent + (scaling - 1) * shift, 0)

  bessel_recur(v, mu, x, sign, now, following): |
    order = mu
    while v - order > 1.5:
        for _ in (1, 2):
            order += 1
            after = prim.fma(2 * order / x, following, sign * now)
            now, following = following, following if isinf(following) else after
    following if order < v else now

  # For moderate orders, or distant x > 0.
  bessel_value(order, x, kind): |
    v, is_modified = abs(order), kind >= bessel_i
    is_distant = bessel_is_distant(v, x)
    whole = 0 if is_distant else prim.rint(v)
    mu = v - whole
    first, second, scaling = bessel_shares(order, x, kind)
    by_series = first != 0 and not is_distant and (v * v + x * x < 625 if is_modified else x < 1.5)
    by_temme = second != 0 and (x < 0.25 and v < 9 if is_modified else x < 1.5)
    total, now, following = 0, 0, 0  # Each method adds its share.
    if by_series or by_temme:
        power, scale = bessel_power(mu, x), exp(scaling * x)
        if by_series:
            total = bessel_series(v, whole, x, is_modified, power, first * scale)
        if by_temme:
            now, following = bessel_temme(mu, x, is_modified, power, second * scale)
    by_hankel = not is_modified and x > maximum(v, 22)
    by_steed = not is_modified and x >= 1.5 and not by_hankel
    needs_i = is_modified and first != 0 and not (by_series or is_distant)
    needs_k = is_modified and second != 0 and not (by_temme or is_distant)
    if needs_i or needs_k:
        step, c, _, p, q, slope, exponent = bessel_grid(v, x, 1.12 if needs_i else 1)
        if needs_i:
            terms = bessel_i_plain(step, p, q, slope)
            total += bessel_raised(terms * step / pi, (1 + scaling) * x - exponent, 0)
        if needs_k:
            terms = bessel_k_plain(v, c, step, p, q, slope)
            total += bessel_raised(0.5 * step * terms * second, exponent + (scaling - 1) * x, 0)
    if is_modified and is_distant:
        total += bessel_hankel_modified(v, x, first == 0, scaling)
    if by_hankel:
        waves = bessel_hankel(mu, x, first, second)
        now, following = now + waves[0], following + waves[1]
    if by_steed:
        j, y, y_next = bessel_steed(mu, whole, x)
        total, now, following = total + first * j, now + second * y, following + second * y_next
    if abs(now) + abs(following) != 0:
        total += bessel_recur(v, mu, x, 1 if is_modified else -1, now, following)
    total
