# Distances and closeness.
helpers:
  # Each gives the gradient of a matrix of differences from that of its rows' norms.
  # A power of two keeps the ratio in range. No gradient passes a distance of 0 or inf.
  column_pulls(grad, distances, differences): |
    is_flat, scale = distances == 0 or distances == inf, _unit_scale(distances, 0.0)
    inverse = 1 / ((1 if is_flat else distances) * scale)
    0 if is_flat else _weighted(grad, differences * scale * inverse)
  euclidean_pulls(grad, distances, differences): column_pulls(grad[..., None], distances[..., None], differences)
  power_pulls(grad, distances, differences, p): |
    slopes = sign(differences) * (abs(differences) / distances[:, None]) ** (p - 1)
    0 if differences == 0 or distances[:, None] == inf else _weighted(grad[:, None], slopes)
  is_peak(differences, distances): abs(differences) == distances or differences != differences
  peak_count(differences, distances): sum(1.0 if is_peak(differences, distances[:, None]) else 0.0, -1)
  peak_share(share, distances, differences): _weighted(share, sign(differences)) if is_peak(differences, distances) else 0
  peak_pulls(grad, distances, differences): |
    peak_share((grad / peak_count(differences, distances))[:, None], distances[:, None], differences)
  peak_column_pulls(grad, distances, point, others): |
    count = peak_count(point - column_windows(others), distances)[0]
    peak_share(grad / count, distances, point[:, None] - others)

  # 1 / distances, but 0 where no gradient passes.
  closeness(distances): 0 if distances == 0 else 1 / (1 if distances == 0 else distances)
  all_differences(x1, x2): x1[..., None, :] - x2[..., None, :, :]
  alignments(grad, x1, x2, distances): |
    _weighted(closeness(distances), sum(grad[..., None, :] * all_differences(x1, x2), -1))

  # Each column of a matrix, as a window. A fold over short windows is vectorised across them,
  # where one over short rows would take a row at a time.
  column_windows(columns): sliding_window_view(columns, columns.shape[0], 0)
  # With tiny, which a moderate sum rounds away, only equal points give 0.
  euclidean_lengths(differences): |
    squares = sum(differences * differences + (tiny if differences != 0 else 0), -1)
    if prim.rarely(any(squares != 0 and not is_moderate(squares))):
        scale = _unit_scale(sum(abs(differences), -1), 0.0)
        return sqrt(sum((differences * scale[..., None]) ** 2, -1)) / scale
    return sqrt(squares)

  pays_for_products(n, m, d): d > 32 and n >= 32 and m >= 32 and n * m * (d + 32) >= 2097152
  pair_count(n): n * (n - 1) // 2
  symmetric(pairs, n): _from_pairs(pairs, n) + _from_pairs(pairs, n).mT

  # Every point of x1 reads all of x2, which would otherwise be gathered each time.
  real_distances(x1, x2, p): |
    d, n, m = shapes.point_length(x1.shape, x2.shape), x1.shape[-2], x2.shape[-2]
    if p == 2 and pays_for_products(n, m, d):
        return _euclidean_matrix(x1, x2)
    if 0 < d <= 64 and n >= 4 and m >= 8 and p in (1, 2, inf):
        columns = reshape(x2.mT, x2.mT.shape, True)[..., None, :, :]
        if p == 2:
            return _euclidean_to_columns(x1, columns)
        return _summed_to_columns(x1, columns) if p == 1 else _peak_to_columns(x1, columns)
    others = reshape(x2, x2.shape, True)[..., None, :, :]
    if d == 0 or p in (0, 1):
        return _summed_distances(x1, others, p == 0)
    if p == 2:
        return _euclidean_distances(x1, others)
    return _peak_distances(x1, others) if p == inf else _power_distances(x1, others, p)
  distances_between(x1, x2, p): |
    if not shapes.is_complex(x1.dtype):
        return real_distances(x1, x2, p)
    if shapes.point_length(x1.shape, x2.shape) == 0 or p == 2:
        return real_distances(concat((real(x1), imag(x1)), -1), concat((real(x2), imag(x2)), -1), 2.0)
    sizes = abs(all_differences(x1, x2))
    return real_distances(zeros(sizes.shape[-1:], sizes.dtype)[None], sizes, p)[..., 0, :]

  finite_stand_in(x, for_nan, high, low, largest): |
    if x != x:
        return 0 if for_nan is None else for_nan
    if x == inf:
        return largest if high is None else high
    return x if x != -inf else -largest if low is None else low

