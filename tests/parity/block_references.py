"""References for blocks.yaml and faulty_blocks.yaml. With a signature, each sees one block."""

import mpmath
import numpy as np
from parity_references import high_precision


def layer_norm(x, weight, bias, epsilon):
    return (x - np.mean(x)) / np.sqrt(np.var(x) + epsilon) * weight + bias


@high_precision
def softmax(x):
    weights = np.frompyfunc(mpmath.exp, 1, 1)(x)
    return weights / weights.sum()


@high_precision
def label_loss(logits, label):
    return mpmath.log(mpmath.fsum(map(mpmath.exp, logits))) - logits[label]


def total_variation(x):
    return np.abs(np.diff(x)).sum()


def masked_mean(x, keep):
    return x[keep].mean() if keep.any() else 0.0


def interpolated(x, table):
    return np.interp(x, np.linspace(0, 1, len(table)), table)


def scale_and_shift(x, weight, bias, cap):
    y = x * (1 if weight is None else weight) + (0 if bias is None else bias)
    return y if cap is None else np.minimum(y, cap)


def weighted_sum(x, weight, gain):
    return np.sum(x if weight is None else x * weight) * (1 if gain is None else gain)
