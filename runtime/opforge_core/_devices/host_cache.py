"""The freed memory that is kept for new tensors on `cpu` and `numpy`."""

from opforge_core import _C


def empty_host_cache() -> None:
    """Give the memory that is kept from freed tensors back to the system. A GPU's stays."""
    _C.free_kept_blocks()
