"""What setup.py needs to build gdcore. It is in the sdist, and is not installed."""
