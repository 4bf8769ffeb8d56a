"""Fits a small network with JAX."""

import jax
import jax.numpy as jnp

inputs = jax.random.normal(jax.random.key(0), (1000, 100))
weights = [jax.random.normal(jax.random.key(layer), (100, 100)) / 10 for layer in range(3)]


def error(weights: list[jax.Array]) -> jax.Array:
    values = inputs
    for layer in weights:
        values = jnp.tanh(values @ layer)
    return jnp.mean((values - inputs) ** 2)


gradient = jax.jit(jax.value_and_grad(error))
for _ in range(20):
    loss, slopes = gradient(weights)
    weights = [layer - slope for layer, slope in zip(weights, slopes, strict=True)]
print(jax.default_backend(), f"loss {loss:.2f}")
