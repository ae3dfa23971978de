# The gamma function and its kin.
ops: {}
