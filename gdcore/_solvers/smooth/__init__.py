"""L-BFGS and Newton's method, for any smooth objective."""
