"""A reference whose library names both frameworks, and needs neither."""

from scipy.special import softmax


def sigmoid(x):
    return softmax([x, 0.0])[0]
