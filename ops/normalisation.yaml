# Batch, group and RMS norm: the private ops behind `opforge.nn`.
helpers:
  # A block less its mean, the sum of their squares, the mean, and the power of two that scaled the
  # block first. That is 1, unless the squares are extreme or the mean's rounding shows in them.
  # Measured from the first element, equal ones leave exactly 0 however large they are.
  centred_block(x, first, count, epsilon): |
    scale, centre = 1.0, sum(x) / count
    squares = sum_of_squares(x - centre)
    is_hard = prim.rarely(not (is_moderate(squares) and squares > 64 * eps * count * abs(centre) ** 2))
    if is_hard:
        scale = _unit_scale(stop_gradient(max(abs(x - first))) if count > 0 else 0.0, epsilon)
        centre = first * scale + sum(x * scale - first * scale) / count
    rough = x * scale - stop_gradient(centre)
    rest = sum(rough) / count
    deviations = rough - rest
    deviations, sum_of_squares(deviations) if is_hard else squares, stop_gradient(centre) + rest, scale
  # The block with mean 0 and variance 1, but for epsilon; and its divisor's inverse, as two factors.
  standardised_block(x, first, count, epsilon): |
    deviations, squares, _, scale = centred_block(x, first, count, epsilon)
    factor = rsqrt(squares / count + epsilon * scale * scale)
    deviations * factor, factor, scale
  standardised_channel(x, n, epsilon): standardised_block(x, sum(x[:1]), n, epsilon)
  standardised_group(x, m, n, epsilon): standardised_block(x, sum(x[:1, :1]), m * n, epsilon)

  # The same for a root mean square of 1.
  unit_row(x, n, epsilon): |
    scale, squares = 1.0, sum_of_squares(x)
    if prim.rarely(not is_moderate(squares)):
        scale = _unit_scale(stop_gradient(max(abs(x))) if n > 0 else 0.0, epsilon)
        squares = sum_of_squares(x * scale)
    factor = rsqrt(squares / n + epsilon * scale * scale)
    x * scale * factor, factor, scale

ops:
  _channel_norm:
    doc: |
      A channel less its mean, over the root of its variance plus epsilon; times weight, plus bias.
      With it come the mean and the unbiased variance, as constants.
    signature: (n),(),()->(n),(),()
    args: [x, weight, bias]
    params:
      epsilon: float = 1e-5
    results: [y, mean, variance: real]
    requires: n >= 1
    dtypes: [float32, float64]
    complex: true
    op_by_op: complex
    kernel: |
      _, squares, centre, scale = centred_block(x, sum(x[:1]), n, epsilon)
      y = standardised_channel(x, n, epsilon)[0] * weight + bias
      y, stop_gradient(centre / scale), stop_gradient(squares / freedom(n, 1) / scale / scale)
    backward:
      x: |
        unit, factor, scale = standardised_channel(x, n, epsilon)
        along = real(conjugated(weight) * sum(grad.y * conjugated(unit))) / n
        ((grad.y - sum(grad.y) / n) * conjugated(weight) - unit * along) * factor * scale
      weight: sum(grad.y * conjugated(standardised_channel(x, n, epsilon)[0]))
      bias: sum(grad.y)
    comes_with: [mean, rsqrt]
    reference: opforge_testing.references.normalisation.channel_norm
    domain: {epsilon: [1e-8, 4]}

  _channel_map:
    doc: A channel less a constant centre; times factor, plus bias.
    signature: (n),(),(),()->(n)
    args: [x, centre, factor, bias]
    dtypes: [float32, float64]
    complex: true
    op_by_op: complex
    kernel: (x - centre) * factor + bias
    backward:
      x: grad * conjugated(factor)
      centre: none
      factor: sum(grad * conjugated(x - centre))
      bias: sum(grad)
    comes_with: [mean, rsqrt]
    reference: opforge_testing.references.normalisation.channel_map

  _running_mean:
    doc: A running mean that has moved toward a new value at this rate.
    args: [x, value]
    params:
      rate: float
    dtypes: [float32, float64]
    complex: true
    out: true
    kernel: (1 - beside(x, rate)) * x + rate * value
    backward: none
    reference: opforge_testing.references.normalisation.running_mean

  _group_norm:
    doc: |
      A group of channels less its mean, over the root of its variance plus epsilon; times each
      channel's weight, plus its bias.
    signature: (m,n),(m),(m)->(m,n)
    args: [x, weight, bias]
    params:
      epsilon: float = 1e-5
    dtypes: [float32, float64]
    complex: true
    op_by_op: complex
    kernel: standardised_group(x, m, n, epsilon)[0] * weight[:, None] + bias[:, None]
    backward:
      x: |
        unit, factor, scale = standardised_group(x, m, n, epsilon)
        level = sum(conjugated(weight) * sum(grad, 1)) / (m * n)
        along = sum(real(conjugated(weight) * sum(grad * conjugated(unit), 1))) / (m * n)
        (grad * conjugated(weight)[:, None] - level - unit * along) * factor * scale
      weight: sum(grad * conjugated(standardised_group(x, m, n, epsilon)[0]), 1)
      bias: sum(grad, 1)
    comes_with: [mean, rsqrt]
    reference: opforge_testing.references.normalisation.group_norm
    domain: {epsilon: [1e-8, 4]}

  _rms_norm:
    doc: A row over the root of its mean square plus epsilon, times weight.
    signature: (n),(n)->(n)
    args: [x, weight: optional]
    params:
      epsilon: float = 1e-6
    dtypes: floats
    complex: true
    op_by_op: complex
    kernel: unit_row(x, n, epsilon)[0] * (1.0 if weight is None else weight)
    backward:
      x: |
        unit, factor, scale = unit_row(x, n, epsilon)
        slope = grad if weight is None else grad * conjugated(weight)
        (slope - unit * (sum(real(slope * conjugated(unit))) / n)) * factor * scale
      weight: grad * conjugated(unit_row(x, n, epsilon)[0])
    comes_with: [mean, rsqrt]
    reference: opforge_testing.references.normalisation.rms_norm
    domain: {epsilon: [1e-8, 4]}
