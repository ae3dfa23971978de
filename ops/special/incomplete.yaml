# The incomplete gamma and beta functions.
ops: {}
