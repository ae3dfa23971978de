"""Distances and similarities, as functions."""

__all__: list[str] = []
