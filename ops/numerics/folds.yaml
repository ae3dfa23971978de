# The states of reductions and scans, kept within the range.
helpers:
  # Two states of logsumexp in order, and the factor from the smaller one's scale to the larger's.
  by_scale(left, right): |
    larger, smaller = (left, right) if left[0] >= right[0] else (right, left)
    larger, smaller, 1 if left[0] == right[0] else exp(smaller[0] - larger[0])
  merged_exponentials(left, right): |
    larger, smaller, ratio = by_scale(left, right)
    larger[0], larger[1] + (1 + smaller[1]) * ratio

  # The largest of real numbers over the axes, as a constant; or 0 if there are none.
  largest(x, axes): stop_gradient(max(x, axes, True)) if x.size > 0 else 0.0
  real_part(x): real(x) if shapes.is_complex(x.dtype) else x
  # Whether a share is nearly the whole of its row. Complex ones can cancel, so several may be near 1.
  leads_alone(shares): |
    is_near = 0.75 < real(shares) < 1.25 if shapes.is_complex(shares.dtype) else shares > 0.75
    is_near and sum(1.0 if is_near else 0.0) == 1 if shapes.is_complex(shares.dtype) else is_near
  # 0 for that share and 1 for the others. A row of bools would be slower to keep than these.
  following(shares): 0.0 if leads_alone(shares) else 1.0

  # A sum with a spare, 2^44 times smaller, which is needed only if the sum overflows.
  spare: 2.0 ** -44
  mean_from(total, spare_total, count): total / count if isfinite(total) else spare_total / count / spare
  # Rounding could take the mean of finite numbers past the largest.
  finite_mean(total, spare_total, count): |
    value = mean_from(total, spare_total, count)
    clamped(value, huge) if abs(spare_total / count) <= huge * spare * (1 + 8 * eps) else value
  squared_size(z): z.real * z.real + z.imag * z.imag
  # Without the test for NaN, for where a sum beside them shows it.
  higher(a, b): a if a > b else b
  lower(a, b): a if a < b else b

  sum_of_squares(x): sum(squared_size(x) if shapes.is_complex(x.dtype) else x * x)
  # Whether a sum of squares is far enough from the ends of the range for its root's derivatives too.
  is_moderate(squares): sqrt(tiny) < squares < sqrt(huge)
  # A row less its mean, the sum of their squares, and the power of two that scaled the row first.
  # That is 1, unless the squares are extreme or the mean's rounding shows in them. Each further
  # mean makes up for the last one's rounding, so that equal elements leave exactly 0.
  spread(x, n, rare_scale): |
    scale, centre = 1.0, sum(x) / n
    squares = sum_of_squares(x - centre)
    is_hard = prim.rarely(not (is_moderate(squares) and squares > 64 * eps * n * squared_size(centre)))
    if is_hard:
        scale = rare_scale
        centre = sum(x * scale) / n
        centre += sum(x * scale - centre) / n
    rough = x * scale - stop_gradient(centre)
    deviations = rough - sum(rough) / n
    deviations, sum_of_squares(deviations) if is_hard else squares, scale
  # Enough to keep a row's sum in range, and its squares if their mean is.
  headroom(x): 1.0 if sum(abs(x)) < 0.5 * sqrt(huge) else spare
  # A power of two that brings a row's sizes to a sum near 1.
  unit_scale(x): _unit_scale(sum(abs(x)), 0.0)
  freedom(n, correction): n - correction if n > correction else nan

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
