# An op whose name starts with `wrong` must fail, and any other pass.
format: 1
pack: referred

x-silu: &silu {doc: An op., args: [x], dtypes: [float32, float64], kernel: x * sigmoid(x), backward: auto}
x-rows: &rows
  {doc: An op., args: [x], dtypes: [float64], signature: "(n)->(n)", requires: n >= 1, kernel: softmax(x), backward: auto}
x-whole: &whole
  {doc: An op., args: [x], dtypes: [float64], kind: composite, params: {axis: axis = -1}, kernel: "softmax(x, axis)"}
x-wide: &wide {<<: *silu, dtypes: [float64]}

ops:
  torch_silu: {<<: *silu, reference: torch.nn.functional.silu}
  jax_silu: {<<: *silu, reference: jax.nn.silu}
  wrong_torch_silu: {<<: *wide, kernel: x * sigmoid(x) * (1 + 1e-11), reference: torch.nn.functional.silu}
  wrong_jax_silu: {<<: *wide, kernel: x * sigmoid(x) * (1 + 1e-11), reference: jax.nn.silu}
  wrong_where_zero: {<<: *wide, kernel: x if x > 0 else 1e-3 * x, reference: torch.relu}
  wrong_gradient: {<<: *wide, backward: {x: grad * sigmoid(x)}, reference: jax.nn.silu}
  leaky:
    <<: *wide
    params: {slope: float = 0.1}
    kernel: x if x > 0 else slope * x
    reference: torch.nn.functional.leaky_relu
  torch_overflows: {<<: *wide, kernel: softplus(x), reference: in_torch.softplus}
  jax_overflows: {<<: *wide, kernel: softplus(x), reference: in_jax.softplus}
  torch_cancels: {<<: *wide, kernel: gelu(x), reference: torch.nn.functional.gelu}
  by_methods: {<<: *wide, reference: in_torch.silu_by_methods}
  by_conversion: {<<: *wide, reference: in_torch.silu_of_ndarray}
  late: {<<: *wide, reference: imported_late.silu}
  torch_rows: {<<: *rows, reference: torch.softmax}
  jax_rows: {<<: *rows, reference: jax.nn.softmax}
  torch_whole: {<<: *whole, reference: torch.nn.functional.softmax}
  jax_whole: {<<: *whole, reference: jax.nn.softmax}
  wrong_axis: {<<: *whole, kernel: "softmax(x, -1)", reference: jax.nn.softmax}
  wrong_dim: {<<: *whole, kernel: "softmax(x, -1)", reference: torch.softmax}
  loss:
    <<: *rows
    signature: (n),()->()
    args: [x, label: int]
    kernel: logsumexp(x) - x[label]
    reference: in_torch.loss
  total:
    {doc: An op., args: [x], dtypes: [float64], kind: reduction, start: 0, combine: left + right, backward: auto, reference: torch.sum}
  running_total:
    {doc: An op., args: [x], dtypes: [float64], kind: scan, start: 0, combine: left + right, backward: auto, reference: torch.cumsum}
