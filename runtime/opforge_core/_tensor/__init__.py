"""Making tensors, and laying them out."""
