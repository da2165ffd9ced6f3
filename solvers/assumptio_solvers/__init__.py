"""Numerical routines: arrays in, arrays out. Nothing here knows of studies or frames."""
