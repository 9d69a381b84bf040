"""A rule inside the user's own loop."""
