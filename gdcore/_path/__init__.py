"""Regularization paths, and their cross-validation."""
