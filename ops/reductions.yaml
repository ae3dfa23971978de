# Reductions and scans, and the statistics made of them.
ops:
  sum:
    doc: The sum of x over the axes, added pairwise. Small integers are summed in 64 bits.
    kind: reduction
    args: [x]
    params:
      dtype: dtype = None
    dtypes: [ints, floats]
    complex: true
    promote: widen_ints
    out: true
    method: true
    aliases: {params: {dim: axis, keepdim: keepdims}}
    start: 0
    combine: left + right
    backward:
      x: grad
    reference: opforge_testing.references.folds.sum
    cases:
      - {x: [4], dtype: complex128}

  _sum_of_products:
    doc: The sum of x1 * x2 over the axes.
    kind: reduction
    args: [x1, x2]
    dtypes: [float32, float64]
    complex: true
    start: 0.0
    element: x1 * x2
    combine: left + right
    backward:
      x1: grad * conjugated(x2)
      x2: grad * conjugated(x1)
    reference: opforge_testing.references.folds.sum_of_products

  prod:
    doc: The product of x over the axes. Small integers are multiplied in 64 bits.
    kind: reduction
    args: [x]
    params:
      dtype: dtype = None
    dtypes: [ints, floats]
    complex: true
    promote: widen_ints
    out: true
    method: true
    aliases: {params: {dim: axis, keepdim: keepdims}}
    # A power of two is kept apart, so that only the whole product can overflow or underflow.
    <<: &multiplying
      start:
        int: 1
        default: 1.0, 0.0
      element:
        int: x
        default: in_window(x, 0.0)
      combine:
        int: left * right
        default: window_product(left, right)
      finish:
        int: state
        default: _ldexp(state[0], state[1])
      quick:
        start: 1
        combine: left * right
    # The product of the others is that of those before times that of those after. result / x
    # would fail at a zero.
    backward:
      x: |
        lanes, place = along_one_axis(conjugated(x), axis)
        along = lanes.ndim - 1 if place == -1 else place
        factors, steps, _, whole = balanced(lanes, along)
        others = products_before(factors, along) * flip(products_before(flip(factors, along), along), along)
        gradient = _ldexp(reshape(grad, whole.shape) * others, whole + steps)
        from_rows(gradient, x, axis) if place == -1 else gradient
    reference: opforge_testing.references.folds.prod
    cases:
      - {x: [4], dtype: complex128}
    examples:
      - {x: [5.0, 0.0, 7.0], result: 0, gradient: {x: [0, 35, 0]}}
      - {x: [5.0, 0.0, 0.0], gradient: {x: [0, 0, 0]}}
      - {x: [0, 1e30, 1e30, 1e30], result: 0, gradient: {x: [inf, 0, 0, 0]}, in: float32}
      - {x: [1e-200, 1e-200, 1e200, 1e200], result: 1, gradient: {x: [1e200, 1e200, 1e-200, 1e-200]}}
      - {x: [1e-200, 1e-200], result: 0, gradient: {x: [1e-200, 1e-200]}}

  _ldexp:
    doc: x times 2 to the nearest whole power, rounded once.
    args: [x, power: real]
    dtypes: floats
    complex: true
    kernel:
      real: prim.scale(x, prim.rint(clamped(power, 3000)))
      complex: complex(_ldexp(x.real, power), _ldexp(x.imag, power))
    backward:
      x: _ldexp(grad, power)
      power: none
    reference: opforge_testing.references.scalars.ldexp
    domain: {power: [-4000, 4000]}
    ulp: {real: 0.5, complex: 0.5}

  _octaves:
    doc: log2(abs(x)) as a constant, or 0 where that isn't finite.
    args: [x]
    dtypes: floats
    complex: true
    result: real
    kernel:
      real: log2(abs(x)) if 0 < abs(x) < inf else 0
      complex: real(log2(x)) if x != 0 and isfinite(x) else 0
    backward: none
    reference: opforge_testing.references.scalars.octaves
    ulp: 3

  _weighted:
    doc: weight * x, where x may be infinite or NaN and still stand for a number, so that a weight of 0 gives 0.
    args: [weight, x]
    dtypes: floats
    complex: true
    kernel: 0 if weight == 0 and not isfinite(x) else weight * x
    backward:
      weight: _weighted(grad, conj(x))
      x: _weighted(conj(weight), grad)
    reference: operator.mul
    examples:
      - {weight: [0.0, 0.0, 2.0], x: [nan, inf, inf], result: [0, 0, inf]}

  max:
    doc: The largest element of x over the axes, or NaN if there is one. Ties share the gradient evenly.
    kind: reduction
    args: [x]
    dtypes: [bool, ints, floats]
    out: true
    method: true
    combine: maximum(left, right)
    backward:
      x: |
        is_largest = x == result or x != x
        grad / sum(is_largest, axis, grad.dtype, True) if is_largest else 0
    reference: opforge_testing.references.folds.max
    ulp: 0
    examples:
      - {x: [4.0, 1.0, 4.0], result: 4, gradient: {x: [0.5, 0, 0.5]}}
      - {x: [[nan, 1, 2], [1, nan, 2], [1, 2, nan]], axis: 1, result: [nan, nan, nan]}

  min:
    doc: The smallest element of x over the axes, or NaN if there is one. Ties share the gradient evenly.
    kind: reduction
    args: [x]
    dtypes: [bool, ints, floats]
    out: true
    method: true
    combine: minimum(left, right)
    backward:
      x: |
        is_smallest = x == result or x != x
        grad / sum(is_smallest, axis, grad.dtype, True) if is_smallest else 0
    reference: opforge_testing.references.folds.min
    ulp: 0
    examples:
      - {x: [1.0, 4.0, 1.0], result: 1, gradient: {x: [0.5, 0, 0.5]}}
      - {x: [[nan, 1, 2], [1, nan, 2], [1, 2, nan]], axis: 1, result: [nan, nan, nan]}

  # These folds take a divisor, since a loop that converts `count` to a float isn't vectorised.
  _sum_over:
    doc: The sum of x over the axes, divided by the divisor. It may be finite though the sum overflows.
    kind: reduction
    args: [x]
    params:
      divisor: float = 1.0
    dtypes: [float32, float64]
    complex: true
    start: 0.0, 0.0
    element: x, x * spare
    combine: left[0] + right[0], left[1] + right[1]
    finish:
      real: finite_mean(state[0], state[1], divisor)
      complex: |
        total, spare_total = state
        complex(finite_mean(total.real, spare_total.real, divisor), finite_mean(total.imag, spare_total.imag, divisor))
    quick:
      combine: left + right
      finish: state / divisor
    backward:
      x: grad / divisor
    reference: opforge_testing.references.folds.sum_over
    domain: {divisor: [1, 1e6]}

  mean:
    doc: The mean of x over the axes, added pairwise. It is finite even if the sum overflows.
    kind: composite
    args: [x]
    params:
      axis: axes = None
      keepdims: bool = False
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    aliases: {params: {dim: axis, keepdim: keepdims}}
    kernel: _sum_over(x, axis=axis, divisor=shapes.count(x.shape, axis), keepdims=keepdims)
    reference: opforge_testing.references.folds.mean
    cases:
      - {x: [7]}
      - {x: [3, 4], axis: 0}
      - {x: [2, 3, 4], axis: [0, -1], keepdims: true}
      - {x: []}
      - {x: [0, 3], axis: 1}
    examples:
      - {x: [3e38, 3e38], result: 3e38, in: float32}
      - {x: [[1e308, 1e308, -1e308, -1e308], [inf, 1, 1, 1], [inf, -inf, 1, 1]], axis: 1, result: [0, inf, nan]}

  _squared_deviations:
    doc: The sum of |x - centre|**2 over the axes.
    kind: reduction
    args: [x, centre]
    dtypes: floats
    complex: true
    result: real
    start: 0.0
    element:
      real: (x - centre) ** 2
      complex: squared_size(x - centre)
    combine: left + right
    backward:
      x: 2 * grad * (x - centre)
      centre: 2 * grad * (centre - x)
    reference: opforge_testing.references.folds.squared_deviations

  _squared_deviations_over:
    doc: _squared_deviations divided by the divisor. It may be finite though a square overflows.
    kind: reduction
    args: [x, centre]
    params:
      divisor: float = 1.0
    dtypes: [float32, float64]
    complex: true
    result: real
    start: 0.0, 0.0
    element:
      real: (x - centre) ** 2, (x - centre) * spare * (x - centre)
      complex: squared_size(x - centre), squared_size((x - centre) * spare ** 0.5)
    combine: left[0] + right[0], left[1] + right[1]
    finish: mean_from(state[0], state[1], divisor)
    quick:
      element:
        real: (x - centre) ** 2
        complex: squared_size(x - centre)
      combine: left + right
      finish: state / divisor
    backward:
      x: 2 * grad / divisor * (x - centre)
      centre: 2 * grad / divisor * (centre - x)
    reference: opforge_testing.references.folds.squared_deviations_over
    domain: {divisor: [1, 1e6]}
    examples:
      - {x: [3e19, 0, 0, 0], centre: [0, 0, 0, 0], divisor: 4, result: 2.25e38, in: float32}
      - {x: [4e19j, 0, 0, 0], centre: [1e19j, 0, 0, 0], divisor: 4, result: 2.25e38, in: complex64}

  _var: &spread_of_row
    doc: var of a row.
    signature: (n)->()
    args: [x]
    params:
      correction: float = 0.0
    dtypes: [float32, float64]
    complex: true
    result: real
    kernel: |
      _, squares, scale = spread(x, n, headroom(x))
      squares / freedom(n, correction) / scale / scale
    backward:
      x: |
        deviations, _, scale = spread(x, n, headroom(x))
        deviations * (grad * (2 / freedom(n, correction))) * (1 / scale)
    reference: opforge_testing.references.folds.var_of_row
    domain: {correction: [-1, 0.5]}

  _std:
    <<: *spread_of_row
    doc: std of a row.
    kernel: |
      _, squares, scale = spread(x, n, unit_scale(x))
      sqrt(squares / freedom(n, correction)) / scale
    backward:
      x: |
        deviations, squares, _ = spread(x, n, unit_scale(x))
        variance = squares / freedom(n, correction)
        deviations * (1 / (sqrt(variance) * freedom(n, correction))) * grad if variance != 0 else 0
    reference: opforge_testing.references.folds.std_of_row

  var: &spread
    doc: |
      The variance of x over the axes: the squared deviations from the mean, over their count less
      the correction. NaN if that isn't positive.
    kind: composite
    args: [x]
    params:
      axis: axes = None
      correction: float = 0.0
      keepdims: bool = False
    dtypes: floats
    complex: true
    promote: int_to_float
    result: real
    out: true
    method: true
    kernel: |
      rows, along = along_one_axis(x, axis)
      with_kept_axes(_var(rows, correction=correction, axis=along), x, axis, keepdims)
    reference: opforge_testing.references.folds.var
    cases:
      - {x: [7]}
      - {x: [3, 4], axis: 0, correction: 1}
      - {x: [2, 2, 3], axis: [0, -1], correction: 0.5, keepdims: true}
    examples:
      - {x: [1000000001.0, 1000000002.0, 1000000003.0], correction: 1, result: 1}
      - {x: [1.0, 2.0], correction: 2, result: nan}
      - {x: [10000001, 10000002], result: 0.25, gradient: {x: [-0.5, 0.5]}, in: float32}
      - {x: [3e19, 0, 0, 0], result: 1.6875e38, in: float32}
      - {x: [3e38, 3e38, 3e38], result: 0, gradient: {x: [0, 0, 0]}, in: float32}
      - {x: [-1e300, 1e300], result: inf, gradient: {x: [-1e300, 1e300]}}

  std:
    <<: *spread
    doc: The square root of var. Its gradient is 0 where the elements are all equal.
    kernel: |
      rows, along = along_one_axis(x, axis)
      with_kept_axes(_std(rows, correction=correction, axis=along), x, axis, keepdims)
    reference: opforge_testing.references.folds.std
    examples:
      - {x: [2.0, 2.0], result: 0, gradient: {x: [0, 0]}}
      - {x: [0.1, 0.1, 0.1], result: 0, gradient: {x: [0, 0, 0]}}
      - {x: [1e-25, 3e-25], result: 1e-25, gradient: {x: [-0.5, 0.5]}, in: float32}
      - {x: [-1.5e308, 1.5e308], result: 1.5e308, gradient: {x: [-0.5, 0.5]}}

  logsumexp:
    doc: log(sum(exp(x))) over the axes, without overflow.
    kind: reduction
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    aliases: {params: {dim: axis, keepdim: keepdims}}
    # The state is the largest real part, and the sum of exp(x) on that scale. A real sum leaves out
    # the largest element's own 1, so that a result near 0 keeps its digits.
    start: -inf, 0.0
    element:
      real: x, 0.0
      complex: x.real, polar(1.0, x.imag)
    combine:
      real: merged_exponentials(left, right)
      complex: |
        larger, smaller, ratio = by_scale(left, right)
        larger[0], larger[1] + smaller[1] * ratio
    finish:
      real: state[0] + log1p(state[1])
      complex: state[0] + log(state[1])
    # A row that is in cache can be read twice, which spares the rescaling.
    fused: |
      peak = largest(real_part(x), axis)
      shift = peak if isfinite(peak) else 0
      total = log(sum(exp(x - shift), axis, keepdims=keepdims))
      total + reshape(shift, total.shape)
    backward:
      x: _weighted(grad, conjugated(softmax(x, shapes.transform_axes(x.ndim, None, axis))))
    reference: opforge_testing.references.folds.logsumexp
    examples:
      - {x: [0.0, -50.0], result: 1.9287498479639178e-22}
      - {x: [[-inf, -inf], [inf, inf], [inf, 1], [nan, inf], [1e308, 1e308]], axis: 1, result: [-inf, inf, inf, nan, 1e308]}
      - {x: [1e30, 1e30, -inf], gradient: {x: [0.5, 0.5, 0]}}
      - {x: [[0.0, 0.0], [-inf, -inf]], axis: 1, grad: [1, 0], gradient: {x: [[0.5, 0.5], [0, 0]]}}

  _sum_past_one:
    doc: The sum of weights over the axes, less 1. A weight that leads alone is taken to be that 1.
    kind: reduction
    args: [weight]
    dtypes: [float32, float64]
    start: 0.0, 0.0
    element: (weight, 0) if weight > 0.5 else (0, weight)
    combine: left[0] + right[0], left[1] + right[1]
    finish: state[1] + (0 if state[0] < 1.25 else state[0] - 1)
    backward:
      weight: 0 if weight > 0.5 and sum(weight if weight > 0.5 else 0, axis, keepdims=True) < 1.25 else grad
    reference: opforge_testing.references.folds.sum_past_one
    domain: {weight: [0, 1]}

  _softmax: &normalising_row
    doc: softmax of a row.
    signature: (n)->(n)
    args: [x]
    dtypes: [float32, float64]
    complex: true
    kernel: |
      weights = exp(x - largest(real_part(x), 0))
      weights / sum(weights)
    # The shares sum to 1, so grad counts only relative to the leader's, and nothing cancels.
    backward:
      x: |
        shares, follows = conjugated(result), following(result)
        relative = (grad - sum(grad if follows == 0 else 0)) * follows
        _weighted(relative - sum(_weighted(relative, shares)), shares)
    saves_copies: result
    reference: opforge_testing.references.folds.softmax_of_row

  _log_softmax:
    <<: *normalising_row
    doc: log_softmax of a row.
    kernel:
      real: |
        lowered = x - largest(x, 0)
        lowered - log1p(_sum_past_one(exp(lowered)))
      # The turns are those that the principal logarithm of the sum leaves out.
      complex: |
        is_first = arange(n) == argmax(real(x))
        leader = sum(x if is_first else 0, keepdims=True)
        rest = log1p(sum(x - leader if is_first else exp(x - leader), keepdims=True))
        x - leader - rest + complex(0, 2 * pi * round(imag(leader + rest) / (2 * pi)))
    # The gradient sums to 0. The leader's own terms would cancel, so it is found from the others.
    # In an unused row of NaN, the derivative of exp would not give 0.
    backward:
      x: |
        shares = result if result != result else exp(result)
        follows = following(shares)
        others = (grad - _weighted(sum(grad), conjugated(shares))) * follows
        others - _weighted(1 - follows, sum(others))
    reference: opforge_testing.references.folds.log_softmax_of_row

  softmax: &normalising
    doc: exp(x) over its sum along the axes, without overflow.
    kind: composite
    args: [x]
    params:
      axis: axes = -1
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    method: true
    aliases: {params: {dim: axis}}
    kernel: _softmax(x, axis[0]) if is_one(axis) else from_rows(_softmax(merged_rows(x, axis)), x, axis)
    reference: opforge_testing.references.folds.softmax
    cases:
      - {x: [2, 4]}
      - {x: [2, 3, 2], axis: [0, 1]}
      - {x: [2, 0]}
    examples:
      - {x: [1000.0, 1000.0, -inf], result: [0.5, 0.5, 0]}
      - {x: [50.0, 0.0], grad: [1, 0], gradient: {x: [1.9287498479639178e-22, -1.9287498479639178e-22]}}
      - {x: [[0.0, 0.0], [-inf, -inf]], grad: [[1, 0], [0, 0]], gradient: {x: [[0.25, -0.25], [0, 0]]}}

  log_softmax:
    <<: *normalising
    doc: The logarithm of softmax, accurate where that underflows or is near 1.
    kernel: _log_softmax(x, axis[0]) if is_one(axis) else from_rows(_log_softmax(merged_rows(x, axis)), x, axis)
    reference: opforge_testing.references.folds.log_softmax
    examples:
      - {x: [1000.0, 950.0, -1000.0], result: [-1.9287498479639178e-22, -50, -2000]}
      - {x: [50.0, 0.0], grad: [1, 0], gradient: {x: [1.9287498479639178e-22, -1.9287498479639178e-22]}}
      - {x: [[0.0, 0.0], [-inf, -inf]], grad: [[1, 0], [0, 0]], gradient: {x: [[0.5, -0.5], [0, 0]]}}

  _argmax:
    doc: The first position of the largest element, or of a NaN.
    kind: reduction
    args: [x]
    dtypes: [bool, ints, floats]
    result: int64
    element: x, position
    combine:
      default: left if (left[0] >= right[0] if left[1] < right[1] else left[0] > right[0]) else right
      real: |
        a, b = left[0], right[0]
        left if (a >= b or a != a if left[1] < right[1] else not (b >= a or b != b)) else right
    finish: state[1]
    reference: opforge_testing.references.folds.position_of_max

  argmax:
    doc: The index of the first largest element along the axis, or in flattened x. NaN counts as largest.
    kind: composite
    args: [x]
    params:
      axis: axis = None
      keepdims: bool = False
    dtypes: [bool, ints, floats]
    result: int64
    out: true
    method: true
    aliases: {params: {dim: axis, keepdim: keepdims}}
    kernel: _argmax(x, axis, keepdims)
    reference: numpy.argmax
    cases:
      - {x: [3, 70]}
      - {x: [3, 70], axis: 1, keepdims: true}
      - {x: [40, 17], axis: 0}
      - {x: []}
    examples:
      - {x: [1, nan, inf, nan, -inf], result: 1}

  _argmin:
    doc: The first position of the smallest element, or of a NaN.
    kind: reduction
    args: [x]
    dtypes: [bool, ints, floats]
    result: int64
    element: x, position
    combine:
      default: left if (left[0] <= right[0] if left[1] < right[1] else left[0] < right[0]) else right
      real: |
        a, b = left[0], right[0]
        left if (a <= b or a != a if left[1] < right[1] else not (b <= a or b != b)) else right
    finish: state[1]
    reference: opforge_testing.references.folds.position_of_min

  argmin:
    doc: The index of the first smallest element along the axis, or in flattened x. NaN counts as smallest.
    kind: composite
    args: [x]
    params:
      axis: axis = None
      keepdims: bool = False
    dtypes: [bool, ints, floats]
    result: int64
    out: true
    method: true
    aliases: {params: {dim: axis, keepdim: keepdims}}
    kernel: _argmin(x, axis, keepdims)
    reference: numpy.argmin
    cases:
      - {x: [3, 70]}
      - {x: [3, 70], axis: 1, keepdims: true}
      - {x: [40, 17], axis: 0}
      - {x: []}
    examples:
      - {x: [1, nan, inf, nan, -inf], result: 1}

  all:
    doc: Whether no element of x over the axes is zero.
    kind: reduction
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    result: bool
    out: true
    method: true
    aliases: {params: {dim: axis, keepdim: keepdims}}
    start: "True"
    element:
      bool: x
      default: x != 0
    combine: left and right
    reference: opforge_testing.references.folds.all
    examples:
      - {x: [[nan, 1], [0, 2], [0, -0.0]], axis: 1, result: [true, false, false]}

  any:
    doc: Whether some element of x over the axes isn't zero.
    kind: reduction
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    result: bool
    out: true
    method: true
    aliases: {params: {dim: axis, keepdim: keepdims}}
    start: "False"
    element:
      bool: x
      default: x != 0
    combine: left or right
    reference: opforge_testing.references.folds.any
    examples:
      - {x: [[nan, 1], [0, 2], [0, -0.0]], axis: 1, result: [true, true, false]}

  count_nonzero:
    doc: How many elements of x over the axes aren't zero.
    kind: reduction
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    result: int64
    out: true
    aliases: {params: {dim: axis}}
    start: 0
    element:
      bool: astype(x, "int64")
      default: astype(x != 0, "int64")
    combine: left + right
    reference: opforge_testing.references.folds.count_nonzero
    examples:
      - {x: [nan, -0.0, 2, 0], result: 2}

  cumulative_sum:
    doc: The running sums of x along the axis, added pairwise. Small integers are summed in 64 bits.
    kind: scan
    args: [x]
    params:
      dtype: dtype = None
    dtypes: [ints, floats]
    complex: true
    promote: widen_ints
    out: true
    aliases: {names: cumsum, params: {dim: axis}}
    start: 0
    combine: left + right
    backward:
      x: flip(cumulative_sum(flip(grad, axis), axis), axis)
    reference: opforge_testing.references.folds.cumulative_sum

  cumulative_prod:
    doc: The running products of x along the axis. Small integers are multiplied in 64 bits.
    kind: scan
    args: [x]
    params:
      dtype: dtype = None
    dtypes: [ints, floats]
    complex: true
    promote: widen_ints
    out: true
    <<: *multiplying
    aliases: {names: cumprod, params: {dim: axis}}
    # The product before each element, times the later gradients weighted by the products up to
    # them. Nothing is divided, so zeros are no special case. Either may be out of range, so the
    # first one's power of two is moved into the second.
    backward:
      x: |
        along, factors = shapes.only_axis(axis, x.ndim), conjugated(x)
        units, _, levels, _ = balanced(factors, along)
        _weighted(products_before(units, along), recurrence_from_end(factors, grad, flip(levels, along), along))
    reference: opforge_testing.references.folds.cumulative_prod
    examples:
      - {x: [2.0, 0.0, 3.0, 0.0], result: [2, 0, 0, 0], gradient: {x: [1, 8, 0, 0]}}
      - {x: [0, 1, 1e30, 1e30], result: [0, 0, 0, 0], gradient: {x: [inf, 0, 0, 0]}, in: float32}
      - {x: [1e-200, 1e-200, 1e200, 1e200], result: [1e-200, 0, 1e-200, 1], gradient: {x: [1e200, 1e200, 1e-200, 1e-200]}}

  _recurrence:
    doc: |
      h times 2 to a constant power, where h[i] = a[i] * h[i - 1] + b[i] along the axis, from h[0] = b[0].

      h itself may be out of range. The adjoint is the same recurrence from the other end.
    kind: scan
    args: [a, b, power: real]
    dtypes: floats
    complex: true
    # The state is the map h -> a * h + b, and two of them compose.
    element: |
      slope, term = in_window(a, 0.0), in_window(b, 0.0)
      slope[0], slope[1], term[0], term[1], power
    combine: |
      slope = window_product((left[0], left[1]), (right[0], right[1]))
      term = window_sum(window_product((left[2], left[3]), (right[0], right[1])), (right[2], right[3]))
      slope[0], slope[1], term[0], term[1], right[4]
    finish: _ldexp(state[2], state[3] + prim.rint(state[4]))
    quick:
      combine: left[0] * right[0], right[0] * left[1] + right[1], right[2]
      finish: _ldexp(state[1], state[2])
    backward:
      a: |
        along, slopes = shapes.only_axis(axis, grad.ndim), broadcast_to(a, grad.shape)
        later = recurrence_from_end(conjugated(slopes), _ldexp(grad, power), 0, along)
        _weighted(conjugated(delayed(_recurrence(slopes, b, 0, along), along)), later)
      b: recurrence_from_end(conjugated(broadcast_to(a, grad.shape)), _ldexp(grad, power), 0, shapes.only_axis(axis, grad.ndim))
      power: none
    reference: opforge_testing.references.folds.recurrence
    domain: {power: [-8, 8]}
