"""References for opforge.special, a module for each family."""
