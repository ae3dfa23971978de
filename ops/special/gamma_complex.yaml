# The gamma function, its logarithm and that one's derivatives, in the complex plane. Each is found
# above the real axis, and mirrored.
helpers:
  gamma_wide(z): astype(z, "complex128")
  gamma_mirrored(value, z): complex(value.real, -value.imag if prim.signbit(z.imag) else value.imag)
  gamma_is_complex_pole(z): z.imag == 0 and gamma_is_pole(z.real)
  gamma_is_finite(z): abs(z.real) < inf and abs(z.imag) < inf
  gamma_undefined: complex(nan, nan)

  # Plain products and reciprocals, for operands that are known to be in range.
  gamma_multiply_add(z, w, c): |
    complex(prim.fma(z.real, w.real, prim.fma(-z.imag, w.imag, c)), prim.fma(z.real, w.imag, z.imag * w.real))
  gamma_multiply(z, w): gamma_multiply_add(z, w, 0)
  gamma_inverse(z): conj(z) * (1 / rough_norm(z))
  gamma_wide_inverse(z): |
    factor = gamma_unit_factor(larger_part(z))[0]
    gamma_inverse(z * factor) * factor
  gamma_polynomial(z, coefficients): |
    total = complex(z.real * coefficients[-1] + coefficients[-2], z.imag * coefficients[-1])
    for coefficient in coefficients[-3::-1]:
        total = gamma_multiply_add(total, z, coefficient)
    total
  # 2^-k and k, such that the square of size 2^-k is well within range.
  gamma_unit_factor(size): |
    k = clamped(prim.exponent(size), 1000)
    prim.power_of_two(-k), k

  # The parts of log(x + iy) as pairs, for a pair x.
  gamma_complex_log(x, y): |
    factor, k = gamma_unit_factor(larger_part(complex(x[0], y)))
    a, b = (x[0] * factor, x[1] * factor), y * factor
    f, octaves = gamma_octaves(pair_sum(pair_product(a, a), two_product(b, b)))
    twice = gamma_log_of_octaves(f, octaves + 2 * k)
    (0.5 * twice[0], 0.5 * twice[1]), gamma_angle(a, (b, 0))

  # The parts of loggamma(x + iy) as pairs, in the first quadrant: Stirling's series (DLMF 5.11.1),
  # eight steps on if need be. Those steps multiply to m (m + 6) (m + 10) (m + 12).
  loggamma_right(x, y): |
    is_shifted = x[0] * x[0] + y * y < 64
    base = gamma_plus(x, 8 if is_shifted else 0)
    size, angle = gamma_complex_log(base, y)
    size, power = gamma_plus(size, -1), gamma_plus(base, -0.5)
    t = gamma_wide_inverse(complex(base[0], y))
    series = gamma_multiply(t, gamma_polynomial(gamma_multiply(t, t), loggamma_stirling))
    constant = gamma_plus(gamma_plus(gamma_log_root_two_pi, -0.5), series.real)
    modulus = pair_sum(gamma_less(pair_product(power, size), gamma_times(angle, y)), constant)
    turn = gamma_plus(pair_sum(pair_product(power, angle), gamma_times(size, y)), series.imag)
    if is_shifted:
        m = complex(prim.fma(x[0], x[0], prim.fma(-y, y, 7 * x[0] + (2 * x[0] + 7) * x[1])), y * prim.fma(2, x[0], 7))
        steps, windings = m, 0
        for offset in (6, 10, 12):
            longer = gamma_multiply(steps, m + offset)
            windings += 2 if longer.imag < 0 <= steps.imag else 0
            steps = longer
        size, angle = gamma_complex_log((steps.real, 0), steps.imag)
        modulus, turn = gamma_less(modulus, size), gamma_less(turn, pair_sum(angle, times_pi(windings)))
    modulus, turn
  # The same anywhere, by DLMF 5.5.3, but for a whole number of half turns that comes third.
  loggamma_parts(z): |
    x, y = z.real, abs(z.imag)
    modulus, turn = loggamma_right(two_sum(1, -x) if x < 0 else (x, 0), y)
    if x < 0:
        whole = prim.rint(x)
        f = abs(x - whole)
        # sin(pi (f + iy)) exp(-pi y) / pi, with a tiny y kept apart from pi.
        fade = -0.5 * prim.expm1(-2 * pi * y)
        across = gamma_rounded(gamma_sine(0.5 - f)) * fade if y > tiny else pi * gamma_rounded(gamma_sine(0.5 - f)) * y
        size, angle = gamma_complex_log(gamma_times(gamma_sine(f), 1 - fade), across)
        modulus = gamma_negated(pair_sum(pair_sum(modulus, size), times_pi(y)))
        return modulus, pair_sum(turn, angle if x < whole else gamma_negated(angle)), whole - 1 if x < whole else whole
    modulus, turn, 0

  # Beside its zeros 1 and 2 by the Taylor series.
  loggamma_complex(z): |
    whole = 1 if z.real < 1.5 else 2
    f = complex(z.real - whole, z.imag)
    if rough_norm(f) <= 0.25:
        value = gamma_multiply(f, gamma_polynomial(f, loggamma_taylor))
        return value - log(z) if whole == 1 else value
    # Far out it is homogeneous but for a logarithm, and its parts overflow one by one.
    is_vast = larger_part(z) > huge / 4096
    modulus, turn, half_turns = loggamma_parts(z / 4096 if is_vast else z)
    value = complex(modulus[0] + modulus[1], gamma_rounded(pair_sum(turn, times_pi(half_turns))))
    value = (value + complex(z.real, abs(z.imag)) * (12 * ln_2 / 4096)) * 4096 if is_vast else value
    gamma_undefined if gamma_is_complex_pole(z) or not gamma_is_finite(z) else gamma_mirrored(value, z)

  # gamma(z) ** power, for a power of 1 or -1.
  gamma_complex_power(z, power): |
    is_vast = larger_part(z) > huge / 4096
    modulus, turn, half_turns = loggamma_parts(z / 4096 if is_vast else z)
    # Whole turns go first, so that the sine has no slow path to take.
    turns = 2 * prim.rint(turn[0] * (0.5 / pi))
    angle, error = gamma_less(turn, times_pi(turns))
    angle, error = two_sum(angle, error) if abs(turns) < 1 / eps else (1, 0)
    sine, cosine = prim.sin(angle), prim.cos(angle)
    head, tail, octaves = gamma_exp_parts(modulus if power > 0 else gamma_negated(modulus))
    size = gamma_parity(half_turns) * (head + tail)
    direction = complex(prim.fma(-error, sine, cosine), power * prim.fma(error, cosine, sine))
    if gamma_is_complex_pole(z):
        return gamma_undefined if power > 0 else complex(0, 0)
    gamma_mirrored(scaled(direction * size, octaves), z) if gamma_is_finite(z) else gamma_undefined

  # digamma(z) - digamma(root), which is z - root times terms that don't cancel: eight steps of
  # DLMF 5.7.6, and the divided difference of DLMF 5.11.2.
  digamma_from_root(z): |
    if larger_part(z) > 1 / eps:
        return log(z)
    root, inverses, quotient = ((digamma_negative_root, digamma_negative_inverses, digamma_negative_quotient)
        if z.real < 0 else (digamma_positive_root, digamma_positive_inverses, digamma_positive_quotient))
    gap = complex((z.real - root[0]) - root[1], z.imag)
    t, t_root = gamma_inverse(z + 8), inverses[8]
    series = gamma_multiply(t + t_root, gamma_polynomial(gamma_multiply(t, t), quotient))
    total, k = gamma_multiply(t * t_root, series + 0.5), 7
    for inverse in inverses[7:0:-1]:
        total += gamma_inverse(z + k) * inverse
        k -= 1
    d = gap * t_root
    far = complex(0.5 * prim.log1p(prim.fma(d.real, d.real + 2, d.imag * d.imag)), prim.atan2(d.imag, 1 + d.real))
    if larger_part(z) < eps * eps:
        return -gamma_wide_inverse(z) - 0.5772156649015329
    gamma_multiply(gap, total + gamma_inverse(z) * inverses[0]) + far
  # pi cot(pi z), for z.imag >= 0.
  gamma_complex_cotangent(z): |
    f = z.real - prim.rint(z.real)
    sine, cosine = gamma_rounded(gamma_sine(f)), pi * gamma_rounded(gamma_sine(0.5 - abs(f)))
    fade = -0.5 * prim.expm1(-2 * pi * z.imag)
    bottom = complex(sine * (1 - fade), cosine * fade / pi)
    factor = gamma_unit_factor(larger_part(bottom))[0]
    top = complex(sine * factor * cosine * prim.exp(-2 * pi * z.imag), -(fade * factor) * (1 - fade) / pi)
    top / rough_norm(bottom * factor) * factor
  digamma_complex(z): |
    w = complex(z.real, abs(z.imag))
    is_left = -inf < z.real <= -1
    value = digamma_from_root(complex(1 - z.real, w.imag) if is_left else w)
    if is_left:
        value = conj(value) - gamma_complex_cotangent(w)
    is_undefined = gamma_is_complex_pole(z) or (z.real == -inf and w.imag < inf)
    gamma_undefined if is_undefined else gamma_mirrored(value, z)

  # z ** n for a whole n >= 0, by squaring.
  gamma_whole_power(z, n): |
    value, square, left = complex(1, 0), z, n
    while left > 0:
        half = prim.floor(0.5 * left)
        value = gamma_multiply(value, square) if left > 2 * half else value
        square, left = gamma_multiply(square, square), half
    value
  # n! zeta(n + 1, z) for z.real >= 0 and a whole n >= 1: DLMF 5.15.5 up to |z| = n + 10, then
  # 5.15.8. Each power takes its share of n!, as root = n! ** (1 / (n + 1)).
  polygamma_right(n, z, root): |
    total, w, reach = complex(0, 0), z, n + 10
    for _ in range(48):
        if not rough_norm(w) < reach * reach:
            break
        total += gamma_whole_power(gamma_wide_inverse(w) * root, n + 1)
        w += 1
    t = gamma_wide_inverse(w)
    square, series, order = gamma_multiply(t, t), complex(0, 0), n + 20
    for coefficient in zeta_bernoulli[::-1]:
        series = gamma_multiply_add(series * (order * (order + 1)), square, coefficient)
        order -= 2
    tail = gamma_multiply_add(t, gamma_multiply_add(t, series * (n + 1), 0.5), 1 / n) * root
    total if rough_norm(w) < 0.1 * reach * reach else total + gamma_multiply(gamma_whole_power(t * root, n), tail)
  # To the left, the sum over all integers less the part that z lacks. Away from the real axis that
  # sum is a short Fourier series (Lipschitz).
  polygamma_complex(n, z): |
    w, sign = complex(z.real, abs(z.imag)), gamma_parity(n + 1)
    root = prim.exp(gamma_rounded(gammaln_pair(n + 1)) / (n + 1))
    f = z.real - prim.floor(z.real)
    is_high = w.imag > 0.5 + 0.125 * n
    total = complex(0, 0)
    for part in range(1 if z.real >= 0 or is_high else 3):
        start = z.real if z.real >= 0 else 1 - z.real if part == 0 else f if part == 1 else prim.floor(z.real) + 1 - z.real
        value = polygamma_right(n, complex(start, w.imag), root)
        total += value if z.real >= 0 or part == 1 else conj(value) * (-sign if part == 0 else sign)
    if z.real < 0 and is_high:
        sine, cosine = half_turns(2 * (z.real - prim.rint(z.real)))
        wave, turn = gamma_whole_power(complex(0, -1), n + 1), complex(cosine[0], sine[0])
        for m in range(1, 17):
            wave = gamma_multiply(wave, turn)
            total += wave * (2 * pi * prim.exp(n * prim.log(2 * pi * m) - 2 * pi * m * w.imag))
    is_undefined = gamma_is_complex_pole(z) or not gamma_is_finite(z)
    gamma_undefined if is_undefined else gamma_mirrored(total * sign, z)
