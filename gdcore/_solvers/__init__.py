"""Each solver advances a run, and knows nothing of callbacks or files. `select` picks one."""
