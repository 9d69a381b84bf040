"""A regular package, so that one named `tests` in site-packages cannot take its place."""
