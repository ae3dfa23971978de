"""The calls that an op is tried with."""
