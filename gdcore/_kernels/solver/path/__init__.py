"""L1 on a working set of the columns, and paths of strengths."""
