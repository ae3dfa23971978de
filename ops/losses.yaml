# Losses, and the directions of rows.
helpers:
  # A row over its Euclidean length, or over epsilon if that is larger.
  direction(x, epsilon): |
    squares, scale = scaled_squares(x)
    is_short = sqrt(squares) / scale < epsilon
    x * (1.0 if is_short else scale) * (1 / (epsilon if is_short else sqrt(squares)))
  smooth_sign(gap, knee, is_huber): |
    (gap if is_huber else gap / knee) if abs(gap) < knee else sign(gap) * knee if is_huber else sign(gap)

ops:
  _smooth_distance:
    doc: |
      abs(x - target) less knee / 2, joined below the knee to a parabola through 0.

      Huber's form is knee times that.
    args: [x, target]
    params:
      knee: float
      is_huber: bool
    dtypes: [float32, float64]
    promote: int_to_float
    kernel: |
      size = abs(x - target)
      if size < knee:
          return 0.5 * size * (size if is_huber else size / knee)
      line = size - 0.5 * beside(size, knee)
      return line * knee if is_huber else line
    backward:
      x: grad * smooth_sign(x - target, knee, is_huber)
      target: grad * smooth_sign(target - x, knee, is_huber)
    reference: opforge_testing.references.losses.smooth_distance
    domain: {x: [-1e30, 1e30], target: [-1e30, 1e30], knee: [0, 4]}
    examples:
      - {x: [1.0, -inf], target: 1, knee: 0, is_huber: false, result: [0, inf], gradient: {x: [0, -1]}}

  _logistic_loss:
    doc: (1 - target) * softplus(x) + boost * target * softplus(-x). A term whose factor is 0 is 0.
    args: [x, target, boost: optional]
    dtypes: [float32, float64]
    promote: int_to_float
    # The two terms share a logarithm, and neither cancels.
    kernel: |
      gain, positive = softplus(-abs(x)), target if boost is None else boost * target
      loss = _weighted(1 - target, relu(x) + gain) + _weighted(positive, relu(-x) + gain)
      x if x != x else loss
    backward:
      x: grad * ((1 - target) * sigmoid(x) - (target if boost is None else boost * target) * sigmoid(-x))
      target: grad * (-x if boost is None else boost * softplus(-x) - softplus(x))
      boost: grad * _weighted(target, softplus(-x))
    reference: opforge_testing.references.losses.logistic_loss
    domain: {x: [-1e30, 1e30], target: [0, 1], boost: [0, 8]}
    examples:
      - {x: [50.0, -50.0], target: [1, 0], result: [1.9287498479639178e-22, 1.9287498479639178e-22], gradient: {x: [-1.9287498479639178e-22, 1.9287498479639178e-22]}}
      - {x: [inf, -inf, inf, -inf], target: [1, 0, 0, 1], result: [0, 0, inf, inf], gradient: {x: [0, 0, 1, -1]}}

  _picked_loss:
    doc: -x[label], times a constant share. A share of 0 gives 0, whatever the others hold.
    signature: (n),(),()->()
    args: [x, label: int, share]
    dtypes: [float32, float64]
    kernel: 0 if share == 0 else -share * x[label]
    backward:
      x: -grad * share if share != 0 and arange(n) == (label + n if label < 0 else label) else 0
      share: none
    comes_with: [take_along_axis, not_equal]
    reference: opforge_testing.references.losses.picked_loss
    examples:
      - {x: [[-1.0, nan], [nan, -inf]], label: [0, 1], share: [2, 0], result: [2, 0], gradient: {x: [[-2, 0], [0, 0]]}}

  _soft_loss:
    doc: |
      The cross entropy of a row of logits against probabilities, each with its weight.

      The part smoothing of the probabilities is spread evenly. A term whose factor is 0 is 0, and so is
      a row that doesn't count.
    signature: (n),(n),(n),()->()
    args: [x, target, weight, counts: bool]
    params:
      smoothing: float = 0.0
    dtypes: [float32, float64]
    complex: true
    op_by_op: complex
    promote: int_to_float
    requires: n >= 1
    kernel: |
      factors = (target * (1 - smoothing) + smoothing / n) * weight
      -sum(_weighted(factors, _log_softmax(x))) if counts else 0
    backward: auto
    comes_with: [softmax, equal]
    saves_copies: [x, target, weight]
    reference: opforge_testing.references.losses.soft_loss
    domain: {target: [0, 1], weight: [0, 4], smoothing: [0, 1]}
    examples:
      - {x: [[60.0, 10.0, -inf], [nan, 0, 0]], target: [1, 0, 0], weight: [1, 1, 1], counts: [true, false], result: [1.9287498479639178e-22, 0]}

  _direction:
    doc: A row over its Euclidean length, or over epsilon if that is larger. The length may be out of range.
    signature: (n)->(n)
    args: [x]
    params:
      epsilon: float = 1e-12
    dtypes: [float32, float64]
    kernel: direction(x, epsilon)
    backward: auto
    comes_with: [mean, rsqrt]
    reference: opforge_testing.references.losses.direction
    domain: {epsilon: [1e-12, 4]}
    examples:
      - {x: [[1.2e308, 1.6e308], [0, 0]], epsilon: 0.5, result: [[0.6, 0.8], [0, 0]], gradient: {x: [[0, 0], [2, 2]]}, grad: [[0, 0], [1, 1]]}

  _cosine:
    doc: The product of the two rows' directions.
    signature: (n),(n)->()
    args: [x1, x2]
    params:
      epsilon: float = 1e-8
    dtypes: [float32, float64]
    promote: int_to_float
    kernel: sum(direction(x1, epsilon) * direction(x2, epsilon))
    backward: auto
    comes_with: [mean, rsqrt]
    reference: opforge_testing.references.losses.cosine
    domain: {epsilon: [1e-12, 4]}
    examples:
      - {x1: [1.2e308, 1.6e308], x2: [1e300, 0], result: 0.6}
