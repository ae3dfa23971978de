# Convolution.
ops: {}
