"""The default of ``partial_fit`` for a linear model: a step on each row, as the rows arrive."""
