"""A framework's own functions, under the names of the built-in ops."""
