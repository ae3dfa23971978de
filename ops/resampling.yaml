# Interpolation and sampling on a grid.
ops: {}
