"""Distances and similarities, as layers."""

__all__: list[str] = []
