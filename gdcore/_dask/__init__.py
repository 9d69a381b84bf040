"""All that knows Dask, which is imported on first use."""
