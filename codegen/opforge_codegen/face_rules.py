"""Which ops a pack's faces have. opforge_core/_face_rules.py is a link to this file."""

FACES = {"numpy": "NumPy", "torch": "PyTorch", "jax": "JAX", "cupy": "CuPy"}
ONLY_DEVICES = {"cupy": "cuda"}  # a face that has no CPU arrays runs only what this device has


def obstacle(face: str, takes_tensor: bool, shape_needs_values: bool) -> str | None:
    """Why the face lacks a public op. None if it has it."""
    if face != "numpy" and not takes_tensor:
        return "it takes no tensor"
    if face == "jax" and shape_needs_values:
        return "its result's shape depends on values, and JAX must know shapes before them"
    return None
