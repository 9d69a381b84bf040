"""``optimizer="auto"`` for a `Network`."""
