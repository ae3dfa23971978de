# The error function for complex numbers and in its tail, and the exponent and phase of exp(-z^2).
helpers:
  # erfc(z) = (2z / pi) exp(-z^2) times the integral of exp(-t^2) / (z^2 + t^2) over t > 0. The
  # trapezoidal rule with step h, plus the residue of the pole, is within exp(-pi^2 / h^2) of it
  # (Matta and Reichel). These add its terms; the weights exp(-t^2) follow from their ratios.
  node(state, grid): |
    total, shares, weight, ratio, t = state
    u, v_squared, h, ratio_step = grid
    gap = u + t * t
    share = weight / (gap * gap + v_squared)
    total + share * gap, shares + share, weight * ratio, ratio * ratio_step, t + h
  nodes(state, grid, count): |
    total, shares, weight, ratio, t = state
    for _ in range(count):
        total, shares, weight, ratio, t = node((total, shares, weight, ratio, t), grid)
    total, shares, weight, ratio, t
  some_nodes(state, grid): nodes(state, grid, 8) if is_double else nodes(state, grid, 4)
  # The later terms are so small that plain numbers will do for them.
  doubled_nodes(state, grid): |
    total, shares, weight, ratio, t = some_nodes(state, grid)
    plain = prim.rounded(grid[0]), prim.rounded(grid[1]), grid[2], prim.rounded(grid[3])
    later = some_nodes((0, 0, prim.rounded(weight), prim.rounded(ratio), t), plain)
    total + later[0], shares + later[1]
  # erfc(z) - offset as parts and a power of two, for z.real >= 0 and z^2 = u + iv. The nodes are the
  # steps' ends or their midpoints, whichever are further from the pole. exp(-z^2) is exp(size - i angle),
  # and z may be the true one over 2^shrink, if it is so large that the rest is proportional to 1 / z.
  erfc_less(offset, z, u, v, size, angle, shrink, one, is_wide): |
    h = 0.3125 if is_wide else 0.46875 if is_double else 0.625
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
    sums = nodes(state, grid, 32) if is_wide else doubled_nodes(state, grid)
    is_scaled = prim.rounded(size) > 30 or (prim.rounded(size) < -30 and offset == 0)
    power = prim.rint(prim.rounded(size) * log2_e) if is_scaled else 0
    decay = prim.scaled_exp(size, -power) * (4 / frequency)
    tail = parts_product(parts_product(z, (sums[0], -v * sums[1])), (decay * cos(angle), -decay * sin(angle)))
    pole = pole_factor * (q + q_squared) - offset, pole_factor * q_imag
    tail[0] + prim.scale(pole[0], shrink - power), tail[1] + prim.scale(pole[1], shrink - power), power - shrink
  # erfc(w) - offset, or in the normal form -w/2 (erfc(w / sqrt(2)) - offset); and the difference's size.
  error_form(offset, w, exponent, angle, shrink, one, is_wide, is_normal): |
    root_half = one * 0.7071067811865476 - 4.833646656726457e-17 + 2.0693376543497068e-33
    z = (root_half * w[0], root_half * w[1]) if is_normal else w
    difference, twice = (w[0] - w[1]) * (w[0] + w[1]), 1 if is_normal else 2
    u, v = 0.5 * twice * difference, twice * (w[0] * w[1])
    a, b, power = erfc_less(offset, z, u, v, within_range(0.5 * twice * exponent), angle, shrink, one, is_wide)
    value = parts_product((a, b), (-0.5 * w[0], -0.5 * w[1])) if is_normal else (a, b)
    size = prim.scale(larger_part(rounded_parts((a, b))), power)
    scaled(rounded_parts(value), power + shrink if is_normal else power), size
  erfc_vanishes(x): (abs(x.real) - abs(x.imag)) * (abs(x.real) + abs(x.imag)) > 4000
  # error_form of x or -x, whichever has the positive real part. Doubled numbers fall short only
  # beside a zero.
  error_function(offset, x, is_normal): |
    w = 100 if erfc_vanishes(x) else -x if x.real < 0 else x
    twice, is_far = 1 if is_normal else 2, abs(w.real * w.imag) > (2.0 ** 35 if is_double else 2.0 ** 16)
    shrink = relu(prim.exponent(larger_part(w)) - (40 if is_double else 17))
    square, square_error = gaussian_exponent(w.real, w.imag)
    exponent = prim.doubled(4000) if square > 4000 else prim.doubled(square) + square_error
    turn, turn_error = reduced_product(w.real, w.imag, twice - 1) if is_far else two_product(twice * w.real, w.imag)
    small = doubled_parts(w * prim.power_of_two(-shrink))
    reduced = prim.doubled(turn) + turn_error
    usual, size = error_form(offset, small, exponent, reduced, shrink, prim.doubled(1), False, is_normal)
    wide = widened_parts(w, 160)
    angle = prim.widened(twice * w.real, 160 + 2 * relu(prim.exponent(larger_part(w)))) * w.imag
    wide_exponent = (wide[1] - wide[0]) * (wide[1] + wide[0])
    careful, _ = error_form(offset, wide, wide_exponent, angle, 0, prim.widened(1, 160), True, is_normal)
    careful if prim.rarely(offset != 0 and larger_part(w) > 1 and size < (0.004 if is_double else 0.006)) else usual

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

  # y^2 - x^2 as a pair.
  gaussian_exponent(x, y): |
    product = pair_product(two_sum(abs(y), -abs(x)), two_sum(abs(y), abs(x)))
    (0, 0) if abs(x) == abs(y) else product
  # x y 2^doublings less whole turns, as a pair, for any finite x and y.
  reduced_product(x, y, doublings): |
    x_power, y_power = prim.exponent(x), prim.exponent(y)
    power = x_power + y_power + doublings
    product = two_product(prim.scale(x, -x_power), prim.scale(y, -y_power))
    skipped = 18 * digit_bits
    is_past = power + 1.5 >= skipped + 2 * digit_bits
    digits, power = (inverse_pi_digits[18:], power - skipped) if is_past else (inverse_pi_digits[:-18], power)
    reduced_angle(product, power, digits)
