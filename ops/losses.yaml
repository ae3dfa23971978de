# Losses.
ops: {}
