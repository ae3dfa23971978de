# The private ops behind `opforge.nn` and `opforge.optim`.
helpers:
  gelu_logit(x): x * (1.5957691216057308 + 0.07135481627260025 * square(x))
  # A row less its mean, over the root of its variance plus epsilon; and that divisor's inverse, as two factors.
  # The scale keeps the squares in range. The second mean makes up for the centre's rounding and its gradient.
  standardised_row(x, n, epsilon): |
    scale = _unit_scale(_peak(abs(x - x[:1])), epsilon)
    scaled = x * scale
    rough = scaled - stop_gradient(x[:1] * scale + sum(scaled - x[:1] * scale) / n)
    deviations = rough - sum(rough) / n
    factor = rsqrt(sum(deviations * deviations) / n + epsilon * scale * scale)
    deviations * factor, factor, scale
  # A row's largest element, exp(x) over that one's, and their sum less 1.
  beside_peak(x): |
    weights = _exp_below(x, max(x))
    max(x), weights, _sum_past_one(weights)
  # A running mean's step. 1 - rate would lose a small rate's digits.
  moved(mean, term, rate): mean - rate * mean + term
  held_root(square): -square if square < 0 else sqrt(square)
  moved_square(square, gradient, rate, low, high): |
    usual = moved(square, rate * gradient * gradient, rate)
    root = hypot(sqrt(1 - beside(gradient, rate)) * held_root(square), sqrt(beside(gradient, rate)) * gradient)
    is_usual = square >= 0 and usual <= high and (usual >= low or (square == 0 and gradient == 0))
    (root * root if low <= root * root <= high or root == 0 else -root) if prim.rarely(not is_usual) else usual

