"""The functions written `shapes.name(...)`, by arity. They see Python values only.

opforge_core._shapes holds them.
"""

ARITIES = {
    "broadcast": 2,
    "count": 2,
    "inverse": 1,
    "last_two_swapped": 1,
    "matmul": 2,
    "merged_last": 2,
    "moved_last": 2,
    "range": 3,
    "reversing": 2,
    "slicing": 3,
}
