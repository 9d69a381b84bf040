"""Passes over one block of a linear model's rows."""
