"""The coefficients of opforge.special: each module's `needs` becomes a file of helpers."""
