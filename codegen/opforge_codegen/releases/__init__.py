"""What manifests say: support tables, and the differences between releases."""
