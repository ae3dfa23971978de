# Matrix products and contractions.
helpers:
  # An outer product has nothing to sum.
  product_of(left, right): left * right if left.shape[-1] == 1 else left @ right

ops:
  matmul:
    doc: The matrix product of x1 and x2. Leading axes broadcast, and a 1-d tensor is a vector.
    namespace: [main, linalg]
    kind: external
    args: [x1, x2]
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    operator: "@"
    function: opforge_core._externals.matrices.matmul
    shape: shapes.matmul(x1.shape, x2.shape)
    fused: |
      rows, columns = x1 if x2.ndim == 1 else x1[..., None, :], x2 if x2.ndim == 1 else x2.mT
      products = rows * (columns[..., None, :, :] if x1.ndim > 1 and x2.ndim > 1 else columns)
      reshape(sum(products, -1), shapes.matmul(x1.shape, x2.shape))
    # Vectors become matrices first.
    backward:
      x1: |
        columns = grad[..., None] if x2.ndim == 1 else grad
        matrix = columns[..., None, :] if x1.ndim == 1 else columns
        # Where the whole stack met the same matrix, one product can sum over the stack too.
        if x1.ndim == 2 and x2.ndim > 2 and x2.shape[-1] * (x1.shape[0] + x1.shape[1]) < x1.size:
            return as_rows(grad.mT).mT @ conjugated(as_rows(x2.mT))
        product = product_of(matrix, conjugated(x2[None, :] if x2.ndim == 1 else x2.mT))
        return product[..., 0, :] if x1.ndim == 1 else product
      x2: |
        columns = grad[..., None] if x2.ndim == 1 else grad
        matrix = columns[..., None, :] if x1.ndim == 1 else columns
        if x1.ndim > 2 and shapes.count(x2.shape[:-2], None) == 1:
            return reshape(adjoint(as_rows(x1)) @ as_rows(matrix), x2.shape)
        product = product_of(adjoint(x1[None, :] if x1.ndim == 1 else x1), matrix)
        return product[..., 0] if x2.ndim == 1 else product
    reference: opforge_testing.references.matrices.matmul
    cases:
      - {x1: [2, 3], x2: [3, 4]}
      - {x1: [3], x2: [3]}
      - {x1: [3], x2: [2, 3, 2]}
      - {x1: [2, 2, 3], x2: [3]}
      - {x1: [2, 2, 3], x2: [3, 4]}
      - {x1: [2, 1, 2, 3], x2: [3, 3, 2]}
      - {x1: [2, 0], x2: [0, 3]}
      - {x1: [3, 2], x2: [2, 2, 1]}
      - {x1: [2, 1, 2], x2: [1, 2, 2]}

  tensordot:
    doc: The sum of products over the last `axes` axes of x1 and the first of x2, or over two lists of axes.
    namespace: [main, linalg]
    kind: composite
    args: [x1, x2]
    params:
      axes: value = 2
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    kernel: |
      plan = shapes.tensordot(x1.shape, x2.shape, axes)
      rows = reshape(permute_dims(x1, plan[0]), plan[1])
      reshape(rows @ reshape(permute_dims(x2, plan[2]), plan[3]), plan[4])
    reference: numpy.tensordot
    cases:
      - {x1: [2, 3, 2], x2: [3, 2]}
      - {x1: [2], x2: [3], axes: 0}
      - {x1: [3, 2, 2], x2: [2, 2, 3], axes: [[0, -1], [2, 0]]}

  vecdot:
    doc: The sum of conj(x1) * x2 along the axis. The other axes broadcast.
    namespace: [main, linalg]
    kind: composite
    args: [x1, x2]
    params:
      axis: int = -1
    dtypes: [ints, floats]
    complex: true
    out: true
    aliases: {params: {dim: axis}}
    kernel: |
      along = shapes.shared_axis(x1.shape, x2.shape, axis, None)
      if shapes.is_floating(x1.dtype) or shapes.is_complex(x1.dtype):
          return _sum_of_products(conjugated(x1), x2, along)
      return sum(x1 * x2, along, x1.dtype)
    reference: numpy.linalg.vecdot
    cases:
      - {x1: [2, 3], x2: [3]}
      - {x1: [3, 1], x2: [2, 3, 2], axis: -2}

  einsum:
    doc: |
      The sum of products that the subscripts describe, such as "ij,...jk->...ik", as in NumPy.

      The result is never a view.
    kind: external
    args: [operands: variadic]
    params:
      subscripts: str
    dtypes: [bool, ints, floats]
    complex: true
    out: true
    order: [subscripts]
    function: opforge_core._externals.contractions.einsum
    shape: shapes.contracted(subscripts, operands.shape)
    backward:
      operands: |
        plan = shapes.contraction_adjoint(subscripts, operands.shape, position)
        total = conj(einsum(plan[0], conj(grad), operands[:position], operands[position + 1:]))
        spread = broadcast_to(total[plan[1]], plan[2])
        spread if plan[3] is None else _embed(spread, operands.shape[position], plan[3])
    reference: opforge_testing.references.matrices.einsum
    cases:
      - {subscripts: "iij->j", operands: [[2, 2, 3]]}
      - {subscripts: "ba", operands: [[2, 3]]}
      - {subscripts: "...ij,...jk", operands: [[2, 1, 2, 2], [2, 2, 1]]}
      - {subscripts: "iik,ij->i", operands: [[1, 1, 2], [3, 2]]}
      - {subscripts: "i,ij,->j", operands: [[2], [2, 3], []]}
