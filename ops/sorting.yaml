# Sorting, searching and unique values.
helpers:
  # What backward saves, so that x itself may be written to before then.
  own_copy(x): reshape(x, x.shape, True) if shapes.is_floating(x.dtype) or shapes.is_complex(x.dtype) else x

ops:
  argsort: &sorting
    doc: The indices that sort x along the axis. NaN counts as the largest.
    kind: external
    args: [x]
    params:
      axis: axis = -1
      descending: bool = False
      stable: bool = True
    dtypes: [bool, ints, floats]
    result: int64
    out: true
    aliases: {params: {dim: axis}}
    function: opforge_core._externals.sorting.argsort
    shape: x.shape
    reference: opforge_testing.references.arrays.argsort
    ulp: 0
    cases:
      - {x: [2, 7]}
      - {x: [6, 2], axis: 0, descending: true}
      - {x: [2, 0]}

  sort:
    <<: *sorting
    doc: x sorted along the axis. NaN counts as the largest.
    result: same
    aliases: {}  # PyTorch's also gives the indices
    function: opforge_core._externals.sorting.sort
    backward:
      x: scatter_add(zeros(x.shape, grad.dtype), axis, argsort(x, axis, descending), grad)
    reference: opforge_testing.references.arrays.sort
    examples:
      - {x: [0.0, nan, -0.0, 1], descending: true, result: [nan, 1, 0.0, -0.0]}

  searchsorted:
    doc: |
      Where each element of x2 would go in the ascending vector x1, before or after its equals.

      sorter, if given, holds the indices that sort x1.
    kind: external
    args: [x1, x2, sorter: optional int]
    params:
      side: one_of(left, right) = left
    order: [x1, x2, side]
    dtypes: [bool, ints, floats]
    promote: order
    result: int64
    out: true
    function: opforge_core._externals.sorting.searchsorted
    shape: shapes.searched(x1.shape, x1.shape if sorter is None else sorter.shape, x2.shape)
    reference: opforge_testing.references.arrays.searchsorted
    prepare: opforge_testing.references.preparation.searchable
    ulp: 0
    cases:
      - {x1: [6], x2: [2, 3]}
      - {x1: [6], x2: [4], side: right, sorter: [6]}

  nonzero:
    doc: The indices of the elements of x that aren't zero, as a tensor for each axis.
    kind: external
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    result: int64
    length: x.ndim
    function: opforge_core._externals.sorting.nonzero
    shape: (shapes.unknown(),)
    reference: opforge_testing.references.arrays.nonzero
    ulp: 0
    cases:
      - {x: [3, 8]}
    examples:
      - {x: [[0, nan], [-0.0, 2]], result: [[0, 1], [1, 1]]}

  isin:
    doc: Whether each element of x1 is among those of x2; with invert, whether it isn't.
    kind: external
    args: [x1, x2]
    params:
      invert: bool = False
    dtypes: [bool, ints, floats]
    complex: true
    promote: order
    result: bool
    out: true
    function: numpy.isin
    shape: x1.shape
    reference: opforge_testing.references.arrays.isin
    cases:
      - {x1: [2, 4], x2: [5]}
      - {x1: [4], x2: [2, 3], invert: true}
      - {x1: [], x2: [0]}
    examples:
      - {x1: [1.5, nan, -0.0, 2], x2: [nan, 0.0, 1.5], result: [true, false, true, false]}

  unique_all:
    doc: |
      The distinct values of x, sorted; where each first occurs in flattened x; the place of each
      element of x among them; and how often each occurs.

      Every NaN is distinct. Equal elements share their value's gradient evenly.
    kind: external
    args: [x]
    results: [values, indices: int64, inverse_indices: int64, counts: int64]
    dtypes: [bool, ints, floats]
    complex: true
    function: opforge_core._externals.sorting.unique_all
    shape: (shapes.unknown(),), (shapes.unknown(),), x.shape, (shapes.unknown(),)
    backward:
      x: take(grad.values / result.counts, result.inverse_indices)
    reference: opforge_testing.references.arrays.unique_all
    ulp: 0
    cases: &unique_cases
      - {x: [2, 4]}
      - {x: []}
      - {x: [0, 2]}
    examples:
      - {x: [2.0, 1.0, 2.0], gradient: {x: [0.5, 1, 0.5]}}

  _unique_values: &unique_by_sorting
    doc: The values of unique_all, from a plain sort. Only backward finds where each element went.
    kind: external
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    function: opforge_core._externals.sorting.unique_values
    shape: (shapes.unknown(),)
    backward:
      x: take(grad / unique_all(x).counts, unique_all(x).inverse_indices)
    reference: opforge_testing.references.arrays.unique_values
    ulp: 0
    cases: *unique_cases

  _unique_counts:
    <<: *unique_by_sorting
    doc: The values and counts of unique_all, from a plain sort.
    results: [values, counts: int64]
    function: opforge_core._externals.sorting.unique_counts
    shape: (shapes.unknown(),), (shapes.unknown(),)
    backward:
      x: take(grad.values / result.counts, unique_all(x).inverse_indices)
    reference: opforge_testing.references.arrays.unique_counts

  unique_values: &unique
    doc: The distinct values of x, sorted. Every NaN is distinct.
    kind: composite
    args: [x]
    dtypes: [bool, ints, floats]
    complex: true
    kernel: _unique_values(own_copy(x))
    reference: opforge_testing.references.arrays.unique_values
    ulp: 0
    cases: *unique_cases

  unique_counts:
    <<: *unique
    doc: The distinct values of x, sorted, and how often each occurs.
    results: [values, counts: int64]
    kernel: |
      values, counts = _unique_counts(own_copy(x))
      values, counts
    reference: opforge_testing.references.arrays.unique_counts

  unique_inverse:
    <<: *unique
    doc: The distinct values of x, sorted, and the place of each element of x among them.
    results: [values, inverse_indices: int64]
    kernel: unique_all(x).values, unique_all(x).inverse_indices
    reference: opforge_testing.references.arrays.unique_inverse
