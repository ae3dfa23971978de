# Sliding windows, padding and patches.
ops: {}
