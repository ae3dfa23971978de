# The namespace `linalg`. The products that the main namespace has too are in ops.yaml.
helpers:
  hermitian_part(x): 0.5 * (x + adjoint(x))
  skew_part(x): 0.5 * (x - adjoint(x))
  on_diagonal(x): diagonal_numbers(x.shape) == 0
  # Each entry is values[column] - values[row].
  gaps(values): values[..., None, :] - values[..., :, None]
  rounding_noise: 8 * eps + 2.0 ** -47
  # `top` is made from gradients of size `terms`. If it and the gap are both lost in rounding, their
  # quotient is 0/0 in all but name.
  over_gap(top, gap, values, terms): |
    is_tied = abs(gap) <= rounding_noise * largest(abs(values)[..., None, :], -1)
    top / (nan if is_tied and abs(top) < rounding_noise * terms else gap)
  # A row's sum of squares after it is multiplied by a power of two, and that power.
  scaled_squares(x): |
    if prim.rarely(not is_moderate(sum_of_squares(x)) and not isnan(sum_of_squares(x))):
        return sum_of_squares(x * unit_scale(x)), unit_scale(x)
    return sum_of_squares(x), 1.0
  # (size / scale)**power, even if the quotient is out of range.
  ratio_power(size, scale, power): |
    ratio = size / scale
    is_in_range = tiny <= ratio <= huge
    (ratio if is_in_range else sqrt(size) / sqrt(scale)) ** (power if is_in_range else 2 * power)
  # A row's sum of (|x| / scale)**ord, and the constant scale, which makes the largest term 1.
  scaled_powers(x, ord): |
    side = 1 if ord > 0 else -1
    extreme = side * sum(largest(side * abs(x), 0))
    scale = extreme if 0 < extreme < inf else 1
    sum(ratio_power(abs(x), scale, ord) if x != 0 else 0 if ord > 0 else inf), scale
  column_sizes(x): _euclidean_norm(x, -2)[..., None, :]
  pair_sizes(x): column_sizes(x) + column_sizes(x).mT
  # An inverse; but NaN for a suspect matrix whose columns, of about unit size, are dependent to within rounding.
  trusted(inverse, is_suspect): |
    inverse * (nan if is_suspect and not rounding_noise * largest(abs(inverse), (-2, -1)) < 1 else 1)
  # A complex vector's phase is fixed by making its largest element real. This moves `turn`, the
  # gradient for that phase, onto the element, and leaves a gradient that no phase changes.
  pinned(grad, vectors, turn): |
    is_pivot = positions(vectors.shape, vectors.ndim - 2) == argmax(abs(vectors), -2, True)
    shift = complex(0, turn)[..., None, :] / conj(vectors) if is_pivot else 0
    grad - shift if shapes.is_complex(vectors.dtype) and vectors.size > 0 else grad
  turn_of(grad, vectors): imag(vecdot(vectors, grad, -2))
  # The gradient for the first `count` columns of a unitary matrix, whose others follow them.
  leading_gradient(grad, columns, count): |
    following = columns[..., count:] @ (adjoint(grad[..., count:]) @ columns[..., :count])
    grad if columns.shape[-1] == count else grad[..., :count] - following
  # The part of the gradient outside the columns' span, over their singular values.
  off_span_over(grad, columns, values): |
    outside = grad - columns @ (adjoint(columns) @ grad)
    is_tied = values[..., None, :] <= rounding_noise * values[..., None, :1]
    outside / (nan if is_tied and column_sizes(outside) < rounding_noise * column_sizes(grad) else values[..., None, :])
  upper_blocks(diagonal, corner): |
    concat((concat((diagonal, corner), -1), concat((zeros(corner.shape, corner.dtype), diagonal), -1)), -2)
  as_columns(x, is_vector): x[..., None] if is_vector else x
  # The default rtol: the longer side, in rounding errors.
  rank_tolerance(x, rtol): shapes.longer_side(x.shape) * eps if rtol is None else rtol

