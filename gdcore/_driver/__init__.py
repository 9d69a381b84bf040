"""`minimize` and `resume`: the one loop around every method."""
