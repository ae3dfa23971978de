"""Putting outputs on disk, compiling them and running their tests."""
