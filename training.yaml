# The arithmetic of layers, losses and optimisers.
format: 1
