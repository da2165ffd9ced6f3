"""Estimates with their influence values, the sampling design, and the intervals that follow."""
