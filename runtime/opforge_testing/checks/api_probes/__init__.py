"""A use of each runtime API, on any device. What it gives is compared with cpu's."""

from opforge_testing.checks.api_probes import gradients, layers, modules, tensors, training
from opforge_testing.checks.api_probes.registry import PROBES

__all__ = ["PROBES", "gradients", "layers", "modules", "tensors", "training"]
