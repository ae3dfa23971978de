"""References as a user of PyTorch writes them."""

import numpy as np
import torch


def _logarithm(x):
    return torch.log1p(x)


def softplus(x):
    return _logarithm(x.exp())


def silu_by_methods(x):
    return x * x.sigmoid()


def silu_of_ndarray(x):
    return torch.nn.functional.silu(torch.from_numpy(np.asarray(x).astype(float))).numpy()[()]


def loss(x, label):
    return -torch.log_softmax(x, -1)[label]
