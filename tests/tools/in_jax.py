"""References as a user of JAX writes them."""

import jax.numpy as jnp


def softplus(x):
    return jnp.log1p(jnp.exp(x))
