# Powers. The usual exponents have formulas of their own, which hold for a scalar and an array alike.
helpers:
  # a * b + correction, unless an infinity or an overflow has spoilt the correction.
  corrected_product(a, b, correction): prim.fma(a, b, correction if abs(correction) < inf else -0.0)
  # A chain of plain products and quotients would be 1.5 ulp off, so their errors are added back.
  real_power(x, n): |
    if prim.coherent(not (abs(n) == 0.5 or (n == prim.rint(n) and -2 <= n <= 4))):
        return prim.pow(x, n)
    square, error = two_product(x, x)
    if prim.coherent(n == 2):
        return square
    if prim.coherent(n == 3):
        return corrected_product(square, x, error * x)
    if prim.coherent(n == 4):
        return corrected_product(square, square, 2 * error * square)
    root = sqrt(inf if x == -inf else x + 0)
    if prim.coherent(n == 0.5):
        return root
    if prim.coherent(n == -0.5):
        inverse = 1 / root
        product, product_error = two_product(x, inverse)
        rest = prim.fma(-product_error, inverse, prim.fma(-product, inverse, 1))
        return corrected_product(inverse, 1, 0.5 * rest * inverse)
    inverse = 1 / x
    if prim.coherent(n == -1):
        return inverse
    if prim.coherent(n == -2):
        return corrected_product(inverse, inverse, 2 * prim.fma(-x, inverse, 1) * inverse * inverse)
    x if n == 1 else 1

  # Factored, with squares that are scaled down where they would overflow.
  cube(z): |
    limit, down, up = (2.0 ** 508, 2.0 ** -514, 2.0 ** 514) if is_double else (2.0 ** 60, 2.0 ** -66, 2.0 ** 66)
    shrink, grow = (down, up) if abs(z.real) + abs(z.imag) > limit else (1, 1)
    aa, bb = square(z.real * shrink), square(z.imag * shrink)
    real_factor, imag_factor = prim.fma(-3, bb, aa), prim.fma(3, aa, -bb)
    complex(prim.fma(z.real, real_factor, 0), z.imag * imag_factor) * grow * grow

  inverse_square(z): |
    unit, root, _ = safe_to_multiply(z)
    a, b = unit.real, unit.imag
    y = reciprocal(complex(finite_sum_of_products(a, a, -b, b), 2 * a * b)) * (root * root) * (root * root)
    0 if isinf(z) else y

  parts_square(p): (p[0] - p[1]) * (p[0] + p[1]), 2 * (p[0] * p[1])
  parts_inverse(p): |
    inverse = 1 / (p[0] * p[0] + p[1] * p[1])
    p[0] * inverse, -p[1] * inverse
  # p ** n by squaring, for a whole n from 1 to 15.
  parts_power(p, n): |
    total = p
    for bit in (4, 2, 1):
        if n >= 2 * bit:
            total = parts_square(total)
        if n >= 2 * bit and prim.floor(n * (1 / bit)) != 2 * prim.floor(n * (0.5 / bit)):
            total = parts_product(total, p)
    total
  scaled_parts(z, power, more, is_steep): |
    complex(prim.scale(z.real, power + more if is_steep else power), prim.scale(z.imag, power if is_steep else power + more))
  # A part so slight that it would underflow is lifted. The power's slight part is proportional to it.
  whole_power(z, n): |
    is_steep = abs(z.imag) > abs(z.real)
    octaves = prim.exponent(z.imag if is_steep else z.real)
    lift = relu(octaves - prim.exponent(z.real if is_steep else z.imag) - (40 if is_double else 20))
    product = parts_power(doubled_parts(scaled_parts(z, -octaves, lift, is_steep)), abs(n))
    unit = rounded_parts(parts_inverse(product) if n < 0 else product)
    y = scaled_parts(unit, n * octaves, -lift, abs(unit.imag) > abs(unit.real))
    vanishes, is_infinite = (z == 0, isinf(z)) if n > 0 else (isinf(z), z == 0)
    usual = complex(y.real + 0, signed_zero(n * z.imag) if y.imag == 0 else y.imag)
    0 if vanishes else complex(inf, nan) if is_infinite else usual

  general_power(z, w): |
    quarters, turned = quarter_turns(z)
    guess, octaves = rough_log(turned), prim.exponent(larger_part(z))
    logarithm = refined_log(doubled_parts(guess), doubled_parts(scaled(turned, -octaves)), octaves)
    size, angle, whole = power_exponent(w, quarters, logarithm, prim.doubled(1))
    power = prim.rint(prim.rounded(within_range(size)) * log2_e)
    growth = prim.scaled_exp(within_range(size), -power)
    is_far = abs(prim.rounded(angle)) > (1e12 if is_double else 1e6)  # for the sine of a doubled number
    turns = prim.rint(prim.rounded(angle) * (0.5 / pi)) if is_far else 0
    reduced = angle - turns * (2 * extended_pi(prim.doubled(1)))
    direction = rounded_parts((growth * cos(reduced), growth * sin(reduced)))
    usual = scaled(turned_by(direction, whole), power)
    is_ordinary = isfinite(z) and isfinite(w) and z != 0
    careful = widened_power(z, w) if prim.rarely(is_ordinary) else exp(w * log(z))
    reach = (abs(w.real) + abs(w.imag)) * (4 + abs(guess.real))
    vanishes = (prim.rounded(size) < -2000 - eps * reach and is_ordinary) or (z == 0 and w.real > 0)
    # An overflow may reach a part so slight that only a widened number has it. If it reaches both,
    # only their signs count.
    least = minimum(abs(direction.real), abs(direction.imag))
    is_slight = power > prim.exponent(huge) and least < eps
    overflows = prim.rounded(size) > 2000 + eps * reach and least > eps + 8 * eps * eps * reach
    is_sure = vanishes or overflows or (reach < (0.1 if is_double else 0.65) / eps and not is_slight)
    y = careful if prim.rarely(not is_sure) else usual
    on_axis = abs(z.real) == abs(z.imag) and is_ordinary and w.imag == 0 and 2 * prim.rint(0.5 * w.real) == w.real
    is_real = y.imag == 0 or (on_axis and 4 * prim.rint(0.25 * w.real) == w.real)
    general = complex(0 if on_axis and not is_real else y.real + 0, signed_zero(w.real * z.imag) if is_real else y.imag)
    0 if vanishes else general

  complex_power(z, w): |
    n = w.real if w.imag == 0 else inf
    if prim.coherent(not (abs(n) == 0.5 or (n == prim.rint(n) and abs(n) < 16))):
        return general_power(z, w)
    if prim.coherent(n == 0 or n == 1):
        return z if n == 1 else 1
    if prim.coherent(n == 2):
        return square(z)
    if prim.coherent(n == 3):
        return cube(z)
    if prim.coherent(n == -1):
        return reciprocal(z)
    if prim.coherent(n == 0.5):
        return sqrt(z)
    if prim.coherent(n == -0.5):
        return rsqrt(z)
    if prim.coherent(n == -2):
        return inverse_square(z)
    whole_power(z, n)
