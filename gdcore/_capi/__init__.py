"""The sources of the C library. Nothing here is imported."""
