# The gamma function and its kin.
include:
  - coefficients/gamma.yaml
  - gamma_pairs.yaml
  - gamma_real.yaml
  - gamma_complex.yaml
  - zeta.yaml
  - beta.yaml

x-special: &special
  namespace: special
  args: [x]
  dtypes: floats
  promote: int_to_float
  out: true

ops:
  gamma:
    <<: *special
    doc: >-
      The gamma function, which is (x - 1)! at a positive integer, and NaN at a negative one. Within
      2 ulp for a real x, and for a complex one of size up to 100, within 12 ulp of the result's size.
    complex: true
    kernel:
      real: nan if x < 0 and x == prim.rint(x) else gamma_power(x, 1)
      complex: gamma_complex_power(x, 1)
      complex64: gamma(gamma_wide(x))
    backward:
      x: grad * conj(result * digamma(x))
    reference: opforge_testing.references.special.gamma.gamma
    special_values: opforge_testing.references.special.gamma.gamma_special
    ulp: {real: 2}
    examples:
      - {x: [1.0, 2.0, 3.0, 5.0, 7.0], result: [1, 1, 2, 24, 720]}

  rgamma:
    <<: *special
    doc: >-
      1 / gamma(x), which is smooth everywhere, and 0 at 0 and the negative integers. Within 2 ulp for
      a real x, and for a complex one of size up to 100, within 12 ulp of the result's size.
    complex: true
    kernel:
      real: 0 if x < 0 and x == prim.rint(x) else gamma_power(x, -1)
      complex: gamma_complex_power(x, -1)
      complex64: rgamma(gamma_wide(x))
    backward:
      # Among the zeros it is sin(pi x) gamma(1 - x) / pi, whose factors are all smooth.
      x: |
        is_among_zeros = real(x) < 0.25 and abs(imag(x)) < 1
        whole = round(real(x))
        angle, parity = pi * (x - whole), 1 - 2 * abs(whole - 2 * round(0.5 * whole))
        psi = digamma(1 - x if is_among_zeros else x)
        slope = gamma(1 - x) * (parity * (cos(angle) - sin(angle) * psi / pi)) if is_among_zeros else -result * psi
        grad * conj(slope)
    reference: opforge_testing.references.special.gamma.rgamma
    special_values: opforge_testing.references.special.gamma.rgamma_special
    ulp: {real: 2}
    examples:
      - {x: [0.0, -1.0, -4.0], result: [0, 0, 0], gradient: {x: [1, -1, 24]}}

  gammaln:
    <<: *special
    doc: >-
      log(abs(gamma(x))), finite long after gamma overflows. Within 4 ulp; below -2, where it has
      zeros between the poles, in ulps of 1/2 if it is smaller than that.
    kernel: |
      if gamma_is_pole(x):
          return -inf if x == -inf else inf
      if not x > 4.2:
          return gamma_rounded(gammaln_reflected(x))
      prim.fma(x - 0.5, prim.log(x) - 1, (gamma_log_root_two_pi[0] - 0.5) + gamma_correction(x))
    backward:
      x: grad * digamma(x)
    reference: opforge_testing.references.special.gamma.gammaln
    envelope: opforge_testing.references.special.gamma.gammaln_envelope
    special_values: opforge_testing.references.special.gamma.gammaln_special
    ulp: 4
    examples:
      - {x: [1.0, 2.0], result: [0.0, 0.0]}

  loggamma:
    <<: *special
    doc: >-
      The logarithm of gamma(x) that is continuous but for a cut along the negative real axis, so NaN
      for a negative real x. Within 4 ulp for a real x. For a complex one, within 32 ulp of the
      result's size.
    complex: true
    kernel:
      real: nan if x < 0 else gammaln(abs(x))
      complex: loggamma_complex(x)
      complex64: loggamma(gamma_wide(x))
    backward:
      x: grad * conj(digamma(x))
    reference: opforge_testing.references.special.gamma.loggamma
    special_values: opforge_testing.references.special.gamma.loggamma_special
    ulp: {real: 4, magnitude: 32}
    examples:
      - {x: "complex(-2.5, -0.0)", result: "complex(-0.05624371649767405, 3 * pi)"}

  digamma:
    <<: *special
    doc: >-
      The derivative of gammaln(x). Within 4 ulp for a real x, and within 8 ulp of the result's size for
      a complex one. Below -1, where it has zeros between the poles, that is in ulps of log(2 - x) if
      the result is smaller.
    complex: true
    kernel:
      real: digamma_real(x)
      complex: digamma_complex(x)
      complex64: digamma(gamma_wide(x))
    backward:
      x: grad * conj(_digamma_derivative(x, 1))
    reference: opforge_testing.references.special.gamma.digamma
    envelope: opforge_testing.references.special.gamma.digamma_envelope
    special_values: opforge_testing.references.special.gamma.digamma_special
    ulp: {real: 4, magnitude: 8}
