"""Keeping torch.compile's caches on disk from serving a graph made for another build of a pack."""

import hashlib
import sys

from opforge_core._faces.steps.elementwise import OpStep


def add_to_key(step: OpStep) -> None:
    """Their keys know an operator only by name, but hold Inductor's settings.

    Every graph is traced before it is looked up, so the fake kernel is in time to call this.
    """
    if "torch._dynamo" not in sys.modules:
        return
    from torch._inductor import config

    digest = hashlib.sha256(repr(step.traced_facts()).encode()).hexdigest()
    marked = config.unsafe_marked_cacheable_functions
    if marked.get(step.key) != digest:
        config.unsafe_marked_cacheable_functions = dict(
            sorted({**marked, step.key: digest}.items())
        )
