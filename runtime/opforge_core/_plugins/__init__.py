"""Plug-in devices: loading one, moving data to it, and deciding which calls it runs."""
