"""What an op should give, and how far from that it may be. Nothing here passes a verdict."""
