# Bessel functions of any real order.
ops: {}
