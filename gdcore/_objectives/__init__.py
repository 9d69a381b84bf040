"""What to minimize."""