ops:
  _linear:
    doc: x @ weight.T along the last axis of x, as one matrix product.
    kind: external
    args: [x, weight]
    dtypes: floats
    complex: true
    function: opforge_core._externals.matrices.linear
    shape: shapes.matmul(x.shape, shapes.single_matrix(weight.shape)[::-1])
    backward:
      x: grad @ conjugated(weight)
      weight: as_rows(grad).mT @ conjugated(as_rows(x))
    reference: opforge_testing.references.training.linear
    cases:
      - {x: [2, 3], weight: [4, 3]}
      - {x: [2, 2, 3], weight: [2, 3]}
      - {x: [3], weight: [2, 3]}

  _standardised:
    doc: x less its mean over the axes, divided by the root of its variance plus epsilon.
    kind: composite
    args: [x]
    params:
      axis: axes
      epsilon: float
    dtypes: floats
    complex: true
    kernel: |
      high = inf if epsilon <= 0 else 1.0 if epsilon > 1 else epsilon ** -0.5
      count = shapes.count(x.shape, axis)
      centre = _centre(x, axis=axis, divisor=count, keepdims=True)
      # Backward keeps these and not x, which a residual connection may then add to in place.
      deviations = _centred(x, centre)
      shift, variance, scale = _moments(deviations, 0, axis=axis, size=count, freedom=count, high=high, keepdims=True)
      _normalised(deviations, scale, shift, _inverse_spread(variance, scale, centre, epsilon))
    reference: opforge_testing.references.training.standardised
    cases:
      - {x: [2, 4], axis: -1, epsilon: 0.125}
    examples:
      - {x: [1e25, 3e25], axis: -1, epsilon: 1e-5, result: [-1, 1], in: float32}
      - {x: [10000001, 10000002], axis: -1, epsilon: 0, result: [-1, 1], in: float32}
      - {x: [1e-200, 3e-200], axis: -1, epsilon: 0, result: [-1, 1]}
      - {x: [1e308, 1e308], axis: -1, epsilon: 0.25, result: [0, 0], grad: [1, 0], gradient: {x: [1, -1]}}

  _centred:
    doc: x less a constant centre, and halved if a part of that is beyond 2**64.
    args: [x, centre]
    dtypes: [float32, float64]
    complex: true
    kernel: x * room_beside(centre) - centre * room_beside(centre)
    backward:
      x: grad * room_beside(centre)
      centre: none
    reference: opforge_testing.references.training.centred

  _inverse_spread:
    doc: rsqrt(variance + epsilon), for a variance of deviations that _centred and a constant scale have scaled.
    args: [variance: real, scale: real, centre]
    params:
      epsilon: float
    dtypes: [float32, float64]
    complex: true
    result: real
    kernel: rsqrt(variance + epsilon * (scale * room_beside(centre)) * (scale * room_beside(centre)))
    backward:
      variance: -0.5 * grad * result * result * result
      scale: none
      centre: none
    reference: opforge_testing.references.training.inverse_spread
    domain: {variance: [1e-12, 1e12], scale: [0, 4], epsilon: [0, 4]}

  _normalised:
    doc: (x * scale - shift) * factor for a constant scale.
    args: [x, scale: real, shift, factor: real]
    dtypes: [float32, float64]
    complex: true
    kernel: (x * scale - shift) * factor
    backward:
      x: grad * factor * scale
      scale: none
      shift: -grad * factor
      factor: grad * conj(x * scale - shift)
    reference: opforge_testing.references.training.normalised
    domain: {scale: [0, 4], factor: [0, 1e12]}

  _unit_scale:
    doc: A constant power of two that brings the larger of size and the root of epsilon near 1; but 1 for a size of 0.
    args: [size]
    params:
      epsilon: float
    dtypes: [float32, float64]
    kernel: |
      largest = higher(size, sqrt(abs(beside(size, epsilon))))
      1 if size == 0 else prim.power_of_two(-prim.exponent(lower(higher(largest, tiny), 1 / tiny)))
    backward: none
    reference: opforge_testing.references.training.unit_scale
    ulp: 0
    domain: {size: [1e-30, 1e30], epsilon: [0, 1e-8]}
    examples:
      - {size: [0, 1e-9, inf], epsilon: 0.0625, result: [1, 4, 1.1754943508222875e-38], in: float32}

  _row_norm:
    doc: _standardised along a row, times weight, plus bias.
    signature: (n),(n),(n)->(n)
    args: [x, weight, bias]
    params:
      epsilon: float
    dtypes: floats
    kernel: standardised_row(x, n, epsilon)[0] * weight + bias
    backward:
      x: |
        unit, factor, scale = standardised_row(x, n, epsilon)
        slope = grad * weight
        (slope - sum(slope) / n - unit * (sum(slope * unit) / n)) * factor * scale
      weight: grad * standardised_row(x, n, epsilon)[0]
      bias: grad
    reference: opforge_testing.references.training.row_norm
    domain: {epsilon: [1e-8, 4]}

  _tanh_gelu:
    doc: gelu with the normal distribution function approximated by a tanh.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    # (1 + tanh(u / 2)) / 2 is sigmoid(u), which doesn't cancel.
    kernel: |
      u = gelu_logit(x)
      x if real(u) > 2000 else -0.0 if real(u) < -2000 else x * sigmoid(u)
    backward:
      x: |
        u = gelu_logit(x)
        slope = sigmoid(u) * (1 + sigmoid(-u) * x * (1.5957691216057308 + 0.21406444881780073 * square(x)))
        grad if real(u) > 2000 else 0 if real(u) < -2000 else grad * conj(slope)
    reference: opforge_testing.references.training.tanh_gelu
    examples:
      - {x: [300, -300], result: [300, -0.0], gradient: {x: [1, 0]}, in: float16}
      - {x: [1e200, -1e200, inf, -inf], result: [1e200, -0.0, inf, -0.0], gradient: {x: [1, 0, 1, 0]}}

  _class_loss:
    doc: logsumexp(x) less the sum of x where it is the target.
    kind: reduction
    args: [x, is_target: bool]
    dtypes: floats
    # The state of logsumexp, and the target's logit. The large terms cancel first, and exactly.
    element: x, 0.0, x if is_target else 0.0
    combine: |
      largest, rest = merged_exponentials(left, right)
      largest, rest, left[2] + right[2]
    finish: state[0] - state[2] + log1p(state[1])
    backward:
      x: |
        logits = x if x.shape == is_target.shape else broadcast_to(x, shapes.broadcast(x.shape, is_target.shape))
        weights, leading, rest = exponentials(logits, axis)
        _weighted(grad, _share_less_target(weights, leading, rest, is_target))
    reference: opforge_testing.references.training.class_loss
    examples:
      - {x: [60.0, 10.0, -inf], is_target: [true, false, false], result: 1.9287498479639178e-22}
      - {x: [50.0, 0.0], is_target: [true, false], gradient: {x: [-1.9287498479639178e-22, 1.9287498479639178e-22]}}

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
      weight: 0 if weight > 0.5 and _split_sum(weight, axis, True).leading < 1.25 else grad
    reference: opforge_testing.references.training.sum_past_one
    domain: {weight: [0, 1]}

  _row_loss:
    doc: logsumexp(x) - x[label], times a constant share. A share of 0 gives 0, whatever the others hold.
    signature: (n),(),()->()
    args: [x, label: int, share]
    dtypes: [float32, float64]
    # The large terms cancel first, and exactly.
    kernel: |
      peak, _, rest = beside_peak(x)
      0 if share == 0 else share * (peak - x[label] + (0 if peak == inf else log1p(rest)))
    # A weight that leads alone enters only through the rest, or its derivatives would cancel.
    backward:
      x: |
        peak, weights, rest = beside_peak(x)
        is_target, inverse = arange(n) == (label + n if label < 0 else label), 1 / (1 + rest)
        of_leader = -rest * inverse if is_target else inverse
        slope = of_leader if x == peak and rest < 0.5 else weights * inverse - (1 if is_target else 0)
        0 if share == 0 or is_unused(grad, rest) else grad * share * slope
      share: none
    reference: opforge_testing.references.training.row_loss
    examples:
      - {x: [60.0, 10.0, -inf], label: 0, share: 1, result: 1.9287498479639178e-22}
      - {x: [50.0, 0.0], label: 0, share: 1, gradient: {x: [-1.9287498479639178e-22, 1.9287498479639178e-22]}}
      - {x: [[inf, 0], [nan, 0]], label: 1, share: [1, 0], result: [inf, 0]}

  _sgd_step:
    doc: x - rate * gradient.
    args: [x, gradient]
    params:
      rate: float
    dtypes: [float32, float64]
    complex: true
    out: true
    kernel: x - rate * gradient
    backward: none
    reference: opforge_testing.references.training.sgd_step

  _momentum_step:
    doc: _sgd_step along a velocity that takes a share of the gradient, or along Nesterov's look ahead.
    args: [x, gradient, velocity]
    params:
      rate: float
      momentum: float
      share: float
      nesterov: bool
    results: [x, velocity]
    dtypes: [float32, float64]
    complex: true
    out: true
    kernel: |
      velocity = momentum * velocity + share * gradient
      x - rate * (gradient + momentum * velocity if nesterov else velocity), velocity
    backward: none
    reference: opforge_testing.references.training.momentum_step

  _adam_moments:
    doc: |
      The running means of the gradient and of each part's square, moved toward them at these rates.

      A mean square that isn't from low to high is held as minus its root, unless it is 0.
    args: [gradient, mean, square]
    params:
      mean_rate: float
      square_rate: float
      low: float
      high: float
    results: [mean, square]
    dtypes: [float32, float64]
    complex: true
    out: true
    kernel:
      real: moved(mean, mean_rate * gradient, mean_rate), moved_square(square, gradient, square_rate, low, high)
      complex: |
        real_part = moved_square(square.real, gradient.real, square_rate, low, high)
        moved(mean, mean_rate * gradient, mean_rate), complex(real_part, moved_square(square.imag, gradient.imag, square_rate, low, high))
    backward: none
    reference: opforge_testing.references.training.adam_moments
    domain: {square_rate: [0, 1], low: [0, 0.25], high: [4, 1e36]}

  _adam_peak:
    doc: The larger of two mean squares as _adam_moments holds them, in each part.
    args: [peak, square]
    dtypes: [float32, float64]
    complex: true
    out: true
    kernel:
      real: |
        is_kept = held_root(peak) > held_root(square) if peak < 0 or square < 0 else peak > square
        peak if is_kept or peak != peak else square
      complex: complex(_adam_peak(peak.real, square.real), _adam_peak(peak.imag, square.imag))
    backward: none
    reference: opforge_testing.references.training.adam_peak

  _adam_step:
    doc: x - rate * mean / (sqrt(square) + epsilon) in each part, for a square as _adam_moments holds it.
    args: [x, mean, square]
    params:
      rate: float
      epsilon: float
    dtypes: [float32, float64]
    complex: true
    out: true
    kernel:
      real: x - rate * (mean / (held_root(square) + epsilon))
      complex: |
        real_part = _adam_step(x.real, mean.real, square.real, rate, epsilon)
        complex(real_part, _adam_step(x.imag, mean.imag, square.imag, rate, epsilon))
    backward: none
    reference: opforge_testing.references.training.adam_step

  _adam_update:
    doc: _adam_moments and then _adam_step, in one pass.
    args: [x, gradient, mean, square]
    params:
      mean_rate: float
      square_rate: float
      low: float
      high: float
      rate: float
      epsilon: float
    results: [x, mean, square]
    dtypes: [float32, float64]
    complex: true
    out: true
    kernel: |
      new_mean, new_square = _adam_moments(gradient, mean, square, mean_rate, square_rate, low, high)
      _adam_step(x, new_mean, new_square, rate, epsilon), new_mean, new_square
    backward: none
    reference: opforge_testing.references.training.adam_update
    domain: {square_rate: [0, 1], low: [0, 0.25], high: [4, 1e36]}

  _adam_bound:
    doc: A bound on each mean square that _adam_moments would reach. It is infinite if one is held as a root.
    kind: reduction
    args: [slope, square]
    dtypes: [float32, float64]
    start: 0.0
    element: inf if square < 0 else square + slope * slope
    combine: left + right
    backward: none
    reference: opforge_testing.references.training.adam_bound
    domain: {square: [0, inf]}
    examples:
      - {slope: [1.0, 2.0], square: [1.0, -1.0], result: inf}

  _adam_plain_update:
    doc: _adam_update in half the time, where no mean square is held as a root, before or after.
    args: [x, gradient, mean, square]
    params:
      mean_rate: float
      square_rate: float
      rate: float
      epsilon: float
    results: [x, mean, square]
    dtypes: [float32, float64]
    out: true
    kernel: |
      new_mean = moved(mean, mean_rate * gradient, mean_rate)
      new_square = moved(square, square_rate * gradient * gradient, square_rate)
      x - rate * (new_mean / (sqrt(new_square) + epsilon)), new_mean, new_square
    backward: none
    reference: opforge_testing.references.training.adam_plain_update
    domain: {gradient: [-1e18, 1e18], square: [0, 1e36], square_rate: [0, 1], epsilon: [1e-8, 1]}
