"""Effects that the ID algorithm identifies: the first thing to try before any program.

``worlds`` splits an estimand into means under one intervention each, ``plug_in`` identifies and
estimates them, and ``surface`` answers with that point.
"""
