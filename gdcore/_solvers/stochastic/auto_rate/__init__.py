"""``lr="auto"``: a short `rate_search` finds the first rate, and the losses steer it from there.

Nothing here knows how long the run will be, so a run in parts has the bits of an unbroken one.
"""
