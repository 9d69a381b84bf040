"""Fits each target of a 2-D y with a solver of its own, in passes that they share."""
