"""How to step: each method advances a run, and knows nothing of callbacks or files."""
