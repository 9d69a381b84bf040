"""The uncertainty of fitted parameters, behind `covariance` and `summary`."""
