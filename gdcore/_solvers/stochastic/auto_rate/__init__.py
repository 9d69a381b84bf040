"""``lr="auto"``: a short `probe` finds the first rate, and each epoch's loss steers the next.

Nothing here knows how long the run will be, so a run in parts has the bits of an unbroken one.
"""
