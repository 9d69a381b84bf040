"""Dual coordinate ascent, for wide sparse linear models."""
