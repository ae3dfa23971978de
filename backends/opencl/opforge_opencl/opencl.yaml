# What the opencl device has. opforge generates its registration from this, at first use.
format: 1
backend: opencl
dtypes: [bool, int32, int64, float32, float64, complex64, complex128]
kinds: [elementwise, scan]
packs: true
note: It has run only on CPUs, and never on a GPU.
ops:
  # Views
  reshape:
  permute_dims:
  matrix_transpose:
  broadcast_to:
  flip:
  moveaxis:
  expand_dims:
  squeeze:
  unstack:
  split:
  chunk:
  broadcast_arrays:
  meshgrid:

  zeros_like:
  ones_like:
  empty_like:
  full_like:
  arange:
  clip:
  concat:
  stack:
  dropout:

  sum:
  max:
  min:
  mean:
  any:
  all:
  argmax:
  count_nonzero:
  softmax:
  log_softmax:
  logsumexp:

  convolution:
  transposed_convolution:
  sliding_window_view:
  pad:
  unfold:
  fold:
  max_pool:
  avg_pool:
  adaptive_max_pool:
  adaptive_avg_pool:
  cdist:
  allclose:
  vector_norm:

  matmul:
    dtypes: [float32, float64, complex64, complex128]
    function: opforge.backends.gpu.matmul
  take: {function: opforge.backends.gpu.take}
  take_along_axis: {function: opforge.backends.gpu.take_along_axis}
  scatter_add: {function: opforge.backends.gpu.scatter_add}