ops:
  outer:
    doc: The matrix of products of two vectors.
    namespace: linalg
    kind: composite
    args: [x1, x2]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: reshape(x1, shapes.vector(x1.shape) + (1,)) * reshape(x2, shapes.vector(x2.shape))
    reference: numpy.outer
    cases:
      - {x1: [2], x2: [3]}

  _cross:
    doc: The cross product of 3-vectors.
    signature: (3),(3)->(3)
    args: [x1, x2]
    dtypes: [ints, floats]
    complex: true
    op_by_op: complex
    kernel: |
      a, b, c = x1
      d, e, f = x2
      stack((b * f - c * e, c * d - a * f, a * e - b * d))
    backward:
      x1: _cross(conj(x2), grad)
      x2: _cross(grad, conj(x1))
    reference: numpy.linalg.cross

  cross:
    doc: The cross product of 3-vectors along the axis. The other axes broadcast.
    namespace: linalg
    kind: composite
    args: [x1, x2]
    params:
      axis: int = -1
    dtypes: [ints, floats]
    complex: true
    out: true
    kernel: |
      along = shapes.shared_axis(x1.shape, x2.shape, axis, 3)
      _cross(x1, x2) if along == -1 else moveaxis(_cross(moveaxis(x1, along, -1), moveaxis(x2, along, -1)), -1, along)
    reference: numpy.linalg.cross
    cases:
      - {x1: [2, 3], x2: [3]}
      - {x1: [3, 1], x2: [3, 2], axis: -2}

  diagonal:
    doc: A view of the diagonal of the last two axes that is `offset` above the main one.
    namespace: linalg
    kind: view
    args: [x]
    params:
      offset: int = 0
    dtypes: [bool, ints, floats]
    complex: true
    kernel: prim.diagonal(x, offset)
    backward:
      x: _embed(grad, x.shape, shapes.diagonal(x.shape, offset))
    reference: numpy.linalg.diagonal
    cases:
      - {x: [2, 3, 4], offset: 2}
      - {x: [4, 3], offset: -2}
      - {x: [2, 2], offset: 5}

  trace:
    doc: The sum along a diagonal of the last two axes. Small integers are summed in 64 bits.
    namespace: linalg
    kind: composite
    args: [x]
    params:
      offset: int = 0
      dtype: dtype = None
    dtypes: [ints, floats]
    complex: true
    promote: widen_ints
    out: true
    kernel: sum(diagonal(x, offset), -1, x.dtype)
    reference: numpy.linalg.trace
    cases:
      - {x: [3, 3]}
      - {x: [2, 3, 4], offset: 1}

  matrix_power:
    doc: Each square matrix multiplied by itself n times. A negative n inverts it, and refuses integers.
    namespace: linalg
    kind: external
    args: [x]
    params:
      n: int
    dtypes: [ints, float32, float64]
    complex: true
    out: true
    function: opforge_core._externals.powers.matrix_power
    shape: shapes.square(x.shape)
    backward:
      x: _power_change(adjoint(x), grad, n)
    reference: opforge_testing.references.matrices.matrix_power
    cases:
      - {x: [2, 2, 2], n: 3}
      - {x: [2, 2], n: 0}
      - {x: [1, 1, 2, 2], n: 2}
    examples:
      - {x: [[2.0, 1], [0, 4]], n: -2, result: [[0.25, -0.09375], [0, 0.0625]], gradient: {x: [[-0.171875, -0.09375], [-0.0078125, 0]]}}

  _power_change:
    doc: The derivative of matrix_power(x, n) along a step.
    kind: external
    args: [x, step]
    params:
      n: int
    dtypes: [float32, float64]
    complex: true
    function: opforge_core._externals.powers.power_change
    shape: x.shape
    # It is the upper right block of the n-th power of [[x, step], [0, x]].
    backward:
      x: |
        twice = _power_change(upper_blocks(adjoint(x), adjoint(step)), upper_blocks(grad, zeros(x.shape, x.dtype)), n)
        twice[..., :x.shape[-1], x.shape[-1]:]
      step: _power_change(adjoint(x), grad, n)
    reference: opforge_testing.references.matrices.power_change
    cases:
      - {x: [2, 2], step: [2, 2], n: 3}
      - {x: [2, 1, 1], step: [2, 1, 1], n: 2}
      - {x: [2, 2], step: [2, 2], n: 0}

  inv:
    doc: The inverse of each square matrix. A singular one is a LinAlgError.
    namespace: linalg
    kind: external
    args: [x]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    function: opforge_core._externals.inverses.inv
    shape: shapes.square(x.shape)
    backward:
      x: -adjoint(result) @ grad @ adjoint(result)
    reference: opforge_testing.references.matrices.inv
    prepare: opforge_testing.references.preparation.general_position
    cases:
      - {x: [3, 3]}
      - {x: [2, 2, 2]}
      - {x: [0, 0]}

  _inverse_or_nan:
    doc: inv for use in a gradient, where a singular matrix gives NaN and leaves the others alone.
    kind: external
    args: [x]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    function: opforge_core._externals.inverses.inverse_or_nan
    shape: x.shape
    backward:
      x: -adjoint(result) @ grad @ adjoint(result)
    reference: opforge_testing.references.matrices.inv
    prepare: opforge_testing.references.preparation.general_position
    cases:
      - {x: [2, 2, 2]}
    examples:
      - {x: [[[2.0]], [[0.0]]], result: [[[0.5]], [[nan]]]}

  _upper_inverse:
    doc: _inverse_or_nan of the upper triangle of x.
    kind: external
    args: [x]
    dtypes: [float32, float64]
    complex: true
    function: opforge_core._externals.inverses.upper_inverse
    shape: x.shape
    backward:
      x: triu(-adjoint(result) @ grad @ adjoint(result))
    reference: opforge_testing.references.matrices.upper_inverse
    prepare: opforge_testing.references.preparation.dominant_diagonal
    cases:
      - {x: [2, 2, 2]}

  solve:
    doc: The X with x1 @ X = x2, where a 1-d x2 is a vector. A singular x1 is a LinAlgError.
    namespace: linalg
    kind: external
    args: [x1, x2]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    function: opforge_core._externals.inverses.solve
    shape: shapes.solution(x1.shape, x2.shape)
    backward:
      x1: -solve(adjoint(x1), as_columns(grad, x2.ndim == 1)) @ adjoint(as_columns(result, x2.ndim == 1))
      x2: |
        columns = solve(adjoint(x1), as_columns(grad, x2.ndim == 1))
        columns[..., 0] if x2.ndim == 1 else columns
    reference: opforge_testing.references.matrices.solve
    prepare: opforge_testing.references.preparation.general_position
    cases:
      - {x1: [3, 3], x2: [2, 3, 1]}
      - {x1: [2, 2, 2], x2: [2]}
    examples:
      - {x1: [[1e308, 1e308], [-1e308, 1e308]], x2: [1e308, 0], result: [0.5, 0.5]}

  det:
    doc: The determinant of each square matrix. Its derivatives hold at singular ones too.
    namespace: linalg
    kind: external
    args: [x]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    function: opforge_core._externals.inverses.det
    shape: shapes.square(x.shape)[:-2]
    backward:
      x: grad[..., None, None] * conj(_cofactors(x))
    reference: opforge_testing.references.matrices.det
    cases:
      - {x: [3, 3]}
      - {x: [2, 2, 2]}
      - {x: [0, 0]}
    examples:
      - {x: [[1.0, 2], [2, 4]], gradient: {x: [[4, -2], [-2, 1]]}}
      - {x: [[3e140, 0], [0, 5e150]], result: 1.5e291}

  _cofactors:
    doc: The matrix of cofactors, which is the derivative of det.
    kind: external
    args: [x]
    dtypes: [float32, float64]
    complex: true
    function: opforge_core._externals.inverses.cofactors
    shape: x.shape
    backward:
      x: conj(_cofactor_change(x, (conj(grad),)))
    reference: opforge_testing.references.matrices.cofactors
    cases:
      - {x: [3, 3]}

  _cofactor_change:
    doc: The derivative of the cofactors of x along each step in turn. It is symmetric in steps and gradient.
    kind: external
    args: [x, steps: list]
    dtypes: [float32, float64]
    complex: true
    function: opforge_core._externals.inverses.cofactor_change
    shape: x.shape
    backward:
      x: conj(_cofactor_change(x, (steps, conj(grad))))
      steps: conj(_cofactor_change(x, (steps[:position], steps[position + 1:], conj(grad))))
    reference: opforge_testing.references.matrices.cofactor_change
    cases:
      - {x: [3, 3], steps: [[3, 3]]}
      - {x: [3, 3], steps: [[3, 3], [3, 3]]}
    examples:
      - {x: [[0.0, 0], [0, 0]], steps: [[[1, 2], [3, 4]]], result: [[4, -3], [-2, 1]]}

  slogdet:
    doc: The sign or phase of each determinant, and the logarithm of its absolute value.
    namespace: linalg
    kind: external
    args: [x]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    results: [sign, logabsdet: real]
    function: opforge_core._externals.inverses.slogdet
    shape: shapes.square(x.shape)[:-2], x.shape[:-2]
    backward:
      x: |
        turn = conj(result.sign) * grad.sign
        (grad.logabsdet + (turn - real(turn)))[..., None, None] * adjoint(_inverse_or_nan(x))
    reference: opforge_testing.references.matrices.slogdet
    prepare: opforge_testing.references.preparation.general_position
    cases:
      - {x: [3, 3]}
      - {x: [2, 2, 2]}
      - {x: [0, 0]}

  cholesky:
    doc: |
      The lower triangular L with L @ conj(L.mT) = x, or with upper its conjugate transpose.

      x stands for its Hermitian part. If that isn't positive definite, it is a LinAlgError.
    namespace: linalg
    kind: external
    args: [x]
    params:
      upper: bool = False
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    function: opforge_core._externals.matrices.cholesky
    shape: shapes.square(x.shape)
    backward:
      x: |
        factor, factor_grad = (result, adjoint(grad)) if upper else (adjoint(result), grad)
        product = tril(factor @ factor_grad)
        inner = 0.5 * product if on_diagonal(product) else product
        inverse = _upper_inverse(factor)
        hermitian_part(inverse @ inner @ adjoint(inverse))
    reference: opforge_testing.references.decompositions.cholesky
    prepare: opforge_testing.references.preparation.dominant_diagonal
    cases:
      - {x: [3, 3]}
      - {x: [2, 2, 2], upper: true}

  qr:
    doc: |
      Q with orthonormal columns and upper triangular R, with Q @ R = x. Mode "complete" makes Q square.

      The gradient is NaN unless the leading square block of R is invertible, beyond rounding.
    namespace: linalg
    kind: external
    args: [x]
    params:
      mode: one_of(reduced, complete) = reduced
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    results: [Q, R]
    function: opforge_core._externals.matrices.qr
    shape: |
      inner = shapes.matrix(x.shape)[-2] if mode == "complete" else shapes.shorter_side(x.shape)
      x.shape[:-1] + (inner,), x.shape[:-2] + (inner, x.shape[-1])
    # The first k columns of x decide Q. Any others are Q times the rest of R.
    backward:
      x: |
        k = shapes.shorter_side(x.shape)
        q, r, rest = result.Q[..., :k], result.R[..., :k, :k], result.R[..., :k, k:]
        rest_grad = grad.R[..., :k, k:]
        q_grad = leading_gradient(grad.Q, result.Q, k) + q @ rest @ adjoint(rest_grad)
        upper = triu(grad.R[..., :k, :k] @ adjoint(r) - adjoint(q) @ q_grad)
        mirrored = real(upper) if on_diagonal(upper) else upper + adjoint(upper)
        sizes = largest(abs(r), -2)
        concat(((q @ mirrored + q_grad) @ adjoint(trusted(_upper_inverse(r / sizes), True)) / sizes, q @ rest_grad), -1)
    reference: opforge_testing.references.decompositions.qr
    prepare: opforge_testing.references.preparation.general_position
    cases:
      - {x: [3, 2]}
      - {x: [2, 2, 3], mode: complete}

  eigh:
    doc: The eigenvalues, ascending, and the eigenvectors, as columns, of each matrix's Hermitian part.
    namespace: linalg
    kind: external
    args: [x]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    results: [eigenvalues: real, eigenvectors]
    function: opforge_core._externals.matrices.eigh
    shape: shapes.square(x.shape)[:-1], x.shape
    backward:
      x: |
        vectors = result.eigenvectors
        free = pinned(grad.eigenvectors, vectors, turn_of(grad.eigenvectors, vectors))
        mixing = over_gap(skew_part(adjoint(vectors) @ free), gaps(result.eigenvalues), result.eigenvalues, pair_sizes(free))
        vectors @ (grad.eigenvalues[..., None, :] if on_diagonal(x) else mixing) @ adjoint(vectors)
    reference: opforge_testing.references.decompositions.eigh
    prepare: opforge_testing.references.preparation.general_position
    cases:
      - {x: [3, 3]}
      - {x: [2, 2, 2]}
      - {x: [0, 0]}
    examples:
      - {x: [[1.0, 0], [0, 2]], grad: [1, 0], gradient: {x: [[1, 0], [0, 1]]}}

  eigvalsh:
    doc: The eigenvalues, ascending, of each matrix's Hermitian part.
    namespace: linalg
    kind: external
    args: [x]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    result: real
    function: opforge_core._externals.matrices.eigvalsh
    shape: shapes.square(x.shape)[:-1]
    backward:
      x: |
        vectors = eigh(x).eigenvectors
        vectors * grad[..., None, :] @ adjoint(vectors)
    reference: opforge_testing.references.decompositions.eigvalsh
    cases:
      - {x: [3, 3]}

  eig:
    doc: The eigenvalues and the unit eigenvectors, as columns, of each square matrix. Both are complex.
    namespace: linalg
    kind: external
    args: [x]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    results: [eigenvalues: complex, eigenvectors: complex]
    function: opforge_core._externals.matrices.eig
    shape: shapes.square(x.shape)[:-1], x.shape
    backward:
      x: |
        vectors = result.eigenvectors
        free = pinned(grad.eigenvectors, vectors, turn_of(grad.eigenvectors, vectors))
        tangent = free - vectors * real(vecdot(vectors, free, -2))[..., None, :]
        # Through the vectors and their inverse, the gradient may have cancelled before it gets here.
        terms = column_sizes(free) + 8 * abs(grad.eigenvalues * result.eigenvalues)[..., None, :]
        mixing = over_gap(adjoint(vectors) @ tangent, conj(gaps(result.eigenvalues)), result.eigenvalues, terms)
        inner = grad.eigenvalues[..., None, :] if on_diagonal(x) else mixing
        # Distinct eigenvalues have independent vectors, however unequal the scales of the rows.
        is_tied = abs(gaps(result.eigenvalues)) <= rounding_noise * abs(result.eigenvalues)[..., None]
        adjoint(trusted(_inverse_or_nan(vectors), any(is_tied and not on_diagonal(x), (-2, -1), True))) @ (inner @ adjoint(vectors))
    reference: opforge_testing.references.decompositions.eig
    prepare: opforge_testing.references.preparation.general_position
    cases:
      - {x: [2, 2, 2]}
      - {x: [3, 3]}

  eigvals:
    doc: The eigenvalues of each square matrix, as complex numbers.
    namespace: linalg
    kind: composite
    args: [x]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    result: complex
    kernel: eig(x).eigenvalues
    reference: opforge_testing.references.decompositions.eigvals
    prepare: opforge_testing.references.preparation.general_position
    cases:
      - {x: [2, 2]}

  svd:
    doc: |
      U, the singular values S in descending order, and Vh, with U * S[..., None, :] @ Vh = x.

      With full_matrices, further columns and rows make U and Vh square.
    namespace: linalg
    kind: external
    args: [x]
    params:
      full_matrices: bool = True
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    results: [U, S: real, Vh]
    function: opforge_core._externals.matrices.svd
    shape: |
      k, batch = shapes.shorter_side(x.shape), x.shape[:-2]
      left, right = (x.shape[-2], x.shape[-1]) if full_matrices else (k, k)
      x.shape[:-1] + (left,), batch + (k,), batch + (right, x.shape[-1])
    backward:
      x: |
        k, s = shapes.shorter_side(x.shape), result.S
        u, v = result.U[..., :k], adjoint(result.Vh)[..., :k]
        u_grad = leading_gradient(grad.U, result.U, k)
        given = leading_gradient(adjoint(grad.Vh), adjoint(result.Vh), k)
        v_grad = pinned(given, v, turn_of(u_grad, u) + turn_of(given, v))
        left, right = skew_part(adjoint(u) @ u_grad), skew_part(adjoint(v) @ v_grad)
        terms = pair_sizes(u_grad) + pair_sizes(v_grad)
        mixing = over_gap(left + right, gaps(s), s, terms)
        # Real vectors have no phase to turn, so there the diagonal is 0 even over a singular value of 0.
        sums = s[..., None, :] + s[..., :, None]
        turning = over_gap(left - right, sums if shapes.is_complex(x.dtype) else inf if on_diagonal(left) else sums, s, terms)
        inner = u @ ((grad.S[..., None, :] if on_diagonal(left) else mixing) + turning)
        tall = inner + off_span_over(u_grad, u, s) if x.shape[-2] > k else inner
        wide = u @ adjoint(off_span_over(v_grad, v, s))
        tall @ adjoint(v) + wide if x.shape[-1] > k else tall @ adjoint(v)
    reference: opforge_testing.references.decompositions.svd
    prepare: opforge_testing.references.preparation.general_position
    cases:
      - {x: [2, 2, 2]}
      - {x: [3, 2], full_matrices: false}
      - {x: [2, 3], full_matrices: false}

  svdvals:
    doc: The singular values of each matrix, in descending order.
    namespace: linalg
    kind: external
    args: [x]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    result: real
    function: opforge_core._externals.matrices.svdvals
    shape: x.shape[:-2] + (shapes.shorter_side(x.shape),)
    backward:
      x: |
        u, s, vh = svd(x, False)
        u * grad[..., None, :] @ vh
    reference: opforge_testing.references.decompositions.svdvals
    cases:
      - {x: [3, 2]}
      - {x: [2, 0]}

  pinv:
    doc: |
      The pseudo-inverse of each matrix. Singular values up to rtol times the largest count as zero,
      in the gradient too. By default rtol is the longer side times eps.
    namespace: linalg
    kind: external
    args: [x, rtol: optional real]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    function: opforge_core._externals.inverses.pinv
    shape: shapes.matrix(x.shape)[:-2] + (x.shape[-1], x.shape[-2])
    backward:
      x: |
        left = adjoint(grad) - x @ (result @ adjoint(grad))
        right = adjoint(grad) - adjoint(grad) @ result @ x
        left @ result @ adjoint(result) + adjoint(result) @ (result @ right - grad @ adjoint(result))
      rtol: none
    reference: opforge_testing.references.matrices.pinv
    prepare: opforge_testing.references.preparation.general_position
    cases:
      - {x: [3, 2]}
      - {x: [2, 3]}
    examples:
      - {x: [[2.0, 0], [0, 0.125]], rtol: 0.25, result: [[0.5, 0], [0, 0]]}

  matrix_rank:
    doc: How many singular values exceed rtol times the largest. By default rtol is the longer side times eps.
    namespace: linalg
    kind: composite
    args: [x, rtol: optional real]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    result: int64
    kernel: |
      peak = largest(abs(x), shapes.transform_axes(x.ndim, shapes.matrix(x.shape)[-2:], None))
      values = svdvals(x * (spare if peak > huge * spare else 1))
      count_nonzero(values > values[..., :1] * rank_tolerance(x, rtol)[..., None], -1)
    reference: numpy.linalg.matrix_rank
    domain: {rtol: [0.1, 0.9]}
    cases:
      - {x: [2, 3, 4]}
      - {x: [2, 3, 3], rtol: [2]}
    examples:
      - {x: [[1.0, 2, 3], [4, 5, 6], [7, 8, 9]], result: 2}
      - {x: [[1e308, 1e308], [1e308, 1e308]], result: 1}

  _euclidean_norm:
    doc: The square root of a row's sum of |x|**2, without overflow or underflow. Its gradient at 0 is 0.
    signature: (n)->()
    args: [x]
    dtypes: [float32, float64]
    complex: true
    result: real
    kernel: |
      squares = sum_of_squares(x)
      if prim.rarely(squares < tiny / eps or squares == inf):
          scale = sqrt(tiny) * eps if squares == inf else 1 / (sqrt(tiny) * eps)
          return sqrt(sum_of_squares(x * scale)) / scale
      return sqrt(squares)
    backward:
      x: |
        squares, scale = scaled_squares(x)
        0 if squares == 0 or squares == inf else _weighted(grad, x * scale * (1 / sqrt(squares)))
    reference: opforge_testing.references.folds.euclidean_norm
    examples:
      - {x: [inf, nan], result: nan}

  _power_norm:
    doc: sum(abs(x)**ord)**(1 / ord) of a row, for a finite ord other than 0. A zero gets no gradient.
    signature: (n)->()
    args: [x]
    params:
      ord: float = 3
    dtypes: [float32, float64]
    # The root of a small ord may be out of range where the norm isn't, so it is applied in halves.
    kernel: |
      total, scale = scaled_powers(x, ord)
      root = total ** ((0.5 if -1 < ord < 1 else 1) / ord)
      scale * root * (root if -1 < ord < 1 else 1)
    backward:
      x: |
        total, scale = scaled_powers(x, ord)
        factor = _weighted(grad, total ** (1 / ord - 1))
        _weighted(factor, sign(x) * ratio_power(abs(x), scale, ord - 1)) if x != 0 else 0
    reference: opforge_testing.references.folds.power_norm
    domain: {ord: [0.5, 8]}

  vector_norm:
    doc: |
      sum(abs(x)**ord)**(1 / ord) over the axes, without overflow.

      For inf and -inf it is the largest and smallest abs(x), and for 0 the count of non-zeros.
    namespace: linalg
    kind: composite
    args: [x]
    params:
      axis: axes = None
      keepdims: bool = False
      ord: float = 2
    dtypes: floats
    complex: true
    promote: int_to_float
    out: true
    result: real
    aliases: {params: {dim: axis, keepdim: keepdims}}
    kernel: |
      rows, along = along_one_axis(x, axis)
      if ord == 2:
          return with_kept_axes(_euclidean_norm(rows, along), x, axis, keepdims)
      if ord == 0:
          return astype(count_nonzero(x, axis, keepdims), abs(x).dtype)
      if ord == 1 or (ord == inf and x.size == 0):
          return sum(abs(x), axis, keepdims=keepdims)
      if ord in (inf, -inf):
          return max(abs(x), axis, keepdims) if ord > 0 else min(abs(x), axis, keepdims)
      sizes = abs(rows) if shapes.is_complex(x.dtype) else rows
      return with_kept_axes(_power_norm(sizes, ord=ord, axis=along), x, axis, keepdims)
    reference: numpy.linalg.vector_norm
    cases:
      - {x: [2, 3]}
      - {x: [2, 3], axis: 0, ord: 1, keepdims: true}
      - {x: [2, 3], axis: 1, ord: 2.5}
      - {x: [3], ord: -1}
      - {x: [3], ord: 0}
      - {x: [3], ord: inf}
      - {x: [3], ord: -inf}
    examples:
      - {x: [3e300, 4e300], result: 5e300, gradient: {x: [0.6, 0.8]}}
      - {x: [1.2e308, 1.6e308], result: inf, gradient: {x: [0.6, 0.8]}}
      - {x: [5e-324, 5e-324], gradient: {x: [0.7071067811865476, 0.7071067811865476]}}
      - {x: [[3.0, 4.0], [inf, 1]], axis: 1, grad: [1, 0], gradient: {x: [[0.6, 0.8], [0, 0]]}}
      - {x: [3e-200, 4e-200, 5e-200], ord: 3, result: 6e-200}
      - {x: [1e-100, 1e100], ord: 3, result: 1e100}
      - {x: [1e-200, 1e200], ord: 0.5, result: 1e200, gradient: {x: [1e200, 1]}}
      - {x: [0.0, 4.0], ord: 0.5, result: 4, gradient: {x: [0, 1]}}
      - {x: [0.0, 4.0], ord: -2, result: 0, gradient: {x: [0, 0]}}
      - {x: [inf, inf], ord: -2, result: inf}
      - {x: [0.0, 0.0], ord: 3, result: 0, gradient: {x: [0, 0]}}

  matrix_norm:
    doc: |
      A norm of each matrix: Frobenius ("fro"), nuclear ("nuc"), or the largest column sum (1),
      singular value (2) or row sum (inf). A negative ord takes the smallest.
    namespace: linalg
    kind: composite
    args: [x]
    params:
      keepdims: bool = False
      ord: one_of(fro, nuc, 1, -1, 2, -2, inf, -inf) = fro
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    result: real
    aliases: {params: {keepdim: keepdims}}
    kernel: |
      shape = shapes.matrix(x.shape)[:-2] + ((1, 1) if keepdims else ())
      parts = svdvals(x) if ord in ("nuc", 2, -2) else sum(abs(x), -2 if ord in (1, -1) else -1)
      chosen = vector_norm(parts, -1, ord=1 if ord == "nuc" else inf if ord > 0 else -inf)
      reshape(vector_norm(x, (-2, -1)) if ord == "fro" else chosen, shape)
    reference: numpy.linalg.matrix_norm
    cases:
      - {x: [2, 2, 2], keepdims: true}
      - {x: [2, 3], ord: nuc}
      - {x: [2, 2], ord: -2}
      - {x: [2, 3], ord: 1}
      - {x: [2, 3], ord: -inf}
