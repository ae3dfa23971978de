# The largest few, medians and running extremes.
ops: {}
