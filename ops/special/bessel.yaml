# Bessel functions of order 0 and 1.
ops: {}
