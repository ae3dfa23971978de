# Ops that write at indices.
ops: {}
