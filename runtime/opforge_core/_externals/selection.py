from opforge_core._externals.runs import cached_runs

__all__ = ["cached_runs"]
