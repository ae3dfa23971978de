# Special functions of no larger family.
ops: {}
