# Bessel functions of order 0 and 1.
include: [bessel/polynomials.yaml]

x-slope: &slope
  args: [x]
  dtypes: floats
x-function: &function
  <<: *slope
  namespace: special
  promote: int_to_float
  out: true
  ulp: 4

ops:
  j0:
    <<: *function
    doc: The Bessel function of the first kind of order 0. Within 4 ulp; beside its zeros, of its amplitude.
    kernel: bessel_j0(abs(x))
    backward:
      x: -grad * j1(x)
    reference: opforge_testing.references.special.bessel.j0
    special_values: opforge_testing.references.special.bessel.j0_special
    envelope: opforge_testing.references.special.bessel.j0_envelope

  j1:
    <<: *function
    doc: The Bessel function of the first kind of order 1. Within 4 ulp; beside its zeros, of its amplitude.
    kernel: bessel_j1(abs(x)) * copysign(1, x)
    backward:
      x: grad * _j1_slope(x)
    reference: opforge_testing.references.special.bessel.j1
    special_values: opforge_testing.references.special.bessel.j1_special
    envelope: opforge_testing.references.special.bessel.j1_envelope

  y0:
    <<: *function
    doc: The Bessel function of the second kind of order 0. Within 4 ulp; beside its zeros, of its amplitude.
    kernel: bessel_y0(x)
    backward:
      x: -grad * y1(x)
    reference: opforge_testing.references.special.bessel.y0
    special_values: opforge_testing.references.special.bessel.y0_special
    envelope: opforge_testing.references.special.bessel.y0_envelope

  y1:
    <<: *function
    doc: The Bessel function of the second kind of order 1. Within 4 ulp; beside its zeros, of its amplitude.
    kernel: bessel_y1(x)
    backward:
      x: grad * (inf if x == 0 else y0(x) - result / x)
    reference: opforge_testing.references.special.bessel.y1
    special_values: opforge_testing.references.special.bessel.y1_special
    envelope: opforge_testing.references.special.bessel.y1_envelope

  i0:
    <<: *function
    doc: The modified Bessel function of the first kind of order 0. Within 4 ulp.
    kernel: |
      a = abs(x)
      bessel_times_exp(bessel_i0_parts(a), 0 if a < 2 else a) + (a - a)
    backward:
      x: grad * i1(x)
    reference: opforge_testing.references.special.bessel.i0
    special_values: opforge_testing.references.special.bessel.i0_special

  i1:
    <<: *function
    doc: The modified Bessel function of the first kind of order 1. Within 4 ulp.
    kernel: |
      a = abs(x)
      y = bessel_times_exp(bessel_i1_parts(a), 0 if a < 2 else a) + (a - a)
      -y if x < 0 else y
    backward:
      x: grad * _i1_slope(x)
    reference: opforge_testing.references.special.bessel.i1
    special_values: opforge_testing.references.special.bessel.i1_special

  i0e:
    <<: *function
    doc: exp(-abs(x)) * i0(x), which doesn't overflow. Its gradient at 0 is 0. Within 4 ulp.
    kernel: |
      a = abs(x)
      bessel_times_exp(bessel_i0_parts(a), -a if a < 2 else 0)
    backward:
      x: grad * _i0e_slope(x)
    reference: opforge_testing.references.special.bessel.i0e
    special_values: opforge_testing.references.special.bessel.i0e_special

  i1e:
    <<: *function
    doc: exp(-abs(x)) * i1(x), which doesn't overflow. Within 4 ulp.
    kernel: |
      a = abs(x)
      y = bessel_times_exp(bessel_i1_parts(a), -a if a < 2 else 0)
      -y if x < 0 else y
    backward:
      x: grad * _i1e_slope(x)
    reference: opforge_testing.references.special.bessel.i1e
    special_values: opforge_testing.references.special.bessel.i1e_special

  k0:
    <<: *function
    doc: The modified Bessel function of the second kind of order 0. Within 4 ulp.
    kernel: bessel_k_times_exp(bessel_k0_parts(x), 0 if x < 1 else -x)
    backward:
      x: -grad * k1(x)
    reference: opforge_testing.references.special.bessel.k0
    special_values: opforge_testing.references.special.bessel.k0_special

  k1:
    <<: *function
    doc: The modified Bessel function of the second kind of order 1. Within 4 ulp.
    kernel: bessel_k_times_exp(bessel_k1_parts(x), 0 if x < 1 else -x)
    backward:
      x: -grad * (k0(x) + result / abs(x))
    reference: opforge_testing.references.special.bessel.k1
    special_values: opforge_testing.references.special.bessel.k1_special

  k0e:
    <<: *function
    doc: exp(x) * k0(x), which doesn't underflow. Within 4 ulp.
    kernel: bessel_k_times_exp(bessel_k0_parts(x), x if x < 1 else 0)
    backward:
      x: grad * _k0e_slope(x)
    reference: opforge_testing.references.special.bessel.k0e
    special_values: opforge_testing.references.special.bessel.k0e_special

  k1e:
    <<: *function
    doc: exp(x) * k1(x), which doesn't underflow. Within 4 ulp.
    kernel: bessel_k_times_exp(bessel_k1_parts(x), x if x < 1 else 0)
    backward:
      x: grad * (-inf if result == inf else -_k0e_slope(x) - result / x)
    reference: opforge_testing.references.special.bessel.k1e
    special_values: opforge_testing.references.special.bessel.k1e_special

  # The first derivatives whose formulas would cancel, or divide 0 by 0. Later ones come from the
  # functions of any order.
  _j1_slope:
    <<: *slope
    doc: The derivative of j1.
    kernel: |
      a = abs(x)
      0.5 if a < eps else bessel_j0(a) - bessel_j1(a) / a
    backward:
      x: grad * bessel_slope(1.0, x, 0, 2, bessel_j)
    reference: opforge_testing.references.special.bessel.j1_slope

  _i1_slope:
    <<: *slope
    doc: The derivative of i1.
    kernel: |
      a = abs(x)
      ratio = 0.5 if a < eps else bessel_joined(bessel_i1_parts(a)) / a
      bessel_times_exp((bessel_joined(bessel_i0_parts(a)) - ratio, 0), 0 if a < 2 else a) + (a - a)
    backward:
      x: grad * bessel_slope(1.0, x, 0, 2, bessel_i)
    reference: opforge_testing.references.special.bessel.i1_slope

  _i0e_slope:
    <<: *slope
    doc: The derivative of i0e.
    kernel: |
      a = abs(x)
      w = 8 / pi / a
      if a < 2:
          gap = exp(-a) * (bessel_i0_parts(a)[0] - bessel_i1_parts(a)[0])
      elif a < 8:
          gap = bessel_i_gap_middle(a - 5) / a
      else:
          gap = bessel_joined((0.125 * sqrt(w), bessel_i_gap_large(w - 0.16))) / a
      0 if x == 0 else gap if x < 0 else -gap
    backward:
      x: grad * (0 if isinf(x) else bessel_slope(0.0, x, 0, 2, bessel_ie))
    reference: opforge_testing.references.special.bessel.i0e_slope

  _i1e_slope:
    <<: *slope
    doc: The derivative of i1e.
    kernel: |
      a = abs(x)
      0.5 if a < eps * eps else -_i0e_slope(a) - i1e(a) / a
    backward:
      x: grad * (0 if isinf(x) else bessel_slope(1.0, x, 0, 2, bessel_ie))
    reference: opforge_testing.references.special.bessel.i1e_slope

  _k0e_slope:
    <<: *slope
    doc: The derivative of k0e.
    kernel: |
      if x < 1:
          return -inf if x == 0 else exp(x) * (bessel_k0_near(x) - bessel_k1_near(x))
      s = sqrt(8 * pi / x)
      copysign(bessel_joined((0.125 * s, bessel_k_gap_large(s - 2.5))) / x, -1)
    backward:
      x: grad * (0 if x == inf else bessel_slope(0.0, x, 0, 2, bessel_ke))
    reference: opforge_testing.references.special.bessel.k0e_slope
