# Random numbers. Each is a function of a key and a position, so no order of work can change it.
helpers:
  low_word(bits): astype(bits, "uint32")
  high_word(bits): astype(bits >> 32, "uint32")

  # Four rounds of Threefry, and then the next words of the key schedule.
  threefry_rounds(words, rotations, first, second): |
    a, b = words
    for count in rotations:
        a += b
        b = ((b << count) | (b >> (32 - count))) ^ a
    return a + first, b + second

  # Both halves of the 128-bit product of two uint64.
  long_product(a, b): |
    a0, a1, b0, b1 = a & 0xFFFFFFFF, a >> 32, b & 0xFFFFFFFF, b >> 32
    carried = a1 * b0 + (a0 * b0 >> 32)
    middle = a0 * b1 + (carried & 0xFFFFFFFF)
    a1 * b1 + (carried >> 32) + (middle >> 32), a * b

  # atanh(s) / s and sin(x) / x, in powers of the square, as far as the dtype needs them.
  atanh_series(square): |
    terms = 1, 1 / 3, 1 / 5, 1 / 7, 1 / 9, 1 / 11, 1 / 13, 1 / 15, 1 / 17, 1 / 19, 1 / 21
    polynomial(square, terms) if is_double else polynomial(square, terms[:5])
  sine_series(square): |
    terms = (1, -1 / 6, 1 / 120, -1 / 5040, 1 / 362880, -1 / 39916800, 1 / 6227020800, -1 / 1307674368000,
             1 / 355687428096000, -1 / 121645100408832000, 1 / 51090942171709440000)
    polynomial(square, terms) if is_double else polynomial(square, terms[:7])

  # For the texts of spec/draws.py. No element has a negative position, so those give further bits and keys.
  draw_subkey(key, number): random_bits(key, -2 ** 63 + number)
  draw_range(length): arange(length)
  draw_blocks(batch): 0 if batch == () else reshape(arange(shapes.count(batch, None)), batch)
  draw_rows(x, all): |
    own, length = shapes.in_rows(x.shape, all), shapes.rows(all)[-1:]
    cut = x if x.shape == own else reshape(x, own)
    cut if own[-1:] == length else broadcast_to(cut, own[:-1] + length)
  draw_whole(rows, all): rows if rows.shape == shapes.common(all) else reshape(rows, shapes.common(all))
  draw_bits(key, position): random_bits(key, position)
  draw_uniform(key, position): _uniform(random_bits(key, position), eps / 2)
  draw_normal(key, position): _normal(random_bits(key, position), random_bits(key, ~position) if is_double else 0, eps / eps)

