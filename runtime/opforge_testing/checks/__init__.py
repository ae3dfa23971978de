"""Each check, from a call and its truth to a verdict."""
