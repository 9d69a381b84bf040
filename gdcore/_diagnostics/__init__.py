"""Questions about an objective at one point: is its gradient right, how noisy, how certain."""
