"""Padding and patches, as layers."""

__all__: list[str] = []
