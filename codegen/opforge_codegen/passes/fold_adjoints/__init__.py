"""`backward: auto` for reductions and scans, as a formula on whole tensors.

stages.py differentiates each stage as an elementwise kernel. The gradient of the state then obeys
a linear recurrence from the end of the axis, which recurrences.py solves, and gradients.py puts the
pieces together. The formula calls only ops, so it has derivatives of its own.
"""
