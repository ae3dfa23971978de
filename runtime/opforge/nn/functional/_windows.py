"""Padding and patches, as functions."""

__all__: list[str] = []
