"""The Python half of a call: assembling an op's tables, and the kinds that have no loop."""
