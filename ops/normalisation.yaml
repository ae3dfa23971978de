# Batch, group and RMS norm.
ops: {}
