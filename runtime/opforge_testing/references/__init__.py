"""References for the built-in ops that mpmath, operator and NumPy have no function for.

All are high-precision: an elementwise one takes Python bools and ints or mpmath numbers, and the
others take object arrays of them.
"""
