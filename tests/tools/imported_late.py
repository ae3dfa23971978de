"""A reference whose module imports without its framework."""


def silu(x):
    import torch.nn.functional as F

    return F.silu(x)
