"""Reading a spec: from bytes to the model."""