ops:
  _euclidean_distances: &distances
    doc: The 2-norm of the point less each row of others.
    signature: (d),(n,d)->(n)
    args: [point, others]
    dtypes: [float32, float64]
    kernel: euclidean_lengths(point - others)
    backward:
      point: sum(euclidean_pulls(grad, result, point - others), 0)
      others: -euclidean_pulls(grad, result, point - others)
    reference: opforge_testing.references.distances.euclidean_distances

  _euclidean_to_columns: &to_columns
    doc: The 2-norm of the point less each column of others, for points with few coordinates.
    signature: (d),(d,n)->(n)
    args: [point, others]
    requires: d >= 1
    dtypes: [float32, float64]
    kernel: euclidean_lengths(point - column_windows(others))[0]
    backward:
      point: sum(column_pulls(grad, result, point[:, None] - others), 1)
      others: -column_pulls(grad, result, point[:, None] - others)
    reference: opforge_testing.references.distances.euclidean_to_columns

  _summed_to_columns:
    <<: *to_columns
    doc: The 1-norm of the point less each column of others, for points with few coordinates.
    kernel: sum(abs(point - column_windows(others)), -1)[0]
    backward:
      point: sum(_weighted(grad, sign(point[:, None] - others)), 1)
      others: -_weighted(grad, sign(point[:, None] - others))
    reference: opforge_testing.references.distances.summed_to_columns

  _peak_to_columns:
    <<: *to_columns
    doc: The inf-norm of the point less each column of others, for points with few coordinates.
    kernel: max(abs(point - column_windows(others)), -1)[0]
    backward:
      point: sum(peak_column_pulls(grad, result, point, others), 1)
      others: -peak_column_pulls(grad, result, point, others)
    reference: opforge_testing.references.distances.peak_to_columns

  _euclidean_matrix:
    doc: The 2-norm of each row of x1 less each row of x2, for large matrices.
    kind: external
    args: [x1, x2]
    dtypes: [float32, float64]
    function: opforge_core._externals.distances.euclidean_matrix
    shape: shapes.broadcast(x1.shape[:-2], x2.shape[:-2]) + x1.shape[-2:-1] + x2.shape[-2:-1]
    portable: _euclidean_distances(x1, x2[..., None, :, :])
    backward:
      x1: _euclidean_pulls(x1, x2, grad, result)
      x2: _euclidean_pulls(x2, x1, grad.mT, result.mT)
    reference: opforge_testing.references.distances.euclidean_matrix
    cases:
      - {x1: [2, 1, 2], x2: [3, 2]}

  _euclidean_pulls:
    doc: |
      For each row i of x1, the sum over j of weights[i, j] * (x1[i] - x2[j]) / distances[i, j].

      A distance of 0 or inf is left out.
    kind: external
    args: [x1, x2, weights, distances]
    dtypes: [float32, float64]
    function: opforge_core._externals.distances.euclidean_pulls
    shape: distances.shape[:-1] + x1.shape[-1:]
    portable: sum(euclidean_pulls(weights, distances, all_differences(x1, x2)), -2)
    backward:
      x1: grad * sum(_weighted(weights, closeness(distances)), -1)[..., None]
      x2: -(_weighted(weights, closeness(distances)).mT @ grad)
      weights: alignments(grad, x1, x2, distances)
      distances: -_weighted(weights, closeness(distances)) * alignments(grad, x1, x2, distances)
    reference: opforge_testing.references.distances.euclidean_pulls
    domain: {distances: [0.5, 4]}
    cases:
      - {x1: [2, 2], x2: [2, 2, 2], weights: [2, 2, 2], distances: [2, 2, 2]}

  _to_pairs:
    doc: The elements above the diagonal of each square matrix, row by row.
    kind: external
    args: [x]
    dtypes: [float32, float64]
    function: opforge_core._externals.pairs.to_pairs
    shape: x.shape[:-2] + (pair_count(shapes.square(x.shape)[-1]),)
    backward:
      x: _from_pairs(grad, x.shape[-1])
    reference: opforge_testing.references.distances.to_pairs
    ulp: 0
    cases:
      - {x: [2, 3, 3]}
      - {x: [0, 0]}

  _from_pairs:
    doc: The n by n matrix that has these elements above its diagonal, and else zeros.
    kind: external
    args: [x]
    params:
      n: int
    dtypes: [float32, float64]
    function: opforge_core._externals.pairs.from_pairs
    shape: x.shape[:-1] + (n, n)
    backward:
      x: _to_pairs(grad)
    reference: opforge_testing.references.distances.from_pairs
    ulp: 0
    cases:
      - {x: [2, 3], n: 3}

  _euclidean_pairs:
    doc: _to_pairs(_euclidean_matrix(x, x)), for little more than half the work.
    kind: external
    args: [x]
    dtypes: [float32, float64]
    function: opforge_core._externals.pairs.euclidean_pairs
    shape: x.shape[:-2] + (pair_count(x.shape[-2]),)
    portable: _to_pairs(_euclidean_matrix(x, x))
    backward:
      x: _euclidean_pulls(x, x, symmetric(grad, x.shape[-2]), symmetric(result, x.shape[-2]))
    reference: opforge_testing.references.distances.euclidean_pairs
    cases:
      - {x: [2, 3, 2]}

  _summed_distances:
    <<: *distances
    doc: The 1-norm of the point less each row of others; or with counts, in how many places they differ.
    params:
      counts: bool = False
    kernel: |
      sizes = abs(point - others)
      sum(1 if counts and sizes > 0 else sizes, 1)
    backward:
      point: 0 if counts else sum(_weighted(grad[:, None], sign(point - others)), 0)
      others: 0 if counts else -_weighted(grad[:, None], sign(point - others))
    reference: opforge_testing.references.distances.summed_distances

  _peak_distances:
    <<: *distances
    doc: The inf-norm of the point less each row of others.
    requires: d >= 1
    kernel: max(abs(point - others), 1)
    backward:
      point: sum(peak_pulls(grad, result, point - others), 0)
      others: -peak_pulls(grad, result, point - others)
    reference: opforge_testing.references.distances.peak_distances

  _power_distances:
    <<: *distances
    doc: The p-norm of the point less each row of others, for a finite p above 0.
    params:
      p: float = 3
    requires: d >= 1
    # The root of a small p may be out of range where the norm isn't, so it is applied in halves.
    kernel: |
      sizes = abs(point - others)
      peaks = stop_gradient(max(sizes, 1))
      scale = peaks if 0 < peaks < inf else 1
      half_root = sum((sizes / scale[:, None]) ** p, 1) ** (0.5 / p)
      scale * half_root * half_root
    backward:
      point: sum(power_pulls(grad, result, point - others, p), 0)
      others: -power_pulls(grad, result, point - others, p)
    reference: opforge_testing.references.distances.power_distances
    domain: {p: [0.5, 8]}

  cdist:
    doc: |
      The p-norm of each row of x1 less each row of x2, as a matrix. Leading axes broadcast.

      p=0 counts the places in which two rows differ, and p=inf takes the largest difference; ties for
      it share the gradient evenly. Near points keep their digits, and equal ones get no gradient.
    kind: composite
    args: [x1, x2]
    params:
      p: float = 2.0
    requires: p >= 0
    dtypes: floats
    complex: true
    promote: int_to_float
    result: real
    out: true
    kernel: distances_between(x1, x2, p)
    reference: opforge_testing.references.distances.cdist
    cases:
      - {x1: [2, 2], x2: [3, 2]}
      - {x1: [2, 1, 2], x2: [1, 2], p: 1}
      - {x1: [1, 2], x2: [2, 1, 2], p: 2.5}
      - {x1: [1, 2], x2: [2, 2], p: inf}
      - {x1: [2, 0], x2: [3, 0], p: inf}
    examples:
      - {x1: [[3e300, 4e300], [3e-300, 4e-300], [0, 0]], x2: [[0.0, 0]], result: [[5e300], [5e-300], [0]], gradient: {x1: [[0.6, 0.8], [0.6, 0.8], [0, 0]]}}
      - {x1: [[1000000003.0, 4]], x2: [[1e9, 0]], result: [[5]]}

  pdist:
    doc: The cdist of each row of x from each later row, as a vector. Leading axes are a batch.
    kind: composite
    args: [x]
    params:
      p: float = 2.0
    requires: p >= 0
    dtypes: floats
    complex: true
    promote: int_to_float
    result: real
    out: true
    kernel: |
      n, d = shapes.matrix(x.shape)[-2:]
      if p == 2 and not shapes.is_complex(x.dtype) and pays_for_products(n, n, d):
          return _euclidean_pairs(x)
      return _to_pairs(distances_between(x, x, p))
    reference: opforge_testing.references.distances.pdist
    cases:
      - {x: [4, 2]}
      - {x: [2, 2, 2], p: 3}
      - {x: [1, 2]}

  fmod:
    doc: What is left of x1 once x2 is taken from it a whole number of times, with the sign of x1. Integer division by zero gives 0.
    args: [x1, x2]
    dtypes: [ints, floats]
    out: true
    inplace: true
    kernel:
      int: |
        rest = x1 % x2
        rest - x2 if rest != 0 and (x1 < 0) != (x2 < 0) else rest
      real: truncated_remainder(x1, x2)
    backward:
      x1: grad
      x2: grad * (-x1 // x2) if (x1 < 0) != (x2 < 0) else -grad * (x1 // x2)
    reference: opforge_testing.references.distances.fmod
    special_values: numpy.fmod
    ulp: 0
    examples:
      - {x1: -9223372036854775808, x2: -1, result: 0, in: int64}
      - {x1: [7, -7, 7], x2: [0, 2, -2], result: [0, -1, 1], in: int64}
      - {x1: [1.0, -1.0], x2: [0.1, 0.1], gradient: {x2: [-9, 9]}}

  isclose:
    doc: |
      Whether abs(x1 - x2) is finite and at most atol + rtol * abs(x2), or they are equal.

      With equal_nan, NaN is close to NaN.
    args: [x1, x2]
    params: &tolerances
      rtol: float = 1e-5
      atol: float = 1e-8
      equal_nan: bool = False
    requires: [rtol >= 0, atol >= 0]
    dtypes: floats
    complex: true
    promote: int_to_float
    result: bool
    out: true
    kernel: |
      error = abs(x1 - x2)
      x1 == x2 or (error < inf and error <= atol + rtol * abs(x2)) or (equal_nan and x1 != x1 and x2 != x2)
    reference: opforge_testing.references.distances.isclose
    examples:
      - {x1: [inf, inf, 1, nan, 1.00001, 1.00002], x2: [inf, -inf, inf, nan, 1.000001, 1], result: [true, false, false, false, true, false]}
      - {x1: [nan, nan], x2: [nan, 1], equal_nan: true, result: [true, false]}

  allclose:
    doc: Whether isclose holds everywhere.
    kind: composite
    args: [x1, x2]
    params: *tolerances
    requires: [rtol >= 0, atol >= 0]
    dtypes: floats
    complex: true
    promote: int_to_float
    result: bool
    kernel: all(isclose(x1, x2, rtol, atol, equal_nan))
    reference: opforge_testing.references.distances.allclose
    cases:
      - {x1: [2, 3], x2: [3]}
      - {x1: [2], x2: [2], rtol: 3.0, atol: 2.0}
      - {x1: [0], x2: []}
    examples:
      - {x1: [1, nan], x2: [1.000001, nan], equal_nan: true, result: true}

  nan_to_num:
    doc: |
      x with NaN, inf and -inf replaced, in each part of a complex number.

      By default they become 0, and the largest and the lowest finite number of the dtype.
    args: [x]
    params:
      nan: float = None
      posinf: float = None
      neginf: float = None
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    inplace: true
    kernel:
      default: x
      real: finite_stand_in(x, nan, posinf, neginf, huge)
      float16: finite_stand_in(x, nan, posinf, neginf, 65504.0)
      bfloat16: finite_stand_in(x, nan, posinf, neginf, 3.3895313892515355e38)
      complex: complex(nan_to_num(x.real, nan, posinf, neginf), nan_to_num(x.imag, nan, posinf, neginf))
    backward:
      x: complex(real(grad) if isfinite(real(x)) else 0, imag(grad) if isfinite(imag(x)) else 0)
    reference: opforge_testing.references.distances.nan_to_num
    ulp: 0
    examples:
      - {x: [nan, inf, -inf, 2], result: [0, 65504, -65504, 2], gradient: {x: [0, 0, 0, 1]}, in: float16}
      - {x: [nan, inf, -inf], nan: 1, posinf: 2, neginf: 3, result: [1, 2, 3]}
