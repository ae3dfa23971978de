"""A plug-in device's spec: checked against the built-in ops, and turned into its registration."""
