# The error function's kin, and the normal distribution.
ops: {}
