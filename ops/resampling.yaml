# Interpolation and sampling on a grid: the private ops behind `opforge.nn`.
helpers:
  picked(x, index): x[index] if index >= 0 else 0

ops:
  _pick:
    doc: The elements at the indices, and 0 for each negative one.
    signature: (n),(m)->(m)
    args: [x, index: int]
    dtypes: floats
    complex: true
    op_by_op: complex
    kernel: picked(x, index)
    backward: auto
    reference: opforge_testing.references.resampling.pick

  _blend:
    doc: Weighted sums of two elements each, which are found as by _pick.
    signature: (n),(2,m),(2,m)->(m)
    args: [x, index: int, weight: real]
    dtypes: [float32, float64]
    complex: true
    op_by_op: complex
    kernel: picked(x, index[0]) * weight[0] + picked(x, index[1]) * weight[1]
    backward:
      x: auto
      weight: grad * conjugated(picked(x, index))
    reference: opforge_testing.references.resampling.blend

  _pixel_position:
    doc: |
      Where a coordinate from -1 to 1 lies among this many pixels, whose centres are 0, 1 and so on.
      The ends are the outer pixels' centres if it aligns corners, and else their edges. What is
      beyond them may be reflected there, and then be confined to the centres.
    args: [x, length]
    params:
      align_corners: bool
      reflects: bool
      confines: bool
    dtypes: [float32, float64]
    kernel: |
      span, start = (length - 1, 0.0) if align_corners else (length, -0.5)
      offset = (x + 1) * (0.5 * span)
      if reflects and not 0 <= offset <= span:
          offset = abs(offset) % (2 * span)
          offset = 2 * span - offset if offset > span else offset
      position = offset + start if span != 0 or x != x else 0
      0 if confines and position <= 0 else length - 1 if confines and position >= length - 1 else position
    backward: {x: auto, length: none}
    reference: opforge_testing.references.resampling.pixel_position
    domain: {x: [-4, 4], length: [2, 9]}
    examples:
      - {x: [-1, 0.5, 1.5, -4], length: 4, align_corners: false, reflects: true, confines: true, result: [0, 2.5, 2.5, 1.5], gradient: {x: [0, 2, -2, 2]}}
      - {x: [inf, 3, nan], length: 1, align_corners: true, reflects: true, confines: true, result: [0, 0, nan]}

  _pixel_index:
    doc: |
      The flat index of the pixel nearest to a position in the line with this index, whose length is
      given; or -1 if there is no such pixel or line. A tie goes to the even one.
    args: [position, line: int]
    params:
      length: int
    dtypes: [float32, float64]
    result: int64
    kernel: |
      index = astype(round(position), "int64")
      exists = line >= 0 and -0.5 <= position < length and index < length
      astype(line * length, "int64") + index if exists else -1
    reference: opforge_testing.references.resampling.pixel_index
    domain: {position: [-2, 9], line: [-1, 50], length: [1, 9]}
    examples:
      - {position: [0.5, 1.5, -0.5, 3.5, nan, inf, -1e30], line: 2, length: 4, result: [8, 10, 8, -1, -1, -1, -1]}

  _pixel_share:
    doc: The linear weight of the pixel after a position, or else of the one at or before it.
    args: [position, is_after: bool]
    dtypes: [float32, float64]
    kernel: |
      0 if isinf(position) else position - floor(position) if is_after else floor(position) + 1 - position
    backward:
      position: 0 if isinf(position) else grad if is_after else -grad
    reference: opforge_testing.references.resampling.pixel_share
    domain: {position: [-9, 9]}
    examples:
      - {position: [2, 2, inf], is_after: [true, false, true], result: [0, 1, 0], gradient: {position: [1, -1, 0]}}
