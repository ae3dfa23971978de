# The states of reductions and scans, kept within the range.
helpers:
  # Two states of logsumexp in order, and the factor from the smaller one's scale to the larger's.
  by_scale(left, right): |
    larger, smaller = (left, right) if left[0] >= right[0] else (right, left)
    larger, smaller, 1 if left[0] == right[0] else exp(smaller[0] - larger[0])
  merged_exponentials(left, right): |
    larger, smaller, ratio = by_scale(left, right)
    larger[0], larger[1] + (1 + smaller[1]) * ratio

  # Whether a share is nearly the whole of its row. Complex ones can cancel, so several may be near 1.
  leads_alone(shares): |
    is_near = 0.75 < real(shares) < 1.25 if shapes.is_complex(shares.dtype) else shares > 0.75
    is_near and sum(1.0 if is_near else 0.0) == 1 if shapes.is_complex(shares.dtype) else is_near

  # A sum with a spare, 2^44 times smaller, which is needed only if the sum overflows.
  spare: 2.0 ** -44
  mean_from(total, spare_total, count): total / count if isfinite(total) else spare_total / count / spare
  # Rounding could take the mean of finite numbers past the largest.
  finite_mean(total, spare_total, count): |
    value = mean_from(total, spare_total, count)
    clamped(value, huge) if abs(spare_total / count) <= huge * spare * (1 + 8 * eps) else value
  deviation(x, centre, scale): x * scale - centre * scale if scale < 1 else (x - centre) * scale
  squared_size(z): z.real * z.real + z.imag * z.imag
  # Without the test for NaN, for where a sum beside them shows it.
  higher(a, b): a if a > b else b
  lower(a, b): a if a < b else b

  # Times 2 to one of these powers, or to none, any deviations have squares that sum within the range.
  spread_step_down: -600.0 if is_double else -88.0
  spread_step_up: 700.0 if is_double else 100.0
  spread_terms(x, centre): |
    lowered = x * prim.power_of_two(spread_step_down) - centre * prim.power_of_two(spread_step_down)
    lowered, x - centre, (x - centre) * prim.power_of_two(spread_step_up)
  # Of the three pairs of sums, the one that is in range, and its power.
  spread_in_range(state): |
    is_large, is_small = not state[3] < huge, state[3] < tiny * 2.0 ** 36
    first = state[0] if is_large else state[4] if is_small else state[2]
    second = state[1] if is_large else state[5] if is_small else state[3]
    first, second, spread_step_down if is_large else spread_step_up if is_small else 0.0
  # The sum of squares about the mean. What rounding alone leaves of equal elements counts as 0.
  about_mean(second, explained): 0 if second - explained <= 2 * eps * second else second - explained
  # The power of two that brings the root of `squares` within `reach` octaves of 1.
  power_for(squares, given, reach, low, high): |
    octave = prim.floor(prim.exponent(squares) * 0.5) - given if squares > 0 else 0
    least, most = beside(octave, low), lower(beside(octave, high), 1 / tiny)
    power = higher(clamped(octave, prim.floor(beside(octave, reach))) - octave, prim.exponent(least) if least > 0 else -inf)
    lower(power, prim.exponent(most))
  # The results of _moments, from sums of deviations that were scaled by 2 to the power `given`.
  real_moments(sums, count, freedom, reach, low, high): |
    first, second, given = sums
    squares = about_mean(second, first * (first / count))
    power = power_for(squares, given, reach, low, high)
    rise = power - given
    prim.scale(first / count, rise), prim.scale(squares, 2 * rise) / freedom, prim.scale(1, power)
  complex_moments(sums, count, freedom, reach, low, high): |
    first, second, given = sums
    shift = first / count
    squares = about_mean(second, first.real * shift.real + first.imag * shift.imag)
    power = power_for(squares, given, reach, low, high)
    _ldexp(shift, power - given), prim.scale(squares, 2 * (power - given)) / freedom, prim.scale(1, power)
  # The variance times the square of a scale, and that scale. At this reach the root's cube is in range.
  scaled_variance(x, axis, correction, keepdims, low, high): |
    count = shapes.count(x.shape, axis)
    centre = _centre(x, axis=axis, divisor=count, keepdims=True)
    freedom = count - correction if count > correction else nan
    _, variance, scale = _moments(x, centre, axis=axis, size=count if count > 0 else 1, freedom=freedom, reach=21.0, low=low, high=high, keepdims=keepdims)
    variance, scale

  # A number as (value, power), for value * 2^power. The product of two such values is in range.
  in_window(value, power): |
    size, step = abs(value.real) + abs(value.imag), 720 if is_double else 100
    is_large, is_small = size > window, size < 1 / window
    factor = 1 / (window * window) if is_large else window * window if is_small else 1
    value * factor, power + (step if is_large else -step if is_small else 0)
  window: prim.power_of_two(360.0 if is_double else 50.0)
  window_product(p, q): in_window(p[0] * q[0], p[1] + q[1])
  window_sum(p, q): |
    power = q[1] if p[0] == 0 else p[1] if q[0] == 0 else higher(p[1], q[1])
    in_window(_ldexp(p[0], p[1] - power) + _ldexp(q[0], q[1] - power), power)
  # Powers of two near the product before each factor and near that of all; and the factors scaled so
  # that their running products stay near 1.
  balanced(factors, axis): |
    levels = round(cumulative_sum(_octaves(factors), axis, include_initial=True))
    before = levels[shapes.slicing(axis, None, -1)]
    steps = before - levels[shapes.slicing(axis, 1, None)]
    _ldexp(factors, steps), steps, before, levels[shapes.slicing(axis, -1, None)]
  products_before(x, axis): cumulative_prod(x, axis, include_initial=True)[shapes.slicing(axis, None, -1)]

  # Solves h[i] = a[i + 1] * h[i + 1] + b[i] from the far end. The powers come reversed.
  recurrence_from_end(a, b, powers, axis): |
    flip(_recurrence(delayed(flip(a, axis), axis), flip(b, axis), powers, axis), axis)
