"""The L-BFGS solver for any smooth function that is known only by its values and gradients."""
