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
  broadcast_arrays:

  zeros_like:
  ones_like:
  empty_like:
  full_like:
  arange:
  clip:
  concat:
  dropout:

  sum:
  max:
  min:
  mean:
  any:
  all:
  argmax:
  softmax:
  log_softmax:
  logsumexp:

  matmul:
    dtypes: [float32, float64, complex64, complex128]
    function: opforge.backends.gpu.matmul
