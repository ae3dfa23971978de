# Ops with loops for the generated tests to judge. Those named wrong_... must fail, and no other.
format: 1
pack: loop_ops
x-real: &real {doc: F, args: [x], dtypes: [float32], backward: auto}
ops:
  eccentric_anomaly:
    doc: The root of Kepler's equation, by Newton's method.
    args: [mean_anomaly, eccentricity]
    dtypes: [float32, float64]
    kernel: |
      angle, step = pi, 1.0
      while abs(step) > sqrt(eps):
          step = (angle - eccentricity * sin(angle) - mean_anomaly) / (1 - eccentricity * cos(angle))
          angle -= step
      return angle
    solves: result - eccentricity * sin(result) - mean_anomaly
    backward: auto
    domain: {mean_anomaly: [0.1, 6], eccentricity: [0, 0.9]}
  bisected_root:
    <<: *real
    kernel: &bisection |
      low, high = 0, 4
      for _ in range(28):
          middle = (low + high) / 2
          low, high = (middle, high) if middle * middle < x else (low, middle)
      return low
    solves: result * result - x
    domain: {x: [0.25, 9]}
  calls_a_root: {<<: *real, kernel: x * bisected_root(x + 1), domain: {x: [0, 4]}}
  not_holomorphic:
    <<: *real
    complex: true
    kernel: complex(real(x) / 3, imag(x))
    solves: 2 * result + conj(result) - x
    result: complex
  series:
    <<: *real
    kernel: |
      total, term, n = 0, 1, 0
      while total + term != total:
          total, n = total + term, n + 1
          term *= x / n
      return total
    domain: {x: [0, 1]}
  halved_away:
    <<: *real
    kernel: |
      while 1 + x != 1:
          x /= 2
      return x
    domain: {x: [0.1, 4]}
  loose_tolerance:
    <<: *real
    kernel: |
      y = x
      while True:
          step = (x / (2 + y) - y) / 2
          y += step
          if abs(step) < 1e-3:
              return y
    domain: {x: [0.1, 4]}
  legendre:
    <<: *real
    params: {n: int = 3}
    kernel: |
      before, now = 0, 1
      for i in range(n):
          before, now = now, ((2 * i + 1) * x * now - i * before) / (i + 1)
      return now
    domain: {x: [-1, 1], n: [0, 9]}
  greatest_divisor:
    doc: F
    args: [a, b]
    dtypes: [int32, uint8]
    kernel: |
      while b != 0:
          a, b = b, a % b
      return a
  power_iteration:
    doc: F
    kind: composite
    args: [x]
    dtypes: [float64]
    kernel: |
      y = x
      for i in range(x.ndim):
          y = y / sqrt(1 + sum(y * y, axis=i, keepdims=True))
      return y
  wrong_count:
    <<: *real
    kernel: |
      total, term = 0, 1
      for i in range(1, 7):
          total += term
          term *= x / i
      return total
    reference: mpmath.exp
    domain: {x: [0, 1]}
  wrong_equation: {<<: *real, kernel: *bisection, solves: result * result - 2 * x, domain: {x: [0.25, 9]}}
  wrong_gradient:
    <<: *real
    kernel: *bisection
    solves: result * result - x
    backward: {x: grad / result}
    domain: {x: [0.25, 9]}
  wrong_early_exit:
    <<: *real
    kernel: |
      y = x
      while abs(y * y - x) > 0.01:
          y = (y + x / y) / 2
      return y
    solves: result * result - x
    domain: {x: [0.25, 9]}
