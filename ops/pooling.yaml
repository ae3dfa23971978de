# Pooling.
ops: {}
