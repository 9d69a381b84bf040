"""All that calls Dask, which is imported on first use."""
