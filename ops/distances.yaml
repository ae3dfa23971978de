# Distances and closeness.
ops: {}
