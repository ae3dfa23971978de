# Limiting and stepping floating-point numbers.
helpers:
  clamped(a, limit): limit if a > limit else -limit if a < -limit else a
  # A step of 5/8 to 5/4 of the gap rounds to the next number, also just below a power of two.
  neighbour(x, toward, gap, smallest, largest): |
    is_inward = (toward < x and x > 0) or (toward > x and x < 0)
    size = prim.fma(-0.625 * gap if is_inward else 0.625 * gap, maximum(abs(x), smallest), abs(x))
    moved = prim.copysign(largest if abs(x) == inf else size, toward if x == 0 else x)
    toward if x == toward or toward != toward else moved

  # prim.fmod, kept in vectors for a quotient of any size.
  truncated_remainder(x, y): |
    is_far = abs(y) * (1 / eps) < abs(x)
    far = far_remainder(x, y) if prim.rarely(is_far) else 0
    prim.fmod(0 if is_far else x, y) if prim.coherent(not is_far) else far
  # Each step takes out as many bits of the quotient as a float holds.
  far_remainder(x, y): |
    rest = x
    while abs(y) * (1 / eps) < abs(rest):
        rest = prim.fmod(rest, prim.scale(y, prim.exponent(rest) - prim.exponent(y) - (50 if is_double else 21)))
    prim.fmod(rest, y)

  # The sign of a NaN differs between CPUs, so it must not reach a result.
  signed_zero(x): prim.copysign(0, x) if x == x else 0

  # A parameter in x's precision. Work on parameters alone is done in float64, which a device may lack.
  beside(x, parameter): parameter if x == x else x
