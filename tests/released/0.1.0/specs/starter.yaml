# yaml-language-server: $schema=ops.schema.json
format: 1
pack: starter

ops:
  softsign:
    doc: x / (1 + |x|), which squeezes x into the unit interval or disc.
    args: [x]
    dtypes: [float32, float64]
    complex: true
    promote: int_to_float
    out: true
    kernel: x / (1 + abs(x))
    backward: auto
