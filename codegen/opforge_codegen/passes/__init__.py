"""From an expression's syntax to a typed kernel, and from an op to its plan."""