ops:
  random_bits:
    doc: |
      The 64 random bits that a key has at a position.

      It is Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011). In the key, the
      position and the result, the first of the two words is the high one.
    args: [key, position]
    dtypes: [int64]
    kernel: |
      k0, k1 = high_word(key), low_word(key)
      k2 = k0 ^ k1 ^ 0x1BD11BDA
      odd, even = (13, 15, 26, 6), (17, 29, 16, 24)
      words = high_word(position) + k0, low_word(position) + k1
      words = threefry_rounds(words, odd, k1, k2 + 1)
      words = threefry_rounds(words, even, k2, k0 + 2)
      words = threefry_rounds(words, odd, k0, k1 + 3)
      words = threefry_rounds(words, even, k1, k2 + 4)
      high, low = threefry_rounds(words, odd, k2, k0 + 5)
      astype(high, "int64") << 32 | astype(low, "int64")
    reference: opforge_testing.references.draws.random_bits
    # The published known answers.
    examples:
      - {key: 0, position: 0, result: 0x6B20015999BA4EFE}
      - {key: -1, position: -1, result: 0x1CB996FCBB002BE7}
      - {key: 0x13198A2E03707344, position: 0x243F6A8885A308D3, result: -0x3B6DC563B7C20860}

  _uniform:
    doc: The bits as a fraction, rounded down to a multiple of the power of two at or below step, which is eps / 2 or more.
    args: [bits: int, step]
    dtypes: [float32, float64]
    kernel: |
      short = prim.rounded(astype(high_word(bits) >> 8, "int32")) * 2.0 ** -24
      fraction = prim.rounded(bits >> 11 & (2 ** 53 - 1)) * 2.0 ** -53 if is_double else short
      power = prim.exponent(step)
      floor(fraction * prim.power_of_two(-power)) * prim.power_of_two(power)
    backward: none
    reference: opforge_testing.references.draws.uniform
    ulp: 0
    domain: {bits: [-9e18, 9e18], step: [6e-8, 0.01]}
    examples:
      - {bits: [0, 2048, -1], step: 1.1102230246251565e-16, result: [0, 1.1102230246251565e-16, 0.9999999999999999]}
      - {bits: -1, step: 5.960464477539063e-08, result: 0.9999999403953552, in: float32}

  _normal:
    doc: |
      A normal number of deviation scale, by Box and Muller's method.

      The high 40 bits give the radius and the others the angle. Each word of `more` adds digits to one.
    args: [bits: int, more: int, scale]
    dtypes: [float32, float64]
    # Only arithmetic and sqrt, which every device rounds alike; its log and sin may not.
    kernel: |
      high, low = high_word(bits), low_word(bits)
      coarse = prim.rounded(astype(high >> 8, "int32")) * 2.0 ** -24
      fine = (prim.rounded(astype((high & 255) << 8 | low >> 24, "int32")) + 0.5) * 2.0 ** -40
      finest = prim.rounded(astype(more >> 32, "int32")) * 2.0 ** -72
      power = prim.exponent((coarse + (fine - finest)) * 1.4142135623730951)
      unit = prim.power_of_two(-power)
      excess = (coarse * unit - 1) + fine * unit - finest * unit
      ratio = excess / (2 + excess)
      radius = sqrt(-1.3862943611198906 * power - 4 * ratio * atanh_series(ratio * ratio))
      turn = prim.rounded(astype(low << 8, "int32") >> 8) + 0.5 + prim.rounded(astype(more, "int32")) * 2.0 ** -32
      angle = turn * (pi * 2.0 ** -24)
      scale * (radius * (angle * sine_series(angle * angle)))
    backward: none
    reference: opforge_testing.references.draws.normal
    ulp: 6
    domain: {bits: [-9e18, 9e18], more: [-9e18, 9e18], scale: [0.5, 2]}

  _rand:
    doc: n multiples of step from 0 to below 1, from the position start on.
    signature: (),()->(n)
    args: [key: int, step]
    params: &positions {n: int, start: int = 0}
    dtypes: [float32, float64]
    kernel: _uniform(random_bits(key, start + arange(n)), step)
    backward: none
    reference: opforge_testing.references.draws.rand
    domain: {step: [6e-8, 0.01]}

  _randn: &normal_row
    doc: n normal numbers of deviation scale, from the position start on.
    signature: (),()->(n)
    args: [key: int, scale]
    params: *positions
    dtypes: [float64]
    kernel: scale * draw_normal(key, start + arange(n))
    backward: none
    reference: opforge_testing.references.draws.randn

  _narrow_randn:
    <<: *normal_row
    doc: _randn from half the bits, which are enough for float32.
    dtypes: [float32]
    reference: opforge_testing.references.draws.narrow_randn

  _scaled_bits:
    doc: |
      span times the fraction whose 128 bits are those of first and second, rounded down.

      All are read as unsigned, and a span of 0 as 2**64. No value is likelier than another by more than 2**-64 of its chance.
    args: [first, second, span]
    dtypes: [int64]
    kernel: |
      whole, fraction = long_product(astype(first, "uint64"), astype(span, "uint64"))
      rest = fraction + long_product(astype(second, "uint64"), astype(span, "uint64"))[0]
      first if span == 0 else astype(whole + astype(rest < fraction, "uint64"), "int64")
    reference: opforge_testing.references.draws.scaled_bits
    examples:
      - {first: 0x5555555555555555, second: [0x5555555555555555, 0x5555555555555556], span: 3, result: [0, 1]}
      - {first: -1, second: -1, span: [-1, 0, 1], result: [-2, -1, 0]}

  _randint:
    doc: n integers from low to below low + span, which wraps, from the position start on.
    signature: (),(),()->(n)
    args: [key, low, span]
    params: *positions
    dtypes: [int64]
    kernel: |
      position = start + arange(n)
      low + _scaled_bits(random_bits(key, position), random_bits(key, ~position), span)
    reference: opforge_testing.references.draws.randint

  _narrow_randint:
    doc: _randint from half the bits, which are enough for a span of up to 2**32.
    signature: (),(),()->(n)
    args: [key, low, span]
    params: *positions
    dtypes: [int64]
    kernel: low + _scaled_bits(random_bits(key, start + arange(n)), 0, span)
    reference: opforge_testing.references.draws.narrow_randint

  _random_row:
    doc: random_bits at n positions, from start on.
    signature: ()->(n)
    args: [key]
    params: *positions
    dtypes: [int64]
    kernel: random_bits(key, start + arange(n))
    reference: opforge_testing.references.draws.random_row

  _ranking:
    doc: The stable argsort of a vector.
    kind: external
    args: [bits]
    dtypes: [int64]
    function: opforge_core._externals.sorting.argsort
    shape: shapes.vector(bits.shape)
    reference: opforge_testing.references.draws.ranking
    cases:
      - {bits: [0]}
      - {bits: [1]}
      - {bits: [70]}

  _masked:
    doc: x times scale where the noise reaches p, and times 0 elsewhere.
    args: [x, noise: uniform]
    params: {p: float, scale: float}
    dtypes: floats
    complex: true
    kernel: x * (0 if noise < p else scale)
    backward: auto
    reference: opforge_testing.references.draws.masked
    domain: {p: [0, 1]}

  dropout:
    doc: |
      x with each element made 0 with probability p, and the others divided by 1 - p.

      An element is kept where rand gives p or more for the same key. Backward draws the mask again.
    kind: composite
    args: [x]
    params: {p: float = 0.5, key: key}
    requires: 0 <= p <= 1
    dtypes: floats
    complex: true
    inplace: true
    # Python divides, so that a device needs no float64.
    kernel: _masked(x, p, 1 / (1 - p) if p < 1 else 0.0, key)
    reference: opforge_testing.references.draws.dropout
    domain: {p: [0, 1]}
    cases:
      - {x: [2, 3, 4]}
      - {x: [], p: 0.25}
      - {x: [0, 3]}
      - {x: [9], p: 1}
