# Complex arithmetic that neither cancels nor leaves the range.
helpers:
  larger_part(z): abs(z.real) if abs(z.real) > abs(z.imag) else abs(z.imag)
  scaled(z, power): complex(prim.scale(z.real, power), prim.scale(z.imag, power))
  # z * root^2, root and 1 / root, for a power of two such that the product of two such numbers, and
  # its rounding error, is in the normal range.
  safe_to_multiply(z): |
    limit, down = (2.0 ** 480, 2.0 ** 272) if is_double else (2.0 ** 50, 2.0 ** 39)
    floor, up = (2.0 ** -480, 2.0 ** 300) if is_double else (2.0 ** -50, 2.0 ** 50)
    size = larger_part(z)
    root, inverse = (1 / down, down) if size > limit else (up, 1 / up) if size < floor else (1, 1)
    z * (root * root), root, inverse
  direction_if_infinite(z, otherwise): |
    direction = prim.copysign(isinf(z.real), z.real), prim.copysign(isinf(z.imag), z.imag)
    direction if isinf(z) else (otherwise.real, otherwise.imag)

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
