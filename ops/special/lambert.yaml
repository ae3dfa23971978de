# Lambert's W function (DLMF 4.13; Corless, Gonnet, Hare, Jeffrey and Knuth).
helpers:
  # 2 (e x + 1), which is 0 at the branch point.
  lambertw_gap(x): 2 * e * (x + inverse_e[0] + inverse_e[1])
  lambertw_near_branch(p): |
    tail = polynomial(p, lambertw_branch_taylor[1:])
    (p + p * p * tail) - 1
  # Halley's step toward the root of w - t, with t = z exp(-w), as a quotient.
  lambertw_step(w, t): (w - t) * (w + 1), square(w + 1) - 0.5 * (w + 2) * (w - t)
  # A guess at the principal branch is -1 + 2.036 log(this), for y = sqrt(1 + e z) (Iacono and Boyd).
  lambertw_guess_terms(y, log_of_one_plus_y): 1 + 1.14956131 * y, 1 + 0.4549574 * log_of_one_plus_y

  # The real values: of the branch 0 from -1/e up, and of the branch -1 from there to 0.
  lambertw_of_real(x, is_lower): |
    gap = lambertw_gap(x)
    p = -sqrt(gap) if is_lower else sqrt(gap)
    if gap < 0.3:
        return lambertw_near_branch(p)
    y = 0.7071067811865476 * p
    is_asymptotic = is_lower or x > 100
    first = log(abs(x) if is_asymptotic else 1 + y)
    top, bottom = lambertw_guess_terms(y, first)
    second = log(abs(first) if is_asymptotic else top / bottom)
    series = first - second + second / first * (1 + 0.5 * (second - 2) / first)
    w = series if is_asymptotic else x * (1 - x) if abs(x) < 0.03 else 2.036 * second - 1
    w = p * horner(p, lambertw_branch_taylor[:9]) - 1 if gap < 1.1 else w
    unit, power = split_number(x)
    for _ in range(2):
        size, octaves = split_exp((-w, 0))
        top, bottom = lambertw_step(w, prim.scale(unit * size, power + octaves))
        w -= top / bottom
    w

  # For a finite z other than 0, on or above the real axis.
  lambertw_above(z, k): |
    gap = complex(lambertw_gap(z.real), 2 * e * z.imag)
    p = sqrt(gap)
    has_branch_point = (k == 0 or k == -1) and rough_norm(gap) < 1.44
    if has_branch_point:
        w = lambertw_near_branch(p if k == 0 else -p)
        if rough_norm(gap) < 0.09:
            return w
    else:
        # Near 0 the branch -1 is written in -z, so that a slight imaginary part isn't added to pi.
        is_asymptotic, is_lower = k != 0 or rough_norm(z) > 400, k == -1 and rough_norm(z) < 0.16
        y = 0.7071067811865476 * p
        first = rough_log(-z if is_lower else z if is_asymptotic else 1 + y)
        first = first if is_lower or k == 0 else first + complex(0, 2 * pi * k)
        top, bottom = lambertw_guess_terms(y, first)
        second = rough_log(-first if is_lower else first if is_asymptotic else top * conj(bottom) / rough_norm(bottom))
        inverse = conj(first) / rough_norm(first)
        series = first - second + second * inverse * (1 + 0.5 * (second - 2) * inverse)
        w = series if is_asymptotic else z if rough_norm(z) < 0.01 else 2.036 * second - 1
    # On a distant branch the guess is exact, and rounding would spoil the phase of exp(-w).
    is_done = abs(k) > 1e5
    power = prim.exponent(larger_part(z))
    unit = scaled(z, -power)
    for _ in range(6):
        if is_done:
            break
        size, octaves = split_exp((-w.real, 0))
        top, bottom = lambertw_step(w, scaled(unit * complex(size * cos(w.imag), -size * sin(w.imag)), power + octaves))
        step = top * conj(bottom) / rough_norm(bottom)
        w -= step
        is_done = larger_part(step) < 1e-7
    w

ops:
  lambertw:
    doc: |
      The solution w of w * exp(w) = z on the branch k, which is 0 if it is left out. The result is
      complex, for real z too.

      Within 4 ulp where it is real, and elsewhere within 6 ulp of its size.
    namespace: special
    args: [z, k: optional int]
    dtypes: floats
    complex: true
    promote: int_to_float
    result: complex
    out: true
    kernel: _lambertw(astype(real(z), "float64"), astype(imag(z), "float64"), 0 if k is None else k)
    # Beside the branch point 1 + result has lost its digits, and only tells which root to take.
    # Of the last two forms only one is finite at 0, and only the other is accurate for a large result.
    backward:
      z: |
        rise = 1 + result
        if abs(rise) < 0.15:
            p = sqrt(complex(lambertw_gap(real(z)), 2 * e * imag(z)))
            p = -p if real(p * conj(rise)) < 0 else p
            rise = p * polynomial(p, lambertw_branch_taylor[:18])
        grad * conj(exp(-result) / rise if abs(result) < 0.5 else (1 - 1 / rise) / z)
    reference: opforge_testing.references.special.other.lambertw
    ulp: {magnitude: 6}
    examples:
      - {z: 0.0, result: 0j, gradient: {z: 1}}

  _lambertw:
    doc: lambertw(x + iy, k) in float64.
    args: [x, y, k: int]
    dtypes: float64
    result: complex
    kernel: |
      z, branch = complex(x, y), beside(x, k)
      # As in SciPy, the branch -1 is real between -1/e and 0 whichever zero the imaginary part is.
      is_lower = x < 0 and (branch == -1 or (branch == 1 and signbit(y)))
      if y == 0 and lambertw_gap(x) >= 0 and (is_lower or (branch == 0 and 0 < abs(x) < inf)):
          return complex(lambertw_of_real(x, is_lower), 0 if is_lower else y)
      if z != z or (z == 0 and branch == 0):
          return z
      if z == 0:
          return complex(-inf, 0)
      if not isfinite(z):
          return complex(inf, prim.atan2(0 if y == 0 else y, x) + 2 * pi * branch)
      w = lambertw_above(complex(x, abs(y)), -branch if signbit(y) else branch)
      conj(w) if signbit(y) else w
    backward: {x: not_implemented, y: not_implemented}
    reference: opforge_testing.references.special.other.lambertw_of_parts
    ulp: {magnitude: 6}
