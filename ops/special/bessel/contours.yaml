# J, Y and I of any order, and their derivatives, by the trapezoidal rule on a smooth contour that
# follows the steepest descent. The integrand is analytic and decays at least as a Gaussian does, so
# 20 to 120 nodes give every digit, at the turning point x = v too. A derivative in v weighs the
# integrand by -t, and one in x by g(t).
#
# A loop comes from +inf - i pi, crosses the real axis and leaves for +inf + i pi. It gives I, and J
# before it oscillates. A line comes from -inf. It rises to +inf + i pi for J + iY, or stays real for K.
helpers:
  bessel_times(a, b): prim.fma(a[0], b[0], -a[1] * b[1]), prim.fma(a[0], b[1], a[1] * b[0])

  # The saddle point i beta, for x >= v: beta, its cosine and sine, x cos(beta) - v, and the phase
  # x sin(beta) - v beta. The smaller of beta and pi/2 - beta is the one that is held exactly.
  bessel_imaginary_centre(v, x): |
    leg = bessel_leg(x, v)
    is_steep = v < leg
    angle = atan(minimum(v, leg) / maximum(v, leg))
    half = prim.doubled(0.5 * angle)
    drop, rise = 2 * (x * sin(half) * sin(half)), 2 * (x * sin(half) * cos(half))
    swept = v * prim.doubled(angle)
    turns = (swept - drop if is_steep else rise - swept) * (prim.doubled(bessel_inverse_pi[0]) + bessel_inverse_pi[1])
    whole, error = bessel_over_pi(x if is_steep else 0)
    turns -= 2 * prim.rint(0.5 * prim.rounded(turns))
    turns = turns + bessel_less_evens(whole) + error - (bessel_less_evens(0.5 * v) if is_steep else 0)
    halves = prim.rint(prim.rounded(turns))
    phase = nan if v * angle > 2.0 ** 90 else prim.rounded((turns - halves) * extended_pi(prim.doubled(1)))
    along, across = prim.rounded(x - drop) / x, prim.rounded(rise) / x
    if is_steep:
        return 0.5 * pi - angle, across, along, prim.rounded(rise - v), phase, bessel_parity(halves)
    angle, along, across, prim.rounded(prim.doubled(x) - v - drop), phase, bessel_parity(halves)

  # x g(t) less the shift, and the exponent, at t = centre + u + i theta.
  bessel_integrand(u, theta, centre, far, is_narrow): |
    height, rise, rise_imag, tilt, tilt_imag = bessel_along_axis(u, centre, far, is_narrow)
    p_imag, order, shift = centre[1], centre[2] - centre[3], far[-1]
    even, odd = bessel_rests(theta, -theta * theta)
    turned = prim.fma(height + shift, even, -tilt_imag * (theta + odd))
    turned_imag = prim.fma(p_imag + rise_imag, even, prim.fma(tilt, theta + odd, rise_imag))
    weight = height + turned, p_imag + prim.fma(order, theta + odd, turned_imag)
    weight, (rise + turned, prim.fma(order, odd, turned_imag))

  bessel_oscillates(v, x, is_modified): not is_modified and x >= maximum(v, 1)

  # J or I of the order v + v_rest >= 0, or else Y or K, differentiated n times in x; then times the
  # real part of factor * exp(i rate v), and differentiated m times in v. A scaled one has exp(-x) too.
  # Where J + iY is at hand, the whole factor multiplies that.
  bessel_contour(v, v_rest, x, m, n, is_modified, is_second, is_scaled, is_narrow, factor, rate): |
    oscillates = bessel_oscillates(v, x, is_modified)
    is_flat = is_modified and is_second
    v, x = (v, x) if oscillates else bessel_tamed(v, x)
    x = minimum(x, 1e305) if is_flat else x  # Twice that is the exponent of a scaled one.
    # Small orders have no saddle that would serve, and borrow that of a larger one.
    lifted = maximum(v, 1 - 0.25 * x if is_modified else 1)
    is_loop = not (is_second or oscillates)
    side, shift = -1.0 if is_second and not oscillates else 1.0, x if is_scaled else 0
    if oscillates:
        beta, cosine, sine, slope, phase, sign = bessel_imaginary_centre(v, x)
        c, p, q, level, exponent = 0, 0, x * cosine, 0, prim.doubled(0)
        big, slope = 0.5 * x, 0 if isnan(phase) else slope
    else:
        beta, cosine, sine, phase, sign = 0, 1, 0, 0, 1
        top = bessel_sinh_top(lifted, x) if is_modified else bessel_leg(lifted, x) + (lifted - x)
        c = bessel_distance(top, x)
        excess, across = bessel_real_point(c, x)
        along = excess + x
        height = side * excess + (side * x - shift) if is_modified else side * across
        exponent = height - side * c * (prim.doubled(v) + v_rest)
        p, q = side * prim.rounded(along if is_modified else across), prim.rounded(across if is_modified else along)
        slope = prim.rounded(across - v if is_modified else excess + (prim.doubled(x) - v))
        slope = 0 if bessel_is_far(exponent) else slope
        level, big = prim.rounded(height), 0.5 * abs(p) + 0.5 * q
    log_big = log(big)
    centre = p, x * sine, q, slope, level
    far = side, log_big, log_big - 2 * c, -1 if is_modified else 1, cosine, sine, shift

    # The contour is t = centre + u + i theta for real s. Its theta is a logistic function of s, and
    # u = start + s + stretch * theta on a line, or start + bend * s * theta on a loop.
    # The stretch hurries across the level part that tiny arguments have.
    airy = exp(log(maximum(maximum(v, x), 1)) * (-1 / 3))  # the scale of t at the turning point
    if is_loop:
        start = 0 if is_modified else sqrt(c * c + 1.6 * airy * airy) - c
        curvature = p + q * start
        # A straight path is exactly even in v, and will do if the terms end before theta = pi.
        is_straight = curvature > -0.75 * bessel_cutoff(m, n) + n
        bend = (0 if is_straight else 0.22) if is_modified else 0.135 * (q + p * start) / curvature
        span, share, steepness, middle, stretch, lift = 2 * pi, 0.5, 0.56 if is_modified else 0.62, 0, 0, 0
        density = 0.3 * curvature + 2 if is_modified else 0.25 * curvature + 0.8 / (airy * airy) + 0.1
    else:
        crossing = 0.5 * pi if is_modified else maximum(beta, 1.6 * airy)
        span, share, start, bend, lift = pi, crossing * (1 / pi), 0, 0, crossing - beta
        steepness = 0.73 / (crossing * (1 - share))
        middle = c if v > 8 else minimum(c, 1.2 + 0.7 * log(1 + c * c))
        stretch = (c - middle) * (2 / pi)
        density = 0.25 * abs(p) + 0.58 * (x * sine) + 2.95 / (airy * airy) + (1 + minimum(0.5 * stretch, 2))
    step = 0.5 / (sqrt(density) * sqrt(2 + 0.2 * m + 0.3 * n))
    unit, octaves = bessel_weight_unit(1 + maximum(abs(level) + x * sine, q * step), x)

    total, total_imag, index, direction = 0, 0, 0.5, 1.0
    for _ in range(1000):
        s = index * step
        decay = expm1(minimum(steepness * (middle - s), 300))
        inverse = 1 / prim.fma(1 - share, decay, 1)
        size = span * share * inverse
        speed = steepness * size * (1 - share) * (1 + decay) * inverse
        offset = -size * (1 - share) * decay
        theta = 0 if is_flat else lift + offset if is_loop or oscillates else size
        u = prim.fma(bend * s, theta, start) if is_loop else prim.fma(stretch, size, s)
        weight, power = bessel_integrand(u, theta, centre, far, is_narrow)
        magnitude = bessel_term(power[0])
        real, imag = bessel_cos_sin(power[1])
        tangent = bend * prim.fma(s, speed, theta) if is_loop else prim.fma(stretch, speed, 1), 0 if is_flat else speed
        real, imag = bessel_times((magnitude * real, magnitude * imag), tangent)
        for _ in range(n):
            real, imag = bessel_times((real, imag), (unit * weight[0], unit * weight[1]))
        real, imag, other, other_imag = factor[0] * real, factor[0] * imag, factor[1] * real, factor[1] * imag
        for _ in range(m):
            minus_t = -(side * c + u), -(beta + theta)
            first, second = bessel_times((real, imag), minus_t), bessel_times((other, other_imag), minus_t)
            real, imag, other, other_imag = (first[0] - rate * other, first[1] - rate * other_imag,
                                             second[0] + rate * real, second[1] + rate * imag)
        total += real - other_imag if oscillates else real
        total_imag += imag + other if oscillates else imag
        index += direction
        if not power[0] > bessel_cutoff(m, n):
            if is_loop or direction < 0:  # A loop's other half is the conjugate.
                break
            index, direction = -0.5, -1.0
    total, total_imag = bessel_times((total, total_imag), bessel_cos_sin(phase))
    part = 0.5 * total if is_flat else (-total if is_second else total_imag) / pi
    bessel_raised(sign * step * part, exponent, n * octaves)

  # The same for any real order + rest. A negative one is a sum of both kinds (DLMF 10.4.7-8, 10.27.2).
  bessel_reflected(order, rest, x, m, n, is_modified, is_y, is_scaled, is_narrow): |
    # Of the derivatives of I at the order 0, the odd ones are made of K alone.
    is_only_k = is_modified and order == 0 and bessel_is_odd(m)
    is_negative = order < 0 or is_only_k
    v, v_rest = abs(order), -rest if is_negative else rest
    cosine, sine = bessel_half_turns(v, v_rest)
    if not is_negative:
        first, second = (0 if is_y else 1, 0), (1 if is_y else 0, 0)
    elif is_modified:
        size = 1 / pi if is_only_k else 2 / pi
        first, second = (0 if is_only_k else 1, 0), (size * sine, -size * cosine)
    else:
        first, second = ((sine, -cosine), (cosine, sine)) if is_y else ((cosine, sine), (-sine, cosine))
    if bessel_oscillates(v, x, is_modified):
        has_first, has_second = not is_y, is_y
    else:
        has_first, has_second = bessel_counts(first, m), bessel_counts(second, m)
    total = 0
    for part in range(0 if has_second else 1, 2 if has_first else 1):
        is_second = part == 0
        factor, rate = second if is_second else first, pi if is_negative and (is_second or not is_modified) else 0
        term = bessel_contour(v, v_rest, maximum(x, tiny * eps), m, n, is_modified, is_second, is_scaled,
                              is_narrow, factor, rate)
        if x == 0:
            term = copysign(inf, term) if is_second or (v == 0 and m > 0) else 0 if v > 0 else factor[0]
        total = total if isinf(total) else total + term
    -total if is_negative and bessel_is_odd(m) else total
  bessel_counts(factor, m): factor[0] != 0 or (m > 0 and factor[1] != 0)
  # cos and sin of pi (v + rest), which are exactly 0 where they should be.
  bessel_half_turns(v, rest): |
    whole = prim.rint(v)
    t = (v - whole) + rest
    u = (0.5 - abs(v - whole)) - (rest if v > whole else -rest)
    sign = bessel_parity(whole)
    sign * prim.fma(u, 3, u * bessel_sine(u * u)), sign * prim.fma(t, 3, t * bessel_sine(t * t))

  # Below x = n the weight g^n would cancel. There a derivative in x is a binomial sum over the
  # neighbouring orders (DLMF 10.6.7, 10.29.5), whose outermost term is the largest.
  bessel_derivative(v, x, m, n, kind): |
    reach = n if x < (0.5 * n + 0.5 if kind == bessel_ie else n) else 0
    count = 2 * reach if kind == bessel_ie else reach
    total, coefficient = 0, prim.power_of_two(-1.0 * reach)
    for k in range(count + 1):
        shift = 1.0 * (reach - (k if kind == bessel_ie else 2 * k))
        order, rest = two_sum(v, -shift)
        term = coefficient * bessel_reflected(order, rest, x, m, n - reach, kind >= bessel_i, kind == bessel_y,
                                              kind == bessel_ie, False)
        # Of two infinities, that of the order further from 0 wins.
        if not isinf(total):
            total += term
        elif isinf(term) and abs(order) > abs(v - reach):
            total = term
        coefficient = (coefficient if kind == bessel_i else -coefficient) * (count - k) / (k + 1)
    total

  # Near the order 0, I, and Y of a small x, are almost even in v, and an odd derivative would cancel.
  # There it is its value at 0 (DLMF 10.15.4, 10.38.4) plus the integral of the next one, by Gauss's rule.
  bessel_any_derivative(v, x, m, n, kind): |
    if kind == bessel_y:
        is_near = m == 1 and x < 1 and abs(v) * (4 - log(x)) < 0.2
    else:
        is_near = kind != bessel_j and bessel_is_odd(m) and 1 < x < 400 and abs(v) < 0.01
    total = 0
    for node in range(5 if is_near and v != 0 else 1):
        is_j = is_near and node == 0 and kind == bessel_y
        side = -1.0 if node < 3 else 1.0  # the inner pair of nodes, then the outer
        offset, weight = sqrt((3 + 2 * sqrt(1.2) * side) / 28), 0.25 - sqrt(30.0) / 72 * side
        share = 1 if not is_near else 0 if node == 0 else 0.5 + (offset if bessel_is_odd(node) else -offset)
        term = bessel_derivative(share * v, x, 0 if is_j else m + minimum(node, 1), n, bessel_j if is_j else kind)
        total = total + weight * v * term if node > 0 else -0.5 * pi * term if is_j else term
    total
