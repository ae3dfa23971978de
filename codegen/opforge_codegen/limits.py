"""Bounds on a spec, far above real use, so that a runaway one is refused quickly."""

FILE_BYTES = 16 << 20
YAML_DEPTH = 32
YAML_NODES = 1_000_000  # with aliases expanded
INCLUDE_DEPTH = 16
NAME_LENGTH = 100
EXPRESSION_CHARACTERS = 20_000
EXPRESSION_DEPTH = 200  # through locals and helpers
EXPRESSION_NODES = 20_000  # in one op, with its helpers expanded and its derivatives
EXPANSION_STEPS = 500_000  # to get there, with repeats counted each time
CALL_DEPTH = 32  # helpers within helpers, or kernels within kernels
INLINED_OPERATIONS = 20_000  # in one kernel
