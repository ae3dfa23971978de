# Activations.
ops: {}
