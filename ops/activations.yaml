# Activations, and the softmax within attention.
ops:
  silu:
    doc: x times its sigmoid.
    args: [x]
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    kernel:
      # In the tail exp(x) underflows before the result does, so it is applied in two factors.
      real: |
        is_tail = x < -40
        decay = exp(x + 32 if is_tail else -abs(x))
        top = -0.0 if x == -inf else x * decay if x < 0 else x
        top / (78962960182680.69 if is_tail else 1 + decay)
      complex: |
        half = exp(0.5 * x)
        x if x.real > 2000 else 0 if x.real < -2000 else x * half * half if x.real < -80 else x * sigmoid(x)
    backward:
      x: grad if real(x) > 2000 else 0 if real(x) < -2000 else grad * conj(sigmoid(x) * (1 + x * sigmoid(-x)))
    reference: opforge_testing.references.activations.silu
    ulp: {real: 3, magnitude: 6}
    examples:
      - {x: [inf, -inf, -0.0], result: [inf, -0.0, -0.0], gradient: {x: [1, 0, 0.5]}}
      - {x: -90, result: -7.3746113615914639e-38, in: float32}

  elu:
    doc: x where it is positive, and elsewhere alpha * (exp(x) - 1). Its gradient at 0 is alpha.
    args: [x]
    params:
      alpha: float = 1.0
    dtypes: floats
    promote: int_to_float
    out: true
    kernel: (alpha * x if x == 0 else x) if prim.coherent(not x < 0) else alpha * expm1(x)
    backward:
      x: grad * alpha * (exp(x) if x < 0 else 1) if x <= 0 else grad
    reference: opforge_testing.references.activations.elu
    ulp: 3
    domain: {alpha: [-4, 4]}
    examples:
      - {x: [inf, -inf, 0], alpha: 2, result: [inf, -2, 0], gradient: {x: [1, 0, 2]}}

  leaky_relu:
    doc: x where it is positive, and elsewhere negative_slope * x. Its gradient at 0 is negative_slope.
    args: [x]
    params:
      negative_slope: float = 0.01
    dtypes: floats
    promote: int_to_float
    out: true
    kernel: x if x > 0 else -0.0 if x == -inf and beside(x, negative_slope) == 0 else negative_slope * x
    backward:
      x: grad if x > 0 else grad * negative_slope
    reference: opforge_testing.references.activations.leaky_relu
    ulp: 1.5
    domain: {negative_slope: [-4, 4]}
    examples:
      - {x: [inf, -inf, 0], negative_slope: 0.5, result: [inf, -inf, 0], gradient: {x: [1, 0.5, 0.5]}}
      - {x: [-inf, nan], negative_slope: 0, result: [-0.0, nan]}

  _hardtanh:
    doc: x brought within low and high. Unlike clip, it has the gradient 0 at a bound.
    args: [x]
    params:
      low: float = -1.0
      high: float = 1.0
    dtypes: floats
    out: true
    kernel: low if x < low else high if x > high else x
    backward:
      x: 0 if x <= low or x >= high else grad
    reference: opforge_testing.references.activations.hardtanh
    ulp: 0.5
    domain: {low: [-4, 0], high: [0, 4]}
    examples:
      - {x: [-inf, -1, 0, 1], result: [-1, -1, 0, 1], gradient: {x: [0, 0, 1, 0]}}

  _scaled_softplus:
    doc: softplus(beta * x) / beta, or x where beta * x is above the threshold.
    args: [x]
    params:
      beta: float = 1.0
      threshold: float = 20.0
    dtypes: [float32, float64]
    kernel: x if beta * x > threshold or beta * x == inf else softplus(beta * x) / beta
    backward:
      x: grad if beta * x > threshold else grad * sigmoid(beta * x)
    reference: opforge_testing.references.activations.scaled_softplus
    domain: {beta: [0.25, 4], threshold: [0, 40]}

  _attention_weights:
    doc: |
      The softmax of scale * scores + bias over the places up to last, and 0 beyond.

      A row with no place left, or with only -inf, is all 0.
    signature: (n),(n),()->(n)
    args: [scores, bias: optional, last: optional int]
    params:
      scale: float = 1.0
    dtypes: [float32, float64]
    requires: n < 2147483648
    # Places are compared as int32, which fills a vector as float32 does.
    kernel: |
      biased = scale * scores if bias is None else scale * scores + bias
      logits = biased if last is None else biased if astype(arange(n), "int32") <= astype(clip(last, -1, n), "int32") else -inf
      peak = largest(logits, 0)
      weights = exp(logits - (0 if peak == -inf else peak))
      weights * (1 / (1 if sum(weights) == 0 else sum(weights)))
    backward:
      scores: _softmax_adjoint(grad, result, scale)
      bias: _softmax_adjoint(grad, result, 1.0)
    comes_with: [softmax, equal]
    reference: opforge_testing.references.activations.attention_weights
    domain: {scale: [-2, 2]}
    examples:
      - {scores: [1.0, 2.0], bias: [-inf, -inf], result: [0, 0], gradient: {scores: [0, 0]}}
      - {scores: [1000.0, 1000.0, nan], last: 1, result: [0.5, 0.5, 0]}

  _softmax_adjoint:
    doc: The gradient of x, where weights is the softmax of scale * x and has the gradient slopes.
    signature: (n),(n)->(n)
    args: [slopes, weights]
    params:
      scale: float = 1.0
    dtypes: [float32, float64]
    kernel: (slopes - sum(slopes * weights)) * weights * scale
    backward: auto
    comes_with: [softmax, equal]
    reference: opforge_testing.references.activations.softmax_adjoint
    domain: {scale: [-2, 2]}
