# The incomplete gamma and beta functions.
include:
  - coefficients/incomplete.yaml
  - incomplete_tails.yaml
  - incomplete_slopes.yaml

x-special: &special
  namespace: special
  dtypes: floats
  promote: int_to_float
  out: true

ops:
  gammainc:
    <<: *special
    doc: >-
      The regularised lower incomplete gamma function: the share of a gamma distribution with shape a
      that lies below x. It has derivatives of any order in x, and two in a. Within 12 ulp.
    args: [a, x]
    kernel:
      real: gammainc_tail(a, x, False)
      float32: gammainc(gamma_double(a), gamma_double(x))
    backward:
      a: grad * _gammainc_slope(gamma_double(a), gamma_double(x))
      x: grad * _gamma_density(gamma_double(a), gamma_double(x), 1)
    reference: opforge_testing.references.special.incomplete.gammainc
    special_values: opforge_testing.references.special.incomplete.gammainc_special
    domain: {a: [0, inf], x: [0, inf]}
    ulp: 12

  gammaincc:
    <<: *special
    doc: >-
      1 - gammainc(a, x), accurate where it is small. It has derivatives of any order in x, and two in a.
      Within 12 ulp.
    args: [a, x]
    kernel:
      real: gammainc_tail(a, x, True)
      float32: gammaincc(gamma_double(a), gamma_double(x))
    backward:
      a: -grad * _gammainc_slope(gamma_double(a), gamma_double(x))
      x: -grad * _gamma_density(gamma_double(a), gamma_double(x), 1)
    reference: opforge_testing.references.special.incomplete.gammaincc
    special_values: opforge_testing.references.special.incomplete.gammaincc_special
    domain: {a: [0, inf], x: [0, inf]}
    ulp: 12

  betainc:
    <<: *special
    doc: >-
      The regularised incomplete beta function: the share of a beta distribution with shapes a and b that
      lies below x. It has derivatives of any order in x, and two in a and b. Within 16 ulp.
    args: [a, b, x]
    kernel:
      real: betainc_value(a, b, x)
      float32: betainc(gamma_double(a), gamma_double(b), gamma_double(x))
    backward:
      a: grad * _betainc_slopes(gamma_double(a), gamma_double(b), gamma_double(x))[0]
      b: grad * _betainc_slopes(gamma_double(a), gamma_double(b), gamma_double(x))[1]
      x: grad * _beta_density(gamma_double(a), gamma_double(b), gamma_double(x), 1, 1)
    reference: opforge_testing.references.special.incomplete.betainc
    special_values: opforge_testing.references.special.incomplete.betainc_special
    domain: {a: [0, inf], b: [0, inf], x: [0, 1]}
    ulp: 16
