# What the cuda device has. opforge generates its registration from this, at first use.
format: 1
backend: cuda
dtypes: [bool, ints, floats, complex64, complex128]
kinds: [elementwise, reduction, scan]
packs: true
note: It has run only on an emulator, and never on a GPU.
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
  linspace:
  eye:
  clip:
  concat:
  stack:
  roll:
  tile:
  dropout:

  mean:
  argmax:
  argmin:
  vecdot:
  var:
  std:
  softmax:
  log_softmax:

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
    dtypes: [floats, complex64, complex128]
    function: opforge.backends.gpu.matmul
  take: {function: opforge.backends.gpu.take}
  take_along_axis: {function: opforge.backends.gpu.take_along_axis}
  scatter_add: {function: opforge.backends.gpu.scatter_add}
