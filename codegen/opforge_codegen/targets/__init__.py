"""The IR as source code, with a folder for each language."""
