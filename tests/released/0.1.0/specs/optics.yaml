format: 1
pack: optics
ops:
  amplitude_error:
    doc: The squared gap between a field's amplitude and the measured one, smoothed at 0.
    args: [field, measured: real]
    params:
      smoothing: float = 0.01
    dtypes: [float32, float64]
    complex: true
    result: real
    kernel: (hypot(abs(field), smoothing) - hypot(measured, smoothing)) ** 2
    backward: auto
