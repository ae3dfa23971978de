"""The Python half of the backward pass."""
