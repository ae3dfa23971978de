# New tensors from a shape or a range.
helpers:
  # For each row, the column that the k-th diagonal crosses it in. No matrix reaches the bound on k.
  diagonal_columns(shape, k): |
    arange(shapes.matrix(shape)[-2])[:, None] + (k if -2**62 < k < 2**62 else 2**62 if k > 0 else -2**62)

ops:
  zeros: &constant
    doc: A tensor of zeros, float64 unless a dtype is given.
    args: []
    params:
      shape: shape
      dtype: dtype = None
      device: device = None
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: "False"
    reference: opforge_testing.references.scalars.zero
    ulp: 0
    cases:
      - {shape: [2, 3]}
      - {shape: []}
      - {shape: [0, 2]}

  ones:
    <<: *constant
    doc: A tensor of ones, float64 unless a dtype is given.
    kernel: "True"
    reference: opforge_testing.references.scalars.one

  empty:
    <<: *constant
    doc: A tensor to be written into. It holds zeros, so that no old memory shows.

  full:
    <<: *constant
    doc: A tensor filled with fill_value, and of its dtype unless one is given.
    args: [fill_value]
    order: [shape, fill_value]
    kernel: fill_value
    backward:
      fill_value: grad
    reference: opforge_testing.references.scalars.identity
    cases:
      - {shape: [2, 3], fill_value: []}
      - {shape: [2, 3], fill_value: [3]}
      - {shape: [0, 2], fill_value: []}

  _progression:
    doc: start + step * i for each i below count; but stop at the place last.
    signature: (),(),()->(count)
    args: [start, step, stop]
    params:
      count: int
      last: int = -1
    dtypes: [int64, float64]
    kernel: stop if arange(count) == last else arange(count) * step + start
    backward: none
    reference: opforge_testing.references.arrays.progression

  arange:
    doc: The numbers from start up to stop, without it, in steps. With one argument, from 0 up to it.
    kind: composite
    args: []
    params:
      start: number
      stop: number = None
      step: number = 1
      dtype: dtype = None
      device: device = None
    dtypes: [ints, floats]
    out: true
    # In 64 bits, and rounded once: NumPy would first round the step to the dtype. The numbers take
    # their dtype and device from the one tensor.
    kernel: |
      terms = shapes.progression(start, stop, step, dtype)
      no_stop = zeros((), "int64" if terms[3] else "float64")
      astype(_progression(terms[1], terms[2], no_stop, terms[0]), dtype, False)
    fused: |
      span = start if stop is None else stop - start
      counted = prim.arange((span + step - (1 if step > 0 else -1)) // step if step != 1 else span)
      values = counted if stop is None and step == 1 else (0 if stop is None else start) + step * counted
      values if dtype is None else astype(values, dtype)
    reference: opforge_testing.references.arrays.arange
    cases:
      - {start: 5}
      - {start: 2, stop: 11, step: 3}
      - {start: 9, stop: 2, step: -2}
      - {start: 3, stop: 3}
      - {start: 0.1, stop: 2, step: 0.3, dtype: float32}

  zeros_like: &constant_like
    doc: Zeros of x's shape, and of its dtype and device unless others are given.
    kind: composite
    args: [x: like]
    params:
      dtype: dtype = None
      device: device = None
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: zeros(x.shape, dtype, device)
    reference: numpy.zeros_like
    ulp: 0

  ones_like:
    <<: *constant_like
    doc: Ones of x's shape, and of its dtype and device unless others are given.
    kernel: ones(x.shape, dtype, device)
    reference: numpy.ones_like

  empty_like:
    <<: *constant_like
    doc: A tensor like x, to be written into. It holds zeros, so that no old memory shows.

  full_like:
    <<: *constant_like
    doc: fill_value in x's shape, and in its dtype and device unless others are given.
    args: [x: like, fill_value]
    kernel: full(x.shape, fill_value, dtype, device)
    reference: opforge_testing.references.arrays.full_like
    cases:
      - {x: [2, 3], fill_value: []}

  linspace:
    doc: num evenly spaced numbers from start to stop, which is left out unless endpoint is true.
    kind: composite
    args: []
    params:
      start: number
      stop: number
      num: int
      dtype: dtype = None
      device: device = None
      endpoint: bool = True
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    kernel: |
      count, first, last = shapes.non_negative("num", num), shapes.parts(start), shapes.parts(stop)
      real_part, imag_part = spaced(count, first[0], last[0], endpoint), spaced(count, first[1], last[1], endpoint)
      real_part if first[1] == 0 and last[1] == 0 else complex(real_part, imag_part)
    reference: opforge_testing.references.arrays.linspace
    cases:
      - {start: 1, stop: 3, num: 7}
      - {start: 2.5, stop: 0.5, num: 4, endpoint: false}
      - {start: 1, stop: 3, num: 1}
      - {start: 1, stop: 3, num: 0}
    examples:
      - {start: -1.5e308, stop: 1.5e308, num: 3, result: [-1.5e308, 0, 1.5e308]}
      - {start: 1j, stop: 2, num: 3, result: [1j, 1+0.5j, 2], in: complex128}

  eye:
    doc: A matrix with ones on the k-th diagonal above the main one, and zeros elsewhere.
    kind: composite
    args: []
    params:
      n_rows: int
      n_cols: int = None
      k: int = 0
      dtype: dtype = None
      device: device = None
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: |
      rows, columns = shapes.non_negative("n_rows", n_rows), n_rows if n_cols is None else shapes.non_negative("n_cols", n_cols)
      diagonal = shapes.flat_diagonal(rows, columns, k)
      flat = _embed(ones((), dtype), (rows * columns,), diagonal)
      reshape(flat, (rows, columns)) if -rows < k < columns else zeros((rows, columns), dtype)
    fused: |
      is_one = arange(n_rows)[:, None] + k == arange(n_rows if n_cols is None else n_cols)
      1.0 * is_one if dtype is None else astype(is_one, dtype)
    reference: opforge_testing.references.arrays.eye
    ulp: 0
    cases:
      - {n_rows: 3}
      - {n_rows: 2, n_cols: 4, k: 1}
      - {n_rows: 4, n_cols: 2, k: -3}
      - {n_rows: 1}
      - {n_rows: 0}

  meshgrid:
    doc: |
      Coordinate grids from vectors, as read-only views.

      With indexing "xy" the first two axes are swapped, so that the first vector runs along rows.
    kind: composite
    args: [arrays: variadic]
    params:
      indexing: one_of(xy, ij) = xy
    dtypes: [bool, ints, floats]
    complex: true
    length: arrays.size
    kernel: |
      forms = shapes.grid(arrays.shape, indexing == "xy", position)
      broadcast_to(reshape(arrays[position], forms[0]), forms[1])
    reference: numpy.meshgrid
    ulp: 0
    cases:
      - {arrays: [[3]]}
      - {arrays: [[2], [3], [2]]}
      - {arrays: [[2], [3], [1]], indexing: ij}

  tril: &triangle
    doc: x with zeros above the k-th diagonal of its last two axes.
    kind: composite
    args: [x]
    params:
      k: int = 0
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: x if arange(shapes.matrix(x.shape)[-1]) <= diagonal_columns(x.shape, k) else False
    reference: numpy.tril
    ulp: 0
    cases:
      - {x: [3, 3]}
      - {x: [2, 2, 3], k: 1}
      - {x: [4, 2], k: -1}

  triu:
    <<: *triangle
    doc: x with zeros below the k-th diagonal of its last two axes.
    kernel: x if arange(shapes.matrix(x.shape)[-1]) >= diagonal_columns(x.shape, k) else False
    reference: numpy.triu
