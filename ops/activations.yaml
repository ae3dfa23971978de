# Activations, and the softmax within attention.
ops:
  _attention_weights:
    doc: |
      The softmax of scale * scores + bias over the places up to last, and 0 beyond.

      A row with no place left, or with only -inf, is all 0.
    signature: (n),(n),()->(n)
    args: [scores, bias: optional, last: optional int]
    params:
      scale: float = 1.0
    dtypes: [float32, float64]
    kernel: |
      biased = scale * scores if bias is None else scale * scores + bias
      logits = biased if last is None else biased if arange(n) <= last else -inf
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
