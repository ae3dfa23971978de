"""The functions behind those built-in external ops that NumPy has no direct one for."""
