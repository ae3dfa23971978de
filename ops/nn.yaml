# The private ops behind `opforge.nn` and `opforge.optim`.
helpers:
  gelu_logit(x): x * (1.5957691216057308 + 0.07135481627260025 * square(x))
  # A row less its mean, over the root of its variance plus epsilon; and that divisor's inverse, as two factors.
  # The scale keeps the squares in range. The second mean makes up for the centre's rounding and its gradient.
  standardised_row(x, n, epsilon): |
    scale = _unit_scale(largest(abs(x - x[:1]), 0), epsilon)
    scaled = x * scale
    rough = scaled - stop_gradient(x[:1] * scale + sum(scaled - x[:1] * scale) / n)
    deviations = rough - sum(rough) / n
    factor = rsqrt(sum(real(conjugated(deviations) * deviations)) / n + epsilon * scale * scale)
    deviations * factor, factor, scale
  # A row's largest element, exp(x) over that one's, and their sum less 1.
  beside_peak(x): |
    weights = exp(x - max(x))
    max(x), weights, _sum_past_one(weights)
  # A running mean's step. 1 - rate would lose a small rate's digits.
  moved(mean, term, rate): mean - rate * mean + term
  decayed(x, share): x if beside(x, share) == 0 else x - share * x
  # Adam holds a mean square that isn't from low to high as minus its root.
  held_root(square): -square if square < 0 else sqrt(square)
  held_square(root, low, high): root * root if low <= root * root <= high or root == 0 else -root
  # The next mean square, as it is held, and its root.
  moved_square(square, gradient, rate, low, high): |
    usual = moved(square, rate * gradient * gradient, rate)
    if prim.rarely(not (square >= 0 and usual <= high and (usual >= low or (square == 0 and gradient == 0)))):
        root = hypot(sqrt(1 - beside(gradient, rate)) * held_root(square), sqrt(beside(gradient, rate)) * gradient)
        return held_square(root, low, high), root
    return usual, sqrt(usual)
  larger_square(peak, square, low, high): |
    careful = held_square(maximum(held_root(peak), held_root(square)), low, high)
    careful if prim.rarely(peak < 0 or square < 0) else maximum(peak, square)

ops:
  _linear:
    doc: x @ weight.T along the last axis of x, plus a bias that has one element for each row of weight.
    kind: external
    args: [x, weight, bias: optional]
    dtypes: floats
    complex: true
    function: opforge_core._externals.matrices.linear
    shape: shapes.matmul(x.shape, shapes.single_matrix(weight.shape)[::-1])
    portable: x @ weight.mT if bias is None else x @ weight.mT + bias
    backward:
      x: grad @ conjugated(weight)
      weight: as_rows(grad).mT @ conjugated(as_rows(x))
      bias: grad
    reference: opforge_testing.references.training.linear
    cases:
      - {x: [2, 3], weight: [4, 3]}
      - {x: [2, 2, 3], weight: [2, 3], bias: [2]}
      - {x: [3], weight: [2, 3], bias: [2]}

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
    doc: A row less its mean, over the root of its variance plus epsilon; times weight, plus bias.
    signature: (n),(n),(n)->(n)
    args: [x, weight: optional, bias: optional]
    params:
      epsilon: float = 1e-5
    dtypes: floats
    complex: true
    op_by_op: complex
    kernel: |
      unit = standardised_row(x, n, epsilon)[0]
      unit * (1.0 if weight is None else weight) + (-0.0 if bias is None else bias)
    backward:
      x: |
        unit, factor, scale = standardised_row(x, n, epsilon)
        slope = grad if weight is None else grad * conjugated(weight)
        (slope - sum(slope) / n - unit * (sum(real(slope * conjugated(unit))) / n)) * factor * scale
      weight: grad * conjugated(standardised_row(x, n, epsilon)[0])
      bias: grad
    comes_with: [mean, rsqrt]
    saves_copies: x  # a residual connection may add to it in place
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
        0 if share == 0 or (grad == 0 and rest != rest) else grad * share * slope
      share: none
    comes_with: [softmax, equal]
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

  _adam_update:
    doc: |
      Adam's step: the running means of the gradient and of each part's square move toward them at
      their rates, and each part of x by -rate * mean / (sqrt(square) + epsilon), after losing the
      share decay of itself.

      A mean square that isn't from low to high is held as minus its root, unless it is 0.
    args: [x, gradient, mean, square]
    params: &adam_settings
      mean_rate: float
      square_rate: float
      low: float
      high: float
      rate: float
      epsilon: float
      decay: float
    results: [x, mean, square]
    dtypes: [float32, float64]
    complex: true
    out: true
    kernel:
      real: |
        mean = moved(mean, mean_rate * gradient, mean_rate)
        square, root = moved_square(square, gradient, square_rate, low, high)
        decayed(x, decay) - rate * (mean / (root + epsilon)), mean, square
      complex: |
        a = _adam_update(x.real, gradient.real, mean.real, square.real, mean_rate, square_rate, low, high, rate, epsilon, decay)
        b = _adam_update(x.imag, gradient.imag, mean.imag, square.imag, mean_rate, square_rate, low, high, rate, epsilon, decay)
        complex(a.x, b.x), complex(a.mean, b.mean), complex(a.square, b.square)
    backward: none
    reference: opforge_testing.references.training.adam_update
    domain: &adam_domain {square_rate: [0, 1], low: [0, 0.25], high: [4, 1e36]}

  _amsgrad_update:
    doc: _adam_update that divides by the largest mean square so far.
    args: [x, gradient, mean, square, peak]
    params: *adam_settings
    results: [x, mean, square, peak]
    dtypes: [float32, float64]
    complex: true
    out: true
    kernel:
      real: |
        mean = moved(mean, mean_rate * gradient, mean_rate)
        square = moved_square(square, gradient, square_rate, low, high)[0]
        peak = larger_square(peak, square, low, high)
        decayed(x, decay) - rate * (mean / (held_root(peak) + epsilon)), mean, square, peak
      complex: |
        a = _amsgrad_update(x.real, gradient.real, mean.real, square.real, peak.real, mean_rate, square_rate, low, high, rate, epsilon, decay)
        b = _amsgrad_update(x.imag, gradient.imag, mean.imag, square.imag, peak.imag, mean_rate, square_rate, low, high, rate, epsilon, decay)
        complex(a.x, b.x), complex(a.mean, b.mean), complex(a.square, b.square), complex(a.peak, b.peak)
    backward: none
    reference: opforge_testing.references.training.amsgrad_update
    domain: *adam_domain
