"""The solver of linear models."""
