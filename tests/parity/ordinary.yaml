# Ops as people write them, with no more `domain` than their mathematics needs.
# Only `logistic` has `ulp`, which its flushing reference must not break.
format: 1
pack: ordinary

x-smooth: &smooth
  args: [x]
  dtypes: [float32, float64]
  backward: auto

x-rows: &rows
  kind: composite
  args: [x]
  dtypes: [float32, float64]

ops:
  silu:
    <<: *smooth
    doc: x times its sigmoid.
    dtypes: floats
    kernel: x * sigmoid(x)
    reference: parity_references.silu

  mish:
    <<: *smooth
    doc: x times the tanh of its softplus.
    kernel: x * tanh(softplus(x))
    reference: parity_references.mish

  gelu_tanh:
    <<: *smooth
    doc: The tanh form of GELU.
    kernel: 0.5 * x * (1 + tanh(0.7978845608028654 * (x + 0.044715 * x ** 3)))

  elu:
    <<: *smooth
    doc: The exponential linear unit.
    params: {alpha: float = 1.0}
    kernel: x if x > 0 else alpha * expm1(x)
    backward:
      x: grad if x > 0 else grad * (result + alpha)
    reference: parity_references.elu

  celu:
    <<: *smooth
    doc: An ELU with a continuous slope.
    params: {alpha: float = 1.0}
    kernel: maximum(x, 0) + minimum(alpha * expm1(minimum(x, 0) / alpha), 0)

  leaky_relu:
    <<: *smooth
    doc: A slope of its own below zero.
    params: {slope: float = 0.01}
    kernel: x if x >= 0 else slope * x
    backward:
      x: grad if x >= 0 else slope * grad

  hardswish:
    <<: *smooth
    doc: x times a clipped line.
    kernel: x * minimum(maximum(x + 3, 0), 6) / 6
    backward:
      x: 0 if x < -3 else grad if x > 3 else grad * (x / 3 + 0.5)

  softsign:
    <<: *smooth
    doc: x over one more than its size.
    kernel: x / (1 + abs(x))
    reference: parity_references.softsign

  softshrink:
    <<: *smooth
    doc: x moved toward zero by a threshold.
    params: {threshold: float = 0.5}
    kernel: sign(x) * maximum(abs(x) - threshold, 0)
    domain: {threshold: [0, inf]}

  guarded_softplus:
    <<: *smooth
    doc: softplus with a sharpness, and a line far out.
    params: {beta: float = 1.0}
    kernel: x if beta * x > 20 else log1p(exp(beta * x)) / beta

  log_sigmoid:
    <<: *smooth
    doc: The logarithm of the sigmoid.
    kernel: minimum(x, 0) - log1p(exp(-abs(x)))
    backward:
      x: grad * sigmoid(-x)
    reference: parity_references.log_sigmoid

  logistic:
    <<: *smooth
    doc: The sigmoid, against a float64 reference that flushes subnormals.
    kernel: sigmoid(x)
    backward:
      x: grad * result * (1 - result)
    reference: parity_references.flushing_sigmoid
    ulp: 4

  logit:
    <<: *smooth
    doc: The inverse of the sigmoid, whose domain holds no integer.
    promote: int_to_float
    kernel: log(x / (1 - x))
    domain: {x: [0.000001, 0.999999]}

  exact_gelu:
    <<: *smooth
    doc: GELU, against a float64 reference that cancels where this doesn't.
    kernel: 0.5 * x * erfc(-0.7071067811865476 * x)
    reference: parity_references.cancelling_gelu

  swiglu:
    <<: *smooth
    doc: A gate.
    args: [x, gate]
    kernel: x * gate * sigmoid(gate)

  huber:
    <<: *smooth
    doc: Square near the target, and linear beyond delta.
    args: [x, target]
    params: {delta: float = 1.0}
    kernel: |
      d = abs(x - target)
      0.5 * d * d if d <= delta else delta * (d - 0.5 * delta)
    reference: parity_references.huber

  binary_cross_entropy:
    <<: *smooth
    doc: Of a probability.
    args: [p, target]
    kernel: -(target * log(p) + (1 - target) * log1p(-p))
    domain: {p: [0, 1], target: [0, 1]}

  logit_loss:
    <<: *smooth
    doc: Binary cross-entropy of a logit.
    args: [x, target]
    kernel: relu(x) - x * target + log1p(exp(-abs(x)))

  divergence:
    <<: *smooth
    doc: A term of the Kullback-Leibler divergence.
    args: [p, q]
    kernel: p * (log(p) - log(q)) if p > 0 else 0
    domain: {p: [0, inf], q: [0, inf]}

  log_cosh:
    <<: *smooth
    doc: The logarithm of cosh, without overflow.
    kernel: abs(x) + log1p(exp(-2 * abs(x))) - 0.6931471805599453
    backward:
      x: grad * tanh(x)

  poisson_loss:
    <<: *smooth
    doc: The negative log-likelihood, of a rate or of its logarithm.
    args: [x, count]
    params: {is_log: bool = true, halved: bool = false}
    kernel: (exp(x) - count * x if is_log else x - count * log(x)) * (0.5 if halved else 1)

  rms_norm:
    <<: *rows
    doc: Each row over its root mean square.
    args: [x, weight]
    params: {epsilon: float = 0.000001}
    kernel: x * rsqrt(mean(x * x, -1, True) + epsilon) * weight

  layer_norm:
    <<: *rows
    doc: Each row less its mean, over its deviation.
    params: {epsilon: float = 0.00001}
    kernel: |
      centred = x - mean(x, -1, True)
      centred / sqrt(mean(centred * centred, -1, True) + epsilon)

  cosine_similarity:
    <<: *rows
    doc: Of the rows of two matrices.
    args: [x, y]
    kernel: sum(x * y, -1) / maximum(vector_norm(x, -1) * vector_norm(y, -1), 1e-8)

  shifted_log_softmax:
    <<: *rows
    doc: With the usual shift.
    kernel: |
      shifted = x - max(x, -1, True)
      shifted - log(sum(exp(shifted), -1, keepdims=True))
    reference: parity_references.log_softmax

  masked_softmax:
    <<: *rows
    doc: Over the elements that the mask keeps.
    args: [x, mask: bool]
    kernel: softmax(where(mask, x, -inf))

  cross_entropy:
    <<: *rows
    doc: Of logits and class numbers.
    args: [x, label: int]
    kernel: mean(logsumexp(x, -1) - take_along_axis(x, label[:, None], -1)[:, 0])
    reference: parity_references.cross_entropy
    domain: {label: [0, 3]}
    cases: [{x: [2, 4], label: [2]}]

  first_three:
    <<: *rows
    doc: Columns by an index that the expression makes.
    kernel: take(x, arange(3), -1)

  two_pass_variance:
    <<: *rows
    doc: The mean squared deviation of each row.
    kernel: mean((x - mean(x, -1, True)) ** 2, -1)
    reference: parity_references.row_variance

  root_mean_square:
    doc: The square root of the mean square.
    kind: reduction
    args: [x]
    dtypes: floats
    start: 0
    element: x * x
    combine: left + right
    finish: sqrt(state / count)
    backward:
      x: grad * x / (result * shapes.count(x.shape, axis))
    reference: parity_references.root_mean_square

  weighted_mean:
    doc: Of two arguments, which may broadcast.
    kind: reduction
    args: [x, weight]
    dtypes: [float32, float64]
    start: 0
    element: x * weight
    combine: left + right
    finish: state / count
    backward:
      x: grad * weight / shapes.count(shapes.broadcast_all((x.shape, weight.shape)), axis)
      weight: grad * x / shapes.count(shapes.broadcast_all((x.shape, weight.shape)), axis)

  welford_variance:
    doc: The variance in one pass.
    kind: reduction
    args: [x]
    dtypes: [float32, float64]
    element: 1.0, x, 0.0
    combine: |
      n, gap = left[0] + right[0], right[1] - left[1]
      n, left[1] + gap * (right[0] / n), left[2] + right[2] + gap * gap * (left[0] * right[0] / n)
    finish: state[2] / state[0]
    backward:
      x: 2 * grad * (x - mean(x, axis, True)) / shapes.count(x.shape, axis)
    reference: numpy.var

  online_logsumexp:
    doc: With a running maximum.
    kind: reduction
    args: [x]
    dtypes: [float32, float64]
    start: -inf, 0.0
    element: x, 1.0
    combine: |
      top = maximum(left[0], right[0])
      top, left[1] * exp(left[0] - top) + right[1] * exp(right[0] - top)
    finish: state[0] + log(state[1])
    backward:
      x: grad * exp(x - result)

  largest_size:
    doc: The largest absolute value.
    kind: reduction
    args: [x]
    dtypes: [float32, float64]
    start: 0
    element: abs(x)
    combine: maximum(left, right)
    backward:
      x: |
        is_top = abs(x) == result
        grad * sign(x) / sum(is_top, axis, grad.dtype, True) if is_top else 0

  geometric_mean:
    doc: By logarithms.
    kind: reduction
    args: [x]
    dtypes: [float32, float64]
    element: log(x)
    combine: left + right
    finish: exp(state / count)
    backward:
      x: grad * result / (x * shapes.count(x.shape, axis))
    domain: {x: [0, inf]}

  running_logsumexp:
    doc: A scan.
    kind: scan
    args: [x]
    dtypes: [float32, float64]
    combine: logaddexp(left, right)
    backward: none
