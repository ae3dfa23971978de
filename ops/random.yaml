# Random numbers.
ops: {}
