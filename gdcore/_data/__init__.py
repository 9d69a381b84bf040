"""Reads data as users hold it into the arrays that the kernels need, or refuses it."""
