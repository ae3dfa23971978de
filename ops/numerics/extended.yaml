# Complex logarithms and powers, in doubled or widened numbers.
helpers:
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
  over_exp(guess, unit, power): |
    shrink = prim.scaled_exp(-guess[0], power)
    parts_product(unit, (shrink * cos(guess[1]), -shrink * sin(guess[1])))
  # A step toward log(unit * 2^power) that triples the correct digits.
  refined_log(guess, unit, power): |
    ratio, v = over_exp(guess, unit, power)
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
  # log(z) = guess + log(1 + gap), where each term of the series adds most of a float's digits.
  widened_log(z, bits): |
    guess = widened_parts(rough_log(z), bits)
    ratio = over_exp(guess, (z.real, z.imag), 0)
    gap = ratio[0] - 1, ratio[1]
    term, total = gap, (guess[0] + gap[0], guess[1] + gap[1])
    for n in range(2, 2 + astype(bits / (41 if is_double else 15), "int64")):
        term = parts_product(term, (-gap[0], -gap[1]))
        total = total[0] + term[0] / n, total[1] + term[1] / n
    total
  # The angle of z ** w is as large as w, and every one of its digits counts. The size needs few.
  widened_power(z, w): |
    quarters, turned = quarter_turns(z)
    slightness = -2 * prim.exponent(turned.imag) if turned.real == 1 else 0  # of log|z|
    bits = 128 + maximum(prim.exponent(larger_part(w)), slightness)
    size, angle, whole = power_exponent(w, quarters, widened_log(turned, bits), prim.widened(1, bits))
    rough = prim.rounded(size)
    growth = exp(prim.widened(clamped(rough, 4000), 64) + (0 if abs(rough) > 4000 else prim.rounded(size - rough)))
    turned_by(rounded_parts((growth * cos(angle), growth * sin(angle))), whole)

  below(z, top): complex(0 if z.real == top else z.real - top, z.imag)
  # log(exp(m) + exp(n)) for m.real >= n.real in plain numbers, and whether they fall short: the sum
  # is a few ulp of its terms off, which must be little beside the result, and not cross the cut.
  plain_log_of_sum(m, n): |
    gap, gap_error = two_sum(n.real, -m.real)
    share, correction = exp(gap), exp(gap) * gap_error
    u = prim.fma(share, cos(n.imag), prim.fma(correction, cos(n.imag), cos(m.imag)))
    v = prim.fma(share, sin(n.imag), prim.fma(correction, sin(n.imag), sin(m.imag)))
    norm = rough_norm(complex(u, v))
    y = complex(prim.fma(0.5, log(norm), m.real), prim.atan2(v, u))
    size = prim.power_of_two(minimum(prim.exponent(larger_part(y)), 10))
    is_large = isfinite(y) and y != 0 and (size >= 1 and norm * size * size > 1.2 or size == 0.5 and u > 1.99)
    y, not (is_large and (u > 0 or abs(v) > 8 * eps * abs(sin(m.imag))))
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

  # constant + x * p for p in three parts, where the constant is 0 or the larger term.
  tripled_step(constant, x, p): |
    high, high_error = two_product(x, p[0])
    middle, middle_error = two_product(x, p[1])
    first, first_error = ordered_sum(constant, high)
    errors, carry = two_sum(high_error, first_error)
    second, second_error = two_sum(errors, middle)
    first, second, prim.fma(x, p[2], middle_error + (carry + second_error))
  # 10! expm1(x) for |x| <= ln(2), in three parts, with 20 bits more than a doubled number has. The
  # factor makes the leading coefficients whole.
  tripled_expm1(x): |
    far = 1
    for n in (31, 30, 29, 28, 27, 26, 25, 24, 23, 22):
        far = prim.fma(far, x * (1 / n), 1)
    near = prim.doubled(far if is_double else 1)
    for n in (21, 20, 19, 18, 17, 16):
        near = 1 + near * (x * (prim.doubled(1) / n)) if is_double else prim.doubled(1 + prim.rounded(near) * (x * (1 / n)))
    for n in (15, 14, 13, 12, 11):
        near = 1 + near * (x * (prim.doubled(1) / n))
    total = prim.rounded(near), prim.rounded(near - prim.rounded(near)), 0
    for coefficient in (10, 90, 720, 5040, 30240, 151200, 604800, 1814400, 3628800, 0):
        total = tripled_step(coefficient, x, total)
    total
  # expm1(a) + exp(b), where the two nearly cancel.
  tripled_excess(a, b): |
    power = prim.rint(b * log2_e)
    one, factor = prim.doubled(1), prim.scale(1, power)
    rest = -power * (one * 2.3190468138462996e-17 + 5.707708438416212e-34 if is_double else one * -1.904654299957768e-09)
    loss, gain = tripled_expm1(a), tripled_step(3628800, 1, tripled_expm1(prim.fma(-power, ln_2, b)))
    small = (prim.doubled(gain[0]) + gain[1]) * (rest + 0.5 * (rest * rest)) + gain[1] + gain[2]
    prim.rounded((prim.doubled(loss[0]) + gain[0] * factor + loss[1] + loss[2] + small * factor) / 3628800)
