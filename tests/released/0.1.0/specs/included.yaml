helpers:
  half: 0.5
  squared(a): a * a

ops:
  _bump:
    doc: A private op, from an included file.
    args: x
    dtypes: [float32, float64]
    kernel: exp(-half * squared(x))
    backward: auto
